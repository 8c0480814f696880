package decision_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
	"github.com/trainyard-dev/trainyard/pkg/plan"
)

var scopes = []api.RestartScope{api.ScopeAll, api.ScopeReplica, api.ScopePod}

// eachScope runs a test on a running job of two roles, whose restart policy has these further fields.
func eachScope(t *testing.T, restart string, test func(*world)) {
	t.Helper()
	for _, scope := range scopes {
		t.Run(string(scope), func(t *testing.T) {
			test(running(t, twoRoles, fmt.Sprintf("runPolicy: {restart: {scope: %s, %s}}", scope, restart)))
		})
	}
}

func TestEveryPolicyScopeAndCause(t *testing.T) {
	faults := []struct {
		name   string
		inject func(*world)
		cause  api.Cause
		final  api.Phase
	}{
		{"listed code", func(w *world) { w.exit("worker", 1, 42) }, api.CauseProcess, api.PhaseFailed},
		{"other code", func(w *world) { w.exit("worker", 1, 7) }, api.CauseProcess, api.PhaseFailed},
		{"node loss", func(w *world) { w.loseNode(w.pod("worker", 1)) }, api.CauseNode, api.PhaseNodeFail},
		{"disruption", func(w *world) { w.preempt(w.pod("worker", 1)) }, api.CauseDisruption, api.PhasePreempted},
	}
	for policy, retried := range map[string][4]bool{
		"Always":                 {true, true, true, true},
		"OnFailure":              {true, true, false, true},
		"OnNodeFail":             {false, false, true, true},
		"ExitCode":               {true, false, false, true},
		"OnNodeFailWithExitCode": {true, false, true, true},
		"Never":                  {},
	} {
		restart := "policy: " + policy
		if strings.Contains(policy, "ExitCode") {
			restart += ", exitCodes: [42]"
		}
		for i, fault := range faults {
			t.Run(policy+"/"+fault.name, func(t *testing.T) {
				eachScope(t, restart, func(w *world) {
					fault.inject(w)
					starts := [2]int{2, 2}
					if retried[i] {
						w.expect(api.PhaseRunning, 1)
						starts = map[api.RestartScope][2]int{api.ScopeAll: {4, 4}, api.ScopeReplica: {4, 2}, api.ScopePod: {3, 2}}[w.plan.Trainer.Restart.Scope]
					} else {
						w.expect(fault.final, 0)
					}
					w.wait(time.Minute)
					w.expectStarts("worker", starts[0])
					w.expectStarts("ps", starts[1])
					w.expectBlame(fault.cause)
					if count := len(w.status().Failures); count != 1 {
						w.fatalf("%d failures are recorded, want 1", count)
					}
				})
			})
		}
	}
}

func TestLimitEndsTheJobWithTheCodeAndTheLog(t *testing.T) {
	eachScope(t, "policy: ExitCode, exitCodes: [42], limit: 3", func(w *world) {
		for restarts := range int32(4) {
			w.expect(api.PhaseRunning, restarts)
			w.exit("worker", 0, 42)
			w.wait(time.Minute)
		}
		w.expect(api.PhaseFailed, 3)
		w.expectMessage("code 42, and the restart limit of 3 is used up. Its log ends: the last words")
	})
}

func TestLimitIsPerRoleAndStartsAfresh(t *testing.T) {
	eachScope(t, "limit: 1, resetAfterSeconds: 100", func(w *world) {
		w.exit("worker", 0, 1)
		w.exit("ps", 0, 1)
		w.wait(100 * time.Second)
		w.exit("worker", 0, 1)
		w.expect(api.PhaseRunning, 3)
		w.wait(99 * time.Second)
		w.exit("worker", 0, 1)
		w.expect(api.PhaseFailed, 3)
	})
}

func TestPreemptionsCostNothingOfTheLimit(t *testing.T) {
	eachScope(t, "limit: 1", func(w *world) {
		for i := range int32(10) {
			w.preempt(w.pod("worker", 0))
			w.wait(time.Minute)
			w.expect(api.PhaseRunning, i+1)
		}
		w.exit("worker", 0, 1)
		w.expect(api.PhaseRunning, 11)
	})
}

func TestFatalCodeIsNeverRetried(t *testing.T) {
	eachScope(t, "fatalExitCodes: [2]", func(w *world) {
		w.exit("ps", 1, 2)
		w.expect(api.PhaseFailed, 0)
		w.expectMessage("never retried")
	})
}

