package autoscaler

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/samber/lo"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
)

// shrinkForUnschedulablePods shrinks jobs for the pods that can't be scheduled, as far as that lets those pods fit.
func (s *simulation) shrinkForUnschedulablePods() {
	for _, class := range s.pendingClasses {
		class.pending = slices.DeleteFunc(class.pending, func(pod *Pod) bool { return !pod.Unschedulable })
		if len(class.pending) == 0 || s.freeAtMin.seekNode(class) == noNode {
			continue
		}
		first := class.pending[0]
		var taken []int
		cuts, _ := s.cutUntil(s.donorsIn(class.pool), downToMin, func() (done bool) {
			taken = append(taken, s.placePending(class)...)
			return len(class.pending) == 0 || s.freeAtMin.seekNode(class) == noNode
		})
		kind, needs := "pod", " can't be scheduled, and needs the room"
		if first.UID == "" {
			kind, needs = "job", " needs the room to reach its minimum"
		}
		for _, c := range s.undoNeedlessCuts(cuts, taken, noLimit) {
			c.shrinkTo(c.target, c.describe(kind, first.Key)+needs)
		}
	}
}

// shrinkToMaxLoad shrinks jobs until the cluster is within MaxLoad.
func (s *simulation) shrinkToMaxLoad() {
	for r, name := range loadResources {
		donors := lo.Filter(s.jobs, func(j *jobState, _ int) bool { return j.class.requests[r] > 0 })
		cuts, _ := s.cutUntil(donors, downToMin, func() bool { return s.freeSoon.headroom[r] >= 0 })
		// Where MaxLoad is out of reach, only the cuts that freed nothing are undone.
		achieved := min(s.freeSoon.headroom[r], 0)
		for _, c := range s.undoNeedlessCuts(cuts, nil, func() bool { return s.freeSoon.headroom[r] >= achieved }) {
			c.shrinkTo(c.target, fmt.Sprintf("pods request more than %.4g%% of the cluster's %s", 100*s.maxLoad, name))
		}
	}
}

// shrinkTo makes a smaller size final. The job is told only the first reason that it shrinks for.
func (j *jobState) shrinkTo(size int32, why string) {
	j.kept, j.target, j.whyShrunk = size, size, cmp.Or(j.whyShrunk, why)
}

// describe names an object for the job's owner, who may have no right to see other namespaces.
func (j *jobState) describe(kind string, key types.NamespacedName) string {
	if key.Namespace != j.Key.Namespace {
		return "a " + kind + " in another namespace"
	}
	return kind + " " + key.Name
}

// donorsIn returns the jobs that have surplus on the nodes of a pool.
func (s *simulation) donorsIn(pool *pool) []*jobState {
	if pool.donors == nil {
		pool.donors = lo.Filter(s.jobs, func(j *jobState, _ int) bool {
			return slices.ContainsFunc(j.placed[:j.kept-j.Min], func(node int) bool { return node != noNode && pool.allows[node] })
		})
	}
	return pool.donors
}

// cut is one step that is taken from a donor on trial, until shrinkTo makes it final or it is undone.
type cut struct {
	*jobState
	sizeAfter int32
}

func (c cut) nodes() []int { return c.placed[c.sizeAfter-c.Min:][:c.Step] }

// downToMin is a floor of fulfilment that lets a job go down to its minimum.
const downToMin = -1

// cutUntil takes one step at a time from the most fulfilled donor whose fulfilment would stay above the floor.
// It calls try before the first cut and after each one, and stops when that succeeds. try may place pods.
func (s *simulation) cutUntil(donors []*jobState, floor float64, try func() bool) (cuts []cut, ok bool) {
	if try() {
		return nil, true
	}
	canGive := func(j *jobState) bool {
		return j.target > j.Min && j.target <= j.kept && j.fulfilmentAt(j.target-j.Step) > floor
	}
	queue := lo.Filter(donors, func(j *jobState, _ int) bool { return canGive(j) })
	slices.SortFunc(queue, mostFulfilledFirst)
	s.effort += len(donors)
	for len(queue) > 0 {
		j := queue[0]
		j.target -= j.Step
		c := cut{j, j.target}
		s.freeSoon.release(j.class, c.nodes()...)
		cuts = append(cuts, c)
		s.effort += effortPerPod * int(j.Step)
		if try() {
			return cuts, true
		}
		queue = requeueFirst(queue, canGive(j), mostFulfilledFirst)
	}
	return cuts, false
}

// undoNeedlessCuts undoes the cuts that did not help, and returns the others, last first. A cut helped if its pods
// no longer fit beside those that were just placed on the taken nodes, or if undoing it would break the limit.
func (s *simulation) undoNeedlessCuts(cuts []cut, taken []int, withinLimit func() bool) (needed []cut) {
	contested := sets.New(taken...)
	for _, c := range slices.Backward(cuts) {
		// A job keeps its lowest indexes, so it can't have a step back without the one below.
		if c.target != c.sizeAfter {
			needed = append(needed, c)
			continue
		}
		fits := true
		for _, node := range c.nodes() {
			fits = fits && (!contested.Has(node) || s.freeSoon.fits(c.class, node))
			s.freeSoon.reserve(c.class, node)
		}
		if fits && withinLimit() {
			c.target += c.Step
		} else {
			s.freeSoon.release(c.class, c.nodes()...)
			needed = append(needed, c)
		}
	}
	return needed
}

func noLimit() bool { return true }

func mostFulfilledFirst(a, b *jobState) int { return leastFulfilledFirst(b, a) }

// requeueFirst moves the first job of a sorted queue to its new place if it stays, and otherwise removes it.
func requeueFirst(queue []*jobState, stays bool, compare func(a, b *jobState) int) []*jobState {
	first, rest := queue[0], queue[1:]
	if !stays {
		return rest
	}
	place, _ := slices.BinarySearchFunc(rest, first, compare)
	return slices.Insert(rest, place, first)
}
