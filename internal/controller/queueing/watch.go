// Package queueing reads and writes a job's Kueue Workloads, and asks Kueue about jobs that name no queue. Package queue
// decides what to write.
package queueing

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	expiring "k8s.io/apimachinery/pkg/util/cache"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/source"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"github.com/trainyard-dev/trainyard/internal/controller/kube"
	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
	"github.com/trainyard-dev/trainyard/pkg/framework"
)

const (
	// WorkloadCRD is watched to learn when Kueue is installed.
	WorkloadCRD = "workloads.kueue.x-k8s.io"
	// clusterQueueIndex finds Workloads by the ClusterQueue in which they hold quota.
	clusterQueueIndex = "clusterQueue"
)

// CRDKind is the kind of WorkloadCRD.
var CRDKind = apiextensionsv1.SchemeGroupVersion.WithKind("CustomResourceDefinition")

var errNoWorkloadsYet = fmt.Errorf("the Workloads have yet to be listed: %w", kube.ErrStale)

// Client talks to Kueue for all jobs, whether or not Kueue is installed.
type Client struct {
	cluster *kube.Cluster
	chain   framework.Chain
	// answers holds for a moment what Kueue said of jobs that name no queue.
	answers *expiring.Expiring
	// allWorkloads holds the admission of every Workload in the cluster. Its watch starts with its first use, which
	// most clusters never make.
	allWorkloads cache.Cache
	// mutex guards indexed. The index of allWorkloads can't be added before Kueue is installed.
	mutex   sync.Mutex
	indexed bool
}

// NewClient returns a Client that starts its watches when Kueue appears.
func NewClient(mgr manager.Manager, c *kube.Cluster, chain framework.Chain) (*Client, error) {
	allWorkloads, err := kube.AddCache(mgr, cache.Options{DefaultTransform: func(object any) (any, error) {
		if workload, ok := object.(*kueue.Workload); ok {
			workload.ManagedFields, workload.Spec.PodSets = nil, nil
		}
		return object, nil
	}})
	q := &Client{cluster: c, chain: chain, answers: expiring.NewExpiring(), allWorkloads: allWorkloads}
	return q, errors.Join(err, c.Watch(q.enqueueQueuedJobs(kube.MetadataOf(CRDKind))),
		builder.ControllerManagedBy(mgr).Named("kueue").For(kube.MetadataOf(CRDKind)).Complete(reconcile.Func(q.reconcileCRD)))
}

// enqueueQueuedJobs enqueues every job that is in a queue when an object of this kind changes.
func (q *Client) enqueueQueuedJobs(kind client.Object, predicates ...predicate.Predicate) source.Source {
	return source.Kind(q.cluster.Cache, kind, handler.EnqueueRequestsFromMapFunc(func(ctx context.Context, _ client.Object) []reconcile.Request {
		return q.cluster.Requests(ctx, func(job *api.TrainJob) bool { return job.Status.Queue != "" })
	}), predicates...)
}

// reconcileCRD starts the watches as soon as Kueue's CRD is seen. That can't be left to the first job: the Workloads
// of jobs that were deleted while the controller was down hold their quota until the watch lists them.
func (q *Client) reconcileCRD(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
	if installed, err := q.ensureWatches(ctx); installed || err != nil {
		return reconcile.Result{}, err
	}
	if err := q.cluster.Cache.Get(ctx, request.NamespacedName, kube.MetadataOf(CRDKind)); err != nil {
		return reconcile.Result{}, client.IgnoreNotFound(err)
	}
	// Kueue's other CRDs are yet to be served.
	return reconcile.Result{RequeueAfter: kube.MaxRetryDelay}, nil
}

// ensureWatches watches Kueue's API from the first time that it is served.
func (q *Client) ensureWatches(ctx context.Context) (installed bool, err error) {
	c := q.cluster
	if err := c.Cache.Get(ctx, client.ObjectKey{Name: WorkloadCRD}, kube.MetadataOf(CRDKind)); err != nil {
		return false, client.IgnoreNotFound(err)
	}
	for kind, object := range map[string]client.Object{
		"ClusterQueue": &kueue.ClusterQueue{}, "Cohort": &kueue.Cohort{}, "WorkloadPriorityClass": &kueue.WorkloadPriorityClass{},
	} {
		err := c.WatchOnce(kueue.GroupVersion.WithKind(kind), func() source.Source { return q.enqueueQueuedJobs(object, predicate.GenerationChangedPredicate{}) })
		if err != nil {
			return false, ignoreNoMatch(err)
		}
	}
	var indexErr, priorityErr error
	err = c.WatchOnce(kueue.GroupVersion.WithKind("Workload"), func() source.Source {
		indexErr = c.Children.IndexField(ctx, &kueue.Workload{}, kube.OwnerIndex, kube.IndexByOwner)
		priorityErr = c.Watch(source.Kind(c.Children, &kueue.Workload{}, kube.PrioritizeExisting(jobThatHoldsQuota)))
		return c.ChildSource(&kueue.Workload{})
	})
	return err == nil, errors.Join(ignoreNoMatch(err), indexErr, priorityErr)
}

// jobThatHoldsQuota also finds one that has ended or is gone, and whose quota the last leader didn't live to release.
func jobThatHoldsQuota(workload *kueue.Workload) (client.ObjectKey, bool) {
	return kube.OwnerKey(workload), workload.Status.Admission != nil && controllerutil.ContainsFinalizer(workload, kueue.ResourceInUseFinalizerName)
}

// ignoreNoMatch covers a Kueue that is half installed, or too old to serve v1beta2.
func ignoreNoMatch(err error) error {
	if meta.IsNoMatchError(err) {
		return nil
	}
	return err
}

// workloadsOf returns the Workloads of every job that has had this name. They belong to the cache.
func (q *Client) workloadsOf(ctx context.Context, key client.ObjectKey) ([]kueue.Workload, error) {
	if installed, err := q.ensureWatches(ctx); !installed {
		return nil, err
	}
	return listWorkloads(ctx, q.cluster.Children, client.MatchingFields{kube.OwnerIndex: key.String()})
}

// workloadsIn returns the Workloads that hold quota in a ClusterQueue. They belong to the cache.
func (q *Client) workloadsIn(ctx context.Context, clusterQueue string) ([]kueue.Workload, error) {
	q.mutex.Lock()
	defer q.mutex.Unlock()
	if !q.indexed {
		err := q.allWorkloads.IndexField(ctx, &kueue.Workload{}, clusterQueueIndex, func(object client.Object) []string {
			if admission := object.(*kueue.Workload).Status.Admission; admission != nil {
				return []string{string(admission.ClusterQueue)}
			}
			return nil
		})
		if err != nil {
			return nil, err
		}
		q.indexed = true
	}
	return listWorkloads(ctx, q.allWorkloads, client.MatchingFields{clusterQueueIndex: clusterQueue})
}

func listWorkloads(ctx context.Context, from cache.Cache, index client.MatchingFields) ([]kueue.Workload, error) {
	// A list would block, and with it a worker, for as long as Kueue's conversion webhook is down.
	if informer, err := from.GetInformer(ctx, &kueue.Workload{}, cache.BlockUntilSynced(false)); err != nil || !informer.HasSynced() {
		return nil, cmp.Or(err, errNoWorkloadsYet)
	}
	var list kueue.WorkloadList
	err := from.List(ctx, &list, index, client.UnsafeDisableDeepCopy)
	return list.Items, err
}
