package autoscaler

import (
	"cmp"
	"fmt"
	"slices"
	"time"
)

// A pod that has fitted for stuckAfter and is still pending waits for something else, such as a volume.
// Plans ignore it for ignoreStuckFor, and then give it another chance.
const (
	stuckAfter     = time.Minute
	ignoreStuckFor = 10 * time.Minute
)

// queuePendingPods sorts the pods that come before any surplus into their classes: first the pods that jobs
// lack of their minimum, and then all others that are not stuck.
func (s *simulation) queuePendingPods(pods []Pod, index *clusterIndex) {
	add := func(class *podClass, pod *Pod) {
		if class.pending == nil {
			s.pendingClasses = append(s.pendingClasses, class)
		}
		class.pending = append(class.pending, pod)
	}
	for _, j := range s.jobs {
		for range j.unbound - countUnbound(j.surplus()) {
			add(j.class, &Pod{Key: j.Key, Unschedulable: j.Unschedulable})
		}
	}
	pods = slices.Clone(pods)
	slices.SortFunc(pods, func(a, b Pod) int {
		return cmp.Or(cmp.Compare(b.Priority, a.Priority), a.Created.Compare(b.Created), compareKeys(a.Key, b.Key))
	})
	for i := range pods {
		pod := &pods[i]
		// For a pod that has never fitted, both moments are long past.
		since := s.past.fitsSince[pod.UID]
		stuckAt, retryAt := since.Add(stuckAfter), since.Add(stuckAfter+ignoreStuckFor)
		if !s.now.Before(stuckAt) && s.now.Before(retryAt) {
			s.History.fitsSince[pod.UID] = since
			s.recheckAt(retryAt)
			continue
		}
		s.recheckAt(stuckAt)
		add(index.classOf(pod.Requirements), pod)
	}
}

// placePendingPods sets capacity aside for the pods that the scheduler is about to place.
func (s *simulation) placePendingPods() {
	for _, class := range s.pendingClasses {
		s.placePending(class)
	}
}

// placePending places as many of a class's pending pods as fit, and returns their nodes.
func (s *simulation) placePending(class *podClass) []int {
	nodes := s.freeSoon.place(class, nil, len(class.pending))
	for i, node := range nodes {
		if pod := class.pending[i]; pod.UID != "" && s.freeNow.fits(class, node) {
			since := s.past.fitsSince[pod.UID]
			if s.now.Sub(since) >= stuckAfter {
				since = s.now
			}
			s.History.fitsSince[pod.UID] = since
			s.recheckAt(since.Add(stuckAfter))
		}
		s.freeNow.reserve(class, node)
		s.freeAtMin.reserve(class, node)
	}
	class.pending = class.pending[len(nodes):]
	return nodes
}

// placePendingSurplus sets capacity aside for surplus pods that have no node, and rolls back those that won't get one.
// A pod that is missing from the middle counts as the last: if the last one goes, it takes that one's node.
func (s *simulation) placePendingSurplus() {
	for _, j := range slices.SortedFunc(slices.Values(s.jobs), leastFulfilledFirst) {
		s.rollBackStalledGrowth(j)
		bound, wanted := len(j.placed), int(j.target-j.Min)
		j.placed = s.freeSoon.place(j.class, j.placed, wanted)
		s.freeNow.reserve(j.class, j.placed[bound:]...)
		// Until the scheduler agrees that the pods don't fit, it may just be packing better than this plan.
		if len(j.placed) < wanted && j.Unschedulable {
			j.shrinkTo(j.sizeWith(len(j.placed)), "no node has room for some of its pods")
		}
		for len(j.placed) < int(j.target-j.Min) {
			j.placed = append(j.placed, noNode)
		}
		s.freeSoon.release(j.class, j.placed[j.target-j.Min:]...)
	}
}

// rollBackStalledGrowth removes a job's last pods if they have no node, and none has got one for growthTimeout.
func (s *simulation) rollBackStalledGrowth(j *jobState) {
	surplus, stalled := j.surplus(), 0
	for stalled < len(surplus) && surplus[len(surplus)-1-stalled] == "" {
		stalled++
	}
	// A job that has no pods at all is between two attempts, which may take any time.
	betweenAttempts := j.unbound == len(j.Nodes) && !j.Unschedulable
	if stalled == 0 || j.Stopping || betweenAttempts {
		j.stalledSince, j.stalledPods = time.Time{}, 0
		return
	}
	if j.stalledPods != j.unbound {
		j.stalledSince, j.stalledPods = s.now, j.unbound
	}
	if deadline := j.stalledSince.Add(growthTimeout); s.now.Before(deadline) {
		s.recheckAt(deadline)
		return
	}
	j.rolledBack = true
	j.shrinkTo(j.sizeWith(len(surplus)-stalled), fmt.Sprintf("%d of its pods got no node in %v", stalled, growthTimeout))
}
