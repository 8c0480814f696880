// Package terminal owns how a job ends: its policies and limits, and its terminal condition (condition.go).
package terminal

import (
	"slices"
	"time"

	"github.com/samber/lo"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"
	jobset "sigs.k8s.io/jobset/api/jobset/v1alpha2"

	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
	"github.com/trainyard-dev/trainyard/pkg/framework"
	"github.com/trainyard-dev/trainyard/pkg/plan"
)

// Plugin serves the complete and fail policies, the time limits, clean-up and the stop annotation.
type Plugin struct{}

// Shape implements framework.Plugin.
func (Plugin) Shape(p *plan.Plan) {
	policy, ending := p.RunPolicy, &p.Ending
	ending.Complete = ptr.Deref(policy.CompletePolicy, api.EndingAll)
	ending.Fail = ptr.Deref(policy.FailPolicy, api.EndingAny)
	ending.TimeLimit = seconds(policy.TimeLimitSeconds)
	ending.StartTimeout = seconds(policy.StartTimeoutSeconds)
	ending.ActiveDeadline = seconds(p.Job.Spec.ActiveDeadlineSeconds)
	ending.KeepPods = ptr.Deref(policy.CleanPodPolicy, api.CleanNone) == api.CleanNone
	if ttl := policy.TTLSecondsAfterFinished; ttl != nil {
		ending.TTL = new(seconds(ttl))
	}
	if ttl := p.Template.TTLSecondsAfterFinished; ttl != nil {
		ending.JobSetTTL = new(seconds(ttl))
	}

	for _, role := range p.Roles {
		role.Complete = ptr.Deref(role.Policies.Complete, api.EndingAll)
		role.Fail = ptr.Deref(role.Policies.Fail, api.EndingAny)
		if !role.Training() {
			if source, set := p.RoleSource(role, func(r *api.Role) bool { return r.CompletePolicy != nil || r.FailPolicy != nil }, "name"); set {
				p.NoEffect(source, "an initializer has to succeed, so it takes no completePolicy or failPolicy")
			}
		}
		adoptDeadline(p, role)
	}
	if p.Template.SuccessPolicy != nil {
		adoptSuccessPolicy(p)
	}
	for _, role := range p.Roles {
		setFinishTimeout(p, role)
	}
	if len(p.TrainingRoles()) > 0 && len(counted(p, ending.Complete, completeOf)) == 0 && !p.Abstract {
		p.Warn(plan.JobPath("runPolicy", "completePolicy"), "no role counts towards it, so the job can never succeed")
	}
	if value, set := p.Job.Annotations[api.StopAnnotation]; set && stopPhase(p) == "" {
		p.Refuse(field.NewPath("metadata", "annotations").Key(api.StopAnnotation), "is %q; make it Preempted or Failed", value)
	}
}

func seconds[T int32 | int64](count *T) time.Duration {
	return plan.Seconds(int64(ptr.Deref(count, 0)))
}

func setFinishTimeout(p *plan.Plan, role *plan.Role) {
	source, set := p.RoleSource(role, func(r *api.Role) bool { return r.FinishTimeoutSeconds != nil }, "finishTimeoutSeconds")
	switch {
	case !set:
	case !role.Training():
		p.NoEffect(source, "an initializer has ended before the job can succeed; remove it")
	case p.Ending.TemplateSucceeds || !p.ManagesRestarts:
		p.NoEffect(source, "JobSet would stop the pods, by the runtime's own successPolicy or failurePolicy; set a completePolicy and runPolicy.restart, which replace those")
	default:
		role.FinishTimeout = seconds(role.Policies.FinishTimeoutSeconds)
	}
}

// adoptDeadline turns a deadline on a role's Job into the job's. The Job controller would enforce it by
// deleting pods, which looks like a preemption and would be retried for ever.
func adoptDeadline(p *plan.Plan, role *plan.Role) {
	deadline := seconds(role.Job.Template.Spec.ActiveDeadlineSeconds)
	if deadline <= 0 || !p.ManagesRestarts {
		return
	}
	p.Warn(p.RolePath(role).Child("template", "spec", "activeDeadlineSeconds"), "applies to the whole job; use runPolicy.timeLimitSeconds")
	if p.Ending.ActiveDeadline == 0 || deadline < p.Ending.ActiveDeadline {
		p.Ending.ActiveDeadline = deadline
	}
}

// adoptSuccessPolicy restates the template's own policy as ours, so that under it too a pod that was
// told to stop has not succeeded.
func adoptSuccessPolicy(p *plan.Plan) {
	if p.RunPolicy.CompletePolicy != nil || slices.ContainsFunc(p.Roles, func(r *plan.Role) bool { return r.Policies.Complete != nil }) {
		p.Warn(p.RuntimePath("template", "spec", "successPolicy"), "is replaced by the completePolicy that is set")
		return
	}
	policy := p.Template.SuccessPolicy
	p.Ending.TemplateSucceeds = true
	if policy.Operator == jobset.OperatorAny {
		p.Ending.Complete = api.EndingAny
	}
	for _, role := range p.Roles {
		if len(policy.TargetReplicatedJobs) > 0 && !slices.Contains(policy.TargetReplicatedJobs, role.Name) {
			role.Complete = api.EndingNone
		}
	}
}

// Build implements framework.Plugin.
func (Plugin) Build(b *framework.Builder) {
	for _, role := range b.Roles() {
		// JobSet would run a Job again that its TTL had removed.
		b.Job(role).Template.Spec.TTLSecondsAfterFinished = nil
	}
	policy := b.JobSet.Spec.SuccessPolicy
	deciding := slices.DeleteFunc(counted(b.Plan, api.EndingAll, completeOf), func(role *plan.Role) bool { return b.Pods(role) == 0 })
	if !b.Plan.Ending.TemplateSucceeds || len(deciding) == 0 {
		b.JobSet.Spec.SuccessPolicy = nil
		return
	}
	// An initializer's success is not the job's, and a role with no pods can't be named.
	if len(policy.TargetReplicatedJobs) > 0 || len(deciding) < len(b.Roles()) {
		policy.TargetReplicatedJobs = lo.Map(deciding, func(role *plan.Role, _ int) string { return role.Name })
	}
}
