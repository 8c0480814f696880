package decision

import (
	"fmt"
	"slices"
	"time"

	"github.com/samber/lo"

	"github.com/trainyard-dev/trainyard/internal/explain"
	"github.com/trainyard-dev/trainyard/internal/observed"
	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
	"github.com/trainyard-dev/trainyard/pkg/lifecycle"
)

// Each wait of a restart in place is bounded. These times count from the end of the grace period, or of a back-off.
const (
	// stopTimeout allows for the agent's wait for GPU memory. A pod that has not stopped by then is replaced.
	stopTimeout = 75 * time.Second
	// A replacement has placementTimeout to get a node, and restartTimeout to start. Then all pods are made again, so that
	// the others don't hold their nodes for one that may never come.
	placementTimeout, restartTimeout = 2 * time.Minute, 15 * time.Minute

	// joinPatience is how long a launcher that regroups waits for pods that it can do without. It counts from the restart's beginning.
	joinPatience = 10 * time.Second
)

const reasonNewPods = "RestartingInNewPods"

// advanceRestarts takes each restart in place from Stopping to Starting, and ends it.
func advanceRestarts(d *draft) {
	for _, r := range d.roles {
		if !d.attemptIsLive() || r.restart == nil {
			continue
		}
		roles := d.restartingWith(r)
		if r != roles[0] {
			continue
		}
		if why := whyGiveUp(d.view, roles); why != "" {
			d.warn(reasonNewPods, "Making the pods again, because "+why)
			useNewPods(d, roles)
			continue
		}
		replaceUnresponsivePods(d, roles)
		switch {
		case r.restart.State == api.RestartStopping:
			replaceStragglers(roles)
			startIfAllAreReady(d, roles)
		case lo.EveryBy(roles, func(r *role) bool { return allHaveStartedAgain(d.view, r) }):
			for _, r := range roles {
				r.restart, r.restartIndexes = nil, lifecycle.Indexes{}
			}
		}
	}
}

// mayRunProgram reports whether a pod that takes part in a restart may still have processes of an earlier start, or get some.
func mayRunProgram(v *view, r *role, pod *observed.Pod) bool {
	neverStarted := pod.State == observed.PodGated || pod.AwaitsStart && (r.joining.Has(r.index(pod)) || pod.State < observed.PodStarting)
	// The agent of a pod that is told to stop exits, and only then shows why.
	return r.isRestarting(r.index(pod)) && pod.MayRun && !neverStarted && !isWaitingReplacement(r, pod) && !hasStopped(v, r, pod)
}

// isWaitingReplacement reports whether a pod was let through its gate for the restart that is under way.
func isWaitingReplacement(r *role, pod *observed.Pod) bool {
	return pod.AwaitsStart && pod.AwaitedAt == r.restart.Number && r.restart.State == api.RestartStopping
}

// missingFromStart returns the indexes in a restart that have no pod which is ready to start.
func missingFromStart(v *view, r *role) (missing lifecycle.Indexes) {
	var ready lifecycle.Indexes
	for _, pod := range r.pods {
		hasAddress := pod.IP != "" || pod.State == observed.PodRunning
		if pod.MayRun && pod.Stop == nil && r.matters(pod) && hasAddress && hasStopped(v, r, pod) && v.Observed.Agents.Of(pod).Connected {
			ready.Add(r.index(pod))
		}
	}
	for index := range r.allIndexes().All() {
		if r.isRestarting(index) && !ready.Has(index) {
			missing.Add(index)
		}
	}
	return missing
}

// replaceStragglers is for a launcher that regroups, and so may train without a pod which has yet to start. That pod would run
// its program without waiting for an order.
func replaceStragglers(roles []*role) {
	for _, r := range roles {
		for _, pod := range r.pods {
			isOnItsWay := pod.State > observed.PodGated && pod.State < observed.PodRunning && pod.MayRun && pod.Stop == nil
			if r.startedElastic && isOnItsWay && !pod.AwaitsStart && r.matters(pod) && r.retired.Len() < maxRetired {
				r.replacePod(r.index(pod), pod)
			}
		}
	}
}

