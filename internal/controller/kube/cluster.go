// Package kube is how the controller's packages reach the cluster: the caches, the API reader, the watches,
// and the one Writer, which logs every change.
package kube

import (
	"context"
	"errors"
	"strings"
	"sync"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/rest"
	toolscache "k8s.io/client-go/tools/cache"
	"k8s.io/client-go/tools/events"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/cluster"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/source"
	jobset "sigs.k8s.io/jobset/api/jobset/v1alpha2"

	"github.com/trainyard-dev/trainyard/internal/observed"
	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
)

// ErrStale ends a reconcile that turned out to work from an outdated cache.
var ErrStale = errors.New("the cache is behind")

const (
	// MaxRetryDelay is how soon a job goes on after a change of which no event tells, such as a lifted refusal.
	MaxRetryDelay = 15 * time.Second
	// OwnerIndex finds children by the namespace and name of their TrainJob.
	OwnerIndex = "owner"
)

// WorkQueue is the queue of TrainJobs to reconcile.
type WorkQueue = workqueue.TypedRateLimitingInterface[reconcile.Request]

// Cluster holds the controller's clients.
type Cluster struct {
	// Cache holds what users and administrators write, and Children what was made for a job. Both may lag.
	Cache, Children cache.Cache
	// Namespaces are those that the caches hold. The controller may have no right to read any other.
	Namespaces Namespaces
	// APIReader is for the few reads that must not lag.
	APIReader client.Reader
	Writer    Writer
	Recorder  events.EventRecorder
	// Watch adds a source to the TrainJob controller.
	Watch func(source.Source) error

	mapper  meta.RESTMapper
	mutex   sync.Mutex
	watched sets.Set[schema.GroupVersionKind]
}

// NewCluster returns the clients of a manager and its TrainJob controller.
func NewCluster(mgr manager.Manager, jobs controller.Controller, watched Namespaces, transform toolscache.TransformFunc) (*Cluster, error) {
	selector, err := labels.Parse(api.JobNameLabel)
	if err != nil {
		return nil, err
	}
	// The children have a cache of their own, because a filter for a single kind needs that kind to be installed at the start.
	children, err := AddCache(mgr, cache.Options{DefaultNamespaces: watched.ForCache(), DefaultLabelSelector: selector, DefaultTransform: transform})
	if err != nil {
		return nil, err
	}
	metadataClient, err := rest.UnversionedRESTClientForConfigAndClient(metadata.ConfigFor(mgr.GetConfig()), mgr.GetHTTPClient())
	return &Cluster{
		Cache: mgr.GetCache(), Children: children, Namespaces: watched, APIReader: mgr.GetAPIReader(),
		Writer: Writer{mgr.GetClient(), metadataClient}, Recorder: mgr.GetEventRecorder("trainyard"),
		Watch: jobs.Watch, mapper: mgr.GetRESTMapper(), watched: sets.New[schema.GroupVersionKind](),
	}, err
}

// AddCache adds a cache beside the manager's own.
func AddCache(mgr manager.Manager, options cache.Options) (cache.Cache, error) {
	options.Mapper = mgr.GetRESTMapper()
	added, err := cluster.New(mgr.GetConfig(), func(o *cluster.Options) {
		o.Scheme, o.HTTPClient, o.Cache = mgr.GetScheme(), mgr.GetHTTPClient(), options
	})
	if err != nil {
		return nil, err
	}
	return added.GetCache(), mgr.Add(added)
}

// IndexWhenLeading adds an index of children once this replica leads, before its first reconcile. Adding it sooner would start
// the kind's watch sooner. If that lagged at the takeover, it would bring back pods and Jobs whose end the last leader has answered.
func (c *Cluster) IndexWhenLeading(kind client.Object, index string, values client.IndexerFunc) error {
	return c.Watch(source.Func(func(ctx context.Context, _ WorkQueue) error { return c.Children.IndexField(ctx, kind, index, values) }))
}

// WatchOnce starts to watch a kind that may not have been installed when the controller started.
func (c *Cluster) WatchOnce(kind schema.GroupVersionKind, newSource func() source.Source) error {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	if c.watched.Has(kind) {
		return nil
	}
	if _, err := c.mapper.RESTMapping(kind.GroupKind(), kind.Version); err != nil {
		return err
	}
	c.watched.Insert(kind)
	return c.Watch(newSource())
}

// Serves reports whether the API server has a kind, in any version.
func (c *Cluster) Serves(kind schema.GroupKind) (bool, error) {
	_, err := c.mapper.RESTMapping(kind)
	if meta.IsNoMatchError(err) {
		return false, nil
	}
	return err == nil, err
}

// ChildSource enqueues a job when one of its children of this kind changes.
func (c *Cluster) ChildSource(kind client.Object, predicates ...predicate.Predicate) source.Source {
	return source.Kind(c.Children, kind, handler.EnqueueRequestsFromMapFunc(func(_ context.Context, child client.Object) []reconcile.Request {
		return []reconcile.Request{{NamespacedName: OwnerKey(child)}}
	}), predicates...)
}

// News names the jobs that an event concerns. It is routine if it only tells how far their pods have come, and no decision waits for it.
type News struct {
	Jobs      []client.ObjectKey
	IsRoutine bool
}

// routineDelay lets one reconcile take in much routine news, unless other news brings it about sooner.
const routineDelay = 500 * time.Millisecond

