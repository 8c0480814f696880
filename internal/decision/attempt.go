package decision

import (
	"slices"
	"strings"

	"github.com/samber/lo"

	"github.com/trainyard-dev/trainyard/internal/nextstart"
	"github.com/trainyard-dev/trainyard/internal/observed"
	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
	"github.com/trainyard-dev/trainyard/pkg/lifecycle"
	"github.com/trainyard-dev/trainyard/pkg/plan"
)

// An attempt goes from Live (startAttempt) through Stopping (draft.stopAttempt) to Stopped (finishStopping).

// stopIfPaused stops the attempt of a job that is suspended, that Kueue has evicted, or that can't be built.
func stopIfPaused(d *draft) {
	if d.isPaused() || d.attemptIsUnbuilt() && d.Blocked.Reason != "" {
		for _, r := range d.roles {
			if d.attemptIsLive() && r.restart != nil && r.restart.State == api.RestartStopping {
				noteNewPods(d, r)
			}
		}
		d.stopAttempt()
	}
}

// restartOnRequest restarts all programs, and ends any back-off, when the restart annotation has changed.
func restartOnRequest(d *draft) {
	value := d.Plan.Job.Annotations[api.RestartAnnotation]
	if value == "" || value == d.status.ObservedRestart {
		return
	}
	d.status.ObservedRestart = value
	for _, r := range d.roles {
		r.status.Budget.QuickFailures, r.status.Budget.NotBefore = 0, nil
	}
	if !d.attemptIsLive() {
		return
	}
	what, roles := "all pods", d.rolesInScope(nil, api.ScopeAll)
	if !strings.HasPrefix(value, api.NewPodsPrefix) && mayRestartInPlace(d.view, roles) {
		what = "all programs in place"
		beginRestart(d, roles, api.ScopeAll, api.RestartForRequest)
	} else {
		d.stopAttemptToRestart()
	}
	// A suspect is counted when it is concluded.
	if firstSuspect(d.view) == nil {
		d.countRestartOfAllRoles()
	}
	d.emit("RestartRequested", "Restarting "+what+", because the annotation "+api.RestartAnnotation+" changed")
}

// finishStopping moves the attempt to Stopped once it has no pod that may run, and can get none.
func finishStopping(d *draft) {
	attempt := &d.status.Attempt
	if attempt.State == api.AttemptStopping && attempt.Suspect == nil && !d.anyPodMayRun() && !mayGetMorePods(d.view) {
		attempt.State = api.AttemptStopped
		for _, r := range d.roles {
			r.restart, r.joining = nil, lifecycle.Indexes{}
		}
	}
}

func mayGetMorePods(v *view) bool {
	if !keepsFinishedPods(v) {
		return v.Observed.JobSet != nil || len(v.Observed.Jobs) > 0
	}
	jobIsActive := slices.ContainsFunc(v.Observed.Jobs, func(job *observed.Job) bool { return !job.CreatesNoPods })
	return !v.allPodsSucceeded() && !suspensionIsOverdue(v) && (jobIsActive || !v.jobSet().Inactive())
}

// keepsFinishedPods reports whether the attempt is stopped by suspending its JobSet, which leaves finished pods
// and their logs, and not by deleting it.
func keepsFinishedPods(v *view) bool {
	suspect, set := v.status.Attempt.Suspect, v.jobSet()
	ending := v.status.Outcome != nil || suspect != nil && !v.isRetried(*suspect)
	if !ending || !v.Plan.Ending.KeepPods || set == nil || set.Deleting {
		return false
	}
	isFinished := func(pod *observed.Pod) bool { return pod.State >= observed.PodSucceeded && !pod.Deleting && !pod.Gone }
	return set.Inactive() || v.status.Phase.Final() || slices.ContainsFunc(v.Observed.Pods, isFinished)
}

// startAttempt begins the next attempt, with empty ledgers, when nothing stands in its way. Until an attempt is
// built, it also keeps the sizes in the status up to date.
func startAttempt(d *draft) {
	status := d.status
	if status.Outcome != nil || status.Attempt.MayHavePods() && !d.attemptIsUnbuilt() {
		return
	}
	if len(d.Plan.Faults) == 0 {
		setSizes(d)
	}
	if d.isPaused() {
		for _, r := range d.roles {
			r.clearLedger()
		}
	}
	if !mayStartAttempt(d.view) {
		return
	}
	status.Attempt = api.AttemptStatus{Number: status.Attempt.Number + 1, State: api.AttemptLive, StartTime: d.timestamp()}
	setSizes(d)
	for _, r := range d.roles {
		restarting := r.replacing.Len() > 0
		r.ledger = ledger{}
		if restarting {
			r.replacing = r.allIndexes()
		}
		r.loadPodsAndPruneRetired(d.view)
	}
}

func mayStartAttempt(v *view) bool {
	lastOneIsOver := !v.attemptIsLive() && !v.anyPodMayRun()
	// With PoliciesEdited, this plan is the last attempt's. The next decision's plan has the edit.
	canBeBuilt := v.Blocked.Reason == "" && !v.PoliciesEdited
	return lastOneIsOver && canBeBuilt && !v.isPaused() && v.hasPassed(backoffEnd(v.roles...))
}

// setSizes sets the desired sizes for an attempt that has not been built. A live one also gets its policies, its
// agent and the bounds of its size.
func setSizes(d *draft) {
	d.status.DesiredNodes = desiredNodes(d.view)
	next := d.Plan.AttemptOf(d.status)
	for _, r := range d.roles {
		r.status.Desired, r.startedElastic = d.Plan.PodsIn(next, r.Role), r.Regroups
		r.replacing.Truncate(r.status.Desired)
	}
	if !d.attemptIsLive() {
		return
	}
	attempt := &d.status.Attempt
	attempt.Policies, attempt.MinNodes, attempt.MaxNodes = attemptPolicies(d.view), 0, 0
	attempt.AgentImage = d.Plan.Agent.Image
	attempt.InPlace, attempt.InitialNodes = d.Plan.RestartsInPlace() && d.Observed.Agents.Address != "" && !failsInPlace(d.view), 0
	if attempt.InPlace {
		attempt.InitialNodes = d.status.DesiredNodes
	}
	attempt.MinNodes, attempt.MaxNodes = sizesInPlace(d.view)
	for _, r := range d.roles {
		r.loadAttempt(d.view)
	}
}

// sizesInPlace returns the sizes that an attempt which starts now can take without a new one, or zeros.
func sizesInPlace(v *view) (least, most int32) {
	p := v.Plan
	least, most = p.Elastic.Min, p.Elastic.Max
	if p.Gang != "" && p.Sized != nil && !p.Sized.Regroups {
		// The gang's minimum is the size that it starts at, and no smaller one would get a replacement placed.
		least = v.status.DesiredNodes
	}
	switch {
	case p.Sized != nil && p.Sized.Regroups:
		return least, most
	case v.isElastic() && v.status.Attempt.InPlace && lo.EveryBy(p.TrainingRoles(), (*plan.Role).RestartsInPlace) &&
		nextstart.Covers(v.Chain, p, p.AttemptOf(v.status), least, most):
		return least, most
	}
	return 0, 0
}
