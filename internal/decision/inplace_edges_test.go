package decision_test

import (
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/trainyard-dev/trainyard/internal/observed"
	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
)

// These tests have something else happen in the middle of a restart in place.

func TestLossOfAPodThatTheJobCanDoWithoutTakesNoBlameForACrash(t *testing.T) {
	w := runningUnderAgents(t, twoRoles, "trainer: {command: [train]}, roles: [{name: ps, command: [serve], failPolicy: None, completePolicy: None, restart: {policy: Never}}]")
	server := w.pod("ps", 0)
	w.powerOff(server)
	w.raise(1, "KeyError: 'x'")
	w.loseNode(server)
	w.wait(time.Minute)
	w.expect(api.PhaseRunning, 1)
}

func TestPeerThatExitsZeroBeforeItIsStoppedMakesNoSuccess(t *testing.T) {
	for _, spec := range []string{twoToFour, "trainer: {command: [train]}, roles: [{name: worker, completePolicy: Any}]"} {
		w := runningUnderAgents(t, torch, spec)
		w.terminate(w.pod("worker", 1), 137, observed.ReasonOOM, "")
		w.watchPods()
		w.reconcile(func() bool { return true })
		w.terminate(w.pod("worker", 0), 0, "Completed", "")
		w.wait(time.Minute)
		w.expect(api.PhaseRunning, 1)
	}
}

func TestPodThatWaitsForAnOrderIsNotForgottenByANewLeader(t *testing.T) {
	w := runningWithAgents(t, "runPolicy: {restart: {scope: Pod}}")
	w.agents.blockedSince = w.now
	w.preempt(w.pod("worker", 1))
	w.wait(10 * time.Second)
	w.expect(api.PhaseRestarting, 1)
	w.changeLeader()
	w.wait(time.Minute)
	w.expect(api.PhaseRunning, 1)
	w.expectPrograms(6)
}

func TestJoinerThatIsStillStoppingTakesNoBlameForALaterCrash(t *testing.T) {
	w := runningUnderAgents(t, jax, twoToFour)
	w.unplaceable = func(pod *corev1.Pod) bool { return indexOf(pod) == 3 }
	w.scale(4)
	w.wait(time.Minute)
	joiner := w.pod("worker", 2)
	// That keeps it Terminating.
	w.dead[joiner.Spec.NodeName] = true
	w.preempt(joiner)
	w.wait(2 * time.Second)
	w.raise(1, "KeyError: 'x'")
	w.expect(api.PhaseRunning, 2)
	w.expectStep(api.CauseProcess, "in place")
}

func TestGrowthEndsThoughAnAgentIsCutOff(t *testing.T) {
	for _, index := range []int32{0, 2} {
		w := runningUnderAgents(t, jax, twoToFour)
		w.unplaceable = func(pod *corev1.Pod) bool { return indexOf(pod) == 3 }
		w.scale(4)
		w.settle()
		w.tell(func(a *agent) { a.cutOffSince = w.now }, index)
		w.wait(time.Minute)
		w.unplaceable = nil
		w.expectSize(4, "")
	}
}

func TestRendezvousHostThatGetsNoNodeIsGivenUpLikeAnyPod(t *testing.T) {
	w := runningWithAgents(t, "runPolicy: {"+elasticThree+"}")
	w.unplaceable = func(pod *corev1.Pod) bool { return pod.Labels[api.AttemptLabel] == "1" }
	w.preempt(w.pod("worker", 0))
	w.wait(3 * time.Minute)
	w.expect(api.PhaseRunning, 1)
}

func TestScopePodNeverFallsToOtherPods(t *testing.T) {
	w := runningWithAgents(t, "runPolicy: {restart: {scope: Pod}}")
	w.agentOf(w.pod("worker", 1)).program.immortal, w.full = true, true
	w.raise(1, "KeyError: 'x'")
	w.wait(time.Hour)
	w.full = false
	w.expect(api.PhaseRunning, 1)
	w.expectStarts("worker", 4)
	w.expectPrograms(4)
}

func TestCrashThatComesWithASuspensionCounts(t *testing.T) {
	w := runningWithAgents(t, "runPolicy: {restart: {limit: 0}}")
	w.raise(1, "KeyError: 'x'")
	w.deliverReports()
	w.edit("suspend: true")
	w.expect(api.PhaseFailed, 0)
}

func TestNewLeaderAllowsTheWholeGracePeriod(t *testing.T) {
	w := runningUnderAgents(t, torch, "trainer: {command: [train], terminationGracePeriodSeconds: 600}")
	w.agentOf(w.pod("worker", 0)).program.immortal = true
	w.annotate(api.RestartAnnotation, "1")
	w.settle()
	w.now = w.now.Add(time.Hour)
	w.changeLeader()
	w.wait(10 * time.Minute)
	w.expectStarts("worker", 2)
}

func TestStartWithoutALostPodHasThatPodFenced(t *testing.T) {
	w := runningWithAgents(t, "runPolicy: {"+elasticThree+"}")
	w.full = true
	w.powerOff(w.pod("worker", 1))
	w.wait(time.Minute)
	w.expect(api.PhaseRunning, 1)
	first, other := w.agentOf(w.pod("worker", 0)).program.start, w.agentOf(w.pod("worker", 2)).program.start
	if !slices.Equal(first.Present, []int32{0, 2}) || other.Present != nil {
		w.fatalf("the starts are %+v and %+v", first, other)
	}
}

func TestScopePodReplacesMorePodsThanTheLedgerHoldsInTurns(t *testing.T) {
	const pods = 1100
	w := runningUnderAgents(t, torch, "trainer: {numNodes: 1100, command: [train]}, runPolicy: {restart: {scope: Pod, limit: 2000}}")
	for _, pod := range w.runningPods() {
		w.agentOf(pod).program.immortal = true
		w.crashProgram(pod, w.crashOf(indexOf(pod), "KeyError: 'x'"))
	}
	w.wait(3 * time.Minute)
	w.expectPrograms(2 * pods)
}
