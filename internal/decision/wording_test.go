package decision_test

import (
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/trainyard-dev/trainyard/internal/explain"
	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
)

func TestRoleIndexAndMachineAreToldApart(t *testing.T) {
	const never = "runPolicy: {restart: {policy: Never}}"
	w := running(t, torch, never)
	w.pod("worker", 1).Spec.NodeName = "gpu-7"
	w.exit("worker", 1, 1)
	w.expectMessage("pod worker[1] on Node gpu-7 exited with code 1")

	w = newWorld(t, torch, "")
	w.full = true
	w.settle()
	w.expectMessage("pod worker[0] can't be scheduled")

	w = running(t, torch, "")
	w.exit("worker", 0, 0)
	w.exit("worker", 1, 0)
	w.expectMessage(`Role "worker" has completed`)

	w = running(t, twoRoles, "")
	for _, pod := range endingOrder {
		w.exit(pod.role, pod.index, 0)
	}
	w.expectMessage(`Roles "worker", "ps" have completed`)
}

func TestJobWithNoRetriesLeftIsNotRestarting(t *testing.T) {
	eachScope(t, "limit: 0", func(w *world) {
		slow := w.pod("worker", 1)
		w.powerOff(slow)
		w.exit("worker", 0, 1)
		w.expect(api.PhaseTerminating, 0)
		w.expectMessage("The job is ending")
		delete(w.dead, slow.Spec.NodeName)
		w.expect(api.PhaseFailed, 0)
		if slices.Contains(w.phases, api.PhaseRestarting) {
			w.fatalf("went through %v", w.phases)
		}
	})
}

func TestEndingJobRestartsIfALostNodeWasTheCause(t *testing.T) {
	eachScope(t, "limit: 0", func(w *world) {
		lost := w.pod("worker", 1)
		w.powerOff(lost)
		w.exit("worker", 0, 1)
		w.expect(api.PhaseTerminating, 0)
		w.loseNode(lost)
		w.expect(api.PhaseRunning, 1)
	})
}

func TestEndedJobShowsItsSizeAndEveryFailedPod(t *testing.T) {
	followed := strings.Replace(torch, "replicatedJobs:", "failurePolicy: {maxRestarts: 0}, replicatedJobs:", 1)
	for name, c := range map[string]struct {
		runtime, spec string
		codes         []int32
		phase         api.Phase
		failed        int32
	}{
		"both succeed":              {torch, "", []int32{0, 0}, api.PhaseSucceeded, 0},
		"the peer is stopped":       {torch, "runPolicy: {restart: {limit: 0}}", []int32{1}, api.PhaseFailed, 1},
		"both crash":                {torch, "runPolicy: {restart: {limit: 0}}", []int32{1, 1}, api.PhaseFailed, 2},
		"both crash and are erased": {torch, "runPolicy: {restart: {limit: 0}, cleanPodPolicy: All}", []int32{1, 1}, api.PhaseFailed, 2},
		"both crash under JobSet":   {followed, "", []int32{1, 1}, api.PhaseFailed, 2},
	} {
		t.Run(name, func(t *testing.T) {
			w := running(t, c.runtime, c.spec)
			for index, code := range c.codes {
				w.terminate(w.pod("worker", int32(index)), code, "Error", "")
			}
			w.expect(c.phase, 0)
			if status := w.status(); status.NodesSummary != "2" || status.Roles[0].Failed != c.failed {
				w.fatalf("the nodes are %q, and %d pods have failed; want 2 and %d", status.NodesSummary, status.Roles[0].Failed, c.failed)
			}
		})
	}
}

func TestWaitingForANewClaimIsNoWarning(t *testing.T) {
	for _, message := range []string{
		"0/4 nodes are available: pod has unbound immediate PersistentVolumeClaims. not found",
		`0/4 nodes are available: persistentvolumeclaim "demo-workspace" not found. not found`,
	} {
		w := newWorld(t, torch, "")
		w.unplaceable = func(*corev1.Pod) bool { return true }
		w.settle()
		for _, pod := range w.pods {
			pod.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodScheduled, Status: corev1.ConditionFalse, Message: message}}
			w.changed(pod)
		}
		w.wait(time.Second)
		if w.status().Reason != explain.ReasonAwaitingVolume || slices.ContainsFunc(w.events, func(e explain.Event) bool { return e.Warning }) {
			w.fatalf("the reason is %s, after the events %v", w.status().Reason, w.events)
		}

		w.snapshot.StartProblem = explain.Because(explain.ReasonVolume, "The claim is not bound")
		w.version++
		w.settle()
		if want := (explain.Event{Warning: true, Reason: explain.ReasonVolume, Message: "The claim is not bound"}); !slices.Contains(w.events, want) {
			w.fatalf("got the events %v, want %v", w.events, want)
		}
	}
}

func TestJobIsNotEndingWithARoleThatItCanDoWithout(t *testing.T) {
	w := running(t, twoRoles, "runPolicy: {restart: {scope: Replica}}, roles: [{name: ps, failPolicy: None, completePolicy: None}]")
	slow := w.pod("ps", 1)
	w.powerOff(slow)
	w.exit("ps", 0, 1)
	w.edit("runPolicy: {restart: {limit: 0}}")
	w.expect(api.PhaseRunning, 0)
	w.expectMessage(`Role "ps" is ending`)
	delete(w.dead, slow.Spec.NodeName)
	w.expect(api.PhaseRunning, 0)
}
