// Package controller connects the pure parts of Trainyard to a cluster. It reads, lets the chain and
// the lifecycle decide, writes the decision down, and carries it out.
package controller

import (
	"context"
	"slices"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	jobset "sigs.k8s.io/jobset/api/jobset/v1alpha2"

	"github.com/trainyard-dev/trainyard/internal/decision"
	"github.com/trainyard-dev/trainyard/internal/explain"
	"github.com/trainyard-dev/trainyard/internal/jobspec"
	"github.com/trainyard-dev/trainyard/internal/queue"
	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
	"github.com/trainyard-dev/trainyard/pkg/lifecycle"
	"github.com/trainyard-dev/trainyard/pkg/plan"
)

// pass is one reconcile of one job. Each step fills in what the later ones need.
type pass struct {
	key client.ObjectKey
	// job is a copy, with the policies of its live attempt. Its status is the stored one until the decision has been written.
	job *api.TrainJob
	// stored is the status as it was read, before the pin was entered in it.
	stored api.TrainJobStatus
	memo   *memo

	input    decision.Input
	decision decision.Result
	// jobSet is the job's own, or nil. It belongs to the cache.
	jobSet *jobset.JobSet
	// queue is nil for a job that is in no queue.
	queue *queue.State
	// queueUnknown means that Kueue could not be asked whether the job may run outside a queue.
	queueUnknown bool
	// claims are the job's workspace and the claims of its volumeClaimPolicies.
	claims []observedClaim
	// unlockFolder ends the job's turn at a shared claim's folder.
	unlockFolder func()

	recheckAfter time.Duration
}

func (p *pass) recheck(after time.Duration) {
	p.recheckAfter = lifecycle.Sooner(p.recheckAfter, after)
}

// Reconcile implements reconcile.Reconciler.
func (r *reconciler) Reconcile(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
	p := &pass{key: request.NamespacedName, job: &api.TrainJob{}, unlockFolder: func() {}}
	defer func() { p.unlockFolder() }()
	p.input.Now, p.input.Nodes = r.clock.Now(), r.options.Nodes
	if err := r.cache.Get(ctx, p.key, p.job); client.IgnoreNotFound(err) != nil {
		return reconcile.Result{}, err
	}
	steps := []func(context.Context, *pass) error{r.releaseClaims, r.cleanUp}
	if p.job.UID != "" && p.job.DeletionTimestamp == nil && jobspec.Managed(p.job) {
		p.memo, p.stored = r.memos.of(p.job), p.job.Status
		// Acting on the status from before its own last write could undo that write's work.
		if p.job.ResourceVersion == p.memo.supersededVersion {
			return reconcile.Result{}, nil
		}
		steps = []func(context.Context, *pass) error{
			r.releaseClaims,
			r.resolve,
			r.observe,
			r.observeEvictions,
			r.diagnose,
			r.check,
			r.checkOrphans,
			r.observeClaims,
			r.observeDownloads,
			r.readQueue,
			r.size,
			r.decide,
			r.recordClaims,
			r.writeStatus,
			r.act,
		}
	}
	for _, step := range steps {
		if err := step(ctx, p); err != nil {
			return r.retry(request, err)
		}
	}
	r.staleBackoff.Forget(request)
	return reconcile.Result{RequeueAfter: p.recheckAfter}, nil
}

// check finds out whether an attempt could be built. That is only of interest when one is about to be.
func (r *reconciler) check(_ context.Context, p *pass) error {
	if p.input.Blocked.Reason == "" && p.mayBuild() {
		p.block(r.options.Chain.Check(p.input.Plan))
	}
	return nil
}

func (p *pass) mayBuild() bool {
	suspended := p.job.Spec.Suspend != nil && *p.job.Spec.Suspend
	running := p.job.Status.Attempt.State == api.AttemptLive && p.jobSet != nil
	return !suspended && !running && p.job.Status.Outcome == nil
}

func (p *pass) block(faults plan.Faults) {
	if err := faults.Err(); err != nil {
		p.input.Blocked = explain.Why{Reason: explain.ReasonInvalidSpec, Message: err.Error()}
	}
}

func (r *reconciler) decide(ctx context.Context, p *pass) error {
	p.input.Chain = r.options.Chain
	if p.queue != nil {
		p.input.Queue = p.queue.Read()
	}
	p.decision = decision.Decide(p.input)
	p.decision.CreateJobSet = p.decision.CreateJobSet && !p.queueUnknown
	p.recheck(p.decision.RequeueAfter)

	if p.job.Status.Attempt.State == api.AttemptLive && p.jobSet != nil && p.answersFault() {
		if err := r.confirmJobSet(ctx, p); err != nil {
			return err
		}
	}
	return r.confirmPods(ctx, p)
}

// answersFault reports whether the decision counts a restart, or gives a pod up.
func (p *pass) answersFault() bool {
	before, after := &p.job.Status, &p.decision.Status
	return after.Restarts > before.Restarts ||
		!slices.EqualFunc(before.Roles, after.Roles, func(a, b api.RoleStatus) bool { return a.Ledger.Failed == b.Ledger.Failed })
}
