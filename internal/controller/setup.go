package controller

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"sync"
	"sync/atomic"
	"time"

	"github.com/samber/lo"
	batchv1 "k8s.io/api/batch/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime/schema"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/source"
	jobset "sigs.k8s.io/jobset/api/jobset/v1alpha2"

	"github.com/trainyard-dev/trainyard/internal/controller/agents"
	"github.com/trainyard-dev/trainyard/internal/controller/attempt"
	"github.com/trainyard-dev/trainyard/internal/controller/claims"
	"github.com/trainyard-dev/trainyard/internal/controller/diagnosis"
	"github.com/trainyard-dev/trainyard/internal/controller/failurelogs"
	"github.com/trainyard-dev/trainyard/internal/controller/guards"
	"github.com/trainyard-dev/trainyard/internal/controller/kube"
	"github.com/trainyard-dev/trainyard/internal/controller/nodes"
	"github.com/trainyard-dev/trainyard/internal/controller/planner"
	"github.com/trainyard-dev/trainyard/internal/controller/pods"
	"github.com/trainyard-dev/trainyard/internal/controller/queueing"
	"github.com/trainyard-dev/trainyard/internal/controller/runtimes"
	"github.com/trainyard-dev/trainyard/internal/controller/status"
	"github.com/trainyard-dev/trainyard/internal/decision"
	"github.com/trainyard-dev/trainyard/internal/observed"
	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
	"github.com/trainyard-dev/trainyard/pkg/framework"
)

// Options configures the controller.
type Options struct {
	Chain framework.Chain
	// Namespaces must be those of the manager's CacheOptions.
	Namespaces kube.Namespaces
	Workers    int
	LostNodes  decision.LostNodePolicy
	// MaxLoad is the share of the cluster that the planner may fill.
	MaxLoad float64
	Agents  agents.Options
}

// reconciler holds what all jobs share.
type reconciler struct {
	options   Options
	cluster   *kube.Cluster
	runtimes  *runtimes.Store
	pods      *pods.Store
	nodes     *nodes.Store
	claims    *claims.Manager
	queues    *queueing.Client
	diagnoser *diagnosis.Diagnoser
	planner   *planner.Planner
	agents    *agents.Server
	logs      failurelogs.Keeper
	status    status.Writer

	coscheduling attempt.CoschedulingTimer
	// memories holds a *memory for each job, by its key.
	memories    sync.Map
	resizeProbe atomic.Pointer[resizeProbe]
	// staleBackoff spaces the reconciles of a job whose caches stay behind, since each may ask the API server for all of
	// the job's pods. The event that the cache is missing enqueues the job anyway, when it comes.
	staleBackoff workqueue.TypedRateLimiter[client.ObjectKey]
}

