package plan

import (
	"k8s.io/apimachinery/pkg/util/validation/field"

	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
)

// Source is where a setting was written: in the job or in the runtime, and at which path.
type Source struct {
	Path  *field.Path
	InJob bool
}

// PolicySource says where a field of the run policy got its value. isSet tells whether a policy sets it.
func (p *Plan) PolicySource(isSet func(*api.RunPolicy) bool, names ...string) Source {
	names = append([]string{"runPolicy"}, names...)
	if policy := p.Job.Spec.RunPolicy; policy != nil && isSet(policy) {
		return Source{Path: JobPath(names...), InJob: true}
	}
	return Source{Path: p.RuntimePath(names...)}
}

// RoleSource says where a field of a role's entry got its value, and whether either entry sets it.
func (p *Plan) RoleSource(role *Role, isSet func(*api.Role) bool, name string) (Source, bool) {
	if i := roleIndex(p.Job.Spec.Roles, role.Name); i >= 0 && isSet(&p.Job.Spec.Roles[i]) {
		return Source{Path: JobPath("roles").Index(i).Child(name), InJob: true}, true
	}
	if i := roleIndex(p.Runtime.Spec.Roles, role.Name); i >= 0 && isSet(&p.Runtime.Spec.Roles[i]) {
		return Source{Path: p.RuntimePath("roles").Index(i).Child(name)}, true
	}
	return Source{}, false
}

// RestartSource says where a field of a role's restart policy got its value, and whether that is the
// role's own entry in roles. Otherwise it is a run policy, which all roles share.
func (p *Plan) RestartSource(role *Role, isSet func(*api.Restart) bool, name string) (source Source, own bool) {
	roleSource, own := p.RoleSource(role, func(r *api.Role) bool { return r.Restart != nil && isSet(r.Restart) }, "restart")
	shared := p.PolicySource(func(r *api.RunPolicy) bool { return r.Restart != nil && isSet(r.Restart) }, "restart", name)
	if own && (roleSource.InJob || !shared.InJob) {
		roleSource.Path = roleSource.Path.Child(name)
		return roleSource, true
	}
	return shared, false
}

// SizePath is the path of the field that gave a role its size.
func (p *Plan) SizePath(role *Role) *field.Path {
	if role == nil {
		return JobPath("roles")
	}
	source, set := p.RoleSource(role, func(r *api.Role) bool { return r.Replicas != nil }, "replicas")
	switch {
	case role == p.Sized && p.Elastic.Enabled():
		return p.PolicySource(func(r *api.RunPolicy) bool { return r.Elastic != nil }, "elastic").Path
	case role == p.Sized && !source.InJob && p.TrainerSpec().NumNodes != nil:
		return JobPath("trainer", "numNodes")
	case set:
		return source.Path
	case role == p.Sized && p.MLPolicy().NumNodes != nil:
		return p.RuntimePath("mlPolicy", "numNodes")
	}
	return p.RolePath(role).Child("template", "spec", "parallelism")
}

// SchedulerSource says where a role's schedulerName got its value.
func (p *Plan) SchedulerSource(role *Role) Source {
	const name = "schedulerName"
	isSet := func(r *api.RunPolicy) bool { return r != nil && r.SchedulerName != nil }
	source := Source{Path: podSpecPath(p.RolePath(role)).Child(name)}
	if isSet(p.Runtime.Spec.RunPolicy) {
		source = Source{Path: p.RuntimePath("runPolicy", name)}
	}
	for path, patch := range p.rolePatches() {
		if patch.Name == role.Name && patch.Template.Spec.Template.Spec.SchedulerName != nil {
			source = Source{Path: podSpecPath(path).Child(name), InJob: true}
		}
	}
	if isSet(p.Job.Spec.RunPolicy) {
		source = Source{Path: JobPath("runPolicy", name), InJob: true}
	}
	return source
}

// AnnotationPath is the path at which an annotation of the JobSet got its value.
func (p *Plan) AnnotationPath(key string) *field.Path {
	path := p.RuntimePath("template")
	for patchPath, patch := range p.templatePatches() {
		if _, set := patch.Metadata.Annotations[key]; set {
			path = patchPath
		}
	}
	return path.Child("metadata", "annotations").Key(key)
}
