package plan

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"

	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
)

// The digests in this file are stored in status and on claims. If a release changes the input of one,
// then after the upgrade jobs repeat their downloads, or wait because their workspace no longer matches.

const (
	// InitializerProgram is the command of the initializers that run Trainyard's own image.
	InitializerProgram = "trainyard-initializer"
	// ScriptVolume holds the file of `trainyard run --script`.
	ScriptVolume = "trainyard-script"
)

// ProgramDigest is a hash of what the training roles compute: their images, commands, variables, and input volumes with
// their mounts. It leaves out sizes, resources, placement and policies, because a checkpoint stays valid when they change.
func (p *Plan) ProgramDigest() string {
	script := p.Job.Annotations[api.ScriptDigestAnnotation]
	programs := map[string]any{}
	// What plugins add to a pod differs between releases, so this hashes a plan that no plugin has shaped.
	for _, role := range New(p.Job, p.Runtime).TrainingRoles() {
		pod, inputs := &role.Pod().Spec, map[string]any{}
		for _, volume := range pod.Volumes {
			// A script's ConfigMap has a new name at each submission.
			if volume.EmptyDir == nil && (volume.Name != ScriptVolume || script == "") {
				inputs[volume.Name] = []any{volume.VolumeSource, mountsOf(pod, volume.Name)}
			}
		}
		programs[role.Name] = []any{programsOf(pod), inputs}
	}
	if code := p.Job.Spec.Code; code != nil {
		return Digest([]any{programs, script, code.Digest, code.Requirements})
	}
	return Digest([]any{programs, script})
}

// mountsOf says which part of a volume a pod's containers see at each path.
func mountsOf(pod *corev1.PodSpec, volume string) map[string][]string {
	mounts := map[string][]string{}
	for _, container := range Containers(pod) {
		for _, mount := range container.VolumeMounts {
			if mount.Name == volume {
				mounts[mountPath(mount)] = append(mounts[mountPath(mount)], mount.SubPath+mount.SubPathExpr)
			}
		}
	}
	return mounts
}

// SourcesDigest is a hash of what the job downloads. It is empty if the job downloads nothing.
func (p *Plan) SourcesDigest() string {
	sources := map[string]any{}
	for _, role := range p.Roles {
		if !role.Training() && role.Pods > 0 {
			sources[role.Step] = programsOf(&role.Pod().Spec)
		}
	}
	if len(sources) == 0 {
		return ""
	}
	return Digest(sources)
}

// DownloadDigest is a hash of what an initializer fetches and of the destination. It is empty if the data
// would not outlive the pod.
func (p *Plan) DownloadDigest(role *Role) string {
	stores := p.persistentStores(role)
	if len(stores) == 0 {
		return ""
	}
	pod := role.Pod().Spec.DeepCopy()
	p.MountStorage(role, pod)
	return Digest([]any{stores, MainContainer(pod).VolumeMounts, programsOf(pod)})
}

// DownloadDigestV01 is the DownloadDigest that release v0.1 stored in status.
func (p *Plan) DownloadDigestV01(role *Role) string {
	return Digest([]any{p.persistentStores(role), role.Main().Args, role.Main().Env})
}

// persistentStores names the claims and NFS exports that a role's main container mounts.
func (p *Plan) persistentStores(role *Role) []string {
	var stores []string
	for _, volume := range p.MountedVolumes(role) {
		switch {
		case volume.PersistentVolumeClaim != nil:
			stores = append(stores, volume.PersistentVolumeClaim.ClaimName)
		case volume.NFS != nil:
			stores = append(stores, volume.NFS.Server+":"+volume.NFS.Path)
		}
	}
	return stores
}

// programsOf returns a pod's containers with only the fields that say what they run.
func programsOf(pod *corev1.PodSpec) []corev1.Container {
	var programs []corev1.Container
	for _, container := range Containers(pod) {
		program := corev1.Container{
			Image: container.Image, Command: container.Command, Args: container.Args, WorkingDir: container.WorkingDir, EnvFrom: container.EnvFrom,
			Env: slices.SortedStableFunc(slices.Values(container.Env), func(a, b corev1.EnvVar) int { return cmp.Compare(a.Name, b.Name) }),
		}
		// Trainyard's own image changes with every upgrade, and fetches the same files.
		if len(program.Command) > 0 && program.Command[0] == InitializerProgram {
			program.Image = ""
		}
		programs = append(programs, program)
	}
	return programs
}
