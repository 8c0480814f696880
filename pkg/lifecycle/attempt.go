package lifecycle

import (
	"slices"
	"time"

	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
)

// stopAttempt marks a live attempt as stopping. From here on, nothing that its pods do is a fault.
func (d *decider) stopAttempt() {
	if !d.live() {
		return
	}
	attempt := &d.Status.Attempt
	attempt.State = api.AttemptStopping
	for _, r := range d.roles {
		if attempt.Suspect == nil {
			attempt.Suspect = r.status.Ledger.Suspect
		}
		r.status.Ledger.Suspect = nil
	}
}

// unbuilt reports whether the attempt is live but has nothing in the cluster yet.
func (d *decider) unbuilt() bool { return d.live() && d.jobSet() == nil && d.untouched() }

// hold stops the attempt of a job that may not run.
func (d *decider) hold() {
	if d.held() || d.unbuilt() && d.Blocked.Reason != "" {
		d.stopAttempt()
	}
}

// settle brings suspects and stopping attempts to their end.
func (d *decider) settle() {
	for _, r := range d.roles {
		d.settleRole(r)
	}
	attempt := &d.Status.Attempt
	if attempt.State != api.AttemptStopping {
		return
	}
	if suspect := attempt.Suspect; suspect != nil {
		for _, r := range d.roles {
			d.revise(suspect, r, func(*Pod) bool { return true })
		}
		if suspect.Cause == api.CauseProcess && slices.ContainsFunc(d.Observed.Pods, d.mayRevealCause) {
			return
		}
		attempt.Suspect = nil
		d.conclude(*suspect)
	}
	if !d.anyLive() && d.inert() {
		attempt.State = api.AttemptStopped
	}
}

func (d *decider) conclude(failure api.Failure) {
	why := d.whyNotRetried(failure)
	if why == "" {
		d.countRestart(failure, api.ActionRestartAll)
		d.markReplacing()
		return
	}
	d.role(failure.Role).failed.Add(failure.Index)
	d.recordFailure(failure, api.ActionEndJob)
	d.end(outcomeOf(failure, why))
}

func (d *decider) settleRole(r *role) {
	suspect := r.status.Ledger.Suspect
	if suspect == nil {
		return
	}
	d.revise(suspect, r, r.isRetired)
	if suspect.Cause == api.CauseProcess && slices.ContainsFunc(r.pods, func(pod *Pod) bool { return r.isRetired(pod) && d.mayRevealCause(pod) }) {
		return
	}
	r.status.Ledger.Suspect = nil
	if d.whyNotRetried(*suspect) == "" {
		d.countRestart(*suspect, api.ActionRestartReplica)
		return
	}
	// The cause turned out to be one that isn't retried, and by now the whole role has been stopped.
	r.failed, r.replacing = firstIndexes(r.status.Desired), Indexes{}
	d.recordFailure(*suspect, api.ActionContinue)
	d.judge()
}

func (d *decider) anyLive() bool {
	return slices.ContainsFunc(d.Observed.Pods, func(pod *Pod) bool { return pod.MayRun })
}

// keepsPods reports whether the attempt is stopped by suspending its JobSet, which leaves finished pods
// and their logs, and not by deleting it.
func (d *decider) keepsPods() bool {
	suspect, set := d.Status.Attempt.Suspect, d.jobSet()
	ending := d.Status.Outcome != nil || suspect != nil && d.whyNotRetried(*suspect) != ""
	if !ending || !d.Plan.Ending.KeepPods || set == nil || set.Deleting {
		return false
	}
	return set.Completed || set.Failed || set.Suspended || d.Status.Phase.Final() ||
		slices.ContainsFunc(d.Observed.Pods, func(pod *Pod) bool { return pod.State >= PodSucceeded && !pod.Deleting && !pod.Gone })
}

// inert reports whether nothing is left that could create another pod.
func (d *decider) inert() bool {
	if !d.keepsPods() {
		return d.Observed.JobSet == nil && len(d.Observed.Jobs) == 0
	}
	set := d.jobSet()
	idle := !slices.ContainsFunc(d.Observed.Jobs, func(job *Job) bool { return !job.CreatesNoPods })
	return d.allSucceeded() || idle && (set.Suspended || set.Completed || set.Failed)
}

func (d *decider) allSucceeded() bool {
	return !slices.ContainsFunc(d.roles, func(r *role) bool { return r.succeeded.Len() < r.status.Desired })
}

// backoff returns when the role that is longest in a crash loop may start again, if that is still to come.
func (d *decider) backoff(roles ...*role) (until time.Time, waiting bool) {
	for _, r := range roles {
		if notBefore := r.status.Budget.NotBefore; notBefore != nil {
			until = latest(until, notBefore.Time)
		}
	}
	return until, !until.IsZero() && !d.reached(until)
}

// start begins the next attempt when nothing stands in its way.
func (d *decider) start() {
	status := &d.Status
	if status.Outcome != nil || status.Attempt.MayHavePods() && !d.unbuilt() {
		return
	}
	if len(d.Plan.Faults) == 0 {
		d.size()
	}
	if d.held() {
		for _, r := range d.roles {
			r.clearLedger()
		}
	}
	if _, waiting := d.backoff(d.roles...); d.live() || d.held() || d.Blocked.Reason != "" || waiting || d.anyLive() {
		return
	}
	// This plan is the last attempt's. The next decision's has the edit.
	if d.PoliciesEdited {
		return
	}
	status.Attempt = api.AttemptStatus{Number: status.Attempt.Number + 1, State: api.AttemptLive, StartTime: d.timestamp()}
	d.size()
	for _, r := range d.roles {
		recovering := r.replacing.Len() > 0
		r.clearLedger()
		r.retired.Clear()
		if recovering {
			r.replacing = firstIndexes(r.status.Desired)
		}
	}
	d.sortChildren()
}

// size settles the sizes of an attempt that has not been built yet.
func (d *decider) size() {
	d.Status.DesiredNodes = d.wantedNodes()
	attempt := d.Plan.AttemptOf(&d.Status)
	for _, r := range d.roles {
		r.status.Desired = d.Plan.PodsIn(attempt, r.Role)
		r.replacing.truncate(r.status.Desired)
		r.regroups = r.Regroups
	}
	if !d.live() {
		return
	}
	d.recordAttemptPolicies()
	d.Status.Attempt.MinNodes, d.Status.Attempt.MaxNodes = 0, 0
	if sized := d.Plan.Sized; sized != nil && sized.Regroups {
		d.Status.Attempt.MinNodes, d.Status.Attempt.MaxNodes = d.Plan.Elastic.Min, d.Plan.Elastic.Max
	}
}