func TestStallIsAProcessFailureWhateverTheCode(t *testing.T) {
	for _, code := range []int32{0, 137} {
		eachScope(t, "", func(w *world) {
			w.terminate(w.pod("worker", 1), code, "Error", plan.StallMessage+" 60 seconds")
			w.expect(api.PhaseRunning, 1)
			if failure := w.expectBlame(api.CauseProcess); failure.Reason != "Stalled" {
				w.fatalf("the reason is %q", failure.Reason)
			}
		})
	}
}

func TestQuickFailuresOfEveryCauseBackOff(t *testing.T) {
	for name, strike := range map[string]func(*world){
		"crash":      func(w *world) { w.exit("worker", 0, 1) },
		"preemption": func(w *world) { w.preempt(w.pod("worker", 0)) },
		"eviction":   func(w *world) { w.evictByKubelet(w.pod("worker", 0), "The node was low on resource: memory. ") },
		"reboot":     func(w *world) { w.terminate(w.pod("worker", 0), 255, "Unknown", "") },
	} {
		t.Run(name, func(t *testing.T) {
			eachScope(t, "limit: 20", func(w *world) {
				for i, seconds := range []time.Duration{0, 0, 0, 5, 10, 20, 40, 80, 160, 300, 300} {
					strike(w)
					if seconds > 0 {
						w.wait((seconds - 1) * time.Second)
						w.expect(api.PhaseRestarting, int32(i+1))
						w.expectMessage("starting again at")
						w.wait(time.Second)
					}
					w.expect(api.PhaseRunning, int32(i+1))
				}
				w.wait(10 * time.Second)
				strike(w)
				w.expect(api.PhaseRunning, 12)
			})
		})
	}
}

func TestPodsThatAreStruckTogetherMakeNoLongBackOff(t *testing.T) {
	w := newWorld(t, torch, "trainer: {numNodes: 20}, runPolicy: {restart: {scope: Pod}}")
	w.expect(api.PhaseRunning, 0)
	for _, pod := range w.runningPods() {
		w.preempt(pod)
	}
	w.wait(5 * time.Second)
	w.expect(api.PhaseRunning, 20)
}

func TestPodThatWasToldToStopHasNotSucceeded(t *testing.T) {
	eachScope(t, "", func(w *world) {
		w.termCode = 0
		w.deletePod(w.pod("worker", 1), 30)
		w.expect(api.PhaseRunning, 1)
		w.expectBlame(api.CauseDisruption)
		if count := len(w.runningPods()); count != 4 {
			w.fatalf("%d pods run, want 4", count)
		}
	})
}

func TestRestartAnnotationRestartsAllOnceAndForFree(t *testing.T) {
	eachScope(t, "limit: 0", func(w *world) {
		w.annotate(api.RestartAnnotation, "now")
		w.wait(time.Minute)
		w.expect(api.PhaseRunning, 1)
		w.expectStarts("ps", 4)
	})
}

func TestDeletedJobSetIsOneDisruption(t *testing.T) {
	eachScope(t, "", func(w *world) {
		w.deleteJobSet()
		w.expect(api.PhaseRunning, 1)
	})
}

func TestReplacementLearnsItsRestartCount(t *testing.T) {
	w := running(t, twoRoles, "runPolicy: {restart: {scope: Pod}}")
	w.exit("worker", 1, 1)
	if count := w.pod("worker", 1).Annotations[plan.RestartCountAnnotation]; count != "1" {
		t.Errorf("the restart count is %q, want 1", count)
	}
}

const withDataset = "initializer: {dataset: {storageUri: 's3://data/clicks'}}"

func TestFinishedInitializerRunsAgainOnlyForOtherData(t *testing.T) {
	w := newWorld(t, torch, withDataset)
	w.expect(api.PhaseCreating, 0)
	w.exit(api.StepDataset, 0, 1)
	w.exit(api.StepDataset, 0, 0)
	w.exit("worker", 0, 1)
	w.expect(api.PhaseRunning, 2)
	w.expectStarts(api.StepDataset, 2)

	w.edit("suspend: true")
	w.expect(api.PhaseSuspended, 2)
	w.edit("suspend: false, initializer: {dataset: {storageUri: 's3://data/views'}}")
	w.settle()
	w.exit(api.StepDataset, 0, 0)
	w.exit("worker", 0, 1)
	w.expect(api.PhaseRunning, 3)
	w.expectStarts(api.StepDataset, 3)
}

