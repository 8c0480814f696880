package autoscaler

import (
	"container/heap"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"
)

// cut is one step that a job has given up. size is what that left it with.
type cut struct {
	*job
	size int32
}

// reclaim shrinks the most fulfilled of the donors, a step at a time, until there is enough room or none
// could stay above the floor. The cuts are on trial until they are confirmed or undone.
func (p *planner) reclaim(donors []*job, floor float64, enough func() bool) (cuts []cut, ok bool) {
	if enough() {
		return nil, true
	}
	canGive := func(j *job) bool { return j.size > j.Min && j.size <= j.kept && j.fulfilmentAt(j.size-j.Step) > floor }
	line := newLine(donors, canGive, mostFulfilled)
	p.effort += len(donors)
	for line.Len() > 0 {
		j := line.first()
		j.size -= j.Step
		p.future.release(j.shape, j.stepFrom(j.size)...)
		cuts = append(cuts, cut{j, j.size})
		p.effort += effortPerPod * int(j.Step)
		if enough() {
			return cuts, true
		}
		line.advance(canGive(j))
	}
	return cuts, false
}

// anyShare is a floor that lets a job go down to its minimum.
const anyShare = -1

// prune undoes the cuts that turned out not to help, and returns the rest. A cut helped if its pods no
// longer fit beside the newly taken seats, or if undoing it would break a limit that holds.
func (p *planner) prune(cuts []cut, taken []int, holds func() bool) (needed []cut) {
	contested := sets.New(taken...)
	for _, c := range slices.Backward(cuts) {
		// A job keeps its lowest indexes, so it can't have a step back without the one below.
		if c.job.size != c.size {
			needed = append(needed, c)
			continue
		}
		seats, fits := c.stepFrom(c.size), true
		for _, node := range seats {
			fits = fits && (!contested.Has(node) || p.future.fits(c.shape, node))
			p.future.occupy(c.shape, node)
		}
		if fits && holds() {
			c.job.size += c.Step
		} else {
			p.future.release(c.shape, seats...)
			needed = append(needed, c)
		}
	}
	return needed
}

func always() bool { return true }

func (p *planner) undo(cuts []cut) { p.prune(cuts, nil, always) }

// confirm makes cuts final. A job is told the first reason that it shrinks for.
func confirm(cuts []cut, why func(*job) string) {
	for _, c := range cuts {
		c.shrink(c.job.size, why)
	}
}

func (j *job) shrink(size int32, why func(*job) string) {
	if j.why == "" {
		j.why = why(j)
	}
	j.kept, j.size = size, size
}

// tenants returns the jobs that could give up room in a pool.
func (p *planner) tenants(pool *pool) []*job {
	if pool.tenants == nil {
		pool.tenants = []*job{}
		for _, j := range p.jobs {
			if slices.ContainsFunc(j.seats[:j.kept-j.Min], func(node int) bool { return node != nowhere && pool.allows[node] }) {
				pool.tenants = append(pool.tenants, j)
			}
		}
	}
	return pool.tenants
}

// line is a heap of jobs.
type line struct {
	jobs  []*job
	order func(a, b *job) int
}

func newLine(jobs []*job, include func(*job) bool, order func(a, b *job) int) *line {
	l := &line{order: order}
	for _, j := range jobs {
		if include(j) {
			l.jobs = append(l.jobs, j)
		}
	}
	heap.Init(l)
	return l
}

func (l *line) first() *job { return l.jobs[0] }

// advance moves the first job to its new place, or out of the line.
func (l *line) advance(stays bool) {
	if stays {
		heap.Fix(l, 0)
	} else {
		heap.Pop(l)
	}
}

func (l *line) Len() int           { return len(l.jobs) }
func (l *line) Less(a, b int) bool { return l.order(l.jobs[a], l.jobs[b]) < 0 }
func (l *line) Swap(a, b int)      { l.jobs[a], l.jobs[b] = l.jobs[b], l.jobs[a] }
func (l *line) Push(j any)         { l.jobs = append(l.jobs, j.(*job)) }

func (l *line) Pop() any {
	last := l.jobs[len(l.jobs)-1]
	l.jobs = l.jobs[:len(l.jobs)-1]
	return last
}
