package chaos_test

import (
	"bytes"
	"context"
	"net/http"
	"os"
	"os/exec"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	coordinationv1 "k8s.io/api/coordination/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/trainyard-dev/trainyard/test/scenario"
)

// controllers is two replicas, each of which is started again whenever it ends, as a kubelet would.
type controllers [2]replica

type replica struct {
	process atomic.Pointer[os.Process]
	log     *os.File
	// isCandidate means that its caches have synced, and it asks for the lease.
	isCandidate, leads atomic.Bool
}

func startControllers(kubeconfig string, flags ...string) *controllers {
	log, err := os.OpenFile(scenario.Cluster.ControllerLog(), os.O_APPEND|os.O_WRONLY, 0)
	Expect(err).NotTo(HaveOccurred())
	ctx, stop := context.WithCancel(scenario.Ctx)
	var c controllers
	var running sync.WaitGroup
	for i := range c {
		c[i].log = log
		running.Go(func() {
			// Pdeathsig follows the thread that started the process.
			runtime.LockOSThread()
			wait.UntilWithContext(ctx, func(ctx context.Context) { c[i].run(ctx, kubeconfig, flags) }, 200*time.Millisecond)
		})
	}
	DeferCleanup(func() error {
		stop()
		running.Wait()
		return log.Close()
	})
	return &c
}

// startWebhook starts a third replica, which never gets the lease and so only serves the webhook. Without that,
// JobSet may make a stopped attempt's Job again, and its pods run beside those of the next attempt.
func startWebhook(n *network) {
	kubeconfig := n.startProxy(func(upstream http.RoundTripper, request *http.Request) (*http.Response, error) {
		if strings.Contains(request.URL.Path, "/leases") {
			return refusal(apierrors.NewServiceUnavailable("this replica only serves the webhook"))
		}
		return upstream.RoundTrip(request)
	})
	scenario.StartController("--kubeconfig="+kubeconfig, "--leader-elect")
	DeferCleanup(scenario.Cluster.KillController, scenario.Ctx)
}

func (r *replica) run(ctx context.Context, kubeconfig string, flags []string) {
	cmd := exec.CommandContext(ctx, scenario.Cluster.ControllerProgram(), "--kubeconfig="+kubeconfig, "--leader-elect",
		"--enable-webhook=false", "--metrics-bind-address=0", "--health-probe-bind-address=0", "--agent-bind-address=0", "--node-loss-grace=1s")
	cmd.Args = append(cmd.Args, flags...)
	cmd.Stderr, cmd.SysProcAttr = r, &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	if cmd.Start() == nil {
		r.process.Store(cmd.Process)
		_ = cmd.Wait()
		r.isCandidate.Store(false)
		r.leads.Store(false)
	}
}

// Write passes the replica's log on, and learns from it when the replica has become a candidate, and the leader.
func (r *replica) Write(text []byte) (int, error) {
	if bytes.Contains(text, []byte("to acquire leader lease")) {
		r.isCandidate.Store(true)
	}
	if bytes.Contains(text, []byte("acquired lease")) {
		r.leads.Store(true)
	}
	return r.log.Write(text)
}

func (c *controllers) areCandidates() bool { return c[0].isCandidate.Load() && c[1].isCandidate.Load() }

// signalLeader waits until there is a leader, and until the signal has ended it.
func (c *controllers) signalLeader(signal os.Signal) {
	Eventually(func() bool { return c[0].leads.Load() || c[1].leads.Load() }).Should(BeTrue(), "no replica leads")
	for i := range c {
		if process := c[i].process.Load(); c[i].leads.Load() {
			Expect(process.Signal(signal)).To(Or(Succeed(), MatchError(os.ErrProcessDone)))
			Eventually(func() error { return process.Signal(syscall.Signal(0)) }).WithPolling(20 * time.Millisecond).Should(MatchError(os.ErrProcessDone))
			return
		}
	}
}

func (c *controllers) stopLeader() { c.signalLeader(syscall.SIGTERM) }

func (c *controllers) killLeader() {
	c.signalLeader(syscall.SIGKILL)
	if !c[0].leads.Load() && !c[1].leads.Load() {
		releaseLease()
	}
}

// releaseLease gives up a dead leader's lease, which would take 15 s to run out.
func releaseLease() {
	lease := &coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{Namespace: "trainyard-system", Name: "trainyard-controller"}}
	scenario.Patch(lease, `spec: {holderIdentity: ""}`)
}
