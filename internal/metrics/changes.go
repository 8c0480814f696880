package metrics

import (
	"slices"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"github.com/samber/lo"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/trainyard-dev/trainyard/internal/cause"
	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
)

// The causes of a restart, beside those of a failure.
const (
	causeRequested = "Requested"
	// causeUnknown is for a restart that left no entry in status.failures: JobSet made it under the template's own
	// failurePolicy, or it was one of more than the five that the list holds.
	causeUnknown = "Unknown"
)

// buckets run from a second, which is as exact as status is, to a day.
var buckets = []float64{1, 2, 5, 10, 20, 30, 60, 120, 300, 600, 1200, 1800, 3600, 7200, 14400, 28800, 86400}

// changes counts what happens between one status of a job and the next.
type changes struct {
	*prometheus.Registry
	queued, firstRun            prometheus.Histogram
	restarts, resizes, finished *prometheus.CounterVec
}

func newChanges() *changes {
	registry := prometheus.NewRegistry()
	histogram := func(name, help string) prometheus.Histogram {
		return promauto.With(registry).NewHistogram(prometheus.HistogramOpts{Name: name, Help: help, Buckets: buckets})
	}
	counter := func(name, help, label string, values ...string) *prometheus.CounterVec {
		vector := promauto.With(registry).NewCounterVec(prometheus.CounterOpts{Name: name, Help: help}, []string{label})
		for _, value := range values {
			vector.WithLabelValues(value)
		}
		return vector
	}
	final := lo.FilterMap(phases, func(phase api.Phase, _ int) (string, bool) { return string(phase), phase.Final() })
	return &changes{
		Registry: registry,
		queued:   histogram("trainyard_job_queued_seconds", "Time that a job waited in its queue, for each admission."),
		firstRun: histogram("trainyard_job_first_run_seconds", "Time that a job took to run for the first time, apart from time queued or suspended."),
		restarts: counter("trainyard_job_restarts_total", "Restarts of every scope.", "cause",
			string(api.CauseProcess), string(api.CauseNode), string(api.CauseDisruption), causeRequested, causeUnknown),
		resizes:  counter("trainyard_job_resizes_total", "Changes of size of jobs that had started.", "direction", "up", "down"),
		finished: counter("trainyard_jobs_finished_total", "Jobs that reached each final phase.", "phase", final...),
	}
}

func (c *changes) count(old, job *api.TrainJob) {
	before, after := &old.Status, &job.Status
	c.countRestarts(before, after)

	active := after.Clock.ActiveSince
	if active != nil && before.Clock.ActiveSince == nil && after.Queue != "" {
		// A job that is admitted as it is resumed has not waited at all.
		since := active.Time
		if before.Phase != api.PhaseSuspended {
			since = waitingSince(old)
		}
		observe(c.queued, active.Sub(since))
	}
	if first := after.StartRunningTime; first != nil && before.StartRunningTime == nil && active != nil {
		observe(c.firstRun, time.Duration(after.Clock.PastActiveSeconds)*time.Second+first.Sub(active.Time))
	}
	// The size that a job takes when it is resumed or admitted is no resize.
	if before.Attempt.State == api.AttemptLive && active != nil && active.Equal(before.Clock.ActiveSince) {
		if after.DesiredNodes > before.DesiredNodes {
			c.resizes.WithLabelValues("up").Inc()
		} else if after.DesiredNodes < before.DesiredNodes {
			c.resizes.WithLabelValues("down").Inc()
		}
	}
	if after.Phase.Final() && !before.Phase.Final() {
		c.finished.WithLabelValues(string(after.Phase)).Inc()
	}
}

// observe allows for timestamps that come from different clocks.
func observe(histogram prometheus.Observer, duration time.Duration) {
	histogram.Observe(max(duration.Seconds(), 0))
}

// countRestarts takes the number from status.restarts, and the causes from what else has changed.
func (c *changes) countRestarts(before, after *api.TrainJobStatus) {
	restarts := int(after.Restarts - before.Restarts)
	if restarts <= 0 {
		return
	}
	var causes []string
	for _, failure := range newFailures(before.Failures, after.Failures) {
		if isRestart(failure.Action) {
			causes = append(causes, string(failure.Cause))
		}
	}
	if after.ObservedRestart != before.ObservedRestart {
		causes = append(causes, causeRequested)
	}
	for len(causes) < restarts {
		causes = append(causes, causeUnknown)
	}
	for _, label := range causes[:restarts] {
		c.restarts.WithLabelValues(label).Inc()
	}
}

func isRestart(action api.Action) bool {
	return slices.Contains([]api.Action{api.ActionRestartAll, api.ActionRestartReplica, api.ActionRestartPod, api.ActionRestartWorkers}, action)
}

// newFailures returns what was appended to a list whose oldest entries fall out.
func newFailures(before, after []api.Failure) []api.Failure {
	for kept := min(len(before), len(after)); kept > 0; kept-- {
		if slices.EqualFunc(before[len(before)-kept:], after[:kept], cause.Same) {
			return after[kept:]
		}
	}
	return after
}

// waitingSince is when a job that doesn't run began to wait: for its queue if it is Queued, and else for its pods.
func waitingSince(job *api.TrainJob) time.Time {
	since := lo.Latest(job.CreationTimestamp.Time, ptr.Deref(job.Status.Clock.ActiveSince, metav1.Time{}).Time,
		turned(&job.Status, api.ConditionRunning, metav1.ConditionFalse), turned(&job.Status, api.ConditionSuspended, metav1.ConditionFalse))
	if job.Status.Phase == api.PhaseQueued {
		// A gang that was never placed was never Admitted, though its queue let it make an attempt.
		return lo.Latest(since, turned(&job.Status, api.ConditionAdmitted, metav1.ConditionFalse), ptr.Deref(job.Status.Attempt.StartTime, metav1.Time{}).Time)
	}
	return since
}

// turned is when a condition took that status, or zero if it has another.
func turned(status *api.TrainJobStatus, kind string, to metav1.ConditionStatus) time.Time {
	condition, _ := lo.Find(status.Conditions, func(c metav1.Condition) bool { return c.Type == kind && c.Status == to })
	return condition.LastTransitionTime.Time
}
