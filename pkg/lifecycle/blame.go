package lifecycle

import (
	"cmp"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
)

// peerLag is how much sooner a peer's crash may be stamped than the failure that caused it.
const peerLag = 2 * time.Second

// blameTime orders process failures. A process that loses a peer exits 1 or aborts, so a failure with
// any other mark is the likelier cause of one that came at about the same time.
func blameTime(failure api.Failure) time.Time {
	const aborted = 134
	switch code := ptr.Deref(failure.ExitCode, 1); {
	case failure.Reason == reasonEvicted:
		// Its time is that of its end, which may have come a whole grace period after it left its peers.
		return time.Time{}
	case (code == 1 || code == aborted) && failure.Reason != ReasonOOM && failure.Reason != reasonStalled:
		return failure.Time.Add(peerLag + time.Nanosecond)
	}
	return failure.Time.Time
}

// explainsCrash reports whether a disruption may be why a peer crashed at that time. A plain deletion
// doesn't tell: a failed Job deletes its other pods, and so does Trainyard.
func explainsCrash(disruption api.Failure, crash time.Time) bool {
	switch disruption.Reason {
	case reasonDeleted, reasonVanished, reasonMarkedFailed:
		return false
	case corev1.PodReasonTerminationByKubelet, reasonRejected:
		// The kubelet reports these when they are over, so their time says nothing of when they began.
		return true
	}
	return !disruption.Time.After(crash.Add(peerLag))
}

// sortByBlame puts the likeliest first cause first.
func sortByBlame(faults []fault) {
	const (
		// A lost node is noticed long after its peers have crashed.
		nodeLost = iota
		disruptedBeforeCrash
		deletedBeforeCrash
		crashed
		stoppedAfterCrash
	)
	var firstCrash time.Time
	for _, f := range faults {
		if f.Cause == api.CauseProcess && (firstCrash.IsZero() || f.Time.Time.Before(firstCrash)) {
			firstCrash = f.Time.Time
		}
	}
	rank := func(f fault) int {
		switch {
		case f.Cause == api.CauseNode:
			return nodeLost
		case f.Cause == api.CauseProcess:
			return crashed
		case explainsCrash(f.Failure, cmp.Or(firstCrash, f.Time.Time)):
			return disruptedBeforeCrash
		case f.Time.Time.Before(firstCrash):
			return deletedBeforeCrash
		}
		return stoppedAfterCrash
	}
	slices.SortStableFunc(faults, func(a, b fault) int {
		byTime := a.Time.Compare(b.Time.Time)
		if a.Cause == api.CauseProcess && b.Cause == api.CauseProcess {
			byTime = blameTime(a.Failure).Compare(blameTime(b.Failure))
		}
		return cmp.Or(cmp.Compare(rank(a), rank(b)), byTime, cmp.Compare(a.Index, b.Index))
	})
}

// mayRevealCause reports whether a pod could still show that a crash was not the first cause. When a node dies its
// peers crash at once, and it turns NotReady much later. When a kubelet evicts a pod, it says so only at the end.
func (d *decider) mayRevealCause(pod *Pod) bool { return pod.MayRun || d.mayProveEvicted(pod) }

// revise looks among the pods that are being stopped for an earlier cause than the suspect.
func (d *decider) revise(suspect *api.Failure, r *role, stopped func(*Pod) bool) {
	for _, pod := range r.pods {
		if suspect.Cause != api.CauseProcess {
			return
		}
		if !stopped(pod) || r.succeeded.Has(r.index(pod)) {
			continue
		}
		failure, failed := d.failureOf(r, withoutOurStop(r, pod))
		if !failed {
			continue
		}
		// The loss of a pod that the job could do without explains no other role's crash.
		matters := r.Name == suspect.Role || d.Plan.Decisive(r.Role)
		switch failure.Cause {
		case api.CauseNode:
			matters = matters || r.Restart.OnNodeLoss
		case api.CauseDisruption:
			matters = (matters || r.Restart.OnDisruption) && !r.failed.Has(failure.Index) && explainsCrash(failure, suspect.Time.Time)
		case api.CauseProcess:
			matters = matters && blameTime(failure).Before(blameTime(*suspect))
		}
		if matters {
			*suspect = failure
		}
	}
}

// withoutOurStop overlooks that a pod was deleted, if it ended in a way that can't come from being deleted.
func withoutOurStop(r *role, pod *Pod) *Pod {
	_, workerFailed := exitCode(r, pod)
	ownEnd := workerFailed || pod.Rejected || slices.Contains([]string{ReasonOOM, reasonEvicted, reasonRebooted}, pod.Reason)
	if pod.State != PodFailed || !ownEnd || pod.Stop.byKubelet() {
		return pod
	}
	unstopped := *pod
	unstopped.Stop = nil
	return &unstopped
}
