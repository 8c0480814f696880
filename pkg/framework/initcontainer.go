package framework

import (
	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
)

// InitContainerFor returns an init container that runs a command in the main container's image, as the same user, so no
// other image is pulled. It asks for the same CPU and memory, so the pod's size and QoS class stay as they are.
func InitContainerFor(main *corev1.Container, name string, command ...string) corev1.Container {
	return corev1.Container{
		Name:            name,
		Image:           main.Image,
		ImagePullPolicy: main.ImagePullPolicy,
		Command:         command,
		Resources:       CPUAndMemory(main),
		SecurityContext: main.SecurityContext.DeepCopy(),
	}
}

// CPUAndMemory returns a container's requests and limits of CPU and memory. A ResourceQuota may demand them of
// every container, and they decide the pod's QoS class.
func CPUAndMemory(container *corev1.Container) corev1.ResourceRequirements {
	all, names := container.Resources.DeepCopy(), []corev1.ResourceName{corev1.ResourceCPU, corev1.ResourceMemory}
	return corev1.ResourceRequirements{Requests: lo.PickByKeys(all.Requests, names), Limits: lo.PickByKeys(all.Limits, names)}
}
