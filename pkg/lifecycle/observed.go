package lifecycle

import (
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/ptr"
	jobset "sigs.k8s.io/jobset/api/jobset/v1alpha2"
)

// Observed is what the cluster shows of one job. Its parts come from different caches, so any may lag
// behind the others. Pods are the evidence; the rest only says what there is to stop.
type Observed struct {
	// JobSet is nil if the job has none.
	JobSet *JobSet
	// Jobs and Pods are of every attempt.
	Jobs []*Job
	Pods []*Pod
	// ReplacedJobs are Jobs that are known to be gone, and whose names have passed to others.
	ReplacedJobs sets.Set[types.UID]
	// DownNodes holds the nodes of those pods that are not Ready.
	DownNodes map[string]DownNode
	// PodsOfDeletedJob counts the live pods of a deleted job that had the same name.
	PodsOfDeletedJob int
	// StartProblem is something outside the pods that keeps them from starting, such as a refusal.
	StartProblem Why
}

// Why is what a job is waiting for. The zero value is nothing.
type Why struct {
	Reason, Message string
}

// JobSet is what the lifecycle needs to know of a JobSet.
type JobSet struct {
	Attempt int32
	// Pods is each role's number of pods.
	Pods                map[string]int32
	Suspended, Deleting bool
	Completed, Failed   bool
	// Finished, Reason and Message tell when and why it completed or failed.
	Finished        time.Time
	Reason, Message string
	Restarts        int32
}

// JobSetOf sums up a JobSet.
func JobSetOf(set *jobset.JobSet) *JobSet {
	summary := &JobSet{
		Attempt:   AttemptOf(set),
		Pods:      make(map[string]int32, len(set.Spec.ReplicatedJobs)),
		Suspended: ptr.Deref(set.Spec.Suspend, false),
		Deleting:  set.DeletionTimestamp != nil,
		Restarts:  set.Status.Restarts,
	}
	for i := range set.Spec.ReplicatedJobs {
		role := &set.Spec.ReplicatedJobs[i]
		summary.Pods[role.Name] = boundIndex(int64(role.Replicas) * int64(ptr.Deref(role.Template.Spec.Parallelism, 1)))
	}
	ended := func(kind jobset.JobSetConditionType) bool {
		if !meta.IsStatusConditionTrue(set.Status.Conditions, string(kind)) {
			return false
		}
		c := meta.FindStatusCondition(set.Status.Conditions, string(kind))
		summary.Finished, summary.Reason, summary.Message = c.LastTransitionTime.Time, c.Reason, c.Message
		return true
	}
	summary.Completed, summary.Failed = ended(jobset.JobSetCompleted), ended(jobset.JobSetFailed)
	return summary
}

// Job is what the lifecycle needs to know of a batch Job.
type Job struct {
	Name    string
	UID     types.UID
	Attempt int32
	Role    string
	Index   int32
	// Completed are the indexes that it will never run again, as ranges.
	Completed string
	// CreatesNoPods means that it creates no more pods.
	CreatesNoPods bool
	Deleting      bool
	// NoPodsSince is when the Job controller took it up, if it counts no pod of any kind. Only then is Version,
	// its resourceVersion, set.
	NoPodsSince     time.Time
	ResourceVersion string
}

// JobOf sums up a batch Job.
func JobOf(job *batchv1.Job) *Job {
	summary := &Job{
		Name:      job.Name,
		UID:       job.UID,
		Attempt:   AttemptOf(job),
		Role:      job.Labels[jobset.ReplicatedJobNameKey],
		Index:     parseIndex(job.Labels[jobset.JobIndexKey]),
		Completed: job.Status.CompletedIndexes,
		Deleting:  job.DeletionTimestamp != nil,
	}
	summary.CreatesNoPods = summary.Deleting
	for _, c := range job.Status.Conditions {
		// Each of a Job's conditions is about its suspension or its end.
		summary.CreatesNoPods = summary.CreatesNoPods || c.Status == corev1.ConditionTrue
	}
	status := &job.Status
	uncounted := ptr.Deref(status.UncountedTerminatedPods, batchv1.UncountedTerminatedPods{})
	pods := int(status.Active+status.Succeeded+status.Failed+ptr.Deref(status.Terminating, 0)) + len(uncounted.Succeeded) + len(uncounted.Failed)
	if status.StartTime != nil && pods == 0 && !summary.CreatesNoPods {
		summary.NoPodsSince, summary.ResourceVersion = status.StartTime.Time, job.ResourceVersion
	}
	return summary
}
