package mpi

import (
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/trainyard-dev/trainyard/pkg/plan"
)

// promiseVolumes lets a role's own containers mount volumes that Build will add. Validation comes before that, and
// looks for each mount's volume, so those get a placeholder with no source.
func promiseVolumes(role *plan.Role, names ...string) {
	pod := &role.Pod().Spec
	for _, name := range names {
		mounted := slices.ContainsFunc(plan.Containers(pod), func(container *corev1.Container) bool {
			return slices.ContainsFunc(container.VolumeMounts, func(mount corev1.VolumeMount) bool { return mount.Name == name })
		})
		if mounted && !slices.ContainsFunc(pod.Volumes, func(volume corev1.Volume) bool { return volume.Name == name }) {
			pod.Volumes = append(pod.Volumes, corev1.Volume{Name: name})
		}
	}
}

// removePlaceholders makes room for the volumes that were promised.
func removePlaceholders(pod *corev1.PodSpec) {
	pod.Volumes = slices.DeleteFunc(pod.Volumes, func(volume corev1.Volume) bool {
		return volume == corev1.Volume{Name: keyVolume} || volume == corev1.Volume{Name: hostfileVolume}
	})
}
