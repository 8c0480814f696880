package plan

import (
	"path"
	"slices"
	"strings"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"

	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
)

// mountVolumePrefix starts the name of each volume that an entry of mounts has added.
const mountVolumePrefix = "trainyard-mount-"

// applyMount gives the main container a mount, in the place of any other at that path.
func (r *Role) applyMount(mount api.Mount) {
	readOnly := mount.ClaimName == nil || lo.FromPtr(mount.ReadOnly)
	replaceOrAppend(&r.Main().VolumeMounts, mountPath, corev1.VolumeMount{
		Name: r.volumeFor(mount, readOnly), MountPath: path.Clean(mount.Path), SubPath: lo.FromPtr(mount.SubPath), ReadOnly: readOnly,
	})
}

// volumeFor returns the name of a mount's volume, which it adds if need be. All mounts of one claim share a volume,
// because the kubelet never starts a pod that has two volumes of one claim.
func (r *Role) volumeFor(mount api.Mount, readOnly bool) string {
	pod := &r.Pod().Spec
	volume := corev1.Volume{Name: mountVolumePrefix + Digest([]*string{mount.ClaimName, mount.ConfigMap, mount.Secret})[:8]}
	switch {
	case mount.ClaimName != nil:
		if i := slices.IndexFunc(pod.Volumes, isOfClaim(*mount.ClaimName)); i >= 0 {
			// A claim that the runtime mounts read-only stays so.
			if source := pod.Volumes[i].PersistentVolumeClaim; pod.Volumes[i].Name == volume.Name {
				source.ReadOnly = source.ReadOnly && readOnly
			}
			return pod.Volumes[i].Name
		}
		volume.PersistentVolumeClaim = &corev1.PersistentVolumeClaimVolumeSource{ClaimName: *mount.ClaimName, ReadOnly: readOnly}
	case mount.ConfigMap != nil:
		volume.ConfigMap = &corev1.ConfigMapVolumeSource{LocalObjectReference: corev1.LocalObjectReference{Name: *mount.ConfigMap}}
	case mount.Secret != nil:
		volume.Secret = &corev1.SecretVolumeSource{SecretName: *mount.Secret}
	}
	replaceOrAppend(&pod.Volumes, volumeName, volume)
	return volume.Name
}

func isOfClaim(claim string) func(corev1.Volume) bool {
	return func(v corev1.Volume) bool {
		return v.PersistentVolumeClaim != nil && v.PersistentVolumeClaim.ClaimName == claim
	}
}

// shareWorkspaceVolume moves the mounts of the workspace's own claim to the workspace's volume.
func (p *Plan) shareWorkspaceVolume(pod *corev1.PodSpec) {
	i := slices.IndexFunc(pod.Volumes, func(v corev1.Volume) bool {
		return strings.HasPrefix(v.Name, mountVolumePrefix) && isOfClaim(p.workspaceClaimName())(v)
	})
	if i < 0 {
		return
	}
	for _, container := range Containers(pod) {
		for j := range container.VolumeMounts {
			if mount := &container.VolumeMounts[j]; mount.Name == pod.Volumes[i].Name {
				mount.Name = WorkspaceVolume
			}
		}
	}
	pod.Volumes = slices.Delete(pod.Volumes, i, i+1)
}

// validateProgram checks the fields that spec.trainer and each entry of roles have in common.
func (p *Plan) validateProgram(at *field.Path, program api.Program) {
	p.validateEnv(at.Child("env"), program.Env)
	for i, source := range program.EnvFrom {
		p.validateEnvSource(at.Child("envFrom").Index(i), source)
	}
	if folder := lo.FromPtr(program.WorkingDir); folder != "" && !path.IsAbs(folder) {
		p.Refuse(at.Child("workingDir"), "%q is not an absolute path; start it with /", folder)
	}
	taken := map[string]bool{}
	for i, mount := range program.Mounts {
		at, folder := at.Child("mounts").Index(i), path.Clean(mount.Path)
		switch {
		case !path.IsAbs(folder) || folder == "/":
			p.Refuse(at.Child("path"), "%q is no place for a volume; write an absolute path, such as /data", mount.Path)
		case folder == WorkspacePath && p.Workspace != nil:
			p.Refuse(at.Child("path"), "is where the job's workspace goes; mount it elsewhere, or set spec.workspace.claimName")
		case taken[folder]:
			p.Refuse(at.Child("path"), "two volumes are mounted at %s; move one", folder)
		}
		taken[folder] = true
		p.validateSubPath(at.Child("subPath"), mount.SubPath)
		p.validateReference(at.Child("claimName"), mount.ClaimName)
		p.validateReference(at.Child("configMap"), mount.ConfigMap)
		p.validateReference(at.Child("secret"), mount.Secret)
	}
}

func (p *Plan) validateEnvSource(at *field.Path, source corev1.EnvFromSource) {
	configMap, secret := lo.FromPtr(source.ConfigMapRef).Name, lo.FromPtr(source.SecretRef).Name
	if (source.ConfigMapRef == nil) == (source.SecretRef == nil) || configMap+secret == "" {
		p.Refuse(at, "give exactly one of configMapRef and secretRef, with a name")
	}
	if strings.Contains(source.Prefix, "=") {
		p.Refuse(at.Child("prefix"), "a variable's name can't hold \"=\"; remove that")
	}
	p.validateReference(at.Child("configMapRef", "name"), &configMap)
	p.validateReference(at.Child("secretRef", "name"), &secret)
}

func (p *Plan) validateSubPath(at *field.Path, subPath *string) {
	if folder := lo.FromPtr(subPath); path.IsAbs(folder) || slices.Contains(strings.Split(folder, "/"), "..") {
		p.Refuse(at, "%q leads out of the volume; write a relative path with no \"..\", such as runs/first", folder)
	}
}
