package decision

import (
	"time"

	"github.com/samber/lo"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/trainyard-dev/trainyard/internal/cause"
	"github.com/trainyard-dev/trainyard/internal/explain"
	"github.com/trainyard-dev/trainyard/internal/observed"
	"github.com/trainyard-dev/trainyard/internal/policy"
	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
)

// A restart in place keeps the container's files, so a command such as `git clone … && torchrun …` fails the second time. Such a
// start is repeated in new pods, at no cost. If it then runs, the job stays with new pods. The condition RestartsInPlace remembers that.

const reasonTryingNewPods, reasonFailsInPlace = "TryingNewPods", "FailsInPlace"

func failsInPlace(v *view) bool {
	reason := v.condition(api.ConditionRestartsInPlace).Reason
	return reason == reasonTryingNewPods || reason == reasonFailsInPlace
}

func isQuickCrash(failure api.Failure) bool {
	return failure.Cause == api.CauseProcess && failure.StartTime != nil && failure.Time.Sub(failure.StartTime.Time) < policy.QuickFailure
}

// mayBeCausedByRestart reports whether a start in a used container has failed at once, though the one before it ran longer or failed otherwise.
func mayBeCausedByRestart(v *view, failure api.Failure) bool {
	r := v.role(failure.Role)
	if r == nil || !isQuickCrash(failure) {
		return false
	}
	pod, found := lo.Find(r.pods, func(pod *observed.Pod) bool { return pod.Name == failure.Pod })
	if !found || v.programOf(pod) == nil || v.programOf(pod).EarlierRunMillis == nil {
		return false
	}
	return *v.programOf(pod).EarlierRunMillis >= policy.QuickFailure.Milliseconds() || lo.LastOrEmpty(v.status.Failures).Error != failure.Error
}

// tryNewPods notes that a start is repeated in new pods.
func tryNewPods(d *draft, failure api.Failure) {
	message := cause.Describe(failure) + ", within " + policy.QuickFailure.String() + " of a restart in place, which keeps the container's files"
	d.setCondition(api.ConditionRestartsInPlace, metav1.ConditionUnknown, explain.Why{Reason: reasonTryingNewPods, Message: clip(message)})
	d.warn(reasonTryingNewPods, message+"; trying new pods, which counts as no restart")
}

// judgeNewPods sets the condition RestartsInPlace.
func judgeNewPods(d *draft) {
	const kind = api.ConditionRestartsInPlace
	before, reason := &d.Plan.Job.Status, d.condition(kind).Reason
	crashedAgain := d.status.Restarts > before.Restarts && isQuickCrash(lo.LastOrEmpty(d.status.Failures))
	switch {
	case len(d.Plan.Faults) > 0:
	case reason == reasonTryingNewPods && (crashedAgain || d.status.Outcome != nil), failsInPlace(d.view) && ptr.Deref(d.Plan.Job.Spec.Suspend, false):
		// The fault is the program's own. And a suspended job may get another command.
		meta.RemoveStatusCondition(&d.status.Conditions, kind)
	case reason == reasonTryingNewPods:
		if proven := newPodsProvenAt(d.view); !proven.IsZero() && d.hasPassed(proven) {
			message := "The job restarts in new pods from now on, since it runs there. " + d.condition(kind).Message +
				". For faster restarts, write a command that can run twice in one container"
			d.setCondition(kind, metav1.ConditionFalse, explain.Why{Reason: reasonFailsInPlace, Message: message})
			d.warn(reasonFailsInPlace, message)
		}
	case reason == reasonFailsInPlace:
	case d.Plan.WhyNewPods != "" && d.Plan.Agent.Image != "":
		d.setCondition(kind, metav1.ConditionFalse, explain.Why{Reason: "NeedsNewContainer", Message: d.Plan.WhyNewPods})
	default:
		meta.RemoveStatusCondition(&d.status.Conditions, kind)
	}
}

// newPodsProvenAt is when the pods that are being tried will have run for long enough. It is zero while they have yet to start.
func newPodsProvenAt(v *view) (proven time.Time) {
	if v.condition(api.ConditionRestartsInPlace).Reason != reasonTryingNewPods || !v.attemptIsLive() || hasSuspect(v.roles) {
		return proven
	}
	for _, r := range v.roles {
		for _, pod := range r.pods {
			if r.replacing.Len() > 0 || v.holdsFailure(pod) {
				return time.Time{}
			}
			if pod.State == observed.PodRunning {
				// A kubelet takes a moment to report a container's end.
				proven = lo.Latest(proven, pod.Started.Add(2*policy.QuickFailure))
			}
		}
	}
	return proven
}
