package lifecycle

import (
	"cmp"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/ptr"
	jobset "sigs.k8s.io/jobset/api/jobset/v1alpha2"

	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
)

// report writes the counts, the phase and the conditions.
func (d *decider) report() {
	status, before := &d.Status, &d.Plan.Job.Status
	status.ObservedGeneration = d.Plan.Job.Generation
	status.Nodes = 0
	for _, r := range d.roles {
		d.countPods(r)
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

	phase, why := d.phase()
	status.Phase, status.Reason, status.Message = phase, why.Reason, clip(why.Message)
	if d.running() && status.StartRunningTime == nil {
		status.StartRunningTime = d.timestamp()
		// The time limit starts now.
		d.verdict()
	}
	if phase.Final() {
		status.EndTime = d.timestamp()
	}
	d.PodsReady = d.podsReady()
	d.setConditions()
	d.announce(before)
}

func (d *decider) countPods(r *role) {
	status := r.status
	status.Ledger = api.Ledger{
		Seen: r.seen.String(), Succeeded: r.succeeded.String(), Failed: r.failed.String(), Replacing: r.replacing.String(),
		Job: r.job, Suspect: status.Ledger.Suspect,
	}
	if r.retired.Len() > 0 {
		status.Ledger.Retired = sets.List(r.retired)
	}
	status.Succeeded, status.Failed = r.succeeded.Len(), r.failed.Len()
	status.Active = r.count(func(pod *Pod) bool { return pod.State == PodRunning && !d.inOutage(pod) })
	status.Pending, status.Scheduled, status.Restarting = 0, 0, 0
	switch {
	case d.live():
		status.Restarting = r.replacing.Len()
		status.Scheduled = r.count(func(pod *Pod) bool { return pod.State == PodStarting && !r.replacing.Has(r.index(pod)) })
		status.Pending = max(status.Desired-status.Active-status.Succeeded-status.Failed-status.Restarting-status.Scheduled, 0)
	case d.Status.Outcome == nil && !d.held() && r.replacing.Len() > 0:
		status.Restarting, status.Succeeded, status.Failed = max(r.replacing.Len()-status.Active, 0), 0, 0
	}
}

// needed is how many of a role's pods must have started for the job to be running.
func (d *decider) needed(r *role) int32 {
	if r.regroups {
		return min(r.status.Desired, d.Plan.SizedPods(d.Status.Attempt.MinNodes))
	}
	return r.status.Desired
}

// expected reports whether a role should have pods by now. One that follows another's completion doesn't.
func (d *decider) expected(r *role) bool {
	awaited, state := d.awaited(r)
	return awaited == nil || !awaited.Training() || state != jobset.DependencyComplete
}

func (d *decider) running() bool {
	return d.live() && !d.untouched() && !slices.ContainsFunc(d.roles, func(r *role) bool {
		return r.Training() && d.expected(r) && r.status.Active+r.status.Succeeded+r.status.Failed < d.needed(r)
	})
}

// podsReady counts a job whose initializers are at work as ready, so that a queue doesn't evict it for
// a long download.
func (d *decider) podsReady() bool {
	if !d.live() || d.untouched() {
		return false
	}
	initializing := slices.ContainsFunc(d.roles, func(r *role) bool { return !r.Training() && r.succeeded.Len() < r.status.Desired })
	return !slices.ContainsFunc(d.roles, func(r *role) bool {
		if awaited, _ := d.awaited(r); initializing && awaited != nil || !d.expected(r) {
			return false
		}
		return r.count(func(pod *Pod) bool { return pod.Ready })+r.succeeded.Len()+r.failed.Len() < d.needed(r)
	})
}

func (d *decider) setConditions() {
	status := &d.Status
	why := Why{status.Reason, status.Message}
	switch {
	case status.Phase == api.PhaseSuspended:
		d.setCondition(api.ConditionSuspended, true, why)
	case meta.IsStatusConditionTrue(status.Conditions, api.ConditionSuspended):
		d.setCondition(api.ConditionSuspended, false, Why{"Resumed", "The job is no longer suspended"})
	}
	d.setAdmitted()
	if d.running() {
		d.setCondition(api.ConditionRunning, true, Why{ReasonRunning, "The training pods have started"})
	} else if meta.FindStatusCondition(status.Conditions, api.ConditionRunning) != nil {
		d.setCondition(api.ConditionRunning, false, Why{Reason: string(status.Phase)})
	}
	if limit := d.scalingLimit(); limit.Reason != "" {
		d.setCondition(api.ConditionScalingLimited, true, limit)
	} else if meta.FindStatusCondition(status.Conditions, api.ConditionScalingLimited) != nil {
		d.setCondition(api.ConditionScalingLimited, false, Why{Reason: "NotLimited"})
	}
	if status.Phase == api.PhaseSucceeded {
		d.setCondition(api.ConditionComplete, true, why)
	} else if status.Phase.Final() {
		d.setCondition(api.ConditionFailed, true, why)
	}
}

// setAdmitted reports the view of the queue and the gang scheduler, apart from the job's own outcome.
func (d *decider) setAdmitted() {
	unscheduled := slices.ContainsFunc(d.roles, func(r *role) bool {
		awaited, _ := d.awaited(r)
		scheduled := r.count(func(pod *Pod) bool { return pod.State >= PodStarting }) + r.succeeded.Len() + r.failed.Len()
		return r.Training() && (awaited == nil || !awaited.Training()) && scheduled < d.needed(r)
	})
	switch {
	case d.Status.Phase.Final() && meta.FindStatusCondition(d.Status.Conditions, api.ConditionAdmitted) == nil:
	case d.Status.Phase.Final():
		d.setCondition(api.ConditionAdmitted, false, Why{"Finished", "The job has ended and holds no capacity"})
	case d.Status.Outcome != nil:
	case ptr.Deref(d.Plan.Job.Spec.Suspend, false):
		d.setCondition(api.ConditionAdmitted, false, Why{"Suspended", "The job asks for no capacity while it is suspended"})
	case d.Queue != nil && !d.Queue.Admitted:
		d.setCondition(api.ConditionAdmitted, false, d.Queue.Why)
	case d.Plan.Gang != "" && (!d.live() || unscheduled):
		d.setCondition(api.ConditionAdmitted, false, Why{"WaitingForGang",
			fmt.Sprintf("%s has not placed the whole gang. %s", d.Plan.Gang, d.Status.Message)})
	case d.Queue != nil:
		d.setCondition(api.ConditionAdmitted, true, d.Queue.Why)
	case d.Plan.Gang != "":
		d.setCondition(api.ConditionAdmitted, true, Why{"GangScheduled", d.Plan.Gang + " has placed the whole gang"})
	case d.live():
		d.setCondition(api.ConditionAdmitted, true, Why{"NoQueue", "The job is in no queue and no gang"})
	}
}

func (d *decider) setCondition(kind string, holds bool, why Why) {
	status := metav1.ConditionFalse
	if holds {
		status = metav1.ConditionTrue
	}
	meta.SetStatusCondition(&d.Status.Conditions, metav1.Condition{
		Type: kind, Status: status, Reason: cmp.Or(why.Reason, "Unknown"), Message: clip(why.Message),
		ObservedGeneration: d.Plan.Job.Generation, LastTransitionTime: *d.timestamp(),
	})
}

// announce emits an event for a new phase, and for a new reason to be stuck. Phases that a job only
// passes through get none, and nor does the one that it was created in.
func (d *decider) announce(before *api.TrainJobStatus) {
	status := &d.Status
	if meta.IsStatusConditionTrue(before.Conditions, api.ConditionSuspended) && status.Phase != api.PhaseSuspended && status.Outcome == nil {
		d.emit(false, "Resumed", "The job is no longer suspended")
	}
	switch {
	case status.Phase.Final():
		d.emit(status.Phase != api.PhaseSucceeded, string(status.Phase), status.Message)
	case status.Reason != before.Reason && slices.Contains(troubles, status.Reason):
		d.emit(true, status.Reason, status.Message)
	case status.Phase == before.Phase || before.Phase == "":
	case status.Phase == api.PhaseRunning || status.Phase == api.PhaseSuspended || status.Phase == api.PhaseQueued:
		d.emit(false, string(status.Phase), status.Message)
	}
}
