package controller

import (
	"cmp"
	"context"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/trainyard-dev/trainyard/internal/controller/claims"
	"github.com/trainyard-dev/trainyard/internal/controller/guards"
	"github.com/trainyard-dev/trainyard/internal/controller/kube"
	"github.com/trainyard-dev/trainyard/internal/controller/queueing"
	"github.com/trainyard-dev/trainyard/internal/decision"
	"github.com/trainyard-dev/trainyard/internal/explain"
	"github.com/trainyard-dev/trainyard/internal/observed"
	"github.com/trainyard-dev/trainyard/internal/pin"
	"github.com/trainyard-dev/trainyard/internal/workspace"
	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
	"github.com/trainyard-dev/trainyard/pkg/plan"
)

// block keeps the first reason why no attempt can be built. A zero Why blocks nothing.
func (r *run) block(why explain.Why, requeueAfter time.Duration) {
	if r.Blocked.Reason == "" && why.Reason != "" {
		r.Blocked = why
		r.requeue(requeueAfter)
	}
}

func (r *run) finalizeClaims(ctx context.Context) error { return r.claims.Finalize(ctx, r.Job) }

// pinRuntime finds the job's runtime, and enters a new pin in the status that the decision starts from.
func (r *run) pinRuntime(ctx context.Context) error {
	r.block(kube.InvalidSpec(pin.CheckRuntimeRef(r.Job)), 0)
	if r.Blocked.Reason != "" {
		return nil
	}
	runtime, newRevision, err := r.runtimes.Pin(ctx, r.Job)
	switch {
	case apierrors.IsForbidden(err) && !r.Job.Status.Attempt.MayHavePods():
		r.block(explain.Why{Reason: explain.ReasonRefused, Message: "The runtime can't be pinned: " + err.Error()}, kube.MaxRetryDelay)
		return nil
	case err != nil:
		return err
	case runtime == nil:
		r.block(explain.Why{Reason: explain.ReasonRuntimeNotFound, Message: pin.Missing(r.Job)}, 0)
	case newRevision != "":
		r.Job.Status.RuntimeRevision, r.Job.Status.ObservedRepin = newRevision, r.Job.Annotations[api.RepinAnnotation]
	}
	r.runtime = runtime
	return nil
}

// observe gathers the job's pods, nodes, agents' reports, Jobs and JobSet. Whatever belongs to another UID is left out.
func (r *run) observe(ctx context.Context) (err error) {
	seen := &r.Observed
	own, leftovers := r.pods.List(r.Key, r.Job.UID)
	seen.Pods, seen.DeletedJobMayRun = own, observed.AnyMayRun(leftovers)
	if seen.DownNodes, err = r.nodes.Down(ctx, seen.Pods); err != nil {
		return err
	}
	if seen.Agents, err = r.agents.Observe(ctx, r.Key, r.Job.UID, seen.Pods, r.Now); err != nil {
		return err
	}
	leases, retry := r.nodes.Leases(ctx, seen.Pods, seen.Agents)
	seen.Leases = leases
	r.requeue(retry)
	jobs, err := r.cluster.CachedJobs(ctx, r.Key)
	if err != nil {
		return err
	}
	for i := range jobs {
		if job := &jobs[i]; job.Labels[api.JobUIDLabel] == string(r.Job.UID) && kube.MadeForJob(job, "JobSet") {
			seen.Jobs = append(seen.Jobs, observed.JobOf(job))
		}
	}
	if seen.ReplacedJobs, err = guards.ReplacedJobs(ctx, r.cluster, r.Findings); err != nil {
		return err
	}
	if r.JobSet, err = guards.ReadJobSet(ctx, r.cluster, r.Findings, &r.memory.guards); err != nil {
		return err
	}
	if r.JobSet != nil {
		seen.JobSet = observed.JobSetOf(r.JobSet)
	}
	if err := r.memory.storageEvictions.Mark(ctx, r.cluster.APIReader, r.Job, seen.Pods); err != nil {
		return err
	}
	problem, wait := r.diagnoser.StartProblem(ctx, r.Findings, &r.memory.diagnosis)
	if r.JobSet == nil && r.memory.refusal.Reason == explain.ReasonRefused {
		problem = r.memory.refusal
	}
	seen.StartProblem = problem
	r.requeue(wait)
	return nil
}

// plan merges job and runtime. With no runtime the plan is empty, so that the job can still be suspended, stopped and timed out.
func (r *run) plan(context.Context) error {
	runtime := cmp.Or(r.runtime, &plan.Runtime{Name: r.Job.Spec.RuntimeRef.Name})
	r.Plan, r.input.PoliciesEdited = decision.PlanAttempt(r.options.Chain, r.Job, runtime, r.Observed.JobSet)
	r.block(kube.InvalidSpec(r.Plan.Faults), 0)
	return nil
}

func (r *run) adoptJobSet(ctx context.Context) error {
	return guards.AdoptJobSet(ctx, r.cluster, r.Findings)
}

