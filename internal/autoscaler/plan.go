// Package autoscaler shares a cluster between elastic jobs. [Plan] is a pure function of a snapshot of the
// cluster, the history that the last plan returned, and the time.
//
// A job's surplus is its pods above its minimum size. Its fulfilment is 0 at its minimum and 1 at its maximum.
// Surplus gives way to every other pod, and the least fulfilled job is the first to grow.
//
// A plan simulates scheduling only to learn how many pods fit. The real scheduler chooses their nodes, and the
// next plan starts from its choice.
package autoscaler

import (
	"cmp"
	"slices"
	"time"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/trainyard-dev/trainyard/pkg/lifecycle"
)

// Cluster is the snapshot that a plan depends on. The order of its lists doesn't matter.
type Cluster struct {
	// Nodes are those that accept new pods.
	Nodes []Node
	// Pending are the pods that wait for a node, other than the Jobs' own.
	Pending []Pod
	Jobs    []Job
	// MaxLoad is the share of all CPU, and of all memory, that jobs may fill the cluster to.
	MaxLoad float64
}

// Node is a node. A plan reads its name, labels, taints and allocatable resources.
type Node struct {
	*corev1.Node
	// Requested is the sum of its pods' requests. Terminating is the part of that sum from pods that are stopping.
	Requested, Terminating Resources
}

// Pod is a pod that has no node yet.
type Pod struct {
	Key          types.NamespacedName
	UID          types.UID
	Requirements Requirements
	// Priority and then Created order the pods, as in the scheduler's queue.
	Priority int32
	Created  time.Time
	// Unschedulable is set once the scheduler has found no node for it.
	Unschedulable bool
}

// Job is an elastic job. Size and Max are a whole number of steps from Min.
type Job struct {
	Key                  types.NamespacedName
	UID                  types.UID
	Min, Max, Step, Size int32
	Requirements         Requirements
	// Nodes holds the node of each pod by its index, or "" if the pod has none. The last Size-Min pods are the
	// surplus, which a shrink removes from the end.
	Nodes []string
	// Unschedulable is set if the scheduler has found no node for one of its pods.
	Unschedulable bool
	// Stopping is set while pods of a larger size or an earlier attempt are left.
	Stopping bool
	// Restarts is set if a resize restarts all of the job's pods.
	Restarts bool
}

// Resize is a new size for a job.
type Resize struct {
	Job  types.NamespacedName
	Size int32
	// Why completes the sentence "The job is resized because ...".
	Why string
}

// Result is a plan.
type Result struct {
	// Resizes are ordered by job. The next plan must be given the new sizes.
	Resizes []Resize
	History History
	// RecheckAfter is when the plan could change though the cluster has not. Zero is never.
	RecheckAfter time.Duration
}

// Plan returns the resizes to make now. It doesn't change its input.
func Plan(cluster Cluster, past History, now time.Time) Result {
	s := newSimulation(cluster, past, now)
	// Pods that exist and have no node come first (pending.go).
	s.placePendingPods()
	s.placePendingSurplus()
	// Jobs shrink for the pods that still don't fit, and for MaxLoad (shrink.go).
	s.shrinkForUnschedulablePods()
	s.shrinkToMaxLoad()
	// The jobs share what is left (grow.go).
	s.shareFairly()
	s.chooseResizes()
	return s.Result
}

// simulation is one plan's working copy of the cluster. It refers to nodes by their number in the index.
type simulation struct {
	Result
	maxLoad float64
	past    History
	now     time.Time

	jobs []*jobState
	// pendingClasses are the classes that have pending pods, with the most urgent first.
	pendingClasses []*podClass
	// freeNow is the capacity that is free now, and freeSoon what will be free once terminating pods are gone.
	// freeAtMin is what would be free with every job at its minimum.
	freeNow, freeSoon, freeAtMin *capacity
	// lockedNodes is set for the nodes that tryLockNodes has given to a class.
	lockedNodes []bool
	// effort counts the work that shareFairly has done.
	effort int
}

func newSimulation(cluster Cluster, past History, now time.Time) *simulation {
	s := &simulation{maxLoad: cluster.MaxLoad, past: past, now: now, lockedNodes: make([]bool, len(cluster.Nodes))}
	s.History = History{jobs: map[types.UID]jobHistory{}, fitsSince: map[types.UID]time.Time{}}
	index, jobs := newIndex(cluster), slices.Clone(cluster.Jobs)
	slices.SortFunc(jobs, func(a, b Job) int { return compareKeys(a.Key, b.Key) })
	for i := range jobs {
		job := &jobs[i]
		j := &jobState{
			Job: job, jobHistory: past.jobs[job.UID], order: i, class: index.classOf(job.Requirements),
			kept: job.Size, target: job.Size, unbound: countUnbound(job.Nodes),
		}
		for _, name := range j.surplus() {
			if name != "" {
				j.placed = append(j.placed, index.nodeNumber(name))
			}
		}
		s.jobs = append(s.jobs, j)
	}
	s.queuePendingPods(cluster.Pending, index)
	s.freeNow, s.freeSoon = index.freeCapacity(s.maxLoad)
	s.freeAtMin = s.freeSoon.clone()
	for _, j := range s.jobs {
		s.freeAtMin.release(j.class, j.placed...)
	}
	return s
}

// recheckAt asks for another plan at a moment, if that is in the future.
func (s *simulation) recheckAt(moment time.Time) {
	s.RecheckAfter = lifecycle.Sooner(s.RecheckAfter, moment.Sub(s.now))
}

// jobState is a Job as the simulation changes it.
type jobState struct {
	*Job
	jobHistory
	// order is the job's position by name, which breaks ties.
	order int
	class *podClass
	// placed holds the node of each surplus pod. Beyond target, it holds the nodes of pods that were given up.
	placed []int
	// kept is the size after shrinking, and target is kept plus growth. A job that shrinks doesn't grow in the
	// same plan, but its share of the capacity is set aside.
	kept, target int32
	whyShrunk    string
	// unbound counts the pods that have no node.
	unbound int
	// rolledBack is set if the scheduler did not follow an earlier plan, for a reason that no plan can see.
	rolledBack bool
}

func (j *jobState) surplus() []string { return j.Nodes[len(j.Nodes)-int(j.Size-j.Min):] }

// sizeWith is the largest size that has at most so many surplus pods.
func (j *jobState) sizeWith(surplus int) int32 { return j.Min + int32(surplus)/j.Step*j.Step }

func (j *jobState) fulfilmentAt(size int32) float64 {
	if j.Max == j.Min {
		return 1
	}
	return float64(size-j.Min) / float64(j.Max-j.Min)
}

func leastFulfilledFirst(a, b *jobState) int {
	return cmp.Or(cmp.Compare(a.fulfilmentAt(a.target), b.fulfilmentAt(b.target)), a.order-b.order)
}

func compareKeys(a, b types.NamespacedName) int {
	return cmp.Or(cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name))
}

func countUnbound(nodes []string) int { return lo.Count(nodes, "") }
