package decision

import (
	"cmp"
	"time"

	"github.com/samber/lo"

	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
	"github.com/trainyard-dev/trainyard/pkg/lifecycle"
)

// updateClock stops status.clock while the job is paused, and starts it otherwise.
func updateClock(d *draft) {
	status, paused := d.status, d.isPaused()
	switch {
	case status.Outcome != nil:
	case paused && status.Clock.ActiveSince != nil:
		spent := timeSpent(status, d.Now)
		status.Clock = api.Clock{PastActiveSeconds: int64(spent.SinceStart.Seconds()), PastRunSeconds: int64(spent.SinceFirstRun.Seconds())}
	case !paused && status.Clock.ActiveSince == nil:
		status.Clock.ActiveSince = d.timestamp()
		status.StartTime = cmp.Or(status.StartTime, d.timestamp())
		// Times have whole seconds, and policy.BaseNodes has to tell that the last attempt began before this moment.
		if started := status.Attempt.StartTime; started.Equal(status.Clock.ActiveSince) {
			started.Time = started.Add(-time.Second)
		}
	}
}

// timeSpent returns the job's progress, less its roles.
func timeSpent(status *api.TrainJobStatus, now time.Time) lifecycle.Progress {
	clock, firstRun := status.Clock, status.StartRunningTime
	progress := lifecycle.Progress{
		Active:        clock.ActiveSince != nil,
		HasRun:        firstRun != nil,
		SinceStart:    time.Duration(clock.PastActiveSeconds) * time.Second,
		SinceFirstRun: time.Duration(clock.PastRunSeconds) * time.Second,
		Waiting:       status.Message,
	}
	if progress.Active {
		progress.SinceResume = now.Sub(clock.ActiveSince.Time)
		progress.SinceStart += progress.SinceResume
		if progress.HasRun {
			progress.SinceFirstRun += now.Sub(lo.Latest(clock.ActiveSince.Time, firstRun.Time))
		}
	}
	return progress
}
