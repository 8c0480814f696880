// Package agent runs the command of each training pod under trainyard-agent. An init container copies the agent from
// Trainyard's image into a volume, so it needs nothing from the job's own.
package agent

import (
	"cmp"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/trainyard-dev/trainyard/internal/agent/protocol"
	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
	"github.com/trainyard-dev/trainyard/pkg/framework"
	"github.com/trainyard-dev/trainyard/pkg/plan"
	"github.com/trainyard-dev/trainyard/pkg/plugins/internal/sitecustomize"
)

// Plugin serves runPolicy.agent.
type Plugin struct {
	// Image holds trainyard-agent.
	Image string
}

const (
	tokenVolume                = protocol.Name + "-token"
	defaultContainerAnnotation = "kubectl.kubernetes.io/default-container"
	reasonDisabled             = "Disabled"
	// copyContainer has a name of its own, because the controller expects to hear from a pod that has the usual one.
	copyContainer = "copy-agent"
)

const gains = "the real error and rank of a failure, progress, stall detection and logs that outlast the pods"

// Shape implements framework.Plugin.
func (a Plugin) Shape(p *plan.Plan) {
	p.Agent.AvailableImage = a.Image
	a.chooseRoles(p)
	refuseCodeWithoutAgent(p)
}

func (a Plugin) chooseRoles(p *plan.Plan) {
	if ptr.Deref(p.RunPolicy.Agent, api.AgentEnabled) == api.AgentDisabled {
		p.Agent.Reason, p.Agent.Message = reasonDisabled, "runPolicy.agent is Disabled. With the agent, the job would have "+gains
		return
	}
	roles := p.TrainingRoles()
	for _, role := range roles {
		reason, problem := obstacle(role)
		if role.HasAgent = reason == ""; role.HasAgent {
			p.Agent.Image = a.Image
			p.Agent.OutputIsScratch = p.Agent.OutputIsScratch || !p.KeepsOutput(role)
			continue
		}
		if p.Agent.Reason != "" {
			continue
		}
		message := fmt.Sprintf("role %q runs without Trainyard's agent, because %s. With the agent it would have %s", role.Name, problem, gains)
		p.Agent.Reason, p.Agent.Message = reason, "The "+message
		// A runtime leaves the command to its jobs.
		if !p.Abstract {
			p.Warn(lo.Ternary(role.RunsProgram(), plan.JobPath("trainer", "command"), p.RolePath(role)), "%s", message)
		}
	}
	p.Agent.WatchesDownloadsClaim = p.Workspace != nil && p.WorkspaceIsUnasked() && lo.EveryBy(roles, seesAllWrites)
}

// obstacle says why a role can't have the agent, if it can't.
func obstacle(role *plan.Role) (reason, problem string) {
	pod, main := &role.Pod().Spec, role.Main()
	usesName := plan.ContainerNamed(pod, protocol.Name) != nil ||
		slices.ContainsFunc(pod.Volumes, func(v corev1.Volume) bool { return v.Name == protocol.Name || v.Name == tokenVolume })
	usesFolder := slices.ContainsFunc(main.VolumeMounts, func(m corev1.VolumeMount) bool {
		return path.Clean(m.MountPath) == protocol.Folder || path.Clean(m.MountPath) == protocol.TokenFolder
	})
	switch {
	case len(main.Command) == 0:
		return "NoCommand", "its container has no command, and the image's entrypoint is unknown; write the entrypoint as its command"
	case main.TTY:
		return "Terminal", "its container has a terminal, which the agent would take away from the program; remove tty"
	case usesName || usesFolder:
		return "NameTaken", "it uses the name " + protocol.Name + " or the folder " + protocol.Folder + " itself; rename or move that"
	}
	return "", ""
}

// seesAllWrites reports whether no container of the role's pods can write to the workspace after the agent has looked.
func seesAllWrites(role *plan.Role) bool {
	pod := &role.Pod().Spec
	return role.HasAgent && len(pod.Containers) == 1 && !slices.ContainsFunc(pod.InitContainers, func(c corev1.Container) bool { return c.RestartPolicy != nil })
}

// Build implements framework.Plugin.
func (a Plugin) Build(b *framework.Builder) {
	for _, role := range b.Roles() {
		if !role.HasAgent {
			if b.Pod(role).Annotations[protocol.CopyAnnotation] == "true" {
				a.addInstaller(b, role, copyContainer)
			}
			continue
		}
		pod, main := &b.Pod(role).Spec, b.Main(role)
		a.addInstaller(b, role, protocol.Name)
		codeFlags := addCode(b, role)
		if b.Attempt.AgentEndpoint.Address != "" {
			addToken(b, role)
		}
		// kubectl would otherwise remark on the init container at each `logs` and `exec`.
		if template := b.Pod(role); template.Annotations[defaultContainerAnnotation] == "" {
			metav1.SetMetaDataAnnotation(&template.ObjectMeta, defaultContainerAnnotation, pod.Containers[0].Name)
		}
		if role.MayStall {
			framework.SetEnv(main, framework.Env(plan.HeartbeatEnv, protocol.Folder+"/"+protocol.HeartbeatFile))
		}
		restartFlags := prepareRestarts(b, role)
		main.Command = slices.Concat([]string{protocol.Executable, "run"}, flags(b, role), codeFlags, restartFlags, fenceFlags(b, role), []string{"--"}, main.Command)
	}
}

