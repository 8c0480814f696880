// Package runtimes pins each job's runtime in a ControllerRevision, and deletes the revisions that no job uses.
package runtimes

import (
	"context"
	"errors"
	"fmt"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/utils/lru"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/source"

	"github.com/trainyard-dev/trainyard/internal/controller/kube"
	"github.com/trainyard-dev/trainyard/internal/explain"
	"github.com/trainyard-dev/trainyard/internal/pin"
	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
	"github.com/trainyard-dev/trainyard/pkg/plan"
)

// revisionIndex finds jobs by their pinned revision, and unpinnedIndex by the runtime that they have yet to pin.
const revisionIndex, unpinnedIndex = "revision", "unpinned"

// Store reads and writes the revisions.
type Store struct {
	cluster *kube.Cluster
	// recent holds decoded revisions by their key.
	recent *lru.Cache
}

// NewStore returns a store that enqueues a job when the runtime that it waits for appears, or its revision is deleted.
func NewStore(ctx context.Context, mgr manager.Manager, c *kube.Cluster) (*Store, error) {
	s := &Store{cluster: c, recent: lru.New(1024)}
	watch := func(kind client.Object, index string, predicates ...predicate.Predicate) error {
		return c.Watch(source.Kind(c.Cache, kind, handler.EnqueueRequestsFromMapFunc(func(ctx context.Context, object client.Object) []reconcile.Request {
			return c.Requests(ctx, nil, client.InNamespace(object.GetNamespace()), client.MatchingFields{index: object.GetName()})
		}), predicates...))
	}
	revisionOf := func(job client.Object) string { return job.(*api.TrainJob).Status.RuntimeRevision }
	toRevision := handler.EnqueueRequestsFromMapFunc(func(_ context.Context, job client.Object) []reconcile.Request {
		return []reconcile.Request{{NamespacedName: client.ObjectKey{Namespace: job.GetNamespace(), Name: revisionOf(job)}}}
	})
	noCreates := predicate.Funcs{CreateFunc: func(event.CreateEvent) bool { return false }}
	noUpdates := predicate.Funcs{UpdateFunc: func(event.UpdateEvent) bool { return false }}
	repins := predicate.Funcs{UpdateFunc: func(e event.UpdateEvent) bool {
		return revisionOf(e.ObjectOld) != "" && revisionOf(e.ObjectOld) != revisionOf(e.ObjectNew)
	}}
	return s, errors.Join(
		c.Cache.IndexField(ctx, &api.TrainJob{}, revisionIndex, func(job client.Object) []string { return []string{revisionOf(job)} }),
		c.Cache.IndexField(ctx, &api.TrainJob{}, unpinnedIndex, indexUnpinned),
		watch(&api.TrainingRuntime{}, unpinnedIndex),
		watch(&api.ClusterTrainingRuntime{}, unpinnedIndex),
		watch(&appsv1.ControllerRevision{}, revisionIndex, noCreates, noUpdates),
		builder.ControllerManagedBy(mgr).For(&appsv1.ControllerRevision{}).
			Watches(&api.TrainJob{}, toRevision, builder.WithPredicates(noCreates, repins)).
			Complete(reconcile.Func(s.deleteIfUnused)),
	)
}

func indexUnpinned(object client.Object) []string {
	job := object.(*api.TrainJob)
	unpinned := job.Status.RuntimeRevision == "" || job.Status.Reason == explain.ReasonRuntimeNotFound || pin.Requested(job)
	if !unpinned || job.Status.Phase.Final() || !job.IsManaged() {
		return nil
	}
	return []string{job.Spec.RuntimeRef.Name}
}

