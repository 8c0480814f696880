package framework

import (
	"errors"
	"reflect"
	"slices"

	jobset "sigs.k8s.io/jobset/api/jobset/v1alpha2"

	"github.com/trainyard-dev/trainyard/internal/policy"
	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
	"github.com/trainyard-dev/trainyard/pkg/plan"
)

// A bug in a plugin blocks the jobs that meet it, with a fault that names the plugin, and harms nothing else.

func blamePlugin(faults *plan.Faults, plugin Plugin, err error) {
	faults.Add(plan.JobPath(), "the plugin %s failed on this job (%v); tell your platform team", NameOf(plugin), err)
}

// checkPlan finds a change after which the rest of Trainyard could not read the plan.
func checkPlan(p *plan.Plan) error {
	for _, role := range p.Roles {
		if role == nil || role.Job.Replicas < 1 || len(role.Pod().Spec.Containers) == 0 {
			return errors.New("it left a role with no Job or no container")
		}
	}
	for _, role := range []*plan.Role{p.Trainer, p.Sized, p.Leader} {
		if role != nil && !slices.Contains(p.Roles, role) || (p.Trainer == nil) != (p.Sized == nil) {
			return errors.New("it took the trainer, the sized role or the leader out of the plan")
		}
	}
	if p.Job == nil || p.Runtime == nil || p.Elastic.Step < 1 {
		return errors.New("it cleared the plan's Job, Runtime or Elastic")
	}
	return nil
}

// checkObjects finds a change after which the later plugins, or the controller, could not work with the objects.
func (b *Builder) checkObjects() error {
	if b.JobSet == nil || b.JobSet.Spec.Network == nil {
		return errors.New("it cleared the JobSet or its network")
	}
	isIntact := func(job jobset.ReplicatedJob, role *plan.Role) bool {
		spec := &job.Template.Spec
		return job.Name == role.Name && spec.Parallelism != nil && len(spec.Template.Spec.Containers) > 0
	}
	if !slices.EqualFunc(b.JobSet.Spec.ReplicatedJobs, b.roles, isIntact) {
		return errors.New("it added, moved or emptied a replicated job; roles are added in Shape")
	}
	if slices.ContainsFunc(b.Companions, func(c Companion) bool { return c.Object == nil }) {
		return errors.New("it added a companion with no object")
	}
	return nil
}

// dropUnservedPolicies reports the settings whose plugin has been taken out of the chain. The elastic policy has to be
// dropped before the frameworks see it.
func (c Chain) dropUnservedPolicies(p *plan.Plan) {
	const message = "has no effect, because the platform team has taken the plugin %s out of the chain; remove it"
	if p.Elastic.Enabled() && !policy.Has[policy.Scaler](c) {
		p.Elastic.Policy = api.ElasticNever
		p.NoEffect(p.PolicySource(func(r *api.RunPolicy) bool { return r.Elastic != nil }, "elastic"), message, "edl")
	}
	if policy.Has[policy.Restarter](c) {
		return
	}
	if p.RunPolicy.StallTimeoutSeconds != nil {
		p.NoEffect(p.PolicySource(func(r *api.RunPolicy) bool { return r.StallTimeoutSeconds != nil }, "stallTimeoutSeconds"), message, "restart")
	}
	for _, role := range p.Roles {
		if reflect.ValueOf(role.Policies.Restart).IsZero() {
			continue
		}
		source, own := p.RoleSource(role, func(r *api.Role) bool { return r.Restart != nil }, "restart")
		if shared := p.PolicySource(func(r *api.RunPolicy) bool { return r.Restart != nil }, "restart"); !own || shared.InJob {
			source = shared
		}
		p.NoEffect(source, message, "restart")
	}
}
