package lifecycle

import (
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/utils/ptr"

	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
)

// shortestRendezvousTimeout is the least time that a launcher waits for its peers. A failure that comes no later is the program's own.
const shortestRendezvousTimeout = time.Minute

// gaveUpWaiting reports whether a pod failed after a long wait for peers that had not started, because they had
// no node or no image yet. Every launcher times out then, which is no fault of the program's.
func (d *decider) gaveUpWaiting(f fault) bool {
	ownReason := f.Reason == ReasonOOM || f.Reason == reasonEvicted || slices.Contains(f.role.Restart.FatalExitCodes, ptr.Deref(f.ExitCode, 0))
	waitedLong := f.StartTime != nil && f.Time.Sub(f.StartTime.Time) > shortestRendezvousTimeout
	wasRunning := meta.IsStatusConditionTrue(d.Status.Conditions, api.ConditionRunning)
	// Pods that restart one by one are taken not to need each other.
	independent := d.scope(f) == api.ScopePod && !f.role.regroups
	if f.Cause != api.CauseProcess || !f.role.Training() || ownReason || !waitedLong || wasRunning || independent {
		return false
	}
	return slices.ContainsFunc(d.roles, func(r *role) bool {
		// Nobody waits for a role that the job can do without, or for one that JobSet holds back.
		awaited, _ := d.awaited(r)
		isPeer := r == f.role || r.Training() && r.Fail != api.EndingNone && d.scope(f) == api.ScopeAll && awaited == nil
		return isPeer && r.startedBy(f.Time.Time) < d.needed(r)
	})
}

// startedBy counts the role's indexes that had started by that time.
func (r *role) startedBy(moment time.Time) int32 {
	var started Indexes
	for _, pod := range r.pods {
		if index := r.index(pod); !r.leaving(pod) && !r.ended(index) && !pod.Started.IsZero() && !pod.Started.After(moment) {
			started.Add(index)
		}
	}
	return started.Len() + r.succeeded.Len() + r.failed.Len()
}
