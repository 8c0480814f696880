package decision

import (
	"slices"
	"time"

	"github.com/samber/lo"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/trainyard-dev/trainyard/internal/cause"
	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
)

// A launcher such as an elastic torchrun retries a crash inside its pods, by starting all of the role's workers again. The workers
// between two such starts are a round. However many of them crash, a round counts once against the restart limit.

// countRetriedCrashes counts a restart for the first crash of a round, or has an agent kill its program if that crash gets none.
func countRetriedCrashes(d *draft) {
	crashed := lo.Filter(runningAgents(d.view), func(a agentPod, _ int) bool {
		// A crash of any other time could be made to start the count against the limit afresh.
		isRecent := a.Retried != nil && a.Retried.Time.Sub(d.Now).Abs() <= maxCrashAge && !a.Retried.Time.Before(a.pod.Started)
		return isRecent && a.runsProgram() && a.Retried.StartTime.Truncate(time.Microsecond).After(lastFailureTime(d.view, a.role))
	})
	if len(crashed) == 0 {
		return
	}
	first := slices.MinFunc(crashed, func(a, b agentPod) int { return a.Retried.Time.Compare(b.Retried.Time) })
	r := first.role
	failure := d.plugins.classify(cause.OfRetriedCrash(evidenceOf(d.view, r, first.pod), first.Retried), first.Retried)
	// Where a plugin blames the node, the workers should not start there again.
	if d.Plan.ManagesRestarts && (!d.isRetried(failure) || failure.Cause != api.CauseProcess) {
		d.orders.Fail, d.orders.Failure = first.pod, first.Retried
		return
	}
	// No pod starts, so there is no back-off to charge and no node to avoid.
	budget := &r.status.Budget
	budget.Used, budget.LastFailureTime = d.plugins.Charge(r.forPolicy(), failure, d.status, d.Now).Budget.Used, &failure.Time
	budget.LastFailureProgress = r.progress
	budget.LastRetriedCrashTime = new(metav1.NewMicroTime(first.Retried.Time.Truncate(time.Microsecond)))
	d.status.Restarts++
	r.status.Restarts++
	d.recordFailure(failure, api.ActionRestartWorkers)
}

// maxCrashAge allows for a node's clock being off. An agent that can't report a crash at once ends its pod instead.
const maxCrashAge = 10 * time.Minute

// lastRetriedCrash has microseconds, because a launcher may start its workers again within the second. It is zero if there was none.
func (r *role) lastRetriedCrash() time.Time {
	return lo.FromPtr(r.status.Budget.LastRetriedCrashTime).Time
}

// lastFailureTime is that of the role's latest failure, whatever its cause. The loss of a pod makes the other pods' workers crash too.
func lastFailureTime(v *view, r *role) time.Time {
	last := lo.FromPtr(r.status.Budget.LastFailureTime).Time
	for _, failure := range v.status.Failures {
		if failure.Role == r.Name {
			last = lo.Latest(last, failure.Time.Time)
		}
	}
	if last.After(r.lastRetriedCrash()) {
		// Only its second is known, so take the end of that.
		return last.Add(time.Second - time.Microsecond)
	}
	return r.lastRetriedCrash()
}
