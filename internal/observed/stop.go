package observed

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/utils/ptr"
)

// Stop is a request for a pod to stop: a deletion, a preemption or an eviction.
type Stop struct {
	Time            time.Time
	Reason, Message string
	// OwnLimit means that the pod had passed a storage limit of its own.
	OwnLimit bool
}

// ByKubelet reports whether the kubelet stopped the pod: for a node's shutdown, under node pressure, or to admit a
// critical pod. The kubelet says so only after the containers have ended, so Time is no more than an upper bound.
func (s *Stop) ByKubelet() bool { return s != nil && s.Reason == corev1.PodReasonTerminationByKubelet }

// kubeletLag is how long after a pod's containers have ended the kubelet may take to finish its deletion.
const kubeletLag = 5 * time.Second

// stopBeforeEnd returns the request to stop the pod, unless the pod had ended by then. Timestamps have whole seconds
// and come from different clocks, so the order of the pod's updates is better evidence of what happened first.
func (p *Pod) stopBeforeEnd(pod *corev1.Pod, previous *Pod) *Stop {
	stop := stopOf(pod)
	if stop == nil || stop.ByKubelet() {
		return stop
	}
	if previous.State >= PodSucceeded && previous.Stop == nil {
		return nil
	}
	// The kubelet finishes a deletion with a second one that has no grace period, which moves the timestamp to that
	// moment. So the time that was seen first counts. If only the second was seen, the time is known only roughly.
	isFinal := p.Deleting && ptr.Deref(pod.DeletionGracePeriodSeconds, 0) == 0
	if previous.Stop != nil && (stop.Reason == ReasonDeleted || stop.Reason == previous.Stop.Reason) {
		stop.Time = previous.Stop.Time
	}
	var uncertainty time.Duration
	if isFinal && stop.Reason == ReasonDeleted {
		uncertainty = kubeletLag
	}
	endedFirst := p.State == PodFailed && !p.Finished.IsZero() && p.Finished.Add(uncertainty).Before(stop.Time)
	// After an outage of the API server that time may be far too late. The kubelet could not finish the deletion, or a scheduler
	// that has not heard of it preempts the pod again, and writes a new time in the condition.
	wasStopped := isFinal && p.endedAsIfStopped() || p.Deleting && !isFinal && !p.Finished.Before(deletionTime(pod))
	switch {
	case endedFirst && wasStopped:
		stop.Time = p.Finished
	case endedFirst:
		return nil
	}
	return stop
}

// deletionTime is when a pod that is being deleted got its present grace period.
func deletionTime(pod *corev1.Pod) time.Time {
	return pod.DeletionTimestamp.Add(-time.Duration(ptr.Deref(pod.DeletionGracePeriodSeconds, 0)) * time.Second)
}

// endedAsIfStopped reports whether a pod's end shows that it got the signals of a deletion.
func (p *Pod) endedAsIfStopped() bool {
	const killed, terminated = 137, 143
	switch {
	case p.ExitCode == nil || p.Reason != "Error":
		return false
	case p.Ending != nil:
		return p.Ending.ToldToStop
	}
	return *p.ExitCode == terminated || *p.ExitCode == killed
}

func stopOf(pod *corev1.Pod) *Stop {
	if c := condition(pod, corev1.DisruptionTarget); c.Status == corev1.ConditionTrue {
		return &Stop{Time: c.LastTransitionTime.Time, Reason: c.Reason, Message: c.Message}
	}
	if c := condition(pod, ReasonTerminatedByKueue); c.Status == corev1.ConditionTrue {
		return &Stop{Time: c.LastTransitionTime.Time, Reason: string(c.Type), Message: c.Message}
	}
	if pod.DeletionTimestamp != nil {
		return &Stop{Time: deletionTime(pod), Reason: ReasonDeleted}
	}
	return nil
}

// StorageLimit returns one of the limits on local storage for which the kubelet would evict a pod, or nil.
func StorageLimit(pod *corev1.PodSpec) *resource.Quantity {
	for _, container := range slices.Concat(pod.Containers, pod.InitContainers) {
		if limit, set := container.Resources.Limits[corev1.ResourceEphemeralStorage]; set {
			return &limit
		}
	}
	for _, volume := range pod.Volumes {
		// An emptyDir in memory just gets full.
		if dir := volume.EmptyDir; dir != nil && dir.SizeLimit != nil && dir.Medium == corev1.StorageMediumDefault {
			return dir.SizeLimit
		}
	}
	return nil
}

// EvictedForStorage returns a copy of the pod with the Stop that only the kubelet's event tells of.
func (p *Pod) EvictedForStorage(message string) *Pod {
	evicted := *p
	evicted.Stop = &Stop{Time: p.Finished, Reason: corev1.PodReasonTerminationByKubelet, Message: message, OwnLimit: true}
	return &evicted
}
