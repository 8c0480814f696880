package plan

import (
	"encoding/json"
	"errors"
	"iter"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/strategicpatch"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"

	"github.com/trainyard-dev/trainyard/internal/podenv"
	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
)

// templatePatches yields the job's patches of the JobSet template in order, each with its path.
func (p *Plan) templatePatches() iter.Seq2[*field.Path, *api.JobSetPatch] {
	return func(yield func(*field.Path, *api.JobSetPatch) bool) {
		for i, patch := range p.Job.Spec.RuntimePatches {
			path := JobPath("runtimePatches").Index(i).Child("trainingRuntimeSpec", "template")
			if patch.TrainingRuntimeSpec != nil && !yield(path, &patch.TrainingRuntimeSpec.Template) {
				return
			}
		}
	}
}

// rolePatches yields the job's patches of single roles in order, each with its path.
func (p *Plan) rolePatches() iter.Seq2[*field.Path, *api.RolePatch] {
	return func(yield func(*field.Path, *api.RolePatch) bool) {
		for path, patch := range p.templatePatches() {
			for i := range patch.Spec.ReplicatedJobs {
				if !yield(path.Child("spec", "replicatedJobs").Index(i), &patch.Spec.ReplicatedJobs[i]) {
					return
				}
			}
		}
	}
}

// podSpecPath is the path of the pod spec in a replicated job, or in a patch of one.
func podSpecPath(role *field.Path) *field.Path {
	return role.Child("template", "spec", "template", "spec")
}

func (p *Plan) applyPatches(role *Role) {
	for path, patch := range p.rolePatches() {
		if patch.Name != role.Name {
			continue
		}
		if err := role.applyPatch(patch.Template.DeepCopy()); err != nil {
			p.Refuse(path, "can't be merged into the runtime: %v", err)
		}
	}
}

func (r *Role) applyPatch(patch *api.JobPatch) error {
	mergeMetadata(&r.Job.Template.Labels, &r.Job.Template.Annotations, patch.Metadata)
	mergeMetadata(&r.Pod().Labels, &r.Pod().Annotations, patch.Spec.Template.Metadata)

	pod, from := &r.Pod().Spec, patch.Spec.Template.Spec
	r.applyPlacement(from.Placement)
	pod.SchedulerName = ptr.Deref(from.SchedulerName, pod.SchedulerName)
	pod.ServiceAccountName = ptr.Deref(from.ServiceAccountName, pod.ServiceAccountName)
	pod.HostNetwork = ptr.Deref(from.HostNetwork, pod.HostNetwork)
	pod.DNSPolicy = ptr.Deref(from.DNSPolicy, pod.DNSPolicy)
	override(&pod.RuntimeClassName, from.RuntimeClassName)
	replaceOrAppend(&pod.Volumes, volumeName, from.Volumes...)
	replaceOrAppend(&pod.ResourceClaims, podClaimName, from.ResourceClaims...)
	replaceOrAppend(&pod.ImagePullSecrets, func(s corev1.LocalObjectReference) string { return s.Name }, from.ImagePullSecrets...)
	replaceOrAppend(&pod.SchedulingGates, func(g corev1.PodSchedulingGate) string { return g.Name }, from.SchedulingGates...)
	return errors.Join(
		patchContainers(pod.InitContainers, from.InitContainers),
		patchContainers(pod.Containers, from.Containers),
		mergeFields(&pod.SecurityContext, from.SecurityContext),
		mergeFields(&pod.Affinity, from.Affinity),
	)
}

func patchContainers(containers []corev1.Container, patches []api.ContainerPatch) error {
	for _, patch := range patches {
		i := slices.IndexFunc(containers, func(c corev1.Container) bool { return c.Name == patch.Name })
		if i < 0 {
			continue
		}
		container := &containers[i]
		container.Env = podenv.Merge(container.Env, patch.Env...)
		replaceOrAppend(&container.VolumeMounts, mountPath, patch.VolumeMounts...)
		mergeResources(&container.Resources, patch.Resources)
		if err := mergeFields(&container.SecurityContext, patch.SecurityContext); err != nil {
			return err
		}
	}
	return nil
}

func volumeName(v corev1.Volume) string     { return v.Name }
func mountPath(m corev1.VolumeMount) string { return strings.TrimSuffix(m.MountPath, "/") }

// mergeFields applies the second struct to the first as a strategic merge patch.
func mergeFields[T any](to **T, from *T) error {
	if *to == nil || from == nil {
		override(to, from)
		return nil
	}
	original, err := json.Marshal(*to)
	if err != nil {
		return err
	}
	patch, err := json.Marshal(from)
	if err != nil {
		return err
	}
	merged, err := strategicpatch.StrategicMergePatch(original, patch, from)
	if err != nil {
		return err
	}
	*to = new(T)
	return json.Unmarshal(merged, *to)
}

func (p *Plan) validatePatches() {
	for path, patch := range p.templatePatches() {
		p.validateMetadata(path.Child("metadata"), patch.Metadata)
	}
	for path, patch := range p.rolePatches() {
		role := p.Role(patch.Name)
		if role == nil {
			p.RefuseUnknownRole(path.Child("name"), patch.Name)
			continue
		}
		p.validateMetadata(path.Child("template", "metadata"), patch.Template.Metadata)
		p.validateMetadata(path.Child("template", "spec", "template", "metadata"), patch.Template.Spec.Template.Metadata)
		pod, path := patch.Template.Spec.Template.Spec, podSpecPath(path)
		p.validatePodFields(path, pod)
		if i := slices.IndexFunc(pod.Volumes, func(v corev1.Volume) bool { return v.Name == WorkspaceVolume }); i >= 0 && p.Workspace != nil {
			p.Refuse(path.Child("volumes").Index(i).Child("name"), "is the name of the job's workspace; rename it, or set spec.workspace.claimName")
		}
		p.validateContainerPatches(path.Child("initContainers"), role, role.Pod().Spec.InitContainers, pod.InitContainers)
		p.validateContainerPatches(path.Child("containers"), role, role.Pod().Spec.Containers, pod.Containers)
	}
}

func (p *Plan) validateContainerPatches(path *field.Path, role *Role, containers []corev1.Container, patches []api.ContainerPatch) {
	for i, patch := range patches {
		if !slices.ContainsFunc(containers, func(c corev1.Container) bool { return c.Name == patch.Name }) {
			p.RefuseUnknownContainer(path.Index(i).Child("name"), role, patch.Name, containers)
		}
		p.validateEnv(path.Index(i).Child("env"), patch.Env)
		mounts := path.Index(i).Child("volumeMounts")
		p.validateMounts(mounts, role, patch.VolumeMounts)
		for j, mount := range patch.VolumeMounts {
			if p.Workspace != nil && mountPath(mount) == WorkspacePath && mount.Name != WorkspaceVolume {
				p.Refuse(mounts.Index(j).Child("mountPath"), "is where the job's workspace goes; mount it elsewhere, or set spec.workspace.claimName")
			}
		}
	}
}
