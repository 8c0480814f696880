package attempt

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/controller-runtime/pkg/source"

	"github.com/trainyard-dev/trainyard/internal/controller/guards"
	"github.com/trainyard-dev/trainyard/internal/controller/kube"
	"github.com/trainyard-dev/trainyard/internal/observed"
	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
	"github.com/trainyard-dev/trainyard/pkg/framework"
)

const whyNeeded, whyEarlierAttempt = "the attempt needs it", "it belongs to an earlier attempt"

// applyCompanions checks the names of all companions, and then creates those that are missing. It reads
// only their metadata, and from the API server. For a Secret, which it may not read, it reads the record.
func (c Creator) applyCompanions(ctx context.Context, companions []framework.Companion) error {
	if err := typeSecrets(companions); err != nil {
		return err
	}
	existing := make([]*metav1.PartialObjectMetadata, len(companions))
	var orphans []client.Object
	for i, companion := range companions {
		objects := []client.Object{companion.Object}
		if secret, isSecret := companion.Object.(*corev1.Secret); isSecret {
			objects = []client.Object{secretRecord(secret, c.Job), secret}
		}
		kind := objects[0].GetObjectKind().GroupVersionKind()
		found := kube.MetadataOf(kind)
		switch err := c.Cluster.APIReader.Get(ctx, client.ObjectKeyFromObject(objects[0]), found); {
		case apierrors.IsNotFound(err):
		case meta.IsNoMatchError(err):
			return fmt.Errorf("this cluster has no %s (%s); install what provides it, or use another runtime", kind.Kind, kind.GroupVersion())
		case err != nil:
			return err
		case found.DeletionTimestamp != nil:
			return fmt.Errorf("waiting for the old %s %q to be deleted", kind.Kind, found.Name)
		case mayBeOrphaned(companion) && guards.BelongsToEarlierJob(found, c.Job):
			if err := c.collectCompanion(ctx, found, companion); err != nil {
				return err
			}
		case mayBeOrphaned(companion) && guards.IsOrphan(found, c.Job):
			orphans = append(orphans, objects...)
		case mayBeOrphaned(companion) && found.Labels[api.JobUIDLabel] == string(c.Job.UID):
			existing[i] = found
		case !usable(found, companion, c.Job):
			return nameTaken(kind.Kind, found.Name)
		default:
			existing[i] = found
		}
	}
	if len(orphans) > 0 {
		return orphanedCompanions(orphans)
	}
	for i, companion := range companions {
		if err := c.applyCompanion(ctx, companion, existing[i]); err != nil {
			return err
		}
	}
	return nil
}

// collectCompanion deletes an earlier job's companion. The controller has no right to do that to a Secret.
func (c Creator) collectCompanion(ctx context.Context, found *metav1.PartialObjectMetadata, companion framework.Companion) error {
	if secret, isSecret := companion.Object.(*corev1.Secret); isSecret {
		return fmt.Errorf("waiting for Secret %q of an earlier job of this name to be deleted. If it stays, run: "+
			"kubectl delete --ignore-not-found --namespace %s secret/%[1]s configmap/%[3]s", secret.Name, secret.Namespace, found.Name)
	}
	return guards.Collect(ctx, c.Cluster, found)
}

// usable reports whether an object that has a companion's name will do. One that an earlier job of
// this name was told to retain does: that is what it was retained for.
func usable(found metav1.Object, companion framework.Companion, job *api.TrainJob) bool {
	if metav1.IsControlledBy(found, job) {
		return true
	}
	return companion.Lifetime == framework.Retained && len(found.GetOwnerReferences()) == 0 && found.GetLabels()[api.JobNameLabel] == job.Name
}

func (c Creator) applyCompanion(ctx context.Context, companion framework.Companion, existing *metav1.PartialObjectMetadata) error {
	object := companion.Object
	if companion.Lifetime != framework.Retained {
		kube.SetOwner(object, c.Job)
	}
	if secret, isSecret := object.(*corev1.Secret); isSecret {
		return c.applySecret(ctx, secret, companion, existing)
	}
	if existing != nil {
		if companion.Lifetime != framework.OfAttempt || observed.AttemptOf(existing) >= c.Attempt {
			return nil
		}
		if err := c.Cluster.Writer.DeleteByUID(ctx, existing, whyEarlierAttempt); err != nil {
			return err
		}
	}
	// The client would clear a typed object's kind.
	return c.Cluster.Writer.Create(ctx, object.DeepCopyObject().(client.Object), whyNeeded)
}

