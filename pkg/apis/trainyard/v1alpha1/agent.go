package v1alpha1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// AgentPolicy says whether a job's pods get the agent.
// +kubebuilder:validation:Enum=Enabled;Disabled
type AgentPolicy string

// The agent policies.
const (
	AgentEnabled  AgentPolicy = "Enabled"
	AgentDisabled AgentPolicy = "Disabled"
)

// The conditions that come from the agents. None holds the job up.
const (
	// ConditionAgentsConnected is false, and says why, while a running pod has no agent that reaches the controller.
	ConditionAgentsConnected = "AgentsConnected"
	// ConditionStalled is true while the job shows no sign of life. Its message has the stacks.
	ConditionStalled = "Stalled"
	// ConditionGracePeriodExceeded names a pod whose program was killed because it was still running at the end of its grace period.
	ConditionGracePeriodExceeded = "GracePeriodExceeded"
	// ConditionOutputNotKept means that the program writes to /workspace/output, and that folder ends with its pod.
	ConditionOutputNotKept = "OutputNotKept"
	// ConditionRestartsInPlace is false, and says why, for a job that restarts in new pods though its policy doesn't ask for that.
	ConditionRestartsInPlace = "RestartsInPlace"
	// ConditionStandbyReady is for a job with restart.standby. It is false, and says why, if the next start would be a cold one.
	ConditionStandbyReady = "StandbyReady"
)

// Output says whether a job's program has written files.
// +kubebuilder:validation:Enum=None;Found
type Output string

// What the agents have found.
const (
	OutputNone  Output = "None"
	OutputFound Output = "Found"
)

// TrainerStatus is a program's own account of its progress. It has the fields of Kubeflow Trainer's.
type TrainerStatus struct {
	// progressPercentage is how much of the training is done.
	// +optional
	// +kubebuilder:validation:Minimum=0
	// +kubebuilder:validation:Maximum=100
	ProgressPercentage *int32 `json:"progressPercentage,omitempty"`

	// estimatedRemainingSeconds is how long the rest was going to take, at lastUpdatedTime.
	// +optional
	// +kubebuilder:validation:Minimum=0
	EstimatedRemainingSeconds *int32 `json:"estimatedRemainingSeconds,omitempty"`

	// metrics are the latest figures, such as the loss.
	// +optional
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=256
	Metrics []Metric `json:"metrics,omitempty"`

	// lastUpdatedTime is when the controller heard this.
	LastUpdatedTime metav1.Time `json:"lastUpdatedTime"`
}

// Metric is one figure of a training run.
type Metric struct {
	// name of the metric.
	// +kubebuilder:validation:MaxLength=64
	Name string `json:"name"`
	// value is usually a number.
	// +kubebuilder:validation:MaxLength=64
	Value string `json:"value"`
}

// ProgressSummary is a job's progress as `kubectl get` and `trainyard status` show it.
type ProgressSummary struct {
	// done is the percentage, such as 45%.
	// +optional
	Done string `json:"done,omitempty"`

	// eta is the time that is left, such as 13m. It is set only while the job runs.
	// +optional
	ETA string `json:"eta,omitempty"`

	// loss is the latest value of the metric loss, or else of train_loss.
	// +optional
	Loss string `json:"loss,omitempty"`

	// lossHistory has up to 48 points, spread over the whole run and separated by spaces. Each is SECONDS:LOSS,
	// with the seconds counted from the job's creation.
	// +optional
	LossHistory string `json:"lossHistory,omitempty"`
}
