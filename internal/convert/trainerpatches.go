package convert

import (
	"cmp"
	"encoding/json"
	"fmt"
	"iter"
	"slices"
	"strconv"
	"strings"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/strategicpatch"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/trainyard-dev/trainyard/internal/manifest"
	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
	"github.com/trainyard-dev/trainyard/pkg/plan"
)

const (
	addedByKueue = "is left out: Kueue added it when it admitted the old job"
	// Before runtimePatches, Kueue appended overrides, and kept the index of its first in this annotation.
	kueuesFirstOverride = "kueue.x-k8s.io/trainjob-override-idx"
	// maxCopiedValues bounds the time that checking the copies takes.
	maxCopiedValues = 65_000
)

var patchesPath = specPath.Child("runtimePatches")

func patchTemplatePath(i int) *field.Path {
	return patchesPath.Index(i).Child("trainingRuntimeSpec", "template")
}

// gatherPatches restates as runtimePatches the fields that Trainer had for that before version 2.2.
func (j *jobConversion) gatherPatches(spec map[string]any) {
	written, isList := spec["runtimePatches"].([]any)
	if !isList && spec["runtimePatches"] != nil {
		return
	}
	var patches []any
	for i, patch := range written {
		if manager, _ := mapAt(patch)["manager"].(string); strings.HasPrefix(manager, "kueue.x-k8s.io/") {
			// Later patches take its index.
			j.warn(patchesPath.Key(manager), addedByKueue)
			continue
		}
		j.moved(patchesPath.Index(i), patchesPath.Index(len(patches)))
		patches = append(patches, patch)
	}
	add := func(name string, template map[string]any) {
		patches = append(patches, map[string]any{"manager": "trainyard.dev/" + name, "trainingRuntimeSpec": map[string]any{"template": template}})
	}
	if metadata := lo.PickByKeys(spec, []string{"labels", "annotations"}); len(metadata) > 0 {
		j.moved(specPath, patchTemplatePath(len(patches)).Child("metadata"))
		add("metadata", map[string]any{"metadata": metadata})
		delete(spec, "labels")
		delete(spec, "annotations")
		j.before22 = true
	}
	var copied int
	for _, name := range []string{"podSpecOverrides", "podTemplateOverrides"} {
		for i, override := range j.takeOverrides(spec, name) {
			path := specPath.Child(name).Index(i)
			roles := j.rolePatchesOf(path, override, name == "podSpecOverrides", patchTemplatePath(len(patches)), &copied)
			if roles != nil {
				add(fmt.Sprintf("%s-%d", strings.ToLower(name), i), map[string]any{"spec": map[string]any{"replicatedJobs": roles}})
			}
		}
	}
	spec["runtimePatches"] = patches
	if patches == nil {
		delete(spec, "runtimePatches")
	}
}

// takeOverrides removes a list of overrides from the spec, and returns those that the user wrote.
func (j *jobConversion) takeOverrides(spec map[string]any, name string) []any {
	overrides, isList := spec[name].([]any)
	if !isList && spec[name] != nil {
		j.faults.Add(specPath.Child(name), "must be a list; found %s", describe(spec[name]))
	}
	delete(spec, name)
	if len(overrides) == 0 {
		return nil
	}
	j.before22 = true
	annotations := mapAt(j.source.Object, "metadata", "annotations")
	text, _ := annotations[kueuesFirstOverride].(string)
	if first, err := strconv.Atoi(text); err == nil && first >= 0 {
		delete(annotations, kueuesFirstOverride)
		for i := first; i < len(overrides); i++ {
			j.warn(specPath.Child(name).Index(i), addedByKueue)
		}
		return overrides[:min(first, len(overrides))]
	}
	return overrides
}

// rolePatchesOf returns a copy of an override for each of its targets, and counts the values that it has copied.
func (j *jobConversion) rolePatchesOf(path *field.Path, override any, isPodSpec bool, to *field.Path, copied *int) []any {
	pod := mapAt(override)
	targets, _ := pod["targetJobs"].([]any)
	if pod == nil {
		j.faults.Add(path, "must be an object; found %s", describe(override))
		return nil
	} else if len(targets) == 0 {
		j.faults.Add(path.Child("targetJobs"), "must list the roles to change, as in [{name: node}]; found %s", describe(pod["targetJobs"]))
		return nil
	}
	delete(pod, "targetJobs")
	var size manifest.Size
	size.Add(pod)
	if *copied += len(targets) * (size.Values + 1); *copied > manifest.MaxObjectValues {
		j.faults.Add(path.Child("targetJobs"), "a patch for each of these would bring the job to more than %d values, "+
			"which is the limit; move what the roles share to the runtime", manifest.MaxObjectValues)
		return nil
	}
	if j.trainer.copiedValues += (len(targets) - 1) * size.Values; j.trainer.copiedValues > maxCopiedValues {
		j.faults.Add(path.Child("targetJobs"), "a patch for each of these would add more than %d values to the converted objects together, "+
			"which is the limit; convert fewer at a time", maxCopiedValues)
		return nil
	}
	if isPodSpec {
		pod = map[string]any{"spec": pod}
	}
	to = to.Child("spec", "replicatedJobs")
	j.moved(path.Child("targetJobs"), to)
	return lo.Map(targets, func(target any, i int) any {
		podPath := to.Index(i).Child("template", "spec", "template")
		j.moved(path, lo.Ternary(isPodSpec, podPath.Child("spec"), podPath))
		template := map[string]any{"spec": map[string]any{"template": runtime.DeepCopyJSON(pod)}}
		// Manifests from before Trainer 2.0 list bare names.
		if name, isName := target.(string); isName {
			target = map[string]any{"name": name}
		}
		return lo.Assign(mapAt(target), map[string]any{"template": template})
	})
}

