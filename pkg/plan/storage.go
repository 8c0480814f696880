package plan

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"
	jobset "sigs.k8s.io/jobset/api/jobset/v1alpha2"

	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
)

const (
	// WorkspacePath is where every container sees the workspace.
	WorkspacePath   = "/workspace"
	workspaceVolume = "workspace"
)

// Claim is a PersistentVolumeClaim that is made for the job.
type Claim struct {
	*corev1.PersistentVolumeClaim
	// Retain keeps it when the job is deleted.
	Retain bool
}

func (p *Plan) mergeWorkspace() {
	merged := p.WorkspaceDefaults()
	if own := p.Job.Spec.Workspace.DeepCopy(); own != nil {
		// A new claim and an existing one exclude each other, so the job's choice stands whole.
		if own.ClaimName != nil {
			merged = own
		} else if own.Size != nil {
			merged.ClaimName = nil
		}
		override(&merged.Size, own.Size)
		override(&merged.StorageClassName, own.StorageClassName)
		replace(&merged.AccessModes, own.AccessModes)
		override(&merged.WhenDeleted, own.WhenDeleted)
	}
	if p.Job.Spec.Workspace != nil || merged.Size != nil || merged.ClaimName != nil {
		p.Workspace = merged
	}
}

// WorkspaceDefaults returns a copy of the runtime's workspace settings, or empty ones.
func (p *Plan) WorkspaceDefaults() *api.Workspace {
	if p.Runtime.Spec.Workspace == nil {
		return &api.Workspace{}
	}
	return p.Runtime.Spec.Workspace.DeepCopy()
}

func (p *Plan) validateWorkspace() {
	validateNames := func(path *field.Path, written *api.Workspace) {
		if written != nil {
			p.validateReference(path.Child("claimName"), written.ClaimName)
			p.validateReference(path.Child("storageClassName"), written.StorageClassName)
		}
	}
	validateNames(p.RuntimePath("workspace"), p.Runtime.Spec.Workspace)
	validateNames(JobPath("workspace"), p.Job.Spec.Workspace)

	workspace := p.Workspace
	if workspace == nil {
		return
	}
	p.warnOfHiddenVolumes()
	switch {
	case workspace.ClaimName != nil:
		if own := p.Job.Spec.Workspace; own != nil && (own.StorageClassName != nil || own.AccessModes != nil || own.WhenDeleted != nil) {
			p.Refuse(JobPath("workspace"), "claim %q is used as it is; give a size and no claimName to have a new one made", *workspace.ClaimName)
		}
	case workspace.Size == nil:
		p.Refuse(JobPath("workspace", "size"), "give a size, such as 10Gi, or the claimName of an existing claim")
	case workspace.Size.Sign() <= 0:
		path := JobPath("workspace", "size")
		if p.Job.Spec.Workspace == nil || p.Job.Spec.Workspace.Size == nil {
			path = p.RuntimePath("workspace", "size")
		}
		p.Refuse(path, "must be more than zero, such as 10Gi")
	}
}

// warnOfHiddenVolumes names the volumes that the workspace takes the place of, unless they hold nothing else.
func (p *Plan) warnOfHiddenVolumes() {
	for _, role := range p.TrainingRoles() {
		mount := MountOf(role.Main(), WorkspacePath)
		harmless := slices.ContainsFunc(role.Pod().Spec.Volumes, func(v corev1.Volume) bool {
			claim := v.PersistentVolumeClaim
			return v.Name == mount.Name && (v.EmptyDir != nil || claim != nil && claim.ClaimName == p.workspaceClaimName())
		})
		if mountPath(mount) == WorkspacePath && !harmless {
			p.Warn(JobPath("workspace"), "hides the volume %q that role %q mounts at %s; to keep its files, set claimName to its claim", mount.Name, role.Name, WorkspacePath)
		}
	}
}

func (p *Plan) workspaceClaimName() string {
	return ptr.Deref(p.Workspace.ClaimName, p.Job.Name+"-"+workspaceVolume)
}

// claimTemplate returns the entry of the template's volumeClaimPolicies for a volume name, or nil.
func (p *Plan) claimTemplate(volume string) *Claim {
	for _, policy := range p.Template.VolumeClaimPolicies {
		for _, template := range policy.Templates {
			if template.Name != volume {
				continue
			}
			claim := &corev1.PersistentVolumeClaim{
				// JobSet's own name for it, so that a claim which JobSet retained is found again.
				ObjectMeta: metav1.ObjectMeta{Name: volume + "-" + p.Job.Name},
				Spec:       *template.Spec.DeepCopy(),
			}
			mergeMetadata(&claim.Labels, &claim.Annotations, api.Metadata{Labels: template.Labels, Annotations: template.Annotations})
			retention := ptr.Deref(policy.RetentionPolicy, jobset.VolumeRetentionPolicy{})
			return &Claim{claim, ptr.Deref(retention.WhenDeleted, jobset.RetentionPolicyDelete) == jobset.RetentionPolicyRetain}
		}
	}
	return nil
}

