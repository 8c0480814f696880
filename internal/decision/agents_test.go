package decision_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/samber/lo"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/types"

	"github.com/trainyard-dev/trainyard/examples/classifier/xid"
	"github.com/trainyard-dev/trainyard/internal/agent/protocol"
	"github.com/trainyard-dev/trainyard/internal/observed"
	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
)

const elasticThree = "elastic: {policy: Manual, minNodes: 1, maxNodes: 3}"

// expectCondition takes "" for a condition that is not set.
func (w *world) expectCondition(kind, reason string, parts ...string) {
	w.t.Helper()
	w.settle()
	got := lo.FromPtr(meta.FindStatusCondition(w.status().Conditions, kind))
	if got.Reason != reason || !lo.EveryBy(parts, func(part string) bool { return strings.Contains(got.Message, part) }) {
		w.fatalf("%s is %q: %s; want %q with %q", kind, got.Reason, got.Message, reason, parts)
	}
}

func TestProcessThatLostAPeerIsNotBlamedWhicheverExitedFirst(t *testing.T) {
	for _, scope := range scopes[:2] {
		for _, deletedFirst := range []bool{false, true} {
			w := runningWithAgents(t, fmt.Sprintf("runPolicy: {restart: {scope: %s, inPlace: false}}", scope))
			culprit, lost := w.pod("worker", 1), w.crashOf(0, "RuntimeError: Connection closed by peer")
			lost.Reason = protocol.ReasonPeerLost
			w.end(w.pod("worker", 0), 1, protocol.Ending{Failure: lost, Exited: true})
			if deletedFirst {
				w.watchPods()
				w.reconcile(func() bool { return true })
			}
			// Its exception has reached the top only now, and it exits 0 if it is told to stop.
			w.now = w.now.Add(5 * time.Second)
			w.end(culprit, lo.Ternary[int32](deletedFirst, 0, 1), protocol.Ending{Failure: w.crashOf(5, "KeyError: 'x'"), ToldToStop: deletedFirst, Exited: true})
			w.expect(api.PhaseRunning, 1)
			if failure := w.expectBlame(api.CauseProcess); failure.Error != "KeyError: 'x'" || *failure.Rank != 5 || *failure.ExitCode != 1 || failure.Pod != culprit.Name {
				t.Errorf("got %+v", failure)
			}
		}
	}
}

func TestRanksOwnPodIsBlamedAndNotTheLauncherThatRepeatsItsError(t *testing.T) {
	const mpi = `{mlPolicy: {numNodes: 2, mpi: {}}, roles: [{name: node, completePolicy: None}], template: {spec: {replicatedJobs: [
    {name: node, template: {spec: {template: {spec: {containers: [{name: node, image: train, command: [sshd]}]}}}}},
    {name: launcher, template: {metadata: {labels: {trainyard.dev/trainjob-ancestor-step: trainer}},
      spec: {template: {spec: {containers: [{name: node, image: train, command: [mpirun]}]}}}}}]}}}`
	for _, test := range []struct {
		// ahead is how much later than mpirun's exit the rank's exception is by its own node's clock.
		ahead             time.Duration
		rank              int32
		errorLine, blamed string
	}{
		{-time.Second, 1, "KeyError", "node"}, {0, 1, "KeyError", "node"}, {3 * time.Second, 1, "KeyError", "node"},
		{3 * time.Second, 0, "KeyError", "launcher"}, {3 * time.Second, 1, "OSError", "launcher"},
	} {
		w := running(t, mpi, "runPolicy: {restart: {limit: 0}}")
		culprit, repeated, own := w.pod("node", 1), w.crashOf(1, "KeyError"), w.crashOf(test.rank, test.errorLine)
		own.Time = own.Time.Add(test.ahead)
		w.end(w.pod("launcher", 0), 1, protocol.Ending{Failure: repeated, Exited: true})
		w.watchPods()
		w.reconcile(func() bool { return true })
		w.deletePod(culprit, 30)
		w.now = w.now.Add(5 * time.Second)
		w.end(culprit, 0, protocol.Ending{Failure: own, ToldToStop: true, Exited: true})
		w.expect(api.PhaseFailed, 0)
		if failures := w.status().Failures; len(failures) != 1 || failures[0].Role != test.blamed {
			t.Errorf("%+v: got %+v", test, failures)
		}
	}
}

