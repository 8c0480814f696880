package decision_test

import (
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/trainyard-dev/trainyard/internal/decision"
	"github.com/trainyard-dev/trainyard/internal/policy"
	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
)

// grownLongAgo returns an elastic job of four pods, of which the last was added ten minutes ago.
func grownLongAgo(t *testing.T, restart string) *world {
	w := running(t, torch, "trainer: {numNodes: 3}, runPolicy: {elastic: {policy: Manual, minNodes: 2, maxNodes: 5}, restart: {"+restart+"}}")
	w.scale(4)
	w.wait(10 * time.Minute)
	return w
}

func TestMemberOfTheLastGroupThatFailsIsAFault(t *testing.T) {
	for name, c := range map[string]struct {
		strike func(*world, *corev1.Pod)
		final  api.Phase
	}{
		"out of memory": {func(w *world, pod *corev1.Pod) { w.terminate(pod, 137, "OOMKilled", "") }, api.PhaseFailed},
		"preempted":     {(*world).preempt, api.PhasePreempted},
		"evicted":       {func(w *world, pod *corev1.Pod) { w.evictByKubelet(pod, "shutdown") }, api.PhasePreempted},
		"lost":          {(*world).loseNode, api.PhaseNodeFail},
	} {
		t.Run(name, func(t *testing.T) {
			for _, saving := range []int32{0, 2, 3} {
				for _, policy := range []string{"Always", "Never"} {
					w := grownLongAgo(t, "policy: "+policy)
					for index := range int32(4) {
						if index != saving {
							w.exit("worker", index, 0)
						}
					}
					w.wait(10 * time.Minute)
					w.expect(api.PhaseRunning, 0)
					c.strike(w, w.pod("worker", saving))
					if policy == "Never" {
						w.expect(c.final, 0)
						continue
					}
					w.expect(api.PhaseRunning, 1)
					w.expectStarts("worker", 8)
				}
			}
		})
	}
}

func TestOneSuccessAmongFailuresIsNoSuccess(t *testing.T) {
	w := grownLongAgo(t, "limit: 0")
	for index, code := range []int32{1, 0, 1, 1} {
		w.terminate(w.pod("worker", int32(index)), code, "Error", "")
	}
	w.expect(api.PhaseFailed, 0)
}

func TestLatecomerDoesNotHoldUpSuccess(t *testing.T) {
	for name, afterwards := range map[string]func(*world){
		"has no node": func(*world) {},
		"waits":       func(w *world) { w.wait(time.Minute) },
		"fails":       func(w *world) { w.exit("worker", 3, 1) },
	} {
		t.Run(name, func(t *testing.T) {
			w := running(t, torch, manual)
			w.full = name == "has no node"
			w.scale(4)
			w.wait(time.Second)
			w.exit("worker", 1, 0)
			w.exit("worker", 2, 0)
			afterwards(w)
			w.wait(time.Second)
			w.exit("worker", 0, 0)
			w.expect(api.PhaseSucceeded, 0)
		})
	}
}

// delayStatus has a running pod look Pending, until the function that it returns lets its kubelet report.
func (w *world) delayStatus(pod *corev1.Pod) (report func()) {
	status := pod.Status
	pod.Status = corev1.PodStatus{Phase: corev1.PodPending}
	w.powerOff(pod)
	// The controller forgets that it saw the pod run.
	w.crash()
	return func() {
		pod.Status = status
		delete(w.dead, pod.Spec.NodeName)
		w.changed(pod)
	}
}

func TestDeletingALatecomerIsNoFaultIfItProvesToHaveStarted(t *testing.T) {
	for _, policy := range []string{"Always", "Never"} {
		w := newWorld(t, torch, manual)
		w.edit("runPolicy: {restart: {policy: " + policy + "}}")
		w.wait(3 * time.Second)
		w.scale(4)
		w.wait(time.Second)
		report := w.delayStatus(w.pod("worker", 3))
		w.exit("worker", 1, 0)
		report()
		w.expect(api.PhaseRunning, 0)
		w.exit("worker", 2, 0)
		w.exit("worker", 0, 0)
		w.expect(api.PhaseSucceeded, 0)
	}
}

