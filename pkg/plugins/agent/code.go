package agent

import (
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/trainyard-dev/trainyard/internal/agent/protocol"
	"github.com/trainyard-dev/trainyard/pkg/framework"
	"github.com/trainyard-dev/trainyard/pkg/plan"
)

const (
	codeVolume, packagesVolume = "trainyard-code", "trainyard-packages"
	partsVolume, partsFolder   = "trainyard-code-parts", "/run/trainyard-code-parts"
)

// getsCode is true also for the nodes of an MPI job, whose ranks the launcher starts.
func getsCode(p *plan.Plan, role *plan.Role) bool {
	return p.Job.Spec.Code != nil && (role.RunsProgram() || role == p.Sized)
}

func refuseCodeWithoutAgent(p *plan.Plan) {
	for _, role := range p.TrainingRoles() {
		if !getsCode(p, role) || role.HasAgent {
			continue
		}
		_, problem := obstacle(role)
		if p.Agent.Reason == reasonDisabled {
			problem = "runPolicy.agent is Disabled; enable it, or put the code in the image"
		}
		p.Refuse(plan.JobPath("code"), "is unpacked by Trainyard's agent, which role %q can't have, because %s", role.Name, problem)
		return
	}
}

// addCode gives a role's pods the job's code, and returns the agent's flags for that.
//
// An init container prepares it, so packages are installed once in each pod, and not at each restart in place. It has all
// that the main container has: the files then belong to the program's user, and pip gets the job's variables, mounts and GPUs.
func addCode(b *framework.Builder, role *plan.Role) (flags []string) {
	if !getsCode(b.Plan, role) {
		return nil
	}
	code, pod, main := b.Plan.Job.Spec.Code, &b.Pod(role).Spec, b.Main(role)
	if plan.ContainerNamed(pod, protocol.CodeContainer) != nil || slices.ContainsFunc(pod.Volumes, func(v corev1.Volume) bool { return v.Name == partsVolume }) {
		b.Refuse(b.Plan.RolePath(role), "role %q uses the name %s or %s, which the job's code needs; rename it", role.Name, protocol.CodeContainer, partsVolume)
	}
	command := []string{protocol.Executable, "prepare-code", "--parts=" + partsFolder}
	b.Mount(role, protocol.CodeFolder, emptyDir(codeVolume))
	if code.Requirements != nil {
		b.Mount(role, protocol.PackagesFolder, emptyDir(packagesVolume))
		command = append(command, "--requirements="+strings.ReplaceAll(*code.Requirements, "$", "$$"))
		flags = []string{"--packages=" + protocol.PackagesFolder}
	}
	pod.Volumes = append(pod.Volumes, partsOf(code.SecretNames))

	prepare, written := framework.InitContainerFor(main, protocol.CodeContainer, command...), role.Main().DeepCopy()
	// The variables are those that the user wrote. Plugins have added ones that are meant for training alone.
	prepare.Env, prepare.EnvFrom, prepare.Resources = written.Env, written.EnvFrom, written.Resources
	prepare.VolumeMounts = slices.Concat(main.VolumeMounts, []corev1.VolumeMount{{Name: partsVolume, MountPath: partsFolder, ReadOnly: true}})
	prepare.TerminationMessagePolicy = corev1.TerminationMessageFallbackToLogsOnError
	pod.InitContainers = append(pod.InitContainers, prepare)
	return flags
}

func emptyDir(name string) corev1.Volume {
	return corev1.Volume{Name: name, VolumeSource: corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{}}}
}

func partsOf(secrets []string) corev1.Volume {
	parts := &corev1.ProjectedVolumeSource{}
	for i, name := range secrets {
		parts.Sources = append(parts.Sources, corev1.VolumeProjection{Secret: &corev1.SecretProjection{
			LocalObjectReference: corev1.LocalObjectReference{Name: name},
			Items:                []corev1.KeyToPath{{Key: protocol.CodeKey, Path: strconv.Itoa(i)}},
		}})
	}
	return corev1.Volume{Name: partsVolume, VolumeSource: corev1.VolumeSource{Projected: parts}}
}
