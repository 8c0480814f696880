package cli

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"regexp"
	"strings"

	"github.com/go-logr/logr"
	"github.com/spf13/cobra"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	typedcorev1 "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"
	watchtools "k8s.io/client-go/tools/watch"
	"sigs.k8s.io/controller-runtime/pkg/client"

	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
)

const fieldOwner = client.FieldOwner("trainyard")

// session is a connection to one namespace of a cluster.
type session struct {
	*app
	config    *rest.Config
	client    client.WithWatch
	core      typedcorev1.CoreV1Interface
	namespace string
}

func (a *app) connect() (*session, error) {
	config, err := a.kube.ToRESTConfig()
	if err != nil {
		return nil, err
	}
	// A job of many pods opens as many logs at once. The API server has limits of its own.
	config.QPS, config.WarningHandlerWithContext = -1, a
	scheme := runtime.NewScheme()
	if err := errors.Join(corev1.AddToScheme(scheme), appsv1.AddToScheme(scheme), api.AddToScheme(scheme)); err != nil {
		return nil, err
	}
	s := &session{app: a, config: config}
	if s.namespace, _, err = a.kube.ToRawKubeConfigLoader().Namespace(); err != nil {
		return nil, err
	}
	if s.client, err = client.NewWithWatch(config, client.Options{Scheme: scheme, Log: logr.Discard()}); err != nil {
		return nil, err
	}
	s.core, err = typedcorev1.NewForConfig(config)
	return s, err
}

// connectUnless returns, for a command that is to work offline, a session with no client.
func (a *app) connectUnless(offline bool) (*session, error) {
	if offline {
		return &session{app: a, namespace: *a.kube.Namespace}, nil
	}
	return a.connect()
}

// HandleWarningHeaderWithContext prints the warnings of the API server and of its webhooks.
func (a *app) HandleWarningHeaderWithContext(_ context.Context, _ int, _, text string) {
	// A dry run gets the same ones as the request after it.
	a.warnOnce(text)
}

// serverOf matches the scheme, host and port of a URL.
var serverOf = regexp.MustCompile(`^\w+://[^/]*`)

// explainError restates the errors that a first contact with a cluster meets.
func explainError(err error) error {
	if unreachable, ok := errors.AsType[*url.Error](err); ok {
		server := serverOf.FindString(unreachable.URL)
		return fmt.Errorf("can't reach the cluster at %s: %w; choose one with --context or --kubeconfig", server, unreachable.Err)
	}
	if meta.IsNoMatchError(err) && strings.Contains(err.Error(), api.GroupVersion.Group) {
		return fmt.Errorf("this cluster has no %s API; install Trainyard, or choose another cluster with --context", api.GroupVersion)
	}
	return err
}

// completeNames completes a word with the names of the objects in these lists.
func (a *app) completeNames(lists ...client.ObjectList) cobra.CompletionFunc {
	return func(cmd *cobra.Command, _ []string, prefix string) ([]string, cobra.ShellCompDirective) {
		var names []string
		s, err := a.connect()
		for _, list := range lists {
			if err != nil || s.client.List(cmd.Context(), list, s.in()) != nil {
				continue
			}
			err = meta.EachListItem(list, func(item runtime.Object) error {
				if name := item.(client.Object).GetName(); strings.HasPrefix(name, prefix) {
					names = append(names, name)
				}
				return nil
			})
		}
		return names, cobra.ShellCompDirectiveNoFileComp
	}
}

func (s *session) in() client.InNamespace { return client.InNamespace(s.namespace) }

func podsOf(job *api.TrainJob) client.ListOption {
	return client.MatchingLabels{api.JobUIDLabel: string(job.UID)}
}

// watch yields the objects that there are, and then every change. It outlasts broken connections.
func (s *session) watch(list client.ObjectList, item client.Object, selector client.ListOption) watch.Interface {
	options := func(raw metav1.ListOptions) []client.ListOption {
		return []client.ListOption{&client.ListOptions{Namespace: s.namespace, Raw: &raw, Limit: raw.Limit, Continue: raw.Continue}, selector}
	}
	_, _, changes, _ := watchtools.NewIndexerInformerWatcher(&cache.ListWatch{
		ListWithContextFunc: func(ctx context.Context, raw metav1.ListOptions) (runtime.Object, error) {
			page := list.DeepCopyObject().(client.ObjectList)
			return page, s.client.List(ctx, page, options(raw)...)
		},
		WatchFuncWithContext: func(ctx context.Context, raw metav1.ListOptions) (watch.Interface, error) {
			return s.client.Watch(ctx, list, options(raw)...)
		},
	}, item)
	return changes
}

// typed is a command line that acts on the session's cluster and namespace when the user types it.
func (s *session) typed(program string, words ...string) string {
	line := append([]string{program}, words...)
	if *s.kube.Namespace != "" {
		line = append(line, "-n", s.namespace)
	}
	if *s.kube.Context != "" {
		line = append(line, "--context", shellWord(*s.kube.Context))
	}
	if *s.kube.KubeConfig != "" {
		line = append(line, "--kubeconfig", shellWord(*s.kube.KubeConfig))
	}
	return strings.Join(line, " ")
}

var plainWord = regexp.MustCompile(`^[\w@%+=:,./-]+$`)

// shellWord quotes a text, unless a shell would take it as it is.
func shellWord(text string) string {
	if plainWord.MatchString(text) {
		return text
	}
	return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'"
}