// Pin returns the job's runtime, or nil if it has none. If the job takes the runtime as it is now, Pin stores that in a
// revision, and returns the revision's name for the job's status.
func (s *Store) Pin(ctx context.Context, job *api.TrainJob) (runtime *plan.Runtime, newRevision string, err error) {
	pinned, err := s.Pinned(ctx, job)
	if err != nil || pinned != nil && !pin.Due(job) || job.Status.Phase.Final() {
		return pinned, "", err
	}
	// Whoever asks for a repin has usually just edited the runtime.
	reader := client.Reader(s.cluster.Cache)
	if pin.Due(job) {
		reader = s.cluster.APIReader
	}
	object, err := pin.Current(ctx, reader, job, client.UnsafeDisableDeepCopy)
	if err != nil || object == nil {
		return pinned, "", err
	}
	current := plan.RuntimeOf(object)
	key := client.ObjectKey{Namespace: job.Namespace, Name: pin.Name(current)}
	return current, key.Name, s.createIfMissing(ctx, key, current, "the job pins this version of its runtime")
}

// Pinned returns the runtime that the job has pinned, or nil if there is none or it is lost. It creates a revision that
// someone has deleted again, from memory.
func (s *Store) Pinned(ctx context.Context, job *api.TrainJob) (*plan.Runtime, error) {
	key := client.ObjectKey{Namespace: job.Namespace, Name: job.Status.RuntimeRevision}
	if key.Name == "" {
		return nil, nil
	}
	if known, ok := s.recent.Get(key); ok {
		runtime := known.(*plan.Runtime)
		// A namespace that is being deleted takes no new objects.
		if err := s.createIfMissing(ctx, key, runtime, "it was deleted while the job uses it"); err != nil && !apierrors.IsForbidden(err) {
			return nil, err
		}
		return runtime, nil
	}
	runtime, err := pin.Stored(ctx, s.cluster.Cache, job)
	if runtime == nil && err == nil {
		runtime, err = pin.Stored(ctx, s.cluster.APIReader, job)
	}
	if runtime != nil {
		s.recent.Add(key, runtime)
	}
	return runtime, err
}

func (s *Store) createIfMissing(ctx context.Context, key client.ObjectKey, runtime *plan.Runtime, why string) error {
	if err := s.cluster.Cache.Get(ctx, key, &appsv1.ControllerRevision{}, client.UnsafeDisableDeepCopy); !apierrors.IsNotFound(err) {
		return err
	}
	revision, err := pin.Encode(key, runtime)
	if err != nil {
		return err
	}
	if err := s.cluster.Writer.Create(ctx, revision, why); client.IgnoreAlreadyExists(err) != nil {
		return fmt.Errorf("creating ControllerRevision %s: %w", key.Name, err)
	}
	return nil
}

// deleteIfUnused deletes a revision that no job uses. Owner references would do that too, but one for
// each of thousands of jobs would not fit in the object.
func (s *Store) deleteIfUnused(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
	revision := &appsv1.ControllerRevision{}
	if err := s.cluster.Cache.Get(ctx, request.NamespacedName, revision); err != nil {
		return reconcile.Result{}, client.IgnoreNotFound(err)
	}
	var jobs api.TrainJobList
	err := s.cluster.Cache.List(ctx, &jobs, client.InNamespace(request.Namespace), client.MatchingFields{revisionIndex: request.Name},
		client.Limit(1), client.UnsafeDisableDeepCopy)
	if err != nil || len(jobs.Items) > 0 {
		return reconcile.Result{}, err
	}
	// A revision is created just before the status that names it is written.
	runtime, err := pin.Decode(revision)
	if err != nil {
		return reconcile.Result{}, reconcile.TerminalError(err)
	}
	err = s.cluster.Cache.List(ctx, &jobs, client.InNamespace(request.Namespace), client.MatchingFields{unpinnedIndex: runtime.Name}, client.UnsafeDisableDeepCopy)
	if err != nil {
		return reconcile.Result{}, err
	}
	if slices.ContainsFunc(jobs.Items, func(job api.TrainJob) bool { return job.RuntimeKind() == runtime.Kind }) {
		return reconcile.Result{RequeueAfter: kube.MaxRetryDelay}, nil
	}
	return reconcile.Result{}, client.IgnoreNotFound(s.cluster.Writer.Delete(ctx, revision, "no job uses it", client.Preconditions{UID: &revision.UID}))
}
