package autoscaler

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
)

// noNode is the node of a pod whose removal would free nothing: it has no node, or one that accepts no pods.
const noNode = -1

// loadResources are those that MaxLoad applies to. They come first in every vector. Accelerators are
// not among them: a few per cent of those would be whole machines, left idle.
var loadResources = [...]corev1.ResourceName{corev1.ResourceCPU, corev1.ResourceMemory}

// podClass stands for all pods that have equal Requirements.
type podClass struct {
	id       int
	requests []int64
	// dominantShare is the largest share of any of the cluster's resources that one pod takes.
	dominantShare float64
	*pool
	// pending are the pods that the simulation has yet to place. Those that stand for a job's own have no UID.
	pending []*Pod
	// hasLock is set once tryLockNodes has succeeded.
	hasLock bool
}

// pool is the nodes that a Placement allows.
type pool struct {
	nodes  []int
	allows []bool
	// donors caches the result of donorsIn.
	donors []*jobState
}

type classKey struct {
	requests  string
	placement Placement
}

// clusterIndex numbers a cluster's nodes, resources and pod classes, so that the simulation can work on slices.
type clusterIndex struct {
	nodes     []Node
	byName    map[string]int
	resources []corev1.ResourceName
	pools     map[Placement]*pool
	classes   map[classKey]*podClass
}

func newIndex(cluster Cluster) *clusterIndex {
	x := &clusterIndex{
		nodes: slices.Clone(cluster.Nodes), byName: make(map[string]int, len(cluster.Nodes)),
		pools: map[Placement]*pool{}, classes: map[classKey]*podClass{},
	}
	slices.SortFunc(x.nodes, func(a, b Node) int { return cmp.Compare(a.Name, b.Name) })
	for i, node := range x.nodes {
		x.byName[node.Name] = i
	}
	var requested Resources
	for i := range cluster.Jobs {
		requested.Add(cluster.Jobs[i].Requirements.Requests)
	}
	for i := range cluster.Pending {
		requested.Add(cluster.Pending[i].Requirements.Requests)
	}
	names := lo.Map(requested, func(amount resourceAmount, _ int) corev1.ResourceName { return amount.Name })
	x.resources = lo.Union(loadResources[:], names)
	return x
}

func (x *clusterIndex) nodeNumber(name string) int {
	return lo.ValueOr(x.byName, name, noNode)
}

// vector returns amounts by the number of their resource. It leaves out resources that no simulated pod requests.
func (x *clusterIndex) vector(resources Resources) []int64 {
	vector := make([]int64, len(x.resources))
	for _, amount := range resources {
		if i := slices.Index(x.resources, amount.Name); i >= 0 {
			vector[i] = amount.Value
		}
	}
	return vector
}

func (x *clusterIndex) classOf(requirements Requirements) *podClass {
	requests := x.vector(requirements.Requests)
	key := classKey{fmt.Sprint(requests), requirements.Placement}
	if x.classes[key] == nil {
		x.classes[key] = &podClass{id: len(x.classes), requests: requests, pool: x.poolOf(requirements.Placement)}
	}
	return x.classes[key]
}

func (x *clusterIndex) poolOf(placement Placement) *pool {
	if x.pools[placement] == nil {
		p, matches := &pool{allows: make([]bool, len(x.nodes))}, placement.Matcher()
		for i, node := range x.nodes {
			if matches(node.Node) {
				p.nodes, p.allows[i] = append(p.nodes, i), true
			}
		}
		x.pools[placement] = p
	}
	return x.pools[placement]
}

// freeCapacity returns what is free now, and what will be once terminating pods are gone. It also sets each
// class's dominantShare. Every class must be known by then.
func (x *clusterIndex) freeCapacity(maxLoad float64) (now, soon *capacity) {
	now = &capacity{width: len(x.resources), cursors: make([]cursor, len(x.classes))}
	soon = now.clone()
	total, requestedSoon := make([]int64, len(x.resources)), make([]int64, len(x.resources))
	for _, node := range x.nodes {
		requested, terminating := x.vector(node.Requested), x.vector(node.Terminating)
		for r, name := range x.resources {
			allocatable := valueOf(name, node.Status.Allocatable[name])
			now.free = append(now.free, allocatable-requested[r])
			soon.free = append(soon.free, allocatable-requested[r]+terminating[r])
			total[r] += allocatable
			requestedSoon[r] += requested[r] - terminating[r]
		}
	}
	for r := range loadResources {
		soon.headroom[r] = int64(math.Round(maxLoad*float64(total[r]))) - requestedSoon[r]
	}
	for _, class := range x.classes {
		for r, request := range class.requests {
			class.dominantShare = max(class.dominantShare, float64(request)/float64(max(total[r], 1)))
		}
	}
	return now, soon
}
