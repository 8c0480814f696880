package initializer

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/trainyard-dev/trainyard/internal/agent/protocol"
	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
	"github.com/trainyard-dev/trainyard/pkg/framework"
	"github.com/trainyard-dev/trainyard/pkg/plan"
)

const (
	// prepareContainer is the init container that readies the workspace. It sees the whole claim at claimPath.
	prepareContainer = "prepare-workspace"
	claimPath        = "/claim"
)

// Folders readies the folders of a job's workspace. It sets an old output/ aside, and lets every role write
// to a claim that Trainyard made. On any other claim it changes no owner and no mode.
type Folders struct {
	// Image holds trainyard-initializer. It defaults to DefaultImage.
	Image string
}

// Shape implements framework.Plugin.
func (Folders) Shape(*plan.Plan) {}

// Name implements framework.Named.
func (Folders) Name() string { return "folders" }

// Build implements framework.Plugin.
func (f Folders) Build(b *framework.Builder) {
	p := b.Plan
	if p.Leader == nil {
		return
	}
	made := p.Workspace != nil && p.Workspace.ClaimName == nil && !b.Attempt.Workspace.MadeByHand
	if p.Workspace != nil {
		f.prepareWorkspace(b, made)
	}
	for _, role := range b.Roles() {
		if downloadsAsRoot(b, role, made) {
			security := b.Main(role).SecurityContext
			security.RunAsUser, security.RunAsNonRoot = new(int64(0)), new(false)
			security.Capabilities.Add = slices.Concat([]corev1.Capability{"DAC_OVERRIDE", "FOWNER"}, changeUser)
		}
	}
}

// changeUser lets root become a folder's owner, where a file server takes root's rights away.
var changeUser = []corev1.Capability{"SETGID", "SETUID"}

// downloadsAsRoot is true of a download that Trainyard has added, to a volume whose owners it leaves alone. If the trainer may be
// root, only root is sure to be able to write wherever that can.
func downloadsAsRoot(b *framework.Builder, role *plan.Role, made bool) bool {
	pod, main := &b.Pod(role).Spec, b.Main(role)
	isOnMadeClaim := made && plan.MountOf(main, plan.WorkspacePath+"/"+folderOf(role)).Name == plan.WorkspaceVolume
	isAsAdded := role.Added() && len(main.Command) > 0 && main.Command[0] == program && ptr.Deref(plan.IdentityOf(pod).RunAsUser, user) == user
	return isAsAdded && !role.Training() && !isOnMadeClaim && plan.MayBeRoot(&b.Plan.Leader.Pod().Spec)
}

// prepareWorkspace gives an init container to each role that needs one. made means that Trainyard made the claim.
func (f Folders) prepareWorkspace(b *framework.Builder, made bool) {
	p, archive := b.Plan, b.Attempt.Workspace.Archive
	if archive == "" && p.AsksForArchive() {
		archive = p.ArchiveName()
	}
	group := ptr.Deref(plan.IdentityOf(&p.Leader.Pod().Spec).FSGroup, user)
	for _, role := range b.Roles() {
		pod := &b.Pod(role).Spec
		// An added initializer is never root, which says nothing of what the namespace allows.
		written := plan.IdentityOf(pod)
		if role.Added() {
			written = plan.IdentityOf(&p.Leader.Pod().Spec)
		}
		mayBeRoot := !ptr.Deref(written.RunAsNonRoot, false)
		own := plan.IdentityOf(pod)
		nonRoot := !plan.MayBeRoot(pod)

		var args []string
		if archive != "" {
			args = append(args, "--archive="+archive)
		}
		runAs := ptr.Deref(written.RunAsUser, user)
		if mayBeRoot && (made || written.RunAsUser == nil) {
			runAs = 0
		}
		if made {
			joinGroup(pod, group, nonRoot)
		}
		// An image may name a user of its own, which the pod's spec doesn't show.
		mayBeOtherUser := nonRoot || made && own.RunAsUser == nil
		// The kubelet skips fsGroup for most volumes that nodes share. Only root can grant the access in its place.
		grantsAccess := mayBeOtherUser && runAs == 0
		if archive == "" && !grantsAccess {
			// The kubelet would make a missing folder as root, though the volume may belong to the program's user.
			if !made && role.HasAgent && !ptr.Equal(own.RunAsUser, new(int64(0))) {
				makeFoldersAsProgram(b, role)
				continue
			}
			if !nonRoot || p.WorkspaceSubPath() == "" {
				continue
			}
		}
		args = append(args, "--sub-path="+escapedSubPath(p), "--folder="+folderOf(role))
		if made {
			args = append(args, "--group="+strconv.FormatInt(group, 10))
		} else if runAs == 0 && own.RunAsUser != nil && !downloadsAsRoot(b, role, made) {
			args = append(args, "--owner="+strconv.FormatInt(*own.RunAsUser, 10))
		}
		f.addPrepareContainer(b, role, runAs, args)
	}
}

