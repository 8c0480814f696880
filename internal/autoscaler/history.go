package autoscaler

import (
	"time"

	"k8s.io/apimachinery/pkg/types"
)

const (
	// coolDown is how long a job is left alone after a resize, unless a pod needs its room.
	coolDown = 10 * time.Second
	// longCoolDown takes its place where a resize is a restart, and after growth that was never scheduled.
	longCoolDown = time.Minute
	// A job flaps if it gives up growth within flapWindow cool-downs. Each flap in a row doubles the wait
	// before it grows again, at most maxDoublings times.
	flapWindow   = 6
	maxDoublings = 5

	// growthPatience is how long growth may make no progress before it is rolled back, and how long a
	// job's growth waits for stopping pods, or for its turn.
	growthPatience = 30 * time.Second
	// A pod that has had room for podPatience is held by something else, such as a volume. It is ignored
	// for podRespite, and then given another chance.
	podPatience = time.Minute
	podRespite  = 10 * time.Minute
)

// Memory is what one plan tells the next. The zero value is a fresh start, which costs only the cool-downs.
type Memory struct {
	jobs map[types.UID]history
	// pods holds since when a waiting pod has had room.
	pods map[types.UID]time.Time
}

// history is what is remembered of a job.
type history struct {
	resized, growAfter time.Time
	// grew is set if the last resize was upwards.
	grew  bool
	flaps int
	// stalledSince is when the number of added pods that have no node became stalledPods.
	stalledSince time.Time
	stalledPods  int
	// waitingSince is when its growth began to wait for stopping pods, and queuedSince for other jobs' growth.
	waitingSince, queuedSince time.Time
}

func (j *job) coolDown() time.Duration {
	if j.Restarts || j.rolledBack {
		return longCoolDown
	}
	return coolDown
}

func (j *job) noteResize(size int32, now time.Time) {
	wait, grows := j.coolDown(), size > j.Size
	if !grows {
		switch {
		case !j.grew:
		case j.rolledBack || now.Sub(j.resized) < flapWindow*wait:
			j.flaps = min(j.flaps+1, maxDoublings)
		default:
			j.flaps = 0
		}
		wait <<= j.flaps
	}
	growAfter := now.Add(wait)
	if j.growAfter.After(growAfter) {
		growAfter = j.growAfter
	}
	j.history = history{resized: now, growAfter: growAfter, grew: grows, flaps: j.flaps}
}

// steady reports whether the job has just the pods that its size calls for.
func (j *job) steady() bool { return j.unbound == 0 && !j.Stopping && j.kept == j.Size }

// mayGrow reports whether the job may grow in this plan.
func (p *planner) mayGrow(j *job) bool { return j.steady() && p.reached(j.growAfter) }

// competes reports whether the job gets its share of free room. One that may soon grow does: given to
// another job meanwhile, the room would only have to be taken back.
func (p *planner) competes(j *job) bool {
	if j.rolledBack || !p.reached(j.growAfter.Add(-coolDown)) {
		return false
	}
	return j.steady() || j.kept < j.Size || !p.reached(j.resized.Add(growthPatience))
}

// ignores reports whether a waiting pod has failed to use the room that it was given.
func (p *planner) ignores(pod *Pod) bool {
	since, known := p.past.pods[pod.UID]
	if !known || !p.reached(since.Add(podPatience)) {
		return false
	}
	if !p.reached(since.Add(podPatience + podRespite)) {
		p.Memory.pods[pod.UID] = since
		return true
	}
	return false
}

// noteRoom notes that a waiting pod could be scheduled now, as far as a plan can tell.
func (p *planner) noteRoom(pod *Pod) {
	since, known := p.past.pods[pod.UID]
	if !known || p.now.Sub(since) >= podPatience {
		since = p.now
	}
	p.Memory.pods[pod.UID] = since
	p.reached(since.Add(podPatience))
}
