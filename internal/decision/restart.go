package decision

import (
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"

	"github.com/trainyard-dev/trainyard/internal/cause"
	"github.com/trainyard-dev/trainyard/internal/observed"
	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
)

// trainyardRestarts is the usual supervisor. The restart plugin has set the Jobs up to restart nothing themselves, and
// says what each failure gets. This file turns its answer into changes of the status.
type trainyardRestarts struct{}

func (trainyardRestarts) recordPods(d *draft) {
	recordPods(d, func(r *role) bool { return !r.gated })
}

// handleFailures restarts in place where it can. Otherwise it stops the attempt, or else answers each failure within it.
func (trainyardRestarts) handleFailures(d *draft) {
	if !d.attemptIsLive() {
		return
	}
	failures := answerInPlace(d, dropExpectedDisruptions(d.view, findFailures(d.view)))
	if len(failures) > 0 && timedOutWaitingForPeers(d.view, failures[0]) {
		d.warn("PeersNotStarted", cause.Describe(failures[0].Failure)+" while it waited for other pods to start; "+
			"starting all pods again, which counts as no restart"+cause.LogEnding(failures[0].Failure))
		d.stopAttempt()
	} else if failure, found := failureThatStopsAttempt(d.view, failures); found {
		d.stopAttemptFor(failure)
	} else if completedBeforeReplacements(d.view) {
		d.stopAttemptToRestart()
	} else if failure, found := jobSetFailure(d.view); found {
		d.stopAttemptFor(failure)
	} else {
		restartWithinAttempt(d, failures)
	}
}

// shortestRendezvousTimeout is the least time that a launcher waits for its peers. A failure that comes no later is the program's own.
const shortestRendezvousTimeout = time.Minute

// timedOutWaitingForPeers reports whether a pod failed after a long wait for peers that had not started, because they
// had no node or no image yet. Every launcher times out then, and the program is not to blame.
func timedOutWaitingForPeers(v *view, f podFailure) bool {
	retry := v.retry(f.Failure)
	plainCrash := f.Cause == api.CauseProcess && f.Reason != observed.ReasonOOM && f.Reason != observed.ReasonEvicted && !retry.Fatal
	waitedLong := f.StartTime != nil && f.Time.Sub(f.StartTime.Time) > shortestRendezvousTimeout
	wasRunning := meta.IsStatusConditionTrue(v.status.Conditions, api.ConditionRunning)
	// Pods that restart one by one are taken not to need each other.
	needsPeers := f.role.Training() && (retry.Scope != api.ScopePod || f.role.startedElastic)
	return plainCrash && waitedLong && !wasRunning && needsPeers && f.role.restart == nil && v.anyRole(func(r *role) bool {
		// Nobody waits for a role that the job can do without, or for one that JobSet has yet to start.
		dependency, _ := v.unmetDependency(r)
		isPeer := r == f.role || retry.Scope == api.ScopeAll && r.Training() && r.Fail != api.EndingNone && dependency == nil
		return isPeer && r.countStartedBy(f.Time.Time) < v.minPods(r)
	})
}

// failureThatStopsAttempt returns the failure to blame, if any of them stops every pod.
func failureThatStopsAttempt(v *view, failures []podFailure) (api.Failure, bool) {
	stopsAttempt := func(f podFailure) bool {
		retry := v.retry(f.Failure)
		// A role with no gate fails its JobSet. In one that is finishing, a replacement would find no group to join.
		// Nor would it in one whose launchers have been started again, for a group of their own.
		launchersRestarted := f.role.startedElastic && v.status.Attempt.RestartsInPlace > 0
		return !f.role.gated || f.role.isFinishing() || (retry.Scope == api.ScopeAll || launchersRestarted) && retry.WhyNot == ""
	}
	if !slices.ContainsFunc(failures, stopsAttempt) {
		return api.Failure{}, false
	}
	first := slices.IndexFunc(failures, func(f podFailure) bool {
		return stopsAttempt(f) || f.Cause == api.CauseNode && v.retriesCause(f.role, api.CauseNode)
	})
	return failures[first].Failure, true
}

// completedBeforeReplacements reports whether the JobSet has completed, and so creates no more pods, while a role needs some.
func completedBeforeReplacements(v *view) bool {
	set := v.jobSet()
	// A role that is finishing retires latecomers, and wants no replacements for them.
	return set != nil && set.Completed && !set.Deleting && !v.isPaused() &&
		v.anyRole(func(r *role) bool { return r.gated && r.retired.Len() > 0 && !r.isFinishing() })
}

