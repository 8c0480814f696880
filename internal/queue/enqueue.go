package queue

import (
	"cmp"
	"time"

	"github.com/samber/lo"
	schedulingv1 "k8s.io/api/scheduling/v1"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"github.com/trainyard-dev/trainyard/internal/explain"
	"github.com/trainyard-dev/trainyard/internal/observed"
	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
	"github.com/trainyard-dev/trainyard/pkg/plan"
)

// IsQueued reports whether a job is known to be in a queue. The LocalQueue "default" may take one that is not.
func IsQueued(job *api.TrainJob) bool { return LocalQueueOf(job) != "" }

// LocalQueueOf returns the name of the job's LocalQueue. Once in a queue, a job leaves it only for another, and only
// while it holds no quota for pods.
func LocalQueueOf(job *api.TrainJob) string {
	status, label := &job.Status, job.Labels[plan.QueueLabel]
	switch {
	case job.UsesMultiKueue() || job.PrebuiltWorkload() != "":
		// Such a job can't run outside a queue.
		return cmp.Or(label, status.Queue, DefaultQueue)
	case status.Outcome != nil:
		return status.Queue
	case status.Attempt.MayHavePods():
		return cmp.Or(status.Queue, label)
	}
	return cmp.Or(label, status.Queue)
}

// ChoosePriority follows Kueue: the job's WorkloadPriorityClass, else its pods' PriorityClass, else the default one.
// labelled is the class that the job's label names, or empty. If a named class doesn't exist, it says so.
func ChoosePriority(p *plan.Plan, labelled *kueue.WorkloadPriorityClass, classes []schedulingv1.PriorityClass) (Priority, explain.Why) {
	kind, name := "WorkloadPriorityClass", p.Job.Labels[PriorityLabel]
	if labelled.Name != "" {
		return Priority{Class: kueue.NewWorkloadPriorityClassRef(name), Value: labelled.Value}, explain.Why{}
	}
	if name == "" {
		kind, name = "PriorityClass", PodPriorityClass(p)
		if class, found := lo.Find(classes, func(c schedulingv1.PriorityClass) bool { return c.Name == name || name == "" && c.GlobalDefault }); found {
			return Priority{Class: kueue.NewPodPriorityClassRef(class.Name), Value: class.Value}, explain.Why{}
		}
	}
	if name == "" {
		return Priority{}, explain.Why{}
	}
	return Priority{}, explain.Because("PriorityClassNotFound", "%s %q doesn't exist; create it, or name another", kind, name)
}

// NodesInUse is how many nodes have pods, or could get them with no further word from Trainyard.
func NodesInUse(p *plan.Plan, status *api.TrainJobStatus, seen observed.Snapshot) int32 {
	if p.Sized == nil || !status.Attempt.MayHavePods() {
		return 0
	}
	pods := int32(lo.CountBy(seen.Pods, func(pod *observed.Pod) bool { return pod.Role == p.Sized.Name && pod.MayRun }))
	if seen.JobSet != nil {
		pods = max(pods, seen.JobSet.Pods[p.Sized.Name])
	}
	return max(pods+p.OtherNodes(), status.DesiredNodes)
}

const (
	// refusalPatience outlasts a restart of JobSet's webhook, which should cost no job its place.
	refusalPatience          = time.Minute
	firstPenalty, maxPenalty = 15 * time.Second, 10 * time.Minute
)

// RefusalPenalty keeps a job whose JobSet is refused from holding quota that it can't use.
type RefusalPenalty struct {
	// refusedSince is when the attempt was first seen to be refused.
	refusedSince time.Time
	// The job stays out of its queue for length, which ends at until or with an edit of this generation.
	length     time.Duration
	until      time.Time
	generation int64
}

// Advance returns why, and for how much longer, the job is to be blocked, which stops its attempt and deletes its Workload.
// refusal is the reason why the last creation of its JobSet or Workload failed.
func (p *RefusalPenalty) Advance(job *api.TrainJob, hasJobSet bool, refusal explain.Why, now time.Time) (explain.Why, time.Duration) {
	switch {
	case hasJobSet || refusal.Reason != explain.ReasonRefused || p.generation != job.Generation:
		*p = RefusalPenalty{generation: job.Generation}
	case job.Status.Attempt.State != api.AttemptLive || now.Before(p.until):
		p.refusedSince = time.Time{}
	case p.refusedSince.IsZero():
		p.refusedSince = now
	case now.Sub(p.refusedSince) >= refusalPatience:
		p.length = min(max(2*p.length, firstPenalty), maxPenalty)
		p.until = now.Add(p.length)
	}
	if !now.Before(p.until) {
		return explain.Why{}, 0
	}
	// The Workload can't be deleted while Kueue's webhook is down, which may also be why the JobSet is refused.
	return explain.Because(refusal.Reason, "%s. It is to leave its queue for a while, and its quota is free once its Workload is gone", refusal.Message), p.until.Sub(now)
}
