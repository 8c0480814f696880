package framework

import (
	corev1 "k8s.io/api/core/v1"

	"github.com/trainyard-dev/trainyard/pkg/plan"
)

// orderEnv lets the user's variables refer to those that the plugins have set, and the other way round.
func (b *Builder) orderEnv() {
	for _, role := range b.roles {
		for _, written := range plan.Containers(&role.Pod().Spec) {
			if len(written.Env) == 0 {
				continue
			}
			if built := plan.ContainerNamed(&b.Pod(role).Spec, written.Name); built != nil {
				built.Env = orderByReferences(built.Env, written.Env)
			}
		}
	}
}

// orderByReferences moves each variable ahead of the first that refers to it, because the kubelet expands $(NAME) only
// from earlier entries. A reference from one of the user's variables to a later one of theirs stays unexpanded, as in any pod.
func orderByReferences(env, written []corev1.EnvVar) []corev1.EnvVar {
	writtenAt, positions := map[string]int{}, map[string][]int{}
	for i, variable := range written {
		writtenAt[variable.Name] = i
	}
	for i, variable := range env {
		positions[variable.Name] = append(positions[variable.Name], i)
	}
	isUsersLater := func(target, referrer corev1.EnvVar) bool {
		at, isUsers := writtenAt[target.Name]
		referrerAt, fromUsers := writtenAt[referrer.Name]
		return isUsers && fromUsers && at >= referrerAt && written[at].Value == target.Value
	}

	ordered, visited := make([]corev1.EnvVar, 0, len(env)), make([]bool, len(env))
	var place func(int)
	place = func(i int) {
		if visited[i] {
			return
		}
		visited[i] = true
		for _, name := range plan.References(env[i].Value) {
			targets := positions[name]
			// A variable that is set twice could change its value by moving.
			if len(targets) == 1 && (targets[0] < i || !isUsersLater(env[targets[0]], env[i])) {
				place(targets[0])
			}
		}
		ordered = append(ordered, env[i])
	}
	for i := range env {
		place(i)
	}
	return ordered
}
