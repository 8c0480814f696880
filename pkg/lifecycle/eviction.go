package lifecycle

import (
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
)

// StorageLimit returns one of the limits on local storage for which the kubelet would evict a pod, or nil.
func StorageLimit(pod *corev1.PodSpec) *resource.Quantity {
	for _, container := range slices.Concat(pod.Containers, pod.InitContainers) {
		if limit, set := container.Resources.Limits[corev1.ResourceEphemeralStorage]; set {
			return &limit
		}
	}
	for _, volume := range pod.Volumes {
		// One in memory just gets full.
		if dir := volume.EmptyDir; dir != nil && dir.SizeLimit != nil && dir.Medium == corev1.StorageMediumDefault {
			return dir.SizeLimit
		}
	}
	return nil
}

// EvictedForStorage returns a copy of the pod that says what its status leaves out.
func (p *Pod) EvictedForStorage(message string) *Pod {
	evicted := *p
	evicted.Stop = &Stop{Time: p.Finished, Reason: corev1.PodReasonTerminationByKubelet, Message: message, OwnLimit: true}
	return &evicted
}

// Under node pressure the kubelet marks every eviction as a disruption, also that of the pod which used the
// node up. Only its message tells them apart:
//
//	The node was low on resource: ephemeral-storage. Threshold quantity: 10Gi, available: 9Gi.
//	Container node was using 80Gi, request is 0, has larger consumption of ephemeral-storage.
//
// A tenant may be able to write that message, so the pattern admits no exponent, which could take long to parse.
const quantityPattern = `(\d{1,20}(?:[KMGTP]i|[kMGTP])?)`

var (
	thresholdPattern = regexp.MustCompile(`Threshold quantity: ` + quantityPattern + `, available: ` + quantityPattern + `\.`)
	usagePattern     = regexp.MustCompile(`was using ` + quantityPattern + `, request is ` + quantityPattern + `,`)
)

const (
	lowOnDisk   = "The node was low on resource: ephemeral-storage."
	lowOnMemory = "The node was low on resource: memory."
	gibibyte    = 1 << 30
)

// causedEviction reports whether a pod brought its eviction on itself, and so would on any node. One eviction
// seldom proves that: a training pod often uses more than it requests, and is the first to go when a neighbour grows.
func (d *decider) causedEviction(r *role, pod *Pod) bool {
	message := pod.Stop.Message
	// reserve is what the kubelet keeps free: by default a tenth of the disk, and 100Mi of memory.
	reserve, lacking := int64(gibibyte), int64(0)
	if match := thresholdPattern.FindStringSubmatch(message); match != nil {
		reserve, lacking = bytesIn(match[1]), bytesIn(match[1])-bytesIn(match[2])
	}
	var excess int64
	for _, match := range usagePattern.FindAllStringSubmatch(message, -1) {
		excess += bytesIn(match[1]) - bytesIn(match[2])
	}
	// Nearly every pod has a few kilobytes of logs beyond its request.
	explainsShortage := excess > 0 && excess >= max(min(reserve, gibibyte), lacking)

	switch {
	case pod.Stop.OwnLimit:
		return true
	case strings.HasPrefix(message, lowOnMemory):
		return explainsShortage && d.evictionsBefore(r, pod, lowOnMemory) >= 1
	case strings.HasPrefix(message, lowOnDisk):
		earlier := d.evictionsBefore(r, pod, lowOnDisk)
		// The message leaves out what a pod has in an emptyDir, so the third in a row needs no figures.
		return explainsShortage && (excess >= reserve || earlier >= 1) || earlier >= 2
	}
	return false
}

func bytesIn(text string) int64 {
	// The pattern admits only what parses.
	quantity, _ := resource.ParseQuantity(text)
	return quantity.Value()
}

// evictionsBefore counts the role's starts, in a row up to this pod's, that ended for want of the same resource.
func (d *decider) evictionsBefore(r *role, pod *Pod, shortage string) (count int) {
	nextStart, nextEnd := pod.Started, pod.Stop.Time
	for _, failure := range slices.Backward(d.Status.Failures) {
		alike := failure.Role == r.Name && strings.HasPrefix(failure.Message, shortage)
		inTurn := !nextStart.Before(failure.Time.Time) && nextEnd.Sub(failure.Time.Time) < r.Restart.ResetAfter
		if !alike || !inTurn || failure.StartTime == nil {
			break
		}
		count++
		nextStart, nextEnd = failure.StartTime.Time, failure.Time.Time
	}
	return count
}
