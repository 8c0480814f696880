package decision_test

import (
	"cmp"
	"slices"
	"time"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"

	"github.com/trainyard-dev/trainyard/internal/agent/protocol"
	"github.com/trainyard-dev/trainyard/internal/observed"
	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
	"github.com/trainyard-dev/trainyard/pkg/plan"
)

// program plays the part of an agent that restarts its program in place. Orders wait in inbox, and news in unsent, until the world moves them on.
type program struct {
	state   protocol.Program
	inbox   protocol.Orders
	unsent  bool
	stopFor int32
	// start is the order of its latest start, and hosts the addresses that it has been given.
	start protocol.Start
	hosts map[string]string
	// immortal keeps it from ever stopping.
	immortal bool
}

// agentOf returns the agent of a pod that has started.
func (w *world) agentOf(pod *corev1.Pod) *agent { return w.agents.byPod[pod.UID] }

func (w *world) startAgent(pod *corev1.Pod) {
	if w.agents == nil {
		return
	}
	a := &agent{pod: pod, started: w.now, frames: "train.py:10 in step\ndistributed_c10d.py:30 in all_reduce"}
	a.cutOffSince, w.agents.byPod[pod.UID] = w.agents.blockedSince, a
	if !w.status().Attempt.InPlace || !w.plan.Role(roleOf(pod)).RestartsInPlace() {
		return
	}
	a.program = &program{unsent: true, hosts: map[string]string{}, state: protocol.Program{Waiting: true}}
	if pod.Annotations[plan.AwaitsStartAnnotation] == "" {
		w.startProgram(a, protocol.Start{})
	}
}

// startProgram holds every start to this: it meets no process of another start in its scope.
func (w *world) startProgram(a *agent, start protocol.Start) {
	role := w.plan.Role(roleOf(a.pod))
	for _, other := range w.liveAgents() {
		inScope := role.Restart.Scope == api.ScopeAll || roleOf(other.pod) == role.Name && (role.Restart.Scope == api.ScopeReplica || role.Regroups)
		isReplicaRestart := role.Restart.Scope == api.ScopeReplica && !role.Regroups && ownerOf(other.pod) != ownerOf(a.pod)
		if other != a && other.program != nil && other.program.state.Runs() && inScope && !isReplicaRestart && other.program.state.Start != start.Number {
			w.fatalf("%s makes start %d while %s runs start %d", a.pod.Name, start.Number, other.pod.Name, other.program.state.Start)
		}
	}
	p, next := a.program, protocol.Program{Start: start.Number, StartTime: w.now}
	if !p.state.Waiting {
		next.EarlierRunMillis = new(p.state.EndTime.Sub(p.state.StartTime).Milliseconds())
	}
	p.state, p.start, p.stopFor, p.unsent, a.Retried, a.quietSince = next, start, 0, true, nil, time.Time{}
	w.agents.programStarts++
	w.version++
}

func (w *world) liveAgents() []*agent {
	if w.agents == nil {
		return nil
	}
	return lo.FilterMap(w.runningPods(), func(pod *corev1.Pod, _ int) (*agent, bool) { return w.agentOf(pod), w.agentOf(pod) != nil })
}

// crashProgram ends a program with a failure. Its agent keeps the container if it can reach the controller.
func (w *world) crashProgram(pod *corev1.Pod, failure *protocol.Failure) {
	w.logf("crash: %s, %s", pod.Name, failure.Error)
	a := w.agentOf(pod)
	if a.program == nil {
		w.end(pod, *cmp.Or(failure.ExitCode, new(int32(137))), protocol.Ending{Failure: failure, Exited: true})
		return
	}
	a.program.state.EndTime, a.program.state.Failure, a.program.unsent = w.now, failure, true
	w.version++
}

// runAgents has each agent carry out its orders.
func (w *world) runAgents() {
	for _, a := range w.liveAgents() {
		w.runAgent(a)
	}
}

func (w *world) runAgent(a *agent) {
	p := a.program
	if p == nil || a.pod.DeletionTimestamp != nil {
		return
	}
	orders := p.inbox
	p.inbox = protocol.Orders{}
	for _, host := range orders.Hosts {
		p.hosts[host.Name] = host.IP
	}
	if orders.Fail != nil && p.state.Runs() {
		w.crashProgram(a.pod, orders.Fail)
	}
	if orders.Stop != nil && orders.Stop.For > max(p.state.Start, p.stopFor) && !p.immortal {
		if p.state.Runs() {
			p.state.EndTime = w.now
		}
		p.stopFor, p.state.StoppedFor, p.unsent = orders.Stop.For, orders.Stop.For, true
		w.version++
	}
	givesUp := p.state.Failure != nil && p.stopFor == 0 && !a.cutOffSince.IsZero() && (a.Heard.IsZero() || w.now.Sub(a.cutOffSince) > 30*time.Second)
	switch start := orders.Start; {
	case p.state.Runs():
	case orders.Exit || givesUp:
		w.end(a.pod, *cmp.Or(lo.FromPtr(p.state.Failure).ExitCode, new(int32(137))), protocol.Ending{Failure: p.state.Failure, Exited: true})
	case start != nil && start.Number >= p.stopFor && (p.state.Waiting || start.Number > p.state.Start):
		w.startProgram(a, *start)
	}
}

// deliverReports brings the controller the news of every agent that reaches it.
func (w *world) deliverReports() {
	for _, a := range w.liveAgents() {
		w.deliverReport(a)
	}
}

func (w *world) deliverReport(a *agent) {
	if !a.cutOffSince.IsZero() {
		return
	}
	if a.reconnecting {
		a.reconnecting = false
		w.version++
	}
	if p := a.program; p != nil && p.unsent {
		a.Program, p.unsent = new(p.state), false
		w.version++
	}
}

// changeLeader loses the agents' reports, and the orders that were on their way.
func (w *world) changeLeader() {
	w.crash()
	w.agents.since = w.now
	for _, a := range w.agents.byPod {
		a.Agent, a.reconnecting = observed.Agent{}, true
		if a.program != nil {
			a.program.unsent, a.program.inbox = true, protocol.Orders{}
		}
	}
}

// onStop is the termination message of a pod that is deleted.
func (w *world) onStop(pod *corev1.Pod) string {
	if w.agents == nil || w.agentOf(pod) == nil || w.agentOf(pod).program == nil || w.agentOf(pod).program.state.Failure == nil {
		return ""
	}
	return protocol.Ending{Failure: w.agentOf(pod).program.state.Failure, ToldToStop: true, Exited: true}.Encode()
}

// variable returns what a pod's latest start was told for a variable, or "".
func (w *world) variable(pod *corev1.Pod, name string) string {
	env := w.agentOf(pod).program.start.Env
	if i := slices.IndexFunc(env, func(v protocol.Variable) bool { return v.Name == name }); i >= 0 {
		return lo.FromPtr(env[i].Value)
	}
	return ""
}
