package decision_test

import (
	"testing"
	"time"

	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
)

func TestRestartInPlaceThatAPauseCutsShortIsShownAsOneWithNewPods(t *testing.T) {
	w := runningWithAgents(t, "")
	w.full = true
	w.preempt(w.pod("worker", 1))
	w.expect(api.PhaseRestarting, 1)
	if !w.expectBlame(api.CauseDisruption).PodReplaced {
		w.fatalf("the pod is not being replaced alone")
	}
	w.edit("suspend: true")
	w.wait(time.Second)
	w.expect(api.PhaseSuspended, 1)
	if w.expectBlame(api.CauseDisruption).PodReplaced {
		w.fatalf("the failure says that the other pods were kept")
	}
}
