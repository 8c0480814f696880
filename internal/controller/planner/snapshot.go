package planner

import (
	"cmp"
	"slices"
	"time"

	"github.com/samber/lo"
	"k8s.io/apimachinery/pkg/types"

	"github.com/trainyard-dev/trainyard/internal/autoscaler"
	"github.com/trainyard-dev/trainyard/pkg/plan"
)

// overdueAfter is how long after its grace period a terminating pod is no longer expected to go.
const overdueAfter = 30 * time.Second

// snapshot describes the cluster to the autoscaler, as it will be once every job has followed its last resize.
func snapshot(jobs map[types.NamespacedName]trackedJob, nodes, pods []any, maxLoad float64, now time.Time) autoscaler.Cluster {
	cluster := autoscaler.Cluster{MaxLoad: maxLoad}
	nodeIndex := make(map[string]int, len(nodes))
	for _, object := range nodes {
		if node := object.(*nodeInfo); node.schedulable {
			nodeIndex[node.Name] = len(cluster.Nodes)
			cluster.Nodes = append(cluster.Nodes, autoscaler.Node{Node: &node.Node})
		}
	}
	builders := lo.MapValues(jobs, func(job trackedJob, _ types.NamespacedName) *jobBuilder { return newJobBuilder(job) })

	for _, object := range pods {
		pod := object.(*podInfo)
		var builder *jobBuilder
		if pod.owner != nil {
			builder = builders[pod.owner.job]
		}
		inSizedRole := builder != nil && builder.UID == pod.owner.uid && builder.Role == pod.owner.role
		terminating := pod.DeletionTimestamp != nil || inSizedRole && builder.willRemove(pod)
		if inSizedRole {
			builder.addPod(pod, terminating)
		}
		if i, known := nodeIndex[pod.nodeName]; known {
			cluster.Nodes[i].Requested.Add(pod.requirements.Requests)
			overdue := pod.DeletionTimestamp != nil && now.Sub(pod.DeletionTimestamp.Time) >= overdueAfter
			if terminating && !overdue {
				cluster.Nodes[i].Terminating.Add(pod.requirements.Requests)
			}
		}
		if awaitsScheduler := pod.nodeName == "" && !terminating && !pod.gated; awaitsScheduler && !inSizedRole {
			cluster.Pending = append(cluster.Pending, autoscaler.Pod{
				Key: types.NamespacedName{Namespace: pod.Namespace, Name: pod.Name}, UID: pod.UID, Requirements: pod.requirements,
				Priority: pod.priority, Created: pod.CreationTimestamp.Time, Unschedulable: pod.unschedulable,
			})
		}
	}
	for _, b := range builders {
		b.built.Requirements.Placement = b.built.Requirements.Placement.Without(b.ExcludedNodes)
		cluster.Jobs = append(cluster.Jobs, b.built)
	}
	return cluster
}

// jobBuilder builds the autoscaler's Job from a tracked job and the pods of its sized role.
type jobBuilder struct {
	trackedJob
	built autoscaler.Job
	// lowestIndex is the index of the pod that the job's Requirements come from.
	lowestIndex int
}

func newJobBuilder(job trackedJob) *jobBuilder {
	// After an edit of a job's bounds there is no grant, and the controller brings the job within the bounds itself.
	size := cmp.Or(job.grant.Size, plan.Elastic{Min: job.Min, Max: job.Max, Step: job.Step}.Clamp(job.Size))
	pods := int(max(size-job.OtherNodes, 1))
	return &jobBuilder{trackedJob: job, lowestIndex: pods, built: autoscaler.Job{
		Key: job.Key, UID: job.UID, Min: job.Min, Max: job.Max, Step: job.Step, Size: size,
		Requirements: job.template, Nodes: make([]string, pods), Restarts: job.Restarts,
	}}
}

// willRemove reports whether a pod belongs to an earlier attempt or a larger size.
func (b *jobBuilder) willRemove(pod *podInfo) bool {
	return pod.owner.attempt < b.Attempt || pod.owner.index >= len(b.built.Nodes)
}

func (b *jobBuilder) addPod(pod *podInfo, terminating bool) {
	switch {
	case terminating:
		b.built.Stopping = true
		return
	case pod.nodeName == "":
		b.built.Unschedulable = b.built.Unschedulable || pod.unschedulable
	case b.Restarts && b.Size > b.Min && slices.Contains(b.ExcludedNodes, pod.nodeName):
		// Such a job's pods only prefer to avoid excluded nodes, so this pod found no other. At a smaller size it will.
		b.built.Unschedulable = true
	default:
		b.built.Nodes[pod.owner.index] = pod.nodeName
	}
	// A real pod has what admission adds to the template: default requests, sidecars, overhead, tolerations.
	if pod.owner.index < b.lowestIndex {
		b.built.Requirements, b.lowestIndex = pod.requirements, pod.owner.index
	}
}
