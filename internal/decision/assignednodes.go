package decision

import (
	"slices"
	"time"

	"github.com/trainyard-dev/trainyard/internal/observed"
	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
)

// Kueue's topology-aware scheduling ties a replacement to its predecessor's node, which may be dead before Kubernetes knows.
// When that node turns NotReady, Kueue assigns another and fails the pod. When the node is deleted, Kueue assigns another too,
// but leaves the pod waiting.

// reassignTime is how long Kueue gets to assign another node. It also spaces out the tries if Kueue never does.
const reassignTime = 5 * time.Second

// isStranded reports whether a replacement is tied to a node that has been deleted.
func isStranded(v *view, r *role, pod *observed.Pod) bool {
	// Only a failure proves that the selector's host name was the name of a node.
	return v.Observed.DownNodes[pod.AssignedNode].Deleted && r.isRestarting(r.index(pod)) && !r.isBeingRemoved(pod) &&
		slices.ContainsFunc(v.status.Failures, func(failure api.Failure) bool { return failure.Node == pod.AssignedNode })
}

// replaceStrandedPods retires those replacements, which counts as no further restart.
func replaceStrandedPods(d *draft) {
	for _, r := range d.roles {
		for _, pod := range r.pods {
			if pod.AssignedNode != "" && d.attemptIsLive() && isStranded(d.view, r, pod) && d.hasPassed(pod.Created.Add(reassignTime)) && r.retired.Len() < maxRetired {
				r.replacePod(r.index(pod), pod)
			}
		}
	}
}
