package decision

import (
	"slices"
	"time"

	"github.com/samber/lo"

	"github.com/trainyard-dev/trainyard/internal/cause"
	"github.com/trainyard-dev/trainyard/internal/policy"
	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
)

// A launcher such as an elastic torchrun retries a crash inside its pods, by starting all of the role's workers again. The workers
// between two such starts are a round. However many of them crash, a round counts once against the restart limit.

// countRetriedCrashes counts a restart for the first crash of a round, or has an agent end its pod if that crash gets none.
func countRetriedCrashes(d *draft) {
	failureOf := func(a agentPod) api.Failure {
		return cause.OfRetriedCrash(evidenceOf(d.view, a.role, a.pod), a.Retried)
	}
	crashed := lo.Filter(runningAgents(d.view), func(a agentPod, _ int) bool {
		// A crash of any other time could be made to start the count against the limit afresh.
		isRecent := a.Retried != nil && a.Retried.Time.Sub(d.Now).Abs() <= maxCrashAge && !a.Retried.Time.Before(a.pod.Started)
		return isRecent && !cause.HadStartedBy(failureOf(a), lastFailureTime(d.view, a.role))
	})
	if len(crashed) == 0 {
		return
	}
	first := slices.MinFunc(crashed, func(a, b agentPod) int { return a.Retried.Time.Compare(b.Retried.Time) })
	r := first.role
	failure := d.plugins.classify(failureOf(first), first.Retried)
	// Where a plugin blames the node, the workers should not start there again.
	if d.Plan.ManagesRestarts && (!d.isRetried(failure) || failure.Cause != api.CauseProcess) {
		d.orders.Fail, d.orders.Failure = first.pod, first.Retried
		return
	}
	// No pod starts, so there is no back-off to charge and no node to avoid.
	budget := &r.status.Budget
	budget.Used, budget.LastFailureTime = d.plugins.Charge(d.roleForPolicy(r, failure), failure, d.status, d.Now).Budget.Used, &failure.Time
	d.status.Restarts++
	r.status.Restarts++
	d.recordFailure(failure, api.ActionRestartWorkers)
}

// maxCrashAge allows for a node's clock being off. An agent that can't report a crash at once ends its pod instead.
const maxCrashAge = 10 * time.Minute

// lastFailureTime is that of the role's latest failure, whatever its cause. The loss of a pod makes the other pods' workers crash too.
func lastFailureTime(v *view, r *role) time.Time {
	last := lo.FromPtr(r.status.Budget.LastFailureTime).Time
	for _, failure := range v.status.Failures {
		if failure.Role == r.Name {
			last = lo.Latest(last, failure.Time.Time)
		}
	}
	return last
}

// roleForPolicy is the role as the restart plugin sees it with a failure. If a pod has ended in a round that has been
// charged already, its failure takes that charge over.
func (v *view) roleForPolicy(r *role, failure api.Failure) policy.Role {
	budget := r.status.Budget
	last, _, _ := lo.FindLastIndexOf(v.status.Failures, func(f api.Failure) bool { return f.Role == r.Name })
	if last.Action == api.ActionRestartWorkers && cause.IsInRoundOf(failure, last) {
		budget.Used = max(budget.Used-1, 0)
	}
	return policy.Role{Role: r.Role, Budget: budget, StartedElastic: r.startedElastic}
}
