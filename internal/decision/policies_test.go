package decision_test

import (
	"testing"

	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
)

func TestLiveAttemptIsJudgedByThePoliciesThatItStartedWith(t *testing.T) {
	for _, edit := range []string{
		"runPolicy: {restart: {policy: Never}}",
		"runPolicy: {restart: {scope: Pod}}",
		"runPolicy: {completePolicy: Any}",
		"roles: [{name: worker, restart: {fatalExitCodes: [7]}}]",
		"roles: [{name: worker, completePolicy: None}]",
	} {
		t.Run(edit, func(t *testing.T) {
			w := running(t, twoRoles, "")
			w.edit(edit)
			w.exit("ps", 0, 0)
			w.exit("ps", 1, 0)
			w.expect(api.PhaseRunning, 0)
			w.expectMessage("waits for the next attempt")
			w.exit("worker", 1, 7)
			w.expect(api.PhaseRunning, 1)
			w.expectStarts("ps", 4)
		})
	}
}

func TestEditedPoliciesHoldFromTheNextAttemptAndTheLimitAtOnce(t *testing.T) {
	w := running(t, torch, "runPolicy: {restart: {limit: 0}}")
	w.edit("runPolicy: {restart: {limit: 5, fatalExitCodes: [7]}}")
	w.exit("worker", 1, 7)
	w.expect(api.PhaseRunning, 1)
	w.exit("worker", 1, 7)
	w.expect(api.PhaseFailed, 1)
}

func TestDownloadIsRecordedAsItWasStarted(t *testing.T) {
	w := newWorld(t, torch, withDataset)
	w.settle()
	w.edit("initializer: {dataset: {storageUri: 's3://data/views'}}")
	w.exit(api.StepDataset, 0, 0)
	w.exit("worker", 0, 1)
	w.expectStarts(api.StepDataset, 2)
}
