package simulatedagents

import (
	"context"
	"slices"
	"strings"
	"time"

	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/trainyard-dev/trainyard/internal/agent/protocol"
	"github.com/trainyard-dev/trainyard/internal/agent/rpc"
)

// This file does for an agent what the kubelet would: it hands over the flags and the token, and reports the container's end.

// retryInterval is for an API server that a test has killed.
const retryInterval = 200 * time.Millisecond

// flagOf returns the value of one of the agent's flags, and whether the pod has it.
func flagOf(pod *corev1.Pod, name string) (string, bool) {
	for _, container := range pod.Spec.Containers {
		if len(container.Command) == 0 || container.Command[0] != protocol.Executable {
			continue
		}
		for _, word := range container.Command[:max(slices.Index(container.Command, "--"), 0)] {
			if flag, value, _ := strings.Cut(word, "="); flag == name {
				return value, true
			}
		}
	}
	return "", false
}

func endpointOf(pod *corev1.Pod) (endpoint rpc.Endpoint) {
	endpoint.Address, _ = flagOf(pod, "--controller")
	endpoint.Certificate, _ = flagOf(pod, "--controller-certificate")
	return endpoint
}

// hasEnded takes a forced deletion for the end too, since the kubelet then kills the containers at once.
func hasEnded(pod *corev1.Pod) bool {
	isForced := pod.DeletionGracePeriodSeconds != nil && *pod.DeletionGracePeriodSeconds == 0
	return isForced || pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed ||
		slices.ContainsFunc(pod.Status.ContainerStatuses, func(status corev1.ContainerStatus) bool { return status.State.Terminated != nil })
}

// requestToken keeps trying, since a real agent finds its token in a file whether or not the API server is up.
func (a *Agent) requestToken(ctx context.Context) (token string, err error) {
	request := &authenticationv1.TokenRequest{Spec: authenticationv1.TokenRequestSpec{
		Audiences:      []string{protocol.TokenAudience},
		BoundObjectRef: &authenticationv1.BoundObjectReference{APIVersion: "v1", Kind: "Pod", Name: a.Pod.Name, UID: a.Pod.UID},
	}}
	accounts := a.fleet.clientset.CoreV1().ServiceAccounts(a.Pod.Namespace)
	err = wait.PollUntilContextCancel(ctx, retryInterval, true, func(ctx context.Context) (bool, error) {
		a.fleet.tokenRequests <- struct{}{}
		defer func() { <-a.fleet.tokenRequests }()
		answer, err := accounts.CreateToken(ctx, a.Pod.Spec.ServiceAccountName, request, metav1.CreateOptions{})
		if err == nil {
			token = answer.Status.Token
		}
		return err == nil, nil
	})
	return token, err
}

// readPod returns nil if the pod is gone.
func (a *Agent) readPod(ctx context.Context) (pod *corev1.Pod, err error) {
	err = wait.PollUntilContextCancel(ctx, retryInterval, true, func(ctx context.Context) (bool, error) {
		found, err := a.fleet.clientset.CoreV1().Pods(a.Pod.Namespace).Get(ctx, a.Pod.Name, metav1.GetOptions{})
		if err == nil && found.UID == a.Pod.UID {
			pod = found
		}
		return err == nil || apierrors.IsNotFound(err), nil
	})
	return pod, err
}

// reportEnd ends the pod, unless something else has. It gives up only with the context.
func (a *Agent) reportEnd(ctx context.Context, ended corev1.ContainerStateTerminated) {
	_ = wait.PollUntilContextCancel(ctx, retryInterval, true, func(ctx context.Context) (bool, error) {
		pod, err := a.readPod(ctx)
		if pod == nil || hasEnded(pod) {
			return true, err
		}
		status := &pod.Status
		if status.Phase = corev1.PodFailed; ended.ExitCode == 0 {
			status.Phase = corev1.PodSucceeded
		}
		for i := range status.Conditions {
			if condition := &status.Conditions[i]; condition.Type == corev1.PodReady || condition.Type == corev1.ContainersReady {
				condition.Status, condition.LastTransitionTime = corev1.ConditionFalse, ended.FinishedAt
			}
		}
		for i := range status.ContainerStatuses {
			container, own := &status.ContainerStatuses[i], ended
			if running := container.State.Running; running != nil {
				own.StartedAt = running.StartedAt
			}
			container.Ready, container.Started, container.State = false, new(false), corev1.ContainerState{Terminated: &own}
		}
		_, err = a.fleet.clientset.CoreV1().Pods(pod.Namespace).UpdateStatus(ctx, pod, metav1.UpdateOptions{})
		return err == nil, nil
	})
}
