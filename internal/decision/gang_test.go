package decision_test

import (
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/trainyard-dev/trainyard/internal/explain"
	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
)

// eachUnplacedGang runs a test on jobs that wait for YuniKorn, with each way of restarting.
func eachUnplacedGang(t *testing.T, test func(*world)) {
	t.Helper()
	for name, c := range map[string]struct{ jobSet, spec string }{
		"by default":          {},
		"with the scope Pod":  {spec: "runPolicy: {restart: {scope: Pod}}"},
		"with no restarts":    {spec: "runPolicy: {restart: {policy: Never}}"},
		"restarted by JobSet": {jobSet: "failurePolicy: {maxRestarts: 3}, "},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, `{mlPolicy: {numNodes: 2}, podGroupPolicy: {yunikorn: {}}, template: {spec: {`+c.jobSet+`replicatedJobs: [`+workers+`]}}}`, c.spec)
			w.full = true
			w.expect(api.PhasePending, 0)
			test(w)
		})
	}
}

// failUnplacedPods replaces the pods' whole status, as YuniKorn does.
func (w *world) failUnplacedPods(reason, message string) {
	for _, pod := range w.pods {
		pod.Status = corev1.PodStatus{Phase: corev1.PodFailed, Reason: reason, Message: message}
		w.changed(pod)
	}
}

func TestRejectedGangEndsTheJobWithTheSchedulersWords(t *testing.T) {
	eachUnplacedGang(t, func(w *world) {
		w.failUnplacedPods("ApplicationRejected", " failed to place application demo-1")
		w.wait(time.Minute)
		w.expect(api.PhaseFailed, 0)
		w.expectMessage("YuniKorn rejected the job: failed to place application demo-1.")
		if status := w.status(); status.Reason != "GangRejected" || status.Attempt.Number != 1 {
			w.fatalf("the reason is %s, in attempt %d", status.Reason, status.Attempt.Number)
		}
	})
}

func TestGangThatTimesOutWaitsAgainAtNoCost(t *testing.T) {
	eachUnplacedGang(t, func(w *world) {
		for range 10 {
			w.failUnplacedPods("ResourceReservationTimeout", "Scheduling has timed out due to insufficient resources")
			w.expect(api.PhasePending, 0)
		}
		w.full = false
		w.version++
		w.expect(api.PhaseRunning, 0)
		told := slices.ContainsFunc(w.events, func(event explain.Event) bool { return event.Reason == "GangTimedOut" })
		if status := w.status(); !told || status.Attempt.Number != 11 || len(status.Failures) > 0 {
			w.fatalf("told: %t, attempt: %d, failures: %v", told, status.Attempt.Number, status.Failures)
		}
	})
}

func TestNoKubeletIsBlamedForAPodThatHadNoNode(t *testing.T) {
	w := newWorld(t, torch, "")
	w.full = true
	w.settle()
	w.failUnplacedPods("QueueClosed", "ask again tomorrow")
	w.settle()
	if failure := w.status().Failures[0]; failure.Cause != api.CauseDisruption || failure.Reason != "MarkedFailed" || failure.Message != "QueueClosed: ask again tomorrow" {
		w.fatalf("the failure is %+v", failure)
	}
}

func TestWaitingGangShowsItsRealObstacle(t *testing.T) {
	// The schedulers' messages are cut from those of real ones.
	const noRoom = "0/2 nodes are available: 2 Insufficient nvidia.com/gpu."
	for _, first := range []string{
		"0/2 nodes are available: pre-filter pod b-node-0-0-5j5t4 cannot find enough sibling pods, current pods number: 1, minMember of group: 2.",
		"0/1 nodes are available: 1 optimistic rejection in PostFilter.",
		"Pod team/b-node-0-0-5j5t4 can possibly be assigned to node-1, once minAvailable is satisfied",
	} {
		w := newWorld(t, `{mlPolicy: {numNodes: 2}, podGroupPolicy: {volcano: {}}, template: {spec: {replicatedJobs: [`+workers+`]}}}`, "")
		w.full = true
		w.settle()
		say := func(index int, message string) {
			w.pods[index].Status.Conditions[0].Message = message
			w.changed(w.pods[index])
		}
		say(0, first)
		say(1, first)
		w.settle()
		w.expectMessage("pod worker[0] waits for the rest of its gang: " + first)
		say(1, noRoom)
		w.settle()
		w.expectMessage("pod worker[1] can't be scheduled: " + noRoom)
	}
}

func TestGangGivesUpItsNodesIfItsLauncherGetsNone(t *testing.T) {
	const roles = `{name: node, template: {spec: {template: {spec: {containers: [{name: node, image: sshd}]}}}}}, ` + workers
	for policy, releases := range map[string]bool{"{volcano: {}}": true, "null": false} {
		w := newWorld(t, `{podGroupPolicy: `+policy+`, mlPolicy: {numNodes: 2, mpi: {}}, template: {spec: {replicatedJobs: [`+roles+`]}}}`, "runPolicy: {restart: {policy: Never}}")
		w.unplaceable = func(pod *corev1.Pod) bool { return roleOf(pod) == "worker" }
		w.wait(59 * time.Second)
		if number := w.status().Attempt.Number; number != 1 {
			w.fatalf("attempt %d began within a minute", number)
		}
		w.wait(time.Minute)
		w.expect(api.PhasePending, 0)
		if released := w.status().Attempt.Number > 1; released != releases {
			w.fatalf("with %q, released is %t", policy, released)
		}
		w.unplaceable = nil
		w.version++
		w.expect(api.PhaseRunning, 0)
		number := w.status().Attempt.Number
		w.wait(time.Hour)
		if w.status().Attempt.Number != number {
			w.fatalf("a job that runs gave up its nodes")
		}
	}
}

func TestElasticGangIsNeverPlacedWithoutItsRendezvousHost(t *testing.T) {
	w := newWorld(t, `{podGroupPolicy: {volcano: {}}, mlPolicy: {torch: {}}, template: {spec: {replicatedJobs: [`+workers+`]}}}`,
		"trainer: {numNodes: 4}, runPolicy: {elastic: {policy: Manual, minNodes: 2, maxNodes: 4}}")
	w.unplaceable = func(*corev1.Pod) bool { return true }
	w.expect(api.PhasePending, 0)
	w.expectMessage("Waiting for the scheduler")
	for _, pod := range w.pods {
		if isGated := len(pod.Spec.SchedulingGates) > 0; isGated != (indexOf(pod) >= 2) {
			w.fatalf("pod %d is gated: %t", indexOf(pod), isGated)
		}
	}
	w.unplaceable = nil
	w.version++
	w.expect(api.PhaseRunning, 0)
	w.expectMessage("4 of 4")
}