// rolePatches yields the job's patches of single roles in order, each with its path.
func (j *jobConversion) rolePatches() iter.Seq2[*field.Path, *api.RolePatch] {
	return func(yield func(*field.Path, *api.RolePatch) bool) {
		for i, patch := range j.Spec.RuntimePatches {
			roles := cmp.Or(patch.TrainingRuntimeSpec, &api.RuntimeSpecPatch{}).Template.Spec.ReplicatedJobs
			for k := range roles {
				if !yield(patchTemplatePath(i).Child("spec", "replicatedJobs").Index(k), &roles[k]) {
					return
				}
			}
		}
	}
}

// patchedLabels yields the labels that the job's patches give pods, Jobs and the JobSet, in that order.
func (j *jobConversion) patchedLabels() iter.Seq2[*field.Path, map[string]string] {
	return func(yield func(*field.Path, map[string]string) bool) {
		more := true
		for path, patch := range j.rolePatches() {
			more = more && yield(path.Child("template", "spec", "template", "metadata", "labels"), patch.Template.Spec.Template.Metadata.Labels) &&
				yield(path.Child("template", "metadata", "labels"), patch.Template.Metadata.Labels)
		}
		for i, patch := range j.Spec.RuntimePatches {
			if patch.TrainingRuntimeSpec != nil {
				more = more && yield(patchTemplatePath(i).Child("metadata", "labels"), patch.TrainingRuntimeSpec.Template.Metadata.Labels)
			}
		}
	}
}

// completePatches writes out each volume and mount that a patch changes. Trainer merged those field by field, and Trainyard replaces them.
func (j *jobConversion) completePatches() {
	type key struct{ role, container, item string }
	volumes, mounts := map[key]corev1.Volume{}, map[key]corev1.VolumeMount{}
	for path, patch := range j.rolePatches() {
		path, pod, base := path.Child("template", "spec", "template", "spec"), &patch.Template.Spec.Template.Spec, j.unpatched(patch.Name)
		for i, volume := range pod.Volumes {
			id := key{role: patch.Name, item: volume.Name}
			before, found := volumes[id]
			if !found {
				before, _ = lo.Find(base.Volumes, func(v corev1.Volume) bool { return v.Name == volume.Name })
			}
			// The API server refused a volume that the merge left with two sources. What was meant is clear.
			if merged := mergeOver(before, volume); countSources(merged) == 1 {
				pod.Volumes[i] = merged
			}
			volumes[id] = pod.Volumes[i]
		}
		for _, container := range slices.Concat(pod.InitContainers, pod.Containers) {
			own := cmp.Or(plan.ContainerNamed(base, container.Name), &corev1.Container{}).VolumeMounts
			for i, mount := range container.VolumeMounts {
				if j.onShipped && mount.Name == "shm" && strings.TrimSuffix(mount.MountPath, "/") != "/dev/shm" {
					j.faults.Add(path.Child("volumes"), "has one named shm for %s, which would replace the runtime's own at /dev/shm; rename it", mount.MountPath)
				}
				id := key{patch.Name, container.Name, mount.MountPath}
				before, found := mounts[id]
				if !found {
					before, _ = lo.Find(own, func(m corev1.VolumeMount) bool { return m.MountPath == mount.MountPath })
				}
				container.VolumeMounts[i] = mergeOver(before, mount)
				mounts[id] = container.VolumeMounts[i]
			}
		}
		if j.runtime != nil && j.runtime.policy().MPI != nil && (patch.Name == launcherName || patch.Name == nodeName) {
			j.dropReplacedVolumes(path, &pod.Volumes)
			if i := slices.IndexFunc(pod.Containers, func(c api.ContainerPatch) bool { return c.Name == nodeName }); i >= 0 {
				j.dropReplacedMounts(j.runtime, patch.Name, path.Child("containers").Index(i), &pod.Containers[i].VolumeMounts)
			}
		}
	}
}

// unpatched returns a role's pod as Trainer's runtime has it, or an empty one. Kubeflow's shipped runtimes have no volumes.
func (j *jobConversion) unpatched(name string) *corev1.PodSpec {
	if j.runtime != nil && !j.onShipped {
		if role, found := j.runtime.role(name); found {
			return &role.pod().Spec
		}
	}
	return &corev1.PodSpec{}
}

// mergeOver returns the strategic merge of a patch into a value, or the patch if there is no such thing.
func mergeOver[T any](value, patch T) T {
	// API types always encode.
	original, _ := json.Marshal(value)
	change, _ := json.Marshal(patch)
	var merged T
	if text, err := strategicpatch.StrategicMergePatch(original, change, patch); err != nil || json.Unmarshal(text, &merged) != nil {
		return patch
	}
	return merged
}

func countSources(volume corev1.Volume) int {
	// API types always convert.
	sources, _ := runtime.DefaultUnstructuredConverter.ToUnstructured(&volume.VolumeSource)
	return len(sources)
}
