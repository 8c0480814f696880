package metrics

import (
	"fmt"
	"maps"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/prometheus/client_golang/prometheus"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	toolscache "k8s.io/client-go/tools/cache"
	clocktesting "k8s.io/utils/clock/testing"
	"sigs.k8s.io/yaml"

	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
)

var epoch = time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)

// job is created at the epoch. In its status, "@MM:SS" is that long after.
func job(t *testing.T, uid, status string) *api.TrainJob {
	t.Helper()
	job := &api.TrainJob{ObjectMeta: metav1.ObjectMeta{UID: types.UID(uid), CreationTimestamp: metav1.NewTime(epoch)}}
	parts := strings.Split(status, "@")
	for i := 1; i < len(parts); i++ {
		parts[i] = `"2030-01-01T00:` + parts[i][:5] + `Z"` + parts[i][5:]
	}
	if err := yaml.UnmarshalStrict([]byte("{"+strings.Join(parts, "")+"}"), &job.Status); err != nil {
		t.Fatal(err)
	}
	return job
}

// gather returns every series by a short name, and a histogram as its count and sum.
func gather(t *testing.T, c prometheus.Collector) map[string]float64 {
	t.Helper()
	registry := prometheus.NewPedanticRegistry()
	registry.MustRegister(c)
	families, err := registry.Gather()
	if err != nil {
		t.Fatal(err)
	}
	series := map[string]float64{}
	for _, family := range families {
		for _, metric := range family.GetMetric() {
			name := strings.TrimPrefix(family.GetName(), "trainyard_")
			for _, label := range metric.GetLabel() {
				name += "/" + label.GetValue()
			}
			if histogram := metric.GetHistogram(); histogram != nil {
				series[name+"/count"], series[name+"/sum"] = float64(histogram.GetSampleCount()), histogram.GetSampleSum()
			} else {
				series[name] = metric.GetCounter().GetValue() + metric.GetGauge().GetValue()
			}
		}
	}
	return series
}

