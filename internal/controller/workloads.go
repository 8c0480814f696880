package controller

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	batchv1 "k8s.io/api/batch/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/source"
	jobset "sigs.k8s.io/jobset/api/jobset/v1alpha2"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"github.com/trainyard-dev/trainyard/internal/queue"
	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
	"github.com/trainyard-dev/trainyard/pkg/lifecycle"
)

// workloadCRD is watched to learn when Kueue is installed.
const workloadCRD = "workloads.kueue.x-k8s.io"

var crdKind = apiextensionsv1.SchemeGroupVersion.WithKind("CustomResourceDefinition")

// kueueInstalled reports whether Kueue's API is served, and watches it from the first time that it is.
func (r *reconciler) kueueInstalled(ctx context.Context) (bool, error) {
	if err := r.cache.Get(ctx, client.ObjectKey{Name: workloadCRD}, metadataOf(crdKind)); err != nil {
		return false, client.IgnoreNotFound(err)
	}
	for kind, object := range map[string]client.Object{
		"ClusterQueue": &kueue.ClusterQueue{}, "Cohort": &kueue.Cohort{}, "WorkloadPriorityClass": &kueue.WorkloadPriorityClass{},
	} {
		err := r.watchOnce(kueue.GroupVersion.WithKind(kind), func() source.Source {
			return source.Kind(r.cache, object, r.toQueued(), predicate.GenerationChangedPredicate{})
		})
		if err != nil {
			return false, ignoreNoMatch(err)
		}
	}
	var indexErr error
	err := r.watchOnce(kueue.GroupVersion.WithKind("Workload"), func() source.Source {
		indexErr = r.children.IndexField(ctx, &kueue.Workload{}, ownerIndex, indexByOwner)
		return source.Kind[client.Object](r.children, &kueue.Workload{}, handler.EnqueueRequestsFromMapFunc(toOwner))
	})
	return err == nil, errors.Join(ignoreNoMatch(err), indexErr)
}

// watchKueue starts the watches as soon as Kueue's CRD is seen. It can't be left to the first job: the Workloads
// of jobs that were deleted while the controller was down hold their quota until that watch lists them.
func (r *reconciler) watchKueue(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
	if installed, err := r.kueueInstalled(ctx); installed || err != nil {
		return reconcile.Result{}, err
	}
	if err := r.cache.Get(ctx, request.NamespacedName, metadataOf(crdKind)); err != nil {
		return reconcile.Result{}, client.IgnoreNotFound(err)
	}
	// Its other CRDs are yet to be served.
	return reconcile.Result{RequeueAfter: maxRetryDelay}, nil
}

// ignoreNoMatch covers a Kueue that is half installed, or too old to serve v1beta2.
func ignoreNoMatch(err error) error {
	if meta.IsNoMatchError(err) {
		return nil
	}
	return err
}

var errNoWorkloadsYet = errors.New("the Workloads have yet to be listed")

// workloads returns the Workloads of every job that has had this name. They belong to the cache.
func (r *reconciler) workloads(ctx context.Context, key client.ObjectKey) ([]*kueue.Workload, error) {
	if installed, err := r.kueueInstalled(ctx); !installed {
		return nil, err
	}
	list, err := listWorkloads(ctx, r.children, client.MatchingFields{ownerIndex: key.String()})
	workloads := make([]*kueue.Workload, len(list))
	for i := range list {
		workloads[i] = &list[i]
	}
	return workloads, err
}

func listWorkloads(ctx context.Context, from cache.Cache, index client.MatchingFields) ([]kueue.Workload, error) {
	// A list would block, and with it a worker, for as long as Kueue's conversion webhook is down.
	if informer, err := from.GetInformer(ctx, &kueue.Workload{}, cache.BlockUntilSynced(false)); err != nil || !informer.HasSynced() {
		return nil, cmp.Or(err, errNoWorkloadsYet)
	}
	var list kueue.WorkloadList
	err := from.List(ctx, &list, index, client.UnsafeDisableDeepCopy)
	return list.Items, err
}