// mayBeOrphaned reports whether a companion should have an owner, and holds nothing that a deletion would lose.
func mayBeOrphaned(companion framework.Companion) bool {
	_, isClaim := companion.Object.(*corev1.PersistentVolumeClaim)
	return !isClaim && companion.Lifetime != framework.Retained
}

// orphanedCompanions names all of them at once, so that one command clears the way.
func orphanedCompanions(objects []client.Object) error {
	names := lo.Map(objects, func(object client.Object, _ int) string {
		return strings.ToLower(object.GetObjectKind().GroupVersionKind().GroupKind().String()) + "/" + object.GetName()
	})
	return errors.New("an earlier job of this name has left objects with no owner, which this one makes anew. " +
		"To remove them, run: kubectl delete --ignore-not-found --namespace " + objects[0].GetNamespace() + " " + strings.Join(names, " "))
}

// Memory is what is known of one attempt's companions.
type Memory struct {
	// counts is how many of each kind there should be. It is nil until that is known.
	counts map[schema.GroupVersionKind]int
	// priorityChecked means that its PodGroups have lost their minResources, if its pods may preempt.
	priorityChecked bool
}

// MemoryOf returns what to remember of an attempt whose companions have all been created.
func MemoryOf(companions []framework.Companion) Memory {
	counts := map[schema.GroupVersionKind]int{}
	for _, companion := range companions {
		if companion.Lifetime == framework.OfAttempt {
			counts[companion.Object.GetObjectKind().GroupVersionKind()]++
		}
	}
	return Memory{counts: counts}
}

// SyncCompanions deletes the attempt's companions of the watched kinds when it stops, and creates them again if they
// go missing while it has its JobSet. It calls build only then.
func (c Creator) SyncCompanions(ctx context.Context, f kube.Findings, kinds []schema.GroupVersionKind, stops bool, memory *Memory,
	build func(context.Context) (*framework.Objects, error)) error {
	restores := f.JobSet != nil && observed.AttemptOf(f.JobSet) == c.Attempt && f.Blocked.Reason == ""
	for _, kind := range kinds {
		owned, err := c.cachedCompanions(ctx, kind)
		switch {
		case meta.IsNoMatchError(err):
			// Creating the attempt reports it.
		case err != nil:
			return err
		case stops:
			for _, object := range owned {
				object.SetGroupVersionKind(kind)
				if err := c.Cluster.Writer.DeleteByUID(ctx, &object, "its attempt is over"); err != nil {
					return err
				}
			}
		case restores && (memory.counts == nil || len(owned) < memory.counts[kind]):
			objects, err := build(ctx)
			if err != nil {
				return err
			}
			return c.restoreCompanions(ctx, objects.Companions, memory)
		}
	}
	return nil
}

func (c Creator) restoreCompanions(ctx context.Context, built []framework.Companion, memory *Memory) error {
	companions := slices.DeleteFunc(built, func(companion framework.Companion) bool { return companion.Lifetime != framework.OfAttempt })
	if err := c.applyCompanions(ctx, companions); err != nil {
		return err
	}
	*memory = MemoryOf(companions)
	return nil
}

// cachedCompanions lists the objects of a kind that belong to this attempt or an earlier one. A later attempt's would only
// show that the cached job is behind. The kind is watched from the first time that a job needs it.
func (c Creator) cachedCompanions(ctx context.Context, kind schema.GroupVersionKind) ([]metav1.PartialObjectMetadata, error) {
	// This waits for the kind's first list, which may never come. IndexField would do that under a lock that all jobs need.
	if _, err := c.Cluster.Children.GetInformer(ctx, kube.MetadataOf(kind)); err != nil {
		return nil, err
	}
	var indexErr error
	err := c.Cluster.WatchOnce(kind, func() source.Source {
		indexErr = c.Cluster.Children.IndexField(ctx, kube.MetadataOf(kind), kube.OwnerIndex, kube.IndexByOwner)
		return c.Cluster.ChildSource(kube.MetadataOf(kind), predicate.GenerationChangedPredicate{})
	})
	if err := cmp.Or(err, indexErr); err != nil {
		return nil, err
	}
	list := kube.MetadataListOf(kind)
	err = c.Cluster.Children.List(ctx, list, client.MatchingFields{kube.OwnerIndex: client.ObjectKeyFromObject(c.Job).String()})
	return slices.DeleteFunc(list.Items, func(object metav1.PartialObjectMetadata) bool {
		attempt := observed.AttemptOf(&object)
		return !metav1.IsControlledBy(&object, c.Job) || attempt == 0 || attempt > c.Attempt
	}), err
}
