//go:build benchmark

package main

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/wait"

	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
)

const (
	// tick is the resolution of every measurement.
	tick = 100 * time.Millisecond
	// patience ends a run that is stuck.
	patience = 5 * time.Minute
)

// result is one run of an experiment.
type result struct {
	experiment
	elastic bool

	trainings []*training
	// servicePods are the service's pods by name, but for the firstPods, which ran from the start.
	servicePods map[string]*span
	firstPods   []string
	samples     []sample
}

// span is the time that something waited. to is zero while it still does.
type span struct{ from, to time.Time }

// training plays a job's program.
type training struct {
	name     string
	waited   span
	finished time.Time
	// done is the sum of its pods' training time.
	done        time.Duration
	size        int32
	resizes     int
	pausedUntil time.Time
}

// sample counts the running pods.
type sample struct {
	at      time.Duration
	service int
	jobs    []int
}

// observe shows the cluster to see at every tick, until that says it is done.
func (s *stage) observe(ctx context.Context, see func([]corev1.Pod, []api.TrainJob) (bool, error)) error {
	return wait.PollUntilContextTimeout(ctx, tick, patience, true, func(ctx context.Context) (bool, error) {
		var pods corev1.PodList
		var jobs api.TrainJobList
		if err := errors.Join(s.cache.List(ctx, &pods), s.cache.List(ctx, &jobs)); err != nil {
			return false, err
		}
		return see(pods.Items, jobs.Items)
	})
}

func running(pod *corev1.Pod) bool {
	return pod.Status.Phase == corev1.PodRunning && pod.DeletionTimestamp == nil
}

// countRunning counts by job. The service's pods are under "".
func countRunning(pods []corev1.Pod) map[string]int {
	counts := map[string]int{}
	for i := range pods {
		if running(&pods[i]) {
			counts[pods[i].Labels[api.JobNameLabel]]++
		}
	}
	return counts
}

// replay runs an experiment. The clock starts with the first job, when the service is already up.
func (s *stage) replay(ctx context.Context, r *result) error {
	if len(r.service) > 0 {
		if err := s.startService(ctx, r.service[0]); err != nil {
			return err
		}
		if err := s.observe(ctx, func(pods []corev1.Pod, _ []api.TrainJob) (bool, error) {
			return countRunning(pods)[""] == int(r.service[0]), nil
		}); err != nil {
			return fmt.Errorf("starting the service: %w", err)
		}
	}
	r.servicePods = map[string]*span{}
	start, phase := time.Now(), 0
	last := start
	if err := s.observe(ctx, func(pods []corev1.Pod, jobs []api.TrainJob) (bool, error) {
		now := time.Now()
		elapsed, counts := now.Sub(start), countRunning(pods)
		r.followService(pods, now)
		r.countResizes(jobs, now)
		var errs []error
		counted := sample{at: elapsed, service: counts[""], jobs: make([]int, r.jobs)}
		for i, t := range r.trainings {
			counted.jobs[i] = counts[t.name]
			if r.train(t, counts[t.name], now, now.Sub(last)) {
				errs = append(errs, s.remove(ctx, t.name))
			}
		}
		r.samples, last = append(r.samples, counted), now

		for n := len(r.trainings); n < r.jobs && elapsed >= time.Duration(n)*r.interval; n++ {
			r.trainings = append(r.trainings, &training{name: fmt.Sprintf("job-%02d", n), waited: span{from: time.Now()}})
			errs = append(errs, s.submit(ctx, r, r.trainings[n].name))
		}
		if len(r.service) == 0 {
			return len(r.trainings) == r.jobs && !slices.ContainsFunc(r.trainings, func(t *training) bool { return t.finished.IsZero() }), errors.Join(errs...)
		}
		if due := int(elapsed / r.hold); due > phase {
			if phase = due; phase < len(r.service) {
				errs = append(errs, s.scaleService(ctx, r.service[phase]))
			}
		}
		return phase >= len(r.service), errors.Join(errs...)
	}); err != nil {
		return err
	}
	// Whatever still waits has waited at least this long.
	for _, waited := range append(r.jobWaits(), slices.Collect(maps.Values(r.servicePods))...) {
		waited.end(last)
	}
	return s.clear(ctx)
}

func (s *span) end(now time.Time) {
	if s.to.IsZero() {
		s.to = now
	}
}

func (r *result) jobWaits() (waits []*span) {
	for _, t := range r.trainings {
		waits = append(waits, &t.waited)
	}
	return waits
}

// train advances a job, and reports whether that finished it. As in EDL, a fixed job too trains with the
// pods that it has, so it is not charged for those it still waits for.
func (r *result) train(t *training, pods int, now time.Time, elapsed time.Duration) bool {
	if !t.finished.IsZero() || pods < r.minNodes {
		return false
	}
	t.waited.end(now)
	if now.After(t.pausedUntil) {
		t.done += time.Duration(pods) * elapsed
	}
	if r.work > 0 && t.done >= r.work {
		t.finished = now
	}
	return !t.finished.IsZero()
}

func (r *result) countResizes(jobs []api.TrainJob, now time.Time) {
	for i := range jobs {
		t := r.trainings[slices.IndexFunc(r.trainings, func(t *training) bool { return t.name == jobs[i].Name })]
		size := jobs[i].Status.DesiredNodes
		if t.size > 0 && size != t.size {
			t.resizes, t.pausedUntil = t.resizes+1, now.Add(resizePause)
		}
		t.size = size
	}
}

func (r *result) followService(pods []corev1.Pod, now time.Time) {
	for i := range pods {
		pod := &pods[i]
		waited, known := r.servicePods[pod.Name]
		switch {
		case pod.Labels[api.JobNameLabel] != "":
		case len(r.samples) == 0:
			r.firstPods = append(r.firstPods, pod.Name)
		case !known && !slices.Contains(r.firstPods, pod.Name):
			r.servicePods[pod.Name] = &span{from: now}
		case known && running(pod):
			waited.end(now)
		}
	}
}
