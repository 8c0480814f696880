package decision_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"

	"github.com/trainyard-dev/trainyard/internal/decision"
	"github.com/trainyard-dev/trainyard/internal/explain"
	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
	"github.com/trainyard-dev/trainyard/pkg/plan"
)

// The pods end in this order, which gives each pair of policies a moment of its own where it can.
var endingOrder = []struct {
	role  string
	index int32
}{{"ps", 1}, {"ps", 0}, {"worker", 1}, {"worker", 0}}

// decidingPod is how many pods have ended when a pair of policies is met: by the job's, then the roles'.
var decidingPod = map[string]map[string]int{
	"All":   {"All": 4, "Any": 3, "Rank0": 4, "None": 0},
	"Any":   {"All": 2, "Any": 1, "Rank0": 2, "None": 0},
	"Rank0": {"All": 4, "Any": 3, "Rank0": 4, "None": 0},
	"None":  {"All": 0, "Any": 0, "Rank0": 0, "None": 0},
}

func TestEveryPairOfEndingPolicies(t *testing.T) {
	for field, code := range map[string]int32{"completePolicy": 0, "failPolicy": 1} {
		for ofJob, row := range decidingPod {
			for ofRoles, deciding := range row {
				t.Run(field+"/"+ofJob+"/"+ofRoles, func(t *testing.T) {
					w := running(t, twoRoles, fmt.Sprintf(
						"runPolicy: {restart: {policy: Never}, %[1]s: %s}, roles: [{name: ps, %[1]s: %[3]s}, {name: worker, %[1]s: %[3]s}]", field, ofJob, ofRoles))
					want := api.PhaseFailed
					if deciding == 0 {
						deciding = len(endingOrder)
					} else if code == 0 {
						want = api.PhaseSucceeded
					}
					for _, pod := range endingOrder[:deciding] {
						w.wait(time.Minute)
						w.expect(api.PhaseRunning, 0)
						w.exit(pod.role, pod.index, code)
					}
					w.expect(want, 0)
					w.expectStarts("ps", 2)
				})
			}
		}
	}
}

func TestSuccessIsJudgedBeforeFailure(t *testing.T) {
	w := running(t, twoRoles, "runPolicy: {completePolicy: Rank0}, roles: [{name: worker, completePolicy: Rank0}]")
	w.terminate(w.pod("ps", 0), 1, "Error", "")
	w.exit("worker", 0, 0)
	w.expect(api.PhaseSucceeded, 0)
}

func TestJobWithOnlyServersLeftFails(t *testing.T) {
	w := running(t, twoRoles, "runPolicy: {restart: {policy: Never}, failPolicy: None}, roles: [{name: ps, completePolicy: None}]")
	w.exit("worker", 0, 1)
	w.exit("worker", 1, 0)
	w.expect(api.PhaseFailed, 0)
}

func TestTemplateKeepsItsOwnSuccessPolicy(t *testing.T) {
	w := running(t, strings.Replace(twoRoles, "replicatedJobs:", "successPolicy: {operator: All, targetReplicatedJobs: [worker]}, replicatedJobs:", 1), "")
	w.exit("worker", 0, 0)
	w.expect(api.PhaseRunning, 0)
	w.exit("worker", 1, 0)
	w.expect(api.PhaseSucceeded, 0)
}

func TestSuccessPolicyAnyNeedsAllPodsOfOneJob(t *testing.T) {
	// The pods 0 and 1 are the first Job's, and 2 and 3 the second's.
	twoJobs := strings.Replace(workers, "{name: worker,", "{name: worker, replicas: 2,", 1)
	for _, last := range []string{"0", "3"} {
		w := running(t, "{mlPolicy: {numNodes: 4}, template: {spec: {successPolicy: {operator: Any}, replicatedJobs: ["+twoJobs+"]}}}", "")
		for _, index := range []string{"1", "2", last} {
			w.expect(api.PhaseRunning, 0)
			pod, _ := lo.Find(w.runningPods(), func(pod *corev1.Pod) bool { return pod.Annotations[plan.IndexAnnotation] == index })
			w.terminate(pod, 0, "Completed", "")
			w.settle()
		}
		w.expect(api.PhaseSucceeded, 0)
	}
}

