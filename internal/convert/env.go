package convert

import (
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/trainyard-dev/trainyard/internal/limits"
	"github.com/trainyard-dev/trainyard/internal/podenv"
	"github.com/trainyard-dev/trainyard/pkg/framework"
)

// A bare pod may set a variable twice, and the later entry wins. That is how the operators overrode a container's
// variables. A runtime lists each only once.

func env(name string, value any) corev1.EnvVar { return framework.Env(name, fmt.Sprint(value)) }

var unbuffered = env("PYTHONUNBUFFERED", 1)

// setEnv gives every container variables that win over its own.
func (r *role) setEnv(env ...corev1.EnvVar) {
	for i := range r.pod.Spec.Containers {
		overrideEnv(&r.pod.Spec.Containers[i], env...)
	}
}

// overrideEnv sets variables. The container's others that refer to an overridden one keep its first value.
func overrideEnv(container *corev1.Container, env ...corev1.EnvVar) {
	for _, variable := range env {
		if i := podenv.Index(container.Env, variable.Name); i >= 0 {
			inline(container.Env[i], container.Env[i+1:])
		}
		container.Env = podenv.Merge(container.Env, variable)
	}
}

// dropRepeatedEnv keeps the last entry of each name, as in PATH=/a followed by PATH=$(PATH):/b.
func dropRepeatedEnv(container *corev1.Container) {
	// The schema check refuses a list with more.
	const maxRepeats = 100
	for range maxRepeats {
		first, again := firstRepeat(container.Env)
		if again == 0 {
			return
		}
		inline(container.Env[first], container.Env[first+1:again+1])
		container.Env = slices.Delete(container.Env, first, first+1)
	}
}

func firstRepeat(env []corev1.EnvVar) (first, again int) {
	positions := make(map[string]int, len(env))
	for i, variable := range env {
		if first, seen := positions[variable.Name]; seen {
			return first, i
		}
		positions[variable.Name] = i
	}
	return 0, 0
}

// inline writes a variable's value in the place of the references to it, as far as Linux's limit on a variable allows.
func inline(variable corev1.EnvVar, later []corev1.EnvVar) {
	reference, room := "$("+variable.Name+")", limits.MaxString
	for i := range later {
		room -= strings.Count(later[i].Value, reference) * len(variable.Value)
		if variable.ValueFrom != nil || room < 0 {
			return
		}
		later[i].Value = strings.ReplaceAll(later[i].Value, reference, variable.Value)
	}
}
