package decision_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"

	"github.com/trainyard-dev/trainyard/examples/classifier/xid"
	"github.com/trainyard-dev/trainyard/internal/agent/protocol"
	"github.com/trainyard-dev/trainyard/internal/observed"
	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
)

const (
	restartCount = "TRAININGJOB_REPLICA_RESTARTCOUNT"
	// bothCommands gives both roles of twoRoles the agent.
	bothCommands = "trainer: {command: [train]}, roles: [{name: ps, command: [serve]}]"
)

func (w *world) raise(index int32, text string) {
	w.t.Helper()
	w.crashProgram(w.pod("worker", index), w.crashOf(index, text))
}

func (w *world) losePeer(index int32) {
	w.t.Helper()
	lost := w.crashOf(index, "RuntimeError: Connection closed by peer")
	lost.Reason = protocol.ReasonPeerLost
	w.crashProgram(w.pod("worker", index), lost)
}

// expectStep checks how the latest failure, which is worker 1's, was answered.
func (w *world) expectStep(kind api.Cause, want string) api.Failure {
	w.t.Helper()
	failure := w.expectBlame(kind)
	if got := lo.If(failure.InPlace, "in place").ElseIf(failure.PodReplaced, "one pod").Else("new pods"); got != want {
		w.fatalf("the failure was answered with %q, want %q", got, want)
	}
	return failure
}

// expectPrograms checks that every pod's program runs, and how many have ever started.
func (w *world) expectPrograms(starts int) {
	w.t.Helper()
	if w.agents.programStarts != starts || !lo.EveryBy(w.liveAgents(), func(a *agent) bool { return a.program.state.Runs() }) {
		w.fatalf("programs have started %d times, want %d and all of them running", w.agents.programStarts, starts)
	}
}

func TestCrashStartsTheProgramsInItsScopeAgainAndKeepsEveryPod(t *testing.T) {
	for scope, restarted := range map[string]int{"All": 4, "Replica": 2, "Pod": 1} {
		w := runningUnderAgents(t, twoRoles, bothCommands+", runPolicy: {restart: {scope: "+scope+"}}")
		w.raise(1, "KeyError: 'x'")
		w.expect(api.PhaseRunning, 1)
		failure := w.expectStep(api.CauseProcess, "in place")
		w.expectStarts("worker", 2)
		w.expectStarts("ps", 2)
		w.expectPrograms(4 + restarted)
		if failure.Action != api.Action("Restart"+scope) || failure.Error != "KeyError: 'x'" || w.variable(w.pod("worker", 1), restartCount) != "1" ||
			w.status().Roles[0].Budget.Used != 1 || w.phases[len(w.phases)-2] != api.PhaseRestarting {
			w.fatalf("%s: got %+v, and the start %+v", scope, failure, w.agentOf(w.pod("worker", 1)).program.start)
		}
	}
}

func TestInPlaceFalseAlwaysUsesNewPods(t *testing.T) {
	w := runningWithAgents(t, "runPolicy: {restart: {inPlace: false}}")
	w.raise(1, "KeyError: 'x'")
	w.expect(api.PhaseRunning, 1)
	w.expectStep(api.CauseProcess, "new pods")
	w.expectStarts("worker", 6)
}

func TestFirstCauseGetsTheBlameThoughItsPeerReportsFirst(t *testing.T) {
	w := runningWithAgents(t, "")
	culprit := w.agentOf(w.pod("worker", 1)).program
	culprit.immortal = true
	w.losePeer(0)
	w.wait(5 * time.Second)
	w.expect(api.PhaseRestarting, 0)
	w.expectMessage("Waiting for the programs to stop")
	w.raise(1, "KeyError: 'x'")
	culprit.immortal = false
	w.expect(api.PhaseRunning, 1)
	w.expectStep(api.CauseProcess, "in place")
	w.expectStarts("worker", 3)
}

func TestFailureThatGetsNoRestartEndsItsPodAndTheJob(t *testing.T) {
	for _, peerFirst := range []bool{false, true} {
		w := runningWithAgents(t, "runPolicy: {restart: {fatalExitCodes: [2]}}")
		culprit, fatal := w.pod("worker", 1), w.crashOf(1, "ValueError: bad config")
		fatal.ExitCode = new(int32(2))
		if w.agentOf(culprit).program.immortal = peerFirst; peerFirst {
			w.losePeer(0)
			w.settle()
		}
		w.crashProgram(culprit, fatal)
		w.agentOf(culprit).program.immortal = false
		w.expect(api.PhaseFailed, 0)
		if w.expectBlame(api.CauseProcess); len(w.status().Failures) != 1 || !lo.Contains(w.pods, culprit) {
			w.fatalf("the failures are %+v, or the pod with the log is gone", w.status().Failures)
		}
	}
}

