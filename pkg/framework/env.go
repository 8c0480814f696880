package framework

import (
	corev1 "k8s.io/api/core/v1"

	"github.com/trainyard-dev/trainyard/internal/podenv"
	"github.com/trainyard-dev/trainyard/pkg/plan"
)

// Env is a variable with a literal value.
func Env(name, value string) corev1.EnvVar { return corev1.EnvVar{Name: name, Value: value} }

// FieldEnv is a variable that takes its value from a field of the pod.
func FieldEnv(name, path string) corev1.EnvVar {
	return corev1.EnvVar{Name: name, ValueFrom: &corev1.EnvVarSource{FieldRef: &corev1.ObjectFieldSelector{FieldPath: path}}}
}

// AnnotationEnv is a variable that takes its value from an annotation of the pod.
func AnnotationEnv(name, key string) corev1.EnvVar {
	return FieldEnv(name, "metadata.annotations['"+key+"']")
}

// SetEnv sets variables, and replaces any of the same name that the container has. A value can refer to the
// container's other variables as $(NAME), and they can refer to it: the chain orders them after all plugins have run.
func SetEnv(container *corev1.Container, env ...corev1.EnvVar) {
	container.Env = podenv.Set(container.Env, env...)
}

// DefaultEnv is SetEnv for the variables that the container doesn't have yet. The user's own value wins.
func DefaultEnv(container *corev1.Container, env ...corev1.EnvVar) {
	for _, variable := range env {
		if !plan.HasEnv(container, variable.Name) {
			SetEnv(container, variable)
		}
	}
}

// orderEnv lets the user's variables refer to those that the plugins have set, and the other way round.
func (b *Builder) orderEnv() {
	for _, role := range b.roles {
		for _, written := range plan.Containers(&role.Pod().Spec) {
			if len(written.Env) == 0 {
				continue
			}
			if built := plan.ContainerNamed(&b.Pod(role).Spec, written.Name); built != nil {
				built.Env = podenv.Order(built.Env, written.Env)
			}
		}
	}
}