// checkBuildable blocks a job that is about to get an attempt, if the chain refuses it or orphans are in its way.
func (r *run) checkBuildable(ctx context.Context) error {
	if r.MayBuild() {
		r.block(kube.InvalidSpec(r.options.Chain.Check(r.Plan)), 0)
	}
	if !r.MayBuild() || r.JobSet != nil {
		return nil
	}
	why, err := guards.CheckOrphans(ctx, r.cluster, r.Job)
	// The events of a pod with no owner enqueue no job.
	r.block(why, kube.MaxRetryDelay/5)
	return err
}

// lockAndObserveClaims makes jobs that start in one folder of a shared claim take turns. The lock lasts until the reconcile ends.
func (r *run) lockAndObserveClaims(ctx context.Context) (err error) {
	r.unlockFolder = r.claims.LockFolder(r.Findings)
	r.jobClaims, err = r.claims.Read(ctx, r.Findings, r.memory.claims)
	r.block(claims.Blocked(r.Findings, r.jobClaims))
	return err
}

func (r *run) deleteUnusableClaims(ctx context.Context) error {
	return r.claims.DeleteUnusable(ctx, r.jobClaims)
}

// dropUntrustedDownloads amends the status that the decision starts from, so that an attempt downloads them again.
func (r *run) dropUntrustedDownloads(ctx context.Context) (err error) {
	r.Job.Status.FinishedInitializers, err = r.claims.TrustedDownloads(ctx, r.Findings, r.jobClaims)
	return err
}

// advanceRefusalPenalty blocks a queued job for a while if its JobSet keeps being refused, so that it gives its quota back.
func (r *run) advanceRefusalPenalty(context.Context) error {
	if r.Job.Status.Queue != "" {
		r.block(r.memory.penalty.Advance(r.Job, r.JobSet != nil, r.memory.refusal, r.Now))
	}
	return nil
}

// observeQueue reads the job's Workloads. For a job that names no queue it makes dry runs, to learn whether Kueue requires one.
func (r *run) observeQueue(ctx context.Context) (err error) {
	r.standing, err = r.queues.Read(ctx, r.Findings, r.memory.refusal)
	if state := r.standing.State; state != nil && state.Base != nil && r.memory.refusal.Reason == queueing.ReasonWorkloadRefused {
		r.memory.refusal = explain.Why{}
	}
	r.requeue(r.standing.RequeueAfter)
	r.block(r.standing.Blocked, 0)
	return err
}

func (r *run) decide(ctx context.Context) error {
	in := r.input
	in.Plan, in.Blocked, in.Observed, in.Now, in.LostNodes = r.Plan, r.Blocked, r.Observed, r.Now, r.options.LostNodes
	in.Chain, in.Queue, in.QueueUnknown = r.options.Chain, r.standing.Required, r.standing.Unknown
	if r.standing.State != nil {
		in.Queue = r.standing.State.Summary()
	}
	r.decided = decision.Decide(in)
	r.requeue(r.decided.RequeueAfter)
	if err := r.decided.PluginError; err != nil {
		log.FromContext(ctx).Error(err, "Deciding without a plugin's answer")
	}
	return nil
}

// confirm ends the reconcile if the API server contradicts what the decision has assumed.
func (r *run) confirm(ctx context.Context) error {
	return guards.Confirm(ctx, r.cluster, r.Findings, r.decided.Assumptions)
}

// recordClaims brings the claims and the decided status in line with each other. It comes before the status is
// written, so that a claim knows of its job's success before anyone can see that and delete the job.
func (r *run) recordClaims(ctx context.Context) error {
	// With a TTL of 0, no later reconcile could add the finalizer for a claim that holds only downloads.
	r.Job.Status.Output = r.decided.Status.Output
	if err := r.claims.SyncFinalizer(ctx, r.Job, r.Plan, r.jobClaims); err != nil {
		return err
	}
	listed, err := r.claims.Record(ctx, r.Job, r.jobClaims, &r.decided, &r.memory.claims)
	if err != nil || r.stored.Phase.Final() {
		return err
	}
	// A plan with faults may lack claims that the job has.
	if len(r.Plan.Faults) == 0 {
		r.decided.Status.Claims = listed
	}
	r.decided.Events = append(r.decided.Events, workspace.SetConditions(&r.decided.Status, r.Job, r.jobClaims, r.Now)...)
	return nil
}

func (r *run) writeStatus(ctx context.Context) error {
	postponed, err := r.status.Write(ctx, r.Findings, &r.stored, &r.decided, &r.memory.status)
	r.requeue(postponed)
	if err == nil && postponed == 0 {
		r.pods.DropGone(r.Key, r.Observed.Pods)
	}
	return err
}

func (r *run) fetchFailureLogs(ctx context.Context) error {
	r.logs.Fetch(ctx, r.Findings, &r.stored, &r.decided.Status, &r.memory.logs)
	return nil
}
