package kube

import (
	"context"
	"encoding/json"
	"io"
	"net/http"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	utiljson "k8s.io/apimachinery/pkg/util/json"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/rest"
	toolscache "k8s.io/client-go/tools/cache"
	jobset "sigs.k8s.io/jobset/api/jobset/v1alpha2"
)

// A custom resource is served as JSON only, and client-go parses each event of a watch five times: to find its end, and then twice each for
// the event and the object, first to learn their kinds. A JobSet is large, and changes with each of its pods' steps.

// newChildInformer returns a cache.Options.NewInformer that parses the JobSets which match the selector just twice.
func newChildInformer(api rest.Interface, selector string) func(toolscache.ListerWatcher, runtime.Object, time.Duration, toolscache.Indexers) toolscache.SharedIndexInformer {
	watchJobSets := func(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
		options.Watch, options.AllowWatchBookmarks, options.LabelSelector = true, true, selector
		body, err := api.Get().AbsPath("apis", jobset.GroupVersion.String()).Resource("jobsets").SetHeader("Accept", runtime.ContentTypeJSON).
			SpecificallyVersionedParams(&options, metav1.ParameterCodec, metav1.SchemeGroupVersion).Stream(ctx)
		if err != nil {
			return nil, err
		}
		return watchOfJobSets(body), nil
	}
	return func(source toolscache.ListerWatcher, kind runtime.Object, resync time.Duration, indexers toolscache.Indexers) toolscache.SharedIndexInformer {
		if _, isJobSet := kind.(*jobset.JobSet); isJobSet {
			source = &toolscache.ListWatch{ListWithContextFunc: toolscache.ToListerWithContext(source).ListWithContext, WatchFuncWithContext: watchJobSets}
		}
		return toolscache.NewSharedIndexInformer(source, kind, resync, indexers)
	}
}

func watchOfJobSets(body io.ReadCloser) watch.Interface {
	return watch.NewStreamWatcher(jobSetDecoder{json.NewDecoder(body), body},
		apierrors.NewClientErrorReporter(http.StatusInternalServerError, http.MethodGet, "ClientWatchDecoding"))
}

type jobSetDecoder struct {
	events *json.Decoder
	body   io.Closer
}

// Decode implements watch.Decoder.
func (d jobSetDecoder) Decode() (watch.EventType, runtime.Object, error) {
	var event struct {
		Type   watch.EventType
		Object json.RawMessage
	}
	if err := d.events.Decode(&event); err != nil {
		return "", nil, err
	}
	var object runtime.Object = &jobset.JobSet{}
	if event.Type == watch.Error {
		object = &metav1.Status{}
	}
	return event.Type, object, utiljson.Unmarshal(event.Object, object)
}

// Close implements watch.Decoder.
func (d jobSetDecoder) Close() { _ = d.body.Close() }
