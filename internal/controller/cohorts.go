package controller

import (
	"context"
	"errors"
	"sync"

	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/cluster"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"github.com/trainyard-dev/trainyard/internal/queue"
)

// readCohort keeps a job's surplus off the quota of ClusterQueues that could not take it back.
func (r *reconciler) readCohort(ctx context.Context, state *queue.State) error {
	if state.ClusterQueue.Spec.CohortName == "" {
		return nil
	}
	var queues kueue.ClusterQueueList
	var cohorts kueue.CohortList
	if err := errors.Join(r.cache.List(ctx, &queues, client.UnsafeDisableDeepCopy), r.cache.List(ctx, &cohorts, client.UnsafeDisableDeepCopy)); err != nil {
		return err
	}
	lenders := state.LendersThatCannotReclaim(queue.Cohorts{ClusterQueues: queues.Items, Cohorts: cohorts.Items})
	if lenders.Why == "" {
		return nil
	}
	// The ClusterQueue's status has the sum too, but it lags behind the Workloads. A step that has just been
	// given back would be taken for someone else's usage, and the job would give back another.
	workloads, err := r.allWorkloads.in(ctx, state.ClusterQueue.Name)
	if err == nil {
		state.LimitToNominalQuota(lenders, workloads)
	}
	return err
}

// clusterQueueIndex finds Workloads by the ClusterQueue in which they hold quota.
const clusterQueueIndex = "clusterQueue"

// workloadCache holds the admission of every Workload in the cluster. Its watch starts with its first use,
// which most clusters never make.
type workloadCache struct {
	cache cache.Cache
	// mutex guards indexed. The index can't be added before Kueue is installed.
	mutex   sync.Mutex
	indexed bool
}

func addWorkloadCache(mgr manager.Manager) (*workloadCache, error) {
	all, err := cluster.New(mgr.GetConfig(), func(o *cluster.Options) {
		o.Scheme, o.HTTPClient = mgr.GetScheme(), mgr.GetHTTPClient()
		o.Cache = cache.Options{Mapper: mgr.GetRESTMapper(), DefaultTransform: trimToAdmission}
	})
	if err != nil {
		return nil, err
	}
	return &workloadCache{cache: all.GetCache()}, mgr.Add(all)
}

func trimToAdmission(object any) (any, error) {
	if workload, ok := object.(*kueue.Workload); ok {
		workload.ManagedFields, workload.Spec.PodSets = nil, nil
	}
	return object, nil
}

// in returns the Workloads that hold quota in a ClusterQueue. They belong to the cache.
func (c *workloadCache) in(ctx context.Context, clusterQueue string) ([]kueue.Workload, error) {
	if err := c.ensureIndex(ctx); err != nil {
		return nil, err
	}
	return listWorkloads(ctx, c.cache, client.MatchingFields{clusterQueueIndex: clusterQueue})
}

func (c *workloadCache) ensureIndex(ctx context.Context) error {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	if c.indexed {
		return nil
	}
	err := c.cache.IndexField(ctx, &kueue.Workload{}, clusterQueueIndex, func(object client.Object) []string {
		if admission := object.(*kueue.Workload).Status.Admission; admission != nil {
			return []string{string(admission.ClusterQueue)}
		}
		return nil
	})
	c.indexed = err == nil
	return err
}
