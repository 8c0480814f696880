package autoscaler

import (
	"cmp"
	"slices"
	"time"
)

const (
	// maxEffort bounds the time that one plan spends on moving capacity between jobs. The next plan goes on
	// from there. Looking at a donor counts 1, and trying to do without one of its pods effortPerPod.
	maxEffort    = 1_000_000
	effortPerPod = 10
)

// shareFairly raises the target of the least fulfilled job, a step at a time. It uses free capacity, or else that
// of donors which stay more fulfilled than the job was. Each turn grows a job or drops it from the queue, and a job
// that has grown is no donor, so the loop ends.
func (s *simulation) shareFairly() {
	s.effort = 0
	type stepKind struct {
		class *podClass
		pods  int32
	}
	// What one job could not take from donors, a more fulfilled one can't either.
	refused := map[stepKind]bool{}
	var queue []*jobState
	for _, j := range s.jobs {
		if getsShare, changesAt := j.getsShare(s.now); j.target < j.Max {
			s.recheckAt(changesAt)
			if getsShare {
				queue = append(queue, j)
			}
		}
	}
	slices.SortFunc(queue, leastFulfilledFirst)
	for len(queue) > 0 {
		j := queue[0]
		mayGrow, changesAt := j.mayGrow(s.now)
		worthTrying := s.effort < maxEffort && !refused[stepKind{j.class, j.Step}]
		if worthTrying {
			s.recheckAt(changesAt)
		}
		useDonors := mayGrow && worthTrying
		grown, donorsShrank := s.growOneStep(j, useDonors)
		if useDonors && !grown {
			refused[stepKind{j.class, j.Step}] = true
		}
		queue = requeueFirst(queue, grown && j.target < j.Max, leastFulfilledFirst)
		if donorsShrank {
			slices.SortFunc(queue, leastFulfilledFirst)
			s.effort += len(queue)
		}
	}
}

// growOneStep raises a job's target by one step if that fits. With useDonors, it shrinks other jobs as far as it has to.
func (s *simulation) growOneStep(j *jobState, useDonors bool) (grown, donorsShrank bool) {
	var donors []*jobState
	if useDonors && s.freeSoon.fitsMaxLoad(j.class, j.Step) {
		donors = s.donorsIn(j.class.pool)
	} else if useDonors {
		// Headroom below MaxLoad can come from any node.
		donors = s.jobs
	}
	var taken []int
	withinMaxLoad := func() bool { return s.freeSoon.fitsMaxLoad(j.class, j.Step-int32(len(taken))) }
	cuts, grown := s.cutUntil(donors, j.fulfilmentAt(j.target), func() bool {
		if withinMaxLoad() {
			taken = s.freeSoon.place(j.class, taken, int(j.Step))
		}
		return len(taken) == int(j.Step)
	})
	if grown && len(cuts) > 0 {
		cuts = s.undoNeedlessCuts(cuts, taken, withinMaxLoad)
		// Skipping a donor that is cooling down would take too much from the others, so the job waits for it.
		if i := slices.IndexFunc(cuts, func(c cut) bool { return c.kept == c.Size && s.now.Before(c.coolDownEnd()) }); i >= 0 {
			s.recheckAt(cuts[i].coolDownEnd())
			grown = false
		}
		slices.Reverse(cuts)
	}
	if !grown {
		// With nothing taken, every cut is needless.
		s.freeSoon.release(j.class, taken...)
		s.undoNeedlessCuts(cuts, nil, noLimit)
		return false, false
	}
	for _, c := range cuts {
		c.shrinkTo(c.target, c.describe("job", j.Key)+" has less than its fair share")
	}
	j.placed = append(j.placed[:j.target-j.Min], taken...)
	j.target += j.Step
	return true, len(cuts) > 0
}

// chooseResizes turns the targets into resizes, and records the history. A job shrinks at once, but grows only
// into capacity that is free already.
func (s *simulation) chooseResizes() {
	// Growth that the scheduler has yet to place keeps the lock on its nodes.
	for _, j := range s.jobs {
		awaitsScheduler, deadline := j.grew && j.unbound > 0 && !j.Unschedulable, j.resizedAt.Add(growthTimeout)
		if awaitsScheduler && s.now.Before(deadline) {
			s.recheckAt(deadline)
			s.tryLockNodes(j.class)
		}
	}
	largestPodsFirst := func(a, b *jobState) int {
		return cmp.Or(cmp.Compare(b.class.dominantShare, a.class.dominantShare), cmp.Compare(a.fulfilmentAt(a.Size), b.fulfilmentAt(b.Size)), a.order-b.order)
	}
	for _, j := range slices.SortedFunc(slices.Values(s.jobs), largestPodsFirst) {
		size, why := j.kept, j.whyShrunk
		if size == j.Size {
			size, why = s.growNow(j), "the cluster has room for it"
		}
		s.History.jobs[j.UID] = j.jobHistory
		if size != j.Size {
			s.Resizes = append(s.Resizes, Resize{Job: j.Key, Size: size, Why: why})
			s.History.jobs[j.UID] = j.historyAfterResize(size, s.now)
		}
	}
	slices.SortFunc(s.Resizes, func(a, b Resize) int { return compareKeys(a.Job, b.Job) })
	// A job that is missing from this plan may be between two attempts, so its cool-down is kept.
	for uid, history := range s.past.jobs {
		if _, known := s.History.jobs[uid]; !known && s.now.Before(history.growAfter) {
			s.History.jobs[uid] = history
		}
	}
}

// growNow reserves capacity that is free already for a job's growth, and returns the size that the job can have now.
func (s *simulation) growNow(j *jobState) int32 {
	capacitySince, lockSince := cmp.Or(j.awaitsCapacitySince, s.now), cmp.Or(j.awaitsLockSince, s.now)
	j.awaitsCapacitySince, j.awaitsLockSince = time.Time{}, time.Time{}
	if j.target == j.Size {
		return j.Size
	}
	if mayGrow, changesAt := j.mayGrow(s.now); !mayGrow {
		s.recheckAt(changesAt)
		return j.Size
	}
	planned := j.placed[j.Size-j.Min : j.target-j.Min]
	var nodes []int
	for _, node := range planned {
		if s.freeNow.fits(j.class, node) {
			s.freeNow.reserve(j.class, node)
			nodes = append(nodes, node)
		}
	}
	nodes = s.freeNow.place(j.class, nodes, len(planned))
	size := j.sizeWith(int(j.Size-j.Min) + len(nodes))
	// Each resize pauses training, so for a while the job waits until all of its growth fits.
	if size < j.target {
		j.awaitsCapacitySince = capacitySince
		s.recheckAt(capacitySince.Add(growthTimeout))
		if s.now.Sub(capacitySince) < growthTimeout || size == j.Size {
			return j.Size
		}
	}
	if !s.tryLockNodes(j.class) {
		j.awaitsLockSince = lockSince
		s.recheckAt(lockSince.Add(growthTimeout))
		if s.now.Sub(lockSince) < growthTimeout {
			return j.Size
		}
	}
	return size
}

// tryLockNodes gives a class the sole right to add pods to its nodes in this plan, unless another class has one of them.
// Pods of one class all fit, whichever nodes the scheduler picks. If classes raced, small pods would be spread over
// the capacity that was meant for large ones.
func (s *simulation) tryLockNodes(class *podClass) bool {
	if !class.hasLock && !slices.ContainsFunc(class.nodes, func(node int) bool { return s.lockedNodes[node] }) {
		class.hasLock = true
		for _, node := range class.nodes {
			s.lockedNodes[node] = true
		}
	}
	return class.hasLock
}
