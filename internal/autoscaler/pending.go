package autoscaler

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"
)

// group is waiting pods of one shape.
type group struct {
	shape *shape
	// pods are those still without a seat. Those that stand for a job's own have no UID.
	pods []*Pod
}

// groupWaiting returns the pods that come before any surplus: what jobs lack of their minimum, and then
// everyone else's.
func (p *planner) groupWaiting(pending []Pod, c *catalog) []*group {
	var groups []*group
	byShape := map[*shape]*group{}
	add := func(s *shape, pod *Pod) {
		if byShape[s] == nil {
			byShape[s] = &group{shape: s}
			groups = append(groups, byShape[s])
		}
		byShape[s].pods = append(byShape[s].pods, pod)
	}
	for _, j := range p.jobs {
		for range j.unbound - countUnbound(j.surplus()) {
			add(j.shape, &Pod{Key: j.Key, Unschedulable: j.Unschedulable})
		}
	}
	pending = slices.Clone(pending)
	slices.SortFunc(pending, func(a, b Pod) int {
		return cmp.Or(cmp.Compare(b.Priority, a.Priority), a.Created.Compare(b.Created), compareKeys(a.Key, b.Key))
	})
	for i := range pending {
		if pod := &pending[i]; !p.ignores(pod) {
			add(c.shape(pod.Shape), pod)
		}
	}
	return groups
}

// seat gives the group's pods what room there is, and returns the seats.
func (p *planner) seat(g *group) []int {
	seats := p.future.fill(g.shape, nil, len(g.pods))
	for i, node := range seats {
		if pod := g.pods[i]; pod.UID != "" && p.present.fits(g.shape, node) {
			p.noteRoom(pod)
		}
		p.present.occupy(g.shape, node)
		p.bare.occupy(g.shape, node)
	}
	g.pods = g.pods[len(seats):]
	return seats
}

// seatWaiting puts room by for the pods that the scheduler is about to place.
func (p *planner) seatWaiting() {
	for _, g := range p.waiting {
		p.seat(g)
	}
}

// seatGrowth does the same for surplus pods, and rolls back those that aren't going to get a node.
//
// A pod that is missing from the middle counts as the last: if the last one goes, it takes that seat.
func (p *planner) seatGrowth() {
	for _, j := range slices.SortedFunc(slices.Values(p.jobs), leastFulfilled) {
		bound := len(j.seats)
		if stalled := p.stalled(j); stalled > 0 {
			j.rolledBack = true
			j.shrink(j.sizeWith(len(j.surplus())-stalled), func(*job) string {
				return fmt.Sprintf("%d of its pods got no node in %v", stalled, growthPatience)
			})
		}
		j.seats = p.future.fill(j.shape, j.seats, int(j.size-j.Min))
		p.present.occupy(j.shape, j.seats[bound:]...)
		// Until the scheduler agrees that there is no room, it may just be packing better than this plan.
		if len(j.seats) < int(j.size-j.Min) && j.Unschedulable {
			j.shrink(j.sizeWith(len(j.seats)), func(*job) string { return "no node has room for some of its pods" })
		}
		for len(j.seats) < int(j.size-j.Min) {
			j.seats = append(j.seats, nowhere)
		}
		p.future.release(j.shape, j.seats[j.size-j.Min:]...)
	}
}

// sizeWith is the largest size that has at most so many surplus pods.
func (j *job) sizeWith(surplus int) int32 { return j.Min + int32(surplus)/j.Step*j.Step }

// stalled returns how many of the job's last pods have been without a node for too long.
func (p *planner) stalled(j *job) int {
	surplus, count := j.surplus(), 0
	for count < len(surplus) && surplus[len(surplus)-1-count] == "" {
		count++
	}
	// A job that has no pods at all is between two attempts, which may take any time.
	if count == 0 || j.Stopping || j.unbound == len(j.Nodes) && !j.Unschedulable {
		j.stalledSince, j.stalledPods = time.Time{}, 0
		return 0
	}
	if j.stalledPods != j.unbound {
		j.stalledSince, j.stalledPods = p.now, j.unbound
	}
	if !p.reached(j.stalledSince.Add(growthPatience)) {
		return 0
	}
	return count
}

// makeRoom shrinks jobs for the pods that can't be scheduled, as far as that lets them fit.
func (p *planner) makeRoom() {
	for _, g := range p.waiting {
		g.pods = slices.DeleteFunc(g.pods, func(pod *Pod) bool { return !pod.Unschedulable })
		if len(g.pods) == 0 || p.bare.find(g.shape) == nowhere {
			continue
		}
		first := g.pods[0]
		var seats []int
		cuts, _ := p.reclaim(p.tenants(g.shape.pool), anyShare, func() bool {
			seats = append(seats, p.seat(g)...)
			return len(g.pods) == 0 || p.bare.find(g.shape) == nowhere
		})
		confirm(p.prune(cuts, seats, always), func(j *job) string {
			if first.UID == "" {
				return j.describe("job", first.Key) + " needs the room to reach its minimum"
			}
			return j.describe("pod", first.Key) + " can't be scheduled, and needs the room"
		})
	}
}

// describe names something for the job's owner, who may have no right to see other namespaces.
func (j *job) describe(kind string, key types.NamespacedName) string {
	if key.Namespace != j.Key.Namespace {
		return "a " + kind + " in another namespace"
	}
	return kind + " " + key.Name
}

// shedLoad shrinks jobs until the cluster is within MaxLoad.
func (p *planner) shedLoad() {
	for r, name := range loadResources {
		within := func() bool { return p.future.headroom[r] >= 0 }
		users := slices.DeleteFunc(slices.Clone(p.jobs), func(j *job) bool { return j.shape.need[r] == 0 })
		cuts, _ := p.reclaim(users, anyShare, within)
		// Where the limit is out of reach, only the cuts that freed nothing are undone.
		reached := min(p.future.headroom[r], 0)
		confirm(p.prune(cuts, nil, func() bool { return p.future.headroom[r] >= reached }), func(*job) string {
			return fmt.Sprintf("pods request more than %.4g%% of the cluster's %s", 100*p.maxLoad, name)
		})
	}
}
