package decision

import (
	"time"

	"github.com/samber/lo"

	"github.com/trainyard-dev/trainyard/internal/observed"
	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
	"github.com/trainyard-dev/trainyard/pkg/lifecycle"
)

// The programs of a job that grows train on while the added pods are scheduled and pull their images. Those pods are joiners:
// their programs wait, and a restart in place takes them in. So is a replacement that a launcher which regroups has started without.

// countMembers counts the indexes that the role's programs are started for.
func (r *role) countMembers() int32 { return r.status.Desired - r.joining.Len() }

// scopeOfResize is All, unless the launcher regroups: every role may have the list of the sized role's pods.
func scopeOfResize(r *role) api.RestartScope {
	return lo.Ternary(r.startedElastic, api.ScopeReplica, api.ScopeAll)
}

// admitJoiners begins a restart in place when the joiners are ready.
func admitJoiners(d *draft) {
	for _, r := range d.roles {
		if !d.attemptIsLive() || !d.status.Attempt.InPlace || r.restart != nil {
			continue
		}
		replaceUnreachableWaiters(d, r)
		due, roles := joinersDueAt(d.view, r), d.rolesInScope(r, scopeOfResize(r))
		switch {
		case !d.attemptIsLive() || due.IsZero() || !d.hasPassed(due) || r.succeeded.Len() > 0:
		case mayRestartInPlace(d.view, roles):
			beginRestart(d, roles, scopeOfResize(r), api.RestartForResize)
			d.status.Phase = api.PhaseScaling
		default:
			d.warn(reasonNewPods, "Making the pods again, because the programs can't be restarted in place to take the added pods in")
			d.stopAttempt()
			d.status.Phase = api.PhaseScaling
		}
	}
}

// replaceUnreachableWaiters bounds the wait of a pod for an order that can't reach it, outside a restart. If its agent
// has never been heard, its replacement's would not be either.
func replaceUnreachableWaiters(d *draft, r *role) {
	for _, pod := range r.pods {
		agent := d.agentOf(r, pod)
		switch {
		case pod.State != observed.PodRunning || !pod.MayRun || pod.Stop != nil || !r.matters(pod) || !r.holdsBackProgram(pod) || !isOverdue(d.view, agent):
		case agent.Heard.IsZero():
			d.warn(reasonNewPods, "Making the pods again, because the agent of a new pod doesn't reach the controller")
			d.stopAttempt()
			return
		case r.retired.Len() < maxRetired:
			r.replacePod(r.index(pod), pod)
		}
	}
}

// joinersDueAt is when to take a role's joiners in: as soon as all are ready, or else a while after the first, if the launcher
// regroups. It is zero if there is no such time yet.
func joinersDueAt(v *view, r *role) (due time.Time) {
	var ready lifecycle.Indexes
	for _, pod := range r.pods {
		agent := v.Observed.Agents.Of(pod)
		if r.joining.Has(r.index(pod)) && pod.State == observed.PodRunning && pod.Stop == nil && r.matters(pod) && agent.Connected && agent.Program != nil {
			ready.Add(r.index(pod))
			if at := agent.Since.Add(joinPatience); due.IsZero() || at.Before(due) {
				due = at
			}
		}
	}
	switch {
	case ready.Len() > 0 && ready.Len() == r.joining.Len():
		return v.Now
	case r.startedElastic:
		return due
	}
	return time.Time{}
}

// replaceJoiner answers the failure of a pod that no program depends on yet.
func replaceJoiner(d *draft, f podFailure) {
	if mustPostpone(d.view, f) {
		return
	}
	f.role.replacePod(f.Index, f.pod)
	f.PodReplaced = true
	d.countRestart(f.Failure, api.ActionRestartPod)
}

// dropJoiners takes a growth back if the training has finished without it. Where the launcher regroups, the joiners are latecomers.
func dropJoiners(d *draft, r *role) {
	if r.joining.Len() > 0 && r.succeeded.Len() > 0 && !r.startedElastic {
		d.status.DesiredNodes -= r.joining.Len()
		r.setDesired(r.countMembers())
	}
}
