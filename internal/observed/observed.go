// Package observed reduces a job's JobSet, Jobs, pods and nodes to the facts that decisions need.
package observed

import (
	"slices"
	"strconv"
	"time"

	"github.com/samber/lo"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/ptr"
	jobset "sigs.k8s.io/jobset/api/jobset/v1alpha2"

	"github.com/trainyard-dev/trainyard/internal/explain"
	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
)

// Snapshot is what the cluster shows of one job. Its parts come from different informers, so any may lag behind
// the others. Pods are the first evidence of what happened. The JobSet and Jobs fill in only where no pod tells.
type Snapshot struct {
	// JobSet is nil if the job has none.
	JobSet *JobSet
	// Jobs and Pods are those of every attempt.
	Jobs []*Job
	Pods []*Pod
	// ReplacedJobs are Jobs that have been deleted, and created again under the same name.
	ReplacedJobs sets.Set[types.UID]
	// DownNodes holds the pods' nodes that are not Ready, by name.
	DownNodes map[string]DownNode
	// Leases holds those of the nodes whose agents are silent, as the API server has them now.
	Leases map[string]Lease
	// DeletedJobMayRun means that a deleted TrainJob of the same name still has pods that may run.
	DeletedJobMayRun bool
	// StartProblem is a reason that the pods' own statuses don't show for why they don't start, such as a full ResourceQuota.
	StartProblem explain.Why
	Agents       Agents
}

// JobSet is the summary of a JobSet.
type JobSet struct {
	Attempt int32
	// Pods is each role's number of pods.
	Pods map[string]int32
	// DependsOn is what each role waits for. A plugin may have added to the plan's, for this attempt.
	DependsOn           map[string][]jobset.DependsOn
	HasFailurePolicy    bool
	Suspended, Deleting bool
	Completed, Failed   bool
	// JobsSuspended is when JobSet had suspended all of its Jobs, or zero.
	JobsSuspended time.Time
	// Finished, Reason and Message tell when and why it completed or failed.
	Finished        time.Time
	Reason, Message string
	// Restarts counts those that JobSet made under its failurePolicy.
	Restarts int32
}

// JobSetOf summarizes a JobSet.
func JobSetOf(set *jobset.JobSet) *JobSet {
	summary := &JobSet{
		Attempt:          AttemptOf(set),
		Pods:             make(map[string]int32, len(set.Spec.ReplicatedJobs)),
		HasFailurePolicy: set.Spec.FailurePolicy != nil,
		Suspended:        ptr.Deref(set.Spec.Suspend, false),
		Deleting:         set.DeletionTimestamp != nil,
		Completed:        meta.IsStatusConditionTrue(set.Status.Conditions, string(jobset.JobSetCompleted)),
		Failed:           meta.IsStatusConditionTrue(set.Status.Conditions, string(jobset.JobSetFailed)),
		Restarts:         set.Status.Restarts,
	}
	for i := range set.Spec.ReplicatedJobs {
		role := &set.Spec.ReplicatedJobs[i]
		summary.Pods[role.Name] = BoundIndex(int64(role.Replicas) * int64(ptr.Deref(role.Template.Spec.Parallelism, 1)))
		if len(role.DependsOn) > 0 {
			summary.DependsOn = lo.Assign(summary.DependsOn, map[string][]jobset.DependsOn{role.Name: role.DependsOn})
		}
	}
	for _, c := range set.Status.Conditions {
		if summary.Completed && c.Type == string(jobset.JobSetCompleted) || summary.Failed && c.Type == string(jobset.JobSetFailed) {
			summary.Finished, summary.Reason, summary.Message = c.LastTransitionTime.Time, c.Reason, c.Message
		}
		if summary.Suspended && c.Type == string(jobset.JobSetSuspended) && c.Status == metav1.ConditionTrue {
			summary.JobsSuspended = c.LastTransitionTime.Time
		}
	}
	return summary
}

// Inactive reports whether the JobSet is suspended or has finished, and so runs no more Jobs.
func (s *JobSet) Inactive() bool { return s.Suspended || s.Completed || s.Failed }

// Job is the summary of a batch Job.
type Job struct {
	Name    string
	UID     types.UID
	Attempt int32
	Role    string
	// Index is the Job's place among its role's Jobs.
	Index int32
	// CompletedIndexes are the indexes that the Job controller will never run again, as ranges.
	CompletedIndexes string
	// CreatesNoPods means that the Job is suspended, has finished or is being deleted.
	CreatesNoPods bool
	// Finished means that it is Complete or Failed, and the Job controller does nothing more for it.
	Finished bool
	Deleting bool
	// InForegroundSince is the deletion time of a Job that stays until the garbage collector has seen its pods go; otherwise zero.
	InForegroundSince time.Time
	// NoPodsSince is the Job's start time while its status counts no pod of any kind; otherwise zero.
	NoPodsSince time.Time
	// ResourceVersion is set only together with NoPodsSince, so that other updates leave the summary equal.
	ResourceVersion string
}

// JobOf summarizes a batch Job.
func JobOf(job *batchv1.Job) *Job {
	status := &job.Status
	// Each of a Job's conditions is about its suspension or its end.
	hasCondition := slices.ContainsFunc(status.Conditions, func(c batchv1.JobCondition) bool { return c.Status == corev1.ConditionTrue })
	finished := slices.ContainsFunc(status.Conditions, func(c batchv1.JobCondition) bool {
		return c.Status == corev1.ConditionTrue && (c.Type == batchv1.JobComplete || c.Type == batchv1.JobFailed)
	})
	summary := &Job{
		Name:             job.Name,
		UID:              job.UID,
		Attempt:          AttemptOf(job),
		Role:             job.Labels[jobset.ReplicatedJobNameKey],
		Index:            parseIndex(job.Labels[jobset.JobIndexKey]),
		CompletedIndexes: status.CompletedIndexes,
		CreatesNoPods:    hasCondition || job.DeletionTimestamp != nil,
		Finished:         finished,
		Deleting:         job.DeletionTimestamp != nil,
	}
	if summary.Deleting && slices.Contains(job.Finalizers, metav1.FinalizerDeleteDependents) {
		summary.InForegroundSince = job.DeletionTimestamp.Time
	}
	uncounted := ptr.Deref(status.UncountedTerminatedPods, batchv1.UncountedTerminatedPods{})
	pods := int(status.Active+status.Succeeded+status.Failed+ptr.Deref(status.Terminating, 0)) + len(uncounted.Succeeded) + len(uncounted.Failed)
	if status.StartTime != nil && pods == 0 && !summary.CreatesNoPods {
		summary.NoPodsSince, summary.ResourceVersion = status.StartTime.Time, job.ResourceVersion
	}
	return summary
}

// AttemptOf returns the number of the attempt that an object belongs to, or 0.
func AttemptOf(object metav1.Object) int32 { return parseCount(object.GetLabels()[api.AttemptLabel]) }

func parseCount(text string) int32 {
	count, err := strconv.ParseUint(text, 10, 31)
	if err != nil {
		return 0
	}
	return int32(count)
}

func parseIndex(text string) int32 { return BoundIndex(int64(parseCount(text))) }

// BoundIndex keeps an index, or a product of indexes and sizes, within Kubernetes' limit on the pods of an indexed Job.
// A tenant can write any number into a pod's labels and annotations, and the limit is beyond the size of every role.
func BoundIndex(index int64) int32 { return int32(min(max(index, 0), 100000)) }
