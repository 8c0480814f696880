package initializer

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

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
	if p.Workspace == nil || p.Leader == nil {
		return
	}
	made, archive := p.Workspace.ClaimName == nil && !b.Attempt.Workspace.MadeByHand, b.Attempt.Workspace.Archive
	if archive == "" && p.AsksForArchive() {
		archive = p.ArchiveName()
	}
	group := ptr.Deref(identityOf(&p.Leader.Pod().Spec).FSGroup, user)
	for _, role := range b.Roles() {
		pod := &b.Pod(role).Spec
		// An added initializer is never root, which says nothing of what the namespace allows.
		written := identityOf(pod)
		if role.Added() {
			written = identityOf(&p.Leader.Pod().Spec)
		}
		mayBeRoot := !ptr.Deref(written.RunAsNonRoot, false)
		own := identityOf(pod)
		nonRoot := ptr.Deref(own.RunAsUser, 0) != 0 || ptr.Deref(own.RunAsNonRoot, false)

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
		// The kubelet would make a missing subPath as root.
		makesSubPath := nonRoot && p.WorkspaceSubPath() != ""
		if archive == "" && !grantsAccess && !makesSubPath {
			continue
		}
		args = append(args, "--sub-path="+strings.ReplaceAll(p.WorkspaceSubPath(), "$", "$$"), "--folder="+folderOf(role))
		if made {
			args = append(args, "--group="+strconv.FormatInt(group, 10))
		} else if runAs == 0 && own.RunAsUser != nil {
			args = append(args, "--owner="+strconv.FormatInt(*own.RunAsUser, 10))
		}
		f.addPrepareContainer(b, role, runAs, args)
	}
}

// folderOf is the folder of the workspace that a role writes to.
func folderOf(role *plan.Role) string {
	return cmp.Or(map[string]string{api.StepDataset: "dataset", api.StepModel: "model"}[role.Step], "output")
}

// identityOf returns a copy of a pod's security context, with the user and the group of its main container.
func identityOf(pod *corev1.PodSpec) *corev1.PodSecurityContext {
	identity := cmp.Or(pod.SecurityContext.DeepCopy(), &corev1.PodSecurityContext{})
	if main := plan.MainContainer(pod).SecurityContext.DeepCopy(); main != nil {
		identity.RunAsUser = cmp.Or(main.RunAsUser, identity.RunAsUser)
		identity.RunAsGroup = cmp.Or(main.RunAsGroup, identity.RunAsGroup)
		identity.RunAsNonRoot = cmp.Or(main.RunAsNonRoot, identity.RunAsNonRoot)
	}
	return identity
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

// addPrepareContainer puts it first, because the kubelet binds a subPath as each container starts. It asks for
// the main container's CPU and memory, so that the pod's size and QoS class stay the same.
func (f Folders) addPrepareContainer(b *framework.Builder, role *plan.Role, runAs int64, args []string) {
	pod := &b.Pod(role).Spec
	if plan.ContainerNamed(pod, prepareContainer) != nil {
		b.Refuse(b.Plan.RolePath(role), "role %q has a container named %q, which the workspace needs; rename it", role.Name, prepareContainer)
	}
	security := &corev1.SecurityContext{
		RunAsUser: &runAs, RunAsNonRoot: new(runAs != 0), RunAsGroup: identityOf(pod).RunAsGroup,
		AllowPrivilegeEscalation: new(false), ReadOnlyRootFilesystem: new(true),
		SeccompProfile: &corev1.SeccompProfile{Type: corev1.SeccompProfileTypeRuntimeDefault},
		Capabilities:   &corev1.Capabilities{Drop: []corev1.Capability{"ALL"}},
	}
	if runAs == 0 {
		// Pod Security's level "baseline" allows these.
		security.Capabilities.Add = []corev1.Capability{"CHOWN", "DAC_OVERRIDE", "FOWNER"}
	}
	pod.InitContainers = slices.Insert(pod.InitContainers, 0, corev1.Container{
		Name: prepareContainer, Image: cmp.Or(f.Image, DefaultImage),
		Command: []string{program, "prepare", "--claim=" + claimPath}, Args: args,
		VolumeMounts: []corev1.VolumeMount{{Name: plan.WorkspaceVolume, MountPath: claimPath}},
		Resources:    framework.CPUAndMemory(b.Main(role)), SecurityContext: security,
	})
}
