package manifest_test

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/trainyard-dev/trainyard/internal/manifest"
	"github.com/trainyard-dev/trainyard/pkg/plan"
)

func TestFaultsNameTheFieldAndTheRemedy(t *testing.T) {
	for _, test := range []struct{ from, to, want string }{
		{"numNodes: 2", "numnodes: 2", "spec.trainer.numnodes: unknown field; write it as numNodes"},
		{"  trainer:", "  trainers:", "spec.trainers: unknown field; the fields here are activeDeadlineSeconds, "},
		{"numNodes: 2", `numNodes: "2"`, "spec.trainer.numNodes: must be of type integer, not string; write it without quotes"},
		{"numNodes: 2", "numNodes: 0", "spec.trainer.numNodes: is 0; it should be greater than or equal to 1"},
		{"numNodes: 2", "numNodes: 2\n    numNodes: 3", "spec.trainer.numNodes: duplicate field, on lines 9 and 10; keep one"},
		{"numNodes: 2", "env: [{name: EPOCHS, value: 3}]", "spec.trainer.env[0].value: must be of type string, not integer; put the value in quotes"},
		{"numNodes: 2", "env: [{name: A}, {name: A}]", "spec.trainer.env[1]: Duplicate value"},
		{"numNodes: 2", "resourcesPerNode: {limits: {memory: 4GB}}", `spec.trainer.resourcesPerNode.limits.memory: "4GB" is not a quantity`},
		{"numNodes: 2", `resourcesPerNode: {limits: {cpu: "1e-999999999"}}`, `limits.cpu: "1e-999999999" is not a quantity`},
		{"  trainer:", "  runPolicy: {elastic: {minNodes: 3, maxNodes: 2}}\n  trainer:", "spec.runPolicy.elastic: minNodes must not be more than maxNodes"},
		{"  trainer:", "  runPolicy: {restart: {policy: always}}\n  trainer:", `spec.runPolicy.restart.policy: Unsupported value: "always": supported values: "Always"`},
		{"  runtimeRef:\n    name: torch-distributed\n", "", "spec.runtimeRef: is missing, and is required"},
		{"name: digits", "name: 1st", "metadata.name: becomes part of host names"},
		{"name: digits", "name: digits\n  labels: {version: 2}", "quote names, labels and annotations"},
		{"v1alpha1", "v1", `apiVersion: is "trainyard.dev/v1"; Trainyard's is trainyard.dev/v1alpha1`},
		{"kind: TrainJob", "kind: Trainjob", "kind: is none of Trainyard's"},
	} {
		document := parseOne(t, strings.Replace(clean, test.from, test.to, 1))
		_, faults := document.Decode()
		if err := document.Err(faults); len(faults) != 1 || !strings.HasPrefix(err.Error(), "job.yaml: ") || !strings.Contains(err.Error(), test.want) {
			t.Errorf("with %q:\n got %v\nwant %s", test.to, err, test.want)
		}
	}
}

func TestDuplicateFieldsOfJSONAreFaults(t *testing.T) {
	twice := strings.Replace(asJSON, `"numNodes": 2`, `"numNodes": 2, "numNodes": 3`, 1)
	_, faults := parseOne(t, `{"apiVersion": "v1", "kind": "List", "items": [`+twice+"]}").Decode()
	if len(faults) != 1 || faults[0].Field != "spec.trainer.numNodes" {
		t.Errorf("got %v", faults)
	}
}

func TestShippedRuntimesAreAsAClusterWouldStoreThem(t *testing.T) {
	paths, err := filepath.Glob("../../manifests/base/runtimes/*-*.yaml")
	if err != nil {
		t.Fatal(err)
	}
	documents, err := manifest.Read(paths, false, nil)
	if err != nil {
		t.Fatal(err)
	}
	want := map[string]*plan.Runtime{}
	for _, document := range documents {
		object, faults := document.Decode()
		if err := document.Err(faults); err != nil {
			t.Error(err)
		}
		want[document.GetName()] = plan.RuntimeOf(object)
	}
	if diff := cmp.Diff(want, manifest.ShippedRuntimes()); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}
