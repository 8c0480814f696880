// Package jobspec reads the fields of a job that matter before it is merged with a runtime.
package jobspec

import (
	"k8s.io/utils/ptr"

	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
	"github.com/trainyard-dev/trainyard/pkg/plan"
)

// RuntimeKind is the kind of runtime that a job names.
func RuntimeKind(job *api.TrainJob) string {
	return ptr.Deref(job.Spec.RuntimeRef.Kind, api.ClusterTrainingRuntimeKind)
}

// Managed reports whether spec.managedBy leaves the job to Trainyard.
func Managed(job *api.TrainJob) bool {
	return ptr.Deref(job.Spec.ManagedBy, api.ControllerName) == api.ControllerName
}

// CheckRuntimeRef finds what would keep a job's runtimeRef from ever resolving.
func CheckRuntimeRef(job *api.TrainJob) plan.Faults {
	var faults plan.Faults
	if group := ptr.Deref(job.Spec.RuntimeRef.APIGroup, api.GroupVersion.Group); group != api.GroupVersion.Group {
		faults.Add(plan.JobPath("runtimeRef", "apiGroup"), "runtimes of the group %q are not supported; use %s, or leave it out",
			group, api.GroupVersion.Group)
	}
	if kind := RuntimeKind(job); kind != api.ClusterTrainingRuntimeKind && kind != api.TrainingRuntimeKind {
		faults.Add(plan.JobPath("runtimeRef", "kind"), "%q is not a kind of runtime; use %s or %s",
			kind, api.ClusterTrainingRuntimeKind, api.TrainingRuntimeKind)
	}
	return faults
}
