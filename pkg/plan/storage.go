package plan

import (
	"cmp"
	"path"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"
	jobset "sigs.k8s.io/jobset/api/jobset/v1alpha2"

	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
)

const (
	// WorkspacePath is where every container sees the workspace.
	WorkspacePath = "/workspace"
	// OutputPath is where a program keeps its checkpoints and results.
	OutputPath = WorkspacePath + "/output"
	// WorkspaceVolume is the name of the workspace's volume in every pod.
	WorkspaceVolume = "workspace"
)

// Claim is a PersistentVolumeClaim that the job keeps its data in.
type Claim struct {
	// PersistentVolumeClaim has only a name if the claim is Named.
	*corev1.PersistentVolumeClaim
	// Named means that the user names an existing claim in workspace.claimName. Trainyard creates every other claim.
	Named bool
	// IsWorkspace is false for a claim of the template's volumeClaimPolicies.
	IsWorkspace bool
	// SubPath is the job's folder in the claim, or empty for the root.
	SubPath string
}

// WorkspaceState is what the controller has read from the cluster about a workspace's claim.
type WorkspaceState struct {
	// Archive is the name that an old output/ has to be renamed to, or empty.
	Archive string
	// MadeByHand means that the claim has the name JOB-workspace, but Trainyard didn't create it.
	MadeByHand bool
	// OnOneNode means that the claim is ReadWriteOnce, or is to be made so, and that the job's pods have to share a node for it.
	OnOneNode bool
	// BoundByFirstPod means that such a claim has no volume yet, and will get one in the zone of the first pod that mounts it.
	BoundByFirstPod bool
}

func (p *Plan) mergeWorkspace() {
	merged, own := p.WorkspaceSettings(), p.Job.Spec.Workspace
	// A workspace with only the field "existing" asks for no volume, since that field also applies to volumeClaimPolicies.
	asked := own != nil && (own.Existing == nil || !equality.Semantic.DeepEqual(own, &api.Workspace{Existing: own.Existing}))
	if asked || merged.Size != nil || merged.ClaimName != nil {
		p.Workspace = merged
	}
}

// WorkspaceSettings returns the job's workspace settings laid over the runtime's, even if the job has no workspace.
func (p *Plan) WorkspaceSettings() *api.Workspace {
	merged := cmp.Or(p.Runtime.Spec.Workspace.DeepCopy(), &api.Workspace{})
	if own := p.Job.Spec.Workspace.DeepCopy(); own != nil {
		// A new claim and an existing one exclude each other, so the job's choice drops the runtime's settings for the other.
		if own.ClaimName != nil {
			merged = &api.Workspace{ClaimName: own.ClaimName, Existing: merged.Existing}
		} else if own.Size != nil && merged.ClaimName != nil {
			merged.ClaimName, merged.SubPath = nil, nil
		}
		override(&merged.Size, own.Size)
		override(&merged.StorageClassName, own.StorageClassName)
		overrideList(&merged.AccessModes, own.AccessModes)
		override(&merged.WhenDeleted, own.WhenDeleted)
		override(&merged.SubPath, own.SubPath)
		override(&merged.Existing, own.Existing)
	}
	return merged
}

