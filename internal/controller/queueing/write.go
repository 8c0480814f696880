package queueing

import (
	"context"
	"errors"
	"fmt"
	"slices"

	batchv1 "k8s.io/api/batch/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"github.com/trainyard-dev/trainyard/internal/controller/guards"
	"github.com/trainyard-dev/trainyard/internal/explain"
	"github.com/trainyard-dev/trainyard/internal/observed"
	"github.com/trainyard-dev/trainyard/internal/queue"
	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
)

// Write makes the changes to a job's Workloads. If it can't create one, refusal says why.
func (q *Client) Write(ctx context.Context, changes queue.Changes) (refusal explain.Why, err error) {
	writer := q.cluster.Writer
	var errs []error
	for _, workload := range changes.UpdateStatus {
		errs = append(errs, client.IgnoreNotFound(writer.UpdateStatus(ctx, workload, "telling Kueue that the job's pods are ready, not ready, to be stopped, stopped or finished")))
	}
	for _, workload := range changes.Update {
		errs = append(errs, client.IgnoreNotFound(writer.Update(ctx, workload, "adopting it, or deactivating it since the job can't use its quota")))
	}
	for _, workload := range changes.RemoveFinalizer {
		errs = append(errs, q.removeFinalizer(ctx, workload, "the job no longer uses its quota"))
	}
	for _, workload := range changes.Delete {
		errs = append(errs, q.delete(ctx, workload, "the job no longer needs it, or can't use it"))
	}
	for _, workload := range changes.Create {
		if err := client.IgnoreAlreadyExists(writer.Create(ctx, workload, "the job asks its queue for quota")); err != nil {
			refusal = explain.Why{Reason: ReasonWorkloadRefused, Message: err.Error()}
			errs = append(errs, fmt.Errorf("creating Workload %s: %w", workload.Name, err))
		}
	}
	return refusal, errors.Join(errs...)
}

func (q *Client) removeFinalizer(ctx context.Context, workload *kueue.Workload, why string) error {
	freed := workload.DeepCopy()
	if !controllerutil.RemoveFinalizer(freed, kueue.ResourceInUseFinalizerName) {
		return nil
	}
	return client.IgnoreNotFound(q.cluster.Writer.PatchIfUnchanged(ctx, workload, freed, "removing its finalizer, since "+why))
}

// delete deletes a Workload first, and removes its finalizer when the cache shows that. The other order could leave
// one that is admitted with no finalizer.
func (q *Client) delete(ctx context.Context, workload *kueue.Workload, why string) error {
	if workload.DeletionTimestamp != nil {
		return q.removeFinalizer(ctx, workload, why)
	}
	// One that has been deactivated since it was read has to stay, and one that MultiKueue has dispatched has to be evicted first.
	return client.IgnoreNotFound(q.cluster.Writer.DeleteIfUnchanged(ctx, workload.DeepCopy(), why))
}

// ReleaseDeletedJobs gives back the quota of every job of this name but the current one.
func (q *Client) ReleaseDeletedJobs(ctx context.Context, key client.ObjectKey, current types.UID) error {
	workloads, err := q.workloadsOf(ctx, key)
	// Each Workload enqueues its job when it is first listed.
	if errors.Is(err, errNoWorkloadsYet) {
		return nil
	}
	errs := []error{err}
	for i := range workloads {
		if owner := types.UID(workloads[i].Labels[api.JobUIDLabel]); owner != current && !queue.AwaitsCopy(&workloads[i]) {
			errs = append(errs, q.release(ctx, key, owner, &workloads[i]))
		}
	}
	return errors.Join(errs...)
}

// release deletes the Workload of a deleted job, once nothing of the job is left that runs or makes pods.
func (q *Client) release(ctx context.Context, key client.ObjectKey, owner types.UID, workload *kueue.Workload) error {
	// A finished job's Workload has no finalizer. Restored from a backup it has no status either, and is admitted again.
	ended := workload.DeletionTimestamp != nil || meta.IsStatusConditionTrue(workload.Status.Conditions, kueue.WorkloadFinished)
	if ended && !controllerutil.ContainsFinalizer(workload, kueue.ResourceInUseFinalizerName) {
		return guards.CollectIfJobIsGone(ctx, q.cluster, workload.DeepCopy())
	}
	// The job may be newer than the cache, and not older.
	job := &api.TrainJob{}
	if err := q.cluster.APIReader.Get(ctx, key, job); client.IgnoreNotFound(err) != nil || job.UID == owner && job.DeletionTimestamp == nil {
		return err
	}
	set, err := q.cluster.CachedJobSet(ctx, key)
	summary := observed.JobSetOf(set)
	stopped := summary.Deleting || summary.Inactive()
	if err != nil || set.UID != "" && set.Labels[api.JobUIDLabel] == string(owner) && !stopped {
		return err
	}
	makesPods := func(job batchv1.Job) bool {
		return job.Labels[api.JobUIDLabel] == string(owner) && !observed.JobOf(&job).CreatesNoPods
	}
	if jobs, err := q.cluster.CachedJobs(ctx, key); err != nil || slices.ContainsFunc(jobs, makesPods) {
		return err
	}
	if pods, err := q.cluster.ReadPods(ctx, key.Namespace, owner); err != nil || observed.AnyMayRun(pods) {
		return err
	}
	return q.delete(ctx, workload, "its job was deleted, and its pods have stopped")
}