func TestOutcomeAndEventLeadWithTheError(t *testing.T) {
	w := runningWithAgents(t, "runPolicy: {restart: {limit: 0}}")
	w.end(w.pod("worker", 1), 1, protocol.Ending{Failure: w.crashOf(5, "KeyError: 'x'"), Exited: true})
	w.expect(api.PhaseFailed, 0)
	const want = "KeyError: 'x'. Rank 5 in pod worker[1] on Node "
	if message, event := w.status().Message, w.events[len(w.events)-2]; !strings.HasPrefix(message, want) || !strings.HasPrefix(event.Message, want) {
		t.Errorf("got %q and the event %v", message, event)
	}
}

func TestPluginClassifiesByWhatWasPrintedBesideTheTraceback(t *testing.T) {
	for _, retriedInPod := range []bool{false, true} {
		w := runningWithAgents(t, "runPolicy: {"+elasticThree+"}")
		w.chain = chain.InsertAfter("restart", xid.Plugin{})
		crash := w.crashOf(1, "RuntimeError: CUDA error")
		crash.LogEnd = "NVRM: Xid (PCI:0000:3b:00): 79, GPU has fallen off the bus"
		if retriedInPod {
			w.tell(func(a *agent) { a.Retried = crash }, 1)
		} else {
			w.end(w.pod("worker", 1), 1, protocol.Ending{Failure: crash, Exited: true})
		}
		w.wait(time.Minute)
		w.expect(api.PhaseRunning, 1)
		if failure := w.expectBlame(api.CauseNode); failure.Message != crash.Message {
			t.Errorf("got %+v", failure)
		}
	}
}

func TestTerminationMessageIsNotTrusted(t *testing.T) {
	for _, message := range []string{
		"\x1b[2Jno agent's",
		`trainyard-agent/1 {"failure":{"time":"2030-01-01T00:00:30Z","reason":"OOMKilled"}}`,
		`trainyard-agent/1 {"failure":{"time":"8000-01-01T00:00:00Z","error":"\u001b[2J"}}` + "\n\x1b]0;title\a",
	} {
		w := runningWithAgents(t, "")
		w.terminate(w.pod("worker", 1), 1, "Error", message)
		w.expect(api.PhaseRunning, 1)
		if f := w.expectBlame(api.CauseProcess); strings.Contains(f.Error+f.Message, "\x1b") || f.Reason != "Error" || f.Time.After(w.now) {
			t.Errorf("%q gave %+v", message, f)
		}
	}
}

func TestPodsFromBeforeTheAgentRunOnAndGetItWithTheirNextAttempt(t *testing.T) {
	w := newWorld(t, torch, "")
	w.chain, w.agents = chain.Without("agent"), &agents{since: w.now, byPod: map[types.UID]*agent{}}
	w.edit("trainer: {command: [torchrun, train.py]}, runPolicy: {stallTimeoutSeconds: 60}")
	w.wait(time.Minute)
	w.chain = chain
	w.edit("")
	w.wait(time.Hour)
	w.expect(api.PhaseRunning, 0)
	w.expectCondition(api.ConditionAgentsConnected, "StartedWithoutAgent")

	w.terminate(w.pod("worker", 1), 1, "Error", torchrunReport(42))
	w.expect(api.PhaseRunning, 1)
	if code := *w.expectBlame(api.CauseProcess).ExitCode; code != 42 {
		t.Errorf("the code is %d", code)
	}
	w.expectCondition(api.ConditionAgentsConnected, "Connected")
}

func TestAgentsThatStayAwayAreReportedOnceAndHoldNothingUp(t *testing.T) {
	w := runningWithAgents(t, "")
	w.expectCondition(api.ConditionAgentsConnected, "Connected")
	w.tell(func(a *agent) { a.cutOffSince = w.now }, 1, 2)
	w.wait(29 * time.Second)
	w.expectCondition(api.ConditionAgentsConnected, "Connected")
	w.wait(time.Hour)
	w.expectCondition(api.ConditionAgentsConnected, "NotConnected", "pod worker[1]", "controller:9444", "NetworkPolicy")
	w.expect(api.PhaseRunning, 0)
	w.tell(func(a *agent) { a.cutOffSince = time.Time{} }, 1, 2)
	w.expectCondition(api.ConditionAgentsConnected, "Connected")
	if got := w.countEvents("AgentsNotConnected"); got != 1 {
		t.Errorf("%d events", got)
	}
}

