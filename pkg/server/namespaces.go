package server

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	authorizationv1 "k8s.io/api/authorization/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/wait"
	authorizationclient "k8s.io/client-go/kubernetes/typed/authorization/v1"
	"k8s.io/client-go/rest"
	ctrl "sigs.k8s.io/controller-runtime"

	"github.com/trainyard-dev/trainyard/internal/controller/kube"
	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
)

// rightsInterval is how often the controller asks whether it still has its rights in the watched namespaces.
const rightsInterval = 30 * time.Second

// parseNamespaces reads the value of --watch-namespaces.
func parseNamespaces(list string) (kube.Namespaces, error) {
	if list == "" {
		return nil, nil
	}
	names := strings.Split(list, ",")
	for _, name := range names {
		if len(validation.IsDNS1123Label(name)) > 0 {
			return nil, fmt.Errorf("%q is not the name of a namespace; write names with commas between them, such as team-a,team-b", name)
		}
	}
	slices.Sort(names)
	return slices.Compact(names), nil
}

// namespaceRights keeps one namespace from stopping the jobs of all. A watched namespace that is deleted takes the
// controller's Role with it, and a cache never syncs while one of its namespaces is forbidden. So the controller leaves
// such a namespace out. A cache's namespaces are fixed, so it exits, to be restarted, when its rights come or go.
type namespaceRights struct {
	reviews authorizationclient.SelfSubjectAccessReviewInterface
	// granted is the part of wanted in which the controller had rights when it started.
	wanted, granted kube.Namespaces
}

func checkNamespaceRights(ctx context.Context, config *rest.Config, wanted kube.Namespaces) (*namespaceRights, error) {
	client, err := authorizationclient.NewForConfig(config)
	if err != nil {
		return nil, err
	}
	r := &namespaceRights{reviews: client.SelfSubjectAccessReviews(), wanted: wanted}
	if r.granted, err = r.review(ctx); err != nil {
		return nil, err
	}
	const remedy = "create the namespace and upgrade the chart, which adds a Role to it"
	if len(r.granted) == 0 {
		return nil, fmt.Errorf("--watch-namespaces is %s, and the controller may watch TrainJobs in none of them; %s", strings.Join(wanted, ","), remedy)
	}
	for _, name := range wanted {
		if !r.granted.Has(name) {
			ctrl.Log.Error(nil, "Leaving out a watched namespace in which the controller may not watch TrainJobs; "+remedy, "namespace", name)
		}
	}
	return r, nil
}

func (r *namespaceRights) review(ctx context.Context) (granted kube.Namespaces, err error) {
	for _, name := range r.wanted {
		request := &authorizationv1.ResourceAttributes{Namespace: name, Verb: "watch", Group: api.GroupVersion.Group, Resource: "trainjobs"}
		answer, err := r.reviews.Create(ctx, &authorizationv1.SelfSubjectAccessReview{
			Spec: authorizationv1.SelfSubjectAccessReviewSpec{ResourceAttributes: request},
		}, metav1.CreateOptions{})
		if err != nil {
			return nil, fmt.Errorf("asking for the controller's rights in namespace %s: %w", name, err)
		}
		if answer.Status.Allowed {
			granted = append(granted, name)
		}
	}
	return granted, nil
}

// Start implements manager.Runnable. Its error stops the manager.
func (r *namespaceRights) Start(ctx context.Context) error {
	err := wait.PollUntilContextCancel(ctx, rightsInterval, false, func(ctx context.Context) (bool, error) {
		granted, err := r.review(ctx)
		if err != nil {
			ctrl.Log.Error(err, "Can't tell whether the controller's rights have changed")
		} else if !slices.Equal(granted, r.granted) {
			return false, fmt.Errorf("restarting, because the watched namespaces in which the controller has rights were %v and are now %v", r.granted, granted)
		}
		return false, nil
	})
	if ctx.Err() != nil {
		return nil //nolint:nilerr // The manager is stopping.
	}
	return err
}

// NeedLeaderElection implements manager.LeaderElectionRunnable. The webhook of every replica reads the caches.
func (*namespaceRights) NeedLeaderElection() bool { return false }
