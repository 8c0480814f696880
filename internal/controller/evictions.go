package controller

import (
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/trainyard-dev/trainyard/internal/observed"
)

// observeEvictions looks behind the success of each pod that has a storage limit. If the kubelet evicts a pod for
// passing it, and the program exits 0 on SIGTERM, the pod's status says Succeeded and no more. Only an event tells.
func (r *reconciler) observeEvictions(ctx context.Context, p *pass) error {
	attempt, pods := p.job.Status.Attempt, p.input.Observed.Pods
	inDoubt := func(pod *observed.Pod) bool {
		return pod.HasStorageLimit && pod.State == observed.PodSucceeded && pod.Stop == nil && pod.Attempt == attempt.Number
	}
	unchecked := func(pod *observed.Pod) bool {
		_, checked := p.memo.evictions[pod.UID]
		return inDoubt(pod) && !checked
	}
	if !attempt.MayHavePods() {
		p.memo.evictions = nil
		return nil
	}
	if slices.ContainsFunc(pods, unchecked) {
		var events corev1.EventList
		if err := r.live.List(ctx, &events, client.InNamespace(p.key.Namespace), client.MatchingFields{"reason": "Evicted"}); err != nil {
			return fmt.Errorf("listing evictions: %w", err)
		}
		messages := map[types.UID]string{}
		for _, event := range events.Items {
			messages[event.InvolvedObject.UID] = event.Message
		}
		p.memo.evictions = map[types.UID]string{}
		for _, pod := range pods {
			if inDoubt(pod) {
				p.memo.evictions[pod.UID] = messages[pod.UID]
			}
		}
	}
	for i, pod := range pods {
		if message := p.memo.evictions[pod.UID]; message != "" {
			pods[i] = pod.EvictedForStorage(message)
		}
	}
	return nil
}
