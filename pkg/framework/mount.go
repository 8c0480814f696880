package framework

import (
	"path"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/trainyard-dev/trainyard/pkg/plan"
)

// MountReadOnly gives a role's main container a volume, and refuses the job if its name or its folder is taken.
func (b *Builder) MountReadOnly(role *plan.Role, folder string, volume corev1.Volume) {
	pod, main := &b.Pod(role).Spec, b.Main(role)
	if slices.ContainsFunc(pod.Volumes, func(v corev1.Volume) bool { return v.Name == volume.Name }) {
		b.Refuse(b.Plan.RolePath(role), "role %q has a volume named %q, which Trainyard needs; rename it", role.Name, volume.Name)
	}
	if slices.ContainsFunc(main.VolumeMounts, func(m corev1.VolumeMount) bool { return path.Clean(m.MountPath) == path.Clean(folder) }) {
		b.Refuse(b.Plan.RolePath(role), "role %q mounts a volume at %s, which Trainyard needs; mount it elsewhere", role.Name, folder)
	}
	pod.Volumes = append(pod.Volumes, volume)
	main.VolumeMounts = append(main.VolumeMounts, corev1.VolumeMount{Name: volume.Name, MountPath: folder, ReadOnly: true})
}
