package policy

import (
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"

	"github.com/trainyard-dev/trainyard/internal/explain"
	"github.com/trainyard-dev/trainyard/internal/observed"
	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
	"github.com/trainyard-dev/trainyard/pkg/plan"
)

// Scaler is the plugin that owns elastic policy. Without one, no job is elastic.
type Scaler interface {
	// Demand says which sizes an elastic job's queue, or else the planner, may grant it.
	Demand(Sizing) Demand
	// Size says what size an elastic job should have now.
	Size(Sizing) Size
	// Limit is the condition ScalingLimited of any job: why its size can't follow its spec, or nothing.
	Limit(Sizing) explain.Why
}

// Sizing is everything that a job's size depends on.
type Sizing struct {
	Plan   *plan.Plan
	Status *api.TrainJobStatus
	Pods   []*observed.Pod
	// Paused means suspended or waiting for a queue. Queued means in a queue, whether Admitted or not.
	Paused, Queued, Admitted bool
	// Grant is nil if neither the queue nor the planner has named a size.
	Grant *Grant
	// NoPlanner means that the controller watches only some namespaces. The planner would take other namespaces' pods for free room.
	NoPlanner bool
	// JobSetResizes tells whether JobSet accepts a change of size: its feature gate ElasticJobSet is on.
	JobSetResizes bool
	// NeedsNewPods means that the state of the pods rules out a resize in place just now.
	NeedsNewPods bool
	Now          time.Time
}

// ResizesInPlace reports whether the current attempt can take a size and keep its other pods.
func (s Sizing) ResizesInPlace(nodes int32) bool {
	attempt := s.Status.Attempt
	return s.JobSetResizes && !s.NeedsNewPods && attempt.MinNodes <= nodes && nodes <= attempt.MaxNodes && (s.LauncherResizes() || s.AgentsResize())
}

// LauncherResizes reports whether the launcher would follow a resize by itself. After a restart in place, it knows only that start's size.
func (s Sizing) LauncherResizes() bool {
	return s.Plan.Sized.Regroups && s.Status.Attempt.RestartsInPlace == 0
}

// AgentsResize reports whether the agents can start the programs again at another size, as far as the status tells.
func (s Sizing) AgentsResize() bool {
	connected := meta.FindStatusCondition(s.Status.Conditions, api.ConditionAgentsConnected)
	return s.Status.Attempt.InPlace && s.Plan.Sized.RestartsInPlace() && (connected == nil || connected.Reason != explain.ReasonNotConnected)
}

// Grant is a size that a queue or the planner allows an elastic job.
type Grant struct {
	Nodes int32
	// Why explains the size, for the event and the condition.
	Why string
}

// Demand is what an elastic job asks for.
type Demand struct {
	// Min and Max are both zero if the job can't be resized now.
	Min, Max int32
	// WhyMax says why Max is lower than the spec allows, where the user needs to hear of it.
	WhyMax string
	// Restarts is set if some of these sizes take a new attempt.
	Restarts bool
	// ExcludedNodes are nodes that the job should do without, even at the cost of its size.
	ExcludedNodes []string
	// RecheckAfter is when time alone would change ExcludedNodes. Zero is never.
	RecheckAfter time.Duration
	// ForPlanner means that the planner sizes the job now.
	ForPlanner bool
}

// Size is the size that an elastic job should have.
type Size struct {
	Nodes int32
	// MayResize means that a live attempt may be brought to that size, in place or by a new attempt.
	MayResize bool
	// Why is a clause for the event.
	Why string
}

// BaseNodes is the size that a job needs in order to run at all. A job that isn't elastic keeps its size
// through restarts, and takes a new one when it is next resumed or admitted.
func BaseNodes(p *plan.Plan) int32 {
	status := &p.Job.Status
	resumed, started := status.Clock.ActiveSince, status.Attempt.StartTime
	startedSinceResume := resumed != nil && started != nil && !started.Before(resumed)
	switch {
	case p.Sized == nil:
		return 0
	case p.Elastic.Enabled():
		return p.Elastic.Min
	case startedSinceResume && status.DesiredNodes > 0:
		return status.DesiredNodes
	}
	return p.Nodes()
}

// Finishing reports whether a pod of the sized role has succeeded, after which the job grows no further.
func Finishing(p *plan.Plan) bool {
	return slices.ContainsFunc(p.Job.Status.Roles, func(role api.RoleStatus) bool { return role.Name == p.Sized.Name && role.Succeeded > 0 })
}