// writeQueue brings the job's Workloads in line with the status that has been written.
func (r *reconciler) writeQueue(ctx context.Context, p *pass) error {
	if p.queue == nil {
		return nil
	}
	if p.queue.Obstacle.Reason == lifecycle.ReasonNoKueue {
		p.recheck(maxRetryDelay)
	}
	changes := p.queue.Reconcile(queue.Usage{Status: &p.decision.Status, PodsReady: p.decision.PodsReady, Nodes: p.nodesInUse()})
	p.recheck(changes.RecheckAfter)
	var errs []error
	for _, workload := range changes.UpdateStatus {
		errs = append(errs, client.IgnoreNotFound(r.writer.Status().Update(ctx, workload)))
	}
	for _, workload := range changes.Update {
		errs = append(errs, client.IgnoreNotFound(r.writer.Update(ctx, workload)))
	}
	for _, workload := range changes.RemoveFinalizer {
		errs = append(errs, r.free(ctx, workload))
	}
	for _, workload := range changes.Delete {
		errs = append(errs, r.removeWorkload(ctx, workload))
	}
	for _, workload := range changes.Create {
		if err := client.IgnoreAlreadyExists(r.writer.Create(ctx, workload)); err != nil {
			p.memo.refusal = lifecycle.Why{Reason: reasonWorkloadRefused, Message: err.Error()}
			errs = append(errs, fmt.Errorf("creating Workload %s: %w", workload.Name, err))
		}
	}
	return errors.Join(errs...)
}

// nodesInUse is how many nodes have pods, or could get them with no further word from Trainyard.
func (p *pass) nodesInUse() int32 {
	plan, status, observed := p.input.Plan, &p.decision.Status, p.input.Observed
	if plan.Sized == nil || !status.Attempt.MayHavePods() {
		return 0
	}
	pods := int32(countLive(slices.DeleteFunc(slices.Clone(observed.Pods), func(pod *lifecycle.Pod) bool { return pod.Role != plan.Sized.Name })))
	if set := observed.JobSet; set != nil {
		pods = max(pods, set.Pods[plan.Sized.Name])
	}
	return max(pods+plan.OtherNodes(), status.DesiredNodes)
}

// free removes a Workload's finalizer, unless the Workload has changed since it was read.
func (r *reconciler) free(ctx context.Context, workload *kueue.Workload) error {
	freed := workload.DeepCopy()
	if !controllerutil.RemoveFinalizer(freed, kueue.ResourceInUseFinalizerName) {
		return nil
	}
	return client.IgnoreNotFound(r.writer.Patch(ctx, freed, client.MergeFromWithOptions(workload, client.MergeFromWithOptimisticLock{})))
}

// removeWorkload deletes a Workload first, and frees it when that shows. The other order could leave
// one that is admitted with no finalizer.
func (r *reconciler) removeWorkload(ctx context.Context, workload *kueue.Workload) error {
	if workload.DeletionTimestamp != nil {
		return r.free(ctx, workload)
	}
	return r.delete(ctx, &kueue.Workload{}, client.ObjectKeyFromObject(workload), workload.UID)
}

// freeOrphan gives back the quota of a deleted job, once nothing of it is left that runs or makes pods.
func (r *reconciler) freeOrphan(ctx context.Context, p *pass, owner types.UID, workload *kueue.Workload) error {
	// A finished job's Workload has no finalizer. Restored from a backup it has no status either, and is admitted again.
	ended := workload.DeletionTimestamp != nil || meta.IsStatusConditionTrue(workload.Status.Conditions, kueue.WorkloadFinished)
	if ended && !controllerutil.ContainsFinalizer(workload, kueue.ResourceInUseFinalizerName) {
		return nil
	}
	// The job may be newer than the cache, and not older.
	job := &api.TrainJob{}
	if err := r.live.Get(ctx, p.key, job); client.IgnoreNotFound(err) != nil || job.UID == owner && job.DeletionTimestamp == nil {
		return err
	}
	set := &jobset.JobSet{}
	if err := r.children.Get(ctx, p.key, set, client.UnsafeDisableDeepCopy); client.IgnoreNotFound(err) != nil {
		return err
	}
	if summary := lifecycle.JobSetOf(set); set.Labels[api.JobUIDLabel] == string(owner) && set.UID != "" &&
		!summary.Deleting && !summary.Suspended && !summary.Completed && !summary.Failed {
		return nil
	}
	jobs, err := r.jobsOf(ctx, p.key)
	if err != nil {
		return err
	}
	if slices.ContainsFunc(jobs, func(job batchv1.Job) bool {
		return job.Labels[api.JobUIDLabel] == string(owner) && !lifecycle.JobOf(&job).CreatesNoPods
	}) {
		return nil
	}
	if live, err := r.hasLivePods(ctx, p.key.Namespace, owner); err != nil || live {
		return err
	}
	return r.removeWorkload(ctx, workload)
}
