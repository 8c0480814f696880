package decision

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/trainyard-dev/trainyard/internal/agent/protocol"
	"github.com/trainyard-dev/trainyard/internal/explain"
	"github.com/trainyard-dev/trainyard/internal/observed"
	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
)

// Orders is what to tell the job's agents. Each is safe to repeat, and one that is lost is decided again.
type Orders struct {
	TakeStacks []*observed.Pod
	// Fail is a pod whose agent is to end it with Failure, or nil. That is counted when the pod has ended, like any crash.
	Fail    *observed.Pod
	Failure *protocol.Failure
}

// agentPod is a running pod that has an agent.
type agentPod struct {
	observed.Agent
	pod  *observed.Pod
	role *role
}

func (a agentPod) name() string { return explain.Pod(a.role.Name, a.role.index(a.pod)) }

// runningAgents returns the live attempt's pods in which an agent should be at work.
func runningAgents(v *view) (agents []agentPod) {
	if !v.attemptIsLive() || v.Observed.Agents.Address == "" {
		return nil
	}
	for _, r := range v.roles {
		for _, pod := range r.pods {
			if pod.HasAgent && runsItsContainers(pod) && pod.MayRun && pod.Stop == nil && pod.Ending == nil && r.matters(pod) {
				agents = append(agents, agentPod{v.Observed.Agents.ByPod[pod.UID], pod, r})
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
	const kind, without = api.ConditionAgentsConnected, "Training goes on and failures are reported, but there is no progress and no comparison of stacks"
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
		const reason = "NotConnected"
		first := overdue[0]
		why := "A NetworkPolicy or a service mesh may be in the way, unless its node is down"
		if first.Refusal != "" {
			why = "The controller has refused it: " + first.Refusal
		}
		message := fmt.Sprintf("The agent of pod %s doesn't reach the controller at %s. %s. %s. For the agent's own account: kubectl exec -n %s %s -- %s connection",
			first.name(), d.Observed.Agents.Address, why, without, d.Plan.Job.Namespace, first.pod.Name, protocol.Program)
		if d.condition(kind).Reason != reason {
			d.warn("AgentsNotConnected", message)
		}
		d.setCondition(kind, metav1.ConditionFalse, explain.Why{Reason: reason, Message: message})
	case len(agents) > 0 && lo.EveryBy(agents, func(a agentPod) bool { return a.Connected }):
		d.setCondition(kind, metav1.ConditionTrue, explain.Because("Connected", "The agent of every running pod is connected"))
	}
}

// recordCutOffSaves reports the first program of an attempt that the kubelet has killed at the end of its grace period. It leaves out
// the roles that only serve others, which often ignore SIGTERM.
func recordCutOffSaves(d *draft) {
	const kind = api.ConditionGracePeriodExceeded
	prefix := fmt.Sprintf("In attempt %d, ", d.status.Attempt.Number)
	for _, r := range d.roles {
		for _, pod := range r.pods {
			cutOff := pod.Ending != nil && pod.Ending.ToldToStop && !pod.Ending.Exited && pod.Reason != observed.ReasonOOM
			if !cutOff || r.Complete == api.EndingNone || strings.HasPrefix(d.condition(kind).Message, prefix) {
				continue
			}
			grace := *cmp.Or(r.Pod().Spec.TerminationGracePeriodSeconds, new(int64(corev1.DefaultTerminationGracePeriodSeconds)))
			message := prefix + fmt.Sprintf("pod %s was killed because it still ran at the end of its grace period. If it was saving a checkpoint, "+
				"that is incomplete; raise spec.trainer.terminationGracePeriodSeconds, which is %d", explain.Pod(r.Name, r.index(pod)), grace)
			d.setCondition(kind, metav1.ConditionTrue, explain.Why{Reason: "Killed", Message: message})
			d.warn(kind, message)
		}
	}
}
