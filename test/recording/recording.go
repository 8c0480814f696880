// Package recording is the format in which test/e2e/endings records what real kubelets write while a
// pod ends, and from which the decision's tests replay it.
package recording

import (
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Update is one watch event, and one line of JSON. It is about a pod or about the victim's node.
type Update struct {
	Seen time.Time `json:"seen"`
	// Victim tells the pod that the ending is done to from its peer.
	Victim bool `json:"victim,omitempty"`

	DeletionTimestamp          *metav1.Time      `json:"deletionTimestamp,omitempty"`
	DeletionGracePeriodSeconds *int64            `json:"deletionGracePeriodSeconds,omitempty"`
	Gone                       bool              `json:"gone,omitempty"`
	Status                     *corev1.PodStatus `json:"status,omitempty"`

	NodeReady *corev1.NodeCondition `json:"nodeReady,omitempty"`
}

// OfPod leaves out addresses, images and resources, which have no bearing on how a pod ended.
func OfPod(pod *corev1.Pod, victim, gone bool) Update {
	status := &corev1.PodStatus{Phase: pod.Status.Phase, Reason: pod.Status.Reason, Message: pod.Status.Message}
	for _, c := range pod.Status.Conditions {
		if c.Type != corev1.PodScheduled && c.Type != corev1.PodInitialized && c.Type != corev1.ContainersReady {
			status.Conditions = append(status.Conditions, c)
		}
	}
	for _, c := range pod.Status.ContainerStatuses {
		state := *c.State.DeepCopy()
		if state.Terminated != nil {
			state.Terminated.ContainerID = ""
		}
		status.ContainerStatuses = append(status.ContainerStatuses, corev1.ContainerStatus{Name: c.Name, Ready: c.Ready, State: state})
	}
	return Update{
		Victim: victim, Gone: gone, Status: status,
		DeletionTimestamp: pod.DeletionTimestamp, DeletionGracePeriodSeconds: pod.DeletionGracePeriodSeconds,
	}
}
