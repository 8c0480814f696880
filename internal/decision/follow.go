package decision

import (
	"slices"

	"github.com/trainyard-dev/trainyard/internal/observed"
	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
	"github.com/trainyard-dev/trainyard/pkg/lifecycle"
)

// jobSetRestarts is the supervisor of a runtime that has a JobSet failurePolicy of its own, and of every job if the chain
// has no restart plugin. The kubelet, the Job controller and JobSet restart pods as the template says. Trainyard follows:
// it counts JobSet's restarts, and ends the job when the JobSet ends.
type jobSetRestarts struct{}

// recordPods first counts the restarts that JobSet has made, and starts the ledgers afresh for them.
func (jobSetRestarts) recordPods(d *draft) {
	attempt, set := &d.status.Attempt, d.jobSet()
	if d.attemptIsLive() && set != nil && set.Restarts > attempt.JobSetRestarts {
		restarts := set.Restarts - attempt.JobSetRestarts
		attempt.JobSetRestarts = set.Restarts
		d.status.Restarts += restarts
		for _, r := range d.roles {
			r.expectReplacements()
			r.status.Restarts += restarts
		}
	}
	recordPods(d, func(*role) bool { return false })
}

// handleFailures ends the job when its JobSet has ended. It stops the attempt only for the two failures that JobSet can't answer:
// a false success, and the JobSet's own deletion.
func (jobSetRestarts) handleFailures(d *draft) {
	if !d.attemptIsLive() {
		return
	}
	set, failures := d.jobSet(), findFailures(d.view)
	if set != nil && set.Failed {
		if len(failures) > 0 {
			d.recordFailure(failures[0].Failure, api.ActionEndJob)
		}
		d.endJob(api.Outcome{Phase: api.PhaseFailed, Reason: set.Reason, Message: "The JobSet failed under the runtime's own failurePolicy: " + set.Message})
		return
	}
	falseSuccesses := slices.DeleteFunc(failures, func(f podFailure) bool { return !isFalseSuccess(f) })
	if set != nil && set.Completed && len(falseSuccesses) == 0 {
		d.endJob(jobSetCompleted(set))
	} else if unexpected := dropExpectedDisruptions(d.view, falseSuccesses); len(unexpected) > 0 {
		d.stopAttemptFor(unexpected[0].Failure)
	} else if failure, found := jobSetFailure(d.view); found {
		d.stopAttemptFor(failure)
	}
}

// isFalseSuccess reports whether a pod was told to stop, exited 0, and counts as succeeded for its Job. The failurePolicy
// never hears of such a pod, and the JobSet would complete with the pod's work undone.
func isFalseSuccess(f podFailure) bool {
	pod := f.pod
	if pod == nil || pod.State != observed.PodSucceeded || pod.Stop == nil {
		return false
	}
	countedByJob := slices.ContainsFunc(f.role.jobs, func(job *observed.Job) bool {
		return job.UID == pod.JobUID && lifecycle.ParseIndexes(job.CompletedIndexes).Has(pod.PodIndex)
	})
	// A plain deletion is left out, because a JobSet that has completed or failed deletes its other pods.
	return pod.Stop.ByKubelet() || countedByJob && pod.Stop.Reason != observed.ReasonDeleted
}

func (jobSetRestarts) awaitsCause(*view) bool { return false }

func (jobSetRestarts) wantsPod(*role, int32) bool { return true }

// mayBeBackingOff allows for a Job's status not counting the pods that its podFailurePolicy ignores.
func (jobSetRestarts) mayBeBackingOff(r *role, job *observed.Job) bool {
	return r.Job.Template.Spec.PodFailurePolicy != nil && r.seen.Has(r.firstIndexOf(job.Index))
}

// whyRemoveFinalizer leaves the finalizers alone while the attempt lasts, because the Jobs have to count each failed pod.
func (jobSetRestarts) whyRemoveFinalizer(v *view, pod *observed.Pod) string {
	if v.status.Attempt.State == api.AttemptStopped && hasStoppedUnsuccessfully(pod) {
		return whyJobIsSuspended
	}
	return ""
}
