package decision

import (
	"fmt"

	"github.com/samber/lo"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/trainyard-dev/trainyard/internal/agent/protocol"
	"github.com/trainyard-dev/trainyard/internal/explain"
	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
)

// checkStandbys sets the condition StandbyReady. Its message counts no pods, and names a new one only with a new reason, so
// that the status is not written for each pod that reports.
func checkStandbys(d *draft) {
	const kind = api.ConditionStandbyReady
	if len(d.Plan.Faults) > 0 {
		return
	}
	wantsStandby := func(r *role) bool { return r.Restart.Standby && r.Training() }
	if !d.attemptIsLive() || !lo.SomeBy(d.roles, wantsStandby) {
		meta.RemoveStatusCondition(&d.status.Conditions, kind)
		return
	}
	agents := lo.Filter(runningAgents(d.view), func(a agentPod, _ int) bool { return wantsStandby(a.role) })
	reasonOf := func(a agentPod) string { return lo.FromPtr(a.Standby).Reason }
	troubled := lo.Filter(agents, func(a agentPod, _ int) bool { return reasonOf(a) != "" && reasonOf(a) != protocol.StandbyPreparing })
	current := d.condition(kind)
	switch {
	case !d.status.Attempt.InPlace || lo.SomeBy(d.roles, func(r *role) bool { return wantsStandby(r) && !r.HasAgent }):
		d.setCondition(kind, metav1.ConditionFalse, explain.Because("NewPods", "The job restarts in new pods, where no standby can wait. The conditions "+
			"AgentsConnected and RestartsInPlace say why"))
	case lo.SomeBy(troubled, func(a agentPod) bool { return reasonOf(a) == current.Reason }):
	case len(troubled) > 0:
		why := explain.Why{Reason: reasonOf(troubled[0]), Message: fmt.Sprintf("In pod %s: %s", troubled[0].name(), troubled[0].Standby.Message)}
		d.setCondition(kind, metav1.ConditionFalse, why)
		d.warn("StandbyNotReady", why.Message)
	case lo.SomeBy(agents, func(a agentPod) bool { return isOverdue(d.view, a) }):
		d.setCondition(kind, metav1.ConditionFalse, explain.Because(explain.ReasonNotConnected, "An agent is not connected, so its pod can't restart in place"))
	case current.Reason != "" && lo.SomeBy(agents, func(a agentPod) bool { return !a.Connected }):
		// A new leader has yet to hear from it.
	case lo.SomeBy(agents, func(a agentPod) bool { return a.Connected && a.Standby == nil }):
		d.setCondition(kind, metav1.ConditionFalse, explain.Because("StartedWithoutStandby", "The pods were started without restart.standby, and get it when they are replaced"))
	case len(agents) == 0 || awaitsPods(d.view) || lo.SomeBy(agents, func(a agentPod) bool { return !a.Connected || reasonOf(a) != "" }):
		d.setCondition(kind, metav1.ConditionFalse, explain.Because(protocol.StandbyPreparing, "The standbys make their imports once the program has made its own"))
	case current.Status != metav1.ConditionTrue:
		why := explain.Because("Ready", "In every pod, the Python processes of the next start wait with their imports done")
		if cold, found := lo.Find(agents, func(a agentPod) bool { return a.Standby.Message != "" }); found {
			why.Message += fmt.Sprintf(". In pod %s: %s", cold.name(), cold.Standby.Message)
		}
		d.setCondition(kind, metav1.ConditionTrue, why)
	}
}
