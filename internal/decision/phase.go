package decision

import (
	"fmt"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/ptr"

	"github.com/trainyard-dev/trainyard/internal/cause"
	"github.com/trainyard-dev/trainyard/internal/explain"
	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
)

const (
	reasonRunning         = "Running"
	reasonStopping        = "Stopping"
	reasonConfirming      = "ConfirmingCause"
	reasonPodsFinishing   = "PodsFinishing"
	reasonStillRunning    = "ContainerStillRunning"
	reasonJobSetSuspended = "JobSetSuspended"
)

// needsAttention holds the reasons for waiting that someone may have to do something about.
var needsAttention = sets.New(
	explain.ReasonInvalidSpec, explain.ReasonRuntimeNotFound, explain.ReasonRefused, explain.ReasonPodsRefused, explain.ReasonVolume,
	explain.ReasonUnschedulable, explain.ReasonImagePull, explain.ReasonContainerConfig, explain.ReasonCrashLoop,
	explain.ReasonWorkspaceExists, explain.ReasonWorkspaceLost, explain.ReasonQueueRequired, explain.ReasonOrphans,
	explain.ReasonMountFailed, reasonJobSetSuspended, explain.ReasonNodeOutage, reasonStillRunning,
)

// phaseOf returns the first phase that fits, and why.
func phaseOf(v *view) (api.Phase, explain.Why) {
	status, outcome, suspect := v.status, v.status.Outcome, firstSuspect(v)
	mayEndJob := suspect != nil && !v.isRetried(*suspect)
	switch {
	case outcome != nil && status.Attempt.State != api.AttemptStopping:
		return outcome.Phase, explain.Why{Reason: outcome.Reason, Message: outcome.Message}
	case outcome != nil && status.Attempt.FinishingSince != nil:
		return api.PhaseTerminating, explain.Because(reasonPodsFinishing, "%s. %s", outcome.Message, describeFinishing(v))
	case outcome != nil:
		return api.PhaseTerminating, explain.Because(outcome.Reason, "%s. %s", outcome.Message, describeStopping(v))
	case mayEndJob && suspect == status.Attempt.Suspect && !retriesAnyOtherCause(v):
		return api.PhaseTerminating, explain.Because(reasonStopping, "%s. %s", cause.Describe(*suspect), describeStopping(v))
	case v.isSuspended():
		return api.PhaseSuspended, whyPaused(v)
	case v.Blocked.Reason != "" && !status.Attempt.MayHavePods():
		return api.PhasePending, v.Blocked
	case v.isPaused():
		return api.PhaseQueued, whyPaused(v)
	case mayEndJob && v.anyPodMayRun():
		return whileConfirming(v, suspect)
	case mayEndJob, suspect == nil && v.attemptIsLive() && v.supervisor.awaitsCause(v):
		// For this second or so it is not known whether the job will restart.
		return status.Phase, explain.Because(reasonConfirming, "A container has failed. Waiting for its kubelet to say why")
	case suspect != nil:
		return api.PhaseRestarting, explain.Because(reasonStopping, "%s. %s", cause.Describe(*suspect), describeStopping(v))
	}

	phase, why := startProgress(v)
	switch {
	case !isRunning(v) && v.anyRole(isRecovering):
		return api.PhaseRestarting, why
	case status.Phase == api.PhaseScaling && v.Plan.Sized != nil && !resizeIsDone(v):
		return api.PhaseScaling, explain.Because(why.Reason, "Resizing to %s. %s", explain.Count(status.DesiredNodes, "node"), why.Message)
	case isRunning(v):
		return api.PhaseRunning, describeRunning(v, why)
	}
	return phase, why
}

func isRecovering(r *role) bool {
	if r.restart != nil {
		return r.restart.Reason != api.RestartForResize
	}
	return r.replacing.Len() > 0
}

// whileConfirming is the phase while pods stop after a crash that is not retried. Most such crashes are the program's
// own, so the phase is the one that follows if no other cause shows.
func whileConfirming(v *view, suspect *api.Failure) (api.Phase, explain.Why) {
	phase, consequence := api.PhaseTerminating, "The job is ending"
	if suspect != v.status.Attempt.Suspect && !v.Plan.Decisive(v.role(suspect.Role).Role) {
		phase, consequence = api.PhaseRunning, fmt.Sprintf("Role %q is ending", suspect.Role)
	}
	return phase, explain.Because(reasonConfirming, "%s. %s, and restarts only if a lost Node or an eviction proves to be the cause. %s",
		cause.Describe(*suspect), consequence, describeStopping(v))
}

