package v1alpha1

// RunPolicy says when a job restarts, resizes and ends.
type RunPolicy struct {
	// restart says which failures are recovered from, and how.
	// +optional
	Restart *Restart `json:"restart,omitempty"`

	// failPolicy says which training roles must fail for the job to fail. Defaults to Any.
	// +optional
	FailPolicy *EndingPolicy `json:"failPolicy,omitempty"`

	// completePolicy says which training roles must be complete for the job to succeed. Defaults to All.
	// +optional
	CompletePolicy *EndingPolicy `json:"completePolicy,omitempty"`

	// elastic lets the number of nodes change while the job runs.
	// +optional
	Elastic *Elastic `json:"elastic,omitempty"`

	// timeLimitSeconds ends the job as Timeout this long after it first ran. Restarts count; time
	// spent suspended or queued doesn't.
	// +optional
	// +kubebuilder:validation:Minimum=1
	// +kubebuilder:validation:Maximum=2147483647
	TimeLimitSeconds *int64 `json:"timeLimitSeconds,omitempty"`

	// startTimeoutSeconds ends the job as Timeout if it has never run this long after its start. Time
	// spent suspended or queued doesn't count.
	// +optional
	// +kubebuilder:validation:Minimum=1
	// +kubebuilder:validation:Maximum=2147483647
	StartTimeoutSeconds *int64 `json:"startTimeoutSeconds,omitempty"`

	// stallTimeoutSeconds turns a hang into a failure: this long with no output and no progress report from
	// any pod. Once a pod has touched the file $TRAININGJOB_HEARTBEAT, only that counts. If it is unset, ten
	// minutes set the condition Stalled, and nothing is killed.
	// +optional
	// +kubebuilder:validation:Minimum=1
	// +kubebuilder:validation:Maximum=2147483647
	StallTimeoutSeconds *int64 `json:"stallTimeoutSeconds,omitempty"`

	// agent says whether each training pod's command runs under Trainyard's agent, which reports errors,
	// progress and stalls: Enabled (the default) or Disabled.
	// +optional
	Agent *AgentPolicy `json:"agent,omitempty"`

	// cleanPodPolicy says which finished pods are deleted when the job ends: None (the default) keeps
	// them for their logs. Pods that still run are always stopped.
	// +optional
	CleanPodPolicy *CleanPodPolicy `json:"cleanPodPolicy,omitempty"`

	// ttlSecondsAfterFinished deletes the job this long after it has ended.
	// +optional
	// +kubebuilder:validation:Minimum=0
	TTLSecondsAfterFinished *int32 `json:"ttlSecondsAfterFinished,omitempty"`

	// priorityClassName is the PriorityClass of every pod. For a priority in Kueue alone, use the label
	// kueue.x-k8s.io/priority-class.
	// +optional
	// +kubebuilder:validation:MaxLength=253
	PriorityClassName *string `json:"priorityClassName,omitempty"`

	// schedulerName is the scheduler of every pod.
	// +optional
	// +kubebuilder:validation:MaxLength=253
	SchedulerName *string `json:"schedulerName,omitempty"`

	// keepSubdomain keeps the pods' DNS names at JOB-ROLE-0-INDEX.JOB when they are made again, for a
	// program that writes those names out. Otherwise each attempt after the first has a subdomain
	// of its own, so that no cached DNS answer leads to an old pod.
	// +optional
	KeepSubdomain *bool `json:"keepSubdomain,omitempty"`
}

// RestartPolicy says which failures lead to a restart.
// +kubebuilder:validation:Enum=Always;OnFailure;OnNodeFail;ExitCode;OnNodeFailWithExitCode;Never
type RestartPolicy string

// The restart policies.
const (
	RestartAlways                 RestartPolicy = "Always"
	RestartOnFailure              RestartPolicy = "OnFailure"
	RestartOnNodeFail             RestartPolicy = "OnNodeFail"
	RestartExitCode               RestartPolicy = "ExitCode"
	RestartOnNodeFailWithExitCode RestartPolicy = "OnNodeFailWithExitCode"
	RestartNever                  RestartPolicy = "Never"
)

// RestartScope says whose programs start again.
// +kubebuilder:validation:Enum=All;Replica;Pod
type RestartScope string

// The restart scopes.
const (
	ScopeAll     RestartScope = "All"
	ScopeReplica RestartScope = "Replica"
	ScopePod     RestartScope = "Pod"
)

