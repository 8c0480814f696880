package controller

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"golang.org/x/time/rate"
	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	expiring "k8s.io/apimachinery/pkg/util/cache"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/tools/events"
	"k8s.io/client-go/util/workqueue"
	"k8s.io/utils/clock"
	"k8s.io/utils/keymutex"
	"k8s.io/utils/lru"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/source"
	jobset "sigs.k8s.io/jobset/api/jobset/v1alpha2"

	"github.com/trainyard-dev/trainyard/internal/controller/planner"
	"github.com/trainyard-dev/trainyard/internal/decision"
	"github.com/trainyard-dev/trainyard/internal/explain"
	"github.com/trainyard-dev/trainyard/internal/jobspec"
	"github.com/trainyard-dev/trainyard/internal/observed"
	"github.com/trainyard-dev/trainyard/internal/pin"
	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
	"github.com/trainyard-dev/trainyard/pkg/framework"
)

// Options configures the controller.
type Options struct {
	Chain   framework.Chain
	Workers int
	Nodes   decision.NodePolicy
	// MaxLoad is the share of the cluster that the planner may fill.
	MaxLoad float64
}

const (
	// ownerIndex finds children by the namespace and name of their TrainJob.
	ownerIndex = "owner"
	// revisionIndex finds jobs by their pinned revision, and unpinnedIndex by the runtime that they have yet to pin.
	revisionIndex = "revision"
	unpinnedIndex = "unpinned"

	// maxRetryDelay is how soon a job goes on after a refusal is lifted, of which no event tells.
	maxRetryDelay = 15 * time.Second
)

type workQueue = workqueue.TypedRateLimitingInterface[reconcile.Request]

type reconciler struct {
	options Options
	clock   clock.PassiveClock
	// cache and children may lag. live is the API server, for the few reads that must not.
	cache, children cache.Cache
	live            client.Reader
	writer          client.Client
	terse           terseWriter
	recorder        events.EventRecorder
	planner         *planner.Planner
	allWorkloads    *workloadCache
	// queueAnswers holds for a moment what Kueue said of jobs that name no queue.
	queueAnswers *expiring.Expiring

	folderLocks    keymutex.KeyMutex
	pods           podStore
	nodes          nodeStore
	memos          memos
	deletedJobs    deletedJobs
	warnings       warnings
	elasticGate    gateProbe
	progressBudget *rate.Limiter
	staleBackoff   workqueue.TypedRateLimiter[reconcile.Request]
	// runtimes holds decoded revisions by their key, and their names by the version of the runtime.
	runtimes *lru.Cache

	controller   controller.Controller
	watchedMutex sync.Mutex
	watched      sets.Set[schema.GroupVersionKind]
}

