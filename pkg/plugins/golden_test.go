package plugins_test

import (
	"flag"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/samber/lo"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/yaml"

	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
	"github.com/trainyard-dev/trainyard/pkg/framework"
	"github.com/trainyard-dev/trainyard/pkg/plan"
	"github.com/trainyard-dev/trainyard/pkg/plugins"
	"github.com/trainyard-dev/trainyard/test/inputs"
)

var update = flag.Bool("update", false, "rewrite the golden files")

var chain = plugins.Default(plugins.Options{})

// noAgent keeps the agent's part, which is the same in every pod, out of the other plugins' tests.
var noAgent = inputs.RunPolicy("agent: Disabled")

func parse(t testing.TB, text []byte) (*api.TrainJob, *plan.Runtime, *plan.Attempt) {
	t.Helper()
	job, runtime, attempt, err := inputs.Parse(text)
	if err != nil {
		t.Fatal(err)
	}
	return job, runtime, attempt
}

func inputPaths(t testing.TB) []string {
	t.Helper()
	paths, err := filepath.Glob("testdata/*/*.yaml")
	if err != nil || len(paths) == 0 {
		t.Fatalf("no inputs in testdata: %v", err)
	}
	return paths
}

func read(t testing.TB, path string) []byte {
	t.Helper()
	text, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return text
}

func build(p *plan.Plan, attempt *plan.Attempt) (*framework.Objects, plan.Faults) {
	if attempt == nil {
		return chain.Build(p, p.FirstAttempt())
	}
	return chain.Build(p, *attempt)
}

func render(t testing.TB, p *plan.Plan, attempt *plan.Attempt) string {
	t.Helper()
	var text strings.Builder
	for _, warning := range p.Warnings {
		text.WriteString("# warning: " + warning + "\n")
	}
	objects, faults := build(p, attempt)
	for _, fault := range faults {
		text.WriteString("# refused: " + fault.String() + "\n")
	}
	if objects == nil {
		return text.String()
	}
	for _, companion := range append(objects.Companions, framework.Companion{Object: objects.JobSet}) {
		fields, err := runtime.DefaultUnstructuredConverter.ToUnstructured(companion.Object.DeepCopyObject())
		if err != nil {
			t.Fatal(err)
		}
		delete(fields, "status")
		if data, _ := fields["data"].(map[string]any); data["sitecustomize.py"] != nil {
			for name := range data {
				data[name] = "(its text)"
			}
		}
		document, err := yaml.Marshal(fields)
		if err != nil {
			t.Fatal(err)
		}
		lifetime := map[framework.Lifetime]string{framework.OfJob: " # deleted with the job", framework.Retained: " # outlives the job"}
		text.WriteString("---" + lifetime[companion.Lifetime] + "\n" + string(document))
	}
	return text.String()
}

// What the chain makes of testdata/PLUGIN/NAME.yaml is in NAME.golden: the warnings, and then either
// the faults or the objects. Only the agent's own files show the agent.
func TestGolden(t *testing.T) {
	for _, path := range inputPaths(t) {
		stem := strings.TrimSuffix(path, ".yaml")
		t.Run(strings.TrimPrefix(stem, "testdata/"), func(t *testing.T) {
			job, runtime, attempt := parse(t, read(t, path))
			if !strings.HasPrefix(path, "testdata/agent/") {
				job.Spec.RunPolicy = lo.CoalesceOrEmpty(job.Spec.RunPolicy, &api.RunPolicy{})
				job.Spec.RunPolicy.Agent = new(api.AgentDisabled)
			}
			got, golden := render(t, chain.Plan(job, runtime), attempt), stem+".golden"
			if *update {
				if err := os.WriteFile(golden, []byte(got), 0o644); err != nil {
					t.Fatal(err)
				}
			}
			if diff := cmp.Diff(string(read(t, golden)), got); diff != "" {
				t.Errorf("differs from %s (-want +got); if that is meant, run with -update:\n%s", golden, diff)
			}
		})
	}
}