// Restart says which failures are recovered from, and how.
type Restart struct {
	// policy says which failures lead to a restart. Always (the default): all of them. OnFailure: a failed
	// process. OnNodeFail: a lost node. ExitCode: a code in exitCodes. OnNodeFailWithExitCode: either of
	// the last two. Each of these also restarts after a preemption or a drain; Never doesn't.
	// +optional
	Policy *RestartPolicy `json:"policy,omitempty"`

	// scope says whose programs start again: those of All training pods (the default), of every pod of the failed
	// role (Replica), or of the failed Pod alone (the default for an elastic role that can regroup).
	// +optional
	Scope *RestartScope `json:"scope,omitempty"`

	// limit is how many process failures of one role are retried. Lost nodes and preemptions are free.
	// Defaults to 6.
	// +optional
	// +kubebuilder:validation:Minimum=0
	Limit *int32 `json:"limit,omitempty"`

	// resetAfterSeconds starts the count afresh after this long without a process failure. A job that reports
	// its progress must also have got further than at the last one. Defaults to 3600.
	// +optional
	// +kubebuilder:validation:Minimum=1
	// +kubebuilder:validation:Maximum=2147483647
	ResetAfterSeconds *int64 `json:"resetAfterSeconds,omitempty"`

	// exitCodes are the codes that the policies ExitCode and OnNodeFailWithExitCode retry. Death by
	// signal N is 128+N.
	// +optional
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=255
	// +kubebuilder:validation:items:Minimum=1
	// +kubebuilder:validation:items:Maximum=255
	ExitCodes []int32 `json:"exitCodes,omitempty"`

	// fatalExitCodes are never retried.
	// +optional
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=255
	// +kubebuilder:validation:items:Minimum=1
	// +kubebuilder:validation:items:Maximum=255
	FatalExitCodes []int32 `json:"fatalExitCodes,omitempty"`

	// inPlace has the agents start the programs again in their pods, and replaces only a pod that is lost. With
	// false, every pod in the scope is made again. Defaults to true.
	// +optional
	InPlace *bool `json:"inPlace,omitempty"`

	// standby keeps the Python processes of the next start waiting with their imports done, so that a restart in
	// place skips those. They hold a few hundred MiB of memory each. Defaults to false.
	// +optional
	Standby *bool `json:"standby,omitempty"`
}

// EndingPolicy says whose outcome counts: that of All, of Any one, of Rank0 (a role's pod 0, or a
// job's leader role), or of None.
// +kubebuilder:validation:Enum=All;Any;Rank0;None
type EndingPolicy string

// The ending policies.
const (
	EndingAll   EndingPolicy = "All"
	EndingAny   EndingPolicy = "Any"
	EndingRank0 EndingPolicy = "Rank0"
	EndingNone  EndingPolicy = "None"
)

// CleanPodPolicy says which finished pods are deleted when a job ends.
// +kubebuilder:validation:Enum=None;All
type CleanPodPolicy string

// The clean-up policies.
const (
	CleanNone CleanPodPolicy = "None"
	CleanAll  CleanPodPolicy = "All"
)

// ElasticPolicy says who sizes a running job.
// +kubebuilder:validation:Enum=Never;Manual;Auto
type ElasticPolicy string

// The elastic policies.
const (
	ElasticNever  ElasticPolicy = "Never"
	ElasticManual ElasticPolicy = "Manual"
	ElasticAuto   ElasticPolicy = "Auto"
)

// Elastic lets the number of nodes change while a job runs.
//
// +kubebuilder:validation:XValidation:rule="!has(self.minNodes) || !has(self.maxNodes) || self.minNodes <= self.maxNodes",message="minNodes must not be more than maxNodes"
type Elastic struct {
	// policy says who sizes the job. Never (the default): nobody, until it is next resumed. Manual: you,
	// with `kubectl scale` or a HorizontalPodAutoscaler. Auto: Trainyard, as capacity comes and goes.
	// +optional
	Policy *ElasticPolicy `json:"policy,omitempty"`

	// minNodes is the fewest nodes that the job can train on. Defaults to 1.
	// +optional
	// +kubebuilder:validation:Minimum=1
	// +kubebuilder:validation:Maximum=20000
	MinNodes *int32 `json:"minNodes,omitempty"`

	// maxNodes is the most nodes that the job can use. Manual and Auto need it.
	// +optional
	// +kubebuilder:validation:Minimum=1
	// +kubebuilder:validation:Maximum=20000
	MaxNodes *int32 `json:"maxNodes,omitempty"`

	// step is how many nodes are added or removed together, counting from minNodes. Defaults to 1.
	// +optional
	// +kubebuilder:validation:Minimum=1
	// +kubebuilder:validation:Maximum=20000
	Step *int32 `json:"step,omitempty"`

	// allowRestart lets Auto resize the job by replacing all its pods, where it can't be resized in place.
	// +optional
	AllowRestart *bool `json:"allowRestart,omitempty"`
}
