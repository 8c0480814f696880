package v1alpha1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// Phase sums a job up in a word.
// +kubebuilder:validation:Enum=Pending;Creating;Running;Scaling;Restarting;Queued;Suspended;Terminating;Succeeded;Failed;Timeout;Preempted;NodeFail
type Phase string

// The phases. The last five are final.
const (
	PhasePending     Phase = "Pending"
	PhaseCreating    Phase = "Creating"
	PhaseRunning     Phase = "Running"
	PhaseScaling     Phase = "Scaling"
	PhaseRestarting  Phase = "Restarting"
	PhaseQueued      Phase = "Queued"
	PhaseSuspended   Phase = "Suspended"
	PhaseTerminating Phase = "Terminating"
	PhaseSucceeded   Phase = "Succeeded"
	PhaseFailed      Phase = "Failed"
	PhaseTimeout     Phase = "Timeout"
	PhasePreempted   Phase = "Preempted"
	PhaseNodeFail    Phase = "NodeFail"
)

// Final reports whether the phase is permanent, which also means that no pod of the job runs.
func (p Phase) Final() bool {
	return p == PhaseSucceeded || p == PhaseFailed || p == PhaseTimeout || p == PhasePreempted || p == PhaseNodeFail
}

// The types of a TrainJob's conditions.
const (
	ConditionSuspended = "Suspended"
	// ConditionAdmitted is the view of Kueue or the gang scheduler, apart from the job's own outcome.
	ConditionAdmitted = "Admitted"
	ConditionRunning  = "Running"
	ConditionComplete = "Complete"
	ConditionFailed   = "Failed"
	// ConditionScalingLimited says why the job's size can't follow what was asked for.
	ConditionScalingLimited = "ScalingLimited"
)

// TrainJobStatus is what has become of a job. It is also all that the controller remembers.
type TrainJobStatus struct {
	// phase is Pending (not every pod is scheduled), Creating (not every pod has started), Running,
	// Scaling, Restarting, Queued, Suspended or Terminating, and at last one of Succeeded, Failed,
	// Timeout, Preempted and NodeFail.
	// +optional
	Phase Phase `json:"phase,omitempty"`

	// reason is why the job is in this phase, in one word.
	// +optional
	Reason string `json:"reason,omitempty"`

	// message says what the job is waiting for, or why it ended.
	// +optional
	Message string `json:"message,omitempty"`

	// observedGeneration is the generation of the spec that this status reflects.
	// +optional
	ObservedGeneration int64 `json:"observedGeneration,omitempty"`

	// startTime is when the job was first neither suspended nor queued.
	// +optional
	StartTime *metav1.Time `json:"startTime,omitempty"`

	// startRunningTime is when the job first ran.
	// +optional
	StartRunningTime *metav1.Time `json:"startRunningTime,omitempty"`

	// endTime is when the job reached its final phase.
	// +optional
	EndTime *metav1.Time `json:"endTime,omitempty"`

	// restarts counts the restarts of every cause and scope. Resumes and resizes are not restarts.
	// +optional
	Restarts int32 `json:"restarts"`

	// nodes is the number of training nodes that are running.
	// +optional
	Nodes int32 `json:"nodes"`

	// desiredNodes is the number of training nodes that the job should have now.
	// +optional
	DesiredNodes int32 `json:"desiredNodes,omitempty"`

	// nodesSummary is nodes/desiredNodes, or desiredNodes alone once the job has ended. It is for `kubectl get`.
	// +optional
	NodesSummary string `json:"nodesSummary,omitempty"`

	// selector is the label selector of the training nodes' pods.
	// +optional
	Selector string `json:"selector,omitempty"`

	// trainerStatus is the latest progress that the program has reported.
	// +optional
	TrainerStatus *TrainerStatus `json:"trainerStatus,omitempty"`

	// progressSummary is that progress in words, with the course of the loss.
	// +optional
	ProgressSummary ProgressSummary `json:"progressSummary,omitzero"`

	// output says whether the program has written files, in a job that has no workspace or has one only for its
	// downloads. It is None or Found, or unset if that is not known. With None, such a claim is deleted with the job.
	// +optional
	Output Output `json:"output,omitempty"`

	// conditions are Suspended, Admitted, Running, AgentsConnected, RestartsInPlace, StandbyReady, Stalled, GracePeriodExceeded,
	// OutputNotKept, ScalingLimited, WorkspaceMismatch, WorkspaceReused, WorkspaceShared, Complete and Failed.
	// +optional
	// +listType=map
	// +listMapKey=type
	// +kubebuilder:validation:MaxItems=16
	Conditions []metav1.Condition `json:"conditions,omitempty"`

	// roles counts each role's pods.
	// +optional
	// +listType=map
	// +listMapKey=name
	// +kubebuilder:validation:MaxItems=64
	Roles []RoleStatus `json:"roles,omitempty"`

	// failures are the latest five, oldest first. They outlive the pods that they tell of.
	// +optional
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=5
	Failures []Failure `json:"failures,omitempty"`

	// runtimeRevision names the ControllerRevision that holds the runtime as this job pinned it.
	// +optional
	RuntimeRevision string `json:"runtimeRevision,omitempty"`

	// queue is the LocalQueue that the job is in. It stays there if its label is removed.
	// +optional
	Queue string `json:"queue,omitempty"`

	// dispatch is set for a job that MultiKueue runs.
	// +optional
	Dispatch DispatchStatus `json:"dispatch,omitzero"`

	// attempt is the latest start of the job's pods.
	// +optional
	Attempt AttemptStatus `json:"attempt,omitzero"`

	// clock is the time that counts against the job's limits.
	// +optional
	Clock Clock `json:"clock,omitzero"`

	// outcome is how the job ends. It is set before the pods are stopped.
	// +optional
	Outcome *Outcome `json:"outcome,omitempty"`

	// finishedInitializers have written their data to a persistent volume, and don't run again.
	// +optional
	// +listType=map
	// +listMapKey=name
	// +kubebuilder:validation:MaxItems=2
	FinishedInitializers []FinishedInitializer `json:"finishedInitializers,omitempty"`

	// claims are the PersistentVolumeClaims that hold the job's data. If one is deleted, the job waits for it.
	// +optional
	// +listType=map
	// +listMapKey=name
	Claims []ClaimStatus `json:"claims,omitempty"`

	// blamedNodes are the nodes of the latest failures. New pods avoid those blamed twice.
	// +optional
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=16
	BlamedNodes []string `json:"blamedNodes,omitempty"`

	// silentNodes were lately found dead by their agents' silence and their Leases. Kubernetes may still take them
	// for Ready, so new pods are kept off them.
	// +optional
	// +listType=map
	// +listMapKey=name
	// +kubebuilder:validation:MaxItems=32
	SilentNodes []SilentNode `json:"silentNodes,omitempty"`

	// observedRestart is the value of the annotation trainyard.dev/restart that was last acted on.
	// +optional
	ObservedRestart string `json:"observedRestart,omitempty"`

	// observedRepin is the value of the annotation trainyard.dev/repin that was last acted on.
	// +optional
	ObservedRepin string `json:"observedRepin,omitempty"`
}