func TestLostPodIsReplacedAloneAndItsPeersGetItsAddress(t *testing.T) {
	for name, test := range map[string]struct {
		cause  api.Cause
		strike func(*world, *corev1.Pod)
	}{
		"deleted":       {api.CauseDisruption, func(w *world, pod *corev1.Pod) { w.deletePod(pod, 30) }},
		"preempted":     {api.CauseDisruption, (*world).preempt},
		"evicted":       {api.CauseDisruption, func(w *world, pod *corev1.Pod) { w.evictByKubelet(pod, "The node is shutting down.") }},
		"out of memory": {api.CauseProcess, func(w *world, pod *corev1.Pod) { w.terminate(pod, 137, observed.ReasonOOM, "") }},
		"power cut":     {api.CauseNode, (*world).powerOff},
	} {
		for _, peerFirst := range []bool{false, true} {
			t.Run(fmt.Sprint(name, peerFirst), func(t *testing.T) {
				w := runningWithAgents(t, "")
				lost := w.pod("worker", 1)
				if peerFirst {
					// Its agent's report outruns the watch of pods.
					w.losePeer(0)
					w.deliverReports()
					w.reconcile(func() bool { return true })
				}
				test.strike(w, lost)
				w.wait(30 * time.Second)
				w.expect(api.PhaseRunning, 1)
				w.expectStep(test.cause, "one pod")
				w.expectStarts("worker", 4)
				w.expectPrograms(6)
				successor := w.pod("worker", 1)
				if hosts := w.agentOf(w.pod("worker", 0)).program.hosts; len(hosts) != 1 || hosts["demo-worker-0-1.demo"] != successor.Status.PodIP {
					w.fatalf("the peer was given %v", hosts)
				}
				if avoids := strings.Contains(successor.Spec.Affinity.String(), lost.Spec.NodeName); avoids != (test.cause != api.CauseDisruption) {
					w.fatalf("the replacement's affinity is %v", successor.Spec.Affinity)
				}
			})
		}
	}
}

func TestPodThatIsBlamedTwiceRunningIsReplaced(t *testing.T) {
	for _, scope := range scopes {
		w := runningWithAgents(t, "runPolicy: {restart: {scope: "+string(scope)+"}}")
		for i, index := range []int32{1, 0, 1, 1} {
			w.expectStarts("worker", 3)
			w.raise(index, "RuntimeError: CUDA error")
			w.wait(time.Minute)
			w.expect(api.PhaseRunning, int32(i+1))
		}
		w.expectStep(api.CauseProcess, "one pod")
		w.expectStarts("worker", 4)
	}
}

func TestCrashThatAPluginBlamesOnTheNodeReplacesItsPod(t *testing.T) {
	w := runningWithAgents(t, "")
	w.chain = w.chain.InsertBefore("restart", xid.Plugin{})
	w.raise(1, "NVRM: Xid (PCI:0000:3b:00): 79, GPU has fallen off the bus")
	w.expect(api.PhaseRunning, 1)
	w.expectStep(api.CauseNode, "one pod")
}

func TestRequestedRestartIsInPlaceUnlessItAsksForNewPods(t *testing.T) {
	w := runningWithAgents(t, "")
	w.annotate(api.RestartAnnotation, "1")
	w.expect(api.PhaseRunning, 1)
	w.expectStarts("worker", 3)
	w.expectPrograms(6)
	w.annotate(api.RestartAnnotation, api.NewPodsPrefix+" 2")
	w.expect(api.PhaseRunning, 2)
	w.expectStarts("worker", 6)
}

func TestCommandThatCannotRunTwiceCostsNoRestartAndStaysWithNewPods(t *testing.T) {
	for _, scope := range scopes {
		w := runningWithAgents(t, "runPolicy: {restart: {limit: 1, scope: "+string(scope)+"}}")
		w.raise(1, "KeyError: 'x'")
		w.wait(time.Second)
		old := w.pod("worker", 1)
		w.raise(1, "fatal: destination path 'repo' already exists")
		w.wait(time.Minute)
		w.expect(api.PhaseRunning, 1)
		w.expectCondition(api.ConditionRestartsInPlace, "FailsInPlace", "already exists", "run twice")
		if w.pod("worker", 1) == old || len(w.status().Failures) != 1 {
			w.fatalf("the pod was kept, or the failures are %+v", w.status().Failures)
		}

		w.edit("runPolicy: {restart: {limit: 2}}")
		old = w.pod("worker", 1)
		w.raise(1, "KeyError: 'x'")
		w.expect(api.PhaseRunning, 2)
		if w.pod("worker", 1) == old {
			w.fatalf("the next restart was in place again")
		}
	}
}

func TestCrashLoopIsBoundedAndIsNotTakenForSuchACommand(t *testing.T) {
	for _, varies := range []bool{false, true} {
		w, crashes := runningWithAgents(t, "runPolicy: {restart: {limit: 4}}"), 0
		for ; !w.status().Phase.Final(); w.wait(time.Second) {
			if w.status().Phase == api.PhaseRunning {
				crashes++
				w.raise(1, fmt.Sprint("OSError: /tmp/", lo.Ternary(varies, crashes, 0)))
			}
		}
		w.expect(api.PhaseFailed, 4)
		w.expectCondition(api.ConditionRestartsInPlace, "")
		if crashes > 10 || w.countEvents("CrashLoopBackOff") == 0 {
			w.fatalf("%d crashes, or no back-off", crashes)
		}
	}
}

