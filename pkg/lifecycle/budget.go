package lifecycle

import (
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
)

const (
	// A crash loop is quickStarts starts in a row that each end within quickFailure, whatever the cause.
	quickStarts  = 3
	quickFailure = 10 * time.Second
	firstBackoff = 5 * time.Second
	maxBackoff   = 5 * time.Minute

	keptBlamedNodes = 16
)

// budgetUsed is how many process failures count against a role's limit when this one comes.
func budgetUsed(r *role, failure api.Failure) int32 {
	budget := r.status.Budget
	if budget.LastFailureTime == nil || failure.Time.Sub(budget.LastFailureTime.Time) >= r.Restart.ResetAfter {
		return 0
	}
	return budget.Used
}

// charge holds a failure against its role's budget and its node.
func (d *decider) charge(r *role, failure api.Failure) {
	budget := &r.status.Budget
	if failure.Cause == api.CauseProcess {
		budget.Used, budget.LastFailureTime = budgetUsed(r, failure)+1, &failure.Time
	}
	if blamesNode(failure) {
		d.Status.BlamedNodes = keepLast(d.Status.BlamedNodes, failure.Node, keptBlamedNodes)
	}

	// No pod starts during a back-off, so one that fails then was struck together with the last.
	switch _, backingOff := d.backoff(r); {
	case !d.cameQuickly(failure):
		budget.QuickFailures, budget.NotBefore = 0, nil
	case !backingOff:
		budget.QuickFailures++
		if doublings := budget.QuickFailures - quickStarts; doublings >= 0 {
			budget.NotBefore = ptr.To(metav1.NewTime(d.timestamp().Add(min(firstBackoff<<min(doublings, 8), maxBackoff))))
		}
	}
}

// blamesNode reports whether the next pod on the failure's node might fare the same.
func blamesNode(failure api.Failure) bool {
	return failure.Node != "" && (failure.Cause != api.CauseDisruption || failure.Reason == reasonRejected)
}

// cameQuickly reports whether a failure came before its pod had started, or soon after.
func (d *decider) cameQuickly(failure api.Failure) bool {
	start := failure.StartTime
	if start == nil && (failure.Reason == reasonVanished || failure.Reason == reasonJobSetDeleted) {
		// Nothing is known of the pod, but that it is no older than the attempt.
		start = d.Status.Attempt.StartTime
	}
	return start == nil || failure.Time.Sub(start.Time) < quickFailure
}