func TestPodThatHostsTheRendezvousIsNeverALatecomer(t *testing.T) {
	w := running(t, torch, manual)
	report := w.delayStatus(w.pod("worker", 0))
	w.exit("worker", 1, 0)
	w.exit("worker", 2, 0)
	w.expect(api.PhaseRunning, 0)
	report()
	w.exit("worker", 0, 0)
	w.expect(api.PhaseSucceeded, 0)
}

func TestJobSetThatCompletesAheadOfThePodCacheIsNotRestartedForALatecomer(t *testing.T) {
	w := running(t, torch, manual)
	w.scale(4)
	w.wait(time.Second)
	report := w.delayStatus(w.pod("worker", 3))
	w.terminate(w.pod("worker", 1), 0, "Completed", "")
	w.watchPods()

	report()
	for _, pod := range w.runningPods() {
		w.terminate(pod, 0, "Completed", "")
	}
	w.runJobController()
	w.runJobSetController()
	w.watchParents()
	w.reconcile(func() bool { return true })
	w.expect(api.PhaseSucceeded, 0)
}

func TestQuotaThatIsTakenBackCutsOffNoPodThatIsFinishing(t *testing.T) {
	w := grownLongAgo(t, "")
	w.setQueue(decision.Queue{Name: "q", Admitted: true})
	for index := range int32(3) {
		w.exit("worker", index, 0)
	}
	w.input.Grant = &policy.Grant{Nodes: 3}
	w.version++
	w.expect(api.PhaseRunning, 0)
	w.expectStarts("worker", 4+3)
}

func TestMemberThatIsLostBeforeTheFirstPodFinishes(t *testing.T) {
	for name, c := range map[string]struct {
		lost       []int32
		before     time.Duration
		startAgain bool
	}{
		"leaves too few for a group":           {[]int32{1, 2, 3}, time.Second, true},
		"is waited for at the exit barrier":    {[]int32{3}, 5 * time.Minute, true},
		"is left out of a group that finishes": {[]int32{3}, time.Minute, false},
		"has long been done without":           {[]int32{3}, time.Hour, false},
	} {
		t.Run(name, func(t *testing.T) {
			w := grownLongAgo(t, "")
			w.full = true
			for _, index := range c.lost {
				w.exit("worker", index, 1)
			}
			w.wait(c.before)
			for index := range c.lost[0] {
				w.exit("worker", index, 0)
			}
			w.settle()
			if w.full = false; c.startAgain {
				w.expect(api.PhaseRunning, int32(len(c.lost)))
				for index := range int32(4) {
					w.exit("worker", index, 0)
				}
			}
			w.expect(api.PhaseSucceeded, int32(len(c.lost)))
		})
	}
}

func TestPodThatCompletedTheSmallestGroupIsNoLatecomer(t *testing.T) {
	w := partlyPlaced(t, "trainer: {numNodes: 2}, runPolicy: {elastic: {policy: Manual, minNodes: 2, maxNodes: 5}, restart: {limit: 0}}")
	w.wait(15 * time.Second)
	w.unplaceable = nil
	w.wait(30 * time.Second)
	w.exit("worker", 0, 0)
	w.wait(2 * time.Minute)
	w.expect(api.PhaseRunning, 0)
	w.exit("worker", 1, 1)
	w.expect(api.PhaseFailed, 0)
}

func TestLatecomerThatTheLastReleaseDeletedIsNoFault(t *testing.T) {
	w := grownLongAgo(t, "policy: Never")
	w.exit("worker", 1, 0)
	w.exit("worker", 2, 0)
	w.settle()
	w.status().Attempt.Policies = nil
	w.deletePod(w.pod("worker", 3), 30)
	w.wait(time.Minute)
	w.exit("worker", 0, 0)
	w.expect(api.PhaseSucceeded, 0)
}
