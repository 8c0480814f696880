package metrics

import (
	"fmt"
	"maps"
	"math"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	clocktesting "k8s.io/utils/clock/testing"
)

// moment is a status, and how many seconds after 05:00 the controller sees it.
type moment struct {
	seconds float64
	status  string
}

// recoveriesOf plays a story to a job that has run since 01:00. The replica leads from the moment of that index on.
func recoveriesOf(t *testing.T, story []moment, leadsFrom int) map[string]float64 {
	t.Helper()
	clock := clocktesting.NewFakeClock(epoch)
	c := newCollector(clock)
	last := job(t, "a", "phase: Running, attempt: {number: 1}, conditions: ["+condition("Running", "True", "01:00")+"]")
	c.OnAdd(last, true)
	for i, m := range story {
		if i == leadsFrom {
			c.lead()
		}
		clock.SetTime(epoch.Add(5*time.Minute + time.Duration(m.seconds*float64(time.Second))))
		next := job(t, "a", m.status)
		c.OnUpdate(last, next)
		last = next
	}
	c.OnDelete(last)
	if len(c.recoveries.underWay) > 0 {
		t.Error("a deleted job's recovery is remembered")
	}
	series := map[string]float64{}
	for name, value := range gather(t, c) {
		if step, found := strings.CutPrefix(name, "job_recovery_seconds/"); found {
			series[step] = math.Round(1000*value) / 1000
		}
	}
	maps.DeleteFunc(series, func(_ string, value float64) bool { return value == 0 })
	return series
}

func runs(attempt int, rest string) string {
	return fmt.Sprintf("phase: Running, attempt: {number: %d, restartsInPlace: 1}, conditions: [%s], %s", attempt, condition("Running", "True", "05:00"), rest)
}

// restartsInPlace is a status in which that began so many seconds after 05:00.
func restartsInPlace(reason string, seconds float64, ledger, rest string) string {
	return fmt.Sprintf(`phase: Restarting, attempt: {number: 1, restartsInPlace: 1},
		roles: [{ledger: {restart: {reason: %s, beginTime: "2030-01-01T00:05:%09.6fZ"}, %s}}], %s`, reason, seconds, ledger, rest)
}

const (
	suspected = "suspect: {time: @05:00}"
	kept      = "failures: [{time: @05:00, action: RestartAll, inPlace: true}]"
	replaced  = "failures: [{time: @05:00, action: RestartAll, podReplaced: true}]"
	allNew    = "failures: [{time: @05:00, action: RestartAll}]"
)

func TestRecoveryTime(t *testing.T) {
	type series = map[string]float64
	once := func(step string, seconds float64) series { return series{step + "/count": 1, step + "/sum": seconds} }
	const deadNode = "failures: [{time: @04:57, cause: Node, action: RestartAll, podReplaced: true}]"
	for name, test := range map[string]struct {
		story []moment
		want  series
	}{
		"within a second": {
			[]moment{{0.72, restartsInPlace("Failure", 0.7, suspected, "")}, {0.8, restartsInPlace("Failure", 0.7, "", kept)}, {0.85, runs(1, kept)}},
			once("InPlace", 0.15),
		},
		"a fault that is noticed late": {
			[]moment{{9, restartsInPlace("Failure", 9, "", replaced)}, {12, runs(1, replaced)}}, once("ReplacePod", 11),
		},
		"a crash that a dead node explains": {
			[]moment{{1, restartsInPlace("Failure", 0.5, suspected, "")}, {15, restartsInPlace("Failure", 0.5, "", deadNode)}, {18, runs(1, deadNode)}},
			once("ReplacePod", 20),
		},
		"new pods": {
			[]moment{{2, "phase: Restarting, attempt: {number: 1, " + suspected + "}"}, {4, "phase: Restarting, attempt: {number: 2}, " + allNew}, {9, runs(2, allNew)}},
			once("NewAttempt", 8),
		},
		"a restart in place that falls back to new pods for its role": {
			[]moment{{0.6, restartsInPlace("Failure", 0.5, "", kept)}, {30, "phase: Restarting, attempt: {number: 1}, " + allNew}, {40, runs(1, allNew)}},
			once("NewAttempt", 39.5),
		},
		"on request":                {[]moment{{0.3, restartsInPlace("Request", 0.25, "", "")}, {1, runs(1, "")}}, once("InPlace", 0.75)},
		"on request, with new pods": {[]moment{{1, "phase: Restarting"}, {7, runs(2, "")}}, once("NewAttempt", 6)},
		"a node's clock is far behind": {
			[]moment{{0, "phase: Restarting, attempt: {suspect: {time: @00:10}}"}, {5, runs(2, "")}}, once("NewAttempt", 245),
		},
		"a resize is none":  {[]moment{{1, strings.Replace(restartsInPlace("Resize", 1, "", ""), "Restarting", "Scaling", 1)}, {2, runs(1, "")}}, series{}},
		"a resume is none":  {[]moment{{1, "phase: Restarting, " + allNew}, {2, "phase: Suspended"}, {50, "phase: Creating"}, {55, runs(2, "")}}, series{}},
		"a job that's gone": {[]moment{{1, "phase: Restarting, " + allNew}}, series{}},
	} {
		t.Run(name, func(t *testing.T) {
			if diff := cmp.Diff(test.want, recoveriesOf(t, test.story, 0)); diff != "" {
				t.Errorf("(-want +got):\n%s", diff)
			}
		})
	}
}

func TestARecoveryIsCountedByWhoeverLeadsAtItsEnd(t *testing.T) {
	story := []moment{{0.6, restartsInPlace("Failure", 0.5, "", kept)}, {20, runs(1, kept)}}
	if got := recoveriesOf(t, story, 1); got["InPlace/sum"] != 19.5 {
		t.Errorf("the new leader has counted %v", got)
	}
	if got := recoveriesOf(t, story, len(story)); len(got) > 0 {
		t.Errorf("a replica that never led has counted %v", got)
	}
}
