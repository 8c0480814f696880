package restart

import (
	"fmt"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/trainyard-dev/trainyard/internal/cause"
	"github.com/trainyard-dev/trainyard/internal/policy"
	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
)

var _ policy.Restarter = Plugin{}

// Retry implements policy.Restarter.
func (Plugin) Retry(role policy.Role, failure api.Failure) policy.Retry {
	retry, restart := policy.Retry{Scope: scope(role, failure.Index)}, role.Restart
	process, code := failure.Cause == api.CauseProcess, ptr.Deref(failure.ExitCode, 0)
	retried := map[api.Cause]bool{
		api.CauseNode:       restart.OnNodeLoss,
		api.CauseDisruption: restart.OnDisruption,
		api.CauseProcess:    restart.OnAnyExit || slices.Contains(restart.ExitCodes, code),
	}
	switch {
	case failure.Fatal:
		retry.Fatal, retry.WhyNot = true, "that failure is never retried"
	case process && slices.Contains(restart.FatalExitCodes, code):
		retry.Fatal, retry.WhyNot = true, "that code is never retried"
	case !retried[failure.Cause]:
		retry.WhyNot = "the restart policy doesn't retry that"
	case process && !failure.AlreadyCounted && budgetUsed(role, failure) >= restart.Limit:
		retry.WhyNot = fmt.Sprintf("the restart limit of %d is used up", restart.Limit)
	}
	return retry
}

// scope is the role's own, unless its launcher could not carry on after a restart of that scope.
func scope(role policy.Role, index int32) api.RestartScope {
	madeElasticSinceStart := role.Regroups && !role.StartedElastic
	losesRendezvous := role.StartedElastic && role.HostsRendezvous && (index == 0 || role.Restart.Scope == api.ScopeReplica)
	if madeElasticSinceStart || losesRendezvous {
		return api.ScopeAll
	}
	return role.Restart.Scope
}

// budgetUsed is how many earlier process failures still count against the role's limit when this one comes.
func budgetUsed(role policy.Role, failure api.Failure) int32 {
	if last := role.Budget.LastFailureTime; last == nil || failure.Time.Sub(last.Time) >= role.Restart.ResetAfter && !isNoFurther(role) {
		return 0
	}
	return role.Budget.Used
}

// isNoFurther finds a job that fails at the same point each time, however long it takes to get there.
func isNoFurther(role policy.Role) bool {
	then, now := role.Budget.LastFailureProgress, role.Progress
	return then != nil && now != nil && now.Step <= then.Step && now.Percentage <= then.Percentage
}

const (
	// A crash loop is this many quick failures in a row, whatever their cause. Its back-off doubles with each further one.
	crashLoopFailures = 3
	firstBackoff      = 5 * time.Second
	maxBackoff        = 5 * time.Minute

	keptBlamedNodes = 16
)

// Charge implements policy.Restarter.
func (Plugin) Charge(role policy.Role, failure api.Failure, status *api.TrainJobStatus, now time.Time) policy.Charge {
	budget, blamed := role.Budget, status.BlamedNodes
	if failure.Cause == api.CauseProcess && !failure.AlreadyCounted {
		budget.Used, budget.LastFailureTime, budget.LastFailureProgress = budgetUsed(role, failure)+1, &failure.Time, role.Progress
	}
	if cause.BlamesNode(failure) {
		blamed = slices.Concat(blamed[max(len(blamed)+1-keptBlamedNodes, 0):], []string{failure.Node})
	}
	switch {
	case !isQuick(failure, status.Attempt):
		budget.QuickFailures, budget.NotBefore = 0, nil
	case budget.NotBefore != nil && now.Before(budget.NotBefore.Time):
		// No pod starts during a back-off, so this pod failed together with the one that began it.
	default:
		budget.QuickFailures++
		if doublings := budget.QuickFailures - crashLoopFailures; doublings >= 0 {
			backoff := min(firstBackoff<<min(doublings, 8), maxBackoff)
			budget.NotBefore = new(metav1.NewTime(now.Add(backoff)).Rfc3339Copy())
		}
	}
	return policy.Charge{Budget: budget, BlamedNodes: blamed}
}

// isQuick reports whether a failure came before its pod had started, or soon after.
func isQuick(failure api.Failure, attempt api.AttemptStatus) bool {
	start := failure.StartTime
	if start == nil && (failure.Reason == cause.ReasonVanished || failure.Reason == cause.ReasonJobSetDeleted) {
		// All that is known of the pod is that it is no older than the attempt.
		start = attempt.StartTime
	}
	return start == nil || failure.Time.Sub(start.Time) < policy.QuickFailure
}
