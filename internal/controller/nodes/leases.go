package nodes

import (
	"context"
	"sync"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/trainyard-dev/trainyard/internal/observed"
)

const (
	// An API server that takes longer than leaseTimeout may be as slow to renew a Lease, which then is no witness.
	leaseTimeout = 2 * time.Second
	// A reconcile reads at most maxLeases, all at once.
	maxLeases = 32
)

// Leases reads the Leases of the nodes whose agents are silent, and says how soon to try again if it couldn't. A cache would
// have to decode every node's renewals all the time, and one that lagged would make them all look overdue.
func (s *Store) Leases(ctx context.Context, pods []*observed.Pod, agents observed.Agents) (leases map[string]observed.Lease, retryAfter time.Duration) {
	silent := sets.New[string]()
	for _, pod := range pods {
		if pod.MayRun && agents.Of(pod).NodeIsSilent && silent.Len() < maxLeases {
			silent.Insert(pod.Node)
		}
	}
	if silent.Len() == 0 {
		return nil, 0
	}
	ctx, cancel := context.WithTimeout(ctx, leaseTimeout)
	defer cancel()
	var mutex sync.Mutex
	names, leases := silent.UnsortedList(), map[string]observed.Lease{}
	workqueue.ParallelizeUntil(context.WithoutCancel(ctx), len(names), len(names), func(i int) {
		lease := &coordinationv1.Lease{}
		err := s.apiReader.Get(ctx, client.ObjectKey{Namespace: corev1.NamespaceNodeLease, Name: names[i]}, lease)
		mutex.Lock()
		defer mutex.Unlock()
		if spec := lease.Spec; err == nil && spec.RenewTime != nil && spec.LeaseDurationSeconds != nil {
			leases[names[i]] = observed.Lease{RenewTime: spec.RenewTime.Time, Duration: time.Duration(*spec.LeaseDurationSeconds) * time.Second}
		} else if client.IgnoreNotFound(err) != nil {
			log.FromContext(ctx).V(1).Info("Can't read the Lease of a silent node", "node", names[i], "why", err.Error())
			retryAfter = 5 * time.Second
		}
	})
	return leases, retryAfter
}
