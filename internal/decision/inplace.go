package decision

import (
	"cmp"
	"slices"
	"time"

	"github.com/samber/lo"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/trainyard-dev/trainyard/internal/agent/protocol"
	"github.com/trainyard-dev/trainyard/internal/cause"
	"github.com/trainyard-dev/trainyard/internal/observed"
	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
	"github.com/trainyard-dev/trainyard/pkg/lifecycle"
)

// A restart in place keeps every pod that it can. It is entered in the ledger of each role that takes part:
//
//  1. beginRestart has the programs stop. The failure that it is for is a suspect, and a pod that is lost is retired.
//  2. When all have stopped, concludeSuspectInPlace counts the first cause, and may retire its pod too.
//  3. advanceRestarts waits for the replacements, whose programs wait too, and then has all programs start.
//
// This file answers failures with such a restart. barrier.go sees it through, and gives it up for new pods if that takes too long.

// isRestarting reports whether the pod of an index takes part in a restart in place. One that a shrink removes does too.
func (r *role) isRestarting(index int32) bool {
	return r.restart != nil && (r.restart.Scope != api.ScopePod || r.restartIndexes.Has(index))
}

func (r *role) isStopping(index int32) bool {
	return r.isRestarting(index) && r.restart.State == api.RestartStopping
}

// restartingWith returns the roles that take part in a role's restart.
func (v *view) restartingWith(r *role) []*role {
	return lo.Filter(v.roles, func(other *role, _ int) bool { return other.restart != nil && other.restart.Number == r.restart.Number })
}

func hasSuspect(roles []*role) bool {
	return slices.ContainsFunc(roles, func(r *role) bool { return r.status.Ledger.Suspect != nil })
}

// rolesInScope returns the roles whose programs a restart of that scope starts again.
func (v *view) rolesInScope(r *role, scope api.RestartScope) []*role {
	if scope != api.ScopeAll {
		return []*role{r}
	}
	return lo.Filter(v.roles, func(other *role, _ int) bool {
		return other.Training() && other.status.Desired > 0 && !runsAfterTraining(v, other)
	})
}

// scopeInPlace is the scope whose programs stop after a failure. A launcher that regroups would carry on by itself, but under
// NCCL its workers don't notice that a peer has left.
func scopeInPlace(v *view, r *role, failure api.Failure) api.RestartScope {
	if scope := v.retry(failure).Scope; scope != api.ScopePod || !r.startedElastic {
		return scope
	}
	return api.ScopeReplica
}

// attemptMayRestartInPlace leaves aside the state of the pods.
func attemptMayRestartInPlace(v *view) bool {
	set := v.jobSet()
	return v.attemptIsLive() && v.status.Attempt.InPlace && !failsInPlace(v) && !v.isPaused() && len(v.Plan.Faults) == 0 &&
		set != nil && !set.Deleting && !set.Inactive() && !elasticityWasEdited(v)
}

// elasticityWasEdited reports whether the chain would now wire the pods in another way than they were.
func elasticityWasEdited(v *view) bool {
	resizable := v.status.Attempt.MaxNodes > 0
	return v.Plan.Sized != nil && (resizable && !v.isElastic() || !resizable && v.Plan.Sized.Regroups)
}

// mayRestartInPlace reports whether the programs of these roles can all be stopped and started again by their agents.
func mayRestartInPlace(v *view, roles []*role) bool {
	return attemptMayRestartInPlace(v) && hearsSomeAgent(v) && lo.EveryBy(roles, func(r *role) bool {
		hadStarted := r.missingIndexes()
		for _, pod := range r.pods {
			if !r.matters(pod) || pod.State < observed.PodRunning {
				continue
			}
			hadStarted.Add(r.index(pod))
			survives := pod.State == observed.PodRunning && pod.MayRun && pod.Stop == nil && !v.nodeIsLost(pod)
			if survives && !r.joining.Has(r.index(pod)) && r.restart == nil && isOverdue(v, v.agentOf(r, pod)) {
				return false
			}
		}
		// A Job never runs an index again once its pod has ended for good.
		return r.RestartsInPlace() && r.countEnded() == 0 && (r.restart != nil || hadStarted.Len() >= v.minPods(r))
	})
}

