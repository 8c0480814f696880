package framework

import (
	corev1 "k8s.io/api/core/v1"

	"github.com/trainyard-dev/trainyard/pkg/plan"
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
	keep := func(resources corev1.ResourceList) (kept corev1.ResourceList) {
		for _, name := range []corev1.ResourceName{corev1.ResourceCPU, corev1.ResourceMemory} {
			if quantity, set := resources[name]; set {
				plan.MergeMap(&kept, corev1.ResourceList{name: quantity.DeepCopy()})
			}
		}
		return kept
	}
	return corev1.ResourceRequirements{Requests: keep(container.Resources.Requests), Limits: keep(container.Resources.Limits)}
}