// Setup adds the controller to a manager that was made with NewScheme and CacheOptions.
func Setup(mgr manager.Manager, options Options) error {
	if err := requireAPIs(mgr.GetRESTMapper()); err != nil {
		return err
	}
	children, err := addChildCache(mgr)
	if err != nil {
		return err
	}
	allWorkloads, err := addWorkloadCache(mgr)
	if err != nil {
		return err
	}
	terse, err := newTerseWriter(mgr)
	if err != nil {
		return err
	}
	r := &reconciler{
		options: options, clock: clock.RealClock{},
		cache: mgr.GetCache(), children: children, live: mgr.GetAPIReader(), writer: mgr.GetClient(), terse: terse,
		recorder:       mgr.GetEventRecorder("trainyard"),
		allWorkloads:   allWorkloads,
		folderLocks:    keymutex.NewHashed(16 * options.Workers),
		queueAnswers:   expiring.NewExpiring(),
		pods:           podStore{byJob: map[types.NamespacedName]*jobPods{}},
		nodes:          nodeStore{ready: sets.New[string](), down: map[string]observed.DownNode{}},
		memos:          memos{byJob: map[types.NamespacedName]*memo{}},
		warnings:       warnings{live: mgr.GetAPIReader(), recent: expiring.NewExpiring()},
		progressBudget: rate.NewLimiter(progressRate, progressBurst),
		staleBackoff:   newStaleBackoff(),
		runtimes:       lru.New(1024),
		watched:        sets.New[schema.GroupVersionKind](),
	}
	if err := r.addIndexes(context.Background()); err != nil {
		return err
	}
	wishes, err := r.addPlanner(mgr)
	if err != nil {
		return err
	}

	toOwner := handler.EnqueueRequestsFromMapFunc(toOwner)
	r.controller, err = builder.ControllerManagedBy(mgr).
		For(&api.TrainJob{}).
		WatchesRawSource(source.Kind[client.Object](children, &jobset.JobSet{}, toOwner, jobSetChanged)).
		WatchesRawSource(source.Kind[client.Object](children, &batchv1.Job{}, toOwner, jobChanged)).
		WatchesRawSource(source.Kind(children, &corev1.Pod{}, r.pods.handler())).
		WatchesRawSource(source.Kind(r.cache, &corev1.Node{}, r.nodeHandler())).
		WatchesRawSource(wishes).
		Watches(&api.TrainingRuntime{}, r.toIndexed(unpinnedIndex)).
		Watches(&api.ClusterTrainingRuntime{}, r.toIndexed(unpinnedIndex)).
		Watches(&appsv1.ControllerRevision{}, r.toIndexed(revisionIndex), builder.WithPredicates(onlyDeletes)).
		WatchesMetadata(metadataOf(crdKind), r.toQueued()).
		WithOptions(controller.Options{
			MaxConcurrentReconciles: options.Workers,
			RateLimiter:             workqueue.NewTypedItemExponentialFailureRateLimiter[reconcile.Request](50*time.Millisecond, maxRetryDelay),
			ReconciliationTimeout:   time.Minute,
		}).
		Build(r)
	if err != nil {
		return err
	}
	if err := r.watchClaims(context.Background()); err != nil {
		return err
	}
	if err := builder.ControllerManagedBy(mgr).Named("kueue").For(metadataOf(crdKind)).Complete(reconcile.Func(r.watchKueue)); err != nil {
		return err
	}
	return builder.ControllerManagedBy(mgr).
		For(&appsv1.ControllerRevision{}).
		Watches(&api.TrainJob{}, handler.EnqueueRequestsFromMapFunc(toRevision), builder.WithPredicates(unpins)).
		Complete(reconcile.Func(r.collectRevision))
}

func requireAPIs(mapper meta.RESTMapper) error {
	var errs []error
	for kind, remedy := range map[schema.GroupVersionKind]string{
		api.GroupVersion.WithKind(api.TrainJobKind): "install Trainyard's CRDs",
		jobset.GroupVersion.WithKind("JobSet"):      "install JobSet v0.12 or later: https://jobset.sigs.k8s.io/docs/installation/",
	} {
		_, err := mapper.RESTMapping(kind.GroupKind(), kind.Version)
		if meta.IsNoMatchError(err) {
			err = fmt.Errorf("this cluster has no %s (%s); %s", kind.Kind, kind.GroupVersion(), remedy)
		}
		errs = append(errs, err)
	}
	return errors.Join(errs...)
}

func (r *reconciler) addIndexes(ctx context.Context) error {
	return errors.Join(
		r.children.IndexField(ctx, &batchv1.Job{}, ownerIndex, indexByOwner),
		r.children.IndexField(ctx, &corev1.Pod{}, ownerlessIndex, indexOwnerless),
		r.cache.IndexField(ctx, &api.TrainJob{}, revisionIndex, func(object client.Object) []string {
			return []string{object.(*api.TrainJob).Status.RuntimeRevision}
		}),
		r.cache.IndexField(ctx, &api.TrainJob{}, unpinnedIndex, func(object client.Object) []string {
			job := object.(*api.TrainJob)
			unpinned := job.Status.RuntimeRevision == "" || job.Status.Reason == explain.ReasonRuntimeNotFound || pin.Requested(job)
			if !unpinned || job.Status.Phase.Final() || !jobspec.Managed(job) {
				return nil
			}
			return []string{job.Spec.RuntimeRef.Name}
		}),
	)
}

// addPlanner returns the source through which the planner wakes a job that it wants resized.
func (r *reconciler) addPlanner(mgr manager.Manager) (source.Source, error) {
	// The planner has no wishes before a reconcile has given it a job, and by then the queue is set.
	var queue workQueue
	r.planner = planner.New(mgr, r.options.MaxLoad, func(key types.NamespacedName) { queue.Add(reconcile.Request{NamespacedName: key}) })
	return source.Func(func(_ context.Context, q workQueue) error {
		queue = q
		return nil
	}), mgr.Add(r.planner)
}
