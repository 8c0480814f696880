// Package framework defines plugins, and the chain that runs them to turn a job and its runtime into
// a JobSet. The controller, the webhook and the command line all run the same chain.
package framework

import (
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/trainyard-dev/trainyard/pkg/lifecycle"
	"github.com/trainyard-dev/trainyard/pkg/plan"
)

// Plugin is one link of the chain. It is a pure function of its arguments: no client, clock or randomness.
// Every plugin is called for every job, and returns at once if the job is none of its business.
type Plugin interface {
	// Shape settles the plugin's part of the plan, and calls p.Refuse for whatever it can't build. The
	// plan may have faults already, and may lack a trainer role or any role at all.
	Shape(p *plan.Plan)

	// Build adds the plugin's part to one attempt. It is called only for a plan with no faults, and
	// must not change the plan.
	Build(b *Builder)
}

// Watcher is a Plugin whose companions belong to one attempt. Trainyard watches their kinds, brings
// back a companion that is deleted, and removes them all when the attempt stops.
type Watcher interface {
	// Watches returns the kinds of those companions for this plan. A kind need not be installed.
	Watches(p *plan.Plan) []schema.GroupVersionKind
}

// Terminator is a Plugin that can end a job.
type Terminator interface {
	// Terminal gives the terminal condition, from how far the job has come.
	Terminal(p *plan.Plan, progress lifecycle.Progress) lifecycle.Verdict
}