// startIfAllAreReady moves a restart to Starting, and fixes which pods take part.
func startIfAllAreReady(d *draft, roles []*role) {
	if hasSuspect(roles) || !d.hasPassed(backoffEnd(roles...)) {
		return
	}
	joining := map[*role]lifecycle.Indexes{}
	for _, r := range roles {
		if slices.ContainsFunc(r.pods, func(pod *observed.Pod) bool { return mayRunProgram(d.view, r, pod) }) {
			return
		}
		left, possible := leftOutOfStart(d.view, r)
		if !possible {
			return
		}
		joining[r] = left
	}
	for _, r := range roles {
		r.restart.State, r.joining = api.RestartStarting, joining[r]
	}
}

// leftOutOfStart returns the indexes that a start now would go without, if the role can start.
func leftOutOfStart(v *view, r *role) (left lifecycle.Indexes, possible bool) {
	missing := missingFromStart(v, r)
	onlyJoiners := !slices.ContainsFunc(slices.Collect(missing.All()), func(index int32) bool { return !r.joining.Has(index) })
	switch {
	case r.restart.Scope == api.ScopePod:
		return r.joining, missing.Len() == 0
	case missing.Len() == 0:
		return missing, true
	case !r.startedElastic:
		// Its ranks are its indexes, so those of a growth come all together.
		return r.joining, onlyJoiners
	}
	isEnough := r.status.Desired-missing.Len() >= v.minPods(r) && (!r.HostsRendezvous || !missing.Has(0))
	// A pod that has run its program is either heard again, or replaced. Left out, it would keep a failure that has been answered.
	awaitsMember := slices.ContainsFunc(r.pods, func(pod *observed.Pod) bool {
		program := v.programOf(pod)
		return missing.Has(r.index(pod)) && pod.MayRun && r.matters(pod) && program != nil && !program.Waiting
	})
	return missing, isEnough && !awaitsMember && (onlyJoiners || v.hasPassed(r.restart.BeginTime.Add(joinPatience)))
}

func allHaveStartedAgain(v *view, r *role) bool {
	var started lifecycle.Indexes
	for _, pod := range r.pods {
		if r.matters(pod) && hasStartedAgain(v, r, pod) {
			started.Add(r.index(pod))
		}
	}
	for index := range r.allIndexes().All() {
		if r.isRestarting(index) && !started.Has(index) && !r.joining.Has(index) && !r.hasEnded(index) {
			return false
		}
	}
	return true
}

// waitsSince is when a role's restart began to wait for more than the grace period. A new leader waits afresh, since the order may be its to give.
func waitsSince(v *view, r *role) time.Time {
	return lo.Latest(lo.Latest(r.restart.BeginTime.Time, v.Observed.Agents.Since).Add(r.gracePeriod()), backoffEnd(v.restartingWith(r)...))
}

// unresponsivePods returns the pods whose agents hold a restart up.
func unresponsivePods(v *view, r *role) (pods []*observed.Pod, of int) {
	tooSlow := r.restart.State == api.RestartStopping && v.hasPassed(waitsSince(v, r).Add(stopTimeout))
	for _, pod := range r.pods {
		if index := r.index(pod); pod.State != observed.PodRunning || !pod.MayRun || pod.Stop != nil || !r.matters(pod) || !r.isRestarting(index) || r.joining.Has(index) {
			continue
		}
		of++
		if isOverdue(v, v.agentOf(r, pod)) && !hasStartedAgain(v, r, pod) || tooSlow && mayRunProgram(v, r, pod) {
			pods = append(pods, pod)
		}
	}
	return pods, of
}

// replaceUnresponsivePods is the next step for pods that can't be restarted in place. That counts as no further restart.
func replaceUnresponsivePods(d *draft, roles []*role) {
	for _, r := range roles {
		pods, _ := unresponsivePods(d.view, r)
		if len(pods) > 0 && r.restart.State == api.RestartStarting && r.restart.Scope != api.ScopePod {
			// Those that have started wait for a peer which may never come.
			beginRestart(d, roles, r.restart.Scope, r.restart.Reason)
		}
		for _, pod := range pods[:min(len(pods), max(maxRetired-r.retired.Len(), 0))] {
			d.warn("ReplacingPod", fmt.Sprintf("Replacing pod %s, because its agent has not restarted its program in time", explain.Pod(r.Name, r.index(pod))))
			r.replacePod(r.index(pod), pod)
		}
	}
}

