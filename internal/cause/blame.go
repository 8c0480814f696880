package cause

import (
	"cmp"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/trainyard-dev/trainyard/internal/agent/protocol"
	"github.com/trainyard-dev/trainyard/internal/observed"
	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
)

// When one pod of a distributed job fails, its peers crash too. Only the first cause gets the blame.

// peerLag is how much earlier a peer's crash may be timestamped than the failure that caused it.
const peerLag = 2 * time.Second

// Compare orders failures with the likeliest first cause first. firstCrash is the time of the earliest
// process failure among all that are sorted, or zero.
func Compare(a, b api.Failure, firstCrash time.Time) int {
	const (
		// A lost node is noticed long after its peers have crashed.
		nodeLost = iota
		disruptedBeforeCrash
		deletedBeforeCrash
		crashed
		crashedForLostPeer
		stoppedAfterCrash
	)
	rank := func(failure api.Failure) int {
		switch {
		case failure.Cause == api.CauseNode:
			return nodeLost
		case lostPeer(failure):
			return crashedForLostPeer
		case failure.Cause == api.CauseProcess:
			return crashed
		case explainsCrash(failure, cmp.Or(firstCrash, failure.Time.Time)):
			return disruptedBeforeCrash
		case failure.Time.Time.Before(firstCrash):
			return deletedBeforeCrash
		}
		return stoppedAfterCrash
	}
	return cmp.Or(cmp.Compare(rank(a), rank(b)), blameTime(a).Compare(blameTime(b)), cmp.Compare(a.Index, b.Index))
}

// Explains reports whether a failure is a likelier first cause than a process failure that was noticed earlier.
func Explains(failure, crash api.Failure) bool {
	switch failure.Cause {
	case api.CauseDisruption:
		return explainsCrash(failure, crash.Time.Time)
	case api.CauseProcess:
		if lostPeer(failure) != lostPeer(crash) {
			return lostPeer(crash)
		}
		return blameTime(failure).Before(blameTime(crash))
	}
	return true
}

func lostPeer(failure api.Failure) bool {
	return failure.Cause == api.CauseProcess && failure.Reason == protocol.ReasonPeerLost
}

// HasDefiniteReason reports whether a process failure is known not to follow from the loss of a peer.
func HasDefiniteReason(failure api.Failure) bool {
	return failure.Cause == api.CauseProcess &&
		slices.Contains([]string{observed.ReasonOOM, observed.ReasonEvicted, observed.ReasonStalled}, failure.Reason)
}

// blameTime is the time by which failures of the same cause are ordered.
func blameTime(failure api.Failure) time.Time {
	const aborted = 134
	code := ptr.Deref(failure.ExitCode, 1)
	switch {
	case failure.Cause != api.CauseProcess:
	case failure.Fatal:
		// A plugin has recognized it as the program's own.
		return time.Time{}
	case failure.Reason == observed.ReasonEvicted:
		// Its time is that of the pod's end, which may be a whole grace period after it left its peers.
		return time.Time{}
	case (code == 1 || code == aborted) && !HasDefiniteReason(failure):
		// That is how a process ends that loses a peer, so any other failure at about the same time goes first.
		return failure.Time.Add(peerLag + time.Nanosecond)
	}
	return failure.Time.Time
}

// explainsCrash reports whether a disruption may be why a peer crashed at that time.
func explainsCrash(disruption api.Failure, crash time.Time) bool {
	switch disruption.Reason {
	case observed.ReasonDeleted, ReasonVanished, reasonMarkedFailed:
		// These may as well follow from the crash: a failed Job deletes its other pods, and so does Trainyard.
		return false
	case corev1.PodReasonTerminationByKubelet, reasonRejected:
		// The kubelet reports these when they are over, so their time says nothing of when they began.
		return true
	}
	return !disruption.Time.After(crash.Add(peerLag))
}
