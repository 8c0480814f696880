package decision

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/samber/lo"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/trainyard-dev/trainyard/internal/agent/protocol"
	"github.com/trainyard-dev/trainyard/internal/explain"
	"github.com/trainyard-dev/trainyard/internal/observed"
	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
)

// Orders is what to tell the job's agents. Each is safe to repeat, and one that is lost is decided again.
type Orders struct {
	TakeStacks []*observed.Pod
	// Fail is a pod whose agent is to kill its program with Failure, or nil. That is counted when it has done so, like any crash.
	Fail    *observed.Pod
	Failure *protocol.Failure

	Programs []ProgramOrder
	// Hosts is for every agent.
	Hosts []protocol.Host
}

// EndsPods reports whether any of the orders does what can't be undone. A stale order to stop or start is ignored by its number.
func (o *Orders) EndsPods() bool {
	return o.Fail != nil || slices.ContainsFunc(o.Programs, func(order ProgramOrder) bool { return order.Exit })
}

// agentPod is a running pod that has an agent.
type agentPod struct {
	*observed.Agent
	pod  *observed.Pod
	role *role
}

func (a agentPod) name() string { return explain.Pod(a.role.Name, a.role.index(a.pod)) }

func (v *view) agentOf(r *role, pod *observed.Pod) agentPod {
	return agentPod{v.Observed.Agents.Of(pod), pod, r}
}

// runsProgram reports whether the agent's program is at work, and is meant to be.
func (a agentPod) runsProgram() bool {
	return !a.role.holdsBackProgram(a.pod) && (a.Program == nil || a.Program.Runs())
}

// hearsSomeAgent is false for a job whose agents may all be cut off. Just after a change of leader, only the status tells.
func hearsSomeAgent(v *view) bool {
	return v.condition(api.ConditionAgentsConnected).Status == metav1.ConditionTrue ||
		slices.ContainsFunc(v.Observed.Pods, func(pod *observed.Pod) bool { return v.Observed.Agents.Of(pod).Connected })
}

func hearsAllAgents(v *view) bool {
	agents := runningAgents(v)
	return len(agents) > 0 && lo.EveryBy(agents, func(a agentPod) bool { return a.Connected })
}

// runningAgents returns the live attempt's pods in which an agent should be at work.
func runningAgents(v *view) (agents []agentPod) {
	if !v.attemptIsLive() || v.Observed.Agents.Address == "" {
		return nil
	}
	for _, r := range v.roles {
		for _, pod := range r.pods {
			if pod.HasAgent && runsItsContainers(pod) && pod.MayRun && pod.Stop == nil && pod.Ending == nil && r.matters(pod) {
				agents = append(agents, v.agentOf(r, pod))
			}
		}
	}
	return agents
}

func runsItsContainers(pod *observed.Pod) bool {
	return pod.State == observed.PodRunning && !pod.AwaitsKubeletRestart
}

// connectTimeout is how long an agent gets to find the controller, or a new leader.
const connectTimeout = 30 * time.Second

// awaitedSince is when an agent that is not connected could first have connected, or reconnected.
func awaitedSince(v *view, a agentPod) time.Time {
	return lo.Latest(a.pod.Started, a.Since, v.Observed.Agents.Since)
}

func isOverdue(v *view, a agentPod) bool {
	return !a.Connected && v.hasPassed(awaitedSince(v, a).Add(connectTimeout))
}

// checkAgents sets the condition AgentsConnected. While some agents may still be on their way, it stays as it is.
func checkAgents(d *draft) {
	if !d.attemptIsLive() || len(d.Plan.Faults) > 0 {
		return
	}
	const kind, without = api.ConditionAgentsConnected, "Training goes on and failures are reported, but there is no progress, no comparison of stacks and no restart in place"
	agents := runningAgents(d.view)
	overdue := lo.Filter(agents, func(a agentPod, _ int) bool { return isOverdue(d.view, a) })
	switch {
	case d.Plan.Agent.Reason != "" && len(overdue) == 0:
		d.setCondition(kind, metav1.ConditionFalse, explain.Why{Reason: d.Plan.Agent.Reason, Message: d.Plan.Agent.Message})
	case d.Plan.Agent.Image == "":
		// The chain has no agent plugin.
	case d.status.Attempt.AgentImage == "":
		d.setCondition(kind, metav1.ConditionFalse, explain.Because("StartedWithoutAgent", "The pods were started without the agent, and get it when they all restart"))
	case d.Observed.Agents.Address == "":
		d.setCondition(kind, metav1.ConditionFalse, explain.Because("NotServed", "The controller runs with --agent-bind-address=0. %s", without))
	case len(overdue) > 0:
		const reason = explain.ReasonNotConnected
		// A new leader lists the pods in another order, and should find nothing to write.
		first := lo.MinBy(overdue, func(a, b agentPod) bool { return a.pod.Name < b.pod.Name })
		why := "A NetworkPolicy or a service mesh may be in the way, unless its node is down"
		if first.Refusal != "" {
			why = "The controller has refused it: " + first.Refusal
		}
		message := fmt.Sprintf("The agent of pod %s doesn't reach the controller at %s. %s. %s. For the agent's own account: kubectl exec -n %s %s -- %s connection",
			first.name(), d.Observed.Agents.Address, why, without, d.Plan.Job.Namespace, first.pod.Name, protocol.Executable)
		if d.condition(kind).Reason != reason {
			d.warn("AgentsNotConnected", message)
		}
		d.setCondition(kind, metav1.ConditionFalse, explain.Why{Reason: reason, Message: message})
	case len(agents) > 0 && lo.EveryBy(agents, func(a agentPod) bool { return a.Connected }):
		d.setCondition(kind, metav1.ConditionTrue, explain.Because("Connected", "The agent of every running pod is connected"))
	}
}

// recordCutOffSaves reports the first program of an attempt that was killed at the end of its grace period. It leaves out
// the roles that only serve others, which often ignore SIGTERM.
func recordCutOffSaves(d *draft) {
	const kind = api.ConditionGracePeriodExceeded
	prefix := fmt.Sprintf("In attempt %d, ", d.status.Attempt.Number)
	for _, r := range d.roles {
		for _, pod := range r.pods {
			cutOff := pod.Ending != nil && pod.Ending.ToldToStop && !pod.Ending.Exited && pod.Reason != observed.ReasonOOM
			cutOff = cutOff || lo.FromPtr(d.programOf(pod)).Killed
			if !cutOff || r.Complete == api.EndingNone || strings.HasPrefix(d.condition(kind).Message, prefix) {
				continue
			}
			message := prefix + fmt.Sprintf("pod %s was killed because it still ran at the end of its grace period. If it was saving a checkpoint, "+
				"that is incomplete; raise spec.trainer.terminationGracePeriodSeconds, which is %d", explain.Pod(r.Name, r.index(pod)), int64(r.gracePeriod().Seconds()))
			d.setCondition(kind, metav1.ConditionTrue, explain.Why{Reason: "Killed", Message: message})
			d.warn(kind, message)
		}
	}
}