func (p *Plan) validateWorkspace() {
	validateNames := func(path *field.Path, written *api.Workspace) {
		if written != nil {
			p.validateReference(path.Child("claimName"), written.ClaimName)
			p.validateReference(path.Child("storageClassName"), written.StorageClassName)
			p.validateSubPath(path.Child("subPath"), written.SubPath)
		}
	}
	validateNames(p.RuntimePath("workspace"), p.Runtime.Spec.Workspace)
	validateNames(JobPath("workspace"), p.Job.Spec.Workspace)

	workspace := p.Workspace
	if workspace == nil {
		p.validateArchiveWithoutWorkspace()
		return
	}
	p.warnOfHiddenVolumes()
	p.validateArchive()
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

// validateArchive refuses existing: Archive if a role's output is on another volume, which Trainyard can't archive.
func (p *Plan) validateArchive() {
	if ptr.Deref(p.Workspace.Existing, "") != api.ExistingArchive {
		return
	}
	source := Source{Path: p.RuntimePath("workspace", "existing")}
	if p.AsksForArchive() {
		source = Source{Path: JobPath("workspace", "existing"), InJob: true}
	}
	for _, role := range p.TrainingRoles() {
		if mount := MountOf(role.Main(), OutputPath); mountPath(mount) == OutputPath && mount.Name != WorkspaceVolume {
			p.NoEffect(source, "can't set aside the volume %q that role %q mounts at %s; remove one of them", mount.Name, role.Name, OutputPath)
		}
	}
}

// validateArchiveWithoutWorkspace refuses existing: Archive if the job has no workspace, and another
// volume holds the output folder and may have old output in it.
func (p *Plan) validateArchiveWithoutWorkspace() {
	if !p.AsksForArchive() {
		return
	}
	for _, role := range p.TrainingRoles() {
		if mount := MountOf(role.Main(), OutputPath); mountsLastingVolume(role, mount) {
			p.Refuse(JobPath("workspace", "existing"), "can't set aside the volume %q that role %q mounts at %s, since it is not a workspace; "+
				"name its claim in spec.workspace.claimName in place of the mount, or move the old output yourself and leave this out", mount.Name, role.Name, mountPath(mount))
		}
	}
}

func mountsLastingVolume(role *Role, mount corev1.VolumeMount) bool {
	return slices.ContainsFunc(role.Pod().Spec.Volumes, func(v corev1.Volume) bool { return v.Name == mount.Name && keepsOutput(v) })
}

// KeepsOutput reports whether what a role writes to OutputPath outlives its pods.
func (p *Plan) KeepsOutput(role *Role) bool {
	mount := MountOf(role.Main(), OutputPath)
	return p.Workspace != nil || mountsLastingVolume(role, mount) || p.claimTemplate(mount.Name) != nil
}

// WorkspaceIsUnasked reports whether neither the job nor its runtime asks for a workspace, or says what becomes of one. If the
// job has one all the same, that is for its downloads.
func (p *Plan) WorkspaceIsUnasked() bool {
	settings := p.WorkspaceSettings()
	return p.Job.Spec.Workspace == nil && settings.Size == nil && settings.ClaimName == nil && settings.WhenDeleted == nil
}

// LogFolder is the folder of the workspace in which agents keep the pods' output.
func (p *Plan) LogFolder() string { return path.Join(WorkspacePath, "logs", p.Job.Name) }

// keepsOutput reports whether what a pod writes to a volume can outlive the pod.
func keepsOutput(v corev1.Volume) bool {
	endsWithPod := v.VolumeSource == corev1.VolumeSource{} || v.EmptyDir != nil || v.Ephemeral != nil
	readOnly := v.ConfigMap != nil || v.Secret != nil || v.Projected != nil || v.DownwardAPI != nil || v.Image != nil
	return !endsWithPod && !readOnly
}

// AsksForArchive reports whether the job itself, as opposed to its runtime, says existing: Archive.
func (p *Plan) AsksForArchive() bool {
	own := p.Job.Spec.Workspace
	return own != nil && ptr.Deref(own.Existing, "") == api.ExistingArchive
}

// ArchiveName is the name that an old output/ gets when this job archives it.
func (p *Plan) ArchiveName() string {
	return "output-before-" + p.Job.CreationTimestamp.UTC().Format("20060102-150405") + "-" + Digest(p.Job.UID)[:5]
}

// warnOfHiddenVolumes warns of each volume whose mount the workspace replaces, unless it is an emptyDir or the same claim.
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
	return ptr.Deref(p.Workspace.ClaimName, p.newWorkspaceClaimName())
}

func (p *Plan) newWorkspaceClaimName() string { return p.Job.Name + "-" + WorkspaceVolume }

// WorkspaceSubPath is the job's folder in the workspace's claim, in its shortest form. It is empty for the root.
func (p *Plan) WorkspaceSubPath() string {
	if p.Workspace == nil {
		return ""
	}
	return strings.TrimPrefix(path.Join("/", ptr.Deref(p.Workspace.SubPath, "")), "/")
}

// claimTemplate returns the claim that the template's volumeClaimPolicies define for a volume name, or nil.
func (p *Plan) claimTemplate(volume string) *Claim {
	for _, policy := range p.Template.VolumeClaimPolicies {
		for _, template := range policy.Templates {
			if template.Name != volume {
				continue
			}
			claim := &corev1.PersistentVolumeClaim{
				// JobSet would give the claim the same name, so a claim that JobSet retained is found again.
				ObjectMeta: metav1.ObjectMeta{Name: volume + "-" + p.Job.Name},
				Spec:       *template.Spec.DeepCopy(),
			}
			mergeMetadata(&claim.Labels, &claim.Annotations, api.Metadata{Labels: template.Labels, Annotations: template.Annotations})
			return &Claim{PersistentVolumeClaim: claim}
		}
	}
	return nil
}

