package lifecycle

import (
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
	"github.com/trainyard-dev/trainyard/pkg/plan"
)

// DownNode is a node that is not Ready.
type DownNode struct {
	Since   time.Time
	Deleted bool
	// Responding means that the kubelet itself reports Ready=False, as it does while the node shuts down
	// or its container runtime restarts. A node that has fallen silent is Ready=Unknown.
	Responding bool
	// InOutage means that most nodes fell silent with it.
	InOutage bool
}

const (
	// outageWindow is how close in time nodes must fall silent for it to count as together.
	outageWindow = 2 * time.Minute
	// outageGrace is how long such nodes get to come back. A living kubelet tries every ten seconds.
	outageGrace = 3 * time.Minute
	// respondingGrace is how long pods may stay on a node that responds but is not Ready. It is Kubernetes' default too.
	respondingGrace = 5 * time.Minute
)

// Lost reports whether a pod counts as lost with this node by now and, if not, when to ask again.
func (n DownNode) Lost(pod *Pod, grace time.Duration, now time.Time) (lost bool, wait time.Duration) {
	lostAt := n.Since.Add(grace)
	switch {
	case n.Deleted:
		return true, 0
	case n.Responding && pod.Deleting:
		lostAt = latest(n.Since, pod.GracePeriodEnd).Add(grace)
	case n.Responding:
		lostAt = latest(lostAt, n.Since.Add(respondingGrace))
	case n.InOutage && now.Before(n.Since.Add(outageGrace)):
		// The nodes that come back may be other jobs', so no event of this one's marks the outage's end.
		return false, min(n.Since.Add(outageGrace).Sub(now), 10*time.Second)
	}
	wait = max(lostAt.Sub(now), 0)
	return wait == 0, wait
}

// InOutage reports whether most nodes fell silent together with the one that did so at since. Then the
// fault may be in the control plane or its network, and the pods may still be training.
func InOutage(since time.Time, allSilentSince []time.Time, otherNodes int) bool {
	together := 0
	for _, other := range allSilentSince {
		if other.Sub(since).Abs() <= outageWindow {
			together++
		}
	}
	return together > 1 && together > otherNodes
}

func (n DownNode) outageMessage(name string) string {
	return fmt.Sprintf("Node %s is unreachable, but so are most nodes. The control plane is suspected, so its pods are left alone until %s",
		name, n.Since.Add(outageGrace).UTC().Format(time.RFC3339))
}

// lost reports whether a pod's node is known to be lost.
func (d *decider) lost(pod *Pod) bool {
	node, down := d.Observed.DownNodes[pod.Node]
	if !down {
		return false
	}
	lost, wait := node.Lost(pod, d.Nodes.Grace, d.Now)
	d.recheck(wait)
	return lost
}

// inOutage reports whether nobody can tell, for now, whether a pod still runs.
func (d *decider) inOutage(pod *Pod) bool {
	return d.Observed.DownNodes[pod.Node].InOutage && !d.lost(pod)
}

// ExcludedNodes returns the nodes that an elastic job should do without, even at the cost of its size: those that
// were blamed twice, the last time within restart.resetAfterSeconds. expires is when that may change.
func ExcludedNodes(p *plan.Plan, status *api.TrainJobStatus, pods []*Pod, now time.Time) (nodes []string, expires time.Duration) {
	blamedTwice := p.AttemptOf(status).AvoidNodes
	if len(blamedTwice) == 0 {
		return nil, 0
	}
	for _, failure := range slices.Backward(status.Failures) {
		left := failure.Time.Add(p.Sized.Restart.ResetAfter).Sub(now)
		if left > 0 && blamesNode(failure) && slices.Contains(blamedTwice, failure.Node) && !slices.Contains(nodes, failure.Node) {
			nodes, expires = append(nodes, failure.Node), Sooner(expires, left)
		}
	}
	// A node on which a pod keeps running doesn't fail them all. Without regrouping, all pods stop at each failure.
	for _, pod := range pods {
		if !p.Sized.Regroups || pod.State != PodRunning || !pod.MayRun || pod.Stop != nil || pod.Role != p.Sized.Name || !slices.Contains(nodes, pod.Node) {
			continue
		}
		if left := pod.Started.Add(quickFailure).Sub(now); left > 0 {
			expires = Sooner(expires, left)
		} else {
			nodes = slices.DeleteFunc(nodes, func(node string) bool { return node == pod.Node })
		}
	}
	return nodes, expires
}

// LimitWithout bounds a job whose launcher can't regroup while some nodes are excluded, for a queue, which counts
// quota and knows no nodes. The job grows no further. Its pods only prefer other nodes, so each that has landed on
// one of these found no other, and the job shrinks by that many.
func LimitWithout(excluded []string, p *plan.Plan, status *api.TrainJobStatus, pods []*Pod) Grant {
	nodes := status.DesiredNodes
	for _, pod := range pods {
		current := status.Attempt.MayHavePods() && pod.Attempt == status.Attempt.Number && pod.MayRun && pod.Stop == nil && pod.State != PodFailed
		if current && pod.Role == p.Sized.Name && slices.Contains(excluded, pod.Node) {
			nodes--
		}
	}
	return Grant{Nodes: p.Elastic.Clamp(nodes), Why: "its pods keep failing on " + strings.Join(excluded, ", ")}
}

// exclusions returns a function that gives the nodes which the role's pod of an index must keep off.
func (d *decider) exclusions(r *role) func(index int32) []string {
	excluded := sync.OnceValue(func() []string {
		nodes, expires := ExcludedNodes(d.Plan, &d.Status, r.pods, d.Now)
		d.recheck(expires)
		return nodes
	})
	return func(index int32) []string {
		// A pod that the job can't train without is better placed on a doubtful node than on none.
		if needed := d.needed(r); !r.regroups || index < needed && r.status.Active < needed {
			return nil
		}
		return excluded()
	}
}

// liftExclusions replaces the pods that wait for a node, and keep off one that they may use by now. A pod's
// affinity can't change once its gate is lifted.
func (d *decider) liftExclusions() {
	if !d.live() {
		return
	}
	for _, r := range d.roles {
		excludedFor := d.exclusions(r)
		for _, pod := range r.pods {
			if pod.State != PodUnscheduled || pod.ExcludedNodes == "" || r.leaving(pod) || r.retired.Len() >= maxRetired {
				continue
			}
			if !sets.New(excludedFor(r.index(pod))...).HasAll(strings.Split(pod.ExcludedNodes, ",")...) {
				r.seen.remove(r.index(pod))
				r.retired.Insert(pod.UID)
			}
		}
	}
}
