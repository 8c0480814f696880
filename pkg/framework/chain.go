package framework

import (
	"cmp"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/trainyard-dev/trainyard/internal/recovery"
	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
	"github.com/trainyard-dev/trainyard/pkg/plan"
)

// Chain is plugins in the order in which they run.
type Chain []Plugin

// Plan is the first pass: it merges a job with its runtime and has each plugin shape the result.
func (c Chain) Plan(job *api.TrainJob, runtime *plan.Runtime) *plan.Plan {
	return c.shape(func() *plan.Plan { return plan.New(job, runtime) })
}

// PlanRuntime is the first pass for a runtime on its own, to find its faults.
func (c Chain) PlanRuntime(runtime *plan.Runtime) *plan.Plan {
	return c.shape(func() *plan.Plan { return plan.ForRuntime(runtime) })
}

func (c Chain) shape(merge func() *plan.Plan) *plan.Plan {
	p := merge()
	c.dropUnservedPolicies(p)
	for i, plugin := range c {
		if err := cmp.Or(recovery.Call(func() { plugin.Shape(p) }), checkPlan(p)); err != nil {
			// The plugin may have left the plan half changed, and an attempt that runs still needs a whole one.
			p = c.without(i).shape(merge)
			p.Incomplete = true
			blamePlugin(&p.Faults, plugin, err)
			return p
		}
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
		err := recovery.Call(func() {
			plugin.Build(b)
			if watcher, ok := plugin.(Watcher); ok {
				watcher.Watches(p)
			}
		})
		if err := cmp.Or(err, b.checkObjects()); err != nil {
			blamePlugin(&b.faults, plugin, err)
			return nil, b.faults
		}
	}
	b.announcePorts()
	b.orderEnv()
	b.addSchedulingGates()
	b.admit()
	b.checkSize()
	if len(b.faults) > 0 {
		return nil, b.faults
	}
	return &b.Objects, nil
}

// Check returns every reason why the job could not be built, at any size that it can reach.
func (c Chain) Check(p *plan.Plan) plan.Faults {
	_, faults := c.Build(p, plan.Attempt{Number: plan.LateAttempt, Nodes: p.MaxNodes(), InPlace: p.RestartsInPlace()})
	return faults
}

// Watches returns the kinds of the companions that belong to each of the plan's attempts.
func (c Chain) Watches(p *plan.Plan) []schema.GroupVersionKind {
	var kinds []schema.GroupVersionKind
	for _, plugin := range c {
		if watcher, ok := plugin.(Watcher); ok {
			// Build reports such a panic as a fault.
			_ = recovery.Call(func() { kinds = append(kinds, watcher.Watches(p)...) })
		}
	}
	return kinds
}
