package decision

import (
	"slices"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/trainyard-dev/trainyard/internal/agent/protocol"
	"github.com/trainyard-dev/trainyard/internal/explain"
	"github.com/trainyard-dev/trainyard/internal/observed"
	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
	"github.com/trainyard-dev/trainyard/pkg/lifecycle"
	"github.com/trainyard-dev/trainyard/pkg/plan"
)

// recordOutput writes status.output, and warns of output that the job's author may not expect to be lost, or to be kept.
func recordOutput(d *draft) {
	agent := d.Plan.Agent
	found := slices.ContainsFunc(d.Observed.Pods, func(pod *observed.Pod) bool {
		return outputOf(pod) == protocol.OutputFound || d.Observed.Agents.Of(pod).Output == protocol.OutputFound
	})
	switch {
	case len(d.Plan.Faults) > 0:
	case !agent.OutputIsScratch && !agent.WatchesDownloadsClaim:
		d.status.Output = ""
		meta.RemoveStatusCondition(&d.status.Conditions, api.ConditionOutputNotKept)
	case d.status.Output == api.OutputFound:
	case found && agent.OutputIsScratch:
		const message = "The program writes to " + plan.OutputPath + ", and the job has no workspace, so those files are lost with their pod. " +
			"To keep them, set spec.workspace.size"
		d.status.Output = api.OutputFound
		d.setCondition(api.ConditionOutputNotKept, metav1.ConditionTrue, explain.Why{Reason: "NoWorkspace", Message: message})
		d.warn(api.ConditionOutputNotKept, message)
	case found:
		d.status.Output = api.OutputFound
		d.warn("OutputInDownloadsClaim", "The program has written to the claim that was made for its downloads, so that claim will outlive the job. "+
			"To choose its size and whether it stays, set spec.workspace")
	case agent.WatchesDownloadsClaim && d.status.Outcome != nil && !d.anyPodMayRun() && !d.anyRole(mayHaveWritten):
		d.status.Output = api.OutputNone
	}
}

func outputOf(pod *observed.Pod) protocol.Output {
	if pod.Ending == nil {
		return ""
	}
	return pod.Ending.Output
}

// mayHaveWritten is false only if each of the role's pods has found no output as it ended. An agent also sees what earlier pods wrote.
func mayHaveWritten(r *role) bool {
	var cleared lifecycle.Indexes
	for _, pod := range r.pods {
		if outputOf(pod) == protocol.OutputNone {
			cleared.Add(r.index(pod))
		} else if r.Training() && !pod.Started.IsZero() {
			return true
		}
	}
	return r.Training() && cleared.Len() < r.status.Desired
}
