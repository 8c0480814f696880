// Package inputs reads, composes and generates input for the plugin chain: a job, its runtime and an attempt.
package inputs

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"sync"

	"sigs.k8s.io/yaml"

	"github.com/trainyard-dev/trainyard/manifests"
	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
	"github.com/trainyard-dev/trainyard/pkg/plan"
)

// document is the form in which an input is written.
type document struct {
	// Name defaults to "demo".
	Name        string            `json:"name"`
	Annotations map[string]string `json:"annotations"`
	Job         api.TrainJobSpec  `json:"job"`
	// Runtime defaults to the shipped one that the job names.
	Runtime *api.TrainingRuntimeSpec `json:"runtime"`
	// Attempt defaults to the first.
	Attempt *plan.Attempt `json:"attempt"`
}

var shipped = sync.OnceValue(func() map[string]*api.ClusterTrainingRuntime { return must(manifests.Runtimes()) })

// Parse reads an input. Its job is in the namespace "team", and its attempt is nil if it names none.
func Parse(text []byte) (*api.TrainJob, *plan.Runtime, *plan.Attempt, error) {
	in := document{Name: "demo"}
	if err := yaml.UnmarshalStrict(text, &in); err != nil {
		return nil, nil, nil, err
	}
	job := &api.TrainJob{Spec: in.Job}
	job.Name, job.Namespace, job.Annotations = in.Name, "team", in.Annotations
	if in.Runtime != nil {
		return job, &plan.Runtime{Kind: api.TrainingRuntimeKind, Name: "custom", Spec: *in.Runtime}, in.Attempt, nil
	}
	runtime := shipped()[job.Spec.RuntimeRef.Name]
	if runtime == nil {
		return nil, nil, nil, fmt.Errorf("no shipped runtime is named %q", job.Spec.RuntimeRef.Name)
	}
	return job, plan.RuntimeOf(runtime.DeepCopy()), in.Attempt, nil
}

// Compose returns an input: a job that names a copy of a shipped runtime, with each change laid over it.
// A change is part of an input, in YAML. Maps merge, and so do lists of entries that have a name.
func Compose(runtime string, changes ...string) []byte {
	var input any
	base := must(json.Marshal(map[string]any{"runtime": shipped()[runtime].Spec, "job": api.TrainJobSpec{RuntimeRef: api.RuntimeRef{Name: "custom"}}}))
	for _, text := range append([]string{string(base)}, changes...) {
		var change any
		if err := yaml.UnmarshalStrict([]byte(text), &change); err != nil {
			panic(fmt.Sprintf("%v in %s", err, text))
		}
		input = overlay(input, change)
	}
	return must(json.Marshal(input))
}

func overlay(base, change any) any {
	switch change := change.(type) {
	case map[string]any:
		if merged, ok := base.(map[string]any); ok {
			for key, value := range change {
				merged[key] = overlay(merged[key], value)
			}
			return merged
		}
	case []any:
		if merged, ok := base.([]any); ok && len(change) > 0 && nameOf(change[0]) != nil {
			for _, entry := range change {
				if i := slices.IndexFunc(merged, func(other any) bool { return nameOf(other) == nameOf(entry) }); i >= 0 {
					merged[i] = overlay(merged[i], entry)
				} else {
					merged = append(merged, entry)
				}
			}
			return merged
		}
	}
	return change
}

func nameOf(entry any) any {
	fields, _ := entry.(map[string]any)
	return cmp.Or(fields["name"], fields["manager"])
}

// The rest of this file writes changes. Each takes YAML fields without their braces.

// Job changes the job's spec.
func Job(fields string) string { return "job: {" + fields + "}" }

// Trainer changes the job's trainer.
func Trainer(fields string) string { return Job("trainer: {" + fields + "}") }

// RunPolicy changes the job's run policy.
func RunPolicy(fields string) string { return Job("runPolicy: {" + fields + "}") }

// Role changes the job's settings for a role.
func Role(role, fields string) string { return Job("roles: [{name: " + role + ", " + fields + "}]") }

// Patch changes the job's patch of the JobSet template.
func Patch(fields string) string {
	return Job("runtimePatches: [{manager: example.com/test, trainingRuntimeSpec: {template: {" + fields + "}}}]")
}

// PatchPod changes the job's patch of a role's pod spec.
func PatchPod(role, fields string) string {
	return Patch("spec: {replicatedJobs: [{name: " + role + ", " + inPod(fields) + "}]}")
}

// Runtime changes the runtime's spec.
func Runtime(fields string) string { return "runtime: {" + fields + "}" }

// JobSet changes the spec of the runtime's JobSet.
func JobSet(fields string) string { return Runtime("template: {spec: {" + fields + "}}") }

// ReplicatedJob changes one of the runtime's replicated jobs.
func ReplicatedJob(role, fields string) string {
	return JobSet("replicatedJobs: [{name: " + role + ", " + fields + "}]")
}

// Pod changes the pod spec of one of the runtime's roles.
func Pod(role, fields string) string { return ReplicatedJob(role, inPod(fields)) }

// Main changes the container named node of one of the runtime's roles.
func Main(role, fields string) string { return Pod(role, "containers: [{name: node, "+fields+"}]") }

// NewRole adds a role of one pod to the runtime.
func NewRole(role string) string { return Main(role, "image: example.com/"+role+":1") }

func inPod(fields string) string { return "template: {spec: {template: {spec: {" + fields + "}}}}" }

// must is for what can fail only by a mistake in the tests.
func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}
