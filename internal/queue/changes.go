package queue

import (
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
	"github.com/trainyard-dev/trainyard/pkg/plan"
)

// Changes is what to do to a job's Workloads, in the order of the fields.
type Changes struct {
	UpdateStatus, Update []*kueue.Workload
	// Free lose their finalizer. Delete lose it and are deleted.
	Free, Delete []*kueue.Workload
	Create       []*kueue.Workload
	RecheckAfter time.Duration
}

// Usage is what the job is doing with its quota, as of the status that has just been written.
type Usage struct {
	Status    *api.TrainJobStatus
	PodsReady bool
	// Nodes is how many nodes have pods, or could get them with no further word from Trainyard.
	Nodes int32
}

// Reconcile returns what a Workload's writer owes Kueue. Quota goes back only once its pods are gone.
func (s *State) Reconcile(usage Usage) Changes {
	var changes Changes
	s.reconcileSurplus(usage, &changes)
	base, idle := s.Base, !usage.Status.Attempt.MayHavePods()
	switch {
	case base == nil:
		if s.Want != nil && idle && usage.Status.Outcome == nil {
			changes.Create = append(changes.Create, s.Want)
		}
	case usage.Status.Phase.Final():
		s.finish(usage.Status, &changes)
	case idle && s.useless():
		changes.Delete = append(changes.Delete, base)
	case idle && reserved(base) && has(base, kueue.WorkloadEvicted):
		changes.UpdateStatus = append(changes.UpdateStatus, s.released())
	case Admitted(base):
		updated := s.withPodsReady(base, usage.PodsReady)
		s.reclaim(updated, usage.Status)
		if !equality.Semantic.DeepEqual(updated.Status, base.Status) {
			changes.UpdateStatus = append(changes.UpdateStatus, updated)
		}
	}
	return changes
}

// useless reports whether the base Workload has to go. A deactivated one stays, or an edit would undo
// what an administrator, or Kueue's own limits, decided.
func (s *State) useless() bool {
	base := s.Base
	if base.DeletionTimestamp != nil || has(base, kueue.WorkloadFinished) {
		return true
	}
	unwanted := ptr.Deref(s.Plan.Job.Spec.Suspend, false) || s.Obstacle.Reason != ""
	return active(base) && (unwanted || s.outdated())
}

func (s *State) finish(status *api.TrainJobStatus, changes *Changes) {
	if has(s.Base, kueue.WorkloadFinished) {
		if len(s.Base.Finalizers) > 0 {
			changes.Free = append(changes.Free, s.Base)
		}
		return
	}
	reason := kueue.WorkloadFinishedReasonFailed
	if status.Phase == api.PhaseSucceeded {
		reason = kueue.WorkloadFinishedReasonSucceeded
	}
	finished := s.Base.DeepCopy()
	s.set(finished, kueue.WorkloadFinished, true, reason, status.Message)
	changes.UpdateStatus = append(changes.UpdateStatus, finished)
}

// released returns the evicted base with its quota given back.
func (s *State) released() *kueue.Workload {
	workload := s.Base.DeepCopy()
	status, evicted := &workload.Status, condition(workload, kueue.WorkloadEvicted)
	if admitted := condition(workload, kueue.WorkloadAdmitted); admitted.Status == metav1.ConditionTrue {
		ran := int32(s.Now.Sub(admitted.LastTransitionTime.Time).Seconds())
		status.AccumulatedPastExecutionTimeSeconds = ptr.To(ptr.Deref(status.AccumulatedPastExecutionTimeSeconds, 0) + max(ran, 0))
		s.set(workload, kueue.WorkloadAdmitted, false, "NoReservation", "The quota has been given back")
	}
	// After any other eviction Kueue itself says when the Workload may queue again.
	atOnce := evicted.Reason == kueue.WorkloadEvictedByPreemption || evicted.Reason == kueue.WorkloadEvictedDueToNodeFailures
	s.set(workload, kueue.WorkloadRequeued, atOnce, evicted.Reason, evicted.Message)
	s.set(workload, kueue.WorkloadQuotaReserved, false, "Pending", evicted.Message)
	s.set(workload, kueue.WorkloadPodsReady, false, kueue.WorkloadWaitForStart, "The pods have been stopped")
	status.Admission, status.ReclaimablePods = nil, nil
	return workload
}

// withPodsReady returns a copy that says whether its pods are ready. The reason tells Kueue which of its
// timeouts applies. No condition at all means that they have yet to start.
func (s *State) withPodsReady(workload *kueue.Workload, ready bool) *kueue.Workload {
	workload = workload.DeepCopy()
	switch before := condition(workload, kueue.WorkloadPodsReady); {
	case ready == (before.Status == metav1.ConditionTrue):
	case !ready:
		s.set(workload, kueue.WorkloadPodsReady, false, kueue.WorkloadWaitForRecovery, "Some pods are not ready")
	case before.Reason == kueue.WorkloadWaitForRecovery:
		s.set(workload, kueue.WorkloadPodsReady, true, kueue.WorkloadRecovered, "The pods are ready again")
	default:
		s.set(workload, kueue.WorkloadPodsReady, true, kueue.WorkloadStarted, "The pods are ready")
	}
	return workload
}

// reclaim gives back the quota of roles that are done, where no restart policy could run them again.
// Kueue never returns it, so a restart that is forced all the same has to queue anew.
func (s *State) reclaim(workload *kueue.Workload, status *api.TrainJobStatus) {
	p := s.Plan
	if status.Attempt.State != api.AttemptLive || !p.ManagesRestarts {
		return
	}
	done := func(role *plan.Role) bool {
		return slices.ContainsFunc(status.Roles, func(r api.RoleStatus) bool { return r.Name == role.Name && r.Desired > 0 && r.Succeeded == r.Desired })
	}
	restartsAll := slices.ContainsFunc(p.Roles, func(role *plan.Role) bool {
		// Every policy but Never restarts after a disruption.
		return role.Pods > 0 && role.Training() && !done(role) && role.Restart.OnDisruption && (role.Restart.Scope == api.ScopeAll || role.Regroups)
	})
	downloaded := p.AttemptOf(status).Finished
	for _, set := range workload.Spec.PodSets {
		role := p.Role(string(set.Name))
		given := slices.ContainsFunc(workload.Status.ReclaimablePods, func(r kueue.ReclaimablePod) bool { return r.Name == set.Name })
		if role != nil && !given && (slices.Contains(downloaded, role.Name) || done(role) && !restartsAll) {
			workload.Status.ReclaimablePods = append(workload.Status.ReclaimablePods, kueue.ReclaimablePod{Name: set.Name, Count: set.Count})
		}
	}
}

func (s *State) set(workload *kueue.Workload, kind string, holds bool, reason, message string) {
	status := metav1.ConditionFalse
	if holds {
		status = metav1.ConditionTrue
	}
	meta.SetStatusCondition(&workload.Status.Conditions, metav1.Condition{
		Type: kind, Status: status, Reason: reason, Message: message,
		ObservedGeneration: workload.Generation, LastTransitionTime: metav1.NewTime(s.Now),
	})
}
