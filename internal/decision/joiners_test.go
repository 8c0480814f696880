package decision_test

import (
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
)

const (
	jax        = `{mlPolicy: {numNodes: 2, jax: {}}, template: {spec: {replicatedJobs: [` + workers + `]}}}`
	twoToFour  = "trainer: {numNodes: 2, command: [train]}, runPolicy: {elastic: {policy: Manual, minNodes: 2, maxNodes: 4}}"
	jaxSize    = "JAX_NUM_PROCESSES"
	torchSizes = "PET_NNODES"
)

// expectVariable checks what every running program was last started with. "" stands for the pod's own value.
func (w *world) expectVariable(name, want string) {
	w.t.Helper()
	for _, a := range w.liveAgents() {
		if got := w.variable(a.pod, name); a.program.state.Runs() && got != want {
			w.fatalf("%s has %s=%q, want %q", a.pod.Name, name, got, want)
		}
	}
}

func TestResizeIsARestartInPlaceForEveryFramework(t *testing.T) {
	for runtime, want := range map[string][3]string{jax: {jaxSize, "3", ""}, torch: {torchSizes, "2:3", "2:2"}} {
		w := runningUnderAgents(t, runtime, twoToFour)
		w.scale(3)
		w.expectSize(3, "")
		w.expectVariable(want[0], want[1])
		w.scale(2)
		w.expectSize(2, "")
		w.expectVariable(want[0], want[2])
		w.expectStarts("worker", 3)
		w.expectPrograms(2 + 3 + 2)
	}
}

func TestJobTrainsOnWhileAddedPodsWaitAndTakingThemBackRestartsNothing(t *testing.T) {
	w := runningUnderAgents(t, jax, twoToFour)
	w.unplaceable = func(pod *corev1.Pod) bool { return indexOf(pod) == 3 }
	w.scale(4)
	w.wait(time.Hour)
	w.expect(api.PhaseScaling, 0)
	w.scale(2)
	w.expectSize(2, "")
	w.expectPrograms(2)
}

func TestCrashDuringAGrowthRestartsAtTheOldSize(t *testing.T) {
	w := runningUnderAgents(t, jax, twoToFour)
	w.unplaceable = func(pod *corev1.Pod) bool { return indexOf(pod) == 3 }
	w.scale(4)
	w.settle()
	w.raise(1, "KeyError: 'x'")
	w.expect(api.PhaseRunning, 1)
	w.expectVariable(jaxSize, "")
	w.unplaceable = nil
	w.expect(api.PhaseRunning, 1)
	w.expectVariable(jaxSize, "4")
	w.expectPrograms(2 + 2 + 4)
}

func TestJobThatFinishesDuringAGrowthSucceeds(t *testing.T) {
	for _, runtime := range []string{jax, torch} {
		w := runningUnderAgents(t, runtime, twoToFour)
		w.unplaceable = func(pod *corev1.Pod) bool { return indexOf(pod) == 3 }
		w.scale(4)
		w.settle()
		w.exit("worker", 0, 0)
		w.exit("worker", 1, 0)
		w.expect(api.PhaseSucceeded, 0)
	}
}

func TestCrashThatAResizeCausesIsNoFailureWhateverItSays(t *testing.T) {
	w := runningUnderAgents(t, jax, twoToFour)
	w.scale(3)
	w.settle()
	w.scale(2)
	w.reconcile(func() bool { return true })
	w.raise(0, "SomeLibraryError: in words that nobody knows")
	w.expectSize(2, "")
}

func TestSurvivorsOfALauncherThatRegroupsRestartAtOnceAndTakeTheReplacementInLater(t *testing.T) {
	w := runningWithAgents(t, "runPolicy: {"+elasticThree+"}")
	w.full = true
	w.preempt(w.pod("worker", 1))
	w.wait(10 * time.Second)
	w.expect(api.PhaseRunning, 1)
	w.expectVariable(torchSizes, "1:2")
	w.wait(time.Hour)
	w.full = false
	w.expect(api.PhaseRunning, 1)
	w.expectPrograms(3 + 2 + 3)
}

func TestLosingPodZeroReplacesOnlyPodZero(t *testing.T) {
	w := runningWithAgents(t, "runPolicy: {"+elasticThree+"}")
	w.full = true
	w.preempt(w.pod("worker", 0))
	w.wait(time.Minute)
	w.expect(api.PhaseRestarting, 1)
	w.full = false
	w.expect(api.PhaseRunning, 1)
	w.expectStarts("worker", 4)
	w.expectPrograms(6)
}

func TestResizeTakesANewAttemptWhereAgentsAreCutOff(t *testing.T) {
	w := runningUnderAgents(t, jax, twoToFour)
	w.tell(func(a *agent) { a.cutOffSince = w.now }, 0, 1)
	w.wait(time.Minute)
	w.scale(3)
	w.expectSize(3, "")
	w.expectStarts("worker", 5)
}

func TestMemberThatIsCutOffAfterItHasStoppedIsNotLeftBehindWithItsFailure(t *testing.T) {
	w := runningWithAgents(t, "runPolicy: {"+elasticThree+"}")
	slow := w.agentOf(w.pod("worker", 2)).program
	slow.immortal = true
	w.raise(1, "KeyError: 'x'")
	w.settle()
	w.tell(func(a *agent) { a.cutOffSince, slow.immortal = w.now, false }, 1)
	w.wait(20 * time.Second)
	w.tell(func(a *agent) { a.cutOffSince = time.Time{} }, 1)
	w.expect(api.PhaseRunning, 1)
	w.expectPrograms(6)
}
