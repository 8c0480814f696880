package controller

import (
	"slices"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/controller/priorityqueue"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
)

func TestNewLeaderTakesActiveJobsThenNewsThenJobsAtRest(t *testing.T) {
	queue := priorityqueue.New[reconcile.Request]("")
	defer queue.ShutDown()
	add := func(meta metav1.ObjectMeta, phase api.Phase, isInInitialList bool) {
		job := &api.TrainJob{ObjectMeta: meta, Status: api.TrainJobStatus{Phase: phase}}
		created := event.TypedCreateEvent[*api.TrainJob]{Object: job, IsInInitialList: isInInitialList}
		(&handler.TypedEnqueueRequestForObject[*api.TrainJob]{}).Create(t.Context(), created, queue)
		prioritizeActiveJobs.Create(t.Context(), created, queue)
	}
	add(metav1.ObjectMeta{Name: "succeeded"}, api.PhaseSucceeded, true)
	add(metav1.ObjectMeta{Name: "suspended"}, api.PhaseSuspended, true)
	add(metav1.ObjectMeta{Name: "running"}, api.PhaseRunning, true)
	add(metav1.ObjectMeta{Name: "queued"}, api.PhaseQueued, true)
	add(metav1.ObjectMeta{Name: "resumed", Generation: 1}, api.PhaseSuspended, true)
	add(metav1.ObjectMeta{Name: "deleted", DeletionTimestamp: new(metav1.Now())}, api.PhaseFailed, true)
	add(metav1.ObjectMeta{Name: "news"}, "", false)

	var order []string
	for queue.Len() > 0 {
		request, _ := queue.Get()
		order = append(order, request.Name)
	}
	if want := []string{"running", "queued", "resumed", "deleted", "news", "succeeded", "suspended"}; !slices.Equal(order, want) {
		t.Errorf("the order is %v, not %v", order, want)
	}
}
