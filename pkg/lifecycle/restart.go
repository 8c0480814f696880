package lifecycle

import (
	"fmt"
	"slices"
	"time"

	"k8s.io/utils/ptr"

	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
)

const (
	keptFailures = 5
	// maxRetired leaves room in the ledger for a role's Jobs. Further faults wait for the next decision.
	maxRetired = 512
	// podLag is how long the pods get to explain a JobSet's failure before it is taken as it is.
	podLag = 5 * time.Second
)

// handleFaults answers each fault with the restart that its role's policy gives, or with the fail policy.
func (d *decider) handleFaults() {
	if !d.live() {
		return
	}
	var faults []fault
	if d.Plan.Ending.TemplateRestarts {
		faults = d.falseSuccesses()
	} else {
		faults = d.faults()
	}
	// Whoever takes the quota away may delete pods before Trainyard does.
	if d.held() {
		faults = slices.DeleteFunc(faults, func(f fault) bool { return f.Cause == api.CauseDisruption })
	}
	if len(faults) > 0 && d.gaveUpWaiting(faults[0]) {
		d.emit(true, "PeersNotStarted", Describe(faults[0].Failure)+" while it waited for other pods to start; "+
			"starting all pods again, which counts as no restart"+lastWords(faults[0].Failure))
		d.stopAttempt()
		return
	}
	if slices.ContainsFunc(faults, d.endsAttempt) {
		first := slices.IndexFunc(faults, func(f fault) bool {
			return d.endsAttempt(f) || f.Cause == api.CauseNode && f.role.Restart.OnNodeLoss
		})
		d.blame(faults[first].Failure)
		return
	}
	if d.handleBrokenJobSet() {
		return
	}
	for _, f := range faults {
		// Whether this is the program's failure is not known yet, and the later ones may follow from it.
		if f.Cause == api.CauseProcess && d.mayProveEvicted(f.pod) {
			break
		}
		// An earlier fault may have ended the attempt or taken this pod with it.
		dealtWith := f.role.replacing.Has(f.Index) && !f.role.seen.Has(f.Index)
		if d.live() && !dealtWith && !f.role.ended(f.Index) && f.role.retired.Len() < maxRetired {
			d.handleInPlace(f)
		}
	}
	for _, r := range d.roles {
		d.widenIfStuck(r)
	}
}

func (d *decider) scope(f fault) api.RestartScope {
	launchedRigid := f.role.Regroups && !f.role.regroups
	if launchedRigid || f.role.regroups && f.role.HostsRendezvous && (f.Index == 0 || f.role.Restart.Scope == api.ScopeReplica) {
		return api.ScopeAll
	}
	return f.role.Restart.Scope
}

// endsAttempt reports whether a fault stops every pod, whether or not they will start again.
func (d *decider) endsAttempt(f fault) bool {
	// Once some pods of a role that regroups have finished, a replacement would find no group to join.
	onlyAsAWhole := !d.Plan.Gated(f.role.Role) || d.Plan.Ending.TemplateRestarts || f.role.finishing()
	return onlyAsAWhole || d.scope(f) == api.ScopeAll && d.whyNotRetried(f.Failure) == ""
}

// whyNotRetried says why a failure gets no restart. It is empty if it gets one.
func (d *decider) whyNotRetried(failure api.Failure) string {
	r := d.role(failure.Role)
	if r == nil {
		return ""
	}
	policy, code := r.Restart, ptr.Deref(failure.ExitCode, 0)
	retried := map[api.Cause]bool{
		api.CauseNode:       policy.OnNodeLoss,
		api.CauseDisruption: policy.OnDisruption,
		api.CauseProcess:    policy.OnAnyExit || slices.Contains(policy.ExitCodes, code),
	}
	process := failure.Cause == api.CauseProcess
	switch {
	case process && slices.Contains(policy.FatalExitCodes, code):
		return "that code is never retried"
	case !retried[failure.Cause]:
		return "the restart policy doesn't retry that"
	case process && budgetUsed(r, failure) >= policy.Limit:
		return fmt.Sprintf("the restart limit of %d is used up", policy.Limit)
	}
	return ""
}

// blame stops the attempt for a failure. A role's own suspect, if there is one, came first and keeps the blame.
func (d *decider) blame(failure api.Failure) {
	d.stopAttempt()
	if d.Status.Attempt.Suspect == nil || failure.Cause == api.CauseNode {
		d.Status.Attempt.Suspect = &failure
	}
}

// handleBrokenJobSet deals with a JobSet that can't carry the attempt any further, and reports whether it did.
func (d *decider) handleBrokenJobSet() bool {
	set := d.jobSet()
	failure := api.Failure{Time: *d.timestamp(), Cause: api.CauseDisruption}
	if d.Plan.Leader != nil {
		failure.Role = d.Plan.Leader.Name
	}
	// A role that is finishing retires latecomers, and wants no replacements.
	awaitsPods := slices.ContainsFunc(d.roles, func(r *role) bool { return d.Plan.Gated(r.Role) && r.retired.Len() > 0 && !r.finishing() })
	switch {
	case d.held():
		return false
	case set == nil || set.Deleting:
		if d.untouched() {
			return false
		}
		failure.Reason, failure.Message = reasonJobSetDeleted, "its JobSet was deleted"
	case set.Completed && awaitsPods:
		d.restartUncounted()
		return true
	case set.Failed && !d.anyLive() && d.reached(set.Finished.Add(podLag)):
		failure.Reason, failure.Message = "JobSetFailed", "its JobSet failed: "+tail(set.Message)
	default:
		return false
	}
	d.blame(failure)
	return true
}

