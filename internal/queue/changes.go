package queue

import (
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"github.com/trainyard-dev/trainyard/internal/explain"
	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
	"github.com/trainyard-dev/trainyard/pkg/lifecycle"
	"github.com/trainyard-dev/trainyard/pkg/plan"
)

// Changes is what to do to a job's Workloads, in the order of the fields.
type Changes struct {
	UpdateStatus, Update []*kueue.Workload
	// The Workloads in Delete need their finalizer removed too.
	RemoveFinalizer, Delete []*kueue.Workload
	Create                  []*kueue.Workload
	RecheckAfter            time.Duration
}

// Any reports whether there is something to write.
func (c Changes) Any() bool {
	return len(c.UpdateStatus)+len(c.Update)+len(c.RemoveFinalizer)+len(c.Delete)+len(c.Create) > 0
}

// Usage is what the job is doing with its quota, as of the status that has just been written.
type Usage struct {
	Status    *api.TrainJobStatus
	PodsReady bool
	// Nodes is how many nodes have pods, or could get pods without another write by Trainyard.
	Nodes int32
}

// Changes returns the changes to make to the job's Workloads. It releases quota only once the pods are gone.
func (s *State) Changes(usage Usage) Changes {
	changes := s.surplusChanges(usage)
	base, status := s.Base, usage.Status
	podsGone := !status.Attempt.MayHavePods()
	if podsGone {
		changes.Delete = append(changes.Delete, s.strays...)
	}
	switch {
	case base == nil:
		if s.Want != nil && podsGone && status.Outcome == nil && !s.isPrebuilt() {
			changes.Create = append(changes.Create, s.Want)
		}
	case s.isPrebuilt() && AwaitsCopy(base):
		changes.Update = append(changes.Update, adopted(base, s.Plan.Job))
	case status.Phase.Final() && !isTrue(base, kueue.WorkloadFinished):
		changes.UpdateStatus = append(changes.UpdateStatus, withFinished(base, status, s.Now))
	case status.Phase.Final():
		if len(base.Finalizers) > 0 {
			changes.RemoveFinalizer = append(changes.RemoveFinalizer, base)
		}
	case podsGone && s.shouldDeleteBase():
		changes.Delete = append(changes.Delete, base)
	case podsGone && isBeingEvicted(base):
		changes.UpdateStatus = append(changes.UpdateStatus, withQuotaReleased(base, s.Now))
	case podsGone && s.isPrebuilt() && s.cannotUseBase() && Admitted(base):
		changes.UpdateStatus, changes.RecheckAfter = s.giveBack(status)
	case Admitted(base) && s.needsNewBooking(status):
		changes.Delete = append(changes.Delete, base)
	case Admitted(base):
		if status.Reason == explain.ReasonUnschedulable {
			changes.RecheckAfter = lifecycle.Sooner(changes.RecheckAfter, s.bookingEndsIn())
		}
		updated := withPodsReady(base, usage.PodsReady, s.Now)
		updated.Status.ReclaimablePods = append(updated.Status.ReclaimablePods, newlyReclaimable(s.Plan, status, base)...)
		if !equality.Semantic.DeepEqual(updated.Status, base.Status) {
			changes.UpdateStatus = append(changes.UpdateStatus, updated)
		}
	}
	return changes
}

// shouldDeleteBase reports whether the job can't use its base Workload. A deactivated Workload stays, because
// otherwise an edit of the job would undo what an administrator, or one of Kueue's limits, decided.
func (s *State) shouldDeleteBase() bool {
	if s.isPrebuilt() {
		// It is MultiKueue's to delete.
		return s.Base.DeletionTimestamp != nil
	}
	return isDeletedOrFinished(s.Base) || s.cannotUseBase() && isActive(s.Base)
}

func (s *State) cannotUseBase() bool {
	return ptr.Deref(s.Plan.Job.Spec.Suspend, false) || s.Obstacle.Reason != "" || s.baseIsOutdated()
}

// withFinished returns a copy of a Workload that says how the job ended.
func withFinished(workload *kueue.Workload, status *api.TrainJobStatus, now time.Time) *kueue.Workload {
	reason := kueue.WorkloadFinishedReasonFailed
	if status.Phase == api.PhaseSucceeded {
		reason = kueue.WorkloadFinishedReasonSucceeded
	}
	workload = workload.DeepCopy()
	setCondition(workload, kueue.WorkloadFinished, true, reason, status.Message, now)
	return workload
}

