package decision

import (
	"cmp"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	jobset "sigs.k8s.io/jobset/api/jobset/v1alpha2"

	"github.com/trainyard-dev/trainyard/internal/explain"
	"github.com/trainyard-dev/trainyard/internal/observed"
	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
	"github.com/trainyard-dev/trainyard/pkg/plan"
)

// report writes the ledgers, the counts, the phase and the conditions, and emits an event for a new phase.
func report(d *draft) {
	status := d.status
	status.Nodes = 0
	for _, r := range d.roles {
		r.storeLedger()
		setPodCounts(d, r)
		if d.Plan.IsNode(r.Role) {
			status.Nodes += r.status.Active
		}
	}
	if sized := d.Plan.Sized; sized != nil {
		status.NodesSummary = fmt.Sprintf("%d/%d", status.Nodes, status.DesiredNodes)
		status.Selector = fmt.Sprintf("%s=%s,%s=%s", jobset.ReplicatedJobNameKey, sized.Name, api.JobNameLabel, d.Plan.Job.Name)
	}
	if d.Queue != nil {
		status.Queue = d.Queue.Name
	}
	status.Dispatch.Workload = d.Plan.Job.PrebuiltWorkload()

	phase, why := phaseOf(d.view)
	status.Phase, status.Reason, status.Message = phase, why.Reason, clip(why.Message)
	if status.StartRunningTime == nil && isRunning(d.view) {
		status.StartRunningTime = d.timestamp()
	}
	if phase.Final() {
		status.EndTime = d.timestamp()
		if d.Plan.Sized != nil {
			// No pod is meant to run any more, and 0/2 would read as two that are missing.
			status.NodesSummary = fmt.Sprint(status.DesiredNodes)
		}
	}
	setPhaseConditions(d)
	d.events = append(d.events, phaseEvents(&d.Plan.Job.Status, status)...)
}

// setPodCounts sets the counts in a role's status.
func setPodCounts(d *draft, r *role) {
	counts := r.status
	if d.status.Outcome == nil {
		counts.Failed = r.failed.Len()
	} else {
		// A pod that has been counted may be deleted before the phase is final.
		counts.Failed = max(counts.Failed, r.countFailedAtEnd())
	}
	counts.Succeeded = r.succeeded.Len()
	counts.Active = r.countPods(func(pod *observed.Pod) bool {
		return pod.State == observed.PodRunning && !d.nodeIsInOutage(pod) && (!d.attemptIsLive() || !r.holdsBackProgram(pod))
	})
	counts.Pending, counts.Scheduled, counts.Restarting = 0, 0, 0
	switch {
	case d.attemptIsLive():
		restarting := r.replacing.Clone()
		for index := int32(0); r.restart != nil && index < counts.Desired; index++ {
			if r.isRestarting(index) && !r.joining.Has(index) && !r.hasEnded(index) {
				restarting.Add(index)
			}
		}
		counts.Restarting = restarting.Len()
		counts.Scheduled = r.countPods(func(pod *observed.Pod) bool {
			awaitsStart := pod.State == observed.PodStarting || pod.State == observed.PodRunning && r.joining.Has(r.index(pod))
			return awaitsStart && !restarting.Has(r.index(pod))
		})
		counts.Pending = max(counts.Desired-counts.Active-r.countEnded()-counts.Restarting-counts.Scheduled, 0)
	case d.status.Outcome == nil && !d.isPaused() && r.replacing.Len() > 0:
		// The job is between the two attempts of a restart.
		counts.Restarting, counts.Succeeded, counts.Failed = max(r.replacing.Len()-counts.Active, 0), 0, 0
	}
}

// countFailedAtEnd counts the failed pods of a job that is ending. The ledger has only those that got the blame, and
// not the peers that failed with them. A pod that was deleted while it ran has been stopped, and has not failed.
func (r *role) countFailedAtEnd() int32 {
	failed := r.failed.Clone()
	for _, pod := range r.pods {
		if pod.State == observed.PodFailed && r.matters(pod) && (pod.Stop == nil || !pod.Deleting) {
			failed.Add(r.index(pod))
		}
	}
	return failed.Len()
}

// isRunning reports whether enough of the training pods have started. It goes by the counts in the status.
func isRunning(v *view) bool {
	return v.attemptIsLive() && v.attemptHadPods() && !v.anyRole(func(r *role) bool {
		return r.Training() && !runsAfterTraining(v, r) && r.status.Active+r.countEnded() < v.minPods(r)
	})
}

// runsAfterTraining reports whether a role gets no pods until another training role has completed.
func runsAfterTraining(v *view, r *role) bool {
	dependency, status := v.unmetDependency(r)
	return dependency != nil && dependency.Training() && status == jobset.DependencyComplete
}

// StartsWithDownload reports whether a job's download has begun, its training pods have yet to start, and nothing is
// wrong. Such a job counts as ready for Kueue. Its waitForPodsReady.timeout runs from the admission, so a long download
// would use that up, and its recoveryTimeout is not meant to cover the first pull of the training image.
func StartsWithDownload(p *plan.Plan, status *api.TrainJobStatus) bool {
	starting := status.Attempt.State == api.AttemptLive && (status.Phase == api.PhasePending || status.Phase == api.PhaseCreating)
	return starting && !needsAttention.Has(status.Reason) && slices.ContainsFunc(status.Roles, func(counts api.RoleStatus) bool {
		role := p.Role(counts.Name)
		return role != nil && !role.Training() && counts.Active+counts.Succeeded > 0
	})
}

