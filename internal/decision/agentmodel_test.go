package decision_test

import (
	"cmp"
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/trainyard-dev/trainyard/internal/agent/protocol"
	"github.com/trainyard-dev/trainyard/internal/decision"
	"github.com/trainyard-dev/trainyard/internal/observed"
	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
)

// agents plays the agents of a world's pods, and the controller's record of their reports.
type agents struct {
	since    time.Time
	byPod    map[types.UID]*agent
	progress *observed.Progress
}

// agent is connected, and its program alive, until a test says otherwise.
type agent struct {
	observed.Agent
	quietSince, cutOffSince time.Time
	// frames is the stack of its one process, whose rank is the pod's index. A deaf agent doesn't answer with it.
	frames string
	deaf   bool
}

// runningWithAgents is running for a job of three pods that have a command.
func runningWithAgents(t testing.TB, spec string) *world {
	t.Helper()
	w := newWorld(t, torch, "trainer: {numNodes: 3, command: [torchrun, train.py]}, "+spec)
	w.agents = &agents{since: w.now, byPod: map[types.UID]*agent{}}
	w.job.CreationTimestamp.Time = w.now
	w.wait(time.Minute)
	w.expect(api.PhaseRunning, 0)
	return w
}

// tell changes the agents of these pods.
func (w *world) tell(change func(*agent), indexes ...int32) {
	for _, index := range indexes {
		change(w.agents.byPod[w.pod("worker", index).UID])
	}
	w.version++
}

func (w *world) agentReports() observed.Agents {
	if w.agents == nil {
		return observed.Agents{}
	}
	seen := observed.Agents{
		Address: "controller:9444", Since: w.agents.since, ByPod: map[types.UID]observed.Agent{},
		Progress: w.agents.progress, LatestProgress: w.agents.progress,
	}
	for _, pod := range w.runningPods() {
		a := cmp.Or(w.agents.byPod[pod.UID], &agent{frames: "train.py:10 in step\ndistributed_c10d.py:30 in all_reduce"})
		a.Connected, a.Since, a.Heard, a.LastLife = a.cutOffSince.IsZero(), a.cutOffSince, w.now, cmp.Or(a.quietSince, w.now)
		w.agents.byPod[pod.UID], seen.ByPod[pod.UID] = a, a.Agent
	}
	return seen
}

func (w *world) obey(orders decision.Orders) {
	for _, pod := range orders.TakeStacks {
		a := w.agents.byPod[pod.UID]
		if a.StacksAsked, a.Stacks = w.now, nil; !a.deaf {
			a.Stacks = &protocol.Stacks{Processes: []protocol.Stack{{Rank: &pod.PodIndex, Frames: a.frames}}}
		}
		w.version++
	}
	if i := slices.IndexFunc(w.runningPods(), func(pod *corev1.Pod) bool { return orders.Fail != nil && pod.UID == orders.Fail.UID }); i >= 0 {
		w.end(w.runningPods()[i], 137, protocol.Ending{Failure: orders.Failure, Exited: true})
	}
}

// end ends a pod with its agent's termination message.
func (w *world) end(pod *corev1.Pod, code int32, ending protocol.Ending) {
	w.terminate(pod, code, map[bool]string{true: "Completed", false: "Error"}[code == 0], ending.Encode())
}

// crashOf is a worker's exception now, five seconds after its start.
func (w *world) crashOf(rank int32, text string) *protocol.Failure {
	return &protocol.Failure{StartTime: w.now.Add(-5 * time.Second), Time: w.now, Rank: &rank, ExitCode: new(int32(1)), Error: text, Message: "Traceback\n" + text}
}

func (w *world) countEvents(reason string) (count int) {
	for _, event := range w.events {
		if event.Reason == reason {
			count++
		}
	}
	return count
}
