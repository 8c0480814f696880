// Package pods observes the jobs' pods, and the evictions that a pod's status leaves out.
package pods

import (
	"reflect"
	"slices"
	"sync"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/trainyard-dev/trainyard/internal/controller/kube"
	"github.com/trainyard-dev/trainyard/internal/observed"
	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
)

// Store keeps a summary of every job's pods, made once for each change instead of once for each reconcile. It also keeps
// the last state of a deleted pod until a decision has seen it, because that often is the only evidence of why the pod ended.
type Store struct {
	mutex sync.RWMutex
	byJob map[client.ObjectKey]*jobPods
}

// jobPods holds pods in the order in which they appeared, so that decisions about them are repeatable.
type jobPods struct {
	entries []*entry
	byUID   map[types.UID]*entry
}

type entry struct {
	// owner tells apart jobs that had the same name.
	owner types.UID
	// summary is replaced, never changed, so a reconcile can use it without the lock.
	summary *observed.Pod
}

// NewStore returns a store that enqueues a job when the summary of one of its pods changes.
func NewStore(c *kube.Cluster) (*Store, error) {
	s := &Store{byJob: map[client.ObjectKey]*jobPods{}}
	return s, c.Watch(kube.StoreSource(c.Children, &corev1.Pod{}, func(before, after *corev1.Pod, deleted bool) kube.News {
		if kube.OwnerKey(before) != kube.OwnerKey(after) || before.UID != after.UID {
			return kube.News{Jobs: append(s.record(before, true).Jobs, s.record(after, deleted).Jobs...)}
		}
		return s.record(after, deleted)
	}))
}

// record returns the pod's job if the summary has changed.
func (s *Store) record(pod *corev1.Pod, gone bool) kube.News {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	key := kube.OwnerKey(pod)
	pods := s.byJob[key]
	if pods == nil {
		pods = &jobPods{byUID: map[types.UID]*entry{}}
	}
	known := pods.byUID[pod.UID]
	if known == nil {
		if !kube.MadeForJob(pod, "Job") {
			return kube.News{}
		}
		known = &entry{owner: types.UID(pod.Labels[api.JobUIDLabel])}
		pods.entries, pods.byUID[pod.UID], s.byJob[key] = append(pods.entries, known), known, pods
	}
	summary := observed.PodOf(pod, known.summary)
	if gone {
		summary.Gone, summary.MayRun = true, false
	}
	if reflect.DeepEqual(summary, known.summary) {
		return kube.News{}
	}
	news := kube.News{Jobs: []client.ObjectKey{key}, IsRoutine: isRoutine(known.summary, summary)}
	known.summary = summary
	return news
}

// isRoutine reports whether a pod is merely on its way from the gate to its start, or has succeeded and been counted by its Job.
// before is nil for a new pod.
func isRoutine(before, after *observed.Pod) bool {
	switch {
	case before == nil, after.Gone, after.Deleting, after.Stop != nil, after.AwaitsStart:
		// A restart in place waits for a pod that awaits its start.
		return false
	case after.State == observed.PodSucceeded:
		counted := *before
		counted.HasJobFinalizer = false
		return reflect.DeepEqual(&counted, after)
	}
	return after.State == observed.PodUnscheduled || after.State == observed.PodStarting
}

// List returns a job's pods, and those of other jobs that had its name.
func (s *Store) List(key client.ObjectKey, owner types.UID) (own, others []*observed.Pod) {
	s.mutex.RLock()
	defer s.mutex.RUnlock()
	if pods := s.byJob[key]; pods != nil {
		for _, known := range pods.entries {
			if known.owner == owner && owner != "" {
				own = append(own, known.summary)
			} else {
				others = append(others, known.summary)
			}
		}
	}
	return own, others
}

// DropGone drops those of the pods that were gone when they were listed.
func (s *Store) DropGone(key client.ObjectKey, listed []*observed.Pod) {
	if !slices.ContainsFunc(listed, func(pod *observed.Pod) bool { return pod.Gone }) {
		return
	}
	s.mutex.Lock()
	defer s.mutex.Unlock()
	pods := s.byJob[key]
	for _, pod := range listed {
		if known := pods.byUID[pod.UID]; known != nil && pod.Gone && known.summary.Gone {
			delete(pods.byUID, pod.UID)
		}
	}
	pods.entries = slices.DeleteFunc(pods.entries, func(known *entry) bool { return pods.byUID[known.summary.UID] == nil })
	if len(pods.entries) == 0 {
		delete(s.byJob, key)
	}
}

// JobsOn returns the jobs that have a pod on a node, or assigned to it.
func (s *Store) JobsOn(node string) (keys []client.ObjectKey) {
	s.mutex.RLock()
	defer s.mutex.RUnlock()
	for key, pods := range s.byJob {
		if slices.ContainsFunc(pods.entries, func(known *entry) bool { return known.summary.Node == node || known.summary.AssignedNode == node }) {
			keys = append(keys, key)
		}
	}
	return keys
}
