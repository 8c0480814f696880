package v1alpha1

import (
	"cmp"

	"k8s.io/utils/ptr"
)

// MultiKueueController is the value of spec.managedBy that has MultiKueue run the job on a worker cluster.
const MultiKueueController = "kueue.x-k8s.io/multikueue"

// WorkerClusterAnnotation, on the manager cluster, names the MultiKueueCluster that has the job or had it last.
const WorkerClusterAnnotation = "trainyard.dev/worker-cluster"

// Kueue puts these on the copy of a job that it creates on a worker cluster.
const (
	multiKueueOriginLabel = "kueue.x-k8s.io/multikueue-origin"
	// prebuiltWorkloadKey is a label up to Kueue v0.17, and an annotation after that.
	prebuiltWorkloadKey = "kueue.x-k8s.io/prebuilt-workload-name"
)

// DispatchStatus is set for a job that MultiKueue runs.
type DispatchStatus struct {
	// workload names the Workload on which a worker cluster runs the job. While it is set, the whole status is that
	// cluster's, observedGeneration included, and Kueue copies it to the manager cluster.
	// +optional
	Workload string `json:"workload,omitempty"`

	// lastRefusal says why the last worker cluster could not start the job, and gave it back.
	// +optional
	LastRefusal string `json:"lastRefusal,omitempty"`
}

// UsesMultiKueue reports whether this is the job on a manager cluster, which has no pods for it.
func (j *TrainJob) UsesMultiKueue() bool {
	return ptr.Deref(j.Spec.ManagedBy, "") == MultiKueueController
}

// IsDispatched reports whether the job is on a manager cluster, and its status comes from a worker cluster.
func (j *TrainJob) IsDispatched() bool { return j.UsesMultiKueue() && j.Status.Dispatch.Workload != "" }

// PrebuiltWorkload names the Workload that MultiKueue has made for this copy of a job on a worker cluster.
// It is empty for any other job.
func (j *TrainJob) PrebuiltWorkload() string {
	if !j.IsManaged() || j.Labels[multiKueueOriginLabel] == "" {
		return ""
	}
	return cmp.Or(j.Annotations[prebuiltWorkloadKey], j.Labels[prebuiltWorkloadKey])
}
