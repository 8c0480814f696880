package lifecycle

import (
	"slices"
	"time"

	"k8s.io/utils/ptr"

	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
)

// Judge gives the terminal condition of a job.
type Judge func(Progress) Verdict

// Progress is how far a job has come.
type Progress struct {
	// Roles is empty unless an attempt is live.
	Roles map[string]Tally
	// Active is false while the job is suspended or queued, when its clocks stand still.
	Active bool
	HasRun bool
	// SinceStart and SinceFirstRun leave out the time that the job wasn't active.
	SinceStart, SinceFirstRun, SinceResume time.Duration
	// Waiting is what the job last said that it waits for.
	Waiting string
}

// Tally counts a role's pods.
type Tally struct {
	Desired, Running  int32
	Succeeded, Failed Indexes
	// Unfinished counts the pods that were let start, and have neither succeeded nor failed for good.
	// Those that came too late to join a role that regroups are not among them.
	Unfinished int32
	// Regroups means that the role's launcher carries on as pods come and go.
	Regroups bool
	// Unreachable means that the role waits for one that has failed, and will never start.
	Unreachable bool
}

// Verdict is a Judge's answer. The zero value lets the job go on.
type Verdict struct {
	Outcome *api.Outcome
	// FailPolicyMet ends the job in the phase that follows from the latest fault's cause.
	FailPolicyMet bool
	// RecheckAfter is when time alone would change the verdict. Zero is never.
	RecheckAfter time.Duration
}

// Ends reports whether the job is over.
func (v Verdict) Ends() bool { return v.Outcome != nil || v.FailPolicyMet }

// held reports whether the job may not have pods: it is suspended, or waits for its queue.
func (d *decider) held() bool {
	if d.suspended() {
		return true
	}
	// An attempt that runs is covered by the quota that it started on.
	running := d.Status.Attempt.MayHavePods() && d.Observed.JobSet != nil
	return d.Queue != nil && (!d.Queue.Admitted || d.Queue.Outdated && !running)
}

func (d *decider) suspended() bool {
	return ptr.Deref(d.Plan.Job.Spec.Suspend, false) || d.Queue != nil && d.Queue.Deactivated
}

// tick starts and stops the clock.
func (d *decider) tick() {
	clock := &d.Status.Clock
	switch {
	case d.Status.Outcome != nil:
	case d.held() && clock.ActiveSince != nil:
		progress := d.elapsed()
		*clock = api.Clock{
			PastActiveSeconds: int64(progress.SinceStart.Seconds()),
			PastRunSeconds:    int64(progress.SinceFirstRun.Seconds()),
		}
	case !d.held() && clock.ActiveSince == nil:
		clock.ActiveSince = d.timestamp()
		// Times have whole seconds, and underWay has to tell that the last attempt came before this moment.
		if attempt := &d.Status.Attempt; attempt.StartTime.Equal(clock.ActiveSince) {
			attempt.StartTime.Time = attempt.StartTime.Add(-time.Second)
		}
		if d.Status.StartTime == nil {
			d.Status.StartTime = d.timestamp()
		}
	}
}

func (d *decider) elapsed() Progress {
	clock, firstRun := d.Status.Clock, d.Status.StartRunningTime
	progress := Progress{
		Active:        clock.ActiveSince != nil,
		HasRun:        firstRun != nil,
		SinceStart:    time.Duration(clock.PastActiveSeconds) * time.Second,
		SinceFirstRun: time.Duration(clock.PastRunSeconds) * time.Second,
		Waiting:       d.Status.Message,
	}
	if progress.Active {
		progress.SinceResume = d.Now.Sub(clock.ActiveSince.Time)
		progress.SinceStart += progress.SinceResume
		if progress.HasRun {
			progress.SinceFirstRun += d.Now.Sub(latest(clock.ActiveSince.Time, firstRun.Time))
		}
	}
	return progress
}

func (d *decider) verdict() Verdict {
	progress := d.elapsed()
	if d.live() {
		progress.Roles = make(map[string]Tally, len(d.roles))
		for _, r := range d.roles {
			progress.Roles[r.Name] = d.tally(r)
		}
	}
	verdict := d.Judge(progress)
	d.recheck(verdict.RecheckAfter)
	return verdict
}

func (d *decider) tally(r *role) Tally {
	tally := Tally{Desired: r.status.Desired, Succeeded: r.succeeded, Failed: r.failed, Regroups: r.regroups}
	tally.Running = r.count(func(pod *Pod) bool { return pod.State == PodRunning && !d.lost(pod) })
	tally.Unfinished = r.unfinishedFrom(0)
	// The bound keeps an invalid template's cycle from mattering.
	for waiter, i := r, 0; waiter != nil && i < len(d.roles); i++ {
		waiter, _ = d.awaited(waiter)
		tally.Unreachable = tally.Unreachable || waiter != nil && waiter.failed.Len() > 0
	}
	return tally
}

// judge ends the job if it is over. It runs before faults are handled, so success comes before failure.
func (d *decider) judge() {
	if d.Status.Outcome != nil {
		return
	}
	verdict := d.verdict()
	switch set := d.jobSet(); {
	case verdict.Outcome != nil:
		d.end(*verdict.Outcome)
	case verdict.FailPolicyMet && len(d.Status.Failures) > 0:
		last := &d.Status.Failures[len(d.Status.Failures)-1]
		last.Action = api.ActionEndJob
		d.end(outcomeOf(*last, "the fail policy is met"))
	case verdict.FailPolicyMet:
		d.end(api.Outcome{Phase: api.PhaseFailed, Reason: "FailPolicyMet", Message: "The fail policy is met"})
	case set == nil || !d.live():
	case set.Failed && d.Plan.Ending.TemplateRestarts:
		d.recordTemplateFailure()
		d.end(api.Outcome{Phase: api.PhaseFailed, Reason: set.Reason, Message: "The JobSet failed under the runtime's own failurePolicy: " + set.Message})
	case set.Completed && (d.Plan.Ending.TemplateRestarts && len(d.falseSuccesses()) == 0 || d.untouched()):
		d.end(api.Outcome{Phase: api.PhaseSucceeded, Reason: set.Reason, Message: "The JobSet has completed"})
	}
}

// untouched reports whether no pod of the attempt has ever been seen.
func (d *decider) untouched() bool {
	return !slices.ContainsFunc(d.roles, func(r *role) bool { return r.seen.Len() > 0 || len(r.pods) > 0 })
}

// end decides the outcome. The phase follows when the pods have stopped.
func (d *decider) end(outcome api.Outcome) {
	d.stopAttempt()
	if suspect := d.Status.Attempt.Suspect; suspect != nil {
		d.Status.Attempt.Suspect = nil
		d.recordFailure(*suspect, api.ActionEndJob)
	}
	outcome.Message = clip(outcome.Message)
	d.Status.Outcome = &outcome
}