// addInstaller asks for the main container's CPU and memory, so that the pod's size and QoS class stay the same. It
// meets the Pod Security level "restricted" wherever the main container does.
func (a Plugin) addInstaller(b *framework.Builder, role *plan.Role, container string) {
	pod, main := &b.Pod(role).Spec, b.Main(role)
	b.Mount(role, protocol.Folder, corev1.Volume{Name: protocol.Name, VolumeSource: corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{Medium: medium(pod)}}})
	own := cmp.Or(main.SecurityContext.DeepCopy(), &corev1.SecurityContext{})
	// It comes first, so that a pod which can't pull the image says so at once.
	pod.InitContainers = slices.Insert(pod.InitContainers, 0, corev1.Container{
		Name: container, Image: a.Image, ImagePullPolicy: corev1.PullIfNotPresent,
		Command:                  []string{protocol.Name, "install", protocol.Folder},
		VolumeMounts:             []corev1.VolumeMount{{Name: protocol.Name, MountPath: protocol.Folder}},
		Resources:                framework.CPUAndMemory(main),
		TerminationMessagePolicy: corev1.TerminationMessageFallbackToLogsOnError,
		SecurityContext: &corev1.SecurityContext{
			RunAsUser: own.RunAsUser, RunAsGroup: own.RunAsGroup, RunAsNonRoot: own.RunAsNonRoot, SELinuxOptions: own.SELinuxOptions,
			AllowPrivilegeEscalation: new(false), ReadOnlyRootFilesystem: new(true),
			SeccompProfile: &corev1.SeccompProfile{Type: corev1.SeccompProfileTypeRuntimeDefault},
			Capabilities:   &corev1.Capabilities{Drop: []corev1.Capability{"ALL"}},
		},
	})
}

// medium keeps the agent's files off the disk where they would take much of the pod's limit, for which the kubelet evicts it.
func medium(pod *corev1.PodSpec) corev1.StorageMedium {
	hasTightLimit := slices.ContainsFunc(plan.Containers(pod), func(c *corev1.Container) bool {
		limit, set := c.Resources.Limits[corev1.ResourceEphemeralStorage]
		return set && limit.Value() < 1<<30
	})
	return lo.Ternary(hasTightLimit, corev1.StorageMediumMemory, corev1.StorageMediumDefault)
}

// addToken gives the pod a token that the API server doesn't accept, and with which the controller can tell which pod speaks.
func addToken(b *framework.Builder, role *plan.Role) {
	// The kubelet renews it at least daily. The controller looks at it only when the agent connects.
	const lifetimeSeconds = 48 * 60 * 60
	b.MountReadOnly(role, protocol.TokenFolder, corev1.Volume{Name: tokenVolume, VolumeSource: corev1.VolumeSource{
		Projected: &corev1.ProjectedVolumeSource{Sources: []corev1.VolumeProjection{{ServiceAccountToken: &corev1.ServiceAccountTokenProjection{
			Audience: protocol.TokenAudience, Path: protocol.TokenFile, ExpirationSeconds: new(int64(lifetimeSeconds)),
		}}}},
	}})
}

// flags are those of cmd/trainyard-agent.
func flags(b *framework.Builder, role *plan.Role) (flags []string) {
	p, main, endpoint := b.Plan, b.Main(role), b.Attempt.AgentEndpoint
	if endpoint.Address != "" {
		flags = append(flags, "--controller="+endpoint.Address, "--controller-certificate="+endpoint.Certificate)
	}
	if main.TerminationMessagePath != "" {
		flags = append(flags, "--termination-log="+strings.ReplaceAll(main.TerminationMessagePath, "$", "$$"))
	}
	if timeout := p.RunPolicy.StallTimeoutSeconds; timeout != nil && role.MayStall {
		flags = append(flags, fmt.Sprintf("--stall-timeout=%ds", *timeout))
	}
	if sitecustomize.UsesPythonPathAsFolder(role.Main()) {
		flags = append(flags, "--keep-python-path")
	}
	if plan.MountOf(main, sitecustomize.Folder).MountPath == sitecustomize.Folder {
		flags = append(flags, "--keep-user-base")
	}
	if p.Workspace != nil {
		flags = append(flags, "--log-folder="+p.LogFolder(), "--log-name="+role.Name+"-"+framework.OwnIndex, fmt.Sprint("--log-bytes=", logBytes(p)))
	}
	if p.Agent.WatchesDownloadsClaim {
		flags = append(flags, "--downloads-claim="+plan.WorkspacePath)
	} else if !p.KeepsOutput(role) {
		flags = append(flags, "--scratch-output="+plan.OutputPath)
	}
	return flags
}

// logBytes is each pod's share of a hundredth of the workspace, or of 1 GiB in a claim whose size is unknown.
func logBytes(p *plan.Plan) int64 {
	const least, most = 256 << 10, 64 << 20
	total := int64(1 << 30)
	if size := p.Workspace.Size; size != nil {
		total = size.Value() / 100
	}
	return min(max(total/max(p.MaxTrainingPods(), 1), least), most)
}
