// Package gitops_test runs the health checks of examples/gitops in the interpreters that Argo CD and Flux use.
// It is a module of its own, which keeps those out of Trainyard's.
package gitops_test

import (
	"encoding/json"
	"fmt"
	"os"
	"slices"
	"testing"

	"github.com/google/cel-go/cel"
	lua "github.com/yuin/gopher-lua"
	"go.yaml.in/yaml/v3"
	luajson "layeh.com/gopher-json"
)

// health is what Argo CD and Flux each say of a job.
type health struct{ argo, flux string }

var (
	healthy     = health{"Healthy", "current"}
	progressing = health{"Progressing", "inProgress"}
	suspended   = health{"Suspended", "inProgress"}
	degraded    = health{"Degraded", "failed"}
)

const whenRunning = "annotations: {trainyard.dev/healthy-when: Running}"

func TestEveryPhase(t *testing.T) {
	want := map[string]struct{ byDefault, whenRunning health }{
		"Queued":      {progressing, progressing},
		"Pending":     {progressing, progressing},
		"Creating":    {progressing, progressing},
		"Running":     {progressing, healthy},
		"Scaling":     {progressing, healthy},
		"Restarting":  {progressing, progressing},
		"Terminating": {progressing, progressing},
		"Suspended":   {suspended, suspended},
		"Succeeded":   {healthy, healthy},
		"Failed":      {degraded, degraded},
		"Timeout":     {degraded, degraded},
		"Preempted":   {degraded, degraded},
		"NodeFail":    {degraded, degraded},
	}
	for _, phase := range phasesOfTheCRD(t) {
		current, stale := "status: {observedGeneration: 2, phase: "+phase+"}", "status: {observedGeneration: 1, phase: "+phase+"}"
		expect(t, "", current, want[phase].byDefault)
		expect(t, "annotations: {example.com/team: a}", current, want[phase].byDefault)
		expect(t, whenRunning, current, want[phase].whenRunning)
		expect(t, "", stale, progressing)
		expect(t, whenRunning, stale, progressing)
	}
}

func TestReasons(t *testing.T) {
	expect(t, "", "status: {observedGeneration: 2, phase: Pending, reason: InvalidSpec}", degraded)
	expect(t, "", "status: {observedGeneration: 1, phase: Pending, reason: InvalidSpec}", progressing)
	// The runtime may come with the same sync.
	expect(t, "", "status: {observedGeneration: 2, phase: Pending, reason: RuntimeNotFound}", progressing)
	expect(t, whenRunning, "status: {observedGeneration: 2, phase: Running, reason: Stalled}", progressing)
}

func TestAJobThatTrainyardHasNotSeen(t *testing.T) {
	expect(t, whenRunning, "status: {}", progressing)
	// No expression can ask whether there is a status. Flux goes on waiting for an object whose state is unknown.
	expect(t, whenRunning, "", health{"Progressing", "unknown"})
}

func TestArgoShowsTheMessage(t *testing.T) {
	_, message := askArgo(t, trainJob(t, "", "status: {observedGeneration: 2, phase: Failed, message: 'node[1] exited with code 3'}"))
	if want := "Failed: node[1] exited with code 3"; message != want {
		t.Errorf("got %q, want %q", message, want)
	}
}

func expect(t *testing.T, metadata, fields string, want health) {
	t.Helper()
	job := trainJob(t, metadata, fields)
	argo, _ := askArgo(t, job)
	if got := (health{argo, askFlux(t, job)}); got != want {
		t.Errorf("%s %s: got %v, want %v", metadata, fields, got, want)
	}
}

func trainJob(t *testing.T, metadata, fields string) map[string]any {
	t.Helper()
	var job map[string]any
	text := fmt.Sprintf("{apiVersion: trainyard.dev/v1alpha1, kind: TrainJob, metadata: {name: a, generation: 2, %s}, spec: {}, %s}", metadata, fields)
	must(t, yaml.Unmarshal([]byte(text), &job))
	return job
}

// askArgo runs the script with no more than Argo CD gives one from its ConfigMap: the object as the table obj, and no library for
// strings or numbers.
func askArgo(t *testing.T, job map[string]any) (health, message string) {
	t.Helper()
	var config struct{ Data map[string]string }
	load(t, "examples/gitops/argocd-cm.yaml", &config)

	state := lua.NewState(lua.Options{SkipOpenLibs: true})
	defer state.Close()
	for _, open := range []lua.LGFunction{lua.OpenBase, lua.OpenTable} {
		must(t, state.CallByParam(lua.P{Fn: state.NewFunction(open), Protect: true}))
	}
	text, err := json.Marshal(job)
	must(t, err)
	table, err := luajson.Decode(state, text)
	must(t, err)
	state.SetGlobal("obj", table)
	must(t, state.DoString(config.Data["resource.customizations.health.trainyard.dev_TrainJob"]))

	var result struct{ Status, Message string }
	text, err = luajson.Encode(state.Get(-1))
	must(t, err)
	must(t, json.Unmarshal(text, &result))
	return result.Status, result.Message
}

// askFlux evaluates the expressions as Flux does: in this order, unchecked, and with the object's fields as variables. Flux's own
// package would bring a second client-go to compile.
func askFlux(t *testing.T, job map[string]any) string {
	t.Helper()
	var kustomization struct {
		Spec struct {
			Checks []map[string]string `yaml:"healthCheckExprs"`
		}
	}
	load(t, "examples/gitops/flux.yaml", &kustomization)
	check := kustomization.Spec.Checks[0]
	if check["apiVersion"] != job["apiVersion"] || check["kind"] != job["kind"] {
		t.Fatalf("the check is for %s %s", check["apiVersion"], check["kind"])
	}
	env, err := cel.NewEnv(cel.HomogeneousAggregateLiterals(), cel.CrossTypeNumericComparisons(true), cel.OptionalTypes())
	must(t, err)
	for _, state := range []string{"inProgress", "failed", "current"} {
		parsed, issues := env.Parse(check[state])
		must(t, issues.Err())
		program, err := env.Program(parsed, cel.EvalOptions(cel.OptOptimize))
		must(t, err)
		holds, _, err := program.Eval(job)
		if err != nil {
			return "unknown"
		}
		if holds.Value().(bool) {
			return state
		}
	}
	return "inProgress"
}

func phasesOfTheCRD(t *testing.T) []string {
	t.Helper()
	type node struct {
		Properties map[string]node
		Enum       []string
	}
	var crd struct {
		Spec struct {
			Versions []struct {
				Schema struct {
					Root node `yaml:"openAPIV3Schema"`
				}
			}
		}
	}
	load(t, "manifests/base/crds/trainyard.dev_trainjobs.yaml", &crd)
	phases := crd.Spec.Versions[0].Schema.Root.Properties["status"].Properties["phase"].Enum
	if !slices.Contains(phases, "Running") {
		t.Fatalf("the CRD lists the phases %v", phases)
	}
	return phases
}

func load(t *testing.T, path string, into any) {
	t.Helper()
	text, err := os.ReadFile("../../" + path)
	must(t, err)
	must(t, yaml.Unmarshal(text, into))
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
