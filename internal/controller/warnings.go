package controller

import (
	"context"
	"strings"
	"time"

	"golang.org/x/sync/singleflight"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// warnings reads warning events for stuck jobs. The API server goes through all of a namespace's events
// whatever the selector, and jobs get stuck by the hundred when it is slow, so they share one list.
type warnings struct {
	live client.Reader
	// recent holds a warningsBySubject for each namespace.
	recent  *cache.Expiring
	listing singleflight.Group
}

type warningsBySubject map[types.UID]warning

type warning struct{ name, message string }

const warningsFreshFor = 2 * time.Second

// latest returns the latest warning about an object that is not a pod, if there is one.
func (w *warnings) latest(ctx context.Context, namespace string, subject types.UID) (string, error) {
	found, err, _ := w.listing.Do(namespace, func() (any, error) {
		if known, ok := w.recent.Get(namespace); ok {
			return known, nil
		}
		listed, err := w.list(ctx, namespace)
		if err == nil {
			w.recent.Set(namespace, listed, warningsFreshFor)
		}
		return listed, err
	})
	return strings.TrimPrefix(found.(warningsBySubject)[subject].message, "(combined from similar events): "), err
}

func (w *warnings) list(ctx context.Context, namespace string) (warningsBySubject, error) {
	var events corev1.EventList
	err := w.live.List(ctx, &events, client.InNamespace(namespace), client.MatchingFieldsSelector{Selector: fields.AndSelectors(
		fields.OneTermEqualSelector("type", corev1.EventTypeWarning), fields.OneTermNotEqualSelector("involvedObject.kind", "Pod"))})
	latest := warningsBySubject{}
	for i := range events.Items {
		// An event's name ends in the time at which it was first seen.
		if event := &events.Items[i]; event.Name > latest[event.InvolvedObject.UID].name {
			latest[event.InvolvedObject.UID] = warning{event.Name, event.Message}
		}
	}
	return latest, err
}