// whyGiveUp returns a clause that says why a restart in place can't finish, if it can't.
func whyGiveUp(v *view, roles []*role) string {
	unresponsive, running := 0, 0
	for _, r := range roles {
		stopping := r.restart.State == api.RestartStopping
		pods, of := unresponsivePods(v, r)
		unresponsive, running = unresponsive+len(pods), running+of
		switch {
		case stopping && r.restart.Scope != api.ScopePod && r.countEnded() > 0:
			return fmt.Sprintf("a pod of role %q has ended, and its Job would not run it again", r.Name)
		case slices.ContainsFunc(pods, func(pod *observed.Pod) bool { return isWaitingReplacement(r, pod) }):
			return "the agent of a new pod doesn't reach the controller"
		case stopping && v.hasPassed(waitsSince(v, r).Add(placementTimeout)) && !hasNodesToStart(v, r):
			return fmt.Sprintf("a replacement in role %q has got no node in %v", r.Name, placementTimeout)
		case v.hasPassed(waitsSince(v, r).Add(restartTimeout)):
			return fmt.Sprintf("the restart in place has not finished in %v", restartTimeout)
		}
	}
	if unresponsive > 1 && 2*unresponsive > running {
		return "most of their agents don't answer"
	}
	return ""
}

func hasNodesToStart(v *view, r *role) bool {
	placed := r.countPods(func(pod *observed.Pod) bool { return isScheduled(pod) && !r.joining.Has(r.index(pod)) })
	return placed+r.countEnded() >= v.minPods(r) && !r.lacksRendezvousHost()
}

// lacksRendezvousHost reports whether a role that regroups through its pod 0 has no node for that.
func (r *role) lacksRendezvousHost() bool {
	return r.startedElastic && r.HostsRendezvous && r.countPods(func(pod *observed.Pod) bool { return isScheduled(pod) && r.index(pod) == 0 }) == 0
}

// useNewPods turns a restart in place into one with new pods. If its suspect has not been counted, it is counted then.
func useNewPods(d *draft, roles []*role) {
	r := roles[0]
	noteNewPods(d, r)
	if r.restart.Scope == api.ScopePod {
		for _, pod := range r.pods {
			if r.isRestarting(r.index(pod)) && r.matters(pod) && pod.State == observed.PodRunning && !isWaitingReplacement(r, pod) && !hasStartedAgain(d.view, r, pod) {
				if r.retired.Len() >= maxRetired {
					return
				}
				r.replacePod(r.index(pod), pod)
			}
		}
		r.restart = nil
		return
	}
	if len(roles) == 1 && r.restart.Scope == api.ScopeReplica && !r.resizable {
		r.retireJobs()
		return
	}
	d.stopAttemptToRestart()
	if r.restart.Reason == api.RestartForResize {
		for _, r := range d.roles {
			r.replacing = lifecycle.Indexes{}
		}
	}
}

// noteNewPods corrects the failure that a role's restart in place was for, since no pod is kept after all.
func noteNewPods(d *draft, r *role) {
	if last := len(d.status.Failures) - 1; last >= 0 && r.restart.Reason == api.RestartForFailure && r.restart.AnsweredBelow == r.restart.Number {
		d.status.Failures[last].InPlace, d.status.Failures[last].PodReplaced = false, false
	}
}

// restartDeadlines lists the moments at which a role's restart in place may go on without any event.
func restartDeadlines(v *view, r *role) []time.Time {
	if r.restart == nil || !v.attemptIsLive() {
		return nil
	}
	since := waitsSince(v, r)
	return []time.Time{r.restart.BeginTime.Add(joinPatience), since.Add(stopTimeout), since.Add(placementTimeout), since.Add(restartTimeout)}
}

// describeRestart says what a role's restart in place waits for, unless that is a pod.
func describeRestart(v *view, r *role) explain.Why {
	running := int32(lo.CountBy(r.pods, func(pod *observed.Pod) bool { return mayRunProgram(v, r, pod) }))
	if r.restart.State == api.RestartStopping && running > 0 {
		return explain.Because(reasonStopping, "Waiting for the programs of role %q to stop", r.Name)
	}
	return explain.Because("Starting", "Waiting for the programs of role %q to start again", r.Name)
}
