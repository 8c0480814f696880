package metrics

import (
	"strings"
	"testing"
	"time"

	"github.com/samber/lo"
	clocktesting "k8s.io/utils/clock/testing"
)

func TestJobsInTroubleAreCountedUntilTheyRecoverOrGo(t *testing.T) {
	c := newCollector(clocktesting.NewFakePassiveClock(epoch))
	c.lead()
	stalled := job(t, "a", "phase: Running, conditions: ["+condition("Stalled", "True", "00:00")+"]")
	cutOff := job(t, "b", "phase: Pending, reason: NodeOutage")
	c.OnAdd(stalled, true)
	c.OnAdd(cutOff, true)
	c.OnAdd(job(t, "c", "phase: Restarting, reason: NodeOutage"), true)
	expect(t, c, map[string]float64{"jobs_stalled": 1, "jobs_in_node_outage": 2}, "jobs/")

	c.OnUpdate(stalled, job(t, "a", "phase: Running, conditions: ["+condition("Stalled", "False", "00:00")+"]"))
	c.OnDelete(cutOff)
	expect(t, c, map[string]float64{"jobs_in_node_outage": 1}, "jobs/")
}

func TestTheWaitOfAStoppingJobLeavesOutEarlierPhases(t *testing.T) {
	for _, status := range []string{"phase: Terminating", "phase: Suspended, attempt: {state: Stopping}", "phase: Queued, attempt: {state: Stopping}"} {
		clock := clocktesting.NewFakeClock(epoch)
		c := newCollector(clock)
		pending, terminating := job(t, "a", "phase: Pending"), job(t, "a", status)
		c.OnAdd(pending, true)
		clock.Step(time.Hour)
		c.OnUpdate(pending, terminating)
		clock.Step(10 * time.Second)
		c.OnUpdate(terminating, terminating)
		c.lead()
		clock.Step(5 * time.Second)
		expect(t, c, map[string]float64{"longest_wait_seconds/Terminating": 15}, "job")
	}
}

func TestPodsThatAreFinishingAreNoWait(t *testing.T) {
	clock := clocktesting.NewFakeClock(epoch)
	c := newCollector(clock)
	c.lead()
	finishing := job(t, "a", "phase: Terminating, attempt: {state: Stopping, finishingSince: @00:00}")
	c.OnAdd(finishing, true)
	clock.Step(time.Hour)
	expect(t, c, map[string]float64{}, "job")
	c.OnUpdate(finishing, job(t, "a", "phase: Terminating, attempt: {state: Stopping}"))
	clock.Step(5 * time.Second)
	expect(t, c, map[string]float64{"longest_wait_seconds/Terminating": 5}, "job")
}

func TestMostDisruptions(t *testing.T) {
	disrupted := func(times ...string) string {
		entries := lo.Map(times, func(at string, _ int) string { return "{cause: Disruption, time: @" + at + "}" })
		return "failures: [" + strings.Join(entries, ", ") + "]"
	}
	for name, test := range map[string]struct {
		statuses []string
		minute   time.Duration
		want     float64
	}{
		"a drain that takes many pods is one": {[]string{disrupted("01:00", "01:00", "01:01", "01:30", "01:59")}, 30, 1},
		"a status that is seen again":         {[]string{disrupted("01:00", "05:00"), disrupted("01:00", "05:00")}, 30, 2},
		"more than the status has room for": {
			[]string{disrupted("01:00", "02:00", "03:00", "04:00", "05:00"), disrupted("06:00", "06:00", "06:00", "06:00", "06:00")}, 30, 6,
		},
		"a loop that is faster than a minute": {[]string{disrupted("01:00", "01:20", "01:40", "02:00", "02:20")}, 30, 2},
		"only the last hour":                  {[]string{disrupted("01:00", "20:00")}, 62, 1},
		"other causes":                        {[]string{"failures: [{cause: Process, time: @01:00}, {cause: Node, time: @05:00}]"}, 30, 0},
		"an eviction from a queue":            {[]string{"phase: Running, attempt: {state: Live}", "phase: Queued, attempt: {state: Stopping}", "phase: Queued"}, 30, 1},
		"a resume into a queue":               {[]string{"phase: Running, attempt: {state: Live}", "phase: Suspended, attempt: {state: Stopping}", "phase: Queued"}, 30, 0},
		"a job that has ended":                {[]string{disrupted("01:00"), "phase: Preempted, " + disrupted("01:00")}, 30, 0},
	} {
		t.Run(name, func(t *testing.T) {
			clock := clocktesting.NewFakeClock(epoch.Add(25 * time.Minute))
			c := newCollector(clock)
			c.lead()
			last := job(t, "a", "")
			c.OnAdd(last, true)
			for _, status := range test.statuses {
				next := job(t, "a", status)
				c.OnUpdate(last, next)
				last = next
			}
			clock.SetTime(epoch.Add(test.minute * time.Minute))
			if got := gather(t, c)["most_disruptions"]; got != test.want {
				t.Errorf("got %v, want %v", got, test.want)
			}
		})
	}
}
