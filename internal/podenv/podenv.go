// Package podenv edits a container's list of variables. Their order matters, because the kubelet expands
// $(NAME) only from earlier entries.
package podenv

import (
	"regexp"
	"slices"
	"strings"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
)

// Index returns the position of the first variable of that name, or -1.
func Index(env []corev1.EnvVar, name string) int {
	return slices.IndexFunc(env, func(e corev1.EnvVar) bool { return e.Name == name })
}

// Set puts each variable last, and removes the entry that had its name. It can then refer to all the others.
func Set(env []corev1.EnvVar, variables ...corev1.EnvVar) []corev1.EnvVar {
	for _, variable := range variables {
		if i := Index(env, variable.Name); i >= 0 {
			env = slices.Delete(env, i, i+1)
		}
		env = append(env, variable)
	}
	return env
}

// Merge lays one source of settings over another. Unlike Set, it puts a variable in the place of the entry that had
// its name, so the entries that refer to it still can. The entries that the variable itself refers to move ahead of it.
func Merge(env []corev1.EnvVar, variables ...corev1.EnvVar) []corev1.EnvVar {
	for _, variable := range variables {
		if i := Index(env, variable.Name); i >= 0 {
			env = append(env[:i], insertEarly(variable, env[i+1:])...)
		} else {
			env = append(env, variable)
		}
	}
	return env
}

// insertEarly returns the later entries, with the variable as early among them as its references allow.
func insertEarly(variable corev1.EnvVar, later []corev1.EnvVar) []corev1.EnvVar {
	uses := sets.New(references(variable.Value)...)
	var used, others []corev1.EnvVar
	for _, entry := range later {
		switch {
		case !uses.Has(entry.Name):
			others = append(others, entry)
		case strings.Contains(entry.Value, "$("):
			// Moving this entry could break its own references.
			return append(slices.Clone(later), variable)
		default:
			used = append(used, entry)
		}
	}
	return slices.Concat(used, []corev1.EnvVar{variable}, others)
}

// Order moves each variable ahead of the first entry that refers to it. written is the part of env that the user wrote.
// A reference from one of those variables to a later one of them stays unexpanded, as in any pod.
func Order(env, written []corev1.EnvVar) []corev1.EnvVar {
	writtenAt, positions := map[string]int{}, map[string][]int{}
	for i, variable := range written {
		writtenAt[variable.Name] = i
	}
	for i, variable := range env {
		positions[variable.Name] = append(positions[variable.Name], i)
	}
	userWroteLater := func(target, referrer corev1.EnvVar) bool {
		at, targetWritten := writtenAt[target.Name]
		referrerAt, referrerWritten := writtenAt[referrer.Name]
		return targetWritten && referrerWritten && at >= referrerAt && written[at].Value == target.Value
	}

	ordered, visited := make([]corev1.EnvVar, 0, len(env)), make([]bool, len(env))
	var place func(int)
	place = func(i int) {
		if visited[i] {
			return
		}
		visited[i] = true
		for _, name := range references(env[i].Value) {
			targets := positions[name]
			// A variable that is set twice could change its value by moving.
			if len(targets) == 1 && (targets[0] < i || !userWroteLater(env[targets[0]], env[i])) {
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

var reference = regexp.MustCompile(`\$\(([^)]+)\)`)

// references lists the names that a value refers to as $(NAME).
func references(value string) []string {
	return lo.Map(reference.FindAllStringSubmatch(value, -1), func(match []string, _ int) string { return match[1] })
}
