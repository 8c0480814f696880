package decision

import (
	"slices"
	"time"

	"github.com/trainyard-dev/trainyard/internal/observed"
)

// Actions is what to do to the cluster. Each is safe to repeat. Pods are deleted only after whatever would create them again.
type Actions struct {
	DeleteJobSet, SuspendJobSet bool
	// DeleteJobsInBackground are those of attempts that are over, and those whose deletion in the foreground is overdue.
	// DeleteJobsInForeground are retired: JobSet creates them again, but only when their pods are gone.
	DeleteJobsInBackground, DeleteJobsInForeground []*observed.Job
	// DeleteStuckJobs get no pods. They are deleted only if they are still as they were seen, for JobSet to create them again.
	DeleteStuckJobs []*observed.Job
	// RemovePodFinalizers lose the Job controller's finalizer. It then replaces them at once, with no back-off.
	RemovePodFinalizers         []PodAction
	DeletePods, ForceDeletePods []PodAction
	RemoveSchedulingGates       []PodAction
	// DeleteCompanions removes the companions that belong to an attempt.
	DeleteCompanions bool

	// At most one of these is set.
	CreateJobSet, ResizeJobSet, DeleteTrainJob bool
}

// Any reports whether there is something to do. DeleteCompanions doesn't count, since it is also set when there are none.
func (a *Actions) Any() bool {
	jobs := len(a.DeleteJobsInBackground) + len(a.DeleteJobsInForeground) + len(a.DeleteStuckJobs)
	pods := len(a.RemovePodFinalizers) + len(a.DeletePods) + len(a.ForceDeletePods) + len(a.RemoveSchedulingGates)
	return jobs+pods > 0 || a.DeleteJobSet || a.SuspendJobSet || a.CreateJobSet || a.ResizeJobSet || a.DeleteTrainJob
}

// PodAction is a pod to act on. Why is for the controller's log.
type PodAction struct {
	Pod *observed.Pod
	Why string
	// Start is set only in RemoveSchedulingGates.
	Start PodStart
}

// PodStart is what is written into a pod together with the removal of its scheduling gate.
type PodStart struct {
	Index, RestartCount int32
	// AwaitsStart is set if its program has to wait for an order. It is the attempt's number of restarts in place.
	AwaitsStart *int32
	// The pod should prefer not to run on AvoidNodes, and must not run on ExcludedNodes.
	AvoidNodes, ExcludedNodes []string
	// Annotations are further ones to set, or to remove where they are nil.
	Annotations map[string]*string
}

// actions returns what it takes to bring the cluster in line with the new status.
func actions(v *view) Actions {
	if v.status.Attempt.FinishingSince != nil {
		// Whatever stops one pod of an attempt stops them all.
		return Actions{}
	}
	// An attempt that is over is deleted level by level. The garbage collector would take a second longer at each of the three.
	lastToDelete := v.status.Attempt.Number
	keepsJobSet := keepsFinishedPods(v) && !hasExpired(v, v.Plan.Ending.JobSetTTL)
	if v.attemptIsLive() || keepsJobSet {
		lastToDelete--
	}
	set := v.Observed.JobSet
	a := Actions{
		DeleteJobSet:     set != nil && set.Attempt <= lastToDelete && !set.Deleting,
		SuspendJobSet:    keepsJobSet && mustSuspendJobSet(v),
		DeleteCompanions: !v.attemptIsLive(),
		CreateJobSet:     v.attemptIsUnbuilt() && lastAttemptIsGone(v) && v.QueueUnknown.Reason == "",
		DeleteTrainJob:   hasExpired(v, v.Plan.Ending.TTL),
	}
	for _, job := range v.Observed.Jobs {
		if job.Attempt <= lastToDelete && !job.Deleting || deletionIsOverdue(v, job) {
			a.DeleteJobsInBackground = append(a.DeleteJobsInBackground, job)
		}
	}
	for _, pod := range v.Observed.Pods {
		a.addForPod(v, pod, pod.Attempt <= lastToDelete)
	}
	if v.attemptIsLive() && !v.attemptIsUnbuilt() {
		for _, r := range v.roles {
			a.addForRole(v, r)
		}
	}
	return a
}

func hasExpired(v *view, ttl *time.Duration) bool {
	return ttl != nil && v.status.EndTime != nil && v.hasPassed(v.status.EndTime.Add(*ttl))
}

func mustSuspendJobSet(v *view) bool {
	hasPodsToStop := v.status.Attempt.MayHavePods() || v.anyPodMayRun()
	// A suspension would delete a failed pod, and its log, if its phase still said Running.
	return hasPodsToStop && !v.jobSet().Inactive() && !slices.ContainsFunc(v.Observed.Pods, v.awaitsFinalPhase)
}

func lastAttemptIsGone(v *view) bool {
	return v.Observed.JobSet == nil && !v.Observed.DeletedJobMayRun && !v.anyPodMayRun() && safeToReuseJobNames(v.Observed.Pods)
}

// addForRole adds the actions on the Jobs and the gated pods of a role of the live attempt.
func (a *Actions) addForRole(v *view, r *role) {
	for _, job := range r.jobs {
		if r.retired.Has(job.UID) && !job.Deleting {
			a.DeleteJobsInForeground = append(a.DeleteJobsInForeground, job)
		} else if isStuck(v, r, job) {
			a.DeleteStuckJobs = append(a.DeleteStuckJobs, job)
		}
	}
	if set := v.jobSet(); r.resizable && set != nil && set.Pods[r.Name] != r.status.Desired {
		a.ResizeJobSet = true
	}
	a.RemoveSchedulingGates = append(a.RemoveSchedulingGates, podsToStart(v, r)...)
}
