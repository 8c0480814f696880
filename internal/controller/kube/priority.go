package kube

import (
	"context"

	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/priorityqueue"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
)

// PrioritizeExisting enqueues, with the priority of news, the job of each object that a new leader finds and that is urgent.
// controller-runtime gives all of those a low priority, and their retries and timers keep it. On a cluster with no end of news,
// a job whose pod failed while nobody led would never be restarted.
func PrioritizeExisting[T client.Object](urgentJob func(T) (key client.ObjectKey, isUrgent bool)) handler.TypedEventHandler[T, reconcile.Request] {
	return handler.TypedFuncs[T, reconcile.Request]{CreateFunc: func(_ context.Context, e event.TypedCreateEvent[T], queue WorkQueue) {
		if key, isUrgent := urgentJob(e.Object); e.IsInInitialList && isUrgent {
			queue.(priorityqueue.PriorityQueue[reconcile.Request]).AddWithOpts(priorityqueue.AddOpts{Priority: new(0)}, reconcile.Request{NamespacedName: key})
		}
	}}
}
