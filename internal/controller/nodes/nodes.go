// Package nodes observes which nodes are down, and since when.
package nodes

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"time"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/trainyard-dev/trainyard/internal/controller/kube"
	"github.com/trainyard-dev/trainyard/internal/observed"
)

// Store knows which nodes are Ready, and since when the others are not.
type Store struct {
	apiReader client.Reader
	mutex     sync.RWMutex
	ready     sets.Set[string]
	down      map[string]observed.DownNode
}

// NewStore returns a store that enqueues the jobs on a node when the node goes down, comes back or is deleted.
func NewStore(c *kube.Cluster, jobsOn func(node string) []client.ObjectKey) (*Store, error) {
	s := &Store{apiReader: c.APIReader, ready: sets.New[string](), down: map[string]observed.DownNode{}}
	return s, c.Watch(kube.StoreSource(c.Cache, &corev1.Node{}, func(_, node *corev1.Node, deleted bool) kube.News {
		if changed := s.record(node, deleted, time.Now()); !changed {
			return kube.News{}
		}
		return kube.News{Jobs: jobsOn(node.Name)}
	}))
}

func (s *Store) record(node *corev1.Node, deleted bool, now time.Time) (changed bool) {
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

// Down returns the nodes of these pods that are not Ready.
func (s *Store) Down(ctx context.Context, pods []*observed.Pod) (map[string]observed.DownNode, error) {
	down, unknown := s.lookUp(pods)
	for name := range unknown {
		// It has been deleted, or is newer than the cache.
		if err := s.apiReader.Get(ctx, client.ObjectKey{Name: name}, &corev1.Node{}); apierrors.IsNotFound(err) {
			down[name] = observed.DownNode{Deleted: true}
		} else if err != nil {
			return nil, err
		}
	}
	return down, nil
}

func (s *Store) lookUp(pods []*observed.Pod) (down map[string]observed.DownNode, unknown sets.Set[string]) {
	s.mutex.RLock()
	defer s.mutex.RUnlock()
	down, unknown = map[string]observed.DownNode{}, sets.New[string]()
	silentSince := sync.OnceValue(s.silentSince)
	for _, pod := range pods {
		// What becomes of a node after its pod has ended by itself doesn't matter.
		ended := !pod.MayRun && !pod.AwaitsFinalPhase && !pod.Deleting && !pod.Gone
		name := cmp.Or(pod.Node, pod.AssignedNode)
		if name == "" || ended || s.ready.Has(name) {
			continue
		}
		node, known := s.down[name]
		if !known {
			unknown.Insert(name)
			continue
		}
		node.InOutage = !node.Responding && observed.InOutage(node.Since, silentSince(), s.ready.Len())
		down[name] = node
	}
	return down, unknown
}

// silentSince returns when each node whose kubelet doesn't respond fell silent. The caller holds the lock.
func (s *Store) silentSince() []time.Time {
	return lo.FilterMapToSlice(s.down, func(_ string, node observed.DownNode) (time.Time, bool) { return node.Since, !node.Responding })
}
