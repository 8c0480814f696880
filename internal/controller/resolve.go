package controller

import (
	"context"
	"fmt"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/trainyard-dev/trainyard/internal/decision"
	"github.com/trainyard-dev/trainyard/internal/explain"
	"github.com/trainyard-dev/trainyard/internal/jobspec"
	"github.com/trainyard-dev/trainyard/internal/pin"
	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
	"github.com/trainyard-dev/trainyard/pkg/plan"
)

// resolve finds the job's runtime, pinning it if need be, and makes the plan. With no runtime the plan
// is empty, so that the job can still be suspended, stopped and timed out.
func (r *reconciler) resolve(ctx context.Context, p *pass) error {
	runtime := &plan.Runtime{Name: p.job.Spec.RuntimeRef.Name}
	if p.block(jobspec.CheckRuntimeRef(p.job)); p.input.Blocked.Reason == "" {
		found, err := r.runtimeOf(ctx, p)
		switch {
		case apierrors.IsForbidden(err) && !p.job.Status.Attempt.MayHavePods():
			p.input.Blocked = explain.Why{Reason: explain.ReasonRefused, Message: "The runtime can't be pinned: " + err.Error()}
			p.recheck(maxRetryDelay)
		case err != nil:
			return err
		case found == nil:
			p.input.Blocked = explain.Why{Reason: explain.ReasonRuntimeNotFound, Message: pin.Missing(p.job)}
		default:
			runtime = found
		}
	}
	p.input.Plan, p.input.PoliciesEdited = decision.PlanAttempt(r.options.Chain, p.job, runtime, nil)
	if p.input.Blocked.Reason == "" {
		p.block(p.input.Plan.Faults)
	}
	return nil
}

func (r *reconciler) runtimeOf(ctx context.Context, p *pass) (*plan.Runtime, error) {
	status := &p.job.Status
	var pinned *plan.Runtime
	if status.RuntimeRevision != "" {
		var err error
		if pinned, err = r.loadRevision(ctx, p); err != nil {
			return nil, err
		}
	}
	// Between the attempts of a restart the job is not at rest, and its program must not change.
	restarting := status.Phase == api.PhaseRestarting || status.Phase == api.PhaseScaling
	repin := pin.Requested(p.job) && !restarting
	if pinned != nil && !repin || status.Phase.Final() {
		return pinned, nil
	}

	// Whoever asks for a repin has usually just edited the runtime.
	reader := client.Reader(r.cache)
	if repin {
		reader = r.live
	}
	object, err := pin.Current(ctx, reader, p.job, client.UnsafeDisableDeepCopy)
	if err != nil || object == nil {
		return pinned, err
	}
	current := plan.RuntimeOf(object)
	key := client.ObjectKey{Namespace: p.job.Namespace, Name: r.revisionName(object, current)}
	if err := r.ensureRevision(ctx, key, current); err != nil {
		return nil, err
	}
	status.RuntimeRevision, status.ObservedRepin = key.Name, p.job.Annotations[api.RepinAnnotation]
	return current, nil
}

// revisionName saves hashing a runtime again for each of its jobs.
func (r *reconciler) revisionName(object client.Object, runtime *plan.Runtime) string {
	type version struct {
		uid        types.UID
		generation int64
	}
	key := version{object.GetUID(), object.GetGeneration()}
	if name, known := r.runtimes.Get(key); known {
		return name.(string)
	}
	name := pin.Name(runtime)
	r.runtimes.Add(key, name)
	return name
}

// loadRevision returns the runtime that the job has pinned, or nil if that is lost. A revision that
// someone has deleted is brought back from memory.
func (r *reconciler) loadRevision(ctx context.Context, p *pass) (*plan.Runtime, error) {
	key := client.ObjectKey{Namespace: p.job.Namespace, Name: p.job.Status.RuntimeRevision}
	if known, ok := r.runtimes.Get(key); ok {
		runtime := known.(*plan.Runtime)
		// A namespace that is being deleted takes no new objects.
		if err := r.ensureRevision(ctx, key, runtime); err != nil && !apierrors.IsForbidden(err) {
			return nil, err
		}
		return runtime, nil
	}
	revision := &appsv1.ControllerRevision{}
	err := r.cache.Get(ctx, key, revision)
	if apierrors.IsNotFound(err) {
		err = r.live.Get(ctx, key, revision)
	}
	if err != nil {
		return nil, client.IgnoreNotFound(err)
	}
	runtime, err := pin.Decode(revision)
	if err == nil {
		r.runtimes.Add(key, runtime)
	}
	return runtime, err
}

func (r *reconciler) ensureRevision(ctx context.Context, key client.ObjectKey, runtime *plan.Runtime) error {
	err := r.cache.Get(ctx, key, &appsv1.ControllerRevision{}, client.UnsafeDisableDeepCopy)
	if !apierrors.IsNotFound(err) {
		return err
	}
	revision, err := pin.Encode(key, runtime)
	if err != nil {
		return err
	}
	if err := r.writer.Create(ctx, revision); client.IgnoreAlreadyExists(err) != nil {
		return fmt.Errorf("creating ControllerRevision %s: %w", key.Name, err)
	}
	return nil
}

// collectRevision deletes a revision that no job uses. Owner references would do that too, but one for
// each of thousands of jobs would not fit in the object.
func (r *reconciler) collectRevision(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
	revision := &appsv1.ControllerRevision{}
	if err := r.cache.Get(ctx, request.NamespacedName, revision); err != nil {
		return reconcile.Result{}, client.IgnoreNotFound(err)
	}
	var jobs api.TrainJobList
	err := r.cache.List(ctx, &jobs, client.InNamespace(request.Namespace), client.MatchingFields{revisionIndex: request.Name},
		client.Limit(1), client.UnsafeDisableDeepCopy)
	if err != nil || len(jobs.Items) > 0 {
		return reconcile.Result{}, err
	}
	// A revision is created just before the status that names it is written.
	runtime, err := pin.Decode(revision)
	if err != nil {
		return reconcile.Result{}, reconcile.TerminalError(err)
	}
	err = r.cache.List(ctx, &jobs, client.InNamespace(request.Namespace), client.MatchingFields{unpinnedIndex: runtime.Name}, client.UnsafeDisableDeepCopy)
	if err != nil {
		return reconcile.Result{}, err
	}
	if slices.ContainsFunc(jobs.Items, func(job api.TrainJob) bool { return jobspec.RuntimeKind(&job) == runtime.Kind }) {
		return reconcile.Result{RequeueAfter: maxRetryDelay}, nil
	}
	return reconcile.Result{}, client.IgnoreNotFound(r.writer.Delete(ctx, revision, client.Preconditions{UID: &revision.UID}))
}
