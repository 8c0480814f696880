// Package autoscaler shares a cluster between elastic jobs. Plan is a pure function of a picture of the
// cluster, what the last plan remembered, and the time.
//
// It plays the scheduler only to learn how many pods fit. Where they go is the real scheduler's choice,
// and the next plan starts from that.
package autoscaler

import (
	"cmp"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
)

// Cluster is everything that a plan depends on. The order of its lists doesn't matter.
type Cluster struct {
	// Nodes are those that accept new pods.
	Nodes []Node
	// Pending are the pods that wait for a node, other than the Jobs' own.
	Pending []Pod
	Jobs    []Job
	// MaxLoad is the share of all CPU, and of all memory, that jobs may fill the cluster to.
	MaxLoad float64
}

// Node is a node, of which the name, labels, taints and allocatable resources are read.
type Node struct {
	*corev1.Node
	// Used is what its pods request. Leaving is the part of that which stopping pods are about to give up.
	Used, Leaving Resources
}

// Pod is a pod that has no node yet.
type Pod struct {
	Key   types.NamespacedName
	UID   types.UID
	Shape Shape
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
	Shape                Shape
	// Nodes holds the node of each pod by its index, or "" if it has none. The last Size-Min are the
	// surplus, which a shrink takes from the end.
	Nodes []string
	// Unschedulable is set if the scheduler has found no node for one of them.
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
	Memory  Memory
	// RecheckAfter is when the plan could change though the cluster has not. Zero is never.
	RecheckAfter time.Duration
}

// Plan returns the resizes to make now. It doesn't change its input.
func Plan(cluster Cluster, past Memory, now time.Time) Result {
	p := &planner{maxLoad: cluster.MaxLoad, past: past, now: now}
	p.Memory = Memory{jobs: map[types.UID]history{}, pods: map[types.UID]time.Time{}}
	p.survey(cluster)
	for _, step := range []func(){
		p.seatWaiting,
		p.seatGrowth,
		p.makeRoom,
		p.shedLoad,
		p.share,
		p.decide,
	} {
		step()
	}
	return p.Result
}

// planner is a plan in the making.
type planner struct {
	Result
	maxLoad float64
	past    Memory
	now     time.Time

	jobs    []*job
	waiting []*group
	// future is the room there will be once stopping pods are gone, and present the room there is now.
	// bare is the room there would be with every job at its minimum.
	future, present, bare *ledger
	lanes                 lanes
	// effort counts the work that sharing has done.
	effort int
}

// job is a Job as the plan changes it.
type job struct {
	*Job
	history
	// rank breaks ties.
	rank  int
	shape *shape
	// seats holds the node of each surplus pod. Beyond size it holds those that were given up.
	seats []int
	// kept is the size after shrinking, and size that with growth on top. A job that shrinks doesn't grow
	// in the same plan, but has its share put by.
	kept, size int32
	why        string
	// unbound counts the pods that have no node.
	unbound int
	// rolledBack is set if the scheduler did not follow an earlier plan, for a reason that no plan can see.
	rolledBack bool
}

func (j *job) fulfilmentAt(size int32) float64 {
	if j.Max == j.Min {
		return 1
	}
	return float64(size-j.Min) / float64(j.Max-j.Min)
}

func (j *job) fulfilment() float64 { return j.fulfilmentAt(j.size) }

// stepFrom returns the seats of the step that leads up from a size.
func (j *job) stepFrom(size int32) []int { return j.seats[size-j.Min:][:j.Step] }

func leastFulfilled(a, b *job) int {
	return cmp.Or(cmp.Compare(a.fulfilment(), b.fulfilment()), a.rank-b.rank)
}

func mostFulfilled(a, b *job) int { return leastFulfilled(b, a) }

func compareKeys(a, b types.NamespacedName) int {
	return cmp.Or(cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name))
}

// survey puts the cluster in order, and in the form that the steps work on.
func (p *planner) survey(cluster Cluster) {
	c := newCatalog(cluster)
	for i := range cluster.Jobs {
		in := &cluster.Jobs[i]
		j := &job{Job: in, history: p.past.jobs[in.UID], shape: c.shape(in.Shape), kept: in.Size, size: in.Size}
		for _, name := range j.surplus() {
			if name != "" {
				j.seats = append(j.seats, c.node(name))
			}
		}
		j.unbound = countUnbound(in.Nodes)
		p.jobs = append(p.jobs, j)
	}
	slices.SortFunc(p.jobs, func(a, b *job) int { return compareKeys(a.Key, b.Key) })
	for i, j := range p.jobs {
		j.rank = i
	}
	p.waiting = p.groupWaiting(cluster.Pending, c)

	p.present, p.future = c.ledgers(p.maxLoad)
	p.lanes = lanes{taken: make([]bool, len(c.nodes)), open: map[*shape]bool{}}
	p.bare = p.future.clone()
	for _, j := range p.jobs {
		p.bare.release(j.shape, j.seats...)
	}
}

func (j *Job) surplus() []string { return j.Nodes[len(j.Nodes)-int(j.Size-j.Min):] }

func countUnbound(nodes []string) (count int) {
	for _, name := range nodes {
		if name == "" {
			count++
		}
	}
	return count
}

// reached reports whether the moment has come, and asks for a recheck then if it hasn't.
func (p *planner) reached(moment time.Time) bool {
	if !moment.After(p.now) {
		return true
	}
	if wait := moment.Sub(p.now); p.RecheckAfter == 0 || wait < p.RecheckAfter {
		p.RecheckAfter = wait
	}
	return false
}