// beginRestart has the programs of these roles stop. It takes the place of any restart that one of them is in.
func beginRestart(d *draft, roles []*role, scope api.RestartScope, reason api.RestartReason) {
	for _, r := range roles {
		if r.restart != nil && r.restart.Scope == api.ScopeAll {
			scope = api.ScopeAll
			roles = lo.Union(roles, d.restartingWith(r))
		}
	}
	d.status.Attempt.RestartsInPlace++
	for _, r := range roles {
		restart := &api.RestartInPlace{
			Number: d.status.Attempt.RestartsInPlace, Reason: reason, Scope: scope, State: api.RestartStopping,
			BeginTime: metav1.NewMicroTime(d.Now.Truncate(time.Microsecond)), AnsweredBelow: lo.FromPtr(r.restart).AnsweredBelow,
		}
		if r.restart != nil && r.restart.State == api.RestartStopping && reason != api.RestartForFailure {
			restart.Reason, restart.BeginTime = r.restart.Reason, r.restart.BeginTime
		}
		if reason != api.RestartForFailure && !hasSuspect(roles) {
			restart.AnsweredBelow = restart.Number
		}
		r.restart, r.restartIndexes = restart, lifecycle.Indexes{}
	}
}

// replacePod has the pod of an index made again. pod is nil if it has vanished.
func (r *role) replacePod(index int32, pod *observed.Pod) {
	r.seen.Remove(index)
	r.replacing.Add(index)
	if pod != nil {
		r.retired.Insert(pod.UID)
	}
}

// answerInPlace answers the failures that leave the other pods in place, and returns the rest.
func answerInPlace(d *draft, failures []podFailure) (rest []podFailure) {
	if !d.status.Attempt.InPlace {
		return failures
	}
	// decided means that an earlier failure is going to have new pods made, or to end the job.
	decided := false
	for _, f := range failures {
		r, scope, isHeld := f.role, scopeInPlace(d.view, f.role, f.Failure), f.pod != nil && d.holdsFailure(f.pod)
		switch {
		case f.pod != nil && r.isRetired(f.pod), isHeld && r.isStopping(f.Index):
			// The answer to an earlier failure has covered this one.
			continue
		case !r.Training():
		case r.joining.Has(f.Index) && d.isRetried(f.Failure):
			replaceJoiner(d, f)
			continue
		case r.isStopping(f.Index):
			if joinRestart(d, f) {
				continue
			}
		case scope == api.ScopePod:
			if isHeld && restartOneProgram(d, f) {
				continue
			}
		case !decided && (d.isRetried(f.Failure) || mayBeCausedByRestart(d.view, f.Failure)) && mayRestartInPlace(d.view, d.rolesInScope(r, scope)):
			beginRestart(d, d.rolesInScope(r, scope), scope, api.RestartForFailure)
			r.status.Ledger.Suspect = cmp.Or(r.status.Ledger.Suspect, &f.Failure)
			if isHeld || joinRestart(d, f) {
				continue
			}
		}
		decided = decided || scope != api.ScopePod
		// A pause would delete the pod before it has ended, and its failure would pass for part of that.
		if isHeld && !d.isPaused() {
			d.endContainer(f.pod)
		} else {
			rest = append(rest, f)
		}
	}
	return rest
}

// joinRestart is for the end of a pod whose program was going to stop anyway. It reports whether the restart takes care of that,
// now or in a later decision. It doesn't if the policy gives that failure no restart.
func joinRestart(d *draft, f podFailure) bool {
	r, roles := f.role, d.restartingWith(f.role)
	if mustPostpone(d.view, f) {
		return true
	}
	// Kueue fails a pod that it has sent to a node which is gone, when it has found another.
	isReplacement := f.pod != nil && isWaitingReplacement(r, f.pod) && f.Reason != observed.ReasonTerminatedByKueue
	isNewFault := !hasSuspect(roles) && (r.restart.Reason != api.RestartForFailure || isReplacement)
	for _, other := range roles {
		suspect := other.status.Ledger.Suspect
		if suspect != nil && explainsCrashInPlace(f.Failure, *suspect) && mayTakeBlame(d.view, r, f.Failure, *suspect) {
			other.status.Ledger.Suspect = &f.Failure
		}
	}
	switch {
	case d.isRetried(f.Failure):
	case hasSuspect(roles):
		// If it gets the blame, the job may end, and its pod should stay for its log.
		return true
	case isNewFault || f.Cause != api.CauseProcess:
		return false
	}
	r.replacePod(f.Index, f.pod)
	if isNewFault {
		f.PodReplaced = true
		d.countRestart(f.Failure, restartActions[d.retry(f.Failure).Scope])
		for _, other := range roles {
			other.restart.Reason = api.RestartForFailure
		}
	}
	return true
}

