package decision_test

import (
	"testing"
	"time"

	"github.com/trainyard-dev/trainyard/internal/agent/protocol"
	"github.com/trainyard-dev/trainyard/internal/observed"
	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
)

func TestCrashThatALauncherRetriesCountsOnceARound(t *testing.T) {
	w := runningWithAgents(t, "runPolicy: {restart: {limit: 2}, "+elasticThree+"}")
	crashAll := func() {
		w.wait(10 * time.Second)
		w.tell(func(a *agent) { a.Retried = w.crashOf(1, "ImportError") }, 1)
		w.settle()
		w.now = w.now.Add(2 * time.Second)
		if w.status().Outcome == nil {
			w.tell(func(a *agent) { a.Retried = w.crashOf(0, "ImportError") }, 0, 2)
		}
	}
	for round := range int32(2) {
		crashAll()
		w.crash()
		w.expect(api.PhaseRunning, round+1)
		if failure := w.expectBlame(api.CauseProcess); failure.Action != api.ActionRestartWorkers || failure.Error != "ImportError" {
			t.Errorf("got %+v", failure)
		}
	}
	w.expectStarts("worker", 3)
	crashAll()
	w.expect(api.PhaseFailed, 2)
	w.expectMessage("the restart limit of 2 is used up")
	if got := len(w.status().Failures); got != 3 {
		t.Errorf("%d failures", got)
	}
}

func TestRetriedCrashIsNotCountedAgainNorForAnotherPodsLoss(t *testing.T) {
	w := runningWithAgents(t, "runPolicy: {"+elasticThree+"}")
	earlier := w.crashOf(1, "KeyError")
	earlier.Time = w.now.Add(-20 * time.Second)
	earlier.StartTime = earlier.Time
	w.tell(func(a *agent) { a.Retried = w.crashOf(2, "ValueError") }, 2)
	w.expect(api.PhaseRunning, 1)
	w.end(w.pod("worker", 1), 1, protocol.Ending{Failure: earlier, Exited: true})
	w.wait(time.Minute)
	w.expect(api.PhaseRunning, 2)

	w.preempt(w.pod("worker", 1))
	w.wait(2 * time.Second)
	w.tell(func(a *agent) { a.Retried = w.crashOf(0, "an error that nobody knows") }, 0)
	w.wait(time.Minute)
	w.expect(api.PhaseRunning, 3)
}

func TestRetriedCrashOfAnImpossibleTimeIsIgnored(t *testing.T) {
	w := runningWithAgents(t, "")
	for _, shift := range []time.Duration{-48 * time.Hour, -2 * time.Minute, time.Hour} {
		crash := w.crashOf(1, "KeyError")
		crash.StartTime, crash.Time = w.now.Add(shift), w.now.Add(shift)
		w.tell(func(a *agent) { a.Retried = crash }, 1)
		w.expect(api.PhaseRunning, 0)
	}
}

func TestFatalCodeEndsAJobWhoseLauncherWouldRetry(t *testing.T) {
	w := runningWithAgents(t, "runPolicy: {restart: {fatalExitCodes: [1]}, "+elasticThree+"}")
	w.tell(func(a *agent) { a.Retried = w.crashOf(1, "ImportError") }, 1)
	w.expect(api.PhaseFailed, 0)
	w.expectBlame(api.CauseProcess)
}

func TestWorkerThatWasStartedAgainWithinTheSecondHasItsNextCrashCounted(t *testing.T) {
	for _, index := range []int32{1, 2} {
		w := runningWithAgents(t, "runPolicy: {"+elasticThree+"}")
		first := w.crashOf(1, "KeyError")
		w.tell(func(a *agent) { a.Retried = first }, 1)
		w.expect(api.PhaseRunning, 1)
		w.wait(5 * time.Minute)
		second := w.crashOf(index, "ValueError")
		second.StartTime = first.Time.Add(700 * time.Millisecond)
		w.tell(func(a *agent) { a.Retried = second }, index)
		w.wait(time.Minute)
		w.expect(api.PhaseRunning, 2)
	}
}

func TestRoundsOfLessThanASecondEachCountOnce(t *testing.T) {
	w := runningWithAgents(t, "runPolicy: {"+elasticThree+"}")
	// Each pod's worker fails a little later than the one before, and the next round starts after the last.
	for round := range int32(5) {
		start := w.now.Add(100*time.Millisecond + time.Nanosecond)
		for index := range int32(3) {
			w.now = w.now.Add(200 * time.Millisecond)
			crash := w.crashOf(index, "SyntaxError")
			crash.StartTime = start
			w.tell(func(a *agent) { a.Retried = crash }, index)
			w.reconcile(func() bool { return true })
			if got := w.status().Restarts; got != round+1 {
				w.fatalf("%d restarts after pod %d's crash in round %d", got, index, round+1)
			}
		}
	}
}

// A launcher has retried the last crash that the limit allows, when other pods end.
func TestPodThatEndsInACountedRoundCostsNoSecondRestart(t *testing.T) {
	for _, test := range []struct {
		name, reason string
		// These count from the retried crash.
		started, failed time.Duration
		want            api.Phase
	}{
		{"the same error", "", -5 * time.Second, 4 * time.Second, api.PhaseRunning},
		{"the lost peer", protocol.ReasonPeerLost, -5 * time.Second, 11 * time.Minute, api.PhaseRunning},
		{"want of memory, which caused the crash", observed.ReasonOOM, 0, 0, api.PhaseRunning},
		{"the next round's error", "", 300 * time.Millisecond, 2 * time.Second, api.PhaseFailed},
		{"want of memory in the next round", observed.ReasonOOM, 0, 10 * time.Second, api.PhaseFailed},
		{"the launcher's own error, much later", "", -5 * time.Second, 50 * time.Minute, api.PhaseFailed},
	} {
		// Pod 0 hosts the rendezvous, so all pods restart with it.
		for _, indexes := range [][]int32{{0}, {2}, {1, 2}} {
			t.Run(test.name, func(t *testing.T) {
				w := runningWithAgents(t, "runPolicy: {restart: {limit: 1}, "+elasticThree+"}")
				retried := w.crashOf(1, "ImportError")
				w.tell(func(a *agent) { a.Retried = retried }, 1)
				w.expect(api.PhaseRunning, 1)

				w.now = retried.Time.Add(test.failed)
				for _, index := range indexes {
					if test.reason == observed.ReasonOOM {
						w.terminate(w.pod("worker", index), 137, test.reason, "")
					} else {
						crash := w.crashOf(index, "ImportError")
						crash.StartTime, crash.Reason = retried.Time.Add(test.started), test.reason
						w.end(w.pod("worker", index), 1, protocol.Ending{Failure: crash, Exited: true})
					}
				}
				w.wait(time.Minute)
				if phase, used := w.status().Phase, w.status().Roles[0].Budget.Used; phase != test.want || used != 1 {
					w.fatalf("after the pods %v have ended, the job is %s and has used %d restarts", indexes, phase, used)
				}
			})
		}
	}
}
