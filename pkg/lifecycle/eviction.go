package lifecycle

import (
	"regexp"
	"strings"

	"k8s.io/apimachinery/pkg/api/resource"
)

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

const lowOnDisk = "The node was low on resource: ephemeral-storage."

// causedEviction reports whether a pod brought its eviction on itself, and so would on any node.
func (d *decider) causedEviction(r *role, pod *Pod) bool {
	return overranRequest(pod.Stop.Message) || d.thirdDiskEviction(r, pod)
}

// overranRequest reports whether what a pod used beyond its requests accounts for what its node lacked.
func overranRequest(message string) bool {
	// Nearly every pod has a few kilobytes of logs beyond its request. The excess has to be as large as
	// the reserve that the node keeps, or a gibibyte.
	significant, lacking := int64(1<<30), int64(0)
	if match := thresholdPattern.FindStringSubmatch(message); match != nil {
		significant, lacking = min(significant, bytesIn(match[1])), bytesIn(match[1])-bytesIn(match[2])
	}
	var excess int64
	for _, match := range usagePattern.FindAllStringSubmatch(message, -1) {
		excess += bytesIn(match[1]) - bytesIn(match[2])
	}
	return excess > 0 && excess >= max(significant, lacking)
}

func bytesIn(text string) int64 {
	// The pattern admits only what parses.
	quantity, _ := resource.ParseQuantity(text)
	return quantity.Value()
}

// thirdDiskEviction finds the pod that fills an emptyDir, which the message leaves out, by its being
// evicted for want of disk in three starts in a row.
func (d *decider) thirdDiskEviction(r *role, pod *Pod) bool {
	failures := d.Status.Failures
	if len(failures) < 2 || !strings.HasPrefix(pod.Stop.Message, lowOnDisk) {
		return false
	}
	first, second := failures[len(failures)-2], failures[len(failures)-1]
	alike := first.Role == r.Name && second.Role == r.Name && strings.HasPrefix(first.Message, lowOnDisk) && strings.HasPrefix(second.Message, lowOnDisk)
	inTurn := second.StartTime != nil && !second.StartTime.Before(&first.Time) && !pod.Started.Before(second.Time.Time)
	return alike && inTurn && pod.Stop.Time.Sub(second.Time.Time) < r.Restart.ResetAfter
}