// ClaimsToDelete names the claims that explicitly have whenDeleted: Delete, and a workspace that HoldsOnlyDownloads. JobSet
// defaults volumeClaimPolicies to Delete, but Trainyard ignores that default, because such a claim may hold a model.
func (p *Plan) ClaimsToDelete() []string {
	var names []string
	if settings := p.WorkspaceSettings(); settings.ClaimName == nil && ptr.Deref(settings.WhenDeleted, api.Retain) == api.Delete || p.HoldsOnlyDownloads() {
		names = append(names, p.newWorkspaceClaimName())
	}
	for _, policy := range p.Template.VolumeClaimPolicies {
		if retention := policy.RetentionPolicy; retention != nil && ptr.Deref(retention.WhenDeleted, "") == jobset.RetentionPolicyDelete {
			for _, template := range policy.Templates {
				names = append(names, p.claimTemplate(template.Name).Name)
			}
		}
	}
	return names
}

// HoldsOnlyDownloads reports whether the job is over, and has written nothing to a workspace that only its downloads needed.
func (p *Plan) HoldsOnlyDownloads() bool {
	return p.Job.Status.Output == api.OutputNone && p.WorkspaceIsUnasked()
}

// Claims returns the workspace and those claims of volumeClaimPolicies that a pod mounts.
func (p *Plan) Claims() []Claim {
	var claims []Claim
	if p.Workspace == nil && len(p.Template.VolumeClaimPolicies) == 0 {
		return nil
	}
	for _, role := range p.Roles {
		for _, claim := range p.MountStorage(role, role.Pod().Spec.DeepCopy()) {
			if role.Pods > 0 && !slices.ContainsFunc(claims, func(c Claim) bool { return c.Name == claim.Name }) {
				claims = append(claims, claim)
			}
		}
	}
	return claims
}

// MountStorage gives a copy of a role's pod the workspace and the volumes of the template's
// volumeClaimPolicies, and returns the claims that the pod needs. Trainyard creates the claims of
// volumeClaimPolicies itself, because a JobSet can't be created again once its claims are bound.
func (p *Plan) MountStorage(role *Role, pod *corev1.PodSpec) []Claim {
	var claims []Claim
	if p.Workspace != nil {
		p.mountWorkspace(role, pod)
		if p.Workspace.ClaimName != nil || p.Workspace.Size != nil {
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
	replaceOrAppend(&pod.Volumes, volumeName, claimVolume(WorkspaceVolume, p.workspaceClaimName()))
	for _, container := range Containers(pod) {
		replaceOrAppend(&container.VolumeMounts, mountPath, corev1.VolumeMount{Name: WorkspaceVolume, MountPath: WorkspacePath})
	}
	// The kubelet creates a missing subPath, so programs find output/ ready for their checkpoints.
	output := corev1.VolumeMount{Name: WorkspaceVolume, MountPath: OutputPath, SubPath: "output"}
	if main := MainContainer(pod); role.Training() && MountOf(main, output.MountPath).Name == WorkspaceVolume {
		replaceOrAppend(&main.VolumeMounts, mountPath, output)
	}
	folder := p.WorkspaceSubPath()
	for _, container := range Containers(pod) {
		for i := range container.VolumeMounts {
			switch mount := &container.VolumeMounts[i]; {
			case mount.Name != WorkspaceVolume || folder == "":
			case mount.SubPathExpr != "":
				mount.SubPathExpr = strings.ReplaceAll(folder, "$", "$$") + "/" + mount.SubPathExpr
			default:
				mount.SubPath = path.Join(folder, mount.SubPath)
			}
		}
	}
	p.shareWorkspaceVolume(pod)
}

func (p *Plan) workspaceClaim() Claim {
	claim := Claim{
		PersistentVolumeClaim: &corev1.PersistentVolumeClaim{ObjectMeta: metav1.ObjectMeta{Name: p.workspaceClaimName()}},
		Named:                 p.Workspace.ClaimName != nil, IsWorkspace: true, SubPath: p.WorkspaceSubPath(),
	}
	if claim.Named {
		return claim
	}
	modes := p.Workspace.AccessModes
	if len(modes) == 0 {
		modes = []corev1.PersistentVolumeAccessMode{corev1.ReadWriteOnce}
		if p.MaxTrainingPods() > 1 {
			modes[0] = corev1.ReadWriteMany
		}
	}
	spec := corev1.PersistentVolumeClaimSpec{
		AccessModes:      modes,
		StorageClassName: p.Workspace.StorageClassName,
		Resources:        corev1.VolumeResourceRequirements{Requests: corev1.ResourceList{corev1.ResourceStorage: *p.Workspace.Size}},
	}
	spec.DeepCopyInto(&claim.Spec)
	return claim
}

// MountOf returns the deepest of a container's mounts that contains a path, or an empty mount.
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