// restartWithinAttempt answers the failures of gated roles, where the JobSet outlives the pod. It changes their ledgers.
func restartWithinAttempt(d *draft, failures []podFailure) {
	for _, f := range failures {
		// It is not known yet whether this is the program's failure, and the later ones may follow from it.
		if f.Cause == api.CauseProcess && d.mayProveEvicted(f.pod) {
			break
		}
		r, retry := f.role, d.retry(f.Failure)
		switch {
		case !d.attemptIsLive() || r.awaitsReplacement(f.Index) || r.hasEnded(f.Index):
			// The answer to an earlier failure has covered this one.
		case r.retired.Len() >= maxRetired:
		case retry.WhyNot != "":
			giveUpPod(d, f)
		case retry.Scope == api.ScopePod:
			r.replacePod(f.Index, f.pod)
			f.PodReplaced = true
			d.countRestart(f.Failure, api.ActionRestartPod)
		case r.restart != nil || r.joining.Len() > 0:
			// Other roles, or the joiners, count on the pods that would go.
			d.stopAttemptFor(f.Failure)
		default:
			r.retireJobs()
			r.status.Ledger.Suspect = &f.Failure
		}
	}
	for _, r := range d.roles {
		widenImpossibleRestart(d, r)
	}
}

// giveUpPod marks a pod as failed for good, and lets the fail policy say whether the job goes on.
func giveUpPod(d *draft, f podFailure) {
	f.role.failed.Add(f.Index)
	f.role.replacing.Remove(f.Index)
	verdict := terminalVerdict(d.view)
	if verdict.FailPolicyMet || verdict.Ends() && f.Cause == api.CauseProcess {
		d.stopAttemptFor(f.Failure)
		return
	}
	d.recordFailure(f.Failure, api.ActionContinue)
	if verdict.Outcome != nil {
		d.endJob(*verdict.Outcome)
	}
}

// retireJobs restarts a role. JobSet creates the deleted Jobs again, and their pods wait at the scheduling gate.
// Replacing only the pods would not do, because a Job never reruns an index whose pod has exited 0.
func (r *role) retireJobs() {
	for _, job := range r.jobs {
		r.retired.Insert(job.UID)
	}
	for _, pod := range r.pods {
		r.retired.Insert(pod.JobUID)
	}
	r.expectReplacements()
}

// widenImpossibleRestart restarts the role, or else the attempt, if a pod that is to be replaced exited 0 when it was
// told to stop, since its Job will create no other. The restart has been counted already.
func widenImpossibleRestart(d *draft, r *role) {
	if !d.attemptIsLive() || !r.gated || r.isFinishing() || r.replacing.Len() == 0 {
		return
	}
	impossible := slices.ContainsFunc(r.jobs, func(job *observed.Job) bool {
		return !r.retired.Has(job.UID) && slices.ContainsFunc(r.completedIndexes(job), r.awaitsReplacement)
	})
	set := d.jobSet()
	switch {
	case !impossible:
	case r.resizable || r.restart != nil || set == nil || set.Completed:
		d.stopAttemptToRestart()
	default:
		r.retireJobs()
	}
}

func (trainyardRestarts) awaitsCause(v *view) bool {
	return v.anyRole(func(r *role) bool {
		return slices.ContainsFunc(r.pods, func(pod *observed.Pod) bool { return r.matters(pod) && v.mayProveEvicted(pod) })
	})
}

func (trainyardRestarts) wantsPod(r *role, index int32) bool {
	return !r.seen.Has(index) && !r.hasEnded(index)
}

func (trainyardRestarts) mayBeBackingOff(*role, *observed.Job) bool { return false }

func (trainyardRestarts) whyRemoveFinalizer(v *view, pod *observed.Pod) string {
	r := v.role(pod.Role)
	switch {
	case mustForceDelete(v, pod):
		return whyNodeIsLost
	case r != nil && !r.gated || !hasStoppedUnsuccessfully(pod):
	case v.status.Attempt.State == api.AttemptStopped:
		return whyJobIsSuspended
	case v.attemptIsLive() && pod.Deleting && r != nil && !r.retired.Has(pod.JobUID):
		// The Job controller can create no replacement in a namespace that is being deleted, and that namespace waits
		// for its pods before it deletes its Jobs. It removes the finalizers of a deleted Job's pods itself.
		return "it is deleted, and the Job controller would keep it until it has created a replacement"
	}
	return ""
}
