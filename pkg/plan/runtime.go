package plan

import (
	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
)

// Runtime is a TrainingRuntime or a ClusterTrainingRuntime. Its JSON is the form in which jobs pin
// their runtime, so every later release has to read it.
type Runtime struct {
	Kind string                  `json:"kind"`
	Name string                  `json:"name"`
	Spec api.TrainingRuntimeSpec `json:"spec"`
	// Deprecated only causes a warning, and is not pinned.
	Deprecated bool `json:"-"`
}

// RuntimeOf returns the Runtime of a *TrainingRuntime or a *ClusterTrainingRuntime, and nil for
// anything else. The result shares the object's memory.
func RuntimeOf(object any) *Runtime {
	deprecated := func(labels map[string]string) bool { return labels[api.SupportLabel] == "deprecated" }
	switch o := object.(type) {
	case *api.TrainingRuntime:
		return &Runtime{Kind: api.TrainingRuntimeKind, Name: o.Name, Spec: o.Spec, Deprecated: deprecated(o.Labels)}
	case *api.ClusterTrainingRuntime:
		return &Runtime{Kind: api.ClusterTrainingRuntimeKind, Name: o.Name, Spec: o.Spec, Deprecated: deprecated(o.Labels)}
	}
	return nil
}