func firstSuspect(v *view) *api.Failure {
	for _, r := range v.roles {
		if suspect := r.status.Ledger.Suspect; suspect != nil {
			return suspect
		}
	}
	return v.status.Attempt.Suspect
}

// retriesAnyOtherCause reports whether the job could still restart if a crash proved to follow from something else.
func retriesAnyOtherCause(v *view) bool {
	return v.anyRole(func(r *role) bool {
		return r.Training() && r.status.Desired > 0 && (v.retriesCause(r, api.CauseNode) || v.retriesCause(r, api.CauseDisruption))
	})
}

func resizeIsDone(v *view) bool {
	r := v.role(v.Plan.Sized.Name)
	return isRunning(v) && !isShrinking(v, r) && (r.status.Active+r.countEnded() >= r.status.Desired || r.isFinishing())
}

func whyPaused(v *view) explain.Why {
	why := explain.Because("Suspended", "spec.suspend is set; unset it to resume")
	if !ptr.Deref(v.Plan.Job.Spec.Suspend, false) {
		why = v.Queue.Why
	}
	if v.status.Attempt.State == api.AttemptStopping {
		return explain.Because(reasonStopping, "%s. %s", why.Message, describeStopping(v))
	}
	return why
}

// describeStopping says which pods are yet to stop.
func describeStopping(v *view) string {
	count, detail := int32(0), ""
	for _, pod := range v.Observed.Pods {
		r := v.role(pod.Role)
		staying := v.attemptIsLive() && pod.Attempt == v.status.Attempt.Number && (r == nil || !r.isBeingRemoved(pod))
		if !pod.MayRun || staying {
			continue
		}
		count++
		_, down := v.Observed.DownNodes[pod.Node]
		switch {
		case v.nodeIsInOutage(pod):
			detail = ". " + describeOutage(v, pod.Node)
		case down && !v.LostNodes.ForceDelete:
			detail = fmt.Sprintf("; Node %s is down and force-deletion is off, so delete pod %s by force once the Node is surely off", pod.Node, pod.Name)
		case down:
			detail = fmt.Sprintf("; Node %s is NotReady", pod.Node)
		}
	}
	if count == 0 && v.attemptIsLive() && v.anyRole(func(r *role) bool { return r.restart != nil }) {
		return "Waiting for the programs to stop"
	}
	if count == 0 {
		return "Waiting for the JobSet to stop"
	}
	return fmt.Sprintf("Waiting for %s to stop%s", explain.Count(count, "pod"), detail)
}

func describeOutage(v *view, node string) string {
	return fmt.Sprintf("Node %s is unreachable, but so are most nodes. The control plane is suspected, so its pods are left alone until %s",
		node, v.Observed.DownNodes[node].OutageDeadline().UTC().Format(time.RFC3339))
}

// describeRunning counts the pods that run. obstacle is what the others wait for.
func describeRunning(v *view, obstacle explain.Why) explain.Why {
	if obstacle.Reason == explain.ReasonNodeOutage || obstacle.Reason == reasonStillRunning {
		return obstacle
	}
	var active, desired int32
	for _, r := range v.roles {
		if r.Training() {
			active, desired = active+r.status.Active, desired+r.status.Desired
		}
	}
	why := explain.Because(reasonRunning, "%d of %s running", active, explain.Count(desired, "training pod"))
	if stalled := v.condition(api.ConditionStalled); stalled.Status == metav1.ConditionTrue {
		summary, _, _ := strings.Cut(stalled.Message, "\n")
		why = explain.Because(api.ConditionStalled, "%s. %s", summary, why.Message)
	}
	if needsAttention.Has(obstacle.Reason) {
		why.Message += ". " + obstacle.Message
	}
	if v.Plan.Incomplete {
		why.Message += ". " + v.Blocked.Message
	}
	if v.PoliciesEdited {
		why.Message += ". The edit of its policies waits for the next attempt"
	}
	return why
}
