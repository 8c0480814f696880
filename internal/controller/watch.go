package controller

import (
	"context"
	"reflect"

	batchv1 "k8s.io/api/batch/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/source"
	jobset "sigs.k8s.io/jobset/api/jobset/v1alpha2"

	"github.com/trainyard-dev/trainyard/internal/observed"
	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
)

// watchOnce starts to watch a kind that may not have been installed when the controller started.
func (r *reconciler) watchOnce(kind schema.GroupVersionKind, newSource func() source.Source) error {
	r.watchedMutex.Lock()
	defer r.watchedMutex.Unlock()
	if r.watched.Has(kind) {
		return nil
	}
	if _, err := r.writer.RESTMapper().RESTMapping(kind.GroupKind(), kind.Version); err != nil {
		return err
	}
	r.watched.Insert(kind)
	return r.controller.Watch(newSource())
}

func ownerKey(child metav1.Object) types.NamespacedName {
	return types.NamespacedName{Namespace: child.GetNamespace(), Name: child.GetLabels()[api.JobNameLabel]}
}

func indexByOwner(child client.Object) []string { return []string{ownerKey(child).String()} }

func toOwner(_ context.Context, child client.Object) []reconcile.Request {
	return []reconcile.Request{{NamespacedName: ownerKey(child)}}
}

func toRevision(_ context.Context, job client.Object) []reconcile.Request {
	return []reconcile.Request{{NamespacedName: types.NamespacedName{Namespace: job.GetNamespace(), Name: job.(*api.TrainJob).Status.RuntimeRevision}}}
}

// toIndexed wakes the jobs that an index lists under an object's name.
func (r *reconciler) toIndexed(index string) handler.EventHandler {
	return handler.EnqueueRequestsFromMapFunc(func(ctx context.Context, object client.Object) []reconcile.Request {
		all := func(*api.TrainJob) bool { return true }
		return r.toJobs(all, client.InNamespace(object.GetNamespace()), client.MatchingFields{index: object.GetName()})(ctx, object)
	})
}

// toQueued wakes the jobs that are in a queue.
func (r *reconciler) toQueued() handler.EventHandler {
	return handler.EnqueueRequestsFromMapFunc(r.toJobs(func(job *api.TrainJob) bool { return job.Status.Queue != "" }))
}

// toJobs wakes the jobs that match.
func (r *reconciler) toJobs(match func(*api.TrainJob) bool, options ...client.ListOption) handler.MapFunc {
	return func(ctx context.Context, _ client.Object) []reconcile.Request {
		var jobs api.TrainJobList
		if err := r.cache.List(ctx, &jobs, append(options, client.UnsafeDisableDeepCopy)...); err != nil {
			log.FromContext(ctx).Error(err, "Can't list the jobs to wake")
		}
		var requests []reconcile.Request
		for i := range jobs.Items {
			if job := &jobs.Items[i]; match(job) {
				requests = append(requests, reconcile.Request{NamespacedName: client.ObjectKeyFromObject(job)})
			}
		}
		return requests
	}
}

var (
	jobSetChanged = predicate.Funcs{UpdateFunc: func(e event.UpdateEvent) bool {
		return !reflect.DeepEqual(observed.JobSetOf(e.ObjectOld.(*jobset.JobSet)), observed.JobSetOf(e.ObjectNew.(*jobset.JobSet))) ||
			!reflect.DeepEqual(e.ObjectOld.GetOwnerReferences(), e.ObjectNew.GetOwnerReferences()) || e.ObjectOld.GetUID() != e.ObjectNew.GetUID()
	}}
	jobChanged = predicate.Funcs{UpdateFunc: func(e event.UpdateEvent) bool {
		return *observed.JobOf(e.ObjectOld.(*batchv1.Job)) != *observed.JobOf(e.ObjectNew.(*batchv1.Job))
	}}
	onlyDeletes = predicate.Funcs{
		CreateFunc: func(event.CreateEvent) bool { return false },
		UpdateFunc: func(event.UpdateEvent) bool { return false },
	}
	// unpins passes the events in which a job lets go of a revision.
	unpins = predicate.Funcs{
		CreateFunc: func(event.CreateEvent) bool { return false },
		UpdateFunc: func(e event.UpdateEvent) bool {
			before := e.ObjectOld.(*api.TrainJob).Status.RuntimeRevision
			return before != "" && before != e.ObjectNew.(*api.TrainJob).Status.RuntimeRevision
		},
	}
)