// podsReady doesn't wait for the roles that wait for a download, also when that is repeated in a restart.
func podsReady(v *view) bool {
	// Kueue would evict pods that are finishing, once they had been unready for its recoveryTimeout.
	if StartsWithDownload(v.Plan, v.status) || v.status.Attempt.FinishingSince != nil {
		return true
	}
	initializing := v.anyRole(func(r *role) bool { return !r.Training() && r.succeeded.Len() < r.status.Desired })
	return v.attemptIsLive() && v.attemptHadPods() && !v.anyRole(func(r *role) bool {
		dependency, _ := v.unmetDependency(r)
		startsLater := initializing && dependency != nil || runsAfterTraining(v, r)
		return !startsLater && r.countPods(isReady)+r.countEnded() < v.minPods(r)
	})
}

// setPhaseConditions sets the conditions that go with the new phase. Others stay as they are.
func setPhaseConditions(d *draft) {
	v, status := d.view, d.status
	set := func(kind string, value metav1.ConditionStatus, why explain.Why) {
		d.setCondition(kind, value, explain.Why{Reason: cmp.Or(why.Reason, "Unknown"), Message: clip(why.Message)})
	}
	exists := func(kind string) bool { return meta.FindStatusCondition(status.Conditions, kind) != nil }
	whyPhase := explain.Why{Reason: status.Reason, Message: status.Message}

	if status.Phase == api.PhaseSuspended {
		set(api.ConditionSuspended, metav1.ConditionTrue, whyPhase)
	} else if meta.IsStatusConditionTrue(status.Conditions, api.ConditionSuspended) {
		set(api.ConditionSuspended, metav1.ConditionFalse, resumed)
	}
	if value, why := admission(v); value != "" && (!status.Phase.Final() || exists(api.ConditionAdmitted)) {
		set(api.ConditionAdmitted, value, why)
	}
	if isRunning(v) {
		set(api.ConditionRunning, metav1.ConditionTrue, explain.Because(reasonRunning, "The training pods have started"))
	} else if exists(api.ConditionRunning) {
		set(api.ConditionRunning, metav1.ConditionFalse, explain.Why{Reason: string(status.Phase)})
	}
	if !isRunning(v) && meta.IsStatusConditionTrue(status.Conditions, api.ConditionStalled) {
		set(api.ConditionStalled, metav1.ConditionFalse, explain.Why{Reason: string(status.Phase)})
	}
	if limit := scalingLimit(v); limit.Reason != "" {
		set(api.ConditionScalingLimited, metav1.ConditionTrue, limit)
	} else if exists(api.ConditionScalingLimited) {
		set(api.ConditionScalingLimited, metav1.ConditionFalse, explain.Why{Reason: "NotLimited"})
	}
	if status.Phase == api.PhaseSucceeded {
		set(api.ConditionComplete, metav1.ConditionTrue, whyPhase)
	} else if status.Phase.Final() {
		set(api.ConditionFailed, metav1.ConditionTrue, whyPhase)
	}
}

var resumed = explain.Because("Resumed", "The job is no longer suspended")

func scalingLimit(v *view) explain.Why {
	if v.Plan.Sized == nil || len(v.Plan.Faults) > 0 || v.status.Outcome != nil {
		return explain.Why{}
	}
	return v.plugins.Limit(v.sizing())
}

// admission is the condition Admitted: the view of the queue and the gang scheduler. No value leaves it as it is.
func admission(v *view) (metav1.ConditionStatus, explain.Why) {
	isUnplaced := func(r *role) bool {
		dependency, _ := v.unmetDependency(r)
		return r.Training() && (dependency == nil || !dependency.Training()) && r.countPods(isScheduled)+r.countEnded() < v.minPods(r)
	}
	switch {
	case v.status.Phase.Final():
		return metav1.ConditionFalse, explain.Because("Finished", "The job has ended and asks for no capacity")
	case v.status.Outcome != nil:
	case ptr.Deref(v.Plan.Job.Spec.Suspend, false):
		return metav1.ConditionFalse, explain.Because("Suspended", "The job asks for no capacity while it is suspended")
	case v.Queue != nil && !v.Queue.Admitted:
		return metav1.ConditionFalse, v.Queue.Why
	case v.Plan.Gang != "" && (!v.attemptIsLive() || v.anyRole(isUnplaced)):
		return metav1.ConditionFalse, explain.Because("WaitingForGang", "%s has not placed the whole gang. %s", v.Plan.Gang, v.status.Message)
	case v.Queue != nil:
		return metav1.ConditionTrue, v.Queue.Why
	case v.Plan.Gang != "":
		return metav1.ConditionTrue, explain.Because("GangScheduled", "%s has placed the whole gang", v.Plan.Gang)
	case v.attemptIsLive():
		return metav1.ConditionTrue, explain.Because("NoQueue", "The job is in no queue and no gang")
	}
	return "", explain.Why{}
}

// phaseEvents tells of a new phase, and of a new reason to be stuck. Phases that a job only passes through get no event,
// and nor does the one that it was created in.
func phaseEvents(before, after *api.TrainJobStatus) (events []explain.Event) {
	if meta.IsStatusConditionTrue(before.Conditions, api.ConditionSuspended) && after.Phase != api.PhaseSuspended && after.Outcome == nil {
		events = append(events, explain.Event{Reason: resumed.Reason, Message: resumed.Message})
	}
	switch {
	case after.Phase.Final():
		events = append(events, explain.Event{Warning: after.Phase != api.PhaseSucceeded, Reason: string(after.Phase), Message: after.Message})
	case after.Reason != before.Reason && needsAttention.Has(after.Reason):
		events = append(events, explain.Event{Warning: true, Reason: after.Reason, Message: after.Message})
	case after.Phase == before.Phase || before.Phase == "":
	case after.Phase == api.PhaseRunning || after.Phase == api.PhaseSuspended || after.Phase == api.PhaseQueued:
		events = append(events, explain.Event{Reason: string(after.Phase), Message: after.Message})
	}
	return events
}
