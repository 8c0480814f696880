package decision

import (
	"time"

	"github.com/samber/lo"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/trainyard-dev/trainyard/internal/cause"
	"github.com/trainyard-dev/trainyard/internal/observed"
	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
)

// When training ends in a role that regroups, a pod that was added a moment before waits for peers that have left,
// and then fails. That is a latecomer, and its failure is ignored. Every other pod may be saving the model, so its end
// counts. Nothing outside a pod shows whether it joined the last group, so only one that started late is taken not to have.
const (
	// groupStartSpread is how far apart pods may start and still join the same group.
	groupStartSpread = 10 * time.Second
	// joinTime is how long a pod that is added may take to join. One that started less than this before the first
	// pod finished gets as long again to finish too.
	joinTime = time.Minute
)

// retireLatecomers takes the latecomers out of a role's ledger, and retires those that may run.
func retireLatecomers(d *draft, r *role) {
	if !r.isFinishing() {
		return
	}
	first := r.firstFinished()
	r.latecomers = sets.New[types.UID]()
	for _, pod := range r.pods {
		if pod.State == observed.PodGated || !r.matters(pod) || !isLatecomer(d.view, r, pod, first) {
			continue
		}
		r.latecomers.Insert(pod.UID)
		r.seen.Remove(r.index(pod))
		r.replacing.Remove(r.index(pod))
		// The ledger has to record why the pod is deleted, or a later status of it might pass for a member's disruption.
		if pod.MayRun && r.retired.Len() < maxRetired {
			r.retired.Insert(pod.UID)
		}
	}
}

// firstFinished returns the pod that succeeded first. It is nil if those that succeeded have been deleted.
func (r *role) firstFinished() (first *observed.Pod) {
	for _, pod := range r.pods {
		if pod.State == observed.PodSucceeded && r.succeeded.Has(r.index(pod)) && (first == nil || pod.Finished.Before(first.Finished)) {
			first = pod
		}
	}
	return first
}

// isLatecomer compares a pod with the role's firstFinished.
func isLatecomer(v *view, r *role, pod, first *observed.Pod) bool {
	switch {
	case r.joining.Has(r.index(pod)):
		return true
	case pod.AwaitsStart:
		// A restart in place has started it together with the others.
		return false
	case r.HostsRendezvous && r.index(pod) == 0:
		// No pod could have finished without this one, even if its kubelet has yet to report that it started.
		return false
	case pod.Started.IsZero():
		return pod.State < observed.PodRunning || pod.Stop != nil && pod.Stop.Reason == observed.ReasonDeleted
	case first == nil || first.Finished.IsZero():
		return false
	case r.index(pod) == 0:
		// Pod 0 is never added later.
		return false
	case pod.Started.After(first.Finished):
		return true
	case r.countStartedBy(pod.Started.Add(-time.Nanosecond)) < v.minPods(r):
		// No group could form without it.
		return false
	}
	groupStart := lo.Latest(first.Started, v.status.Attempt.StartTime.Time).Add(groupStartSpread)
	startedLate := pod.Started.After(groupStart) && !pod.Started.Before(first.Finished.Add(-joinTime))
	didNotFinish := pod.State == observed.PodFailed || pod.Stop != nil || pod.Gone || v.hasPassed(first.Finished.Add(joinTime))
	return startedLate && didNotFinish
}

// restartIncompleteGroup starts the pods again if a role has finished without one of its members. That counts as no further restart.
func restartIncompleteGroup(d *draft) {
	for _, r := range d.roles {
		if d.attemptIsLive() && r.isStopping(0) && r.restart.Scope != api.ScopePod && r.restart.Reason == api.RestartForFailure && r.succeeded.Len() > 0 {
			// It exited 0 before the order to stop reached it, perhaps only because its peer had gone.
			useNewPods(d, d.restartingWith(r))
		}
		if failure, found := unreplacedMember(d.view, r); found {
			d.warn("GroupUnfinished", cause.Describe(failure)+", and may have had a part of the result; "+
				"starting all pods again, which counts as no further restart")
			d.stopAttemptToRestart()
			return
		}
	}
}

// torchrun's pods wait five minutes for each other before they exit, also for one that has died, and then exit 0.
// The bounds allow for the time that it takes to notice a lost node, and for a slow save.
const (
	minExitBarrier = 4 * time.Minute
	maxExitBarrier = 15 * time.Minute
)

// unreplacedMember returns the failure of a pod that may have been in the last group, and whose replacement came too late.
func unreplacedMember(v *view, r *role) (api.Failure, bool) {
	if !v.attemptIsLive() || !r.isFinishing() || r.Complete != api.EndingAll || r.countUnfinished(0) > 0 || v.status.Attempt.RestartsInPlace > 0 {
		return api.Failure{}, false
	}
	finished := v.Now
	if first := r.firstFinished(); first != nil {
		finished = first.Finished
	}
	for _, failure := range v.status.Failures {
		ofThisAttempt := failure.Role == r.Name && !failure.Time.Before(v.status.Attempt.StartTime)
		unreplaced := failure.Action == api.ActionRestartPod && !r.hasEnded(failure.Index)
		waited := finished.Sub(failure.Time.Time)
		wasMember := r.succeeded.Len() < v.minPods(r) || minExitBarrier <= waited && waited <= maxExitBarrier
		if ofThisAttempt && unreplaced && wasMember {
			return failure, true
		}
	}
	return api.Failure{}, false
}