// handleInPlace deals with a fault of a gated role, where the JobSet outlives the pod.
func (d *decider) handleInPlace(f fault) {
	r := f.role
	switch {
	case d.whyNotRetried(f.Failure) != "":
		d.giveUp(f)
	case d.scope(f) == api.ScopePod:
		r.seen.remove(f.Index)
		r.replacing.Add(f.Index)
		if f.pod != nil {
			r.retired.Insert(f.pod.UID)
		}
		d.countRestart(f.Failure, api.ActionRestartPod)
	default:
		d.stopRole(r)
		r.status.Ledger.Suspect = &f.Failure
	}
}

// giveUp hands a fault that gets no restart to the fail policy.
func (d *decider) giveUp(f fault) {
	f.role.failed.Add(f.Index)
	f.role.replacing.remove(f.Index)
	verdict := d.verdict()
	if verdict.FailPolicyMet || verdict.Ends() && f.Cause == api.CauseProcess {
		d.blame(f.Failure)
		return
	}
	d.recordFailure(f.Failure, api.ActionContinue)
	if verdict.Outcome != nil {
		d.end(*verdict.Outcome)
	}
}

// stopRole retires a role's Jobs. JobSet makes them again, and their pods wait at the gate.
func (d *decider) stopRole(r *role) {
	for _, job := range r.jobs {
		r.retired.Insert(job.UID)
	}
	for _, pod := range r.pods {
		r.retired.Insert(pod.JobUID)
	}
	r.clearLedger()
	r.replacing = firstIndexes(r.status.Desired)
}

// widenIfStuck widens a restart that can't be finished. A Job never reruns an index whose pod exited 0,
// even if that was because it was told to stop. The restart has been counted already.
func (d *decider) widenIfStuck(r *role) {
	if !d.live() || r.replacing.Len() == 0 || r.finishing() || !d.Plan.Gated(r.Role) || d.Plan.Ending.TemplateRestarts {
		return
	}
	for _, job := range r.jobs {
		if r.retired.Has(job.UID) {
			continue
		}
		for completed := range ParseIndexes(job.Completed).all() {
			if index := r.offset(job.Index) + completed; !r.replacing.Has(index) || r.seen.Has(index) {
				continue
			}
			if set := d.jobSet(); r.regroups || set == nil || set.Completed {
				d.restartUncounted()
			} else {
				d.stopRole(r)
			}
			return
		}
	}
}

func (d *decider) restartUncounted() {
	d.stopAttempt()
	d.markReplacing()
}

// markReplacing notes that the next attempt's pods replace those of a restart.
func (d *decider) markReplacing() {
	for _, r := range d.roles {
		if r.Training() {
			r.replacing = firstIndexes(r.status.Desired)
		}
	}
}

// restartOnRequest restarts all when the annotation has changed.
func (d *decider) restartOnRequest() {
	value := d.Plan.Job.Annotations[api.RestartAnnotation]
	if value == "" || value == d.Status.ObservedRestart {
		return
	}
	d.Status.ObservedRestart = value
	for _, r := range d.roles {
		r.status.Budget.QuickFailures, r.status.Budget.NotBefore = 0, nil
	}
	if !d.live() {
		return
	}
	d.restartUncounted()
	if d.Status.Attempt.Suspect == nil {
		d.countAll()
	}
	d.emit(false, "RestartRequested", "Restarting all pods, because the annotation "+api.RestartAnnotation+" changed")
}

func (d *decider) countAll() {
	d.Status.Restarts++
	for _, r := range d.roles {
		if r.Training() && r.status.Desired > 0 {
			r.status.Restarts++
		}
	}
}

// countRestart enters a restart in the status, once its cause is certain.
func (d *decider) countRestart(failure api.Failure, action api.Action) {
	r := d.role(failure.Role)
	if r == nil || action == api.ActionRestartAll && r.Training() {
		d.countAll()
	} else {
		d.Status.Restarts++
		r.status.Restarts++
	}
	if r != nil {
		d.charge(r, failure)
	}
	d.recordFailure(failure, action)
}

func (d *decider) recordFailure(failure api.Failure, action api.Action) {
	failure.Action = action
	d.Status.Failures = keepLast(d.Status.Failures, failure, keptFailures)
	consequence := map[api.Action]string{
		api.ActionRestartAll:     "restarting all pods",
		api.ActionRestartReplica: "restarting the role",
		api.ActionRestartPod:     "replacing the pod",
		api.ActionContinue:       "going on without it",
		api.ActionEndJob:         "ending the job",
	}
	message := Describe(failure) + "; " + consequence[action]
	if failure.Cause == api.CauseProcess {
		message += lastWords(failure)
	}
	d.emit(true, eventReason(failure.Cause), message)
}

// recordTemplateFailure keeps the evidence of a failure that the template's own policy dealt with.
func (d *decider) recordTemplateFailure() {
	if faults := d.faults(); len(faults) > 0 {
		d.recordFailure(faults[0].Failure, api.ActionEndJob)
	}
}

func keepLast[T any](list []T, item T, size int) []T {
	list = append(list, item)
	return list[max(len(list)-size, 0):]
}
