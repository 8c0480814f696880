package controller

import (
	"context"
	"errors"
	"fmt"
	"io"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/trainyard-dev/trainyard/internal/controller/kube"
)

func TestEveryErrorButALaggingCacheIsReturnedForLogging(t *testing.T) {
	conflict := fmt.Errorf("writing status: %w", apierrors.NewConflict(schema.GroupResource{}, "job", io.EOF))
	for _, c := range []struct {
		err    error
		logged bool
	}{
		{kube.ErrStale, false},
		{errors.Join(kube.ErrStale, conflict), false},
		{errors.Join(kube.ErrStale, io.ErrClosedPipe), true},
		{fmt.Errorf("acting: %w", errors.Join(conflict, errors.Join(io.ErrClosedPipe))), true},
	} {
		r := &run{reconciler: &reconciler{staleBackoff: workqueue.DefaultTypedControllerRateLimiter[client.ObjectKey]()}}
		result, err := r.do(t.Context(), func(context.Context) error { return c.err })
		if (err != nil) != c.logged || (result.RequeueAfter > 0) == c.logged {
			t.Errorf("%q gives %+v and the error %v", c.err, result, err)
		}
	}
}
