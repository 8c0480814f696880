package controller

import (
	"context"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/trainyard-dev/trainyard/internal/observed"
)

// nodeStore knows which nodes are Ready, and since when the others are not.
type nodeStore struct {
	mutex sync.RWMutex
	ready sets.Set[string]
	down  map[string]observed.DownNode
}

// nodeHandler wakes the jobs on a node when it goes down, comes back or is deleted.
func (r *reconciler) nodeHandler() handler.TypedEventHandler[*corev1.Node, reconcile.Request] {
	record := func(node *corev1.Node, deleted bool, queue workQueue) {
		if r.nodes.record(node, deleted, r.clock.Now()) {
			for _, key := range r.pods.jobsOn(node.Name) {
				queue.Add(reconcile.Request{NamespacedName: key})
			}
		}
	}
	return handler.TypedFuncs[*corev1.Node, reconcile.Request]{
		CreateFunc: func(_ context.Context, e event.TypedCreateEvent[*corev1.Node], queue workQueue) {
			record(e.Object, false, queue)
		},
		UpdateFunc: func(_ context.Context, e event.TypedUpdateEvent[*corev1.Node], queue workQueue) {
			record(e.ObjectNew, false, queue)
		},
		DeleteFunc: func(_ context.Context, e event.TypedDeleteEvent[*corev1.Node], queue workQueue) {
			record(e.Object, true, queue)
		},
	}
}

func (s *nodeStore) record(node *corev1.Node, deleted bool, now time.Time) (changed bool) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	before, wasDown := s.down[node.Name]
	i := slices.IndexFunc(node.Status.Conditions, func(c corev1.NodeCondition) bool { return c.Type == corev1.NodeReady })
	isDown := !deleted && i >= 0 && node.Status.Conditions[i].Status != corev1.ConditionTrue
	responding := isDown && node.Status.Conditions[i].Status == corev1.ConditionFalse
	changed = deleted || isDown != wasDown || responding != before.Responding

	s.ready.Delete(node.Name)
	switch {
	case deleted:
		delete(s.down, node.Name)
	case !isDown:
		delete(s.down, node.Name)
		s.ready.Insert(node.Name)
	case changed:
		down := observed.DownNode{Since: now, Responding: responding}
		if since := node.Status.Conditions[i].LastTransitionTime; !since.IsZero() && since.Time.Before(now) {
			down.Since = since.Time
		}
		s.down[node.Name] = down
	}
	return changed
}

// downNodes returns the nodes of these pods that are not Ready.
func (r *reconciler) downNodes(ctx context.Context, pods []*observed.Pod) (map[string]observed.DownNode, error) {
	down, unknown := r.nodes.lookUp(pods)
	for name := range unknown {
		// It has been deleted, or is newer than the cache.
		if err := r.live.Get(ctx, client.ObjectKey{Name: name}, &corev1.Node{}); apierrors.IsNotFound(err) {
			down[name] = observed.DownNode{Deleted: true}
		} else if err != nil {
			return nil, err
		}
	}
	return down, nil
}

func (s *nodeStore) lookUp(pods []*observed.Pod) (down map[string]observed.DownNode, unknown sets.Set[string]) {
	s.mutex.RLock()
	defer s.mutex.RUnlock()
	down, unknown = map[string]observed.DownNode{}, sets.New[string]()
	silentSince := sync.OnceValue(s.silentSince)
	for _, pod := range pods {
		// What becomes of a node after its pod has ended by itself doesn't matter.
		ended := !pod.MayRun && !pod.AwaitsFinalPhase && !pod.Deleting && !pod.Gone
		if pod.Node == "" || ended || s.ready.Has(pod.Node) {
			continue
		}
		node, known := s.down[pod.Node]
		if !known {
			unknown.Insert(pod.Node)
			continue
		}
		node.InOutage = !node.Responding && observed.InOutage(node.Since, silentSince(), s.ready.Len())
		down[pod.Node] = node
	}
	return down, unknown
}

// silentSince returns when each node whose kubelet doesn't respond fell silent. The caller holds the lock.
func (s *nodeStore) silentSince() (times []time.Time) {
	for _, node := range s.down {
		if !node.Responding {
			times = append(times, node.Since)
		}
	}
	return times
}
