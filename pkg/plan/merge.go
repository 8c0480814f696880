package plan

import (
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/trainyard-dev/trainyard/internal/podenv"
	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
)

// merge lays every source of settings over a role's template, lowest precedence first.
func (p *Plan) merge(role *Role) {
	role.Job = *role.template.DeepCopy()
	role.Policies, role.startsEmpty = Policies{}, false
	role.Pods = int32(min(int64(max(ptr.Deref(role.Job.Template.Spec.Parallelism, 1), 1))*int64(role.Job.Replicas), maxPods+1))

	ofRuntime, ofJob := settings(p.Runtime.Spec.Roles, role), settings(p.Job.Spec.Roles, role)
	role.usesTrainer = role == p.Trainer || ptr.Deref(ofJob.UseTrainer, ptr.Deref(ofRuntime.UseTrainer, false))

	p.applyNodes(role, p.MLPolicy().NumNodes)
	role.applyRunPolicy(p.Runtime.Spec.RunPolicy)
	role.apply(ofRuntime)
	p.applyPatches(role)
	p.applyTrainer(role)
	role.applyRunPolicy(p.Job.Spec.RunPolicy)
	role.apply(ofJob)
	// Any size above the limit is refused alike, and this one can be added to.
	role.Pods = min(role.Pods, maxPods+1)
}

// settings returns a copy of a role's entry in a list of roles, or an empty entry.
func settings(roles []api.Role, role *Role) *api.Role {
	if i := indexOf(roles, role.Name); i >= 0 {
		return roles[i].DeepCopy()
	}
	return &api.Role{}
}

func indexOf(roles []api.Role, name string) int {
	return slices.IndexFunc(roles, func(r api.Role) bool { return r.Name == name })
}

func (p *Plan) applyNodes(role *Role, nodes *int32) {
	if role == p.Sized && nodes != nil {
		p.SetNodes(*nodes)
	}
}

func (p *Plan) applyTrainer(role *Role) {
	trainer := p.TrainerSpec().DeepCopy()
	switch {
	case role.usesTrainer:
		role.applyProgram(trainer.Program)
	case role == p.Sized:
		role.applyProgram(api.Program{Image: trainer.Image, Env: trainer.Env})
	}
	if !p.IsNode(role) {
		return
	}
	p.applyNodes(role, trainer.NumNodes)
	role.applyPlacement(trainer.Placement)
	main, pod := role.Main(), &role.Pod().Spec
	mergeResources(&main.Resources, trainer.ResourcesPerNode)
	for _, claim := range trainer.ResourceClaimsPerNode {
		mergeResources(&main.Resources, &corev1.ResourceRequirements{Claims: []corev1.ResourceClaim{{Name: claim.Name}}})
		upsert(&pod.ResourceClaims, podClaimName,
			corev1.PodResourceClaim{Name: claim.Name, ResourceClaimTemplateName: &claim.ResourceClaimTemplateName})
	}
}

func (r *Role) apply(settings *api.Role) {
	r.applyProgram(settings.Program)
	r.applyPlacement(settings.Placement)
	mergeResources(&r.Main().Resources, settings.Resources)
	if settings.Replicas != nil {
		r.Pods, r.startsEmpty = *settings.Replicas, false
	}
	mergeRestart(&r.Policies.Restart, settings.Restart)
	override(&r.Policies.Complete, settings.CompletePolicy)
	override(&r.Policies.Fail, settings.FailPolicy)
}

func (r *Role) applyRunPolicy(policy *api.RunPolicy) {
	if policy == nil {
		return
	}
	assign(&r.Pod().Spec.PriorityClassName, policy.PriorityClassName)
	assign(&r.Pod().Spec.SchedulerName, policy.SchedulerName)
	mergeRestart(&r.Policies.Restart, policy.Restart)
}

func (r *Role) applyProgram(program api.Program) {
	main := r.Main()
	assign(&main.Image, program.Image)
	replace(&main.Command, program.Command)
	replace(&main.Args, program.Args)
	main.Env = podenv.Merge(main.Env, program.Env...)
}

func (r *Role) applyPlacement(placement api.Placement) {
	pod := &r.Pod().Spec
	MergeMap(&pod.NodeSelector, placement.NodeSelector)
	replace(&pod.Tolerations, placement.Tolerations)
	override(&pod.TerminationGracePeriodSeconds, placement.TerminationGracePeriodSeconds)
}

// MergeMap sets the entries of from in to, which may be nil.
func MergeMap[K comparable, V any, M ~map[K]V](to *M, from M) {
	if len(from) == 0 {
		return
	}
	if *to == nil {
		*to = make(M, len(from))
	}
	maps.Copy(*to, from)
}

func mergeMetadata(labels, annotations *map[string]string, from api.Metadata) {
	MergeMap(labels, from.Labels)
	MergeMap(annotations, from.Annotations)
}

// upsert replaces the entries that have the same key as an item, and appends the other items. Unlike a
// strategic merge it keeps the order, and never leaves an entry with two sources.
func upsert[T any](list *[]T, key func(T) string, items ...T) {
	for _, item := range items {
		if i := slices.IndexFunc(*list, func(entry T) bool { return key(entry) == key(item) }); i >= 0 {
			(*list)[i] = item
		} else {
			*list = append(*list, item)
		}
	}
}

func podClaimName(c corev1.PodResourceClaim) string { return c.Name }

func assign[T any](to, from *T) {
	if from != nil {
		*to = *from
	}
}

func override[T any](to **T, from *T) {
	if from != nil {
		*to = from
	}
}

// replace treats an empty list as unset, because the two can't be told apart once they are stored.
func replace[T any](to *[]T, from []T) {
	if len(from) > 0 {
		*to = from
	}
}
