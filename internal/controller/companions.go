package controller

import (
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/controller-runtime/pkg/source"

	"github.com/trainyard-dev/trainyard/internal/observed"
	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
	"github.com/trainyard-dev/trainyard/pkg/framework"
)

// applyCompanions checks the names of all companions, and then creates those that are missing. It reads
// only their metadata, and from the API server. For a Secret, which it may not read, it reads the record.
func (r *reconciler) applyCompanions(ctx context.Context, p *pass, companions []framework.Companion) error {
	if err := typeSecrets(companions); err != nil {
		return err
	}
	existing := make([]*metav1.PartialObjectMetadata, len(companions))
	var orphans []client.Object
	for i, companion := range companions {
		objects := []client.Object{companion.Object}
		if secret, isSecret := companion.Object.(*corev1.Secret); isSecret {
			objects = []client.Object{secretRecord(secret, p.job), secret}
		}
		kind := objects[0].GetObjectKind().GroupVersionKind()
		found := metadataOf(kind)
		switch err := r.live.Get(ctx, client.ObjectKeyFromObject(objects[0]), found); {
		case apierrors.IsNotFound(err):
		case meta.IsNoMatchError(err):
			return fmt.Errorf("this cluster has no %s (%s); install what provides it, or use another runtime", kind.Kind, kind.GroupVersion())
		case err != nil:
			return err
		case found.DeletionTimestamp != nil:
			return fmt.Errorf("waiting for the old %s %q to be deleted", kind.Kind, found.Name)
		case mayBeOrphaned(companion) && isOrphan(found, p.job):
			orphans = append(orphans, objects...)
		case mayBeOrphaned(companion) && found.Labels[api.JobUIDLabel] == string(p.job.UID):
			existing[i] = found
		case !usable(found, companion, p.job):
			return nameTaken(kind.Kind, found.Name)
		default:
			existing[i] = found
		}
	}
	if len(orphans) > 0 {
		return orphanedCompanions(orphans)
	}
	for i, companion := range companions {
		if err := r.applyCompanion(ctx, p, companion, existing[i]); err != nil {
			return err
		}
	}
	return nil
}

// usable reports whether an object that has a companion's name will do. One that an earlier job of
// this name was told to retain does: that is what it was retained for.
func usable(found metav1.Object, companion framework.Companion, job *api.TrainJob) bool {
	if metav1.IsControlledBy(found, job) {
		return true
	}
	return companion.Lifetime == framework.Retained && len(found.GetOwnerReferences()) == 0 && found.GetLabels()[api.JobNameLabel] == job.Name
}

func (r *reconciler) applyCompanion(ctx context.Context, p *pass, companion framework.Companion, existing *metav1.PartialObjectMetadata) error {
	object := companion.Object
	if companion.Lifetime != framework.Retained {
		own(object, p.job)
	}
	if secret, isSecret := object.(*corev1.Secret); isSecret {
		return r.applySecret(ctx, p, secret, companion, existing)
	}
	if existing != nil {
		if companion.Lifetime != framework.OfAttempt || observed.AttemptOf(existing) == observed.AttemptOf(object) {
			return nil
		}
		if err := r.delete(ctx, existing, client.ObjectKeyFromObject(existing), existing.UID); err != nil {
			return err
		}
	}
	// The client would clear a typed object's kind.
	return r.writer.Create(ctx, object.DeepCopyObject().(client.Object))
}

// tendCompanions removes an attempt's companions when it stops, and brings them back while it runs.
func (r *reconciler) tendCompanions(ctx context.Context, p *pass) error {
	if p.decision.Status.Attempt.Number == 0 {
		return nil
	}
	for _, kind := range r.options.Chain.Watches(p.input.Plan) {
		owned, err := r.companions(ctx, p, kind)
		switch {
		case meta.IsNoMatchError(err):
			// Creating the attempt reports it.
		case err != nil:
			return err
		case p.decision.DeleteCompanions:
			for _, object := range owned {
				if err := r.delete(ctx, metadataOf(kind), client.ObjectKeyFromObject(&object), object.UID); err != nil {
					return err
				}
			}
		case p.jobSet != nil && observed.AttemptOf(p.jobSet) == p.decision.Status.Attempt.Number && p.input.Blocked.Reason == "":
			if wanted, known := p.memo.companions[kind]; !known || len(owned) < wanted {
				return r.restoreCompanions(ctx, p)
			}
		}
	}
	return nil
}

// restoreCompanions creates those of the attempt's companions that are missing, and notes how many it has.
func (r *reconciler) restoreCompanions(ctx context.Context, p *pass) error {
	objects, err := r.build(ctx, p)
	if err != nil {
		return err
	}
	companions := slices.DeleteFunc(objects.Companions, func(c framework.Companion) bool { return c.Lifetime != framework.OfAttempt })
	if err := r.applyCompanions(ctx, p, companions); err != nil {
		return err
	}
	p.memo.companions = map[schema.GroupVersionKind]int{}
	for _, kind := range r.options.Chain.Watches(p.input.Plan) {
		p.memo.companions[kind] = 0
	}
	for _, companion := range companions {
		p.memo.companions[companion.Object.GetObjectKind().GroupVersionKind()]++
	}
	return nil
}

// companions lists the job's objects of a kind, which is watched from the first time that a job needs it.
func (r *reconciler) companions(ctx context.Context, p *pass, kind schema.GroupVersionKind) ([]metav1.PartialObjectMetadata, error) {
	err := r.watchOnce(kind, func() source.Source {
		return source.Kind[client.Object](r.children, metadataOf(kind), handler.EnqueueRequestsFromMapFunc(toOwner), predicate.GenerationChangedPredicate{})
	})
	if err != nil {
		return nil, err
	}
	list := metadataListOf(kind)
	err = r.children.List(ctx, list, client.InNamespace(p.key.Namespace), client.MatchingLabels{api.JobUIDLabel: string(p.job.UID)})
	return slices.DeleteFunc(list.Items, func(object metav1.PartialObjectMetadata) bool {
		return !metav1.IsControlledBy(&object, p.job) || observed.AttemptOf(&object) == 0
	}), err
}

func metadataOf(kind schema.GroupVersionKind) *metav1.PartialObjectMetadata {
	object := &metav1.PartialObjectMetadata{}
	object.SetGroupVersionKind(kind)
	return object
}

func metadataListOf(kind schema.GroupVersionKind) *metav1.PartialObjectMetadataList {
	list := &metav1.PartialObjectMetadataList{}
	list.SetGroupVersionKind(kind.GroupVersion().WithKind(kind.Kind + "List"))
	return list
}
