package controller

import (
	"context"

	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/priorityqueue"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/trainyard-dev/trainyard/internal/controller/kube"
	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
)

// prioritizeActiveJobs gives the jobs that a new leader finds the priority of news, unless they are at rest.
// controller-runtime gives them all a low one, and their retries and timers keep it. On a cluster with no end of news,
// a job whose pod failed while nobody led would never be restarted.
var prioritizeActiveJobs = handler.TypedFuncs[*api.TrainJob, reconcile.Request]{
	CreateFunc: func(_ context.Context, e event.TypedCreateEvent[*api.TrainJob], queue kube.WorkQueue) {
		if e.IsInInitialList && !isAtRest(e.Object) {
			request := reconcile.Request{NamespacedName: client.ObjectKeyFromObject(e.Object)}
			queue.(priorityqueue.PriorityQueue[reconcile.Request]).AddWithOpts(priorityqueue.AddOpts{Priority: new(0)}, request)
		}
	},
}

// isAtRest reports whether a job has ended or is suspended, and has been neither edited nor deleted since.
func isAtRest(job *api.TrainJob) bool {
	stopped := job.Status.Phase.Final() || job.Status.Phase == api.PhaseSuspended
	return stopped && job.Status.ObservedGeneration == job.Generation && job.DeletionTimestamp == nil
}
