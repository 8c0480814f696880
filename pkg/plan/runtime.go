package plan

import (
	"k8s.io/utils/ptr"

	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
)

// Runtime is a TrainingRuntime or a ClusterTrainingRuntime. Its JSON is the form in which jobs pin
// their runtime, so every later release has to read it.
type Runtime struct {
	Kind string                  `json:"kind"`
	Name string                  `json:"name"`
	Spec api.TrainingRuntimeSpec `json:"spec"`
	// Deprecated only earns a warning, and is not pinned.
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

// RuntimeKind is the kind of runtime that a job names.
func RuntimeKind(job *api.TrainJob) string {
	return ptr.Deref(job.Spec.RuntimeRef.Kind, api.ClusterTrainingRuntimeKind)
}

// Managed reports whether the job is Trainyard's to run.
func Managed(job *api.TrainJob) bool {
	return ptr.Deref(job.Spec.ManagedBy, api.ControllerName) == api.ControllerName
}

// CheckRuntimeRef finds what would keep a job's runtimeRef from ever resolving.
func CheckRuntimeRef(job *api.TrainJob) Faults {
	var faults Faults
	if group := ptr.Deref(job.Spec.RuntimeRef.APIGroup, api.GroupVersion.Group); group != api.GroupVersion.Group {
		faults.Add(JobPath("runtimeRef", "apiGroup"), "runtimes of the group %q are not supported; use %s, or leave it out",
			group, api.GroupVersion.Group)
	}
	if kind := RuntimeKind(job); kind != api.ClusterTrainingRuntimeKind && kind != api.TrainingRuntimeKind {
		faults.Add(JobPath("runtimeRef", "kind"), "%q is not a kind of runtime; use %s or %s",
			kind, api.ClusterTrainingRuntimeKind, api.TrainingRuntimeKind)
	}
	return faults
}
