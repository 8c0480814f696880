package autoscaler

import (
	"container/heap"
	"slices"
)

const (
	// maxEffort bounds the time that one plan spends on moving room between jobs. The next plan goes on
	// from there. Looking at a donor counts 1, and trying to do without one of its pods effortPerPod.
	maxEffort    = 1_000_000
	effortPerPod = 10
)

// share gives room to the least fulfilled job, a step at a time: free room, or else that of jobs which
// stay more fulfilled than it was. Each turn grows a job or drops it, and a job that has grown gives
// nothing up, so this ends.
func (p *planner) share() {
	p.effort = 0
	type want struct {
		shape *shape
		step  int32
	}
	// What one job could not take, a more fulfilled one can't either.
	refused := map[want]bool{}
	line := newLine(p.jobs, func(j *job) bool { return j.size < j.Max && p.competes(j) }, leastFulfilled)
	for line.Len() > 0 {
		j := line.first()
		var donors []*job
		takes := p.effort < maxEffort && !refused[want{j.shape, j.Step}] && p.mayGrow(j)
		if takes {
			// Room below MaxLoad can come from any node.
			if donors = p.jobs; p.future.withinLoad(j.shape, j.Step) {
				donors = p.tenants(j.shape.pool)
			}
		}
		grown, took := p.growStep(j, donors)
		if takes && !grown {
			refused[want{j.shape, j.Step}] = true
		}
		line.advance(grown && j.size < j.Max)
		if took {
			heap.Init(line)
			p.effort += line.Len()
		}
	}
}

// growStep plans one more step for a job, and reports whether it could, and whether donors had to shrink.
func (p *planner) growStep(j *job, donors []*job) (grown, took bool) {
	var seats []int
	withinLoad := func() bool { return p.future.withinLoad(j.shape, j.Step-int32(len(seats))) }
	cuts, grown := p.reclaim(donors, j.fulfilment(), func() bool {
		if withinLoad() {
			seats = p.future.fill(j.shape, seats, int(j.Step))
		}
		return len(seats) == int(j.Step)
	})
	if grown && len(cuts) > 0 {
		cuts = p.prune(cuts, seats, withinLoad)
		// Passing over a donor that is cooling down would take too much from the others, so this waits.
		grown = !slices.ContainsFunc(cuts, func(c cut) bool { return c.kept == c.Size && !p.reached(c.resized.Add(c.coolDown())) })
		slices.Reverse(cuts)
	}
	if !grown {
		p.future.release(j.shape, seats...)
		p.undo(cuts)
		return false, false
	}
	confirm(cuts, func(donor *job) string { return donor.describe("job", j.Key) + " has less than its fair share" })
	j.seats = append(j.seats[:j.size-j.Min], seats...)
	j.size += j.Step
	return true, len(cuts) > 0
}
