package decision_test

import (
	"slices"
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

// missPods leaves the Job controller as it is after pods of all Jobs have come and gone unseen.
func (w *world) missPods() {
	for _, job := range w.jobs {
		job.stuck, job.expectationExpires = true, w.now.Add(5*time.Minute)
	}
}

func TestJobEndsThoughTheJobControllerIgnoresItsSuspension(t *testing.T) {
	for name, c := range map[string]struct {
		spec  string
		code  int32
		phase api.Phase
	}{
		"one pod's success":      {"roles: [{name: worker, completePolicy: Any}], runPolicy: {completePolicy: Any}", 0, api.PhaseSucceeded},
		"a fatal crash":          {"runPolicy: {restart: {fatalExitCodes: [2]}}", 2, api.PhaseFailed},
		"a fatal crash, by pods": {"runPolicy: {restart: {fatalExitCodes: [2], scope: Pod}}", 2, api.PhaseFailed},
	} {
		t.Run(name, func(t *testing.T) {
			w := running(t, twoRoles, c.spec)
			w.missPods()
			ended, other := w.pod("worker", 1), w.pod("ps", 0)
			w.exit("worker", 1, c.code)
			w.wait(14 * time.Second)
			w.expect(api.PhaseTerminating, 0)
			if other.DeletionTimestamp != nil {
				w.fatalf("the Job controller had no time to stop the pods")
			}
			w.now = w.now.Add(time.Second)
			if assumed := w.decide().Assumptions.StillRunning; len(assumed) != 3 {
				w.fatalf("%d pods are to be confirmed as running, want 3", len(assumed))
			}
			w.expect(c.phase, 0)
			if len(w.pods) != 1 || w.pods[0].UID != ended.UID {
				w.fatalf("%d pods are left, want only the one that ended by itself", len(w.pods))
			}
		})
	}
}

func TestJobControllerIsRemindedOfAPodToCreateOrDelete(t *testing.T) {
	for name, c := range map[string]struct {
		change          func(*world)
		meanwhile       api.Phase
		nodes, restarts int32
	}{
		"a replacement": {func(w *world) { w.exit("worker", 2, 1) }, api.PhaseRunning, 3, 1},
		"a growth":      {func(w *world) { w.scale(4) }, api.PhaseScaling, 4, 0},
		"a shrink":      {func(w *world) { w.scale(2) }, api.PhaseScaling, 2, 0},
		"a replacement and a shrink, which leave the count right": {func(w *world) {
			w.exit("worker", 1, 1)
			w.scale(2)
		}, api.PhaseRestarting, 2, 1},
	} {
		t.Run(name, func(t *testing.T) {
			w := running(t, torch, manual)
			w.missPods()
			c.change(w)
			w.wait(5*time.Minute - time.Second)
			w.expect(c.meanwhile, c.restarts)
			w.wait(time.Second)
			w.expect(api.PhaseRunning, c.restarts)
			if pods := len(w.runningPods()); pods != int(c.nodes) {
				w.fatalf("%d pods run, want %d", pods, c.nodes)
			}
			w.wait(time.Hour)
			if w.reminded != 1 {
				w.fatalf("the Job controller was reminded %d times, want once", w.reminded)
			}
		})
	}
}

func TestJobControllerIsNotRemindedOfAJobAtRest(t *testing.T) {
	for _, spec := range []string{"", "runPolicy: {restart: {scope: Pod}}", "runPolicy: {failPolicy: All, restart: {policy: Never, scope: Pod}}"} {
		for _, code := range []int32{0, 1} {
			w := running(t, twoRoles, spec)
			w.exit("worker", 1, code)
			w.wait(time.Hour)
			if w.status().Phase != api.PhaseRunning || w.reminded > 0 {
				w.fatalf("with %q and code %d, the job is %s after %d reminders", spec, code, w.status().Phase, w.reminded)
			}
		}
	}
}

func TestPodThatAFinishedJobStillGetsIsDeleted(t *testing.T) {
	for name, c := range map[string]struct {
		runtime, spec string
		phase         api.Phase
	}{
		"it runs":              {torch, "", api.PhaseSucceeded},
		"it waits at the gate": {torch, "runPolicy: {restart: {scope: Pod}}", api.PhaseSucceeded},
		"another role goes on": {twoRoles, "runPolicy: {completePolicy: All}", api.PhaseRunning},
	} {
		t.Run(name, func(t *testing.T) {
			w := running(t, c.runtime, c.spec)
			job := w.jobs[0]
			w.terminate(w.pod("worker", 0), 0, "Completed", "")
			w.terminate(w.pod("worker", 1), 0, "Completed", "")
			w.syncJob(job)
			w.fill(job, 0, nil)
			surplus := w.pods[len(w.pods)-1]
			job.stuck, surplus.Finalizers = true, nil
			w.expect(c.phase, 0)
			if kept := w.podsOf(job); len(kept) != 2 || slices.Contains(kept, surplus) {
				w.fatalf("the Job has %d pods, want the two that succeeded", len(kept))
			}
		})
	}
}
