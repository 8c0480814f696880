package decision_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/trainyard-dev/trainyard/internal/agent/protocol"
	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
)

const oneMinute = "stallTimeoutSeconds: 60"

// deadlock has rank 1 skip a collective.
func (w *world) deadlock() {
	w.tell(func(a *agent) { a.quietSince = w.now }, 0, 1, 2)
	w.tell(func(a *agent) { a.frames = "train.py:8 in step" }, 1)
}

func TestTenSilentMinutesSetTheConditionAndKillNothing(t *testing.T) {
	w := runningWithAgents(t, "")
	w.deadlock()
	w.wait(10*time.Minute - time.Second)
	w.expectCondition(api.ConditionStalled, "")
	w.wait(time.Second)
	w.expectCondition(api.ConditionStalled, "NoSignOfLife", "rank 1 is at train.py:8 in step", "ranks 0,2:\n  train.py:10 in step")
	w.expectMessage("No output or progress for 10m0s")
	w.wait(time.Hour)
	w.expect(api.PhaseRunning, 0)
	if events, eta := w.countEvents(api.ConditionStalled), w.status().ProgressSummary.ETA; events != 1 || eta != "stalled" {
		t.Errorf("%d events, and the ETA %q", events, eta)
	}

	w.agents.byPod[w.pod("worker", 2).UID].quietSince = time.Time{}
	w.wait(5 * time.Second)
	w.expectCondition(api.ConditionStalled, "Alive")
}

func TestStallWithATimeoutRestartsOnceAndBlamesTheOddRank(t *testing.T) {
	for _, policy := range []string{"restart: {scope: All}", "restart: {scope: Replica}", elasticThree} {
		w := runningWithAgents(t, "runPolicy: {"+oneMinute+", "+policy+"}")
		w.deadlock()
		// The survivors of an elastic job keep their old heartbeats while they regroup.
		w.tell(func(a *agent) { a.Heartbeat = protocol.HeartbeatTouched }, 0, 1, 2)
		w.wait(90 * time.Second)
		w.expect(api.PhaseRunning, 1)
		if f := w.expectBlame(api.CauseProcess); f.Reason != "Stalled" || *f.Rank != 1 || f.Error != "No heartbeat for 1m0s; rank 1 is at train.py:8 in step" {
			t.Errorf("got %+v", f)
		}
		if stalled := w.status().Reason == api.ConditionStalled; stalled {
			t.Errorf("with %s, it is still stalled", policy)
		}
	}
}

func TestWhatIsAStall(t *testing.T) {
	quiet := func(w *world, heartbeat protocol.Heartbeat, indexes ...int32) {
		w.tell(func(a *agent) { a.quietSince, a.Heartbeat = w.now, heartbeat }, indexes...)
	}
	for name, test := range map[string]struct {
		prepare  func(*world)
		restarts int32
	}{
		"one pod prints": {func(w *world) { quiet(w, "", 1, 2) }, 0},
		"the pod that may print is cut off": {func(w *world) {
			quiet(w, "", 1, 2)
			w.tell(func(a *agent) { a.cutOffSince = w.now }, 0)
		}, 0},
		"one pod has deleted its heartbeat, and is watched no more": {func(w *world) {
			quiet(w, "", 1, 2)
			w.tell(func(a *agent) { a.Heartbeat = protocol.HeartbeatDeleted }, 0)
		}, 0},
		"one heartbeat stops while the others print": {func(w *world) { quiet(w, protocol.HeartbeatTouched, 1) }, 1},
		"one heartbeat stops while the others go on, wherever those are": {func(w *world) {
			quiet(w, protocol.HeartbeatTouched, 1)
			w.tell(func(a *agent) { a.Heartbeat, a.frames = protocol.HeartbeatTouched, "train.py:8 in step" }, 0, 2)
		}, 1},
		"no agent answers with its stacks": {func(w *world) {
			quiet(w, "", 0, 1, 2)
			w.tell(func(a *agent) { a.deaf = true }, 0, 1, 2)
		}, 1},
	} {
		t.Run(name, func(t *testing.T) {
			w := runningWithAgents(t, "runPolicy: {"+oneMinute+"}")
			test.prepare(w)
			w.wait(10 * time.Minute)
			w.expect(api.PhaseRunning, test.restarts)
		})
	}
}

func TestPodsThatWaitForAPeerToStartAreNotStalled(t *testing.T) {
	w := runningWithAgents(t, "runPolicy: {"+oneMinute+", restart: {scope: Pod}}")
	w.deadlock()
	w.full = true
	w.exit("worker", 1, 1)
	w.wait(time.Hour)
	w.expect(api.PhaseRestarting, 1)
	w.expectCondition(api.ConditionStalled, "")
}

func TestStacksOfAnySizeFitTheCondition(t *testing.T) {
	w := runningWithAgents(t, "")
	w.edit("suspend: true")
	w.settle()
	w.edit("suspend: false, trainer: {numNodes: 20}")
	w.settle()
	for index := range int32(20) {
		w.tell(func(a *agent) { a.quietSince, a.frames = w.now, strings.Repeat("a\n", 1000)+fmt.Sprint(index) }, index)
	}
	w.wait(10 * time.Minute)
	w.expectCondition(api.ConditionStalled, "NoSignOfLife", "and 13 other stacks")
}

func TestContainerInTheKubeletsBackOffIsNeitherCutOffNorAStall(t *testing.T) {
	w := runningWithAgents(t, "")
	w.deadlock()
	w.wait(10 * time.Minute)
	pod := w.pod("worker", 1)
	w.tell(func(a *agent) { a.cutOffSince = w.now }, 1)
	pod.Status.ContainerStatuses[0].State = corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{Reason: "CrashLoopBackOff"}}
	w.changed(pod)
	w.wait(time.Hour)
	w.expectCondition(api.ConditionStalled, "Restarting")
	w.expectCondition(api.ConditionAgentsConnected, "Connected")
}
