package planner

import (
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/trainyard-dev/trainyard/internal/autoscaler"
	"github.com/trainyard-dev/trainyard/pkg/plan"
)

// overdue is how long after its grace period a stopping pod is no longer expected to go.
const overdue = 30 * time.Second

// sizing is a job while its pods are being sorted in.
type sizing struct {
	tracked
	planned autoscaler.Job
	// model is the index of the pod that gave the job its shape.
	model int
}

// picture describes the cluster to the autoscaler, as it will be once every job has followed its last resize.
func picture(jobs map[types.NamespacedName]tracked, nodes, pods []any, maxLoad float64, now time.Time) autoscaler.Cluster {
	cluster := autoscaler.Cluster{MaxLoad: maxLoad}
	byName := make(map[string]int, len(nodes))
	for _, object := range nodes {
		if n := object.(*node); n.accepts {
			byName[n.Name] = len(cluster.Nodes)
			cluster.Nodes = append(cluster.Nodes, autoscaler.Node{Node: &n.Node})
		}
	}
	sizings := make(map[types.NamespacedName]*sizing, len(jobs))
	for key, job := range jobs {
		sizings[key] = newSizing(job)
	}

	for _, object := range pods {
		p := object.(*pod)
		own, leaving := false, p.DeletionTimestamp != nil
		if m := p.member; m != nil {
			if s := sizings[m.job]; s != nil && s.UID == m.uid && s.Role == m.role {
				own, leaving = true, !s.enter(p)
			}
		}
		if i, known := byName[p.node]; known {
			cluster.Nodes[i].Used.Add(p.shape.Requests)
			if leaving && (p.DeletionTimestamp == nil || now.Sub(p.DeletionTimestamp.Time) < overdue) {
				cluster.Nodes[i].Leaving.Add(p.shape.Requests)
			}
		} else if p.node == "" && !own && !leaving && !p.gated {
			cluster.Pending = append(cluster.Pending, autoscaler.Pod{
				Key: types.NamespacedName{Namespace: p.Namespace, Name: p.Name}, UID: p.UID, Shape: p.shape,
				Priority: p.priority, Created: p.CreationTimestamp.Time, Unschedulable: p.unschedulable,
			})
		}
	}
	for _, s := range sizings {
		s.planned.Shape.Placement = s.planned.Shape.Placement.Without(s.ExcludedNodes)
		cluster.Jobs = append(cluster.Jobs, s.planned)
	}
	return cluster
}

func newSizing(job tracked) *sizing {
	size := job.wish.Size
	if size == 0 {
		// After an edit of its bounds, the controller brings a job within them by itself.
		size = plan.Elastic{Min: job.Min, Max: job.Max, Step: job.Step}.Clamp(job.Size)
	}
	pods := int(max(size-job.OtherNodes, 1))
	return &sizing{tracked: job, model: pods, planned: autoscaler.Job{
		Key: job.Key, UID: job.UID, Min: job.Min, Max: job.Max, Step: job.Step, Size: size,
		Shape: job.template, Nodes: make([]string, pods), Restarts: job.Restarts,
	}}
}

// enter notes one of the sized role's pods, and reports whether it is to stay.
func (s *sizing) enter(p *pod) bool {
	job, index := &s.planned, p.member.index
	if p.DeletionTimestamp != nil || p.member.attempt < s.Attempt || index >= len(job.Nodes) {
		job.Stopping = true
		return false
	}
	switch {
	case p.node == "":
		job.Unschedulable = job.Unschedulable || p.unschedulable
	case s.Restarts && s.Size > s.Min && slices.Contains(s.ExcludedNodes, p.node):
		// Such a job's pods only prefer other nodes, so this one found no other. At a smaller size it will.
		job.Unschedulable = true
	default:
		job.Nodes[index] = p.node
	}
	// A real pod has what admission adds to the template: default requests, sidecars, overhead, tolerations.
	if index < s.model {
		job.Shape, s.model = p.shape, index
	}
	return true
}
