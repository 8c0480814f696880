// Package framework defines plugins, and the chain that runs them to turn a job and its runtime into
// a JobSet. The controller, the webhook and the command line all run the same chain.
package framework

import (
	"k8s.io/apimachinery/pkg/runtime/schema"

	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
	"github.com/trainyard-dev/trainyard/pkg/lifecycle"
	"github.com/trainyard-dev/trainyard/pkg/plan"
)

// Plugin is one link of the chain. It is a pure function of its arguments: no client, clock or randomness.
// Every plugin is called for every job, and returns at once if the job is none of its business.
//
// The other interfaces in this file are optional capabilities of a Plugin.
type Plugin interface {
	// Shape fills in the plugin's part of the plan, and calls p.Refuse for whatever it can't build. The
	// plan may have faults already, and may lack a trainer role or any role at all.
	Shape(p *plan.Plan)

	// Build adds the plugin's part to one attempt. It is called only for a plan with no faults, and
	// must not change the plan.
	Build(b *Builder)
}

// Named is a Plugin that chooses its own name. Any other has the name of its Go package.
type Named interface {
	Name() string
}

// Watcher is a Plugin whose companions belong to one attempt. Trainyard watches their kinds, brings
// back a companion that is deleted, and removes them all when the attempt stops.
type Watcher interface {
	// Watches returns the kinds of those companions for this plan. A kind need not be installed.
	Watches(p *plan.Plan) []schema.GroupVersionKind
}

// Terminator is a Plugin that can end a job. The first in the chain to end it decides.
type Terminator interface {
	// Terminal gives the terminal condition, from how far the job has come.
	Terminal(p *plan.Plan, progress lifecycle.Progress) lifecycle.Verdict
}

// Classifier is a Plugin that knows more about some failures than Trainyard does. The first in the chain to answer decides.
type Classifier interface {
	// Classify is given a process failure before the restart policy is, perhaps many times. Its Message holds
	// the end of the log, and then the process's traceback if there is one.
	Classify(p *plan.Plan, failure api.Failure) lifecycle.Classification
}
