package agent

import (
	"fmt"
	"path"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/trainyard-dev/trainyard/internal/agent/protocol"
	"github.com/trainyard-dev/trainyard/pkg/framework"
	"github.com/trainyard-dev/trainyard/pkg/plan"
)

const hostsFile, sharedMemory = "/etc/hosts", "/dev/shm"

// prepareRestarts gives a role's main container what a restart in place needs, and returns the agent's flags for that.
func prepareRestarts(b *framework.Builder, role *plan.Role) (flags []string) {
	if !b.Attempt.InPlace || !role.RestartsInPlace() {
		return nil
	}
	main := b.Main(role)
	framework.SetEnv(main, framework.AnnotationEnv(protocol.AwaitsStartEnv, plan.AwaitsStartAnnotation))
	// The kubelet's own file belongs to root, and is read-only on a read-only root. The init container has copied it.
	if plan.MountOf(main, hostsFile).MountPath != hostsFile {
		main.VolumeMounts = append(main.VolumeMounts, corev1.VolumeMount{Name: protocol.Name, MountPath: hostsFile, SubPath: protocol.HostsFile})
	}
	flags = []string{"--in-place"}
	if ownsSharedMemory(&b.Pod(role).Spec, main) {
		flags = append(flags, "--shared-memory="+sharedMemory)
	}
	if role.Restart.Standby {
		// By then a start has got going, and a step such as `python -c 'import x'` is over.
		flags = append(flags, "--standby-after=2s")
	}
	return flags
}

// ownsSharedMemory reports whether all that is in a container's /dev/shm was put there by its own program, or before that began.
func ownsSharedMemory(pod *corev1.PodSpec, main *corev1.Container) bool {
	mount := plan.MountOf(main, sharedMemory)
	others := slices.DeleteFunc(plan.Containers(pod), func(c *corev1.Container) bool {
		isInitContainer := !slices.ContainsFunc(pod.Containers, func(other corev1.Container) bool { return other.Name == c.Name })
		return c == main || isInitContainer && c.RestartPolicy == nil
	})
	hasMountsBelow := slices.ContainsFunc(main.VolumeMounts, func(m corev1.VolumeMount) bool {
		return strings.HasPrefix(path.Clean(m.MountPath), sharedMemory+"/")
	})
	switch {
	case hasMountsBelow:
		return false
	case mount.Name == "":
		return !pod.HostIPC && len(others) == 0
	}
	isEmptyDir := slices.ContainsFunc(pod.Volumes, func(v corev1.Volume) bool { return v.Name == mount.Name && v.EmptyDir != nil })
	uses := 0
	for _, container := range append(others, main) {
		for _, other := range container.VolumeMounts {
			if other.Name == mount.Name {
				uses++
			}
		}
	}
	return isEmptyDir && uses == 1 && path.Clean(mount.MountPath) == sharedMemory
}

// fenceFlags orders the pods that one index has over time: by job, attempt and restart.
func fenceFlags(b *framework.Builder, role *plan.Role) []string {
	p := b.Plan
	if p.Workspace == nil {
		return nil
	}
	order := fmt.Sprintf("%d.%d.%s", max(p.Job.CreationTimestamp.Unix(), 0), b.Attempt.Number, framework.OwnRestartCount)
	// Jobs of several namespaces may mount one volume.
	return []string{fmt.Sprintf("--fence-file=%s/.%s.%s-%s.fence", p.LogFolder(), p.Job.Namespace, role.Name, framework.OwnIndex), "--fence-order=" + order}
}
