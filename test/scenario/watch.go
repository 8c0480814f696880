package scenario

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apimachinery/pkg/watch"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// Watch calls see for every change of a kind in the namespace, from now until the spec ends. The first
// error that see returns fails the spec then.
func (n Namespace) Watch(list client.ObjectList, see func(object client.Object, deleted bool) error) {
	GinkgoHelper()
	n.watch(list, func() {}, see)
}

// watch outlasts a restart of the API server: it then calls reset, and shows see every object afresh.
func (n Namespace) watch(list client.ObjectList, reset func(), see func(object client.Object, deleted bool) error) {
	GinkgoHelper()
	// A spec may go on to point Client at another cluster.
	reader := Client
	Expect(reader.List(Ctx, list, n.In())).To(Succeed())
	ctx, stop := context.WithCancel(Ctx)
	var first error
	show := func(object runtime.Object, deleted bool) {
		if object, ok := object.(client.Object); ok && first == nil {
			first = see(object, deleted)
		}
	}
	var running sync.WaitGroup
	running.Go(func() {
		wait.UntilWithContext(ctx, func(ctx context.Context) {
			from := &client.ListOptions{Raw: &metav1.ListOptions{ResourceVersion: list.GetResourceVersion()}}
			if watcher, err := reader.Watch(ctx, list, n.In(), from); err == nil {
				for event := range watcher.ResultChan() {
					show(event.Object, event.Type == watch.Deleted)
				}
			}
			if reader.List(ctx, list, n.In()) == nil {
				reset()
				items, _ := meta.ExtractListWithAlloc(list)
				for _, item := range items {
					show(item.DeepCopyObject(), false)
				}
			}
		}, 200*time.Millisecond)
	})
	DeferCleanup(func() {
		stop()
		running.Wait()
		Expect(first).NotTo(HaveOccurred())
	})
}

// WatchPods checks a rule against the namespace's live pods after every change of one. It sees only
// pods that change after the call.
func (n Namespace) WatchPods(rule func(live []*corev1.Pod) error) {
	GinkgoHelper()
	live := map[types.UID]*corev1.Pod{}
	n.watch(&corev1.PodList{}, func() { clear(live) }, func(object client.Object, deleted bool) error {
		pod := object.(*corev1.Pod)
		if live[pod.UID] = pod; deleted || !Live(pod) {
			delete(live, pod.UID)
		}
		return rule(slices.Collect(maps.Values(live)))
	})
}

// Live reports whether a pod runs containers, or is free to.
func Live(pod *corev1.Pod) bool {
	ended := pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed
	exited := len(pod.Status.ContainerStatuses) > 0 &&
		!slices.ContainsFunc(pod.Status.ContainerStatuses, func(s corev1.ContainerStatus) bool { return s.State.Terminated == nil })
	forced := pod.DeletionGracePeriodSeconds != nil && *pod.DeletionGracePeriodSeconds == 0
	return !ended && !exited && !forced && len(pod.Spec.SchedulingGates) == 0
}
