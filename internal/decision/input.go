package decision

import (
	"slices"
	"time"

	"github.com/samber/lo"

	"github.com/trainyard-dev/trainyard/internal/explain"
	"github.com/trainyard-dev/trainyard/internal/observed"
	"github.com/trainyard-dev/trainyard/internal/policy"
	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
	"github.com/trainyard-dev/trainyard/pkg/framework"
	"github.com/trainyard-dev/trainyard/pkg/plan"
)

// Input is everything that a decision depends on.
type Input struct {
	// Plan holds the job, and with it the status before this decision. It and PoliciesEdited come from PlanAttempt.
	Plan           *plan.Plan
	PoliciesEdited bool
	// Chain answers the questions of policy.
	Chain framework.Chain
	// Blocked is why no attempt can be built. One that already has a JobSet goes on.
	Blocked explain.Why
	// Queue is nil for a job that is in no queue.
	Queue *Queue
	// QueueUnknown is why Kueue could not be asked whether the job may run outside a queue. No JobSet is created until it can.
	QueueUnknown explain.Why
	// Grant is the size that the planner or the queue allows an elastic job, or nil.
	Grant *policy.Grant
	// NoPlanner means that only a queue can grant a size.
	NoPlanner bool
	// JobSetResizes tells whether JobSet accepts a change of size.
	JobSetResizes bool
	Observed      observed.Snapshot
	LostNodes     LostNodePolicy
	Now           time.Time
}

// LostNodePolicy is how the platform team wants lost nodes treated.
type LostNodePolicy struct {
	// Grace is how long a node may be unreachable before it counts as lost.
	Grace time.Duration
	// ForceDelete removes a lost node's pods without the kubelet's confirmation that they have stopped.
	ForceDelete bool
}

// Queue is what Kueue says of the job.
type Queue struct {
	Name string
	// Admitted means that the job has quota and is not being evicted.
	Admitted bool
	// Outdated means that this quota would not cover a new attempt.
	Outdated bool
	// Overdrawn means that Kueue wants back quota which the job needs for its present size.
	Overdrawn   bool
	Deactivated bool
	// Why says why the job is not admitted, or where it is.
	Why explain.Why
}

// Result is the new status, and what to do once it is written.
type Result struct {
	Status api.TrainJobStatus
	Events []explain.Event
	Actions
	// UnsettledJobs wait for the Job controller to create or delete a pod. It has to be reminded of those that stay so.
	UnsettledJobs []*observed.Job
	Orders        Orders
	Assumptions   Assumptions
	// PodsReady is the condition of that name for the job's Workload.
	PodsReady bool
	// RequeueAfter is when time alone could change the decision. Zero is never.
	RequeueAfter time.Duration
	// PluginError is a panic or an invalid answer of a plugin, which the decision has gone on without.
	PluginError error
}

// Assumptions are what a step that can't be undone rests on, and a lagging cache could have got wrong. The controller
// confirms them with the API server before it writes the status.
type Assumptions struct {
	// NoPodRuns is for a new attempt, freed quota or a final phase.
	NoPodRuns bool
	// JobSetExists is for the failure of a pod. Had the pod gone with its JobSet, that would be one failure for all pods.
	JobSetExists bool
	// MissingPodsAreGone is for a failure whose only evidence is that the pod was not observed.
	MissingPodsAreGone bool
	// StillRunning are pods that are deleted only because they run. Had one finished, its log would be kept.
	StillRunning []*observed.Pod
}

func assumptions(v *view, podsAreMissing bool) Assumptions {
	before, after := &v.Plan.Job.Status, v.status
	attemptGoesOn := after.Attempt.MayHavePods() && after.Attempt.Number == before.Attempt.Number
	allPodsExited := after.Phase == api.PhaseSucceeded && len(v.roles) == len(after.Roles) && v.allPodsSucceeded()
	answersFailure := after.Restarts > before.Restarts ||
		!slices.EqualFunc(before.Roles, after.Roles, func(a, b api.RoleStatus) bool { return a.Ledger.Failed == b.Ledger.Failed })
	return Assumptions{
		NoPodRuns:          before.Attempt.MayHavePods() && !attemptGoesOn && !allPodsExited,
		StillRunning:       lo.Filter(v.Observed.Pods, func(pod *observed.Pod, _ int) bool { return stopIsOverdue(v, pod) || isSurplus(v, pod) }),
		JobSetExists:       answersFailure && before.Attempt.State == api.AttemptLive && v.Observed.JobSet != nil,
		MissingPodsAreGone: podsAreMissing && (answersFailure || after.Attempt.State != before.Attempt.State || v.anyRole(func(r *role) bool { return r.restart != nil })),
	}
}
