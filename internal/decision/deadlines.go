package decision

import (
	"time"

	"github.com/trainyard-dev/trainyard/pkg/lifecycle"
)

// nextDeadline returns how soon time alone could change the decision, or zero. No event announces such a moment, so
// every comparison with the time in this package needs its line here.
func nextDeadline(v *view) (soonest time.Duration) {
	after := func(delay time.Duration) { soonest = lifecycle.Sooner(soonest, delay) }
	at := func(start time.Time, delay time.Duration) { after(start.Add(delay).Sub(v.Now)) }

	if v.status.Outcome == nil {
		after(terminalVerdict(v).RecheckAfter)
	}
	for _, ttl := range []*time.Duration{v.Plan.Ending.TTL, v.Plan.Ending.JobSetTTL} {
		if ttl != nil && v.status.EndTime != nil {
			at(v.status.EndTime.Time, *ttl)
		}
	}
	if set := v.jobSet(); set != nil && set.Failed && v.attemptIsLive() {
		at(set.Finished, podLag)
	}
	if set := v.jobSet(); set != nil && (v.status.Attempt.MayHavePods() || v.anyPodMayRun()) {
		at(set.JobsSuspended, suspensionTimeout)
	}
	for _, job := range v.Observed.Jobs {
		at(job.NoPodsSince, stuckAfter)
		at(job.InForegroundSince, foregroundTimeout)
	}
	for _, pod := range v.Observed.Pods {
		if node, down := v.Observed.DownNodes[pod.Node]; down {
			_, wait := node.Lost(pod, v.LostNodes.Grace, v.Now)
			after(wait)
		}
		if lostAt, isSilent := silentNodeLostAt(v, pod); isSilent {
			at(lostAt, 0)
		}
		if pod.AssignedNode != "" {
			at(pod.Created, reassignTime)
		}
		if pod.AwaitsFinalPhase {
			at(pod.Finished, finalPhaseTimeout)
		}
	}
	for _, node := range v.status.SilentNodes {
		at(node.LostTime.Time, silentNodeLifetime)
	}
	at(newPodsProvenAt(v), 0)
	at(launcherDeadline(v), 0)
	for _, pod := range runningAgents(v) {
		if !pod.Connected {
			at(awaitedSince(v, pod), connectTimeout)
		}
	}
	if watch := watchOf(v); watch.canTell {
		at(watch.lastLife, watch.timeout)
		if v.hasPassed(watch.deadline()) {
			after(stallRecheck(v))
		}
	}
	for _, r := range v.roles {
		for _, deadline := range append(restartDeadlines(v, r), backoffEnd(r), joinersDueAt(v, r)) {
			at(deadline, 0)
		}
		at(finishDeadline(v, r), 0)
		_, expiry := exclusions(v, r)
		after(expiry)
		if first := r.firstFinished(); first != nil && r.isFinishing() {
			at(first.Finished, joinTime)
		}
	}
	return soonest
}