func TestEachStepFallsToTheNextInBoundedTime(t *testing.T) {
	t.Run("a program can't be killed", func(t *testing.T) {
		w := runningWithAgents(t, "")
		w.agentOf(w.pod("worker", 2)).program.immortal = true
		w.raise(1, "KeyError: 'x'")
		w.wait(100 * time.Second)
		w.expect(api.PhaseRestarting, 0)
		w.wait(10 * time.Second)
		w.expect(api.PhaseRunning, 1)
		w.expectStarts("worker", 4)
	})
	t.Run("one agent is cut off", func(t *testing.T) {
		w := runningWithAgents(t, "")
		w.tell(func(a *agent) { a.cutOffSince = w.now }, 2)
		w.raise(1, "KeyError: 'x'")
		w.wait(31 * time.Second)
		w.expect(api.PhaseRunning, 1)
		w.expectStarts("worker", 4)
	})
	t.Run("all agents are cut off", func(t *testing.T) {
		w := runningWithAgents(t, "")
		w.tell(func(a *agent) { a.cutOffSince = w.now }, 0, 1, 2)
		w.raise(1, "KeyError: 'x'")
		w.wait(time.Minute)
		w.expect(api.PhaseRunning, 1)
		w.expectStep(api.CauseProcess, "new pods")
	})
	t.Run("the replacement's agent is cut off", func(t *testing.T) {
		w := runningWithAgents(t, "")
		w.agents.blockedSince = w.now
		w.preempt(w.pod("worker", 1))
		w.wait(time.Minute)
		w.expect(api.PhaseRunning, 1)
		w.expectStep(api.CauseDisruption, "new pods")
	})
	t.Run("the replacement gets no node", func(t *testing.T) {
		w := runningWithAgents(t, "")
		w.unplaceable = func(pod *corev1.Pod) bool { return pod.Labels[api.AttemptLabel] == "1" }
		w.preempt(w.pod("worker", 1))
		w.wait(2 * time.Minute)
		w.expect(api.PhaseRestarting, 1)
		w.wait(time.Minute)
		w.expect(api.PhaseRunning, 1)
		w.expectStep(api.CauseDisruption, "new pods")
	})
	t.Run("a peer has exited 0", func(t *testing.T) {
		w := runningWithAgents(t, "")
		w.exit("worker", 0, 0)
		w.raise(1, "OSError: disk full")
		w.expect(api.PhaseRunning, 1)
		w.expectStarts("worker", 6)
	})
}

func TestNodeIsLostOnlyWhenBothWitnessesAgree(t *testing.T) {
	w := runningWithAgents(t, "")
	w.tell(func(a *agent) { a.cutOffSince = w.now }, 1)
	w.wait(5 * time.Minute)
	w.tell(func(a *agent) { a.cutOffSince = time.Time{} }, 1)
	w.settle()
	w.renewalsStuckSince = w.now
	w.wait(5 * time.Minute)
	w.renewalsStuckSince, w.now = time.Time{}, w.now.Add(5*time.Minute)
	w.changeLeader()
	w.wait(time.Minute)
	w.expect(api.PhaseRunning, 0)
	w.expectPrograms(3)

	node := w.pod("worker", 1).Spec.NodeName
	w.powerOff(w.pod("worker", 1))
	w.wait(14 * time.Second)
	w.expect(api.PhaseRunning, 0)
	w.wait(time.Second)
	w.expect(api.PhaseRunning, 1)
	required := w.pod("worker", 1).Spec.Affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution.String()
	if failure := w.expectStep(api.CauseNode, "one pod"); failure.Reason != "NodeSilent" || w.now.Sub(failure.Time.Time) != 15*time.Second || !strings.Contains(required, node) {
		w.fatalf("got %+v, and a replacement that requires %s", failure, required)
	}
	if w.wait(2 * time.Minute); w.status().SilentNodes != nil {
		w.fatalf("the node is still kept free")
	}
}

func TestCountStartsAfreshOnlyIfTheJobHasGotFurther(t *testing.T) {
	for step, used := range map[string]int32{"900": 2, "1000": 2, "1001": 1} {
		w := runningWithAgents(t, "")
		for index, reached := range []string{"1000", step} {
			w.agents.progress = &observed.Progress{Time: w.now, Progress: protocol.Progress{Metrics: []protocol.Metric{{Name: "current_step", Value: reached}}}}
			w.raise(int32(index), "KeyError: 'x'")
			w.wait(61 * time.Minute)
		}
		if got := w.status().Roles[0].Budget.Used; got != used {
			t.Errorf("at step %s, %d restarts are used, want %d", step, got, used)
		}
	}
}