// withQuotaReleased returns a copy of an evicted Workload that has no quota reservation.
func withQuotaReleased(workload *kueue.Workload, now time.Time) *kueue.Workload {
	workload = workload.DeepCopy()
	status, evicted := &workload.Status, condition(workload, kueue.WorkloadEvicted)
	if admitted := condition(workload, kueue.WorkloadAdmitted); admitted.Status == metav1.ConditionTrue {
		ran := int32(now.Sub(admitted.LastTransitionTime.Time).Seconds())
		status.AccumulatedPastExecutionTimeSeconds = new(ptr.Deref(status.AccumulatedPastExecutionTimeSeconds, 0) + max(ran, 0))
		setCondition(workload, kueue.WorkloadAdmitted, false, "NoReservation", "The quota has been given back", now)
	}
	// After a preemption or a node's failure the Workload is requeued at once. Otherwise Kueue decides when.
	requeue := evicted.Reason == kueue.WorkloadEvictedByPreemption || evicted.Reason == kueue.WorkloadEvictedDueToNodeFailures
	setCondition(workload, kueue.WorkloadRequeued, requeue, evicted.Reason, evicted.Message, now)
	setCondition(workload, kueue.WorkloadQuotaReserved, false, "Pending", evicted.Message, now)
	setCondition(workload, kueue.WorkloadPodsReady, false, kueue.WorkloadWaitForStart, "The pods have been stopped", now)
	status.Admission, status.ReclaimablePods, status.ClusterName = nil, nil, nil
	return workload
}

// withPodsReady returns a copy of a Workload that says whether its pods are ready. The reason tells Kueue which
// of its timeouts applies. A missing condition means that the pods have yet to start.
func withPodsReady(workload *kueue.Workload, ready bool, now time.Time) *kueue.Workload {
	workload = workload.DeepCopy()
	switch {
	case ready == isTrue(workload, kueue.WorkloadPodsReady):
	case !ready:
		setCondition(workload, kueue.WorkloadPodsReady, false, kueue.WorkloadWaitForRecovery, "Some pods are not ready", now)
	case condition(workload, kueue.WorkloadPodsReady).Reason == kueue.WorkloadWaitForRecovery:
		setCondition(workload, kueue.WorkloadPodsReady, true, kueue.WorkloadRecovered, "The pods are ready again", now)
	default:
		setCondition(workload, kueue.WorkloadPodsReady, true, kueue.WorkloadStarted, "The pods are ready", now)
	}
	return workload
}

// newlyReclaimable returns the pods of finished roles that no restart policy could run again, unless the Workload
// lists them already. Kueue never returns their quota, so a restart that is forced all the same has to queue anew.
func newlyReclaimable(p *plan.Plan, status *api.TrainJobStatus, workload *kueue.Workload) (pods []kueue.ReclaimablePod) {
	if status.Attempt.State != api.AttemptLive || !p.ManagesRestarts {
		return nil
	}
	succeeded := func(role *plan.Role) bool {
		return slices.ContainsFunc(status.Roles, func(r api.RoleStatus) bool { return r.Name == role.Name && r.Desired > 0 && r.Succeeded == r.Desired })
	}
	mayRestartAll := slices.ContainsFunc(p.TrainingRoles(), func(role *plan.Role) bool {
		// Every policy but Never restarts after a disruption.
		restartsAll := role.Restart.OnDisruption && (role.Restart.Scope == api.ScopeAll || role.Regroups)
		return restartsAll && !succeeded(role)
	})
	finishedInitializers := p.AttemptOf(status).Finished
	for _, set := range workload.Spec.PodSets {
		role := p.Role(string(set.Name))
		listed := slices.ContainsFunc(workload.Status.ReclaimablePods, func(r kueue.ReclaimablePod) bool { return r.Name == set.Name })
		if role == nil || listed {
			continue
		}
		if slices.Contains(finishedInitializers, role.Name) || succeeded(role) && !mayRestartAll {
			pods = append(pods, kueue.ReclaimablePod{Name: set.Name, Count: set.Count})
		}
	}
	return pods
}

func setCondition(workload *kueue.Workload, conditionType string, value bool, reason, message string, now time.Time) {
	status := metav1.ConditionFalse
	if value {
		status = metav1.ConditionTrue
	}
	meta.SetStatusCondition(&workload.Status.Conditions, metav1.Condition{
		Type: conditionType, Status: status, Reason: reason, Message: message,
		ObservedGeneration: workload.Generation, LastTransitionTime: metav1.NewTime(now),
	})
}