func TestHopelessDownloadFailsTheJobAtOnce(t *testing.T) {
	w := newWorld(t, torch, withDataset)
	w.settle()
	w.exit(api.StepDataset, 0, 2)
	w.expect(api.PhaseFailed, 0)
	w.expectStarts("worker", 0)
	if slices.Contains(w.phases, api.PhaseRestarting) {
		w.fatalf("the job was said to be restarting")
	}
}

func TestTemplateKeepsItsOwnFailurePolicy(t *testing.T) {
	w := running(t, strings.Replace(torch, "replicatedJobs:", "failurePolicy: {maxRestarts: 1}, replicatedJobs:", 1), "")
	w.exit("worker", 1, 3)
	w.expect(api.PhaseRunning, 1)
	w.exit("worker", 1, 3)
	w.expect(api.PhaseFailed, 1)
	w.expectBlame(api.CauseProcess)
	if number := w.status().Attempt.Number; number != 1 {
		t.Errorf("Trainyard made %d attempts, want JobSet to restart the first", number)
	}
}

func TestAnAttemptWaitsUntilTheJobControllerHasSeenTheLastOneGo(t *testing.T) {
	for _, c := range []struct{ before, after, enough int }{{2, 2, 2}, {100, 100, 30}, {8, 40, 8}, {100, 2, 30}} {
		w := running(t, torch, fmt.Sprintf("trainer: {numNodes: %d}", c.before))
		w.managerAway = true
		w.edit("suspend: true")
		w.expect(api.PhaseSuspended, 0)
		w.edit(fmt.Sprintf("suspend: false, trainer: {numNodes: %d}", c.after))
		for range c.enough {
			w.expect(api.PhasePending, 0)
			w.expectMessage("Job controller")
			if w.set != nil {
				w.fatalf("a JobSet is made while %d of %d pods are tracked", len(w.pods), c.before)
			}
			w.forget(w.pods[0])
		}
		if w.settle(); w.set == nil {
			w.fatalf("no JobSet is made, though only %d of %d pods are tracked", len(w.pods), c.before)
		}
	}
}

func TestAReplacedJobsPodsAreStoppedAndNoMoreOfThemStart(t *testing.T) {
	w := running(t, torch, "runPolicy: {restart: {scope: Pod}}")
	w.managerAway = true
	old := w.jobs[0]
	w.removeJob(old)
	w.snapshot.ReplacedJobs = sets.New(old.UID)
	w.expect(api.PhaseRestarting, 2)

	// The Job controller hears of the pods before it hears of their Job.
	w.syncJob(old)
	w.expect(api.PhaseRestarting, 2)
	w.expectStarts("worker", 2)
	if len(w.pods) > 0 {
		w.fatalf("%d pods are left", len(w.pods))
	}

	w.managerAway = false
	w.expect(api.PhaseRunning, 2)
}

func TestAJobThatIsMadeAgainWhileNoControllerRunsIsAFault(t *testing.T) {
	for policy, want := range map[string]struct {
		phase    api.Phase
		restarts int32
	}{"Always": {api.PhaseRunning, 1}, "Never": {api.PhasePreempted, 0}} {
		w := running(t, torch, "runPolicy: {restart: {policy: "+policy+"}}")
		w.removeJob(w.jobs[0])
		w.runWithoutTrainyard()
		if count := len(w.runningPods()); count != 2 {
			w.fatalf("%d pods of the new Job run, want 2", count)
		}
		w.expect(want.phase, want.restarts)
	}
}

// A Job counts no failure for a pod that has lost its finalizer, so the successor is the only trace of it.
func TestAPodThatIsMadeAgainWhileNoControllerRunsIsOneDisruption(t *testing.T) {
	w := running(t, torch, "")
	w.wait(time.Second)
	first, lost := w.pod("worker", 0), w.pod("worker", 1)
	w.forget(lost)
	w.deletePod(lost, 0)
	w.runWithoutTrainyard()
	if count := len(w.runningPods()); count != 2 {
		w.fatalf("%d pods run, want the first and the successor", count)
	}
	w.expect(api.PhaseRunning, 1)
	if failure := w.expectBlame(api.CauseDisruption); failure.Index != 1 || w.pod("worker", 0) == first {
		w.fatalf("pod %d is blamed, or pod 0 still waits for its lost peer", failure.Index)
	}
}
