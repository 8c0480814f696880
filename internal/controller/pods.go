package controller

import (
	"context"
	"reflect"
	"slices"
	"sync"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/trainyard-dev/trainyard/internal/observed"
	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
)

// podStore keeps a summary of every job's pods, made once for each change instead of once for each pass.
// It also keeps the last sight of a deleted pod until a decision has seen it, because that often is the
// only evidence of why the pod ended.
type podStore struct {
	mutex sync.RWMutex
	byJob map[types.NamespacedName]*jobPods
}

// jobPods holds pods in the order in which they appeared, so that decisions about them are repeatable.
type jobPods struct {
	entries []*podEntry
	byUID   map[types.UID]*podEntry
}

type podEntry struct {
	// owner tells apart jobs that had the same name.
	owner types.UID
	// summary is replaced, never changed, so a pass can hold it without the lock.
	summary *observed.Pod
}

func (s *podStore) handler() handler.TypedEventHandler[*corev1.Pod, reconcile.Request] {
	record := func(pod *corev1.Pod, gone bool, queue workQueue) {
		if key, changed := s.record(pod, gone); changed {
			queue.Add(reconcile.Request{NamespacedName: key})
		}
	}
	return handler.TypedFuncs[*corev1.Pod, reconcile.Request]{
		CreateFunc: func(_ context.Context, e event.TypedCreateEvent[*corev1.Pod], queue workQueue) {
			record(e.Object, false, queue)
		},
		UpdateFunc: func(_ context.Context, e event.TypedUpdateEvent[*corev1.Pod], queue workQueue) {
			if ownerKey(e.ObjectOld) != ownerKey(e.ObjectNew) || e.ObjectOld.UID != e.ObjectNew.UID {
				record(e.ObjectOld, true, queue)
			}
			record(e.ObjectNew, false, queue)
		},
		DeleteFunc: func(_ context.Context, e event.TypedDeleteEvent[*corev1.Pod], queue workQueue) {
			record(e.Object, true, queue)
		},
	}
}

func (s *podStore) record(pod *corev1.Pod, gone bool) (key types.NamespacedName, changed bool) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	key = ownerKey(pod)
	pods := s.byJob[key]
	if pods == nil {
		pods = &jobPods{byUID: map[types.UID]*podEntry{}}
	}
	entry := pods.byUID[pod.UID]
	if entry == nil {
		if !madeFor(pod, "Job") {
			return key, false
		}
		entry = &podEntry{owner: types.UID(pod.Labels[api.JobUIDLabel])}
		pods.entries, pods.byUID[pod.UID], s.byJob[key] = append(pods.entries, entry), entry, pods
	}
	summary := observed.PodOf(pod, entry.summary)
	if gone {
		summary.Gone, summary.MayRun = true, false
	}
	changed = !reflect.DeepEqual(summary, entry.summary)
	entry.summary = summary
	return key, changed
}

// list returns a job's pods, and those of other jobs that had its name.
func (s *podStore) list(key types.NamespacedName, owner types.UID) (own, others []*observed.Pod) {
	s.mutex.RLock()
	defer s.mutex.RUnlock()
	if pods := s.byJob[key]; pods != nil {
		for _, entry := range pods.entries {
			if entry.owner == owner && owner != "" {
				own = append(own, entry.summary)
			} else {
				others = append(others, entry.summary)
			}
		}
	}
	return own, others
}

// forgetGone drops those of the pods that were gone when they were listed.
func (s *podStore) forgetGone(key types.NamespacedName, seen []*observed.Pod) {
	if !slices.ContainsFunc(seen, func(pod *observed.Pod) bool { return pod.Gone }) {
		return
	}
	s.mutex.Lock()
	defer s.mutex.Unlock()
	pods := s.byJob[key]
	for _, pod := range seen {
		if entry := pods.byUID[pod.UID]; entry != nil && pod.Gone && entry.summary.Gone {
			delete(pods.byUID, pod.UID)
		}
	}
	pods.entries = slices.DeleteFunc(pods.entries, func(entry *podEntry) bool { return pods.byUID[entry.summary.UID] == nil })
	if len(pods.entries) == 0 {
		delete(s.byJob, key)
	}
}

// jobsOn returns the jobs that have a pod on a node.
func (s *podStore) jobsOn(node string) []types.NamespacedName {
	s.mutex.RLock()
	defer s.mutex.RUnlock()
	var keys []types.NamespacedName
	for key, pods := range s.byJob {
		if slices.ContainsFunc(pods.entries, func(entry *podEntry) bool { return entry.summary.Node == node }) {
			keys = append(keys, key)
		}
	}
	return keys
}
