package attempt

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/trainyard-dev/trainyard/internal/controller/kube"
	"github.com/trainyard-dev/trainyard/internal/observed"
	"github.com/trainyard-dev/trainyard/pkg/plugins/gang"
)

// Coscheduling turns a gang's pods away while the cluster lacks the PodGroup's minResources, or the gang lacks a pod.
// That has two consequences, which this file makes up for:
//
//   - It tries them again when any pod gets a node or any PodGroup changes, but not when a pod ends. On a quiet
//     cluster they would wait five minutes beside free nodes.
//   - Pods that are turned away like this preempt nothing.
//
// Leaving minResources out of every PodGroup is no answer. The scheduler then reserves and releases nodes without pause
// for a gang that partly fits, with as many writes as its rate limit allows.

const (
	// placementTime spares a gang that has room any request.
	placementTime = 2 * time.Second
	// wakeInterval is the scheduler's longest back-off. Pods that are woken sooner aren't tried in the order of their priorities.
	wakeInterval = 10 * time.Second
	// wokenAnnotation means nothing to the scheduler.
	wokenAnnotation = "trainyard.dev/woken"
)

// CoschedulingTimer is shared by all jobs, since a change of one PodGroup wakes every gang.
type CoschedulingTimer struct {
	mutex sync.Mutex
	next  time.Time
}

// take reports whether it is time to wake the scheduler, and how soon it will be again.
func (t *CoschedulingTimer) take(now time.Time) (due bool, wait time.Duration) {
	t.mutex.Lock()
	defer t.mutex.Unlock()
	if due = !now.Before(t.next); due {
		t.next = now.Add(wakeInterval)
	}
	return due, t.next.Sub(now)
}

// WakeCoscheduling has Coscheduling look again at the attempt's pods that have no node, and lets them preempt if
// their priority is for that. kinds are those of the attempt's companions. It returns how soon to call it again.
func (c Creator) WakeCoscheduling(ctx context.Context, f kube.Findings, kinds []schema.GroupVersionKind, timer *CoschedulingTimer, memory *Memory) (time.Duration, error) {
	if !slices.Contains(kinds, gang.CoschedulingKind) || !f.HasLiveJobSet() {
		return 0, nil
	}
	oldest := lo.MinBy(lo.Filter(f.Observed.Pods, func(pod *observed.Pod, _ int) bool {
		role := f.Plan.Role(pod.Role)
		return pod.State == observed.PodUnscheduled && pod.MayRun && pod.Attempt == c.Attempt && role != nil && role.Training()
	}), func(a, b *observed.Pod) bool { return a.Created.Before(b.Created) })
	if oldest == nil {
		return 0, nil
	}
	if wait := oldest.Created.Add(placementTime).Sub(f.Now); wait > 0 {
		return wait, nil
	}

	groups, err := c.cachedCompanions(ctx, gang.CoschedulingKind)
	if len(groups) == 0 {
		// A PodGroup that appears wakes the scheduler, and starts a reconcile.
		return 0, err
	}
	dropsMinResources := false
	// A cluster's default class outranks nobody in particular, whatever its value.
	if !memory.priorityChecked && f.Plan.Role(oldest.Role).Pod().Spec.PriorityClassName != "" {
		if dropsMinResources, err = c.mayPreempt(ctx, oldest); err != nil {
			return 0, err
		}
	}
	due, wait := timer.take(f.Now)
	if due || dropsMinResources {
		if err := c.touchPodGroups(ctx, groups, f.Now, dropsMinResources); err != nil {
			return 0, fmt.Errorf("waking Coscheduling: %w", err)
		}
	}
	memory.priorityChecked = true
	return wait, nil
}

// mayPreempt reads what admission has copied from the pod's PriorityClass, which the cache leaves out.
func (c Creator) mayPreempt(ctx context.Context, pod *observed.Pod) (bool, error) {
	var found corev1.PodList
	if err := c.Cluster.APIReader.List(ctx, &found, client.InNamespace(c.Job.Namespace), client.MatchingFields{"metadata.name": pod.Name}); err != nil {
		return false, err
	}
	if len(found.Items) == 0 {
		return false, kube.ErrStale
	}
	spec := &found.Items[0].Spec
	return ptr.Deref(spec.Priority, 0) > 0 && ptr.Deref(spec.PreemptionPolicy, "") != corev1.PreemptNever, nil
}

func (c Creator) touchPodGroups(ctx context.Context, groups []metav1.PartialObjectMetadata, now time.Time, dropsMinResources bool) error {
	fields := map[string]any{"metadata": map[string]any{"annotations": map[string]string{wokenAnnotation: now.UTC().Format(time.RFC3339)}}}
	why := "Coscheduling doesn't notice that nodes have become free"
	if dropsMinResources {
		fields["spec"], why = map[string]any{"minResources": nil}, "its minResources keep its pods from preempting others"
	}
	// Maps of strings always encode.
	patch, _ := json.Marshal(fields)
	for _, group := range groups {
		group.SetGroupVersionKind(gang.CoschedulingKind)
		if err := c.Cluster.Writer.Patch(ctx, &group, client.RawPatch(types.MergePatchType, patch), why); client.IgnoreNotFound(err) != nil {
			return err
		}
	}
	return nil
}
