package kube

import (
	"io"
	"strings"
	"testing"

	"github.com/samber/lo"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/watch"
	jobset "sigs.k8s.io/jobset/api/jobset/v1alpha2"
)

func eventsOf(stream string) []watch.Event {
	return lo.ChannelToSlice(watchOfJobSets(io.NopCloser(strings.NewReader(stream))).ResultChan())
}

func TestAWatchOfJobSetsPassesOnChangesAndItsExpiry(t *testing.T) {
	events := eventsOf(`{"type": "MODIFIED", "object": {"metadata": {"name": "a"}, "status": {"restarts": 2}}}
		{"type": "ERROR", "object": {"kind": "Status", "status": "Failure", "reason": "Expired", "code": 410}}`)
	if len(events) != 2 {
		t.Fatalf("got %v", events)
	}
	if set, ok := events[0].Object.(*jobset.JobSet); !ok || events[0].Type != watch.Modified || set.Name != "a" || set.Status.Restarts != 2 {
		t.Errorf("the change is %v", events[0])
	}
	// The informer lists afresh on this error.
	if events[1].Type != watch.Error || !apierrors.IsResourceExpired(apierrors.FromObject(events[1].Object)) {
		t.Errorf("the expiry is %v", events[1])
	}
}

func TestAWatchOfJobSetsEndsWithNoPartOfAnEvent(t *testing.T) {
	if events := eventsOf(`{"type": "ADDED", "object": {"metadata": {"na`); len(events) > 0 {
		t.Errorf("a stream that breaks off gives %v", events)
	}
	if events := eventsOf(`{"type": "ADDED", "object": {"metadata": 1}}`); len(events) != 1 || events[0].Type != watch.Error {
		t.Errorf("an object that doesn't parse gives %v", events)
	}
}
