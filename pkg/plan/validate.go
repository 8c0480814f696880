package plan

import (
	"strconv"

	"github.com/samber/lo"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"

	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
)

// podSuffixLength is the length of what the Job controller adds to a host name to make a pod's name.
const podSuffixLength = len("-abcde")

// Validate records the faults that are no plugin's concern. The chain calls it after the plugins, which add and size roles.
func (p *Plan) Validate() {
	p.validateJob()
	p.validateTemplate()
	p.validatePatches()
	p.validateWorkspace()
	p.validateWorkspaceUnits()
	p.validateRunPolicy(p.RuntimePath("runPolicy"), p.Runtime.Spec.RunPolicy)
	p.validateRunPolicy(JobPath("runPolicy"), p.Job.Spec.RunPolicy)
	p.validateRoleSettings(p.RuntimePath("roles"), p.Runtime.Spec.Roles, false)
	p.validateRoleSettings(JobPath("roles"), p.Job.Spec.Roles, true)
	for _, role := range p.Roles {
		p.validateSize(role)
		p.validatePod(role)
	}
	p.validateTotalSize()
}

func (p *Plan) validateTotalSize() {
	pods := func(role *Role) int64 { return int64(p.PodsIn(Attempt{Nodes: p.MaxNodes()}, role)) }
	switch {
	case lo.SumBy(p.Roles, pods) > maxPods:
		largest := lo.MaxBy(p.Roles, func(a, b *Role) bool { return pods(a) > pods(b) })
		p.Refuse(p.SizePath(largest), "the job could have more than %d pods, which is the limit", maxPods)
	case len(p.TrainingRoles()) == 0 && !p.Abstract:
		p.Refuse(JobPath("roles"), "no training role has any pods; give one replicas")
	}
}

func (p *Plan) validateJob() {
	if !p.Abstract {
		for _, problem := range validation.IsDNS1035Label(p.Job.Name) {
			p.Refuse(field.NewPath("metadata", "name"), "becomes part of host names, so %s", problem)
		}
	}
	if p.Runtime.Deprecated {
		p.Warnings = append(p.Warnings, "runtime "+strconv.Quote(p.Runtime.Name)+" is deprecated; ask its owner what replaces it")
	}
	if trainer, path := p.Job.Spec.Trainer, JobPath("trainer"); trainer != nil && p.NeedTrainer(path) {
		if trainer.NumNodes != nil && *trainer.NumNodes < 1 {
			p.Refuse(path.Child("numNodes"), "is %d; it must be at least 1 (to stop a job's pods, set spec.suspend)", *trainer.NumNodes)
		}
		p.validatePlacement(path, trainer.Placement)
		p.validateProgram(path, trainer.Program)
		for i, claim := range trainer.ResourceClaimsPerNode {
			p.validateReference(path.Child("resourceClaimsPerNode").Index(i).Child("resourceClaimTemplateName"), &claim.ResourceClaimTemplateName)
		}
	}
	if code, path := p.Job.Spec.Code, JobPath("code"); code != nil && p.NeedTrainer(path) {
		p.validateSubPath(path.Child("requirements"), code.Requirements)
		for i := range code.SecretNames {
			p.validateReference(path.Child("secretNames").Index(i), &code.SecretNames[i])
		}
	}
	if initializer := p.Job.Spec.Initializer; initializer != nil {
		p.validateDownload(JobPath("initializer", "dataset"), initializer.Dataset)
		p.validateDownload(JobPath("initializer", "model"), initializer.Model)
	}
}

func (p *Plan) validateDownload(path *field.Path, download *api.Download) {
	if download == nil {
		return
	}
	p.validateEnv(path.Child("env"), download.Env)
	if download.SecretRef != nil {
		p.validateReference(path.Child("secretRef", "name"), &download.SecretRef.Name)
	}
}

func (p *Plan) validateRunPolicy(path *field.Path, policy *api.RunPolicy) {
	if policy != nil {
		p.validateReference(path.Child("priorityClassName"), policy.PriorityClassName)
	}
}

func (p *Plan) validateRoleSettings(path *field.Path, roles []api.Role, inJob bool) {
	for i, settings := range roles {
		role := p.Role(settings.Name)
		// A runtime may hold settings for the initializers that are added only when a job asks for data.
		forInitializer := !inJob && (settings.Name == api.StepDataset || settings.Name == api.StepModel)
		if role == nil && !forInitializer {
			p.RefuseUnknownRole(path.Index(i).Child("name"), settings.Name)
		}
		if role != nil && role == p.Trainer && settings.UseTrainer != nil && !*settings.UseTrainer {
			p.NoEffect(Source{path.Index(i).Child("useTrainer"), inJob}, "the trainer role always runs spec.trainer; remove this")
		}
		p.validatePlacement(path.Index(i), settings.Placement)
		p.validateProgram(path.Index(i), settings.Program)
	}
}

func (p *Plan) validateSize(role *Role) {
	pods, jobs := p.PodsIn(Attempt{Nodes: p.MaxNodes()}, role), role.Job.Replicas
	switch {
	case role.Pods < 0, role.Pods == 0 && (role == p.Sized || role == p.Leader || role == p.Trainer):
		p.Refuse(p.SizePath(role), "role %q needs at least 1 pod", role.Name)
	case jobs > maxJobs:
		p.Refuse(p.RolePath(role).Child("replicas"), "is %d; the limit is %d", jobs, maxJobs)
	case role.Pods > maxPods:
		// validateTotalSize reports this.
	case role.Pods%jobs != 0:
		p.Refuse(p.SizePath(role), "role %q is split over %d Jobs, so its %d pods must be a multiple of that", role.Name, jobs, role.Pods)
	case role.Pods > 0:
		longest := p.Hostname(role, strconv.Itoa(int(jobs-1)), strconv.Itoa(int(pods/jobs-1)))
		excess := len(longest) + podSuffixLength - validation.DNS1035LabelMaxLength
		if excess >= len(p.Job.Name) {
			p.Refuse(p.RolePath(role).Child("name"), "leaves no room for a job's name in its pods' names; shorten it")
		} else if excess > 0 {
			p.Refuse(field.NewPath("metadata", "name"), "is too long for the names of role %q's pods; use at most %d characters",
				role.Name, len(p.Job.Name)-excess)
		}
	}
}
