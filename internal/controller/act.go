package controller

import (
	"cmp"
	"context"
	"errors"

	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/trainyard-dev/trainyard/internal/controller/actions"
	"github.com/trainyard-dev/trainyard/internal/controller/attempt"
	"github.com/trainyard-dev/trainyard/internal/controller/guards"
	"github.com/trainyard-dev/trainyard/internal/controller/kube"
	"github.com/trainyard-dev/trainyard/internal/decision"
	"github.com/trainyard-dev/trainyard/internal/explain"
	"github.com/trainyard-dev/trainyard/internal/observed"
	"github.com/trainyard-dev/trainyard/internal/queue"
	"github.com/trainyard-dev/trainyard/internal/workspace"
	"github.com/trainyard-dev/trainyard/pkg/framework"
)

// act carries out a decision that has been written. A failure of one part doesn't hold up the rest.
func (r *run) act(ctx context.Context) error {
	executor, decided, workloads := r.executor(), &r.decided, r.workloadChanges()
	// A write of the status proves that the decision started from the newest one. Without a write, a read has to.
	if wroteStatus := r.memory.status.Supersedes(r.Job); !wroteStatus && (decided.Any() || workloads.Any() || decided.Orders.EndsPods()) {
		if err := guards.ConfirmJob(ctx, r.cluster, r.Job); err != nil {
			return err
		}
	}
	r.agents.Tell(r.Key, decided.Orders)
	if decided.Status.Phase.Final() {
		r.agents.Forget(r.Key)
	}
	errs := []error{
		executor.Apply(ctx, decided.Actions, &r.memory.expectations),
		r.syncCompanions(ctx),
		r.writeWorkloads(ctx, workloads),
		r.removeLeftovers(ctx, r.Job.UID),
		r.collectEarlierJob(ctx),
		guards.DeleteLeftoverServices(ctx, r.cluster, r.Findings, &decided.Status, &r.memory.guards),
		executor.DeleteStuckJobs(ctx, decided.Actions, func(job *observed.Job) (bool, error) {
			return guards.ConfirmStuck(ctx, r.cluster, r.diagnoser, r.Key.Namespace, job.UID)
		}),
		r.remindJobController(ctx),
		r.wakeCoscheduling(ctx),
	}
	switch {
	case decided.CreateJobSet:
		errs = append(errs, r.createAttempt(ctx))
	case decided.ResizeJobSet:
		errs = append(errs, executor.Resize(ctx, r.Plan.Sized.Name, r.Plan.SizedPods(decided.Status.DesiredNodes)))
	case decided.DeleteTrainJob:
		errs = append(errs, executor.DeleteTrainJob(ctx))
	}
	return errors.Join(append(errs, r.logs.Store(ctx, r.Job, &r.stored, &decided.Status, &r.memory.logs))...)
}

func (r *run) executor() actions.Executor {
	return actions.Executor{Writer: r.cluster.Writer, Pods: r.cluster.Children, Recorder: r.cluster.Recorder, Job: r.Job, JobSet: r.JobSet}
}

func (r *run) collectEarlierJob(ctx context.Context) error {
	_, pods := r.pods.List(r.Key, r.Job.UID)
	return guards.CollectEarlierJob(ctx, r.cluster, r.Findings, pods)
}

func (r *run) remindJobController(ctx context.Context) error {
	wait, err := r.executor().Remind(ctx, r.decided.UnsettledJobs, &r.memory.reminders, r.Now)
	r.requeue(wait)
	return err
}

func (r *run) wakeCoscheduling(ctx context.Context) error {
	wait, err := r.creator().WakeCoscheduling(ctx, r.Findings, r.options.Chain.Watches(r.Plan), &r.coscheduling, &r.memory.companions)
	r.requeue(wait)
	return err
}

func (r *run) creator() attempt.Creator {
	wasRefused := r.memory.refusal.Reason == explain.ReasonRefused
	return attempt.Creator{Cluster: r.cluster, Job: r.Job, Attempt: r.decided.Status.Attempt.Number, WasRefused: wasRefused}
}

func (r *run) syncCompanions(ctx context.Context) error {
	if r.decided.Status.Attempt.Number == 0 {
		return nil
	}
	return r.creator().SyncCompanions(ctx, r.Findings, r.options.Chain.Watches(r.Plan), r.decided.DeleteCompanions, &r.memory.companions, r.build)
}