// expect compares the series that are not zero, less those with these prefixes.
func expect(t *testing.T, c *collector, want map[string]float64, ignored ...string) {
	t.Helper()
	got := gather(t, c)
	maps.DeleteFunc(got, func(_ string, value float64) bool { return value == 0 })
	for _, prefix := range ignored {
		maps.DeleteFunc(got, func(name string, _ float64) bool { return strings.HasPrefix(name, prefix) })
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

func condition(kind, status, since string) string {
	return fmt.Sprintf(`{type: %s, status: "%s", lastTransitionTime: @%s}`, kind, status, since)
}

// failures lists one for each "CAUSE ACTION INDEX".
func failures(entries ...string) string {
	for i, entry := range entries {
		fields := strings.Fields(entry)
		entries[i] = fmt.Sprintf("{cause: %s, action: %s, index: %s}", fields[0], fields[1], fields[2])
	}
	return "failures: [" + strings.Join(entries, ", ") + "]"
}

func TestChanges(t *testing.T) {
	const live = "attempt: {state: Live}, clock: {activeSince: @00:01}, "
	type series = map[string]float64
	for name, test := range map[string]struct {
		before, after string
		want          series
	}{
		"first admission": {
			"phase: Queued, conditions: [" + condition("Admitted", "False", "00:00") + "]",
			"phase: Pending, queue: a, clock: {activeSince: @01:30}",
			series{"job_queued_seconds/count": 1, "job_queued_seconds/sum": 90},
		},
		"admission after an eviction": {
			"phase: Queued, conditions: [" + condition("Admitted", "False", "10:00") + "]",
			"phase: Pending, queue: a, clock: {activeSince: @10:20}",
			series{"job_queued_seconds/count": 1, "job_queued_seconds/sum": 20},
		},
		"time suspended is not time queued": {
			"phase: Queued, conditions: [" + condition("Admitted", "False", "00:00") + ", " + condition("Suspended", "False", "30:00") + "]",
			"phase: Pending, queue: a, clock: {activeSince: @30:05}",
			series{"job_queued_seconds/count": 1, "job_queued_seconds/sum": 5},
		},
		"admitted as it is resumed": {
			"phase: Suspended", "phase: Pending, queue: a, clock: {activeSince: @30:05}", series{"job_queued_seconds/count": 1},
		},
		"a start with no queue": {"", "phase: Pending, clock: {activeSince: @00:01}", series{}},
		"first run, after an earlier try": {
			"phase: Creating, clock: {activeSince: @20:00}",
			"phase: Running, startRunningTime: @20:10, clock: {activeSince: @20:00, pastActiveSeconds: 7}",
			series{"job_first_run_seconds/count": 1, "job_first_run_seconds/sum": 17},
		},
		"a crash that the launcher has retried": {"", "restarts: 1, " + failures("Process RestartWorkers 0"), series{"job_restarts_total/Process": 1}},
		"a restart after one that fell back to new pods": {
			"restarts: 1, failures: [{cause: Process, action: RestartAll, inPlace: true}]",
			"restarts: 2, " + failures("Process RestartAll 0", "Node RestartAll 1"), series{"job_restarts_total/Node": 1},
		},
		"a restart, with a failure that got none": {
			"restarts: 1, " + failures("Process RestartAll 0"),
			"restarts: 2, " + failures("Process RestartAll 0", "Disruption Continue 1", "Node RestartReplica 2"),
			series{"job_restarts_total/Node": 1},
		},
		"a restart that pushes a failure out": {
			"restarts: 5, " + failures("Node RestartPod 0", "Node RestartPod 1", "Node RestartPod 2", "Node RestartPod 3", "Node RestartPod 4"),
			"restarts: 6, " + failures("Node RestartPod 1", "Node RestartPod 2", "Node RestartPod 3", "Node RestartPod 4", "Process RestartPod 0"),
			series{"job_restarts_total/Process": 1},
		},
		"more restarts than status has room for": {
			"", "restarts: 8, " + failures("Node RestartPod 3", "Node RestartPod 4", "Node RestartPod 5", "Node RestartPod 6", "Node RestartPod 7"),
			series{"job_restarts_total/Node": 5, "job_restarts_total/Unknown": 3},
		},
		"a requested restart": {"", "restarts: 1, observedRestart: now", series{"job_restarts_total/Requested": 1}},
		"a request that meets a fault": {
			"", "restarts: 1, observedRestart: now, " + failures("Process RestartAll 0"), series{"job_restarts_total/Process": 1},
		},
		"growth":                     {live + "desiredNodes: 2", live + "desiredNodes: 5", series{"job_resizes_total/up": 1}},
		"shrinking":                  {live + "desiredNodes: 2", live + "desiredNodes: 1", series{"job_resizes_total/down": 1}},
		"an eviction is no resize":   {live + "desiredNodes: 4", "phase: Queued, desiredNodes: 2", series{"most_disruptions": 1}},
		"the first size is not, too": {"", live + "desiredNodes: 2", series{}},
		"the end":                    {"phase: Terminating", "phase: NodeFail", series{"jobs_finished_total/NodeFail": 1}},
	} {
		t.Run(name, func(t *testing.T) {
			c := newCollector(clocktesting.NewFakePassiveClock(epoch))
			c.lead()
			before, after := job(t, "a", test.before), job(t, "a", test.after)
			c.OnAdd(before, true)
			c.OnUpdate(before, after)
			// An informer's resync repeats the last state.
			c.OnUpdate(after, after)
			expect(t, c, test.want, "jobs/")
		})
	}
}

func TestOnlyTheLeaderCounts(t *testing.T) {
	clock := clocktesting.NewFakeClock(epoch)
	c := newCollector(clock)
	running, restarting := job(t, "a", "phase: Running, restarts: 3"), job(t, "a", "phase: Restarting, restarts: 4")
	c.OnAdd(running, true)
	clock.Step(time.Minute)
	c.OnUpdate(running, restarting)
	expect(t, c, map[string]float64{})

	c.lead()
	clock.Step(10 * time.Second)
	expect(t, c, map[string]float64{"jobs/Restarting": 1, "job_phase_seconds_total/Restarting": 10, "longest_wait_seconds/Restarting": 70})
}

func TestPhasesAreSummedOverJobs(t *testing.T) {
	clock := clocktesting.NewFakeClock(epoch)
	c := newCollector(clock)
	c.lead()
	a, b, foreign := job(t, "a", "phase: Running"), job(t, "b", "phase: Running"), job(t, "c", "phase: Running")
	foreign.Spec.ManagedBy = new("example.com/other")
	for _, job := range []*api.TrainJob{a, b, foreign} {
		c.OnAdd(job, false)
	}
	clock.Step(10 * time.Second)
	c.OnDelete(toolscache.DeletedFinalStateUnknown{Obj: a})
	clock.Step(5 * time.Second)
	c.OnUpdate(b, job(t, "namesake", "phase: Failed, restarts: 6"))
	clock.Step(time.Hour)
	expect(t, c, map[string]float64{"jobs/Failed": 1, "job_phase_seconds_total/Running": 25})
}

func TestTheManualListsEveryMetric(t *testing.T) {
	manual, err := os.ReadFile("../../docs/operations.md")
	if err != nil {
		t.Fatal(err)
	}
	c := newCollector(clocktesting.NewFakePassiveClock(epoch))
	c.lead()
	c.OnAdd(job(t, "a", "roles: [{active: 1}]"), true)
	for series := range gather(t, c) {
		if name, _, _ := strings.Cut(series, "/"); !strings.Contains(string(manual), "| `trainyard_"+name+"`") {
			t.Errorf("docs/operations.md has no row for trainyard_%s", name)
		}
	}
}
