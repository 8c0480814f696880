package decision_test

import (
	"fmt"
	"testing"
	"time"

	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
)

func TestDeadNodeIsBlamedThoughItsPeerExitsFirst(t *testing.T) {
	for _, scope := range scopes[:2] {
		for restart, want := range map[string]api.Phase{
			"limit: 0": api.PhaseRunning, "policy: OnNodeFail": api.PhaseRunning,
			"policy: OnFailure": api.PhaseNodeFail, "policy: Never": api.PhaseNodeFail,
		} {
			t.Run(string(scope)+"/"+restart, func(t *testing.T) {
				w := running(t, twoRoles, fmt.Sprintf("runPolicy: {restart: {scope: %s, %s}}", scope, restart))
				victim := w.pod("worker", 1)
				w.powerOff(victim)
				w.exit("worker", 0, 1)
				w.loseNode(victim)
				w.expect(want, map[api.Phase]int32{api.PhaseRunning: 1}[want])
				w.expectBlame(api.CauseNode)
				if want == api.PhaseRunning && scope == api.ScopeReplica {
					w.expectStarts("worker", 4)
				}
			})
		}
	}
}

// torchrunReport is how torchrun's log ends when a worker has failed with that code.
func torchrunReport(code int) string {
	const entry = "[%d]:\n  time      : 2030-01-01_00:01:00\n  host      : demo\n  rank      : %[1]d (local_rank: %[1]d)\n" +
		"  exitcode  : %d (pid: 71)\n  error_file: <N/A>\n  traceback : <N/A>\n"
	return "==========\ntrain.py FAILED\n----------\nFailures:\n" + fmt.Sprintf(entry, 1, -15) +
		"----------\nRoot Cause (first observed failure):\n" + fmt.Sprintf(entry, 0, code) + "==========\n"
}

func TestTorchrunsWorkerCodeCounts(t *testing.T) {
	for reported, want := range map[int]int32{42: 42, -9: 137} {
		w := running(t, torch, "runPolicy: {restart: {policy: ExitCode, exitCodes: [42, 137]}}")
		// The peer's launcher is the quicker to exit.
		w.terminate(w.pod("worker", 0), 1, "Error", torchrunReport(1))
		culprit := w.pod("worker", 1)
		w.watchPods()
		w.reconcile(func() bool { return true })
		w.now = w.now.Add(time.Second)
		w.terminate(culprit, 1, "Error", torchrunReport(reported))
		w.expect(api.PhaseRunning, 1)
		if failure := w.expectBlame(api.CauseProcess); *failure.ExitCode != want {
			t.Errorf("the code is %d, want %d", *failure.ExitCode, want)
		}
	}
}

func TestPeersThatCrashAfterAFaultCostNoRestart(t *testing.T) {
	for _, scope := range scopes[:2] {
		w := running(t, twoRoles, fmt.Sprintf("runPolicy: {restart: {scope: %s}}", scope))
		w.terminate(w.pod("worker", 0), 1, "Error", "")
		w.terminate(w.pod("worker", 1), 137, "OOMKilled", "")
		w.expect(api.PhaseRunning, 1)
		w.expectBlame(api.CauseProcess)
	}
}

func TestNodeOfASucceededPodMayDie(t *testing.T) {
	eachScope(t, "", func(w *world) {
		done := w.pod("worker", 0)
		w.exit("worker", 0, 0)
		w.loseNode(done)
		w.deletePod(done, 0)
		w.expect(api.PhaseRunning, 0)
	})
}