// StoreSource gives each event of a kind to a store, and enqueues the jobs that the store returns. Only in an update
// does before differ from after.
func StoreSource[T client.Object](from cache.Cache, kind T, record func(before, after T, deleted bool) News) source.Source {
	enqueue := func(queue WorkQueue, news News) {
		for _, key := range news.Jobs {
			if request := (reconcile.Request{NamespacedName: key}); news.IsRoutine {
				queue.AddAfter(request, routineDelay)
			} else {
				queue.Add(request)
			}
		}
	}
	return source.Kind(from, kind, handler.TypedFuncs[T, reconcile.Request]{
		CreateFunc: func(_ context.Context, e event.TypedCreateEvent[T], queue WorkQueue) {
			enqueue(queue, record(e.Object, e.Object, false))
		},
		UpdateFunc: func(_ context.Context, e event.TypedUpdateEvent[T], queue WorkQueue) {
			enqueue(queue, record(e.ObjectOld, e.ObjectNew, false))
		},
		DeleteFunc: func(_ context.Context, e event.TypedDeleteEvent[T], queue WorkQueue) {
			enqueue(queue, record(e.Object, e.Object, true))
		},
	})
}

// Requests returns a request for each cached TrainJob that matches. A nil match takes all that are listed.
func (c *Cluster) Requests(ctx context.Context, match func(*api.TrainJob) bool, options ...client.ListOption) (requests []reconcile.Request) {
	var jobs api.TrainJobList
	if err := c.Cache.List(ctx, &jobs, append(options, client.UnsafeDisableDeepCopy)...); err != nil {
		log.FromContext(ctx).Error(err, "Can't list the jobs to enqueue")
	}
	for i := range jobs.Items {
		if job := &jobs.Items[i]; match == nil || match(job) {
			requests = append(requests, reconcile.Request{NamespacedName: client.ObjectKeyFromObject(job)})
		}
	}
	return requests
}

// CachedJobs returns the batch Jobs of every TrainJob that has had this name. They belong to the cache.
func (c *Cluster) CachedJobs(ctx context.Context, key client.ObjectKey) ([]batchv1.Job, error) {
	var jobs batchv1.JobList
	err := c.Children.List(ctx, &jobs, client.MatchingFields{OwnerIndex: key.String()}, client.UnsafeDisableDeepCopy)
	return jobs.Items, err
}

// CachedJobSet returns the JobSet of this name, whoever owns it, or an empty one. It belongs to the cache.
func (c *Cluster) CachedJobSet(ctx context.Context, key client.ObjectKey) (*jobset.JobSet, error) {
	set := &jobset.JobSet{}
	return set, client.IgnoreNotFound(c.Children.Get(ctx, key, set, client.UnsafeDisableDeepCopy))
}

// ReadPods lists a TrainJob's pods from the API server.
func (c *Cluster) ReadPods(ctx context.Context, namespace string, job types.UID) (pods []*observed.Pod, err error) {
	var list corev1.PodList
	err = c.APIReader.List(ctx, &list, client.InNamespace(namespace), client.MatchingLabels{api.JobUIDLabel: string(job)})
	for i := range list.Items {
		if pod := &list.Items[i]; MadeForJob(pod, "Job") {
			pods = append(pods, observed.PodOf(pod, nil))
		}
	}
	return pods, err
}

// OwnerKey is the namespace and name of the TrainJob in a child's labels.
func OwnerKey(child metav1.Object) client.ObjectKey {
	return client.ObjectKey{Namespace: child.GetNamespace(), Name: child.GetLabels()[api.JobNameLabel]}
}

// IndexByOwner is the function of OwnerIndex.
func IndexByOwner(child client.Object) []string { return []string{OwnerKey(child).String()} }

// MadeForJob reports whether a labelled Job or pod descends from the TrainJob that its label names. Labels
// alone get copied, as by `kubectl debug`. A Job whose JobSet was deleted around it still counts.
func MadeForJob(object metav1.Object, parentKind string) bool {
	name := object.GetLabels()[api.JobNameLabel]
	prefix := name + "-" + object.GetLabels()[jobset.ReplicatedJobNameKey] + "-"
	parent := metav1.GetControllerOfNoCopy(object)
	if parent == nil {
		return parentKind == "JobSet" && strings.HasPrefix(object.GetName(), prefix)
	}
	return parent.Kind == parentKind && (parent.Name == name || strings.HasPrefix(parent.Name, prefix))
}

// SetOwner makes the job an object's controller and only owner.
func SetOwner(object metav1.Object, job *api.TrainJob) {
	object.SetOwnerReferences([]metav1.OwnerReference{*metav1.NewControllerRef(job, api.GroupVersion.WithKind(api.TrainJobKind))})
}

// MetadataOf returns an empty object with which to read only the metadata of a kind.
func MetadataOf(kind schema.GroupVersionKind) *metav1.PartialObjectMetadata {
	return &metav1.PartialObjectMetadata{TypeMeta: metav1.TypeMeta{APIVersion: kind.GroupVersion().String(), Kind: kind.Kind}}
}

// MetadataListOf is MetadataOf for a list.
func MetadataListOf(kind schema.GroupVersionKind) *metav1.PartialObjectMetadataList {
	return &metav1.PartialObjectMetadataList{TypeMeta: metav1.TypeMeta{APIVersion: kind.GroupVersion().String(), Kind: kind.Kind + "List"}}
}
