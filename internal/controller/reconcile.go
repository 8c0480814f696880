// Package controller connects the pure parts of Trainyard to a cluster. It reads, lets the chain and package decision decide,
// writes the decision down, and carries it out. This package holds the order of the steps, and those below it do the I/O.
package controller

import (
	"context"
	"errors"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/trainyard-dev/trainyard/internal/controller/actions"
	"github.com/trainyard-dev/trainyard/internal/controller/attempt"
	"github.com/trainyard-dev/trainyard/internal/controller/claims"
	"github.com/trainyard-dev/trainyard/internal/controller/diagnosis"
	"github.com/trainyard-dev/trainyard/internal/controller/failurelogs"
	"github.com/trainyard-dev/trainyard/internal/controller/guards"
	"github.com/trainyard-dev/trainyard/internal/controller/kube"
	"github.com/trainyard-dev/trainyard/internal/controller/pods"
	"github.com/trainyard-dev/trainyard/internal/controller/queueing"
	"github.com/trainyard-dev/trainyard/internal/controller/status"
	"github.com/trainyard-dev/trainyard/internal/decision"
	"github.com/trainyard-dev/trainyard/internal/explain"
	"github.com/trainyard-dev/trainyard/internal/queue"
	"github.com/trainyard-dev/trainyard/internal/workspace"
	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
	"github.com/trainyard-dev/trainyard/pkg/lifecycle"
	"github.com/trainyard-dev/trainyard/pkg/plan"
)

// Reconcile implements reconcile.Reconciler.
func (c *reconciler) Reconcile(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
	job := &api.TrainJob{ObjectMeta: metav1.ObjectMeta{Namespace: request.Namespace, Name: request.Name}}
	if err := c.cluster.Cache.Get(ctx, request.NamespacedName, job); client.IgnoreNotFound(err) != nil {
		return reconcile.Result{}, err
	}
	r := &run{reconciler: c, Findings: kube.Findings{Key: request.NamespacedName, Job: job, Now: time.Now()}, stored: job.Status}
	if job.UID == "" || job.DeletionTimestamp != nil || !job.IsManaged() && !job.UsesMultiKueue() {
		return r.do(ctx, r.finalizeClaims, r.cleanUp)
	}
	r.memory = c.memoryOf(job)
	// Acting on the status from before the last write could undo that write's work.
	if r.memory.status.Supersedes(job) {
		return reconcile.Result{}, nil
	}
	if job.UsesMultiKueue() {
		return r.reconcileOnManager(ctx)
	}
	return r.do(ctx,
		r.finalizeClaims, // Writes, for a deleted job that had this name.
		r.pinRuntime,     // Writes a ControllerRevision.
		r.observe,
		r.plan,
		r.adoptJobSet, // Writes an owner reference, and then starts over.
		r.checkBuildable,
		r.lockAndObserveClaims,
		r.deleteUnusableClaims, // Writes.
		r.dropUntrustedDownloads,
		r.advanceRefusalPenalty,
		r.observeQueue,
		r.size,
		r.decide,
		r.confirm,
		r.recordClaims, // Writes to the claims and the job's finalizer, and adds the claims to the decided status.
		r.deferToManager,
		r.writeStatus,
		r.fetchFailureLogs,
		r.act,
	)
}

// run is one reconcile of one job. Its steps hand each package what that needs, and keep what it returns.
type run struct {
	*reconciler
	kube.Findings
	memory *memory
	// stored is the status as it was read, before pinRuntime and dropUntrustedDownloads amended the copy in Job.
	stored api.TrainJobStatus

	runtime   *plan.Runtime
	jobClaims []workspace.Claim
	standing  queueing.Standing
	// input gathers what the decision needs beyond the Findings.
	input   decision.Input
	decided decision.Result

	unlockFolder func()
	requeueAfter time.Duration
}

// do runs the steps until one fails.
func (r *run) do(ctx context.Context, steps ...func(context.Context) error) (reconcile.Result, error) {
	r.unlockFolder = func() {}
	defer func() { r.unlockFolder() }()
	for _, step := range steps {
		if err := step(ctx); onlyCacheLag(err) {
			return reconcile.Result{RequeueAfter: r.staleBackoff.When(r.Key)}, nil
		} else if err != nil {
			return reconcile.Result{}, err
		}
	}
	r.staleBackoff.Forget(r.Key)
	return reconcile.Result{RequeueAfter: r.requeueAfter}, nil
}

// requeue asks for another reconcile after at most this long. Zero asks for none.
func (r *run) requeue(after time.Duration) { r.requeueAfter = lifecycle.Sooner(r.requeueAfter, after) }

// onlyCacheLag reports whether an error, and every error that is joined in it, comes from a cache that is behind.
// Such an error is not worth logging.
func onlyCacheLag(err error) bool {
	if joined, ok := err.(interface{ Unwrap() []error }); ok {
		return !slices.ContainsFunc(joined.Unwrap(), func(part error) bool { return !onlyCacheLag(part) })
	}
	if wrapped := errors.Unwrap(err); wrapped != nil {
		return onlyCacheLag(wrapped)
	}
	return errors.Is(err, kube.ErrStale) || apierrors.IsConflict(err)
}

// memory is what one reconcile leaves for the next of the same job. It is lost when the controller stops. Only one worker
// has a job at a time, so it needs no lock.
type memory struct {
	uid types.UID
	// refusal is why the JobSet or the Workload could not be created.
	refusal explain.Why
	// unsentEdits are those that an event has last told of, for a job that a worker cluster has.
	unsentEdits      []string
	penalty          queue.RefusalPenalty
	storageEvictions pods.Evictions
	expectations     actions.Expectations
	reminders        actions.Reminders
	claims           claims.Memory
	companions       attempt.Memory
	diagnosis        diagnosis.Memory
	guards           guards.Memory
	logs             failurelogs.Memory
	status           status.Memory
}

func (c *reconciler) memoryOf(job *api.TrainJob) *memory {
	key := client.ObjectKeyFromObject(job)
	if known, found := c.memories.Load(key); found && known.(*memory).uid == job.UID {
		return known.(*memory)
	}
	fresh := &memory{uid: job.UID}
	// What the last controller found stands until this one knows better, so that a restart writes nothing.
	if job.Status.Reason == explain.ReasonRefused || job.Status.Reason == queueing.ReasonWorkloadRefused {
		fresh.refusal = explain.Why{Reason: job.Status.Reason, Message: job.Status.Message}
	}
	c.memories.Store(key, fresh)
	return fresh
}
