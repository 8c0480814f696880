package decision

import (
	"slices"
	"time"

	"github.com/trainyard-dev/trainyard/internal/cause"
	"github.com/trainyard-dev/trainyard/internal/observed"
	"github.com/trainyard-dev/trainyard/internal/policy"
	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
	"github.com/trainyard-dev/trainyard/pkg/lifecycle"
)

// podFailure is a failure, with where it was found.
type podFailure struct {
	api.Failure
	role *role
	// pod is nil if it has vanished.
	pod *observed.Pod
}

// findFailures returns the failures of the attempt's pods that have not been answered yet, the likeliest first cause first.
func findFailures(v *view) []podFailure {
	var failures []podFailure
	var firstCrash time.Time
	for _, r := range v.roles {
		for _, pod := range r.pods {
			if !r.matters(pod) || r.isOldNews(pod) || pod.State == observed.PodGated || r.isOfAnotherJob(pod) {
				continue
			}
			if v.holdsFailure(pod) && r.isRestarting(r.index(pod)) && !hasStartedAgain(v, r, pod) {
				// It is being stopped anyway, and concludeSuspects says whether it came first.
				continue
			}
			failure, failed := v.plugins.failureOf(evidenceOf(v, r, pod))
			if failed {
				failures = append(failures, podFailure{failure, r, pod})
			}
			if failure.Cause == api.CauseProcess && (firstCrash.IsZero() || failure.Time.Time.Before(firstCrash)) {
				firstCrash = failure.Time.Time
			}
		}
		for index := range r.missingIndexes().All() {
			failures = append(failures, podFailure{role: r, Failure: cause.Vanished(r.Name, index, v.Now)})
		}
	}
	slices.SortStableFunc(failures, func(a, b podFailure) int { return cause.Compare(a.Failure, b.Failure, firstCrash) })
	return failures
}

func evidenceOf(v *view, r *role, pod *observed.Pod) cause.Evidence {
	evidence := cause.Evidence{
		Pod: asIfProgramWereContainer(v, r, pod), Role: r.Role, Index: r.index(pod), Earlier: v.status.Failures, RetriedCrash: r.lastRetriedCrash(), Now: v.Now,
	}
	if v.nodeIsLost(pod) {
		evidence.LostNode = new(v.Observed.DownNodes[pod.Node])
	}
	return evidence
}

// isOfAnotherJob reports whether someone has deleted the Job that the ledger knows, and this pod is its successor's.
func (r *role) isOfAnotherJob(pod *observed.Pod) bool {
	return r.jobUID != "" && pod.JobUID != "" && pod.JobUID != r.jobUID
}

// missingIndexes returns the indexes whose pod has vanished: it must have existed, and was not observed.
func (r *role) missingIndexes() lifecycle.Indexes {
	expected := r.seen.Clone()
	var present, takenOver, missing lifecycle.Indexes
	for _, pod := range r.pods {
		index := r.index(pod)
		switch {
		case !r.matters(pod) || r.isOldNews(pod):
		case pod.State == observed.PodGated:
			// A replacement that Trainyard didn't ask for shows that a pod came and went while no controller ran.
			if pod.IsReplacement && !r.replacing.Has(index) && !r.resizable {
				expected.Add(index)
			}
		case r.isOfAnotherJob(pod):
			takenOver.Add(index)
		case r.lastCreated != nil && pod.Created.After(r.lastCreated.Time):
			// It is a successor. A Job counts no failure for a pod that it has deleted itself, or that has lost its finalizer.
		default:
			present.Add(index)
		}
	}
	for index := range expected.All() {
		if (!present.Has(index) || takenOver.Has(index)) && !r.hasEnded(index) {
			missing.Add(index)
		}
	}
	return missing
}

// dropExpectedDisruptions leaves out a paused job's disruptions. Whoever takes its quota away may delete pods before Trainyard does.
func dropExpectedDisruptions(v *view, failures []podFailure) []podFailure {
	return slices.DeleteFunc(failures, func(f podFailure) bool { return f.Cause == api.CauseDisruption && v.isPaused() })
}

// podLag is how long the pods get to explain a JobSet's failure before it is taken as it is.
const podLag = 5 * time.Second

// jobSetFailure returns the failure of a JobSet that was deleted, or that failed with no pod to blame.
func jobSetFailure(v *view) (api.Failure, bool) {
	set, failure := v.jobSet(), api.Failure{Time: *v.timestamp(), Cause: api.CauseDisruption}
	if v.Plan.Leader != nil {
		failure.Role = v.Plan.Leader.Name
	}
	if set == nil || set.Deleting {
		failure.Reason, failure.Message = cause.ReasonJobSetDeleted, "its JobSet was deleted"
		return failure, !v.isPaused() && v.attemptHadPods()
	}
	failure.Reason, failure.Message = "JobSetFailed", "its JobSet failed: "+cause.Tail(set.Message)
	return failure, !v.isPaused() && set.Failed && !v.anyPodMayRun() && v.hasPassed(set.Finished.Add(podLag))
}

// retry is the restart policy's answer to a failure. The failure of a role that the plan lacks is retried.
func (v *view) retry(failure api.Failure) policy.Retry {
	if r := v.role(failure.Role); r != nil {
		return v.plugins.Retry(r.forPolicy(), failure)
	}
	return policy.Retry{Scope: api.ScopeAll}
}

func (v *view) isRetried(failure api.Failure) bool { return v.retry(failure).WhyNot == "" }

// retriesCause reports whether a role restarts after a lost node, or after a disruption.
func (v *view) retriesCause(r *role, kind api.Cause) bool {
	return v.isRetried(api.Failure{Role: r.Name, Cause: kind})
}

// finalPhaseTimeout bounds the wait for a failed pod's phase, which usually follows its containers within a second.
const finalPhaseTimeout = 30 * time.Second

func (v *view) awaitsFinalPhase(pod *observed.Pod) bool {
	return pod.AwaitsFinalPhase && !pod.Gone && !v.hasPassed(pod.Finished.Add(finalPhaseTimeout))
}

// mayProveEvicted reports whether the kubelet may yet say that it evicted a pod whose container has failed.
func (v *view) mayProveEvicted(pod *observed.Pod) bool {
	return !pod.FailedWithSandboxUp && v.awaitsFinalPhase(pod)
}
