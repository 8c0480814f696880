package pods

import (
	"testing"

	"github.com/trainyard-dev/trainyard/internal/observed"
)

func TestOnlyNewsThatNoDecisionWaitsForIsRoutine(t *testing.T) {
	gated, running := &observed.Pod{State: observed.PodGated}, &observed.Pod{State: observed.PodRunning}
	uncounted := &observed.Pod{State: observed.PodSucceeded, HasJobFinalizer: true, AwaitsFinalPhase: true}
	for name, test := range map[string]struct {
		before *observed.Pod
		after  observed.Pod
		want   bool
	}{
		"let through its gate":    {gated, observed.Pod{State: observed.PodUnscheduled}, true},
		"scheduled":               {gated, observed.Pod{State: observed.PodStarting}, true},
		"counted by its Job":      {uncounted, observed.Pod{State: observed.PodSucceeded, AwaitsFinalPhase: true}, true},
		"created":                 {nil, observed.Pod{State: observed.PodUnscheduled}, false},
		"a replacement scheduled": {gated, observed.Pod{State: observed.PodStarting, AwaitsStart: true}, false},
		"evicted as it starts":    {gated, observed.Pod{State: observed.PodStarting, Stop: &observed.Stop{}}, false},
		"gone as it starts":       {gated, observed.Pod{State: observed.PodStarting, Gone: true}, false},
		"started":                 {gated, *running, false},
		"failed":                  {running, observed.Pod{State: observed.PodFailed}, false},
		"succeeded":               {running, observed.Pod{State: observed.PodSucceeded}, false},
		"given its final phase":   {uncounted, observed.Pod{State: observed.PodSucceeded}, false},
	} {
		if got := isRoutine(test.before, &test.after); got != test.want {
			t.Errorf("a pod that is %s: got %v", name, got)
		}
	}
}
