package decision_test

import (
	"fmt"
	"slices"
	"testing"

	"k8s.io/apimachinery/pkg/api/meta"

	"github.com/trainyard-dev/trainyard/internal/policy"
	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
)

const manual = "trainer: {numNodes: 3}, runPolicy: {elastic: {policy: Manual, minNodes: 2, maxNodes: 5}}"

func (w *world) scale(nodes int) { w.edit(fmt.Sprintf("trainer: {numNodes: %d}", nodes)) }

// expectSize checks the size of a job that runs and has spent no restart, and why that size is limited.
func (w *world) expectSize(nodes int32, limited string) {
	w.t.Helper()
	w.expect(api.PhaseRunning, 0)
	reason := ""
	if c := meta.FindStatusCondition(w.status().Conditions, api.ConditionScalingLimited); c != nil && c.Status == "True" {
		reason = c.Reason
	}
	if w.status().Nodes != nodes || reason != limited {
		w.fatalf("%d nodes, limited by %q; want %d, limited by %q", w.status().Nodes, reason, nodes, limited)
	}
}

func TestResizeSpendsNoRestart(t *testing.T) {
	for _, c := range []struct {
		runtime string
		gate    bool
		starts  int
	}{{torch, true, 5}, {torch, false, 10}, {twoRoles, true, 10}} {
		w := running(t, c.runtime, manual)
		w.input.JobSetResizes = c.gate
		w.scale(5)
		w.expectSize(5, "")
		w.scale(1)
		w.expectSize(2, "OutOfBounds")
		w.expectStarts("worker", c.starts)
		if want := []api.Phase{api.PhaseScaling, api.PhaseRunning, api.PhaseScaling, api.PhaseRunning}; !slices.Equal(w.phases[len(w.phases)-4:], want) {
			w.fatalf("went through %v", w.phases)
		}
	}
}

func TestRigidJobTakesANewSizeOnlyAtAResume(t *testing.T) {
	w := running(t, torch, "")
	w.scale(3)
	w.expectSize(2, "NotElastic")
	w.edit("suspend: true")
	w.settle()
	w.edit("suspend: false")
	w.expectSize(3, "")
	w.scale(4)
	w.exit("worker", 0, 1)
	w.expectStarts("worker", 2+3+3)
}

func TestAutoRestartsToResizeOnlyIfAllowed(t *testing.T) {
	w := running(t, twoRoles, "runPolicy: {elastic: {policy: Auto, minNodes: 2, maxNodes: 4}}")
	w.input.Grant = &policy.Grant{Nodes: 9}
	w.crash()
	w.expectSize(2, "NeedsRestart")
	w.edit("runPolicy: {elastic: {allowRestart: true}}")
	w.expectSize(4, "")
}

func TestOnlyTheRendezvousHostRestartsAll(t *testing.T) {
	w := running(t, torch, manual)
	w.exit("worker", 2, 137)
	w.expect(api.PhaseRunning, 1)
	w.expectStarts("worker", 4)
	w.exit("worker", 0, 137)
	w.expect(api.PhaseRunning, 2)
	w.expectStarts("worker", 7)
}

func TestAResumeInTheSecondOfTheLastStartTakesANewSize(t *testing.T) {
	w := newWorld(t, torch, "")
	w.expect(api.PhaseRunning, 0)
	slow := w.pod("worker", 1)
	w.powerOff(slow)
	w.edit("suspend: true")
	w.settle()
	w.edit("suspend: false, trainer: {numNodes: 3}")
	w.settle()
	delete(w.dead, slow.Spec.NodeName)
	w.expectSize(3, "")
}

func TestAutoGoesBackToItsMinimumWithoutAPlanner(t *testing.T) {
	w := running(t, torch, "runPolicy: {elastic: {policy: Auto, minNodes: 2, maxNodes: 4}}")
	w.input.Grant = &policy.Grant{Nodes: 4}
	w.crash()
	w.expectSize(4, "")
	w.input.Grant, w.input.NoPlanner = nil, true
	w.crash()
	w.expectSize(2, "WatchedNamespaces")
}
