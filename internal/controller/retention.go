package controller

import (
	"context"
	"slices"
	"sync"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/trainyard-dev/trainyard/internal/jobspec"
	"github.com/trainyard-dev/trainyard/internal/pin"
	"github.com/trainyard-dev/trainyard/internal/workspace"
	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
	"github.com/trainyard-dev/trainyard/pkg/plan"
)

// claimFinalizer keeps a deleted job that says whenDeleted: Delete until the controller has read its last spec.
// With an owner reference on the claim instead, the garbage collector could act before an edit to Retain was seen.
const claimFinalizer = "trainyard.dev/delete-claims"

// keepClaims makes sure that only releaseClaims deletes the job's claims.
func (r *reconciler) keepClaims(ctx context.Context, p *pass) error {
	doomed := p.input.Plan.ClaimsToDelete()
	deletes := slices.ContainsFunc(p.claims, func(claim observedClaim) bool { return slices.Contains(doomed, claim.Want.Name) })
	if deletes != controllerutil.ContainsFinalizer(p.job, claimFinalizer) && (deletes || len(p.input.Plan.Faults) == 0) {
		if deletes {
			marker := orphanMarker(p.job)
			own(marker, p.job)
			if err := logRefusal(ctx, client.IgnoreAlreadyExists(r.writer.Create(ctx, marker)), "Can't create the marker of orphan deletion"); err != nil {
				return err
			}
		}
		if err := logRefusal(ctx, r.setClaimFinalizer(ctx, p.job, deletes), "Can't change the job's finalizer"); err != nil {
			return err
		}
	}

	// Release v0.1 had the job own some claims, also where nobody had written Delete.
	var claims corev1.PersistentVolumeClaimList
	if err := r.children.List(ctx, &claims, client.MatchingFields{ownerIndex: p.key.String()}); err != nil {
		return err
	}
	for i := range claims.Items {
		claim := &claims.Items[i]
		planned := claim.Name == p.job.Name+"-"+plan.WorkspaceVolume || slices.ContainsFunc(p.claims, func(c observedClaim) bool { return c.Want.Name == claim.Name })
		if !planned || !metav1.IsControlledBy(claim, p.job) {
			continue
		}
		freed := claim.DeepCopy()
		freed.OwnerReferences = slices.DeleteFunc(freed.OwnerReferences, func(owner metav1.OwnerReference) bool { return owner.UID == p.job.UID })
		if err := r.writer.Patch(ctx, freed, client.MergeFromWithOptions(claim, client.MergeFromWithOptimisticLock{})); err != nil {
			return logRefusal(ctx, client.IgnoreNotFound(err), "Can't remove the claim's owner reference")
		}
		// What this pass read of the claim is out of date.
		return errStale
	}
	return nil
}

// setClaimFinalizer changes only the job's metadata, and moves the job to its new resourceVersion.
func (r *reconciler) setClaimFinalizer(ctx context.Context, job *api.TrainJob, present bool) error {
	before := metadataOf(api.GroupVersion.WithKind(api.TrainJobKind))
	before.ObjectMeta = *job.ObjectMeta.DeepCopy()
	after := before.DeepCopy()
	if present {
		controllerutil.AddFinalizer(after, claimFinalizer)
	} else {
		controllerutil.RemoveFinalizer(after, claimFinalizer)
	}
	if err := r.writer.Patch(ctx, after, client.MergeFromWithOptions(before, client.MergeFromWithOptimisticLock{})); err != nil {
		return client.IgnoreNotFound(err)
	}
	job.ResourceVersion, job.Finalizers = after.ResourceVersion, after.Finalizers
	return nil
}

// orphanMarker is an empty object that the job owns. If it has lost its owner, the job was deleted with
// --cascade=orphan. The job itself no longer shows that once the garbage collector is done.
func orphanMarker(job *api.TrainJob) *corev1.ConfigMap {
	return &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: job.Namespace, Name: job.Name + "-delete-claims-" + plan.Digest(job.UID)[:5]}}
}

// releaseClaims deletes the claims of a deleted job whose last spec says Delete, and then lets the job go.
func (r *reconciler) releaseClaims(ctx context.Context, p *pass) error {
	if job := r.deletedJobs.last(p.key); job != nil {
		if err := r.deleteClaimsOf(ctx, job); err != nil {
			return err
		}
		r.deletedJobs.CompareAndDelete(p.key, job)
	}
	if p.job.DeletionTimestamp == nil || !controllerutil.ContainsFinalizer(p.job, claimFinalizer) {
		return nil
	}
	// The spec can still be edited while the job waits for its finalizers.
	job := &api.TrainJob{}
	if err := r.live.Get(ctx, p.key, job); err != nil || job.UID != p.job.UID || !controllerutil.ContainsFinalizer(job, claimFinalizer) {
		return client.IgnoreNotFound(err)
	}
	marker := orphanMarker(job)
	if err := r.live.Get(ctx, client.ObjectKeyFromObject(marker), marker); client.IgnoreNotFound(err) != nil {
		return err
	}
	if orphaned := marker.UID != "" && len(marker.OwnerReferences) == 0; !orphaned {
		if err := r.deleteClaimsOf(ctx, job); err != nil {
			return err
		}
	}
	if err := r.setClaimFinalizer(ctx, job, false); err != nil {
		return err
	}
	return client.IgnoreNotFound(r.writer.Delete(ctx, marker))
}

func (r *reconciler) deleteClaimsOf(ctx context.Context, job *api.TrainJob) error {
	if controllerutil.ContainsFinalizer(job, metav1.FinalizerOrphanDependents) {
		return nil
	}
	// Without the runtime, or with a newer one asked for, only the job's own word counts.
	runtime := &plan.Runtime{}
	if job.Status.RuntimeRevision != "" && (!pin.Requested(job) || job.Status.Phase.Final()) {
		pinned, err := r.loadRevision(ctx, &pass{job: job})
		if err != nil {
			return err
		} else if pinned != nil {
			runtime = pinned
		}
	}
	last := plan.New(job, runtime)
	for _, name := range last.ClaimsToDelete() {
		claim, err := getClaim(ctx, r.live, job.Namespace, name)
		if claim != nil && claim.DeletionTimestamp == nil && workspace.GoesWithJob(last, claim) {
			err = logRefusal(ctx, r.deleteClaim(ctx, claim, "its job was deleted, and whenDeleted is Delete"), "Can't delete the claim, so it stays")
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// deletedJobs holds, by key, the last state of jobs that were edited to Delete and then deleted before they got
// the finalizer. If no controller sees that happen, the claim stays.
type deletedJobs struct{ sync.Map }

func (d *deletedJobs) remember(_ context.Context, e event.DeleteEvent, queue workQueue) {
	job := e.Object.(*api.TrainJob)
	// After a broken watch the object is only the last one that was seen. After a wait for a finalizer, it no
	// longer shows whether its dependents were orphaned.
	cascades := job.DeletionTimestamp == nil || controllerutil.ContainsFinalizer(job, metav1.FinalizerDeleteDependents)
	saysDelete := job.Spec.Workspace != nil && ptr.Deref(job.Spec.Workspace.WhenDeleted, api.Retain) == api.Delete
	if e.DeleteStateUnknown || !cascades || !saysDelete || !jobspec.Managed(job) {
		return
	}
	key := client.ObjectKeyFromObject(job)
	d.Store(key, job)
	queue.Add(reconcile.Request{NamespacedName: key})
}

func (d *deletedJobs) last(key client.ObjectKey) *api.TrainJob {
	stored, _ := d.Load(key)
	job, _ := stored.(*api.TrainJob)
	return job
}
