package pods

import (
	"context"
	"fmt"
	"slices"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/trainyard-dev/trainyard/internal/observed"
	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
)

// Evictions has an entry for each of a job's pods whose success has been checked: the kubelet's message, or nothing.
type Evictions struct{ messages map[types.UID]string }

// Mark replaces each pod that only seems to have succeeded with a copy that says so. If the kubelet evicts a pod for passing
// a storage limit, and the program exits 0 on SIGTERM, the pod's status says Succeeded and no more. Only an event tells.
func (e *Evictions) Mark(ctx context.Context, apiReader client.Reader, job *api.TrainJob, pods []*observed.Pod) error {
	if !job.Status.Attempt.MayHavePods() {
		e.messages = nil
		return nil
	}
	inDoubt := func(pod *observed.Pod) bool {
		return pod.HasStorageLimit && pod.State == observed.PodSucceeded && pod.Stop == nil && pod.Attempt == job.Status.Attempt.Number
	}
	unchecked := func(pod *observed.Pod) bool {
		_, checked := e.messages[pod.UID]
		return inDoubt(pod) && !checked
	}
	if slices.ContainsFunc(pods, unchecked) {
		var events corev1.EventList
		if err := apiReader.List(ctx, &events, client.InNamespace(job.Namespace), client.MatchingFields{"reason": "Evicted"}); err != nil {
			return fmt.Errorf("listing evictions: %w", err)
		}
		all := lo.KeyBy(events.Items, func(event corev1.Event) types.UID { return event.InvolvedObject.UID })
		e.messages = map[types.UID]string{}
		for _, pod := range pods {
			if inDoubt(pod) {
				e.messages[pod.UID] = all[pod.UID].Message
			}
		}
	}
	for i, pod := range pods {
		if message := e.messages[pod.UID]; message != "" {
			pods[i] = pod.EvictedForStorage(message)
		}
	}
	return nil
}
