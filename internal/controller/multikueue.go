package controller

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/trainyard-dev/trainyard/internal/controller/guards"
	"github.com/trainyard-dev/trainyard/internal/controller/kube"
	"github.com/trainyard-dev/trainyard/internal/explain"
	"github.com/trainyard-dev/trainyard/internal/pin"
	"github.com/trainyard-dev/trainyard/internal/queue"
	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
	"github.com/trainyard-dev/trainyard/pkg/plan"
)

// reconcileOnManager is Reconcile for a job that MultiKueue runs on another cluster. Here it has a Workload and nothing else.
// Decide takes it for a job that its queue never admits.
func (r *run) reconcileOnManager(ctx context.Context) (reconcile.Result, error) {
	r.Job.Status = queue.StatusOnManager(r.Job)
	return r.do(ctx,
		r.finalizeClaims, // Writes, for a deleted job that had this name.
		r.planWithCurrentRuntime,
		r.observeQueue,
		r.recordWorkerCluster, // Writes an annotation, and then starts over.
		r.decideOnManager,
		r.actOnManager,
	)
}

// deferToManager amends the decision for MultiKueue's copy of a job, on a worker cluster.
func (r *run) deferToManager(context.Context) error {
	state := r.standing.State
	if state == nil || !state.IsCopy() {
		return nil
	}
	// MultiKueue deletes its copy itself, and would create one again that went before its last status was read.
	r.decided.DeleteTrainJob = false
	// Such a copy replaces the one that ran. Any status of its own would overwrite the job's history on the manager cluster.
	if state.ArrivedDeactivated() {
		r.decided.Status, r.decided.Events = r.stored, nil
	}
	return nil
}

// planWithCurrentRuntime pins nothing. The worker cluster pins its own runtime, as it is when the job arrives.
func (r *run) planWithCurrentRuntime(ctx context.Context) error {
	r.block(kube.InvalidSpec(pin.CheckRuntimeRef(r.Job)), 0)
	current, err := pin.Current(ctx, r.cluster.Cache, r.Job, client.UnsafeDisableDeepCopy)
	if err != nil {
		return err
	}
	if r.runtime = plan.RuntimeOf(current); r.runtime == nil && !r.stored.Phase.Final() {
		r.block(explain.Why{Reason: explain.ReasonRuntimeNotFound, Message: pin.Missing(r.Job)}, kube.MaxRetryDelay)
	}
	if err := r.plan(ctx); err != nil || !r.MayBuild() {
		return err
	}
	r.block(kube.InvalidSpec(r.options.Chain.Check(r.Plan)), 0)
	return nil
}

// recordWorkerCluster uses an annotation, since the status comes from a cluster that doesn't know its own name.
func (r *run) recordWorkerCluster(ctx context.Context) error {
	cluster := r.standing.State.WorkerCluster()
	if cluster == "" || cluster == r.Job.Annotations[api.WorkerClusterAnnotation] {
		return nil
	}
	before := kube.MetadataOf(api.GroupVersion.WithKind(api.TrainJobKind))
	before.ObjectMeta = r.Job.ObjectMeta
	after := before.DeepCopy()
	metav1.SetMetaDataAnnotation(&after.ObjectMeta, api.WorkerClusterAnnotation, cluster)
	if err := r.cluster.Writer.PatchIfUnchanged(ctx, before, after, "MultiKueue has sent the job to "+cluster); err != nil {
		return client.IgnoreNotFound(err)
	}
	r.cluster.Recorder.Eventf(r.Job, nil, corev1.EventTypeNormal, "Dispatched", "Reconcile", "MultiKueue has sent the job to worker cluster %s", cluster)
	return kube.ErrStale
}

// decideOnManager leaves the status as it is while that is Kueue's to write.
func (r *run) decideOnManager(ctx context.Context) error {
	state := r.standing.State
	if state.IsOnWorker() {
		r.decided.Status = r.stored
		r.warnOfUnsentEdits(state.UnsentEdits())
		return nil
	}
	r.Job.Status.Outcome = cmp.Or(r.Job.Status.Outcome, state.Outcome())
	if err := r.decide(ctx); err != nil {
		return err
	}
	// A worker's conditions have the generation of its own copy, and `kubectl wait` would take them for outdated.
	for i := range r.decided.Status.Conditions {
		r.decided.Status.Conditions[i].ObservedGeneration = r.Job.Generation
	}
	if refusal := r.decided.Status.Dispatch.LastRefusal; refusal != r.stored.Dispatch.LastRefusal {
		r.decided.Events = append(r.decided.Events, explain.Event{Warning: true, Reason: "WorkerRefused", Message: refusal})
	}
	return nil
}

// warnOfUnsentEdits is for the edits that got past the webhook.
func (r *run) warnOfUnsentEdits(paths []string) {
	if len(paths) > 0 && !slices.Equal(paths, r.memory.unsentEdits) {
		r.cluster.Recorder.Eventf(r.Job, nil, corev1.EventTypeWarning, "EditNotSent", "Reconcile",
			"%.800s: MultiKueue sends no edits, so the job runs on as it was dispatched. To apply them, suspend it and resume it", strings.Join(paths, ", "))
	}
	r.memory.unsentEdits = paths
}

// actOnManager writes the status and the Workload, once the API server has confirmed what they were decided from.
func (r *run) actOnManager(ctx context.Context) error {
	state, status := r.standing.State, &r.decided.Status
	changes := state.ChangesOnManager(status)
	if changes.Any() || !equality.Semantic.DeepEqual(status, &r.stored) {
		if err := errors.Join(guards.ConfirmJob(ctx, r.cluster, r.Job), r.queues.ConfirmDispatch(ctx, state)); err != nil {
			return err
		}
	}
	if err := r.writeStatus(ctx); err != nil {
		return err
	}
	errs := []error{r.writeWorkloads(ctx, changes), r.removeLeftovers(ctx, r.Job.UID)}
	if r.decided.DeleteTrainJob {
		errs = append(errs, r.executor().DeleteTrainJob(ctx))
	}
	return errors.Join(errs...)
}
