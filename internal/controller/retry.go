package controller

import (
	"errors"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
)

// errStale ends a pass that turned out to work from an outdated cache.
var errStale = errors.New("the cache is behind")

// newStaleBackoff spaces the passes of a job whose caches stay behind, since each may ask the API server for all of
// the job's pods. The event that the cache is missing wakes the job anyway, when it comes.
func newStaleBackoff() workqueue.TypedRateLimiter[reconcile.Request] {
	return workqueue.NewTypedItemExponentialFailureRateLimiter[reconcile.Request](100*time.Millisecond, maxRetryDelay)
}

// retry turns the error that ended a pass into its result. Only a lagging cache is not worth logging.
func (r *reconciler) retry(request reconcile.Request, err error) (reconcile.Result, error) {
	if onlyCacheLag(err) {
		return reconcile.Result{RequeueAfter: r.staleBackoff.When(request)}, nil
	}
	return reconcile.Result{}, err
}

// onlyCacheLag reports whether an error, and every error that is joined in it, comes from a cache that is behind.
func onlyCacheLag(err error) bool {
	if joined, ok := err.(interface{ Unwrap() []error }); ok {
		return !slices.ContainsFunc(joined.Unwrap(), func(part error) bool { return !onlyCacheLag(part) })
	}
	if wrapped := errors.Unwrap(err); wrapped != nil {
		return onlyCacheLag(wrapped)
	}
	return errors.Is(err, errStale) || errors.Is(err, errNoWorkloadsYet) || apierrors.IsConflict(err)
}
