package metrics

import (
	"slices"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/samber/lo"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
)

// The steps by which a job recovers, the cheapest first.
const stepInPlace, stepReplacePod, stepNewAttempt = "InPlace", "ReplacePod", "NewAttempt"

// recoveries times each job from a fault until it runs again. That spans several statuses, and may be over within the
// whole second that their timestamps can tell. So it is remembered, and its end is read from this process's clock.
type recoveries struct {
	*prometheus.HistogramVec
	underWay map[types.UID]*recovery
}

type recovery struct {
	began time.Time
	// before is the last status in which the job was not recovering.
	before *api.TrainJobStatus
}

func newRecoveries() *recoveries {
	seconds := prometheus.NewHistogramVec(prometheus.HistogramOpts{
		Name: "trainyard_job_recovery_seconds", Help: "Time from a fault until the job's programs had started again, by the costliest step that it took.",
		Buckets: slices.Concat([]float64{0.1, 0.25, 0.5}, buckets),
	}, []string{"step"})
	for _, step := range []string{stepInPlace, stepReplacePod, stepNewAttempt} {
		seconds.WithLabelValues(step)
	}
	return &recoveries{seconds, map[types.UID]*recovery{}}
}

// follow takes in a job's next status. Every replica does, so that a new leader knows when a recovery began.
func (rs *recoveries) follow(old, job *api.TrainJob, now time.Time, leading bool) {
	status, r := &job.Status, rs.underWay[job.UID]
	if r == nil && isRecovering(status) && !isRecovering(&old.Status) {
		r = &recovery{began: now, before: &old.Status}
		rs.underWay[job.UID] = r
	}
	if r == nil {
		return
	}
	r.moveBackToFault(status)
	switch {
	case status.Outcome != nil || status.Phase == api.PhaseSuspended || status.Phase == api.PhaseQueued:
		// What follows is the end of the job, or a wait that has another reason.
		rs.forget(job.UID)
	case !isRecovering(status) && meta.IsStatusConditionTrue(status.Conditions, api.ConditionRunning):
		rs.forget(job.UID)
		if leading {
			observe(rs.WithLabelValues(r.step(status)), now.Sub(r.began))
		}
	}
}

func (rs *recoveries) forget(job types.UID) { delete(rs.underWay, job) }

// isRecovering goes by the ledgers too, since a job stays Running while a role that it can do without restarts in place.
func isRecovering(status *api.TrainJobStatus) bool {
	return status.Phase == api.PhaseRestarting || slices.ContainsFunc(status.Roles, func(role api.RoleStatus) bool {
		return role.Ledger.Restart != nil && role.Ledger.Restart.Reason != api.RestartForResize
	})
}

// moveBackToFault sets the beginning to the latest moment at which the fault can have come. A failure's time has whole
// seconds, and taking it as it is would add up to a second to a restart that takes a tenth of one.
func (r *recovery) moveBackToFault(status *api.TrainJobStatus) {
	faults := append(r.failures(status), lo.FromPtr(status.Attempt.Suspect))
	for _, role := range status.Roles {
		faults = append(faults, lo.FromPtr(role.Ledger.Suspect))
		if restart := role.Ledger.Restart; restart != nil && restart.Reason != api.RestartForResize {
			r.began = lo.Earliest(r.began, restart.BeginTime.Time)
		}
	}
	// A node's clock may be behind, and the time before the job last began to run may belong to an earlier recovery.
	ranSince := turned(r.before, api.ConditionRunning, metav1.ConditionTrue)
	for _, fault := range faults {
		if !fault.Time.IsZero() {
			r.began = lo.Earliest(r.began, lo.Latest(fault.Time.Add(time.Second), ranSince))
		}
	}
}

// failures returns those that Trainyard has answered with a restart during this recovery.
func (r *recovery) failures(status *api.TrainJobStatus) []api.Failure {
	return lo.Filter(newFailures(r.before.Failures, status.Failures), func(failure api.Failure, _ int) bool {
		return isRestart(failure.Action) && failure.Action != api.ActionRestartWorkers
	})
}

// step is the costliest that the recovery has taken. A restart on request has no failure to tell it.
func (r *recovery) step(status *api.TrainJobStatus) string {
	failures := r.failures(status)
	switch {
	case status.Attempt.Number != r.before.Attempt.Number,
		slices.ContainsFunc(failures, func(f api.Failure) bool { return !f.InPlace && !f.PodReplaced }):
		return stepNewAttempt
	case slices.ContainsFunc(failures, func(f api.Failure) bool { return f.PodReplaced }):
		return stepReplacePod
	case len(failures) > 0 || status.Attempt.RestartsInPlace > r.before.Attempt.RestartsInPlace:
		return stepInPlace
	}
	return stepNewAttempt
}