// makeFoldersAsProgram has the agent make the job's folders from the job's own image, since only that may know the user.
func makeFoldersAsProgram(b *framework.Builder, role *plan.Role) {
	prepare := framework.InitContainerFor(b.Main(role), prepareContainer, protocol.Executable, "make-output", claimPath, escapedSubPath(b.Plan))
	prepare.VolumeMounts = []corev1.VolumeMount{{Name: protocol.Name, MountPath: protocol.Folder, ReadOnly: true}}
	prepend(b, role, prepare)
}

// prepend puts the container first, because the kubelet binds a subPath as each container starts.
func prepend(b *framework.Builder, role *plan.Role, prepare corev1.Container) {
	pod := &b.Pod(role).Spec
	if plan.ContainerNamed(pod, prepareContainer) != nil {
		b.Refuse(b.Plan.RolePath(role), "role %q has a container named %q, which the workspace needs; rename it", role.Name, prepareContainer)
	}
	prepare.VolumeMounts = append(prepare.VolumeMounts, corev1.VolumeMount{Name: plan.WorkspaceVolume, MountPath: claimPath})
	pod.InitContainers = slices.Insert(pod.InitContainers, 0, prepare)
}

func escapedSubPath(p *plan.Plan) string { return strings.ReplaceAll(p.WorkspaceSubPath(), "$", "$$") }

// folderOf is the folder of the workspace that a role writes to.
func folderOf(role *plan.Role) string {
	return cmp.Or(map[string]string{api.StepDataset: "dataset", api.StepModel: "model"}[role.Step], "output")
}

// joinGroup makes a pod's processes members of the group that owns the workspace, whichever user the image names.
func joinGroup(pod *corev1.PodSpec, group int64, nonRoot bool) {
	pod.SecurityContext = cmp.Or(pod.SecurityContext, &corev1.PodSecurityContext{})
	security := pod.SecurityContext
	if security.FSGroup == nil && !slices.ContainsFunc(pod.Volumes, func(v corev1.Volume) bool { return harmedByFSGroup(v, nonRoot) }) {
		security.FSGroup = &group
		security.FSGroupChangePolicy = cmp.Or(security.FSGroupChangePolicy, new(corev1.FSGroupChangeOnRootMismatch))
	}
	if !ptr.Equal(security.FSGroup, &group) && !slices.Contains(security.SupplementalGroups, group) {
		security.SupplementalGroups = append(security.SupplementalGroups, group)
	}
}

// harmedByFSGroup reports whether a volume must be spared from fsGroup, which applies to all of a pod's
// volumes. It would regroup the files of someone else's, and give a private key a mode that root's ssh refuses.
func harmedByFSGroup(volume corev1.Volume, nonRoot bool) bool {
	switch {
	case volume.Name == plan.WorkspaceVolume:
		return false
	case volume.Secret != nil:
		return !nonRoot && (volume.Secret.DefaultMode != nil || slices.ContainsFunc(volume.Secret.Items, func(i corev1.KeyToPath) bool { return i.Mode != nil }))
	case volume.Projected != nil:
		return !nonRoot && slices.ContainsFunc(volume.Projected.Sources, func(s corev1.VolumeProjection) bool { return s.Secret != nil })
	}
	ofThePod := volume.EmptyDir != nil || volume.Ephemeral != nil || volume.ConfigMap != nil || volume.DownwardAPI != nil
	skippedByKubelet := volume.HostPath != nil || volume.NFS != nil || volume.Image != nil
	return !ofThePod && !skippedByKubelet
}

// addPrepareContainer asks for the main container's CPU and memory, so that the pod's size and QoS class stay the same.
func (f Folders) addPrepareContainer(b *framework.Builder, role *plan.Role, runAs int64, args []string) {
	pod := &b.Pod(role).Spec
	security := &corev1.SecurityContext{
		RunAsUser: &runAs, RunAsNonRoot: new(runAs != 0), RunAsGroup: plan.IdentityOf(pod).RunAsGroup,
		AllowPrivilegeEscalation: new(false), ReadOnlyRootFilesystem: new(true),
		SeccompProfile: &corev1.SeccompProfile{Type: corev1.SeccompProfileTypeRuntimeDefault},
		Capabilities:   &corev1.Capabilities{Drop: []corev1.Capability{"ALL"}},
	}
	if runAs == 0 {
		// Pod Security's level "baseline" allows these.
		security.Capabilities.Add = slices.Concat([]corev1.Capability{"CHOWN", "DAC_OVERRIDE", "FOWNER"}, changeUser)
	}
	prepend(b, role, corev1.Container{
		Name: prepareContainer, Image: cmp.Or(f.Image, DefaultImage),
		Command: []string{program, "prepare", "--claim=" + claimPath}, Args: args,
		Resources: framework.CPUAndMemory(b.Main(role)), SecurityContext: security,
	})
}
