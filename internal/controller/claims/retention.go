package claims

import (
	"cmp"
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/trainyard-dev/trainyard/internal/controller/kube"
	"github.com/trainyard-dev/trainyard/internal/pin"
	"github.com/trainyard-dev/trainyard/internal/workspace"
	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
	"github.com/trainyard-dev/trainyard/pkg/plan"
)

// finalizer keeps a deleted job that says whenDeleted: Delete until the controller has read its last spec.
// With an owner reference on the claim instead, the garbage collector could act before an edit to Retain was seen.
const finalizer = "trainyard.dev/delete-claims"

// SyncFinalizer gives the job the finalizer while it has claims to delete, and makes sure that only Finalize deletes
// them. As a client does, it moves the job to its new resourceVersion.
func (m *Manager) SyncFinalizer(ctx context.Context, job *api.TrainJob, p *plan.Plan, wanted []workspace.Claim) error {
	planned := func(name string) bool {
		return slices.ContainsFunc(wanted, func(claim workspace.Claim) bool { return claim.Want.Name == name })
	}
	deletes := slices.ContainsFunc(p.ClaimsToDelete(), planned)
	if deletes != controllerutil.ContainsFinalizer(job, finalizer) && (deletes || len(p.Faults) == 0) {
		if deletes {
			marker := orphanMarker(job)
			kube.SetOwner(marker, job)
			err := m.cluster.Writer.Create(ctx, marker, "it will show whether the job was deleted with --cascade=orphan")
			if err := ignoreRefusal(ctx, client.IgnoreAlreadyExists(err), "Can't create the marker of orphan deletion"); err != nil {
				return err
			}
		}
		if err := ignoreRefusal(ctx, m.setFinalizer(ctx, job, deletes), "Can't change the job's finalizer"); err != nil {
			return err
		}
	}

	// Release v0.1 had the job own some claims, also where nobody had written Delete.
	var claims corev1.PersistentVolumeClaimList
	if err := m.cluster.Children.List(ctx, &claims, client.MatchingFields{kube.OwnerIndex: client.ObjectKeyFromObject(job).String()}); err != nil {
		return err
	}
	for _, claim := range claims.Items {
		if !metav1.IsControlledBy(&claim, job) || claim.Name != job.Name+"-"+plan.WorkspaceVolume && !planned(claim.Name) {
			continue
		}
		freed := claim.DeepCopy()
		freed.OwnerReferences = slices.DeleteFunc(freed.OwnerReferences, func(owner metav1.OwnerReference) bool { return owner.UID == job.UID })
		if err := m.cluster.Writer.PatchIfUnchanged(ctx, &claim, freed, "removing the job's owner reference, so that only whenDeleted decides"); err != nil {
			return ignoreRefusal(ctx, client.IgnoreNotFound(err), "Can't remove the claim's owner reference")
		}
		// What this reconcile read of the claim is out of date.
		return kube.ErrStale
	}
	return nil
}

// setFinalizer changes only the job's metadata, and moves the job to its new resourceVersion.
func (m *Manager) setFinalizer(ctx context.Context, job *api.TrainJob, present bool) error {
	before := kube.MetadataOf(api.GroupVersion.WithKind(api.TrainJobKind))
	before.ObjectMeta = *job.ObjectMeta.DeepCopy()
	after := before.DeepCopy()
	change, why := controllerutil.RemoveFinalizer, "removing the finalizer, since no claim is left to delete with the job"
	if present {
		change, why = controllerutil.AddFinalizer, "adding the finalizer, since a claim is to go with the job"
	}
	change(after, finalizer)
	if err := m.cluster.Writer.PatchIfUnchanged(ctx, before, after, why); err != nil {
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

// Finalize deletes the claims of a deleted job of this name whose last spec says Delete, and then removes its finalizer.
func (m *Manager) Finalize(ctx context.Context, cached *api.TrainJob) error {
	key := client.ObjectKeyFromObject(cached)
	if job, found := m.deletedJobs.Load(key); found {
		if err := m.deleteClaimsOf(ctx, job.(*api.TrainJob)); err != nil {
			return err
		}
		m.deletedJobs.CompareAndDelete(key, job)
	}
	if cached.DeletionTimestamp == nil || !controllerutil.ContainsFinalizer(cached, finalizer) {
		return nil
	}
	// The spec can still be edited while the job waits for its finalizers.
	job := &api.TrainJob{}
	if err := m.cluster.APIReader.Get(ctx, key, job); err != nil || job.UID != cached.UID || !controllerutil.ContainsFinalizer(job, finalizer) {
		return client.IgnoreNotFound(err)
	}
	marker := orphanMarker(job)
	if err := m.cluster.APIReader.Get(ctx, client.ObjectKeyFromObject(marker), marker); client.IgnoreNotFound(err) != nil {
		return err
	}
	if orphaned := marker.UID != "" && len(marker.OwnerReferences) == 0; !orphaned {
		if err := m.deleteClaimsOf(ctx, job); err != nil {
			return err
		}
	}
	if err := m.setFinalizer(ctx, job, false); err != nil {
		return err
	}
	return client.IgnoreNotFound(m.cluster.Writer.Delete(ctx, marker, "its job was deleted"))
}

func (m *Manager) deleteClaimsOf(ctx context.Context, job *api.TrainJob) (err error) {
	if controllerutil.ContainsFinalizer(job, metav1.FinalizerOrphanDependents) {
		return nil
	}
	// Without the runtime, or with a newer one asked for, only the job's own word counts.
	var runtime *plan.Runtime
	if !pin.Requested(job) || job.Status.Phase.Final() {
		if runtime, err = m.runtimes.Pinned(ctx, job); err != nil {
			return err
		}
	}
	last := plan.New(job, cmp.Or(runtime, &plan.Runtime{}))
	for _, name := range last.ClaimsToDelete() {
		claim, err := get(ctx, m.cluster.APIReader, job.Namespace, name)
		if claim != nil && claim.DeletionTimestamp == nil && workspace.GoesWithJob(last, claim) {
			err = m.cluster.Writer.DeleteIfUnchanged(ctx, claim, "its job was deleted, and whenDeleted is Delete or it holds only downloads")
			err = ignoreRefusal(ctx, client.IgnoreNotFound(err), "Can't delete the claim, so it stays")
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (m *Manager) rememberDeletedJob(_ context.Context, e event.DeleteEvent, queue kube.WorkQueue) {
	job := e.Object.(*api.TrainJob)
	// After a broken watch the object is only the last one that was seen. After a wait for a finalizer, it no
	// longer shows whether its dependents were orphaned.
	cascades := job.DeletionTimestamp == nil || controllerutil.ContainsFinalizer(job, metav1.FinalizerDeleteDependents)
	saysDelete := job.Spec.Workspace != nil && ptr.Deref(job.Spec.Workspace.WhenDeleted, api.Retain) == api.Delete
	if !e.DeleteStateUnknown && cascades && saysDelete && job.IsManaged() {
		m.deletedJobs.Store(client.ObjectKeyFromObject(job), job)
		queue.Add(reconcile.Request{NamespacedName: client.ObjectKeyFromObject(job)})
	}
}
