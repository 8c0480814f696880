package planner

import (
	"fmt"
	"reflect"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/yaml"

	"github.com/trainyard-dev/trainyard/internal/autoscaler"
)

var (
	key = types.NamespacedName{Namespace: "team", Name: "job"}
	now = time.Date(2026, 1, 1, 12, 0, 0, 0, time.UTC)
)

func newJob() Job {
	return Job{Key: key, UID: "uid", Attempt: 2, Role: "node", Pod: &corev1.PodSpec{}, Min: 1, Max: 5, Step: 1, Size: 4}
}

// cached returns an object as the informers keep it, which is after two trims if it came in a streamed list.
func cached(t *testing.T, object any, text string) any {
	t.Helper()
	err := yaml.UnmarshalStrict([]byte(text), object)
	for i := 0; i < 2 && err == nil; i++ {
		object, err = trim(object)
	}
	if err != nil {
		t.Fatal(err)
	}
	return object
}

// The informers ask for a plan only if the cached objects differ.
func TestHeartbeatLeavesTheCachedObjectEqual(t *testing.T) {
	const object = `{metadata: {name: a, resourceVersion: "%d"}, status: {conditions: [{type: Ready, status: "True", message: "beat %[1]d"}]}}`
	for _, kind := range []runtime.Object{&corev1.Node{}, &corev1.Pod{}} {
		before, after := cached(t, kind.DeepCopyObject(), fmt.Sprintf(object, 1)), cached(t, kind.DeepCopyObject(), fmt.Sprintf(object, 2))
		if !reflect.DeepEqual(before, after) {
			t.Errorf("%+v became %+v", before, after)
		}
	}
}

func TestSnapshot(t *testing.T) {
	member := func(namespace string, attempt, index int) string {
		return fmt.Sprintf(`namespace: %s, annotations: {batch.kubernetes.io/job-completion-index: "%d"}, labels: {trainyard.dev/trainjob-name: job,
  trainyard.dev/trainjob-uid: uid, trainyard.dev/attempt: "%d", jobset.sigs.k8s.io/replicatedjob-name: node}`, namespace, index, attempt)
	}
	var pods []any
	// Each pod requests twice the memory of the last, so a sum tells which pods are in it.
	for i, p := range []struct{ metadata, spec string }{
		{member("team", 2, 0), "nodeName: up"},
		{member("team", 2, 3), "nodeName: up"},
		{member("team", 1, 1), "nodeName: up"},
		{member("other", 2, 1), "nodeName: up"},
		{"deletionTimestamp: 2026-01-01T12:00:10Z", "nodeName: up"},
		{"deletionTimestamp: 2026-01-01T11:00:00Z", "nodeName: up"},
		{member("team", 2, 2), "nodeName: down"},
		{member("team", 2, 1), ""},
		{"name: waiting", ""},
		{"name: gated", "schedulingGates: [{name: later}]"},
	} {
		pods = append(pods, cached(t, &corev1.Pod{},
			fmt.Sprintf("{metadata: {%s}, spec: {containers: [{resources: {requests: {memory: %d}}}], %s}}", p.metadata, 1<<i, p.spec)))
	}
	nodes := []any{
		cached(t, &corev1.Node{}, `{metadata: {name: up}, status: {conditions: [{type: Ready, status: "True"}]}}`),
		cached(t, &corev1.Node{}, `{metadata: {name: down}, status: {conditions: [{type: Ready, status: Unknown}]}}`),
	}
	cluster := snapshot(map[types.NamespacedName]trackedJob{key: {Job: newJob(), grant: autoscaler.Resize{Size: 3}}}, nodes, pods, 1, now)
	if len(cluster.Nodes) != 1 || len(cluster.Pending) != 1 || len(cluster.Jobs) != 1 {
		t.Fatalf("want one node, one pending pod and one job, got %+v", cluster)
	}

	sum := func(memory, pods int64) autoscaler.Resources {
		return autoscaler.Resources{{Name: corev1.ResourceMemory, Value: memory}, {Name: corev1.ResourcePods, Value: pods}}
	}
	node, job := cluster.Nodes[0], cluster.Jobs[0]
	if diff := cmp.Diff(
		[]any{sum(0b111111, 6), sum(0b010110, 3), "waiting", []string{"up", "", "down"}, sum(1, 1), true},
		[]any{node.Requested, node.Terminating, cluster.Pending[0].Key.Name, job.Nodes, job.Requirements.Requests, job.Stopping},
	); diff != "" {
		t.Errorf("requested, terminating, pending, and the job's nodes, requests and Stopping (-want +got):\n%s", diff)
	}
}

func TestAGrantHoldsOnlyForTheJobAndBoundsItWasPlannedFor(t *testing.T) {
	for name, test := range map[string]struct {
		change func(*Job)
		holds  bool
	}{
		"a new attempt":         {func(j *Job) { j.Attempt++ }, true},
		"new bounds":            {func(j *Job) { j.Max++ }, false},
		"a new job of its name": {func(j *Job) { j.UID = "another" }, false},
	} {
		for _, whilePlanning := range []bool{false, true} {
			p := &Planner{enqueue: func(types.NamespacedName) {}, jobs: map[types.NamespacedName]trackedJob{}}
			job := newJob()
			p.Track(job)
			planned := p.takeJobs()
			if test.change(&job); whilePlanning {
				p.Track(job)
			}
			p.storeGrants(planned, []autoscaler.Resize{{Job: key, Size: 2}})
			if nodes, _, ok := p.Track(job); ok != test.holds || ok && nodes != 2 {
				t.Errorf("%s (while planning: %v): Track returns %d, %v", name, whilePlanning, nodes, ok)
			}
		}
	}
}
