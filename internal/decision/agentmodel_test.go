package decision_test

import (
	"cmp"
	"testing"
	"time"

	"github.com/samber/lo"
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
	// blockedSince cuts off the agents that start from now on.
	blockedSince  time.Time
	programStarts int
}

// agent is connected, and its program alive, until a test says otherwise.
type agent struct {
	observed.Agent
	pod                              *corev1.Pod
	started, quietSince, cutOffSince time.Time
	// reconnecting means that it has yet to find a new leader.
	reconnecting bool
	// program is nil unless the pod restarts in place.
	program *program
	// frames is the stack of its one process, whose rank is the pod's index. A deaf agent doesn't answer with it.
	frames string
	deaf   bool
}

// runningWithAgents is running for a job of three pods that have a command.
func runningWithAgents(t testing.TB, spec string) *world {
	t.Helper()
	return runningUnderAgents(t, torch, "trainer: {numNodes: 3, command: [torchrun, train.py]}, "+spec)
}

// runningUnderAgents is running for a controller that serves agents.
func runningUnderAgents(t testing.TB, runtime, spec string) *world {
	t.Helper()
	w := newWorld(t, runtime, spec)
	w.serveAgents()
	w.wait(time.Minute)
	w.expect(api.PhaseRunning, 0)
	return w
}

func (w *world) serveAgents() {
	w.agents = &agents{since: w.now, byPod: map[types.UID]*agent{}}
	w.job.CreationTimestamp.Time = w.now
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
		Address: "controller:9444", Since: w.agents.since, ByPod: map[types.UID]*observed.Agent{},
		Progress: w.agents.progress, LatestProgress: w.agents.progress,
	}
	heard := lo.CountBy(w.liveAgents(), func(a *agent) bool { return a.cutOffSince.IsZero() && !a.reconnecting })
	for _, pod := range w.pods {
		a := w.agentOf(pod)
		if a == nil {
			continue
		}
		lost := a.cutOffSince
		if died, isDead := w.diedAt[pod.Spec.NodeName]; isDead {
			lost = died
		}
		a.Connected, a.Since = lost.IsZero() && !a.reconnecting && !ended(pod), cmp.Or(lost, a.started)
		if a.Connected {
			a.Heard, a.LastLife = w.now, cmp.Or(a.quietSince, w.now)
		}
		a.NodeIsSilent = !a.Connected && !a.Heard.IsZero() && w.now.Sub(a.Heard) > 5*time.Second && heard > 0
		seen.ByPod[pod.UID] = new(a.Agent)
	}
	return seen
}

// noticeSilence wakes the controller for a node that has fallen silent.
func (w *world) noticeSilence() {
	if w.agents == nil {
		return
	}
	countSilent := func() int {
		return len(lo.PickBy(w.agents.byPod, func(_ types.UID, a *agent) bool { return a.NodeIsSilent }))
	}
	before := countSilent()
	if w.agentReports(); countSilent() > before {
		w.version++
	}
}

// leases returns those of all nodes. A live one has just been renewed, unless the API server is slow.
func (w *world) leases() map[string]observed.Lease {
	return lo.SliceToMap(w.pods, func(pod *corev1.Pod) (string, observed.Lease) {
		return pod.Spec.NodeName, observed.Lease{RenewTime: cmp.Or(w.diedAt[pod.Spec.NodeName], w.renewalsStuckSince, w.now), Duration: 40 * time.Second}
	})
}

func (w *world) obey(orders decision.Orders) {
	for _, pod := range orders.TakeStacks {
		a := w.agents.byPod[pod.UID]
		if a.StacksAsked, a.Stacks = w.now, nil; !a.deaf {
			a.Stacks = &protocol.Stacks{Processes: []protocol.Stack{{Rank: &pod.PodIndex, Frames: a.frames}}}
		}
		w.version++
	}
	for _, a := range w.liveAgents() {
		told := protocol.Orders{Hosts: orders.Hosts}
		for _, order := range orders.Programs {
			if order.Pod.UID == a.pod.UID {
				told = told.Then(order.Orders)
			}
		}
		if orders.Fail != nil && orders.Fail.UID == a.pod.UID {
			told.Fail = orders.Failure
		}
		switch {
		case !a.Connected:
		case a.program != nil:
			a.program.inbox = a.program.inbox.Then(told)
		case told.Fail != nil:
			w.crashProgram(a.pod, told.Fail)
		}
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
