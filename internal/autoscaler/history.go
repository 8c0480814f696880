package autoscaler

import (
	"time"

	"github.com/samber/lo"
	"k8s.io/apimachinery/pkg/types"
)

const (
	// shortCoolDown is how long a job is left alone after a resize, unless a pod needs its capacity.
	shortCoolDown = 10 * time.Second
	// longCoolDown takes its place where a resize is a restart, and after growth that was never scheduled.
	longCoolDown = time.Minute
	// A job flaps if it shrinks within flapWindow cool-downs of growing. Each flap in a row doubles the wait
	// before it grows again, at most maxDoublings times.
	flapWindow   = 6
	maxDoublings = 5
	// growthTimeout is how long added pods may get no node before they are rolled back. It is also the longest
	// that a job's growth waits for terminating pods, or for other jobs' growth.
	growthTimeout = 30 * time.Second
)

// History is what one plan tells the next. The zero value is a fresh start, which loses only the cool-downs.
type History struct {
	jobs map[types.UID]jobHistory
	// fitsSince holds since when there has been free capacity for each pending pod.
	fitsSince map[types.UID]time.Time
}

type jobHistory struct {
	resizedAt, growAfter time.Time
	// grew is set if the last resize was upwards.
	grew  bool
	flaps int
	// stalledPods of the job's pods have had no node since stalledSince.
	stalledSince time.Time
	stalledPods  int
	// These tell when its growth began to wait for terminating pods, and for tryLockNodes.
	awaitsCapacitySince, awaitsLockSince time.Time
}

func (j *jobState) coolDown() time.Duration {
	if j.Restarts || j.rolledBack {
		return longCoolDown
	}
	return shortCoolDown
}

func (j *jobState) coolDownEnd() time.Time { return j.resizedAt.Add(j.coolDown()) }

// historyAfterResize returns the job's history as it is once the job has been given a new size.
func (j *jobState) historyAfterResize(size int32, now time.Time) jobHistory {
	next, wait := jobHistory{resizedAt: now, grew: size > j.Size, flaps: j.flaps}, j.coolDown()
	if !next.grew {
		if j.grew && (j.rolledBack || now.Sub(j.resizedAt) < flapWindow*wait) {
			next.flaps = min(j.flaps+1, maxDoublings)
		} else if j.grew {
			next.flaps = 0
		}
		wait <<= next.flaps
	}
	next.growAfter = lo.Latest(now.Add(wait), j.growAfter)
	return next
}

// isSteady reports whether the job has just the pods that its size calls for.
func (j *jobState) isSteady() bool { return j.unbound == 0 && !j.Stopping && j.kept == j.Size }

// mayGrow reports whether the job may grow in this plan, and when time alone could change the answer.
func (j *jobState) mayGrow(now time.Time) (may bool, changesAt time.Time) {
	if !j.isSteady() {
		return false, time.Time{}
	}
	return !now.Before(j.growAfter), j.growAfter
}

// getsShare reports whether the job gets its share of free capacity, and when time alone could change the answer.
// A job that may soon grow does: capacity that went to another job meanwhile would only have to be taken back.
func (j *jobState) getsShare(now time.Time) (gets bool, changesAt time.Time) {
	from, until := j.growAfter.Add(-shortCoolDown), j.resizedAt.Add(growthTimeout)
	switch {
	case j.rolledBack:
		return false, time.Time{}
	case now.Before(from):
		return false, from
	case j.isSteady() || j.kept < j.Size:
		return true, time.Time{}
	}
	return now.Before(until), until
}
