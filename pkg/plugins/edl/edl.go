// Package edl owns elastic policy ("elastic deep learning"): the size that a job starts at, the sizes that it asks for
// (demand.go), and the size that it should have now (size.go). The framework has already said whether its launcher can regroup.
package edl

import (
	"github.com/samber/lo"
	"k8s.io/utils/ptr"

	"github.com/trainyard-dev/trainyard/internal/explain"
	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
	"github.com/trainyard-dev/trainyard/pkg/framework"
	"github.com/trainyard-dev/trainyard/pkg/plan"
)

// Plugin serves runPolicy.elastic.
type Plugin struct{}

// Shape implements framework.Plugin.
func (Plugin) Shape(p *plan.Plan) {
	written := ptr.Deref(p.RunPolicy.Elastic, api.Elastic{})
	source := func(isSet func(*api.Elastic) bool, names ...string) plan.Source {
		return p.PolicySource(func(r *api.RunPolicy) bool { return r.Elastic != nil && isSet(r.Elastic) }, append([]string{"elastic"}, names...)...)
	}
	hasBounds := func(e *api.Elastic) bool {
		return e.MinNodes != nil || e.MaxNodes != nil || e.Step != nil || e.AllowRestart != nil
	}
	elastic := &p.Elastic
	if !elastic.Enabled() {
		if hasBounds(&written) {
			p.NoEffect(source(hasBounds), "has no effect unless its policy is Manual or Auto")
		}
		return
	}
	policy := source(func(e *api.Elastic) bool { return e.Policy != nil }, "policy")
	if !p.NeedTrainer(policy.Path) {
		return
	}

	switch {
	case written.MaxNodes == nil && !p.Abstract:
		p.Refuse(plan.JobPath("runPolicy", "elastic", "maxNodes"), "the policy %s needs to know the most nodes that the job can use", elastic.Policy)
	case written.MaxNodes != nil && *written.MaxNodes < elastic.Min:
		p.Refuse(source(hasBounds).Path, "minNodes (%d) is more than maxNodes (%d); set both", elastic.Min, *written.MaxNodes)
	case (elastic.Max-elastic.Min)%elastic.Step != 0:
		p.Refuse(source(hasBounds, "step").Path, "steps of %d don't lead from minNodes (%d) to maxNodes (%d); make maxNodes %d",
			elastic.Step, elastic.Min, elastic.Max, elastic.Clamp(elastic.Max))
	}
	if p.Sized.Job.Replicas > 1 {
		p.Refuse(policy.Path, "role %q is split over several Jobs, and can't be resized", p.Sized.Name)
	}
	if replicas, set := p.RoleSource(p.Sized, func(r *api.Role) bool { return r.Replicas != nil }, "replicas"); set && replicas.InJob {
		p.Refuse(replicas.Path, "would fix the size of an elastic role; remove it")
	}
	if elastic.Policy == api.ElasticManual && written.AllowRestart != nil {
		p.NoEffect(source(func(e *api.Elastic) bool { return e.AllowRestart != nil }, "allowRestart"),
			"is for the policy Auto; a Manual resize restarts the job whenever it has to")
	}
	if elastic.Policy == api.ElasticAuto && !elastic.AllowRestart && !p.Sized.Regroups && !p.Abstract && !mayRestartInPlace(p) {
		p.Warn(plan.JobPath("runPolicy", "elastic", "allowRestart"),
			"role %q can change size only in new pods, so the job stays at minNodes unless this is true", p.Sized.Name)
	}
	setStartSize(p)
}

// mayRestartInPlace looks ahead to what the restart and agent plugins are going to say.
func mayRestartInPlace(p *plan.Plan) bool {
	return ptr.Deref(p.RunPolicy.Agent, api.AgentEnabled) == api.AgentEnabled && lo.EveryBy(p.TrainingRoles(), func(role *plan.Role) bool {
		return len(role.Main().Command) > 0 && ptr.Deref(role.Policies.Restart.InPlace, true)
	})
}

// setStartSize sets the size that the job starts at. `kubectl scale` bypasses the webhook, so no value of
// numNodes may make a job invalid.
func setStartSize(p *plan.Plan) {
	elastic, numNodes := &p.Elastic, plan.JobPath("trainer", "numNodes")
	elastic.Requested = p.Nodes()
	if elastic.Policy == api.ElasticAuto {
		if p.TrainerSpec().NumNodes != nil {
			p.Warn(numNodes, "is ignored, because the elastic policy Auto starts the job at minNodes")
		}
		p.SetNodes(elastic.Min)
		return
	}
	p.SetNodes(elastic.Clamp(elastic.Requested))
	switch {
	case p.Abstract:
	case p.TrainerSpec().NumNodes == nil:
		p.Refuse(numNodes, "the elastic policy Manual needs it, because it is what `kubectl scale` sets")
	case p.Nodes() != elastic.Requested:
		p.Warn(numNodes, "runPolicy.elastic doesn't allow %s, so the job is held at %d", explain.Count(elastic.Requested, "node"), p.Nodes())
	}
}

// Build implements framework.Plugin. An elastic role needs nothing that its gate and its launcher don't give it.
func (Plugin) Build(*framework.Builder) {}
