package cause

import (
	"regexp"
	"slices"
	"strings"

	"github.com/samber/lo"
	"k8s.io/apimachinery/pkg/api/resource"
)

// Under node pressure the kubelet marks every eviction as a disruption, also that of the pod which used the
// node up. Only the message tells the two apart:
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

// causedOwnEviction reports whether a pod brought its eviction on itself, and so would be evicted on any node. One eviction
// seldom proves that: a training pod often uses more than it requests, and is the first to go when a neighbour grows.
func causedOwnEviction(e Evidence) bool {
	message := e.Pod.Stop.Message
	// reserve is what the kubelet keeps free: by default a tenth of the disk, and 100Mi of memory.
	reserve, lacking := int64(gibibyte), int64(0)
	if match := thresholdPattern.FindStringSubmatch(message); match != nil {
		reserve, lacking = bytesIn(match[1]), bytesIn(match[1])-bytesIn(match[2])
	}
	excess := lo.SumBy(usagePattern.FindAllStringSubmatch(message, -1), func(match []string) int64 { return bytesIn(match[1]) - bytesIn(match[2]) })
	// Nearly every pod has a few kilobytes of logs beyond its request.
	explainsShortage := excess > 0 && excess >= max(min(reserve, gibibyte), lacking)

	switch {
	case e.Pod.Stop.OwnLimit:
		return true
	case strings.HasPrefix(message, lowOnMemory):
		return explainsShortage && evictionsInARow(e, lowOnMemory) >= 1
	case strings.HasPrefix(message, lowOnDisk):
		earlier := evictionsInARow(e, lowOnDisk)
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

// evictionsInARow counts how many of the role's starts, just before this pod's, were evicted for the same shortage.
func evictionsInARow(e Evidence, shortage string) (count int) {
	nextStart, nextEnd := e.Pod.Started, e.Pod.Stop.Time
	for _, failure := range slices.Backward(e.Earlier) {
		sameShortage := failure.Role == e.Role.Name && strings.HasPrefix(failure.Message, shortage)
		consecutive := !nextStart.Before(failure.Time.Time) && nextEnd.Sub(failure.Time.Time) < e.Role.Restart.ResetAfter
		if !sameShortage || !consecutive || failure.StartTime == nil {
			break
		}
		count++
		nextStart, nextEnd = failure.StartTime.Time, failure.Time.Time
	}
	return count
}