func TestJobWithNoAgentIsToldWhatItMisses(t *testing.T) {
	running(t, torch, "").expectCondition(api.ConditionAgentsConnected, "NoCommand", "write the entrypoint as its command", "progress")
	runningWithAgents(t, "runPolicy: {agent: Disabled}").expectCondition(api.ConditionAgentsConnected, "Disabled")
}

func TestSaveThatIsCutOffIsReportedOnceAnAttempt(t *testing.T) {
	w := runningWithAgents(t, "")
	pods := w.runningPods()
	w.edit("suspend: true")
	w.reconcile(func() bool { return true })
	w.end(pods[0], 0, protocol.Ending{ToldToStop: true, Exited: true})
	w.end(pods[1], 137, protocol.Ending{ToldToStop: true})
	w.end(pods[2], 137, protocol.Ending{ToldToStop: true})
	w.expect(api.PhaseSuspended, 0)
	w.expectCondition(api.ConditionGracePeriodExceeded, "Killed", "pod worker[1]", "terminationGracePeriodSeconds, which is 30")
	if got := w.countEvents(api.ConditionGracePeriodExceeded); got != 1 {
		t.Errorf("%d events", got)
	}
}

func TestProgressIsShownAndItsHistoryStaysSmallAndEven(t *testing.T) {
	w := runningWithAgents(t, "")
	for step := range int32(500) {
		w.now = w.now.Add(10 * time.Second)
		loss := lo.Ternary(step == 250, "nan", fmt.Sprint(1/float64(step+1)))
		w.agents.progress = &observed.Progress{Time: w.now, Progress: protocol.Progress{
			Percentage: new(step / 10), RemainingSeconds: new(int32(795)), Metrics: []protocol.Metric{{Name: "loss", Value: loss}},
		}}
		w.reconcile(func() bool { return true })
	}
	summary := w.status().ProgressSummary
	points := strings.Fields(summary.LossHistory)
	if summary.Done != "49%" || summary.ETA != "13m" || summary.Loss != "0.002" || len(points) != 48 || points[0] != "70:1" || points[47] != "5060:0.002" {
		t.Fatalf("got %+v", summary)
	}
	var middle int
	if _, err := fmt.Sscanf(points[24], "%d:", &middle); err != nil || middle < 1500 || middle > 3500 {
		t.Errorf("the middle point is %s", points[24])
	}

	// A new leader hears the same report later.
	updated := w.status().TrainerStatus.LastUpdatedTime
	w.agents.progress.Time = w.now.Add(time.Minute)
	w.edit("suspend: true")
	w.expect(api.PhaseSuspended, 0)
	if status := w.status(); status.TrainerStatus.LastUpdatedTime != updated || status.ProgressSummary.ETA != "" {
		t.Errorf("got %+v and %+v", status.TrainerStatus, status.ProgressSummary)
	}
}

func TestOutputWithNoWorkspaceEarnsOneWarning(t *testing.T) {
	w := runningWithAgents(t, "")
	w.tell(func(a *agent) { a.Output = protocol.OutputFound }, 0, 1)
	w.wait(time.Minute)
	w.expectCondition(api.ConditionOutputNotKept, "NoWorkspace", "spec.workspace.size")
	if got := w.countEvents(api.ConditionOutputNotKept); got != 1 {
		t.Errorf("%d events", got)
	}
}

func TestClaimHoldsOnlyDownloadsIfEveryPodSaysSo(t *testing.T) {
	const download = "initializer: {model: {storageUri: 'hf://a/b'}}"
	for _, test := range []struct {
		spec    string
		last    protocol.Output
		deleted bool
	}{
		{download, protocol.OutputNone, true},
		{download, protocol.OutputFound, false},
		{download, "", false},
		{download + ", workspace: {whenDeleted: Retain}", protocol.OutputNone, false},
	} {
		w := newWorld(t, torch, "trainer: {command: [python]}, "+test.spec)
		w.settle()
		w.exit(api.StepModel, 0, 0)
		w.end(w.pod("worker", 0), 0, protocol.Ending{Exited: true, Output: protocol.OutputNone})
		if w.settle(); w.status().Output != "" {
			t.Errorf("while a pod runs, the output is %s", w.status().Output)
		}
		w.end(w.pod("worker", 1), 0, protocol.Ending{Exited: true, Output: test.last})
		w.expect(api.PhaseSucceeded, 0)
		if got := w.plan.ClaimsToDelete(); len(got) == 1 != test.deleted {
			t.Errorf("with %s and %q, the claims to delete are %v", test.spec, test.last, got)
		}
	}
}
