package decision

import (
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/trainyard-dev/trainyard/internal/explain"
	"github.com/trainyard-dev/trainyard/internal/observed"
	"github.com/trainyard-dev/trainyard/pkg/lifecycle"
)

// Kubernetes' Job controller creates and deletes no pods for a Job while it expects to hear of one that it has created.
// It never hears of a pod that belongs to an earlier Job of the same name, or that was deleted while its watch was down.
// Such an expectation expires, but nothing wakes the Job controller then. This file keeps a job from waiting for it.

// jobControllerBurst is how many finalizers the Job controller can remove at once, at its default rate limit.
const jobControllerBurst = 30

// safeToReuseJobNames reports whether the Job controller has seen the deletion of the earlier attempts' Jobs, which it
// shows by removing its finalizer from their pods. It keys its expectations by a Job's name. If it met the new Job first,
// it could wait for hours for pods that it had created for the old one. A large job waits only for the first burst.
func safeToReuseJobNames(pods []*observed.Pod) bool {
	// The job may have changed size since, so the pods' own indexes tell how many there were at least.
	jobsOfRole, podsPerJob := map[string]int64{}, map[string]int64{}
	var withFinalizer, total int64
	for _, pod := range pods {
		if pod.HasJobFinalizer && !pod.Gone {
			withFinalizer++
			jobsOfRole[pod.Role] = max(jobsOfRole[pod.Role], int64(pod.JobIndex)+1)
			podsPerJob[pod.Role] = max(podsPerJob[pod.Role], int64(pod.PodIndex)+1)
		}
	}
	for role, jobs := range jobsOfRole {
		total += jobs * podsPerJob[role]
	}
	return withFinalizer == 0 || total-withFinalizer >= jobControllerBurst
}

// stuckAfter leaves the controller time to find out that a Job's pods are being refused.
const stuckAfter = 15 * time.Second

// isStuck reports whether the Job controller creates no pods for a Job, and gives no reason. Then it still expects
// the pods of an earlier Job of that name, and drops that expectation only when it finds the name free.
func isStuck(v *view, r *role, job *observed.Job) bool {
	if job.NoPodsSince.IsZero() || !v.hasPassed(job.NoPodsSince.Add(stuckAfter)) {
		return false
	}
	hasReason := r.status.Desired == 0 || v.Observed.StartProblem.Reason == explain.ReasonPodsRefused || v.supervisor.mayBeBackingOff(r, job)
	return !hasReason && !slices.ContainsFunc(r.pods, func(pod *observed.Pod) bool { return pod.JobUID == job.UID })
}

// foregroundTimeout is how long the garbage collector gets to let go of a Job that was deleted in the foreground.
const foregroundTimeout = 15 * time.Second

// deletionIsOverdue reports whether such a Job has outlasted its pods. If the garbage collector has missed the end of an earlier
// Job of that name, it takes this deletion for that one, and never acts on it. JobSet could then not make the Job again.
func deletionIsOverdue(v *view, job *observed.Job) bool {
	return !job.InForegroundSince.IsZero() && v.hasPassed(job.InForegroundSince.Add(foregroundTimeout)) &&
		!slices.ContainsFunc(v.Observed.Pods, func(pod *observed.Pod) bool { return pod.JobUID == job.UID && !pod.Gone })
}

// suspensionTimeout is how long the Job controller gets to stop the pods of a suspended JobSet.
const suspensionTimeout = 15 * time.Second

// suspensionIsOverdue reports whether a job that is ending should wait no longer for the Job controller, and stop its pods itself.
func suspensionIsOverdue(v *view) bool {
	set := v.jobSet()
	return !v.attemptIsLive() && set != nil && !set.JobsSuspended.IsZero() && v.hasPassed(set.JobsSuspended.Add(suspensionTimeout))
}

// stopIsOverdue reports whether a pod may still run because the Job controller has not acted on its Job's suspension.
func stopIsOverdue(v *view, pod *observed.Pod) bool {
	return pod.MayRun && !pod.Deleting && suspensionIsOverdue(v) &&
		slices.ContainsFunc(v.Observed.Jobs, func(job *observed.Job) bool { return job.UID == pod.JobUID && !job.CreatesNoPods })
}

// isSurplus reports whether a pod may run although its Job has finished. A Job controller whose cache of Jobs lags makes
// the pods of completed indexes again, and never stops them.
func isSurplus(v *view, pod *observed.Pod) bool {
	if !pod.MayRun || pod.Deleting {
		return false
	}
	// The deletion of a pod whose index has yet to end would be a failure.
	if r := roleInLiveAttempt(v, pod); r != nil && !r.hasEnded(r.index(pod)) {
		return false
	}
	return slices.ContainsFunc(v.Observed.Jobs, func(job *observed.Job) bool { return job.UID == pod.JobUID && job.Finished })
}

// unsettledJobs returns the live attempt's Jobs for which the Job controller has a pod to create or to delete.
func unsettledJobs(v *view) (unsettled []*observed.Job) {
	if !v.attemptIsLive() {
		return nil
	}
	for _, r := range v.roles {
		activeIndexes := map[types.UID][]int32{}
		for _, pod := range r.pods {
			if pod.State < observed.PodSucceeded && !pod.Deleting && !pod.Gone {
				activeIndexes[pod.JobUID] = append(activeIndexes[pod.JobUID], pod.PodIndex)
			}
		}
		for _, job := range r.jobs {
			if !job.CreatesNoPods && !isSettled(job, r.status.Desired/max(r.Job.Replicas, 1), activeIndexes[job.UID]) {
				unsettled = append(unsettled, job)
			}
		}
	}
	return unsettled
}

// isSettled reports whether a Job of that size has exactly one active pod for each index that it has yet to complete.
func isSettled(job *observed.Job, size int32, activeIndexes []int32) bool {
	covered := lifecycle.ParseIndexes(job.CompletedIndexes)
	covered.Truncate(size)
	for _, index := range activeIndexes {
		if index >= size || covered.Has(index) {
			return false
		}
		covered.Add(index)
	}
	return covered.Len() == size
}
