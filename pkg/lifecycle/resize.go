package lifecycle

import (
	"fmt"
	"slices"

	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
	"github.com/trainyard-dev/trainyard/pkg/plan"
)

// BaseNodes is the size that a job needs in order to run at all. A job that isn't elastic keeps its size
// through restarts, and takes a new one when it is next resumed or admitted.
func BaseNodes(p *plan.Plan) int32 {
	status := &p.Job.Status
	switch {
	case p.Sized == nil:
		return 0
	case p.Elastic.Enabled():
		return p.Elastic.Min
	case underWay(status) && status.DesiredNodes > 0:
		return status.DesiredNodes
	}
	return p.Nodes()
}

// underWay reports whether the job has made an attempt since it was last resumed or admitted.
func underWay(status *api.TrainJobStatus) bool {
	since, attempt := status.Clock.ActiveSince, status.Attempt.StartTime
	return since != nil && attempt != nil && !attempt.Before(since)
}

// Finishing reports whether a pod of the sized role has succeeded, after which the job grows no further.
func Finishing(p *plan.Plan) bool {
	return slices.ContainsFunc(p.Job.Status.Roles, func(role api.RoleStatus) bool { return role.Name == p.Sized.Name && role.Succeeded > 0 })
}

// wantedNodes is the size that the job should have now.
func (d *decider) wantedNodes() int32 {
	elastic := d.Plan.Elastic
	if d.Plan.Sized == nil || !elastic.Enabled() {
		if d.held() {
			return d.Plan.Nodes()
		}
		return BaseNodes(d.Plan)
	}
	nodes := d.Plan.Nodes()
	if elastic.Policy == api.ElasticAuto && !d.held() {
		nodes = elastic.Clamp(d.Status.DesiredNodes)
		if d.Grant != nil {
			nodes = elastic.Clamp(d.Grant.Nodes)
		}
	}
	if d.Queue != nil && d.Queue.Admitted && d.Grant != nil {
		nodes = min(nodes, d.Grant.Nodes)
	}
	return nodes
}

// ResizesInPlace reports whether an attempt could take that size with its other pods untouched, if JobSet lets it.
func ResizesInPlace(p *plan.Plan, nodes int32) bool {
	attempt := p.Job.Status.Attempt
	return p.Sized != nil && p.Sized.Regroups && attempt.MinNodes <= nodes && nodes <= attempt.MaxNodes
}

// Reach is the sizes that an elastic job may be given now. It is zero if the job can't be resized.
type Reach struct {
	Min, Max int32
	// Restarts is set if some of them take a new attempt.
	Restarts bool
}

// ReachOf narrows the job's bounds, unless it may restart, to those that its launcher was started with.
func ReachOf(p *plan.Plan, jobSetResizes bool) Reach {
	elastic, attempt := p.Elastic, p.Job.Status.Attempt
	inPlace := func(nodes int32) bool { return jobSetResizes && ResizesInPlace(p, nodes) }
	if elastic.AllowRestart || elastic.Policy == api.ElasticManual {
		return Reach{elastic.Min, elastic.Max, !inPlace(elastic.Min) || !inPlace(elastic.Max)}
	}
	low, high := elastic.Clamp(attempt.MinNodes+elastic.Step-1), elastic.Clamp(attempt.MaxNodes)
	if !inPlace(low) || !inPlace(high) {
		return Reach{}
	}
	return Reach{Min: low, Max: high}
}

// mayResize reports whether the job can be brought to that size now, one way or the other.
func (d *decider) mayResize(nodes int32) bool {
	elastic := d.Plan.Elastic
	// Quota that is taken back, and new bounds, leave no choice.
	forced := d.Queue != nil && nodes < d.Status.DesiredNodes || elastic.Clamp(d.Status.DesiredNodes) != d.Status.DesiredNodes
	return d.ResizesInPlace && ResizesInPlace(d.Plan, nodes) || elastic.Policy == api.ElasticManual || elastic.AllowRestart || forced
}