// MountStorage gives a copy of a role's pod the workspace and the volumes of the template's
// volumeClaimPolicies, and returns the claims that have to exist for it. Trainyard makes those itself,
// because JobSet refuses to be created again once its claims are bound.
func (p *Plan) MountStorage(role *Role, pod *corev1.PodSpec) []Claim {
	var claims []Claim
	if p.Workspace != nil {
		p.mountWorkspace(role, pod)
		if p.Workspace.ClaimName == nil && p.Workspace.Size != nil {
			claims = append(claims, p.workspaceClaim())
		}
	}
	for _, container := range Containers(pod) {
		for _, mount := range container.VolumeMounts {
			if claim := p.claimTemplate(mount.Name); claim != nil && !hasVolume(pod, mount.Name) {
				pod.Volumes = append(pod.Volumes, claimVolume(mount.Name, claim.Name))
				claims = append(claims, *claim)
			}
		}
	}
	return claims
}

func (p *Plan) mountWorkspace(role *Role, pod *corev1.PodSpec) {
	upsert(&pod.Volumes, volumeName, claimVolume(workspaceVolume, p.workspaceClaimName()))
	for _, container := range Containers(pod) {
		upsert(&container.VolumeMounts, mountPath, corev1.VolumeMount{Name: workspaceVolume, MountPath: WorkspacePath})
	}
	// The kubelet creates a missing subPath, so programs find output/ ready for their checkpoints.
	output := corev1.VolumeMount{Name: workspaceVolume, MountPath: WorkspacePath + "/output", SubPath: "output"}
	if main := MainContainer(pod); role.Training() && MountOf(main, output.MountPath).Name == workspaceVolume {
		upsert(&main.VolumeMounts, mountPath, output)
	}
}

func (p *Plan) workspaceClaim() Claim {
	modes := p.Workspace.AccessModes
	if len(modes) == 0 {
		modes = []corev1.PersistentVolumeAccessMode{corev1.ReadWriteOnce}
		if p.maxTrainingPods() > 1 {
			modes[0] = corev1.ReadWriteMany
		}
	}
	claim := &corev1.PersistentVolumeClaim{
		ObjectMeta: metav1.ObjectMeta{Name: p.workspaceClaimName()},
		Spec: corev1.PersistentVolumeClaimSpec{
			AccessModes:      modes,
			StorageClassName: p.Workspace.StorageClassName,
			Resources:        corev1.VolumeResourceRequirements{Requests: corev1.ResourceList{corev1.ResourceStorage: *p.Workspace.Size}},
		},
	}
	return Claim{claim.DeepCopy(), ptr.Deref(p.Workspace.WhenDeleted, api.Retain) == api.Retain}
}

// MountOf returns the mount that holds a path in a container, or an empty one.
func MountOf(container *corev1.Container, path string) corev1.VolumeMount {
	var deepest corev1.VolumeMount
	for _, mount := range container.VolumeMounts {
		if strings.HasPrefix(path+"/", mountPath(mount)+"/") && len(mount.MountPath) > len(deepest.MountPath) {
			deepest = mount
		}
	}
	return deepest
}

func hasVolume(pod *corev1.PodSpec, name string) bool {
	return slices.ContainsFunc(pod.Volumes, func(v corev1.Volume) bool { return v.Name == name })
}

func claimVolume(name, claim string) corev1.Volume {
	return corev1.Volume{Name: name, VolumeSource: corev1.VolumeSource{
		PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: claim},
	}}
}

// MountedVolumes returns the volumes of a role's main container, the workspace included.
func (p *Plan) MountedVolumes(role *Role) []corev1.Volume {
	pod := role.Pod().Spec.DeepCopy()
	p.MountStorage(role, pod)
	return slices.DeleteFunc(pod.Volumes, func(volume corev1.Volume) bool {
		return !slices.ContainsFunc(MainContainer(pod).VolumeMounts, func(m corev1.VolumeMount) bool { return m.Name == volume.Name })
	})
}

// DownloadDigest stands for what an initializer fetches and where it puts it. It is empty if the data
// would not outlive the pod. The image is left out, so that an upgrade doesn't repeat a download.
func (p *Plan) DownloadDigest(role *Role) string {
	var claims []string
	for _, volume := range p.MountedVolumes(role) {
		switch {
		case volume.PersistentVolumeClaim != nil:
			claims = append(claims, volume.PersistentVolumeClaim.ClaimName)
		case volume.NFS != nil:
			claims = append(claims, volume.NFS.Server+":"+volume.NFS.Path)
		}
	}
	if len(claims) == 0 {
		return ""
	}
	return Digest([]any{claims, role.Main().Args, role.Main().Env})
}