// workloadChanges returns what brings the job's Workloads in line with the decided status.
func (r *run) workloadChanges() queue.Changes {
	if r.standing.State == nil {
		return queue.Changes{}
	}
	status := &r.decided.Status
	return r.standing.State.Changes(queue.Usage{Status: status, PodsReady: r.decided.PodsReady, Nodes: queue.NodesInUse(r.Plan, status, r.Observed)})
}

func (r *run) writeWorkloads(ctx context.Context, changes queue.Changes) error {
	r.requeue(changes.RecheckAfter)
	unconfirmed := r.queues.ConfirmLenders(ctx, r.standing.State, changes.Create)
	if unconfirmed != nil {
		changes.Create = nil
	}
	refusal, err := r.queues.Write(ctx, changes)
	r.memory.refusal = cmp.Or(refusal, r.memory.refusal)
	return errors.Join(unconfirmed, err)
}

// createAttempt creates the attempt's objects. If that fails, the next reconcile reports why, and tries again.
func (r *run) createAttempt(ctx context.Context) error {
	err := r.createObjects(ctx)
	if err == nil {
		r.memory.guards.CreatedAttempt, r.memory.refusal = r.decided.Status.Attempt.Number, explain.Why{}
	} else if !errors.Is(err, kube.ErrStale) {
		r.memory.refusal = explain.Why{Reason: explain.ReasonRefused, Message: err.Error()}
	}
	return err
}

func (r *run) createObjects(ctx context.Context) error {
	objects, err := r.build(ctx)
	if err != nil {
		return err
	}
	if err := r.creator().Check(ctx, objects, r.standing.State != nil, len(r.jobClaims) > 0); err != nil {
		return err
	}
	r.memory.companions = attempt.MemoryOf(objects.Companions)
	otherCompanions, err := r.claims.Take(ctx, r.Job, r.jobClaims, objects.Companions)
	if err != nil {
		return err
	}
	return r.creator().Create(ctx, objects.JobSet, otherCompanions)
}

func (r *run) build(ctx context.Context) (objects *framework.Objects, err error) {
	next := r.Plan.AttemptOf(&r.decided.Status)
	next.Workspace = workspace.State(r.jobClaims)
	if next.AgentEndpoint, err = r.agents.Endpoint(ctx); err != nil {
		return nil, err
	}
	if r.standing.State != nil {
		if next.Admission, err = r.queues.ConfirmAdmission(ctx, r.standing.State, &r.decided); err != nil {
			return nil, err
		}
	}
	objects, faults := r.options.Chain.Build(r.Plan, next)
	return objects, faults.Err()
}

// cleanUp is for a job that is deleted, or that another controller manages.
func (r *run) cleanUp(ctx context.Context) error {
	r.memories.Delete(r.Key)
	r.planner.Untrack(r.Key)
	r.agents.Forget(r.Key)
	_, pods := r.pods.List(r.Key, "")
	return errors.Join(guards.CollectDeletedJob(ctx, r.cluster, r.Findings, pods), r.removeLeftovers(ctx, ""))
}

// removeLeftovers finishes what the garbage collector can't. It removes leftover finalizers from pods. For every job of
// this name but the current one, it deletes the pods on lost nodes, and gives back the quota once no pod may run.
func (r *run) removeLeftovers(ctx context.Context, current types.UID) error {
	own, leftovers := r.pods.List(r.Key, current)
	r.pods.DropGone(r.Key, leftovers)
	down, err := r.nodes.Down(ctx, leftovers)
	if err != nil {
		return err
	}
	errs := []error{r.removeLeftoverFinalizers(ctx, own), r.removeLeftoverFinalizers(ctx, leftovers)}
	lost, wait := decision.LostPodsOfDeletedJobs(leftovers, down, r.options.LostNodes, r.Now)
	r.requeue(wait)
	for _, action := range lost {
		errs = append(errs, r.executor().ForceDelete(ctx, action))
	}
	if !observed.AnyMayRun(leftovers) {
		errs = append(errs, r.queues.ReleaseDeletedJobs(ctx, r.Key, current))
	}
	return errors.Join(errs...)
}

func (r *run) removeLeftoverFinalizers(ctx context.Context, pods []*observed.Pod) error {
	overdue, wait, err := guards.LeftoverFinalizers(ctx, r.cluster, r.Findings, pods)
	r.requeue(wait)
	for _, pod := range overdue {
		if err := r.executor().RemoveFinalizer(ctx, decision.PodAction{Pod: pod, Why: "its Job is long gone"}); client.IgnoreNotFound(err) != nil {
			return err
		}
	}
	return err
}
