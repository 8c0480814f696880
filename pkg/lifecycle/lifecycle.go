// Package lifecycle holds what a plugin is told about a job that runs, and what it can answer.
package lifecycle

import (
	"time"

	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
)

// Progress is how far a job has come.
type Progress struct {
	// Roles is empty unless an attempt is live.
	Roles map[string]Tally
	// Active is false while the job is suspended or queued, when its clocks stand still.
	Active bool
	HasRun bool
	// SinceStart and SinceFirstRun leave out the time that the job wasn't active.
	SinceStart, SinceFirstRun, SinceResume time.Duration
	// Waiting is the job's last status message.
	Waiting string
}

// Tally counts a role's pods.
type Tally struct {
	Desired, Running int32
	// Failed holds the pods that will not be restarted.
	Succeeded, Failed Indexes
	// Unfinished counts the pods that were allowed to start, and are in neither Succeeded nor Failed.
	// Those that came too late to join a role that regroups are not among them.
	Unfinished int32
	// Regroups means that the role's launcher carries on as pods come and go.
	Regroups bool
	// Unreachable means that the role depends on one that has failed, and will never start.
	Unreachable bool
}

// Verdict says whether a job is over. The zero value lets it go on.
type Verdict struct {
	// Outcome ends the job. A phase that is not final becomes Failed, and the reason is made one CamelCase word.
	Outcome *api.Outcome
	// FailPolicyMet ends the job in the phase that follows from the latest failure's cause.
	FailPolicyMet bool
	// RecheckAfter is when time alone would change the verdict. Zero is never.
	RecheckAfter time.Duration
}

// Ends reports whether the job is over.
func (v Verdict) Ends() bool { return v.Outcome != nil || v.FailPolicyMet }

// Sooner returns the shorter of two delays. A delay of zero or less means never.
func Sooner(delay, other time.Duration) time.Duration {
	if other > 0 && (delay <= 0 || other < delay) {
		return other
	}
	return delay
}

// Classification corrects what Trainyard has made of a process failure. A zero field changes nothing.
type Classification struct {
	// Cause decides which part of the restart policy applies. A failure of the cause Node doesn't count
	// against restart.limit, and new pods avoid a node that is blamed twice.
	Cause api.Cause
	// Reason is one CamelCase word for the status and the events. A process failure keeps OOMKilled, Evicted or Stalled.
	Reason string
	// Fatal means that no restart can help, whatever the restart policy says.
	Fatal bool
}
