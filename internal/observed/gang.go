package observed

import "regexp"

// YuniKorn gives up on a gang by failing its unplaced pods. These are the values of Pod.Reason then.
const (
	// ReasonGangRejected is for an application that its queue doesn't take.
	ReasonGangRejected = "ApplicationRejected"
	// ReasonGangTimedOut is for one whose placeholders did not all get nodes in time.
	ReasonGangTimedOut = "ResourceReservationTimeout"
)

// awaitsSiblings matches what Coscheduling and Volcano say of a pod that only waits for the rest of its gang. Another
// pod has the real reason.
var awaitsSiblings = regexp.MustCompile(`cannot find enough sibling pods|due to gated pods in the same PodGroup|` +
	`optimistic rejection in PostFilter|rejection in Unreserve|once minAvailable is satisfied`)
