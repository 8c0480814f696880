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

// Findings is what a reconcile has found out about one job so far. Packages get it by value, and only read it.
type Findings struct {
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
func (f Findings) HasLiveJobSet() bool {
	return f.Job.Status.Attempt.State == api.AttemptLive && f.JobSet != nil
}

// NeedsJobSet reports whether the job should run and has no live JobSet.
func (f Findings) NeedsJobSet() bool {
	return !ptr.Deref(f.Job.Spec.Suspend, false) && f.Job.Status.Outcome == nil && !f.HasLiveJobSet()
}

// MayBuild reports whether the job needs a JobSet, and nothing has blocked it so far.
func (f Findings) MayBuild() bool { return f.NeedsJobSet() && f.Blocked.Reason == "" }

// InvalidSpec is the reason to block a job whose plan has faults. It is zero if there are none.
func InvalidSpec(faults plan.Faults) explain.Why {
	if err := faults.Err(); err != nil {
		return explain.Why{Reason: explain.ReasonInvalidSpec, Message: err.Error()}
	}
	return explain.Why{}
}
