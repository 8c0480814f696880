package diagnosis

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/trainyard-dev/trainyard/internal/controller/kube"
	"github.com/trainyard-dev/trainyard/internal/explain"
	"github.com/trainyard-dev/trainyard/internal/observed"
)

// A pod whose volume can't be mounted shows only ContainerCreating, as does one that pulls its image. The kubelet's
// events name the cause for every kind of volume, and reading them needs no right to read Secrets.

// mountPatience is how long pods get to start before their events are read, and how long a namespace's list is reused.
const mountPatience = 10 * time.Second

// mountingPods returns the attempt's pods that have a node, and may not have their volumes yet.
func mountingPods(f kube.Findings) []*observed.Pod {
	return lo.Filter(f.Observed.Pods, func(pod *observed.Pod, _ int) bool {
		return pod.State == observed.PodStarting && !pod.SandboxIsUp && pod.MayRun && !pod.Deleting && pod.Attempt == f.Job.Status.Attempt.Number
	})
}

func (d *Diagnoser) whyNotMounted(ctx context.Context, f kube.Findings) (explain.Why, error) {
	pods := mountingPods(f)
	if len(pods) == 0 {
		return explain.Why{}, nil
	}
	warnings, err := d.mountWarnings(ctx, f.Key.Namespace)
	if err != nil {
		return explain.Why{}, err
	}
	pods = slices.DeleteFunc(pods, func(pod *observed.Pod) bool { return warnings[pod.UID].message == "" })
	if len(pods) == 0 {
		return explain.Why{}, nil
	}
	// A pod that is still stuck has the latest warning, so one more request settles it for a job of any size.
	pod := lo.MaxBy(pods, func(a, b *observed.Pod) bool { return warnings[a.UID].seen.After(warnings[b.UID].seen) })
	if mounted, err := d.hasMounted(ctx, f.Key.Namespace, pod.UID); mounted || err != nil {
		return explain.Why{}, err
	}
	return explain.Because(explain.ReasonMountFailed, "A pod of role %q can't mount a volume on Node %s: %s", pod.Role, pod.Node, warnings[pod.UID].message), nil
}

type mountWarning struct {
	message string
	seen    time.Time
}

// mountWarnings returns each pod's latest warning about a volume.
func (d *Diagnoser) mountWarnings(ctx context.Context, namespace string) (map[types.UID]mountWarning, error) {
	key := namespace + "/mounts"
	found, err, _ := d.listing.Do(key, func() (any, error) {
		if known, ok := d.warnings.Get(key); ok {
			return known, nil
		}
		// A field selector has no "or", so this leaves out only the commonest other warnings.
		var events corev1.EventList
		err := d.apiReader.List(ctx, &events, client.InNamespace(namespace), client.MatchingFieldsSelector{Selector: fields.AndSelectors(
			fields.OneTermEqualSelector("type", corev1.EventTypeWarning), fields.OneTermEqualSelector("involvedObject.kind", "Pod"),
			fields.OneTermNotEqualSelector("reason", "FailedScheduling"), fields.OneTermNotEqualSelector("reason", "Unhealthy"))})
		latest := map[types.UID]mountWarning{}
		for i := range events.Items {
			event := &events.Items[i]
			if !slices.Contains([]string{"FailedMount", "FailedAttachVolume", "FailedMapVolume"}, event.Reason) {
				continue
			}
			next := mountWarning{message: strings.TrimPrefix(event.Message, combinedPrefix)}
			// Such a timeout names no cause, so any other warning goes before it.
			if !strings.HasSuffix(event.Message, "timed out waiting for the condition") {
				next.seen = lo.Latest(event.CreationTimestamp.Time, event.LastTimestamp.Time)
			}
			if uid := event.InvolvedObject.UID; !next.seen.Before(latest[uid].seen) {
				latest[uid] = next
			}
		}
		if err == nil {
			d.warnings.Set(key, latest, mountPatience)
		}
		return latest, err
	})
	return found.(map[types.UID]mountWarning), err
}

// hasMounted reports whether a pod's warning is out of date. The kubelet turns to the images only once it has mounted
// every volume, and may not update the pod's status until it has pulled one.
func (d *Diagnoser) hasMounted(ctx context.Context, namespace string, pod types.UID) (bool, error) {
	var events corev1.EventList
	err := d.apiReader.List(ctx, &events, client.InNamespace(namespace), client.MatchingFields{"involvedObject.uid": string(pod)})
	return slices.ContainsFunc(events.Items, func(event corev1.Event) bool { return event.Reason == "Pulling" || event.Reason == "Pulled" }), err
}
