package controller

import (
	"slices"
	"testing"
	"time"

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
	add := func(meta metav1.ObjectMeta, status api.TrainJobStatus, isInInitialList bool) {
		created := event.TypedCreateEvent[*api.TrainJob]{Object: &api.TrainJob{ObjectMeta: meta, Status: status}, IsInInitialList: isInInitialList}
		(&handler.TypedEnqueueRequestForObject[*api.TrainJob]{}).Create(t.Context(), created, queue)
		prioritizeActiveJobs.Create(t.Context(), created, queue)
	}
	ended := func(ago time.Duration) api.TrainJobStatus {
		return api.TrainJobStatus{Phase: api.PhaseSucceeded, EndTime: new(metav1.NewTime(time.Now().Add(-ago)))}
	}
	suspended := func(state api.AttemptState) api.TrainJobStatus {
		return api.TrainJobStatus{Phase: api.PhaseSuspended, Attempt: api.AttemptStatus{State: state}}
	}
	add(metav1.ObjectMeta{Name: "long-ended"}, ended(24*time.Hour), true)
	add(metav1.ObjectMeta{Name: "suspended"}, suspended(api.AttemptStopped), true)
	add(metav1.ObjectMeta{Name: "running"}, api.TrainJobStatus{Phase: api.PhaseRunning}, true)
	add(metav1.ObjectMeta{Name: "queued"}, api.TrainJobStatus{Phase: api.PhaseQueued}, true)
	add(metav1.ObjectMeta{Name: "stopping"}, suspended(api.AttemptStopping), true)
	add(metav1.ObjectMeta{Name: "resumed", Generation: 1}, suspended(api.AttemptStopped), true)
	add(metav1.ObjectMeta{Name: "just-ended"}, ended(time.Minute), true)
	add(metav1.ObjectMeta{Name: "deleted", DeletionTimestamp: new(metav1.Now())}, ended(24*time.Hour), true)
	add(metav1.ObjectMeta{Name: "news"}, api.TrainJobStatus{}, false)

	var order []string
	for queue.Len() > 0 {
		request, _ := queue.Get()
		order = append(order, request.Name)
	}
	if want := []string{"running", "queued", "stopping", "resumed", "just-ended", "deleted", "news", "long-ended", "suspended"}; !slices.Equal(order, want) {
		t.Errorf("the order is %v, not %v", order, want)
	}
}
