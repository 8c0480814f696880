package observed

import (
	"time"

	"github.com/samber/lo"
)

// Lease is a node's Lease. RenewTime is by the node's clock.
type Lease struct {
	RenewTime time.Time
	Duration  time.Duration
}

// OverdueAt is when the next renewal is late by half of its interval. A kubelet renews its Lease four times in each Duration.
func (l Lease) OverdueAt() time.Time { return l.RenewTime.Add(l.Duration * 3 / 8) }

// DownNode is a node that is not Ready, or that is Silent.
type DownNode struct {
	Since   time.Time
	Deleted bool
	// Silent means that its agents and its Lease have both shown that it is dead.
	Silent bool
	// Responding means that the kubelet itself reports Ready=False, as it does while the node shuts down
	// or its container runtime restarts. An unreachable node is Ready=Unknown.
	Responding bool
	// InOutage means that most nodes became unreachable together with this one.
	InOutage bool
}

const (
	// outageWindow is how close in time nodes must become unreachable for it to count as together.
	outageWindow = 2 * time.Minute
	// outageGrace is how long such nodes get to come back. A working kubelet tries every ten seconds.
	outageGrace = 3 * time.Minute
	// respondingGrace is how long pods may stay on a node that responds but is not Ready. It is Kubernetes' default too.
	respondingGrace = 5 * time.Minute
)

// Lost reports whether a pod counts as lost with this node by now and, if not, how soon to ask again.
// grace is --node-loss-grace.
func (n DownNode) Lost(pod *Pod, grace time.Duration, now time.Time) (lost bool, wait time.Duration) {
	lostAt := n.Since.Add(grace)
	switch {
	case n.Deleted || n.Silent:
		return true, 0
	case n.Responding && pod.Deleting:
		lostAt = lo.Latest(n.Since, pod.GracePeriodEnd).Add(grace)
	case n.Responding:
		lostAt = lo.Latest(lostAt, n.Since.Add(respondingGrace))
	case n.InOutage && now.Before(n.OutageDeadline()):
		// The outage may end because other jobs' nodes come back, which doesn't enqueue this job. So it polls.
		return false, min(n.OutageDeadline().Sub(now), 10*time.Second)
	}
	wait = max(lostAt.Sub(now), 0)
	return wait == 0, wait
}

// OutageDeadline is when a node that is InOutage counts as lost all the same.
func (n DownNode) OutageDeadline() time.Time { return n.Since.Add(outageGrace) }

// InOutage reports whether most nodes became unreachable together with the one that did so at since. Then the
// control plane or its network may be what failed, and the pods may still be training.
func InOutage(since time.Time, unreachableSince []time.Time, readyNodes int) bool {
	together := lo.CountBy(unreachableSince, func(other time.Time) bool { return other.Sub(since).Abs() <= outageWindow })
	return together > 1 && together > readyNodes
}
