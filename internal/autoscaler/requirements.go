package autoscaler

import (
	"cmp"
	"encoding/json"
	"slices"
	"unique"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	schedulinghelper "k8s.io/component-helpers/scheduling/corev1"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"
)

// resourceAmount is so much of a resource: thousandths of a CPU, and whole units of anything else.
type resourceAmount struct {
	Name  corev1.ResourceName
	Value int64
}

// Resources is a short list of amounts, with each name once.
type Resources []resourceAmount

// Requests returns what a pod with these requests takes of a node, including 1 of the resource "pods".
func Requests(list corev1.ResourceList) Resources {
	resources := append(make(Resources, 0, len(list)+1), resourceAmount{corev1.ResourcePods, 1})
	for name, quantity := range list {
		if value := valueOf(name, quantity); value > 0 {
			resources = append(resources, resourceAmount{name, value})
		}
	}
	slices.SortFunc(resources, func(a, b resourceAmount) int { return cmp.Compare(a.Name, b.Name) })
	return resources
}

func valueOf(name corev1.ResourceName, quantity resource.Quantity) int64 {
	if name == corev1.ResourceCPU {
		return quantity.MilliValue()
	}
	return quantity.Value()
}

// Add adds other to r.
func (r *Resources) Add(other Resources) {
	for _, amount := range other {
		if i := slices.IndexFunc(*r, func(a resourceAmount) bool { return a.Name == amount.Name }); i >= 0 {
			(*r)[i].Value += amount.Value
		} else {
			*r = append(*r, amount)
		}
	}
}

// Requirements decide which nodes a pod fits on.
type Requirements struct {
	Requests  Resources
	Placement Placement
}

// Placement is a pod's node selector, required node affinity and tolerations. Equal placements are interned,
// and are matched against the nodes once. The zero value has none of the three.
type Placement struct{ encoded unique.Handle[string] }

type constraints struct {
	Selector    map[string]string
	Required    *corev1.NodeSelector
	Tolerations []corev1.Toleration
	// Excluded are names of nodes.
	Excluded []string
}

// PlacementOf returns a pod's placement.
func PlacementOf(pod *corev1.PodSpec) Placement {
	c := constraints{Selector: pod.NodeSelector, Tolerations: pod.Tolerations}
	if pod.Affinity != nil && pod.Affinity.NodeAffinity != nil {
		c.Required = pod.Affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution
	}
	return c.encode()
}

// Without returns a placement that also rules out the nodes of these names.
func (p Placement) Without(nodes []string) Placement {
	if len(nodes) == 0 {
		return p
	}
	c := p.decode()
	c.Excluded = append(c.Excluded, nodes...)
	return c.encode()
}

func (c constraints) encode() Placement {
	// API types always encode, and decode again.
	encoded, _ := json.Marshal(c)
	return Placement{unique.Make(string(encoded))}
}

func (p Placement) decode() (c constraints) {
	if p != (Placement{}) {
		_ = json.Unmarshal([]byte(p.encoded.Value()), &c)
	}
	return c
}

// Matcher returns a function that reports whether the placement allows a node.
func (p Placement) Matcher() func(*corev1.Node) bool {
	c := p.decode()
	affinity := nodeaffinity.NewRequiredNodeAffinity(c.Selector,
		&corev1.Affinity{NodeAffinity: &corev1.NodeAffinity{RequiredDuringSchedulingIgnoredDuringExecution: c.Required}})
	isBinding := func(taint *corev1.Taint) bool { return taint.Effect != corev1.TaintEffectPreferNoSchedule }
	return func(node *corev1.Node) bool {
		// As in the scheduler, a term that doesn't parse matches nothing.
		if matches, _ := affinity.Match(node); !matches || slices.Contains(c.Excluded, node.Name) {
			return false
		}
		// A pod can have the operators Lt and Gt only in a cluster that has their feature gate on.
		_, tainted := schedulinghelper.FindMatchingUntoleratedTaint(logr.Discard(), node.Spec.Taints, c.Tolerations, isBinding, true)
		return !tainted
	}
}
