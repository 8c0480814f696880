package decision

import (
	"cmp"
	"strings"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/trainyard-dev/trainyard/internal/cause"
	"github.com/trainyard-dev/trainyard/internal/explain"
	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
)

// draft is a decision in the making. Its methods are the changes that several steps make.
type draft struct {
	*view
	events []explain.Event
	orders Orders
	// podsAreMissing means that the ledgers list a pod that was not observed.
	podsAreMissing bool
}

func newDraft(in Input) *draft {
	if in.Plan.Job.Status.Attempt.State == api.AttemptLive {
		// Blocking the job would stop the attempt.
		in.Observed.StartProblem = cmp.Or(in.QueueUnknown, in.Observed.StartProblem)
	} else {
		in.Blocked = cmp.Or(in.Blocked, in.QueueUnknown)
	}
	status := in.Plan.Job.Status.DeepCopy()
	// It also follows the edits of a job that has ended, for which no step runs.
	status.ObservedGeneration = in.Plan.Job.Generation
	return &draft{view: &view{Input: in, status: status, plugins: pluginsOf(in.Chain, in.Plan), supervisor: supervisorOf(in.Plan)}}
}

func (d *draft) emit(reason, message string) {
	d.events = append(d.events, explain.Event{Reason: reason, Message: message})
}

func (d *draft) warn(reason, message string) {
	d.events = append(d.events, explain.Event{Warning: true, Reason: reason, Message: message})
}

// setCondition sets a condition. It keeps the time of the last transition if the value stays the same.
func (d *draft) setCondition(kind string, value metav1.ConditionStatus, why explain.Why) {
	meta.SetStatusCondition(&d.status.Conditions, metav1.Condition{
		Type: kind, Status: value, Reason: why.Reason, Message: why.Message, ObservedGeneration: d.Plan.Job.Generation, LastTransitionTime: *d.timestamp(),
	})
}

// stopAttempt moves a live attempt to Stopping. From here on, nothing that its pods do is a new failure.
func (d *draft) stopAttempt() {
	if !d.attemptIsLive() {
		return
	}
	attempt := &d.status.Attempt
	attempt.State = api.AttemptStopping
	for _, r := range d.roles {
		attempt.Suspect, r.status.Ledger.Suspect = cmp.Or(attempt.Suspect, r.status.Ledger.Suspect), nil
	}
}

// stopAttemptFor stops the attempt with a failure as its suspect. concludeSuspects then restarts or ends the job.
// A suspect that one of the roles had came first, and gives way only to a lost node.
func (d *draft) stopAttemptFor(failure api.Failure) {
	d.stopAttempt()
	if d.status.Attempt.Suspect == nil || failure.Cause == api.CauseNode {
		d.status.Attempt.Suspect = &failure
	}
}

// stopAttemptToRestart stops the attempt, and has the job show as Restarting until the next one's pods run. It counts no restart.
func (d *draft) stopAttemptToRestart() {
	d.stopAttempt()
	for _, r := range d.roles {
		if r.Training() {
			r.replacing = r.allIndexes()
		}
	}
}

// endJob stops the attempt and sets the outcome. The phase becomes final when the pods have stopped.
func (d *draft) endJob(outcome api.Outcome) {
	if outcome.Phase == api.PhaseSucceeded && d.attemptIsLive() {
		// letPodsFinish clears it at once, unless there are pods to wait for.
		d.status.Attempt.FinishingSince = d.timestamp()
	}
	d.stopAttempt()
	if suspect := d.status.Attempt.Suspect; suspect != nil {
		d.status.Attempt.Suspect = nil
		d.recordFailure(*suspect, api.ActionEndJob)
	}
	outcome.Message = clip(outcome.Message)
	d.status.Outcome = &outcome
}

// countRestart enters a restart in the status, once its cause is certain, and charges it to the role that failed.
func (d *draft) countRestart(failure api.Failure, action api.Action) {
	r := d.role(failure.Role)
	if r == nil || action == api.ActionRestartAll && r.Training() {
		d.countRestartOfAllRoles()
	} else {
		d.status.Restarts++
		r.status.Restarts++
	}
	if r != nil {
		charge := d.plugins.Charge(r.forPolicy(), failure, d.status, d.Now)
		r.status.Budget, d.status.BlamedNodes = charge.Budget, charge.BlamedNodes
	}
	d.recordFailure(failure, action)
}

func (d *draft) countRestartOfAllRoles() {
	d.status.Restarts++
	for _, r := range d.roles {
		if r.Training() && r.status.Desired > 0 {
			r.status.Restarts++
		}
	}
}

const keptFailures = 5

var consequences = map[api.Action]string{
	api.ActionRestartAll:     "restarting all pods",
	api.ActionRestartReplica: "restarting the role",
	api.ActionRestartPod:     "replacing the pod",
	api.ActionRestartWorkers: "its launcher has started the workers again",
	api.ActionContinue:       "going on without it",
	api.ActionEndJob:         "ending the job",
}

var restartActions = map[api.RestartScope]api.Action{
	api.ScopeAll: api.ActionRestartAll, api.ScopeReplica: api.ActionRestartReplica, api.ScopePod: api.ActionRestartPod,
}

func consequenceOf(failure api.Failure) string {
	switch {
	case failure.InPlace:
		return "restarting in place"
	case failure.PodReplaced && failure.Action != api.ActionRestartPod:
		return "replacing that pod, and restarting the others in place"
	}
	return consequences[failure.Action]
}

// recordFailure adds to status.failures, with an event.
func (d *draft) recordFailure(failure api.Failure, action api.Action) {
	failure.Action = action
	d.status.Failures = append(d.status.Failures[max(len(d.status.Failures)+1-keptFailures, 0):], failure)
	d.warn(cause.EventReason(failure.Cause), cause.Describe(failure)+"; "+consequenceOf(failure)+cause.LogEnding(failure))
}

// clip bounds a message, parts of which come from users and other controllers.
func clip(text string) string {
	const size = 4096
	if len(text) <= size {
		return text
	}
	return strings.ToValidUTF8(text[:size], "") + "…"
}
