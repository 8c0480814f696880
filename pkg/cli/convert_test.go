package cli_test

import (
	"strings"
	"testing"
)

func TestConvertCallsARuntimeMissingOnlyIfItIs(t *testing.T) {
	const (
		trainer = "trainer.kubeflow.org/v1alpha1"
		missing = `there is no ClusterTrainingRuntime "own"`
		job     = "{apiVersion: " + trainer + ", kind: TrainJob, metadata: {name: a}, spec: {runtimeRef: {name: own}}}\n"
		faulty  = "{apiVersion: " + trainer + ", kind: ClusterTrainingRuntime, metadata: {name: own}, spec: {mlPolicy: {numNodes: two}}}\n"
	)
	alone := execute(t, job, "trainyard", "convert", "-f", "-")
	if alone.expect(t, 0, "kind: TrainJob"); !strings.Contains(alone.stderr, missing) {
		t.Errorf("a job alone earns no warning:\n%s", alone.stderr)
	}
	both := execute(t, job+"---\n"+faulty, "trainyard", "convert", "-f", "-")
	if both.expect(t, 1, "spec.mlPolicy.numNodes"); strings.Contains(both.stderr, missing) {
		t.Errorf("a runtime that was refused is called missing:\n%s", both.stderr)
	}
}