// mustPostpone reports whether a pod can't be retired yet: its kubelet may still say that it was evicted, or the ledger is full.
func mustPostpone(v *view, f podFailure) bool {
	return f.Cause == api.CauseProcess && v.mayProveEvicted(f.pod) || f.role.retired.Len() >= maxRetired
}

// explainsCrashInPlace is cause.Explains for an attempt in which no pod is deleted because another has crashed. An agent
// reports a crash sooner than the API server shows the deletion that caused it.
func explainsCrashInPlace(loss, crash api.Failure) bool {
	isDeletion := loss.Reason == observed.ReasonDeleted || loss.Reason == cause.ReasonVanished
	return crash.Cause == api.CauseProcess && loss.Cause != api.CauseProcess &&
		(cause.Explains(loss, crash) || crash.Reason == protocol.ReasonPeerLost || isDeletion && !loss.Time.After(crash.Time.Time))
}

// restartOneProgram is for the scope Pod. It reports false if the pod is to end instead.
func restartOneProgram(d *draft, f podFailure) bool {
	r := f.role
	beganEarlier := r.restart != nil && r.restart.Number <= d.Plan.Job.Status.Attempt.RestartsInPlace
	switch {
	case !attemptMayRestartInPlace(d.view):
		return false
	case beganEarlier:
		// A role has one restart at a time, and this one's turn is next.
	case mayBeCausedByRestart(d.view, f.Failure):
		tryNewPods(d, f.Failure)
		r.replacePod(f.Index, f.pod)
	case !d.isRetried(f.Failure) || needsNewPod(d.view, f.Failure):
		return false
	default:
		if r.restart == nil {
			beginRestart(d, []*role{r}, api.ScopePod, api.RestartForFailure)
		}
		r.restartIndexes.Add(f.Index)
		r.restart.AnsweredBelow, f.InPlace = r.restart.Number, true
		d.countRestart(f.Failure, api.ActionRestartPod)
	}
	return true
}

// needsNewPod reports whether a plugin blames a failure on the node, or its pod has been blamed twice running.
func needsNewPod(v *view, failure api.Failure) bool {
	last := lo.LastOrEmpty(v.status.Failures)
	isSecond := last.InPlace && last.Pod == failure.Pod && failure.Time.Sub(last.Time.Time) < v.role(failure.Role).Restart.ResetAfter
	return failure.Cause != api.CauseProcess || isSecond
}

// concludeSuspectInPlace counts the restart once no pod is left that could show an earlier cause.
func concludeSuspectInPlace(d *draft, r *role) {
	roles, suspect, mayBeRevised := d.restartingWith(r), *r.status.Ledger.Suspect, false
	for _, other := range roles {
		// A joiner runs no program.
		members := lo.Reject(other.pods, func(pod *observed.Pod, _ int) bool { return other.joining.Has(other.index(pod)) })
		suspect = likeliestCause(d.view, suspect, other, members)
		mayBeRevised = mayBeRevised || slices.ContainsFunc(other.pods, func(pod *observed.Pod) bool {
			return mayRunProgram(d.view, other, pod) || d.mayProveEvicted(pod)
		})
	}
	r.status.Ledger.Suspect = &suspect
	if suspect.Cause == api.CauseProcess && mayBeRevised {
		return
	}
	blamed := d.role(suspect.Role)
	pod, isKept := lo.Find(blamed.pods, func(pod *observed.Pod) bool {
		return pod.Name == suspect.Pod && d.holdsFailure(pod) && !blamed.isRetired(pod)
	})
	scope := scopeInPlace(d.view, blamed, suspect)
	switch wider := lo.Without(d.rolesInScope(blamed, scope), roles...); {
	case mayBeCausedByRestart(d.view, suspect):
		r.status.Ledger.Suspect = nil
		tryNewPods(d, suspect)
		useNewPods(d, roles)
		return
	case !d.isRetried(suspect) && isKept:
		d.endContainer(pod)
		return
	case !d.isRetried(suspect) || len(wider) > 0 && !mayRestartInPlace(d.view, wider):
		useNewPods(d, append(roles, wider...))
		return
	case len(wider) > 0:
		beginRestart(d, append(roles, wider...), scope, api.RestartForFailure)
		roles = d.restartingWith(r)
	}
	if isKept && needsNewPod(d.view, suspect) {
		blamed.replacePod(suspect.Index, pod)
		isKept = false
	}
	r.status.Ledger.Suspect, suspect.InPlace, suspect.PodReplaced = nil, isKept, !isKept
	d.countRestart(suspect, restartActions[d.retry(suspect).Scope])
	for _, other := range roles {
		other.restart.AnsweredBelow = other.restart.Number
	}
}
