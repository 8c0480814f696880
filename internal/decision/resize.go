package decision

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/samber/lo"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/trainyard-dev/trainyard/internal/explain"
	"github.com/trainyard-dev/trainyard/internal/observed"
	"github.com/trainyard-dev/trainyard/internal/policy"
	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
)

// The EDL plugin says what size an elastic job should have. This file brings the attempt to it.

const reasonResized = "Resized"

func (v *view) isElastic() bool { return v.Plan.Sized != nil && v.Plan.Elastic.Enabled() }

func (v *view) sizing() policy.Sizing {
	return policy.Sizing{
		Plan: v.Plan, Status: v.status, Grant: v.Grant, NoPlanner: v.NoPlanner, JobSetResizes: v.JobSetResizes, Now: v.Now,
		Paused: v.isPaused(), Queued: v.Queue != nil, Admitted: v.Queue != nil && v.Queue.Admitted,
	}
}

// desiredNodes is the size that the next attempt starts at.
func desiredNodes(v *view) int32 {
	switch {
	case v.isElastic():
		return v.plugins.Size(v.sizing()).Nodes
	case v.isPaused():
		return v.Plan.Nodes()
	}
	return policy.BaseNodes(v.Plan)
}

// resize changes the desired size of a live attempt, and stops the attempt if it can't take that size in place.
func resize(d *draft) {
	set := d.jobSet()
	if !d.attemptIsLive() || set == nil || d.Plan.Sized == nil {
		return
	}
	if !d.isElastic() || len(d.Plan.Faults) > 0 {
		if d.Queue != nil && d.Queue.Overdrawn {
			d.warn("LoanRecalled", "Stopping all pods: the queue needs the quota that it lent, and since its last edit the job can't shrink")
			d.stopAttempt()
		}
		return
	}
	r, sizing := d.role(d.Plan.Sized.Name), d.sizing()
	from, to := d.status.DesiredNodes, d.plugins.Size(sizing).Nodes
	byAgents := from != to && agentsCanResize(d.view, r, to)
	sizing.NeedsNewPods = from != to && !byAgents && !sizing.LauncherResizes()
	size := d.plugins.Size(sizing)
	// With no group left to take over their work, pods that are still finishing can't simply be removed.
	cutsOffWork := r.isFinishing() && r.countUnfinished(d.Plan.SizedPods(to)) > 0
	inPlace := sizing.ResizesInPlace(to) && !cutsOffWork
	message := fmt.Sprintf("Resizing from %d to %s", from, explain.Count(to, "node"))
	switch {
	case r.succeeded.Len() > 0 && (to > from || d.Queue == nil):
		// A job that is finishing is resized only to give quota back.
		return
	case from == to:
		// JobSet may have stopped accepting a change after it was decided.
		if set.Pods[r.Name] != r.status.Desired && !inPlace {
			d.stopAttempt()
		}
		return
	case !size.MayResize:
		return
	case inPlace && to > from && isShrinking(d.view, r):
		// A pod that a shrink is still removing must not be taken for one that the growth adds.
		return
	case inPlace:
		resizeInPlace(d, r, d.Plan.SizedPods(to), byAgents)
	default:
		message += " by a new attempt"
		d.stopAttempt()
	}
	d.status.DesiredNodes, d.status.Phase = to, api.PhaseScaling
	d.emit(reasonResized, message+": "+size.Why)
}

// agentsCanResize reports whether a restart in place can bring a role to that many nodes.
func agentsCanResize(v *view, r *role, nodes int32) bool {
	pods := v.Plan.SizedPods(nodes)
	switch {
	case pods < r.status.Desired && !removesMembers(r, pods):
		return true
	case !r.startedElastic && v.Plan.Elastic.AllowRestart && pods < r.status.Desired && hasPodOnExcludedNode(v, r):
		// The job shrinks to do without that node, and the highest indexes may be on others.
		return false
	}
	return mayRestartInPlace(v, v.rolesInScope(r, scopeOfResize(r)))
}

func removesMembers(r *role, pods int32) bool {
	for index := pods; index < r.status.Desired; index++ {
		if !r.joining.Has(index) {
			return true
		}
	}
	return false
}

func hasPodOnExcludedNode(v *view, r *role) bool {
	excluded, _ := exclusions(v, r)
	return r.countPods(func(pod *observed.Pod) bool { return slices.Contains(excluded, pod.Node) }) > 0
}

// resizeInPlace sets a role's number of pods. With byAgents, those that it gains are joiners, and the loss of others restarts the programs at once.
func resizeInPlace(d *draft, r *role, pods int32, byAgents bool) {
	for index := r.status.Desired; byAgents && index < pods; index++ {
		r.joining.Add(index)
	}
	// What is left of a shrink would otherwise be taken for the failures of new pods. A deleted pod is shown to the next
	// decision too, if the reply to this one's write is lost.
	for _, pod := range r.pods {
		if index := r.index(pod); index >= r.status.Desired && index < pods && r.retired.Len() < maxRetired {
			r.retired.Insert(pod.UID)
		}
	}
	mustRestart := byAgents && removesMembers(r, pods)
	r.setDesired(pods)
	if mustRestart {
		beginRestart(d, d.rolesInScope(r, scopeOfResize(r)), scopeOfResize(r), api.RestartForResize)
	}
}

// isShrinking reports whether the JobSet or the pods have yet to come down to the role's desired size.
func isShrinking(v *view, r *role) bool {
	set := v.jobSet()
	return set != nil && set.Pods[r.Name] > r.status.Desired || slices.ContainsFunc(r.pods, func(pod *observed.Pod) bool {
		return r.index(pod) >= r.status.Desired && !pod.Gone && (pod.MayRun || pod.Deleting)
	})
}

// exclusions returns the nodes that the pods of a resizable role must keep off, and how soon that may change.
func exclusions(v *view, r *role) (nodes []string, recheckAfter time.Duration) {
	if !r.resizable || !v.isElastic() {
		return nil, 0
	}
	sizing := v.sizing()
	sizing.Pods = r.pods
	demand := v.plugins.Demand(sizing)
	return demand.ExcludedNodes, demand.RecheckAfter
}

// excludedFor returns the exclusions that hold for one pod. A pod that the job can't train without is better placed on a
// doubtful node than on none, though not on a dead one.
func excludedFor(v *view, r *role, pod *observed.Pod, excluded []string) []string {
	if r.index(pod) < v.minPods(r) && r.status.Active < v.minPods(r) {
		excluded = nil
	}
	return lo.Union(excluded, v.silentNodeNames())
}

// replaceOverconstrainedPods retires the unscheduled pods whose affinity rules out a node that they may use by now.
// A pod's affinity can't change once its scheduling gate is removed.
func replaceOverconstrainedPods(d *draft) {
	if !d.attemptIsLive() {
		return
	}
	for _, r := range d.roles {
		excluded, _ := exclusions(d.view, r)
		for _, pod := range r.pods {
			if pod.State != observed.PodUnscheduled || pod.ExcludedNodes == "" || r.isBeingRemoved(pod) || r.retired.Len() >= maxRetired {
				continue
			}
			if !sets.New(excludedFor(d.view, r, pod, excluded)...).HasAll(strings.Split(pod.ExcludedNodes, ",")...) {
				r.seen.Remove(r.index(pod))
				r.retired.Insert(pod.UID)
			}
		}
	}
}
