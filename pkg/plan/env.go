package plan

import (
	"iter"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"
)

// MergeEnv sets variables by name. $(NAME) sees only earlier entries, so a variable takes the place of the
// one that it replaces, ahead of that one's users, and brings forward what it uses itself.
func MergeEnv(container *corev1.Container, env ...corev1.EnvVar) {
	for _, variable := range env {
		if i := slices.IndexFunc(container.Env, func(e corev1.EnvVar) bool { return e.Name == variable.Name }); i >= 0 {
			container.Env = append(container.Env[:i], placeAmong(variable, container.Env[i+1:])...)
		} else {
			container.Env = append(container.Env, variable)
		}
	}
}

var reference = regexp.MustCompile(`\$\(([^)]+)\)`)

// References lists the names that a value refers to as $(NAME).
func References(value string) []string {
	var names []string
	for _, match := range reference.FindAllStringSubmatch(value, -1) {
		names = append(names, match[1])
	}
	return names
}

// placeAmong returns the later entries with the variable as early among them as its references allow.
func placeAmong(variable corev1.EnvVar, later []corev1.EnvVar) []corev1.EnvVar {
	uses := map[string]bool{}
	for _, name := range References(variable.Value) {
		uses[name] = true
	}
	var used, others []corev1.EnvVar
	for _, entry := range later {
		switch {
		case !uses[entry.Name]:
			others = append(others, entry)
		case strings.Contains(entry.Value, "$("):
			// Moving this one could break its own references.
			return append(slices.Clone(later), variable)
		default:
			used = append(used, entry)
		}
	}
	return slices.Concat(used, []corev1.EnvVar{variable}, others)
}

// HasEnv reports whether a container sets the variable.
func HasEnv(container *corev1.Container, name string) bool {
	return slices.ContainsFunc(container.Env, func(e corev1.EnvVar) bool { return e.Name == name })
}

// LiteralEnv returns the entry that counts for a variable, if it has its value written out.
func LiteralEnv(container *corev1.Container, name string) *corev1.EnvVar {
	for i, variable := range slices.Backward(container.Env) {
		if variable.Name == name {
			if variable.ValueFrom != nil {
				return nil
			}
			return &container.Env[i]
		}
	}
	return nil
}

// CommandMatches reports whether a pattern is found in any word of a container's command or args, such as a line of shell.
func CommandMatches(container *corev1.Container, pattern *regexp.Regexp) bool {
	return slices.ContainsFunc(slices.Concat(container.Command, container.Args), pattern.MatchString)
}

// jobEnv yields the variables that the job itself gives a role's containers, each with its path.
func (p *Plan) jobEnv(role *Role) iter.Seq2[*field.Path, corev1.EnvVar] {
	type source struct {
		path *field.Path
		env  []corev1.EnvVar
	}
	var sources []source
	if role.usesTrainer || role == p.Sized {
		sources = append(sources, source{JobPath("trainer", "env"), p.TrainerSpec().Env})
	}
	if i := indexOf(p.Job.Spec.Roles, role.Name); i >= 0 {
		sources = append(sources, source{JobPath("roles").Index(i).Child("env"), p.Job.Spec.Roles[i].Env})
	}
	for path, patch := range p.rolePatches() {
		for i, container := range patch.Template.Spec.Template.Spec.Containers {
			if patch.Name == role.Name && container.Name == role.Main().Name {
				sources = append(sources, source{podPatchPath(path).Child("containers").Index(i).Child("env"), container.Env})
			}
		}
	}
	return func(yield func(*field.Path, corev1.EnvVar) bool) {
		for _, source := range sources {
			for i, variable := range source.env {
				if !yield(source.path.Index(i), variable) {
					return
				}
			}
		}
	}
}

// ReserveEnv declares that these variables of a role's main container will be overwritten. A job that
// sets one is refused with the remedy, and a runtime that does earns a warning.
func (p *Plan) ReserveEnv(role *Role, remedy string, names ...string) {
	for _, name := range names {
		if !HasEnv(role.Main(), name) {
			continue
		}
		source := Source{Path: p.RolePath(role)}
		for path, variable := range p.jobEnv(role) {
			if variable.Name == name {
				source = Source{Path: path, InJob: true}
			}
		}
		p.NoEffect(source, "%s is set by Trainyard; %s", name, remedy)
	}
}
