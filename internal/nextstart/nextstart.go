// Package nextstart works out the command and the variables of a start in place. A pod's spec can't change, so the chain builds
// the attempt again as it would be now, and the agents get what differs. That serves every plugin, a platform team's too.
package nextstart

import (
	"slices"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/trainyard-dev/trainyard/internal/agent/protocol"
	"github.com/trainyard-dev/trainyard/internal/agent/reference"
	"github.com/trainyard-dev/trainyard/internal/podenv"
	"github.com/trainyard-dev/trainyard/pkg/framework"
	"github.com/trainyard-dev/trainyard/pkg/plan"
)

// Changes returns, by role, what turns the main container of the attempt as it was created into that of the next start.
func Changes(chain framework.Chain, p *plan.Plan, created, next plan.Attempt) (map[string]protocol.Start, error) {
	before, faults := chain.Build(p, created)
	after, moreFaults := chain.Build(p, next)
	if err := append(faults, moreFaults...).Err(); err != nil {
		return nil, err
	}
	starts, podsBefore := map[string]protocol.Start{}, podsOf(before)
	for role, pod := range podsOf(after) {
		if earlier := podsBefore[role]; earlier != nil {
			starts[role] = changes(plan.MainContainer(earlier), plan.MainContainer(pod))
		}
	}
	return starts, nil
}

func podsOf(objects *framework.Objects) map[string]*corev1.PodSpec {
	pods := map[string]*corev1.PodSpec{}
	for i := range objects.JobSet.Spec.ReplicatedJobs {
		role := &objects.JobSet.Spec.ReplicatedJobs[i]
		pods[role.Name] = &role.Template.Spec.Template.Spec
	}
	return pods
}

// changes leaves out whatever stays the same, because an admission webhook may have changed that in the pod.
func changes(before, after *corev1.Container) (start protocol.Start) {
	for _, variable := range before.Env {
		if !plan.HasEnv(after, variable.Name) {
			start.Env = append(start.Env, protocol.Variable{Name: variable.Name})
		}
	}
	changed := sets.New(lo.Map(start.Env, func(v protocol.Variable, _ int) string { return v.Name })...)
	refersToChanged := func(text string) bool { return changed.HasAny(reference.Names(text)...) }
	// The kubelet expands only from earlier entries and from envFrom. The agent would also find the later ones, and the image's.
	escape := func(text string, earlier []corev1.EnvVar) string {
		return reference.Escape(text, func(name string) bool {
			return podenv.Index(earlier, name) < 0 && (len(after.EnvFrom) == 0 || plan.HasEnv(after, name))
		})
	}
	for i, variable := range after.Env {
		isSame := slices.ContainsFunc(before.Env, func(old corev1.EnvVar) bool {
			return old.Name == variable.Name && old.ValueFrom == nil && old.Value == variable.Value
		})
		if variable.ValueFrom == nil && plan.LiteralEnv(after, variable.Name) == &after.Env[i] && (!isSame || refersToChanged(variable.Value)) {
			changed.Insert(variable.Name)
			start.Env = append(start.Env, protocol.Variable{Name: variable.Name, Value: new(escape(variable.Value, after.Env[:i]))})
		}
	}
	if command := programOf(after); !slices.Equal(command, programOf(before)) || slices.ContainsFunc(command, refersToChanged) {
		start.Command = lo.Map(command, func(word string, _ int) string { return escape(word, after.Env) })
	}
	return start
}

// programOf returns the words that the agent runs.
func programOf(container *corev1.Container) []string {
	return slices.Concat(container.Command[slices.Index(container.Command, "--")+1:], container.Args)
}

// Covers reports whether a start in place can take an attempt to every size between two. It can't where a plugin
// makes more than commands and variables depend on the size: a volume, say, or the content of a ConfigMap.
func Covers(chain framework.Chain, p *plan.Plan, attempt plan.Attempt, least, most int32) bool {
	var fixedParts [2][]any
	for i, nodes := range []int32{least, most} {
		attempt.Nodes = nodes
		objects, faults := chain.Build(p, attempt)
		if len(faults) > 0 {
			return false
		}
		pods := podsOf(objects)
		for _, role := range p.TrainingRoles() {
			fixedParts[i] = append(fixedParts[i], withoutStart(pods[role.Name]))
		}
		for _, companion := range objects.Companions {
			if files, isConfigMap := companion.Object.(*corev1.ConfigMap); isConfigMap {
				fixedParts[i] = append(fixedParts[i], files)
			}
		}
	}
	return equality.Semantic.DeepEqual(fixedParts[0], fixedParts[1])
}

// withoutStart also drops the other containers' variables and arguments. Init containers have ended by then, and sidecars go on as they began.
func withoutStart(pod *corev1.PodSpec) *corev1.PodSpec {
	if pod == nil {
		return nil
	}
	main := plan.MainContainer(pod)
	for _, container := range plan.Containers(pod) {
		container.Env = slices.DeleteFunc(container.Env, func(e corev1.EnvVar) bool { return container != main || e.ValueFrom == nil })
		container.Command, container.Args = nil, nil
	}
	return pod
}
