package metrics

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/samber/lo"
	clocktesting "k8s.io/utils/clock/testing"

	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
)

var isRunning = condition("Running", "True", "00:00")

func jobIn(t *testing.T, namespace, uid, status string) *api.TrainJob {
	t.Helper()
	j := job(t, uid, status)
	j.Namespace = namespace
	return j
}

func expectGoodput(t *testing.T, c *collector, want map[string]float64) {
	t.Helper()
	expect(t, c, want, "job", "longest_wait")
}

func TestWhichPodsAreHeldAndWhichTrain(t *testing.T) {
	for status, want := range map[string]usage{
		"phase: Queued, roles: [{desired: 4}]":                                                             {},
		"phase: Pending, roles: [{pending: 3, scheduled: 1}]":                                              {held: 1},
		"phase: Creating, roles: [{name: dataset-initializer, active: 1}, {pending: 4}]":                   {held: 1},
		"phase: Restarting, roles: [{active: 1, restarting: 3}]":                                           {held: 4},
		"phase: Running, roles: [{active: 3, scheduled: 1}, {active: 2}], conditions: [" + isRunning + "]": {held: 6, training: 5},
		"roles: [{active: 2}], conditions: [" + isRunning + `, {type: Stalled, status: "True"}]`:           {held: 2},
		"phase: Terminating, roles: [{active: 1, succeeded: 1}]":                                           {held: 1},
		"phase: Failed, roles: [{active: 1}]":                                                              {},
	} {
		if got := podsOf(&job(t, "a", status).Status); got != want {
			t.Errorf("%s: got %+v, want %+v", status, got, want)
		}
	}
}

func TestGoodputIsSummedByNamespaceAndQueue(t *testing.T) {
	clock := clocktesting.NewFakeClock(epoch)
	c := newCollector(clock)
	training := "roles: [{active: 2}], conditions: [" + isRunning + "]"
	queued := jobIn(t, "team", "a", "queue: gpus, "+training)
	for _, j := range []*api.TrainJob{queued, jobIn(t, "team", "b", training), jobIn(t, "team", "c", training)} {
		c.OnAdd(j, true)
	}
	clock.Step(time.Minute)
	expectGoodput(t, c, map[string]float64{})

	clock.Step(time.Minute)
	c.lead()
	clock.Step(10 * time.Second)
	c.OnUpdate(queued, jobIn(t, "team", "a", "queue: gpus, roles: [{restarting: 2}]"))
	clock.Step(5 * time.Second)
	expectGoodput(t, c, map[string]float64{
		"pod_held_seconds_total/team/gpus": 30, "pod_training_seconds_total/team/gpus": 20,
		"pod_held_seconds_total/team/": 60, "pod_training_seconds_total/team/": 60,
	})
}

func TestGoodputHasBoundedLabels(t *testing.T) {
	clock := clocktesting.NewFakeClock(epoch)
	c := newCollector(clock)
	c.lead()
	submit := func(i int) *api.TrainJob {
		j := jobIn(t, fmt.Sprint("team-", i), fmt.Sprint(i), "roles: [{scheduled: 1}]")
		c.OnAdd(j, false)
		return j
	}
	jobs := lo.Times(maxTenants+7, submit)
	clock.Step(time.Second)
	held := lo.PickBy(gather(t, c), func(name string, _ float64) bool { return strings.HasPrefix(name, "pod_held") })
	if others := held["pod_held_seconds_total/_other/_other"]; len(held) != maxTenants+1 || others != 7 {
		t.Errorf("got %d series, with %v s for the others", len(held), others)
	}

	for _, j := range jobs[1:] {
		c.OnDelete(j)
	}
	clock.Step(tenantLifetime)
	if got := gather(t, c)["pod_held_seconds_total/team-1/"]; got != 1 {
		t.Errorf("a series has %v s just before it expires", got)
	}
	// Places come free with no scrape, too.
	clock.Step(time.Second)
	submit(9999)
	clock.Step(time.Second)
	expectGoodput(t, c, map[string]float64{"pod_held_seconds_total/team-0/": tenantLifetime.Seconds() + 3, "pod_held_seconds_total/team-9999/": 1})
}
