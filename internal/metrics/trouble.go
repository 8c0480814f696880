package metrics

import (
	"slices"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/types"

	"github.com/trainyard-dev/trainyard/internal/explain"
	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
)

const (
	disruptionWindow = time.Hour
	// sameDisruption is how close together failures count as one disruption. A drain or a preemption may take many pods of a job.
	sameDisruption = time.Minute
)

var (
	outageDesc = prometheus.NewDesc("trainyard_jobs_in_node_outage",
		"Jobs that wait because their nodes became unreachable together with most others. Only the leader reports it.", nil, nil)
	stalledDesc = prometheus.NewDesc("trainyard_jobs_stalled",
		"Jobs that have the condition Stalled. Only the leader reports it.", nil, nil)
	disruptionsDesc = prometheus.NewDesc("trainyard_most_disruptions",
		"The most disruptions that any one unfinished job has had in the last hour. Only the leader reports it.", nil, nil)
)

// troubles follows the unfinished jobs that are stuck, or that keep losing pods.
type troubles map[types.UID]*trouble

type trouble struct {
	inOutage, stalled bool
	// stoppingSince is when this replica first saw that the job isStopping, since the status doesn't record that.
	stoppingSince time.Time
	// wasActive means that the job had pods, and was not paused, in the last status that was seen.
	wasActive bool
	// disruptions outlast status.failures, whose five entries one drain can fill.
	disruptions []time.Time
}

func (all troubles) follow(job *api.TrainJob, now time.Time) {
	status := &job.Status
	if status.Phase.Final() {
		delete(all, job.UID)
		return
	}
	if all[job.UID] == nil {
		all[job.UID] = &trouble{}
	}
	t := all[job.UID]
	t.inOutage = status.Reason == explain.ReasonNodeOutage
	t.stalled = meta.IsStatusConditionTrue(status.Conditions, api.ConditionStalled)
	if !isStopping(status) {
		t.stoppingSince = time.Time{}
	} else if t.stoppingSince.IsZero() {
		t.stoppingSince = now
	}
	for _, failure := range status.Failures {
		if failure.Cause == api.CauseDisruption {
			t.addDisruption(failure.Time.Time)
		}
	}
	// An eviction from a queue is not among the failures.
	if t.wasActive && status.Phase == api.PhaseQueued {
		t.addDisruption(now)
	}
	t.wasActive = !isPaused(status) && status.Attempt.MayHavePods()
	t.dropOldDisruptions(now)
}

func isPaused(status *api.TrainJobStatus) bool {
	return status.Phase == api.PhaseSuspended || status.Phase == api.PhaseQueued
}

// isStopping reports whether the job waits for its pods to stop: at its end, for a suspension, or after an eviction from its queue.
func isStopping(status *api.TrainJobStatus) bool {
	return status.Phase == api.PhaseTerminating && status.Attempt.FinishingSince == nil || isPaused(status) && status.Attempt.State == api.AttemptStopping
}

func (t *trouble) addDisruption(at time.Time) {
	if len(t.disruptions) == 0 || at.Sub(t.disruptions[len(t.disruptions)-1]) >= sameDisruption {
		t.disruptions = append(t.disruptions, at)
	}
}

func (t *trouble) dropOldDisruptions(now time.Time) {
	t.disruptions = slices.DeleteFunc(t.disruptions, func(at time.Time) bool { return now.Sub(at) > disruptionWindow })
}

func (all troubles) collect(out chan<- prometheus.Metric, now time.Time) {
	var inOutage, stalled, disruptions int
	for _, t := range all {
		if t.inOutage {
			inOutage++
		}
		if t.stalled {
			stalled++
		}
		t.dropOldDisruptions(now)
		disruptions = max(disruptions, len(t.disruptions))
	}
	out <- prometheus.MustNewConstMetric(outageDesc, prometheus.GaugeValue, float64(inOutage))
	out <- prometheus.MustNewConstMetric(stalledDesc, prometheus.GaugeValue, float64(stalled))
	out <- prometheus.MustNewConstMetric(disruptionsDesc, prometheus.GaugeValue, float64(disruptions))
}
