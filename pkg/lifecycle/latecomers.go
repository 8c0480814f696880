package lifecycle

import (
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
)

// When training ends in a role that regroups, a pod that was added a moment before waits for peers that have
// left, and then fails. Every other pod may be saving the model, so its end counts like any pod's. Nothing
// outside a pod shows whether it joined the last group, so only one that started late is taken not to have.
const (
	// groupStartSpread is how far apart pods may start and still join the same group.
	groupStartSpread = 10 * time.Second
	// joinTime is how long a pod that is added may take to join. One that started less than this before the first
	// pod finished gets as long again to finish too.
	joinTime = time.Minute
)

// findLatecomers takes the pods that never joined the last group out of the role's ledger, and retires those that are live.
func (d *decider) findLatecomers(r *role) {
	if !r.finishing() {
		return
	}
	first := r.firstFinished()
	r.latecomers = sets.New[types.UID]()
	for _, pod := range r.pods {
		if index := r.index(pod); pod.State != PodGated && !r.leaving(pod) && !r.ended(index) && d.isLatecomer(r, pod, first) {
			r.latecomers.Insert(pod.UID)
			r.seen.remove(index)
			r.replacing.remove(index)
			// The ledger remembers why the pod was deleted. By a later status it might pass for a disrupted member.
			if pod.MayRun && r.retired.Len() < maxRetired {
				r.retired.Insert(pod.UID)
			}
		}
	}
}

// firstFinished is nil if the pods that succeeded have been deleted.
func (r *role) firstFinished() (first *Pod) {
	for _, pod := range r.pods {
		if pod.State == PodSucceeded && r.succeeded.Has(r.index(pod)) && (first == nil || pod.Finished.Before(first.Finished)) {
			first = pod
		}
	}
	return first
}

// retireDeletedLatecomers is for an attempt that v0.1 started. That release deleted latecomers, and left them in the ledger.
func (r *role) retireDeletedLatecomers() {
	if !r.finishing() {
		return
	}
	r.seen = r.succeeded.clone()
	for _, pod := range r.pods {
		if pod.Deleting && !r.ended(r.index(pod)) {
			r.retired.Insert(pod.UID)
		}
	}
}

// isLatecomer judges a pod by the first that finished, which is nil if that has been deleted.
func (d *decider) isLatecomer(r *role, pod, first *Pod) bool {
	// No pod could have finished without this one, even if its kubelet has yet to report that it started.
	if r.HostsRendezvous && r.index(pod) == 0 {
		return false
	}
	if pod.Started.IsZero() {
		return pod.State < PodRunning || pod.Stop != nil && pod.Stop.Reason == reasonDeleted
	}
	// Pod 0 is never added later.
	if first == nil || first.Finished.IsZero() || r.index(pod) == 0 {
		return false
	}
	if pod.Started.After(first.Finished) {
		return true
	}
	// No group could form without it.
	if r.startedBy(pod.Started.Add(-time.Nanosecond)) < d.needed(r) {
		return false
	}
	groupStart := latest(first.Started, d.Status.Attempt.StartTime.Time).Add(groupStartSpread)
	if !pod.Started.After(groupStart) || pod.Started.Before(first.Finished.Add(-joinTime)) {
		return false
	}
	return pod.State == PodFailed || pod.Stop != nil || pod.Gone || d.reached(first.Finished.Add(joinTime))
}

// torchrun's pods wait five minutes for each other before they exit, also for one that has died, and then exit 0.
// The bounds allow for the time that it takes to notice a lost node, and for a slow save.
const (
	minExitBarrier = 4 * time.Minute
	maxExitBarrier = 15 * time.Minute
)

// restartUnfinishedGroups starts all pods again where the last group may have had a member that was lost before the
// first pod finished, and whose replacement came too late. Its failure has been counted already.
func (d *decider) restartUnfinishedGroups() {
	for _, r := range d.roles {
		if !d.live() || !r.finishing() || r.Complete != api.EndingAll || r.unfinishedFrom(0) > 0 {
			continue
		}
		finished := d.Now
		if first := r.firstFinished(); first != nil {
			finished = first.Finished
		}
		for _, failure := range d.Status.Failures {
			unreplaced := failure.Role == r.Name && failure.Action == api.ActionRestartPod && !r.ended(failure.Index) &&
				!failure.Time.Before(d.Status.Attempt.StartTime)
			waited := finished.Sub(failure.Time.Time)
			if unreplaced && (r.succeeded.Len() < d.needed(r) || minExitBarrier <= waited && waited <= maxExitBarrier) {
				d.emit(true, "GroupUnfinished", Describe(failure)+", and may have had a part of the result; "+
					"starting all pods again, which counts as no further restart")
				d.restartUncounted()
				return
			}
		}
	}
}

// unfinishedFrom counts the pods, from that index up, that were let start and have not ended.
func (r *role) unfinishedFrom(first int32) (count int32) {
	for index := range r.seen.all() {
		if index >= first && !r.ended(index) {
			count++
		}
	}
	return count
}
