package autoscaler

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	corev1 "k8s.io/api/core/v1"
)

// nowhere is the seat of a pod whose going would free nothing: it has no node, or one that accepts no pods.
const nowhere = -1

// loadResources are those that MaxLoad applies to. They come first in every vector. Accelerators are
// not among them: a few per cent of those would be whole machines, left idle.
var loadResources = [...]corev1.ResourceName{corev1.ResourceCPU, corev1.ResourceMemory}

// shape is a Shape whose resources and nodes are numbers.
type shape struct {
	id   int
	need []int64
	// bulk is the largest share of any of the cluster's resources that one pod takes.
	bulk float64
	*pool
}

// pool is the nodes that a placement allows.
type pool struct {
	nodes  []int
	allows []bool
	// tenants are the jobs with surplus on those nodes, or nil until someone asks.
	tenants []*job
}

type shapeKey struct {
	need      string
	placement Placement
}

// catalog numbers a cluster's nodes, resources and shapes.
type catalog struct {
	nodes     []Node
	byName    map[string]int
	resources []corev1.ResourceName
	pools     map[Placement]*pool
	shapes    map[shapeKey]*shape
}

func newCatalog(cluster Cluster) *catalog {
	c := &catalog{
		nodes: slices.Clone(cluster.Nodes), byName: make(map[string]int, len(cluster.Nodes)),
		resources: slices.Clone(loadResources[:]), pools: map[Placement]*pool{}, shapes: map[shapeKey]*shape{},
	}
	slices.SortFunc(c.nodes, func(a, b Node) int { return cmp.Compare(a.Name, b.Name) })
	for i, node := range c.nodes {
		c.byName[node.Name] = i
	}
	list := func(s Shape) {
		for _, amount := range s.Requests {
			if !slices.Contains(c.resources, amount.Name) {
				c.resources = append(c.resources, amount.Name)
			}
		}
	}
	for i := range cluster.Jobs {
		list(cluster.Jobs[i].Shape)
	}
	for i := range cluster.Pending {
		list(cluster.Pending[i].Shape)
	}
	return c
}

func (c *catalog) node(name string) int {
	if i, known := c.byName[name]; known {
		return i
	}
	return nowhere
}

// vector leaves out the resources that no planned pod requests.
func (c *catalog) vector(resources Resources) []int64 {
	vector := make([]int64, len(c.resources))
	for _, amount := range resources {
		if i := slices.Index(c.resources, amount.Name); i >= 0 {
			vector[i] = amount.Value
		}
	}
	return vector
}

func (c *catalog) shape(s Shape) *shape {
	need := c.vector(s.Requests)
	key := shapeKey{fmt.Sprint(need), s.Placement}
	if c.shapes[key] == nil {
		c.shapes[key] = &shape{id: len(c.shapes), need: need, pool: c.pool(s.Placement)}
	}
	return c.shapes[key]
}

func (c *catalog) pool(placement Placement) *pool {
	if c.pools[placement] == nil {
		p, matches := &pool{allows: make([]bool, len(c.nodes))}, placement.matcher()
		for i, node := range c.nodes {
			if matches(node.Node) {
				p.nodes, p.allows[i] = append(p.nodes, i), true
			}
		}
		c.pools[placement] = p
	}
	return c.pools[placement]
}

// ledgers returns the room that there is, and that there will be. Every shape must be known by then.
func (c *catalog) ledgers(maxLoad float64) (present, future *ledger) {
	present, future = newLedger(len(c.resources), len(c.shapes)), newLedger(len(c.resources), len(c.shapes))
	capacity := make([]int64, len(c.resources))
	for _, node := range c.nodes {
		used, leaving := c.vector(node.Used), c.vector(node.Leaving)
		for r, name := range c.resources {
			allocatable := valueOf(name, node.Status.Allocatable[name])
			present.free = append(present.free, allocatable-used[r])
			future.free = append(future.free, allocatable-used[r]+leaving[r])
			capacity[r] += allocatable
			if r < len(loadResources) {
				future.headroom[r] -= used[r] - leaving[r]
			}
		}
	}
	for r := range loadResources {
		future.headroom[r] += int64(math.Round(maxLoad * float64(capacity[r])))
	}
	for _, s := range c.shapes {
		for r, need := range s.need {
			s.bulk = max(s.bulk, float64(need)/float64(max(capacity[r], 1)))
		}
	}
	return present, future
}