func TestClocksStandStillWhileTheJobIsHeld(t *testing.T) {
	holds := map[api.Phase]func(*world, bool){
		api.PhaseSuspended: func(w *world, held bool) { w.edit(fmt.Sprint("suspend: ", held)) },
		api.PhaseQueued:    func(w *world, held bool) { w.setQueue(decision.Queue{Name: "q", Admitted: !held}) },
	}
	for _, c := range []struct {
		spec   string
		active api.Phase
		left   time.Duration
		says   string
	}{
		{"runPolicy: {timeLimitSeconds: 100, startTimeoutSeconds: 5}", api.PhaseRunning, 40 * time.Second, "timeLimitSeconds"},
		{"runPolicy: {startTimeoutSeconds: 100, timeLimitSeconds: 5}", api.PhasePending, 40 * time.Second, "0/2 nodes fit"},
		{"activeDeadlineSeconds: 100", api.PhaseRunning, 100 * time.Second, "activeDeadlineSeconds"},
	} {
		for held, hold := range holds {
			t.Run(c.says+"/"+string(held), func(t *testing.T) {
				w := newWorld(t, torch, c.spec)
				w.full, w.termCode = c.active == api.PhasePending, 0
				for _, active := range []time.Duration{time.Minute, c.left - time.Second} {
					hold(w, true)
					w.wait(time.Hour)
					w.expect(held, 0)
					if w.set != nil || len(w.pods) > 0 {
						w.fatalf("a held job has children")
					}
					hold(w, false)
					w.wait(active)
					w.expect(c.active, 0)
				}
				w.wait(time.Second)
				w.expect(api.PhaseTimeout, 0)
				w.expectMessage(c.says)
			})
		}
	}
}

func TestLimitTooLongForADurationNeverPasses(t *testing.T) {
	w := running(t, torch, "activeDeadlineSeconds: 9999999999, runPolicy: {restart: {limit: 1, resetAfterSeconds: 9999999999}}")
	w.exit("worker", 0, 1)
	w.exit("worker", 0, 1)
	w.expect(api.PhaseFailed, 1)
}

func TestCleanPodPolicyAndTTL(t *testing.T) {
	for policy, kept := range map[string]int{"None": 1, "All": 0} {
		w := running(t, twoRoles, "runPolicy: {restart: {policy: Never}, ttlSecondsAfterFinished: 45, cleanPodPolicy: "+policy+"}")
		w.exit("worker", 0, 1)
		w.wait(44 * time.Second)
		w.expect(api.PhaseFailed, 0)
		if len(w.pods) != kept || w.deleted {
			w.fatalf("%s: %d pods are kept, want %d; deleted early: %v", policy, len(w.pods), kept, w.deleted)
		}
		if w.wait(time.Second); !w.deleted {
			w.fatalf("the job outlives its TTL")
		}
	}
}

func TestStopAnnotationEndsTheJobOnceItsPodsAreGone(t *testing.T) {
	for _, phase := range []api.Phase{api.PhasePreempted, api.PhaseFailed} {
		w := running(t, torch, "")
		slow := w.pod("worker", 0)
		w.powerOff(slow)
		w.annotate(api.StopAnnotation, string(phase))
		w.expect(api.PhaseTerminating, 0)
		w.loseNode(slow)
		w.expect(phase, 0)
	}
}

func TestOutcomeOutlivesTheJobSet(t *testing.T) {
	w := running(t, torch, "")
	w.exit("worker", 0, 0)
	w.exit("worker", 1, 0)
	w.deleteJobSet()
	w.expect(api.PhaseSucceeded, 0)
	w.expectStarts("worker", 2)
}

func TestNoJobSetIsCreatedWhileKueueCannotBeAsked(t *testing.T) {
	unknown := explain.Because(explain.ReasonRefused, "Kueue's webhook is down")
	for attempts, arrange := range []func(*world){func(*world) {}, (*world).reconcileWithoutActing} {
		w := newWorld(t, torch, "")
		arrange(w)
		w.input.QueueUnknown = unknown
		w.expect(api.PhasePending, 0)
		w.expectMessage(unknown.Message)
		if w.set != nil || int(w.status().Attempt.Number) != attempts {
			w.fatalf("attempt %d has the JobSet %v", w.status().Attempt.Number, w.set)
		}
		w.input.QueueUnknown = explain.Why{}
		w.crash()
		w.expect(api.PhaseRunning, 0)
	}
}
