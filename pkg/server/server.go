// Package server is the controller's program: its flags, and the manager that runs the controller and
// the webhook. A platform team calls Main from a main package of its own to add private plugins.
package server

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"net"
	"os"
	"time"

	"k8s.io/client-go/rest"
	"k8s.io/klog/v2"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/healthz"
	"sigs.k8s.io/controller-runtime/pkg/log/zap"
	"sigs.k8s.io/controller-runtime/pkg/metrics/filters"
	metricsserver "sigs.k8s.io/controller-runtime/pkg/metrics/server"

	"github.com/trainyard-dev/trainyard/internal/controller"
	"github.com/trainyard-dev/trainyard/internal/metrics"
	"github.com/trainyard-dev/trainyard/internal/version"
	"github.com/trainyard-dev/trainyard/internal/webhook"
	"github.com/trainyard-dev/trainyard/pkg/framework"
	"github.com/trainyard-dev/trainyard/pkg/plugins"
	"github.com/trainyard-dev/trainyard/pkg/plugins/initializer"
)

// agentPort is also in the Service trainyard-agents, which is headless and so can't map one port to another.
const agentPort = "9444"

type config struct {
	enableWebhook bool
	manager       ctrl.Options
	plugins       plugins.Options
	controller    controller.Options
	webhook       webhook.Options
}

// Main runs the controller with the chain that newChain returns, until it is told to stop.
func Main(newChain func(plugins.Options) framework.Chain) {
	c := parseFlags()
	c.controller.Chain = newChain(c.plugins)
	c.webhook.Chain = c.controller.Chain
	if err := run(c); err != nil {
		fmt.Fprintln(os.Stderr, "error:", err)
		os.Exit(1)
	}
}

// parseFlags also sets up logging. controller-runtime has registered --kubeconfig.
func parseFlags() config {
	c := config{manager: ctrl.Options{
		Scheme:                        controller.NewScheme(),
		Metrics:                       metricsserver.Options{SecureServing: true, FilterProvider: filters.WithAuthenticationAndAuthorization},
		LeaderElectionID:              "trainyard-controller",
		LeaderElectionReleaseOnCancel: true,
	}}
	flag.StringVar(&c.webhook.Namespace, "namespace", "trainyard-system", "Trainyard's own namespace, which holds its lease and its certificates")
	flag.Func("watch-namespaces", "run only the jobs of these `namespaces`, with commas between them, and need no rights in others (default: all)", func(list string) (err error) {
		c.controller.Namespaces, err = parseNamespaces(list)
		return err
	})
	flag.BoolVar(&c.manager.LeaderElection, "leader-elect", true, "act only while holding the lease, so that several replicas can run")
	flag.BoolVar(&c.enableWebhook, "enable-webhook", true, "serve the validating webhook")
	flag.StringVar(&c.webhook.Address, "webhook-bind-address", ":9443", "address of the webhook")
	flag.StringVar(&c.webhook.CertDir, "webhook-cert-dir", "", "folder with the webhook's tls.crt and tls.key, which someone else renews (default: the controller makes its own)")
	flag.StringVar(&c.controller.Agents.BindAddress, "agent-bind-address", ":"+agentPort, "address on which the leader serves the pods' agents, or 0 for none")
	flag.StringVar(&c.controller.Agents.Address, "agent-address", "", "HOST:PORT at which pods reach that (default: the Service trainyard-agents)")
	flag.StringVar(&c.manager.Metrics.BindAddress, "metrics-bind-address", "0", "address of the metrics, which are served over HTTPS to those who may get /metrics, or 0 for none")
	flag.StringVar(&c.manager.HealthProbeBindAddress, "health-probe-bind-address", ":8081", "address of /healthz and /readyz, or 0 for none")
	flag.StringVar(&c.manager.PprofBindAddress, "pprof-bind-address", "0", "address of Go's profiles, which anyone who reaches it may read, or 0 for none")
	flag.IntVar(&c.controller.Workers, "workers", 16, "number of jobs that are worked on at once")
	flag.DurationVar(&c.controller.LostNodes.Grace, "node-loss-grace", 10*time.Second, "how long a node may be unreachable before it counts as lost")
	flag.BoolVar(&c.controller.LostNodes.ForceDelete, "force-delete-lost-pods", true,
		"delete a lost node's pods without its word that they have stopped; if false, their jobs wait until someone else does")
	flag.Float64Var(&c.controller.MaxLoad, "max-load", 0.97, "share of the cluster's capacity that elastic jobs may fill it to")
	flag.StringVar(&c.plugins.InitializerImage, "initializer-image", initializer.DefaultImage, "Trainyard's own image, from which pods get the initializer and the agent")
	logging := zap.Options{}
	logging.BindFlags(flag.CommandLine)
	flag.Parse()
	c.manager.LeaderElectionNamespace = c.webhook.Namespace
	agents := &c.controller.Agents
	agents.Namespace, agents.Address = c.webhook.Namespace, cmp.Or(agents.Address, "trainyard-agents."+c.webhook.Namespace+".svc:"+agentPort)
	if agents.BindAddress == "0" {
		agents.BindAddress = ""
	}
	logger := zap.New(zap.UseFlagOptions(&logging))
	ctrl.SetLogger(logger)
	klog.SetLogger(logger)
	return c
}