// AttemptState is how far an attempt has come.
// +kubebuilder:validation:Enum=Live;Stopping;Stopped
type AttemptState string

// The states of an attempt.
const (
	AttemptLive     AttemptState = "Live"
	AttemptStopping AttemptState = "Stopping"
	AttemptStopped  AttemptState = "Stopped"
)

// AttemptStatus describes one start of a job's pods: the first, or one after a restart, a suspension
// or an eviction. Each has a JobSet of its own.
type AttemptStatus struct {
	// number counts from 1. The attempt's objects carry it in the label trainyard.dev/attempt.
	// +optional
	Number int32 `json:"number,omitempty"`

	// state is Live, Stopping or Stopped.
	// +optional
	State AttemptState `json:"state,omitempty"`

	// startTime is when the attempt began.
	// +optional
	StartTime *metav1.Time `json:"startTime,omitempty"`

	// inPlace means that the attempt's pods were built to have their programs restarted in place.
	// +optional
	InPlace bool `json:"inPlace,omitempty"`

	// restartsInPlace counts those that the attempt has begun, for any reason. It numbers the programs' starts.
	// +optional
	RestartsInPlace int32 `json:"restartsInPlace,omitempty"`

	// initialNodes is the size that the pods' templates were written for. It is set only with inPlace.
	// +optional
	InitialNodes int32 `json:"initialNodes,omitempty"`

	// minNodes is the fewest nodes that the attempt can be resized to.
	// +optional
	MinNodes int32 `json:"minNodes,omitempty"`

	// maxNodes is the most nodes that it can be resized to. Beyond these two, a resize is a new attempt.
	// +optional
	MaxNodes int32 `json:"maxNodes,omitempty"`

	// policies are those that the job had when the attempt began. Its pods are judged by them, whatever
	// becomes of the spec.
	// +optional
	Policies *AttemptPolicies `json:"policies,omitempty"`

	// agentImage is the image that the attempt's pods got their agent from. It is unset if they have none.
	// +optional
	AgentImage string `json:"agentImage,omitempty"`

	// jobSetRestarts counts the restarts that JobSet made under the template's own failurePolicy.
	// +optional
	JobSetRestarts int32 `json:"jobSetRestarts,omitempty"`

	// finishingSince is when the job succeeded. It is set while roles with a finishTimeoutSeconds run on.
	// +optional
	FinishingSince *metav1.Time `json:"finishingSince,omitempty"`

	// suspect is the failure that stopped the attempt, until it is certain that no lost node or eviction caused it.
	// +optional
	Suspect *Failure `json:"suspect,omitempty"`
}

// MayHavePods reports whether the attempt is Live or Stopping.
func (a AttemptStatus) MayHavePods() bool {
	return a.State == AttemptLive || a.State == AttemptStopping
}

