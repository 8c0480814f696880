package decision_test

import (
	"testing"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/trainyard-dev/trainyard/internal/explain"
	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
)

func TestOnlyAJobWithNothingToLoseIsDeletedAsStuck(t *testing.T) {
	for name, c := range map[string]struct {
		arrange func(*world, *batchJob)
		deleted bool
	}{
		"it gets no pods":           {func(*world, *batchJob) {}, true},
		"it is new":                 {func(w *world, job *batchJob) { job.Status.StartTime = ptr.To(w.stamp()) }, false},
		"nobody took it up":         {func(_ *world, job *batchJob) { job.Status.StartTime = nil }, false},
		"it counts a pod":           {func(_ *world, job *batchJob) { job.Status.Active = 1 }, false},
		"its count is late":         {func(w *world, job *batchJob) { w.fill(job, 1, nil) }, false},
		"its predecessor had a pod": {func(w *world, _ *batchJob) { w.status().Roles[0].Ledger.Seen = "0" }, true},
		"it may be backing off": {func(w *world, _ *batchJob) {
			w.status().Roles[0].Ledger.Seen = "0"
			w.plan.Sized.Job.Template.Spec.PodFailurePolicy = &batchv1.PodFailurePolicy{}
		}, false},
		"it is suspended": {func(_ *world, job *batchJob) {
			job.Status.Conditions = []batchv1.JobCondition{{Type: batchv1.JobSuspended, Status: corev1.ConditionTrue}}
		}, false},
		"its pods are refused": {func(w *world, _ *batchJob) {
			w.snapshot.StartProblem = explain.Why{Reason: explain.ReasonPodsRefused, Message: "exceeded quota"}
		}, false},
	} {
		w := newWorld(t, `{mlPolicy: {numNodes: 2}, template: {spec: {failurePolicy: {maxRestarts: 1}, replicatedJobs: [`+workers+`]}}}`, "")
		w.managerAway = true
		w.settle()
		w.jobs[0].Status.StartTime = ptr.To(w.stamp())
		w.now = w.now.Add(time.Minute)
		c.arrange(w, w.jobs[0])
		w.watchPods()
		w.watchParents()
		if deleted := len(w.decide().DeleteStuckJobs) > 0; deleted != c.deleted {
			t.Errorf("%s: deleted is %t, want %t", name, deleted, c.deleted)
		}
	}
}

func TestStuckJobIsCreatedAgainAfter15Seconds(t *testing.T) {
	w := newWorld(t, torch, "")
	w.managerAway = true
	w.settle()
	w.jobs[0].stuck, w.jobs[0].Status.StartTime, w.managerAway = true, ptr.To(w.stamp()), false
	w.version++
	w.wait(14 * time.Second)
	w.expect(api.PhasePending, 0)
	w.wait(time.Second)
	w.expect(api.PhaseRunning, 0)
}