func (c config) validate() error {
	_, _, badAddress := net.SplitHostPort(c.controller.Agents.Address)
	switch options := c.controller; {
	case flag.NArg() > 0:
		return fmt.Errorf("unexpected argument %q; write a flag's value as --flag=value", flag.Arg(0))
	case badAddress != nil:
		return fmt.Errorf("--agent-address is %q; write it as HOST:PORT", options.Agents.Address)
	case options.Workers < 1:
		return fmt.Errorf("--workers is %d; make it at least 1", options.Workers)
	case options.LostNodes.Grace < 0:
		return fmt.Errorf("--node-loss-grace is %v; make it 0s or more", options.LostNodes.Grace)
	case !(options.MaxLoad > 0 && options.MaxLoad <= 1):
		return fmt.Errorf("--max-load is %v; make it a share above 0 and at most 1, such as 0.97", options.MaxLoad)
	}
	return nil
}

func run(c config) error {
	if err := c.validate(); err != nil {
		return err
	}
	ctrl.Log.Info("Starting Trainyard", "version", version.String())
	restConfig, err := ctrl.GetConfig()
	if err != nil {
		return err
	}
	ctx := ctrl.SetupSignalHandler()
	mgr, err := c.newManager(ctx, restConfig)
	if err != nil {
		return err
	}
	if err := controller.Setup(mgr, c.controller); err != nil {
		return err
	}
	if err := errors.Join(metrics.Setup(mgr), mgr.AddHealthzCheck("ping", healthz.Ping), mgr.AddReadyzCheck("ping", healthz.Ping)); err != nil {
		return err
	}
	if c.enableWebhook {
		if c.webhook.ScratchDir, err = os.MkdirTemp("", "trainyard-"); err != nil {
			return err
		}
		defer os.RemoveAll(c.webhook.ScratchDir)
		if err := webhook.Setup(mgr, c.webhook); err != nil {
			return err
		}
	}
	return mgr.Start(ctx)
}

// newManager also narrows the watched namespaces to those in which the controller has rights.
func (c *config) newManager(ctx context.Context, restConfig *rest.Config) (ctrl.Manager, error) {
	var rights *namespaceRights
	if !c.controller.Namespaces.All() {
		var err error
		if rights, err = checkNamespaceRights(ctx, restConfig, c.controller.Namespaces); err != nil {
			return nil, err
		}
		c.controller.Namespaces, c.webhook.Watched = rights.granted, rights.granted
	}
	c.manager.Cache = controller.CacheOptions(c.controller.Namespaces)
	mgr, err := ctrl.NewManager(restConfig, c.manager)
	if err != nil || rights == nil {
		return mgr, err
	}
	return mgr, mgr.Add(rights)
}
