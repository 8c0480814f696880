package decision

import (
	"slices"
	"time"

	"github.com/samber/lo"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/trainyard-dev/trainyard/internal/observed"
	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
)

// Kubernetes takes most of a minute to mark a dead node NotReady. Two witnesses tell sooner: its agents are silent while those on
// other nodes are heard, and its kubelet has stopped renewing its Lease. Either alone may be a paused process or a slow API server.

const (
	// silentNodeLifetime is how long new pods are kept off such a node. By then the scheduler does that, or the node is back.
	silentNodeLifetime = 90 * time.Second
	maxSilentNodes     = 32
)

// findSilentNodes writes status.silentNodes, and counts those nodes as down for the rest of the decision.
func findSilentNodes(d *draft) {
	nodes := slices.DeleteFunc(d.status.SilentNodes, func(node api.SilentNode) bool { return d.hasPassed(node.LostTime.Add(silentNodeLifetime)) })
	for _, pod := range d.Observed.Pods {
		lostAt, isSilent := silentNodeLostAt(d.view, pod)
		isNew := isSilent && d.hasPassed(lostAt) && !slices.ContainsFunc(nodes, func(node api.SilentNode) bool { return node.Name == pod.Node })
		if isNew && len(nodes) < maxSilentNodes {
			heard := metav1.NewTime(d.Observed.Agents.Of(pod).Heard).Rfc3339Copy()
			nodes = append(nodes, api.SilentNode{Name: pod.Node, LastHeardTime: heard, LostTime: *d.timestamp()})
		}
	}
	if d.status.SilentNodes = nil; len(nodes) == 0 {
		return
	}
	d.status.SilentNodes, d.Observed.DownNodes = nodes, lo.Assign(d.Observed.DownNodes)
	for _, node := range nodes {
		// A pod that has come to the node since may find it alive again.
		hasLostPod := slices.ContainsFunc(d.Observed.Pods, func(pod *observed.Pod) bool {
			return pod.Node == node.Name && pod.Created.Before(node.LostTime.Time) && (pod.MayRun || pod.Deleting || pod.Gone)
		})
		if hasLostPod && !d.Observed.DownNodes[node.Name].Deleted {
			d.Observed.DownNodes[node.Name] = observed.DownNode{Since: node.LastHeardTime.Time, Silent: true}
		}
	}
}

// silentNodeLostAt returns when both witnesses will agree, if the first has spoken and nothing changes.
func silentNodeLostAt(v *view, pod *observed.Pod) (time.Time, bool) {
	agent := v.Observed.Agents.Of(pod)
	lease, isKnown := v.Observed.Leases[pod.Node]
	if !isKnown || !agent.NodeIsSilent || !pod.MayRun || v.nodeIsInOutage(pod) {
		return time.Time{}, false
	}
	// The Lease has the node's time, which the agent has compared with the controller's.
	return lo.Latest(lease.OverdueAt().Add(-agent.ClockOffset), agent.Heard.Add(v.LostNodes.Grace)), true
}

func (v *view) silentNodeNames() []string {
	return lo.Map(v.status.SilentNodes, func(node api.SilentNode, _ int) string { return node.Name })
}
