package kube

import (
	"time"

	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"
	jobset "sigs.k8s.io/jobset/api/jobset/v1alpha2"

	"github.com/trainyard-dev/trainyard/internal/explain"
	"github.com/trainyard-dev/trainyard/internal/observed"
	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
	"github.com/trainyard-dev/trainyard/pkg/plan"
)

// Snapshot is what a reconcile has found out about one job so far. Packages get it by value, and only read it.
type Snapshot struct {
	Key client.ObjectKey
	// Job is a copy, with the policies of its live attempt. Its status is the one from before the decision.
	Job  *api.TrainJob
	Plan *plan.Plan
	// JobSet is the job's own, or nil. It belongs to the cache.
	JobSet   *jobset.JobSet
	Observed observed.Snapshot
	// Blocked is the first reason that was found why no attempt can be built.
	Blocked explain.Why
	Now     time.Time
}

// HasLiveJobSet reports whether the attempt is Live and its JobSet exists.
func (s Snapshot) HasLiveJobSet() bool {
	return s.Job.Status.Attempt.State == api.AttemptLive && s.JobSet != nil
}

// NeedsJobSet reports whether the job should run and has no live JobSet.
func (s Snapshot) NeedsJobSet() bool {
	return !ptr.Deref(s.Job.Spec.Suspend, false) && s.Job.Status.Outcome == nil && !s.HasLiveJobSet()
}

// MayBuild reports whether the job needs a JobSet, and nothing has blocked it so far.
func (s Snapshot) MayBuild() bool { return s.NeedsJobSet() && s.Blocked.Reason == "" }

// InvalidSpec is the reason to block a job whose plan has faults. It is zero if there are none.
func InvalidSpec(faults plan.Faults) explain.Why {
	if err := faults.Err(); err != nil {
		return explain.Why{Reason: explain.ReasonInvalidSpec, Message: err.Error()}
	}
	return explain.Why{}
}

// CountMayRun counts the pods that run containers, or still could.
func CountMayRun(pods []*observed.Pod) (count int) {
	for _, pod := range pods {
		if pod.MayRun {
			count++
		}
	}
	return count
}
