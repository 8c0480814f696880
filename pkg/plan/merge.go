package plan

import (
	"maps"
	"slices"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/trainyard-dev/trainyard/internal/podenv"
	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
)

// mergeRole lays every source of settings over a role's template, lowest precedence first.
func (p *Plan) mergeRole(role *Role) {
	role.Job = *role.template.DeepCopy()
	role.Policies, role.startsEmpty = Policies{}, false
	role.Pods = int32(min(int64(max(ptr.Deref(role.Job.Template.Spec.Parallelism, 1), 1))*int64(role.Job.Replicas), maxPods+1))

	runtimeEntry, jobEntry := roleEntry(p.Runtime.Spec.Roles, role), roleEntry(p.Job.Spec.Roles, role)
	role.usesTrainer = role == p.Trainer || ptr.Deref(jobEntry.UseTrainer, ptr.Deref(runtimeEntry.UseTrainer, false))

	p.applyNodes(role, p.MLPolicy().NumNodes)
	role.applyRunPolicy(p.Runtime.Spec.RunPolicy)
	role.apply(runtimeEntry)
	p.applyPatches(role)
	p.applyTrainer(role)
	role.applyRunPolicy(p.Job.Spec.RunPolicy)
	role.apply(jobEntry)
	// Validation refuses every size above the limit, and this cap keeps sums of sizes from overflowing.
	role.Pods = min(role.Pods, maxPods+1)
}

// roleEntry returns a copy of a role's entry in a list of roles, or an empty entry.
func roleEntry(roles []api.Role, role *Role) *api.Role {
	entry, _ := lo.Find(roles, func(r api.Role) bool { return r.Name == role.Name })
	return entry.DeepCopy()
}

func roleIndex(roles []api.Role, name string) int {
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
		trainer.Command, trainer.Args = nil, nil
		role.applyProgram(trainer.Program)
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
		replaceOrAppend(&pod.ResourceClaims, podClaimName,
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
	override(&r.Policies.FinishTimeoutSeconds, settings.FinishTimeoutSeconds)
}

func (r *Role) applyRunPolicy(policy *api.RunPolicy) {
	if policy == nil {
		return
	}
	r.Pod().Spec.PriorityClassName = ptr.Deref(policy.PriorityClassName, r.Pod().Spec.PriorityClassName)
	r.Pod().Spec.SchedulerName = ptr.Deref(policy.SchedulerName, r.Pod().Spec.SchedulerName)
	mergeRestart(&r.Policies.Restart, policy.Restart)
}

func (r *Role) applyProgram(program api.Program) {
	main := r.Main()
	main.Image = ptr.Deref(program.Image, main.Image)
	overrideList(&main.Command, program.Command)
	overrideList(&main.Args, program.Args)
	main.Env = podenv.Merge(main.Env, program.Env...)
	main.EnvFrom = append(main.EnvFrom, program.EnvFrom...)
	main.WorkingDir = ptr.Deref(program.WorkingDir, main.WorkingDir)
	for _, mount := range program.Mounts {
		r.applyMount(mount)
	}
}

func (r *Role) applyPlacement(placement api.Placement) {
	pod := &r.Pod().Spec
	MergeMap(&pod.NodeSelector, placement.NodeSelector)
	overrideList(&pod.Tolerations, placement.Tolerations)
	override(&pod.TerminationGracePeriodSeconds, placement.TerminationGracePeriodSeconds)
}

// MergeMap copies the entries of one map into another, and makes the destination if it is nil.
func MergeMap[K comparable, V any, M ~map[K]V](to *M, from M) {
	if len(from) == 0 {
		return
	}
	if *to == nil {
		*to = make(M, len(from))
	}
	maps.Copy(*to, from)
}

// AddTolerations appends those tolerations that a list lacks.
func AddTolerations(to *[]corev1.Toleration, from []corev1.Toleration) {
	for _, toleration := range from {
		if !slices.ContainsFunc(*to, func(t corev1.Toleration) bool { return t.MatchToleration(&toleration) }) {
			*to = append(*to, toleration)
		}
	}
}

func mergeMetadata(labels, annotations *map[string]string, from api.Metadata) {
	MergeMap(labels, from.Labels)
	MergeMap(annotations, from.Annotations)
}

// replaceOrAppend puts each item in the place of the entry with the same key, or else last. Unlike a strategic
// merge it keeps the order, and replaces the whole entry, so that a volume never ends up with two sources.
func replaceOrAppend[T any](list *[]T, key func(T) string, items ...T) {
	for _, item := range items {
		if i := slices.IndexFunc(*list, func(entry T) bool { return key(entry) == key(item) }); i >= 0 {
			(*list)[i] = item
		} else {
			*list = append(*list, item)
		}
	}
}

func podClaimName(c corev1.PodResourceClaim) string { return c.Name }

func override[T any](to **T, from *T) {
	if from != nil {
		*to = from
	}
}

// overrideList treats an empty list as unset, because the two can't be told apart once they are stored.
func overrideList[T any](to *[]T, from []T) {
	if len(from) > 0 {
		*to = from
	}
}
