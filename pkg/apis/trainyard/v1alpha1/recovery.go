package v1alpha1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// RestartReason is what a restart in place is for.
// +kubebuilder:validation:Enum=Failure;Request;Resize
type RestartReason string

// The reasons.
const (
	RestartForFailure RestartReason = "Failure"
	RestartForRequest RestartReason = "Request"
	RestartForResize  RestartReason = "Resize"
)

// RestartState is how far a restart in place has come.
// +kubebuilder:validation:Enum=Stopping;Starting
type RestartState string

// The states of a restart in place.
const (
	// RestartStopping lasts until every old program has stopped, and every lost pod has been replaced.
	RestartStopping RestartState = "Stopping"
	// RestartStarting lasts until every agent has started its program again.
	RestartStarting RestartState = "Starting"
)

// RestartInPlace is one role's part in a restart that keeps its pods.
type RestartInPlace struct {
	// number is that of the start which it leads to. Roles with the same number wait for each other.
	Number int32 `json:"number"`

	// reason is Failure, Request or Resize.
	Reason RestartReason `json:"reason"`

	// scope is All, Replica or Pod.
	Scope RestartScope `json:"scope"`

	// indexes are the pods that restart, under the scope Pod. Under the others, all do.
	// +optional
	Indexes string `json:"indexes,omitempty"`

	// state is Stopping or Starting.
	State RestartState `json:"state"`

	// beginTime is when the programs were told to stop.
	BeginTime metav1.MicroTime `json:"beginTime"`

	// answeredBelow is the number of the first start whose failures have not been dealt with.
	// +optional
	AnsweredBelow int32 `json:"answeredBelow,omitempty"`
}

// SilentNode is a node that two witnesses have found dead.
type SilentNode struct {
	// name of the node.
	Name string `json:"name"`
	// lastHeardTime is when an agent on it last reported.
	LastHeardTime metav1.Time `json:"lastHeardTime"`
	// lostTime is when it was given up.
	LostTime metav1.Time `json:"lostTime"`
}

// ProgressMark is how far a job had got at some moment, by its own reports.
type ProgressMark struct {
	// percentage is trainerStatus.progressPercentage.
	// +optional
	Percentage int32 `json:"percentage,omitempty"`

	// step is the metric current_step, global_step or step.
	// +optional
	Step int64 `json:"step,omitempty"`
}
