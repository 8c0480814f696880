package cli_test

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

func job(name, spec string) string {
	return fmt.Sprintf("---\napiVersion: trainyard.dev/v1alpha1\nkind: TrainJob\nmetadata: {name: %s}\nspec: {%s}\n", name, spec)
}

func runtime(kind, name string) string {
	return fmt.Sprintf(`---
apiVersion: trainyard.dev/v1alpha1
kind: %s
metadata: {name: %s}
spec:
  template:
    spec:
      replicatedJobs:
      - name: worker
        template:
          metadata: {labels: {trainyard.dev/trainjob-ancestor-step: trainer}}
          spec: {template: {spec: {containers: [{name: main, image: "own:1"}]}}}
`, kind, name)
}

const torch = "runtimeRef: {name: torch-distributed}"

func TestRenderPrintsCompanionsAndThenTheJobSet(t *testing.T) {
	rendered := execute(t, job("ring", "runtimeRef: {name: mpi-distributed}, workspace: {size: 1Gi}"), "trainyard", "render", "-f", "-", "-o", "json", "-n", "team")
	rendered.expect(t, 0)
	var list struct {
		Kind  string
		Items []struct {
			Kind     string
			Metadata struct{ Namespace string }
			Data     map[string]string
		}
	}
	if err := json.Unmarshal([]byte(rendered.stdout), &list); err != nil {
		t.Fatal(err)
	}
	got := map[string]string{list.Kind: list.Items[len(list.Items)-1].Kind}
	for _, item := range list.Items {
		got[item.Kind] = fmt.Sprint(item.Metadata.Namespace, ", data: ", len(item.Data) > 0)
	}
	want := map[string]string{
		"List": "JobSet", "JobSet": "team, data: false", "PersistentVolumeClaim": "team, data: false",
		"ConfigMap": "team, data: true", "Secret": "team, data: false",
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}

func TestRenderPrefersTheRuntimeInTheFiles(t *testing.T) {
	inFolder(t, "job.yaml", job("a", torch+", trainer: {numNodes: 3}"), "runtime.yaml", runtime("ClusterTrainingRuntime", "torch-distributed"))
	execute(t, "", "trainyard", "render", "-f", "job.yaml").expect(t, 0, "image: pytorch/pytorch:", "parallelism: 3", "name: PET_NNODES")
	// This is what a shell makes of -f *.yaml.
	execute(t, "", "trainyard", "render", "-f", "job.yaml", "runtime.yaml").expect(t, 0, "image: own:1", "name: WORKER_HOSTS")
}

func TestEveryFaultOfEveryFileIsToldAtOnce(t *testing.T) {
	inFolder(t,
		"a.yaml", job("a", torch+", trainer: {nodes: 2}, roles: [{name: pserver}]"),
		"b.yaml", "kind: [",
		"c.yaml", job("c", "runtimeRef: {name: torch}")+job("d", "runtimeRef: {name: own}")+runtime("TrainingRuntime", "own"),
		"d.yaml", "{apiVersion: kubeflow.org/v1, kind: TFJob, metadata: {name: old}}",
		"e.yaml", job("e, labels: {kueue.x-k8s.io/queue-name: Team_A}", torch),
	)
	for _, command := range []string{"render", "validate"} {
		execute(t, "", "trainyard", command, "-f", ".").expect(t, 1,
			"error: a.yaml: TrainJob a: spec.trainer.nodes: unknown field",
			`error: a.yaml: TrainJob a: spec.roles[0].name: runtime "torch-distributed" has no role "pserver"`,
			"error: b.yaml: yaml: line 1",
			`error: c.yaml: TrainJob c: spec.runtimeRef.name: there is no ClusterTrainingRuntime "torch"; add its file with -f`,
			"for the one in the files, set spec.runtimeRef.kind to TrainingRuntime",
			"error: d.yaml: TFJob old: apiVersion: kubeflow.org/v1 is another operator's",
			"can't be the name of a LocalQueue",
		)
	}
}

func TestValidate(t *testing.T) {
	others := "---\n{apiVersion: v1, kind: ConfigMap, metadata: {name: data}}\n"
	valid := execute(t, job("a", torch+", trainer: {command: [torchrun, train.py]}")+others+runtime("TrainingRuntime", "own"), "trainyard", "validate", "-f", "-")
	if want := (result{stdout: "stdin: TrainJob a is valid\nstdin: TrainingRuntime own is valid\n"}); valid != want {
		t.Errorf("got %+v", valid)
	}
	for input, warning := range map[string]string{
		others:                            "there is no TrainJob or runtime to check",
		job("a", torch) + job("a", torch): "would replace it",
		job("a", torch+", managedBy: example.com/other"):                          "Trainyard leaves the job alone",
		job("a, labels: {kueue.x-k8s.io/queue-name: q}", torch+", suspend: true"): "spec.suspend: ",
		job("a, labels: {kueue.x-k8s.io/queue-name: q}", torch):                   "spec.trainer.resourcesPerNode: ",
	} {
		if got := execute(t, input, "trainyard", "validate", "-f", "-"); got.status != 0 || !strings.Contains(got.stderr, warning) {
			t.Errorf("got %+v, want the warning %q", got, warning)
		}
	}
}
