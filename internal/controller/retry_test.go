package controller

import (
	"errors"
	"fmt"
	"io"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
)

func TestEveryErrorButALaggingCacheIsReturnedForLogging(t *testing.T) {
	conflict := fmt.Errorf("writing status: %w", apierrors.NewConflict(schema.GroupResource{}, "job", io.EOF))
	for _, c := range []struct {
		err    error
		logged bool
	}{
		{errStale, false},
		{errors.Join(errStale, conflict), false},
		{errors.Join(errStale, io.ErrClosedPipe), true},
		{fmt.Errorf("acting: %w", errors.Join(conflict, errors.Join(io.ErrClosedPipe))), true},
	} {
		result, err := (&reconciler{staleBackoff: newStaleBackoff()}).retry(reconcile.Request{}, c.err)
		if (err != nil) != c.logged || (result.RequeueAfter > 0) == c.logged {
			t.Errorf("%q gives %+v and the error %v", c.err, result, err)
		}
	}
}
