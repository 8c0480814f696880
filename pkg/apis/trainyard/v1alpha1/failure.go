package v1alpha1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// Cause is the kind of a failure.
// +kubebuilder:validation:Enum=Process;Node;Disruption
type Cause string

// The causes.
const (
	CauseProcess    Cause = "Process"
	CauseNode       Cause = "Node"
	CauseDisruption Cause = "Disruption"
)

// Action is what was done about a failure.
// +kubebuilder:validation:Enum=RestartAll;RestartReplica;RestartPod;RestartWorkers;Continue;EndJob
type Action string

// The actions.
const (
	ActionRestartAll     Action = "RestartAll"
	ActionRestartReplica Action = "RestartReplica"
	ActionRestartPod     Action = "RestartPod"
	// ActionRestartWorkers is for a crash that the launcher has retried inside its pod.
	ActionRestartWorkers Action = "RestartWorkers"
	ActionContinue       Action = "Continue"
	ActionEndJob         Action = "EndJob"
)

// Failure is the evidence of why one pod ended badly.
type Failure struct {
	// time is when it happened.
	Time metav1.Time `json:"time"`

	// cause is Process (a non-zero exit, out of memory or disk, a stall), Node (its node was lost) or Disruption
	// (the pod was preempted, evicted, shut down with its node, turned away by its kubelet or deleted).
	Cause Cause `json:"cause"`

	// role of the pod.
	Role string `json:"role"`

	// index of the pod in its role.
	Index int32 `json:"index"`

	// pod is the pod's name.
	// +optional
	Pod string `json:"pod,omitempty"`

	// rank of the process that failed, where it has one.
	// +optional
	Rank *int32 `json:"rank,omitempty"`

	// node that the pod ran on.
	// +optional
	Node string `json:"node,omitempty"`

	// startTime is when the pod's program had started.
	// +optional
	StartTime *metav1.Time `json:"startTime,omitempty"`

	// exitCode of the program. Under a launcher such as torchrun it is the failed worker's.
	// +optional
	ExitCode *int32 `json:"exitCode,omitempty"`

	// reason in one word, such as OOMKilled, Stalled or PreemptionByScheduler. PeerLost means that the process
	// lost its connection to another, and that no other showed a failure of its own.
	// +optional
	Reason string `json:"reason,omitempty"`

	// error is what went wrong in one line, such as the exception. It is set only for a pod with an agent.
	// +optional
	Error string `json:"error,omitempty"`

	// message is the failed process's traceback, the end of its output, or what Kubernetes said of the pod.
	// +optional
	Message string `json:"message,omitempty"`

	// fatal means that one of the platform team's plugins has found that no restart can help.
	// +optional
	Fatal bool `json:"fatal,omitempty"`

	// alreadyCounted means that it came together with a crash that a launcher has retried, and so doesn't count
	// against the restart limit again.
	// +optional
	AlreadyCounted bool `json:"alreadyCounted,omitempty"`

	// action is what was done: RestartAll, RestartReplica, RestartPod, RestartWorkers (by the launcher, inside
	// the pod), Continue (without the pod) or EndJob.
	// +optional
	Action Action `json:"action,omitempty"`

	// inPlace means that the programs started again in their pods, and that this pod was kept.
	// +optional
	InPlace bool `json:"inPlace,omitempty"`

	// podReplaced means that this pod was made again, and that the others were kept. If a restart has neither
	// this nor inPlace, all pods in its scope were made again.
	// +optional
	PodReplaced bool `json:"podReplaced,omitempty"`
}
