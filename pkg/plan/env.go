package plan

import (
	"regexp"
	"slices"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/trainyard-dev/trainyard/internal/podenv"
)

// HasEnv reports whether a container sets the variable.
func HasEnv(container *corev1.Container, name string) bool {
	return podenv.Index(container.Env, name) >= 0
}

// LiteralEnv returns a container's last entry for a variable, or nil if there is none or it uses valueFrom.
func LiteralEnv(container *corev1.Container, name string) *corev1.EnvVar {
	variable, i, found := lo.FindLastIndexOf(container.Env, func(e corev1.EnvVar) bool { return e.Name == name })
	if !found || variable.ValueFrom != nil {
		return nil
	}
	return &container.Env[i]
}

// CommandMatches reports whether a pattern is found in any word of a container's command or args, such as a line of shell.
func CommandMatches(container *corev1.Container, pattern *regexp.Regexp) bool {
	return slices.ContainsFunc(slices.Concat(container.Command, container.Args), pattern.MatchString)
}

// ReserveEnv declares that a plugin will overwrite these variables of a role's main container. If the job sets one,
// it is refused with the remedy. If only the runtime does, that is a warning.
func (p *Plan) ReserveEnv(role *Role, remedy string, names ...string) {
	for _, name := range names {
		if HasEnv(role.Main(), name) {
			p.NoEffect(p.envSource(role, name), "%s is set by Trainyard; %s", name, remedy)
		}
	}
}

// envSource says where a variable of a role's main container is set: in the job if it is there, and else in the runtime.
func (p *Plan) envSource(role *Role, name string) Source {
	source := Source{Path: p.RolePath(role)}
	search := func(path *field.Path, env []corev1.EnvVar) {
		for i, variable := range env {
			if variable.Name == name {
				source = Source{Path: path.Child("env").Index(i), InJob: true}
			}
		}
	}
	if role.usesTrainer || role == p.Sized {
		search(JobPath("trainer"), p.TrainerSpec().Env)
	}
	if i := roleIndex(p.Job.Spec.Roles, role.Name); i >= 0 {
		search(JobPath("roles").Index(i), p.Job.Spec.Roles[i].Env)
	}
	for path, patch := range p.rolePatches() {
		for i, container := range patch.Template.Spec.Template.Spec.Containers {
			if patch.Name == role.Name && container.Name == role.Main().Name {
				search(podSpecPath(path).Child("containers").Index(i), container.Env)
			}
		}
	}
	return source
}
