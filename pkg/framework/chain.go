package framework

import (
	"k8s.io/apimachinery/pkg/runtime/schema"

	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
	"github.com/trainyard-dev/trainyard/pkg/lifecycle"
	"github.com/trainyard-dev/trainyard/pkg/plan"
)

// Chain is plugins in the order in which they run.
type Chain []Plugin

// Plan is the first pass: it merges a job with its runtime and has each plugin shape the result.
func (c Chain) Plan(job *api.TrainJob, runtime *plan.Runtime) *plan.Plan {
	return c.shape(plan.New(job, runtime))
}

// PlanRuntime is the first pass for a runtime on its own, to find its faults.
func (c Chain) PlanRuntime(runtime *plan.Runtime) *plan.Plan {
	return c.shape(plan.ForRuntime(runtime))
}

func (c Chain) shape(p *plan.Plan) *plan.Plan {
	for _, plugin := range c {
		plugin.Shape(p)
	}
	for _, role := range p.TrainingRoles() {
		p.ReserveEnv(role, "choose another name", identityNames...)
	}
	p.Validate()
	return p
}

// Build is the second pass: it builds the objects of one attempt, or says why it can't.
func (c Chain) Build(p *plan.Plan, attempt plan.Attempt) (*Objects, plan.Faults) {
	if len(p.Faults) > 0 {
		return nil, p.Faults
	}
	b := newBuilder(p, attempt)
	for _, plugin := range c {
		plugin.Build(b)
	}
	b.announcePorts()
	b.orderEnv()
	b.admit()
	b.checkSize()
	if len(b.faults) > 0 {
		return nil, b.faults
	}
	return &b.Objects, nil
}

// Check returns every reason why the job could not be built, at any size that it can reach.
func (c Chain) Check(p *plan.Plan) plan.Faults {
	_, faults := c.Build(p, plan.Attempt{Number: plan.LateAttempt, Nodes: p.MaxNodes()})
	return faults
}

// Judge returns the plan's terminal condition. The first plugin to end the job decides.
func (c Chain) Judge(p *plan.Plan) lifecycle.Judge {
	return func(progress lifecycle.Progress) lifecycle.Verdict {
		var soonest lifecycle.Verdict
		for _, plugin := range c {
			terminator, ok := plugin.(Terminator)
			if !ok {
				continue
			}
			verdict := terminator.Terminal(p, progress)
			if verdict.Ends() {
				return verdict
			}
			soonest.RecheckAfter = lifecycle.Sooner(soonest.RecheckAfter, verdict.RecheckAfter)
		}
		return soonest
	}
}

// Watches returns the kinds of the companions that belong to each of the plan's attempts.
func (c Chain) Watches(p *plan.Plan) []schema.GroupVersionKind {
	var kinds []schema.GroupVersionKind
	for _, plugin := range c {
		if watcher, ok := plugin.(Watcher); ok {
			kinds = append(kinds, watcher.Watches(p)...)
		}
	}
	return kinds
}