// Clock is the time that counts against a job's limits. It stands still while the job is suspended or queued.
type Clock struct {
	// activeSince is when the job was last admitted or resumed. It is unset while the clock stands still.
	// +optional
	ActiveSince *metav1.Time `json:"activeSince,omitempty"`

	// pastActiveSeconds is the time counted before that.
	// +optional
	PastActiveSeconds int64 `json:"pastActiveSeconds,omitempty"`

	// pastRunSeconds is the part of pastActiveSeconds that came after the job first ran.
	// +optional
	PastRunSeconds int64 `json:"pastRunSeconds,omitempty"`
}

// Outcome is how a job ends.
type Outcome struct {
	// phase is the final phase.
	Phase Phase `json:"phase"`
	// reason is why, in one word.
	Reason string `json:"reason"`
	// message is why, in full.
	Message string `json:"message"`
}

// FinishedInitializer records a download that is done.
type FinishedInitializer struct {
	// name of the role.
	Name string `json:"name"`
	// digest stands for what was downloaded and where to. If an edit changes that, the role runs again.
	Digest string `json:"digest"`
}

// RoleStatus counts the pods of one role.
type RoleStatus struct {
	// name of the role.
	Name string `json:"name"`

	// desired is the number of pods that the role should have.
	Desired int32 `json:"desired"`
	// pending pods have no node yet.
	Pending int32 `json:"pending"`
	// scheduled pods have a node and have not started.
	Scheduled int32 `json:"scheduled"`
	// active pods are running.
	Active int32 `json:"active"`
	// restarting pods wait to start their program again, or replace others and have not started.
	Restarting int32 `json:"restarting"`
	// succeeded pods exited 0 without being told to stop.
	Succeeded int32 `json:"succeeded"`
	// failed pods are not coming back. At the end, those that failed with them count too.
	Failed int32 `json:"failed"`
	// restarts counts the restarts that started this role's programs again.
	Restarts int32 `json:"restarts"`

	// budget is how much of restart.limit the role has used.
	// +optional
	Budget RestartBudget `json:"budget,omitzero"`

	// ledger is what is known of the role's pods in this attempt, also of those that are gone.
	// +optional
	Ledger Ledger `json:"ledger,omitzero"`
}

// RestartBudget tracks a role's process failures.
type RestartBudget struct {
	// used counts the process failures that were retried since the count last started afresh.
	// +optional
	Used int32 `json:"used,omitempty"`

	// lastFailureTime is when the latest of them was.
	// +optional
	LastFailureTime *metav1.Time `json:"lastFailureTime,omitempty"`

	// lastFailureProgress is how far the job had got by then, if it had said.
	// +optional
	LastFailureProgress *ProgressMark `json:"lastFailureProgress,omitempty"`

	// lastRetriedCrashTime is when the latest one was that a launcher retried inside its pod. The workers that had
	// started by then count as one failure.
	// +optional
	LastRetriedCrashTime *metav1.MicroTime `json:"lastRetriedCrashTime,omitempty"`

	// quickFailures counts the starts in a row that failed within 10 seconds.
	// +optional
	QuickFailures int32 `json:"quickFailures,omitempty"`

	// notBefore is when a role in a crash loop may start again.
	// +optional
	NotBefore *metav1.Time `json:"notBefore,omitempty"`
}

// Ledger is what is known of a role's pods. Indexes are written as ranges, such as 0-3,7.
type Ledger struct {
	// seen are the indexes whose current pod has been seen, so that its disappearance is a failure.
	// +optional
	Seen string `json:"seen,omitempty"`

	// job is the UID of the Job that made those pods, for a role whose pods wait at no gate. If it is
	// deleted, nothing else tells its successor's pods from them.
	// +optional
	Job types.UID `json:"job,omitempty"`

	// lastCreated is when that Job created the last of those pods. A later pod of a seen index is not the one that was seen.
	// +optional
	LastCreated *metav1.Time `json:"lastCreated,omitempty"`

	// succeeded are the indexes that have succeeded.
	// +optional
	Succeeded string `json:"succeeded,omitempty"`

	// failed are the indexes that have failed for good.
	// +optional
	Failed string `json:"failed,omitempty"`

	// replacing are the indexes that a restart has stopped, and whose new pod has not started.
	// +optional
	Replacing string `json:"replacing,omitempty"`

	// joining are the indexes that the programs have been started without. Their pods wait for the next restart in place.
	// +optional
	Joining string `json:"joining,omitempty"`

	// restart is the restart in place that is under way.
	// +optional
	Restart *RestartInPlace `json:"restart,omitempty"`

	// retired are the UIDs of the pods and Jobs that Trainyard is removing, so that their end is no failure.
	// +optional
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=1024
	Retired []types.UID `json:"retired,omitempty"`

	// suspect is the failure that stopped the role, until it is certain that no lost node or eviction caused it.
	// +optional
	Suspect *Failure `json:"suspect,omitempty"`
}
