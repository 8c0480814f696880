package decision_test

import (
	"strings"
	"testing"
	"time"

	"github.com/trainyard-dev/trainyard/internal/decision"
	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
	"github.com/trainyard-dev/trainyard/pkg/plan"
)

// finishing returns a job whose role ps has completed it, and whose two workers have an hour to finish.
func finishing(t *testing.T, start func(testing.TB, string, string) *world) *world {
	t.Helper()
	w := start(t, twoRoles, "roles: [{name: worker, completePolicy: None, finishTimeoutSeconds: 3600}]")
	w.exit("ps", 0, 0)
	w.exit("ps", 1, 0)
	w.wait(30 * time.Minute)
	w.expect(api.PhaseTerminating, 0)
	w.expectMessage("Waiting for 2 pods to finish")
	if !w.decide().PodsReady {
		t.Error("the job would tell Kueue that its pods are not ready")
	}
	return w
}

func TestPodsWithAFinishTimeoutRunOnAfterSuccess(t *testing.T) {
	for name, test := range map[string]struct {
		lastPod func(*world)
		cutOff  bool
	}{
		"it succeeds":          {lastPod: func(w *world) { w.exit("worker", 1, 0) }},
		"it fails":             {lastPod: func(w *world) { w.exit("worker", 1, 1) }},
		"it is preempted":      {lastPod: func(w *world) { w.preempt(w.pod("worker", 1)) }},
		"its node is lost":     {lastPod: func(w *world) { w.loseNode(w.pod("worker", 1)) }},
		"its time is up":       {lastPod: func(w *world) { w.wait(30 * time.Minute) }, cutOff: true},
		"the job is suspended": {lastPod: func(w *world) { w.edit("suspend: true") }, cutOff: true},
		"the job is stopped":   {lastPod: func(w *world) { w.annotate(api.StopAnnotation, "Failed") }, cutOff: true},
		"the job is evicted":   {lastPod: func(w *world) { w.setQueue(decision.Queue{}) }, cutOff: true},
	} {
		for agents, start := range map[string]func(testing.TB, string, string) *world{"no agents": running, "agents": runningUnderAgents} {
			t.Run(name+"/"+agents, func(t *testing.T) {
				w := finishing(t, start)
				w.exit("worker", 0, 0)
				w.expect(api.PhaseTerminating, 0)
				w.expectMessage("Waiting for 1 pod to finish")
				test.lastPod(w)
				w.wait(5 * time.Minute)
				w.expect(api.PhaseSucceeded, 0)
				w.expectStarts("worker", 2)
				if told := strings.Contains(w.status().Message, `1 pod of role "worker" had not finished`); told != test.cutOff {
					t.Errorf("the message is %q", w.status().Message)
				}
			})
		}
	}
}

func TestOnePodsCrashLetsTheOthersFinish(t *testing.T) {
	w := finishing(t, running)
	w.exit("worker", 0, 1)
	w.wait(10 * time.Minute)
	w.expect(api.PhaseTerminating, 0)
	w.exit("worker", 1, 0)
	w.expect(api.PhaseSucceeded, 0)
	if counts := w.status().Roles[0]; counts.Succeeded != 1 || counts.Failed != 1 {
		t.Errorf("the workers' counts are %+v", counts)
	}
}

func TestAFailedJobWaitsForNoPod(t *testing.T) {
	w := running(t, twoRoles, "runPolicy: {restart: {policy: Never}}, roles: [{name: worker, completePolicy: None, finishTimeoutSeconds: 3600}]")
	w.exit("ps", 0, 1)
	w.wait(time.Minute)
	w.expect(api.PhaseFailed, 0)
}

func TestGlobalIndexCountsThroughTheTrainingRoles(t *testing.T) {
	w := running(t, twoRoles, `roles: [{name: ps, env: [{name: RANK, valueFrom: {fieldRef: {fieldPath: "metadata.annotations['trainyard.dev/global-index']"}}}]}]`)
	for index, want := range []string{"2", "3"} {
		if got := w.pod("ps", int32(index)).Annotations[plan.GlobalIndexAnnotation]; got != want {
			t.Errorf("pod %d of the second role has %q, want %q", index, got, want)
		}
	}
}