// Setup adds the controller to a manager that was made with NewScheme and CacheOptions.
func Setup(mgr manager.Manager, options Options) error {
	if err := requireAPIs(mgr.GetRESTMapper()); err != nil {
		return err
	}
	c := &reconciler{options: options, staleBackoff: workqueue.NewTypedItemExponentialFailureRateLimiter[client.ObjectKey](100*time.Millisecond, kube.MaxRetryDelay)}
	c.resizeProbe.Store(&resizeProbe{})
	jobs, err := builder.ControllerManagedBy(mgr).For(&api.TrainJob{}).WithOptions(controller.Options{
		MaxConcurrentReconciles: options.Workers,
		UsePriorityQueue:        new(true),
		RateLimiter:             workqueue.NewTypedItemExponentialFailureRateLimiter[reconcile.Request](50*time.Millisecond, kube.MaxRetryDelay),
		ReconciliationTimeout:   time.Minute,
		// A new leader lists all jobs' pods. If it gave up, the next would only start over.
		CacheSyncTimeout: 15 * time.Minute,
	}).WatchesRawSource(source.Kind(mgr.GetCache(), &api.TrainJob{}, prioritizeActiveJobs)).Build(c)
	if err != nil {
		return err
	}
	if c.cluster, err = kube.NewCluster(mgr, jobs, options.Namespaces, trim); err != nil {
		return err
	}
	// Each package adds its own watches and indexes.
	ctx := context.Background()
	var errs [5]error
	c.runtimes, errs[0] = runtimes.NewStore(ctx, mgr, c.cluster)
	c.pods, errs[1] = pods.NewStore(c.cluster)
	c.nodes, errs[2] = nodes.NewStore(c.cluster, c.pods.JobsOn)
	c.claims, errs[3] = claims.NewManager(ctx, c.cluster, c.runtimes, options.Workers)
	c.queues, errs[4] = queueing.NewClient(mgr, c.cluster, options.Chain)
	c.diagnoser, c.status = diagnosis.New(c.cluster.APIReader), status.NewWriter(c.cluster)
	return errors.Join(errors.Join(errs[:]...), guards.AddIndex(c.cluster), c.addRunnables(mgr), watchJobSetsAndJobs(c.cluster))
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

func watchJobSetsAndJobs(c *kube.Cluster) error {
	jobSetChanged := predicate.Funcs{UpdateFunc: func(e event.UpdateEvent) bool {
		return !reflect.DeepEqual(observed.JobSetOf(e.ObjectOld.(*jobset.JobSet)), observed.JobSetOf(e.ObjectNew.(*jobset.JobSet))) ||
			!reflect.DeepEqual(e.ObjectOld.GetOwnerReferences(), e.ObjectNew.GetOwnerReferences()) || e.ObjectOld.GetUID() != e.ObjectNew.GetUID()
	}}
	return errors.Join(c.IndexWhenLeading(&batchv1.Job{}, kube.OwnerIndex, kube.IndexByOwner),
		c.Watch(c.ChildSource(&jobset.JobSet{}, jobSetChanged)), c.Watch(kube.StoreSource(c.Children, &batchv1.Job{}, newsOfJob)))
}

// newsOfJob takes it for routine that a Job has no pods yet, which matters only after many seconds.
func newsOfJob(before, after *batchv1.Job, _ bool) kube.News {
	jobs := lo.Uniq([]client.ObjectKey{kube.OwnerKey(before), kube.OwnerKey(after)})
	old, summary := *observed.JobOf(before), *observed.JobOf(after)
	switch {
	case before == after:
		return kube.News{Jobs: jobs}
	case old == summary:
		return kube.News{}
	}
	old.NoPodsSince, old.ResourceVersion = summary.NoPodsSince, summary.ResourceVersion
	return kube.News{Jobs: jobs, IsRoutine: old == summary}
}

// addRunnables starts the planner and the agents' endpoint. Each enqueues the jobs that it has news for.
func (c *reconciler) addRunnables(mgr manager.Manager) error {
	var queue atomic.Pointer[kube.WorkQueue]
	// Until the controller has its queue, every job is about to be reconciled anyway.
	enqueue := func(key client.ObjectKey, delay time.Duration) {
		if q := queue.Load(); q != nil {
			(*q).AddAfter(reconcile.Request{NamespacedName: key}, delay)
		}
	}
	c.planner = planner.New(mgr, c.options.MaxLoad, func(key client.ObjectKey) { enqueue(key, 0) })
	c.agents = agents.NewServer(c.cluster, c.options.Agents, enqueue)
	core, err := corev1client.NewForConfigAndClient(mgr.GetConfig(), mgr.GetHTTPClient())
	c.logs = failurelogs.Keeper{Writer: c.cluster.Writer, Pods: core, Agents: &c.agents.Store}
	return errors.Join(err, mgr.Add(c.planner), mgr.Add(c.agents), c.cluster.Watch(source.Func(func(_ context.Context, q kube.WorkQueue) error {
		queue.Store(&q)
		return nil
	})))
}
