package decision_test

import (
	"reflect"
	"testing"

	"github.com/trainyard-dev/trainyard/internal/agent/protocol"
	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
)

func (w *world) tellStandby(reason, message string, indexes ...int32) {
	w.tell(func(a *agent) { a.Standby = &protocol.Standby{Reason: reason, Message: message} }, indexes...)
}

func TestStandbyIsReadyWhenEveryPodsIsAndNoSinglePodChangesTheStatus(t *testing.T) {
	const kind = api.ConditionStandbyReady
	w := runningWithAgents(t, "runPolicy: {restart: {standby: true}}")
	expectNoChange := func(reason, message string, index int32) {
		t.Helper()
		before := w.status().DeepCopy()
		w.tellStandby(reason, message, index)
		if w.settle(); !reflect.DeepEqual(before.Conditions, w.status().Conditions) {
			t.Errorf("pod %d has changed the conditions to %v", index, w.status().Conditions)
		}
	}
	w.expectCondition(kind, "StartedWithoutStandby")

	w.tellStandby(protocol.StandbyPreparing, "", 0, 1, 2)
	w.expectCondition(kind, "Preparing")
	expectNoChange("", "", 0)
	expectNoChange("", "The last start was cold", 2)
	w.tellStandby("", "", 1)
	w.expectCondition(kind, "Ready", "In pod worker[2]: The last start was cold")

	w.tellStandby("ImportUsesGPU", "it opens a GPU", 2)
	w.expectCondition(kind, "ImportUsesGPU", "In pod worker[2]: it opens a GPU")
	expectNoChange("ImportUsesGPU", "it opens a GPU", 1)
	expectNoChange("LowMemory", "raise the limit", 0)
	if count := w.countEvents("StandbyNotReady"); count != 1 {
		t.Errorf("got %d events", count)
	}

	w.job.Spec.Suspend = new(true)
	w.version++
	w.expectCondition(kind, "")
}

func TestStandbyIsReportedOnlyWhereItWasAskedFor(t *testing.T) {
	runningWithAgents(t, "runPolicy: {}").expectCondition(api.ConditionStandbyReady, "")
	runningUnderAgents(t, torch, "trainer: {numNodes: 3}, runPolicy: {restart: {standby: true}}").expectCondition(api.ConditionStandbyReady, "NewPods")
}
