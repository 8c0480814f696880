package autoscaler

import (
	"cmp"
	"slices"
	"time"
)

// decide turns the planned sizes into resizes.
func (p *planner) decide() {
	for _, j := range p.jobs {
		if j.grew && j.unbound > 0 && !j.Unschedulable && !p.reached(j.resized.Add(growthPatience)) {
			p.lanes.enter(j.shape)
		}
	}
	bulkiestFirst := func(a, b *job) int {
		return cmp.Or(cmp.Compare(b.shape.bulk, a.shape.bulk), cmp.Compare(a.fulfilmentAt(a.Size), b.fulfilmentAt(b.Size)), a.rank-b.rank)
	}
	for _, j := range slices.SortedFunc(slices.Values(p.jobs), bulkiestFirst) {
		size, why := j.kept, j.why
		if size == j.Size {
			size, why = p.growNow(j), "the cluster has room for it"
		}
		if size != j.Size {
			p.Resizes = append(p.Resizes, Resize{Job: j.Key, Size: size, Why: why})
			j.noteResize(size, p.now)
		}
		p.Memory.jobs[j.UID] = j.history
	}
	slices.SortFunc(p.Resizes, func(a, b Resize) int { return compareKeys(a.Job, b.Job) })
	// A job that is between two attempts will be back.
	for uid, h := range p.past.jobs {
		if _, known := p.Memory.jobs[uid]; !known && p.now.Before(h.growAfter) {
			p.Memory.jobs[uid] = h
		}
	}
}

// growNow returns the size that a job can have with the room that is free already.
func (p *planner) growNow(j *job) int32 {
	waitingSince, queuedSince := j.waitingSince, j.queuedSince
	j.waitingSince, j.queuedSince = time.Time{}, time.Time{}
	if j.size == j.Size || !p.mayGrow(j) {
		return j.Size
	}
	planned := j.seats[j.Size-j.Min : j.size-j.Min]
	var seats []int
	for _, node := range planned {
		if p.present.fits(j.shape, node) {
			p.present.occupy(j.shape, node)
			seats = append(seats, node)
		}
	}
	seats = p.present.fill(j.shape, seats, len(planned))
	size := j.sizeWith(int(j.Size-j.Min) + len(seats))
	// Each resize pauses training, so for a while the job rather waits until all of its growth fits.
	if size < j.size {
		if j.waitingSince = cmp.Or(waitingSince, p.now); !p.reached(j.waitingSince.Add(growthPatience)) || size == j.Size {
			return j.Size
		}
	}
	if !p.lanes.enter(j.shape) {
		if j.queuedSince = cmp.Or(queuedSince, p.now); !p.reached(j.queuedSince.Add(growthPatience)) {
			return j.Size
		}
	}
	return size
}

// lanes lets pods of only one shape at a time be added to any node. Then they all fit, whichever nodes
// the scheduler picks. Left to race, small pods would be spread over the room that was meant for large ones.
type lanes struct {
	// taken is set for the nodes that some shape is being added to.
	taken []bool
	open  map[*shape]bool
}

// enter reports whether pods of the shape may be added now, and then keeps other shapes off its nodes.
func (l *lanes) enter(s *shape) bool {
	if open, known := l.open[s]; known {
		return open
	}
	if l.open[s] = !slices.ContainsFunc(s.nodes, func(node int) bool { return l.taken[node] }); l.open[s] {
		for _, node := range s.nodes {
			l.taken[node] = true
		}
	}
	return l.open[s]
}