// resize follows the wanted size of a live attempt: in place where it can, and else by a new attempt.
func (d *decider) resize() {
	set := d.jobSet()
	if !d.live() || set == nil || d.Plan.Sized == nil {
		return
	}
	if !d.Plan.Elastic.Enabled() || len(d.Plan.Faults) > 0 {
		if d.Queue != nil && d.Queue.Overdrawn {
			d.emit(true, "LoanRecalled", "Stopping all pods: the queue needs the quota that it lent, and since its last edit the job can't shrink")
			d.stopAttempt()
		}
		return
	}
	r, from, to := d.role(d.Plan.Sized.Name), d.Status.DesiredNodes, d.wantedNodes()
	if r.succeeded.Len() > 0 && (to > from || d.Queue == nil) {
		return
	}
	// With no group left to take over their work, pods that are still finishing can't simply be removed.
	cutsOff := r.finishing() && r.unfinishedFrom(d.Plan.SizedPods(to)) > 0
	inPlace := d.ResizesInPlace && ResizesInPlace(d.Plan, to) && !cutsOff
	if from == to {
		// JobSet stopped accepting the change after it was decided.
		if set.Pods[r.Name] != r.status.Desired && !inPlace {
			d.stopAttempt()
		}
		return
	}
	// A pod that a shrink is still removing must not be taken for one that the growth adds.
	if !d.mayResize(to) || inPlace && to > from && d.shrinking(r) {
		return
	}

	message := fmt.Sprintf("Resizing from %d to %d nodes", from, to)
	d.Status.DesiredNodes, d.Status.Phase = to, api.PhaseScaling
	if inPlace {
		r.status.Desired = d.Plan.SizedPods(to)
		for _, indexes := range []*Indexes{&r.seen, &r.failed, &r.replacing} {
			indexes.truncate(r.status.Desired)
		}
	} else {
		message += " by a new attempt"
		d.stopAttempt()
	}
	why := "the spec asks for it"
	if d.Grant != nil && (d.Plan.Elastic.Policy == api.ElasticAuto || to != d.Plan.Nodes()) && d.Grant.Why != "" {
		why = d.Grant.Why
	}
	d.emit(false, ReasonResized, message+": "+why)
}

func (d *decider) shrinking(r *role) bool {
	set := d.jobSet()
	return set != nil && set.Pods[r.Name] > r.status.Desired ||
		slices.ContainsFunc(r.pods, func(pod *Pod) bool {
			return r.index(pod) >= r.status.Desired && !pod.Gone && (pod.MayRun || pod.Deleting)
		})
}

// scalingLimit says why the job's size can't follow its spec, if it can't.
func (d *decider) scalingLimit() Why {
	elastic, nodes := d.Plan.Elastic, d.Status.DesiredNodes
	var reach Reach
	// Reach goes by the stored attempt, which says nothing of one that has just begun.
	if elastic.Enabled() && d.Status.Attempt.Number == d.Plan.Job.Status.Attempt.Number {
		reach = ReachOf(d.Plan, d.ResizesInPlace)
	}
	switch {
	case d.Plan.Sized == nil || len(d.Plan.Faults) > 0 || d.Status.Outcome != nil:
	case elastic.Policy == api.ElasticManual && elastic.Requested != d.Plan.Nodes():
		return Why{"OutOfBounds", fmt.Sprintf("numNodes is %d, but runPolicy.elastic allows %d to %d in steps of %d, so the job is held at %d",
			elastic.Requested, elastic.Min, elastic.Max, elastic.Step, d.Plan.Nodes())}
	case !d.live():
	case !elastic.Enabled() && d.Plan.Nodes() != nodes:
		return Why{"NotElastic", fmt.Sprintf("The job stays at %d nodes until it is next resumed; to resize it while it runs, set runPolicy.elastic", nodes)}
	case reach.Max > 0 && (reach.Min > elastic.Min || reach.Max < elastic.Max):
		return Why{"NeedsRestart", fmt.Sprintf("The launcher was started for %d to %d nodes, and the job stays within that until it next restarts; "+
			"to restart it for a resize, set runPolicy.elastic.allowRestart", d.Status.Attempt.MinNodes, d.Status.Attempt.MaxNodes)}
	case elastic.Policy == api.ElasticAuto && !d.mayResize(nodes):
		return Why{"NeedsRestart", "A resize would restart the job, because its framework can't regroup or JobSet's ElasticJobSet gate is off; " +
			"set runPolicy.elastic.allowRestart to permit that"}
	case d.Queue != nil && d.Grant != nil && elastic.Enabled():
		if elastic.Policy == api.ElasticManual && nodes < d.Plan.Nodes() || elastic.Policy == api.ElasticAuto && nodes < elastic.Clamp(elastic.Max) {
			return Why{"Quota", fmt.Sprintf("The job is held at %d nodes: %s", nodes, d.Grant.Why)}
		}
	case elastic.Policy == api.ElasticAuto && d.Plan.TrainerSpec().NumNodes != nil:
		return Why{"SizedByTrainyard", "numNodes is ignored, because the elastic policy is Auto; to size the job yourself, make it Manual"}
	}
	return Why{}
}
