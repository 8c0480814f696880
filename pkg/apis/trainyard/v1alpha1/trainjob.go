package v1alpha1

import (
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
)

// Annotations that steer a TrainJob.
const (
	// RestartAnnotation restarts every program whenever its value changes, at no cost to the restart limit. A value
	// that starts with NewPodsPrefix has the pods made again too.
	RestartAnnotation = "trainyard.dev/restart"
	NewPodsPrefix     = "new-pods"
	// StopAnnotation ends the job in the phase that it names: Preempted or Failed.
	StopAnnotation = "trainyard.dev/stop"
	// RepinAnnotation moves a job with no live attempt to the current runtime whenever its value changes.
	RepinAnnotation = "trainyard.dev/repin"
)

// Labels on the objects that are made for a TrainJob, down to its pods.
const (
	JobNameLabel = "trainyard.dev/trainjob-name"
	JobUIDLabel  = "trainyard.dev/trainjob-uid"
	// AttemptLabel is on whatever belongs to one attempt, and holds its number.
	AttemptLabel = "trainyard.dev/attempt"
)

// ControllerName is the value of spec.managedBy that Trainyard answers to.
const ControllerName = "trainyard.dev/trainjob-controller"

// TrainJob is one training run. It names a runtime, which says how the pods are laid out, and adds
// what is its own: the image, the command, the size and the data.
//
// +kubebuilder:object:root=true
// +kubebuilder:resource:categories=trainyard
// +kubebuilder:subresource:status
// +kubebuilder:subresource:scale:specpath=.spec.trainer.numNodes,statuspath=.status.nodes,selectorpath=.status.selector
// +kubebuilder:selectablefield:JSONPath=.status.phase
// +kubebuilder:printcolumn:name=Phase,type=string,JSONPath=.status.phase
// +kubebuilder:printcolumn:name=Nodes,type=string,JSONPath=.status.nodesSummary
// +kubebuilder:printcolumn:name=Restarts,type=integer,JSONPath=.status.restarts
// +kubebuilder:printcolumn:name=Progress,type=string,JSONPath=.status.progressSummary.done
// +kubebuilder:printcolumn:name=ETA,type=string,JSONPath=.status.progressSummary.eta
// +kubebuilder:printcolumn:name=Loss,type=string,JSONPath=.status.progressSummary.loss
// +kubebuilder:printcolumn:name=Runtime,type=string,JSONPath=.spec.runtimeRef.name
// +kubebuilder:printcolumn:name=Age,type=date,JSONPath=.metadata.creationTimestamp
// +kubebuilder:printcolumn:name=Error,type=string,JSONPath=".status.failures[-1:].error",priority=1
// +kubebuilder:printcolumn:name=Message,type=string,JSONPath=.status.message,priority=1
// +kubebuilder:validation:XValidation:rule="self.metadata.name.matches('^[a-z]([-a-z0-9]{0,61}[a-z0-9])?$')",message="metadata.name becomes part of host names: use at most 63 lower-case letters, digits and '-', starting with a letter"
// +kubebuilder:validation:XValidation:rule="self.spec.?managedBy.orValue('unset') != 'kueue.x-k8s.io/multikueue' || !oldSelf.?status.?dispatch.?workload.hasValue() || self.spec.?trainer.?numNodes.orValue(0) == oldSelf.spec.?trainer.?numNodes.orValue(0)",message="numNodes can't change while a worker cluster has the job, because MultiKueue sends no edits; suspend it first, with spec.suspend",fieldPath=".spec.trainer.numNodes"
type TrainJob struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// spec is what to run. While the job has pods, only suspend, trainer.numNodes, runPolicy.elastic, the
	// time limits, the restart limit, the TTL and workspace.whenDeleted may change; suspend the job to change the rest.
	// +required
	Spec TrainJobSpec `json:"spec"`

	// status is what has become of the job, and why.
	// +optional
	Status TrainJobStatus `json:"status,omitzero"`
}

// IsManaged reports whether spec.managedBy leaves it to Trainyard to run the job in this cluster.
func (j *TrainJob) IsManaged() bool {
	return ptr.Deref(j.Spec.ManagedBy, ControllerName) == ControllerName
}

// RuntimeKind is the kind of runtime that the job names.
func (j *TrainJob) RuntimeKind() string {
	return ptr.Deref(j.Spec.RuntimeRef.Kind, ClusterTrainingRuntimeKind)
}

// TrainJobList is a list of TrainJobs.
//
// +kubebuilder:object:root=true
type TrainJobList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []TrainJob `json:"items"`
}

// TrainJobSpec is what a researcher asks for.
//
// +kubebuilder:validation:XValidation:rule="(has(self.managedBy) ? self.managedBy : 'trainyard.dev/trainjob-controller') == (has(oldSelf.managedBy) ? oldSelf.managedBy : 'trainyard.dev/trainjob-controller')",message="managedBy can't change; create a new job",fieldPath=".managedBy"
type TrainJobSpec struct {
	// runtimeRef names the runtime to build on. The job keeps the runtime as it was when first resolved.
	// +required
	// +kubebuilder:validation:XValidation:rule="self == oldSelf",message="runtimeRef can't change; create a new job"
	RuntimeRef RuntimeRef `json:"runtimeRef"`

	// initializer downloads a dataset or a model into the workspace before training starts.
	// +optional
	Initializer *Initializer `json:"initializer,omitempty"`

	// workspace is a volume at /workspace in every pod, which outlives every restart. Keep
	// checkpoints in /workspace/output.
	// +optional
	Workspace *Workspace `json:"workspace,omitempty"`

	// trainer is your program, and the nodes that it runs on.
	// +optional
	Trainer *Trainer `json:"trainer,omitempty"`

	// code is a folder that each of the trainer's pods unpacks at /trainyard-code. `trainyard run --workdir` sets it.
	// +optional
	Code *Code `json:"code,omitempty"`

	// roles holds the settings of single roles of the runtime, such as a parameter server. They win
	// over every other setting.
	// +optional
	// +listType=map
	// +listMapKey=name
	// +kubebuilder:validation:MaxItems=32
	Roles []Role `json:"roles,omitempty"`

	// runPolicy says when the job restarts, resizes and ends.
	// +optional
	RunPolicy *RunPolicy `json:"runPolicy,omitempty"`

	// runtimePatches change the runtime's pods for this job, in order: volumes, service account,
	// affinity and the like.
	// +optional
	// +listType=map
	// +listMapKey=manager
	// +kubebuilder:validation:MaxItems=16
	RuntimePatches []RuntimePatch `json:"runtimePatches,omitempty"`

	// suspend stops every pod and gives back the job's quota until it is unset. Only you unset it:
	// a queue never does.
	// +optional
	Suspend *bool `json:"suspend,omitempty"`

	// activeDeadlineSeconds ends the job as Timeout this long after it was last admitted or resumed.
	// For a limit that a suspension doesn't reset, use runPolicy.timeLimitSeconds.
	// +optional
	// +kubebuilder:validation:Minimum=1
	// +kubebuilder:validation:Maximum=2147483647
	ActiveDeadlineSeconds *int64 `json:"activeDeadlineSeconds,omitempty"`

	// managedBy names the controller that runs this job. Unset or trainyard.dev/trainjob-controller, it runs in this
	// cluster. With kueue.x-k8s.io/multikueue, MultiKueue sends it to a worker cluster. Trainyard leaves any other job alone.
	// +optional
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=253
	ManagedBy *string `json:"managedBy,omitempty"`
}

// RuntimeRef names a runtime.
type RuntimeRef struct {
	// name of the runtime. List them with `kubectl get clustertrainingruntimes,trainingruntimes`.
	// +required
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=253
	Name string `json:"name"`

	// apiGroup of the runtime: trainyard.dev, which is the default.
	// +optional
	// +kubebuilder:validation:MaxLength=253
	APIGroup *string `json:"apiGroup,omitempty"`

	// kind is ClusterTrainingRuntime (the default), or TrainingRuntime for one in the job's namespace.
	// +optional
	// +kubebuilder:validation:MaxLength=253
	Kind *string `json:"kind,omitempty"`
}

// Initializer lists what to download before training.
type Initializer struct {
	// dataset is downloaded to /workspace/dataset.
	// +optional
	Dataset *Download `json:"dataset,omitempty"`

	// model is downloaded to /workspace/model.
	// +optional
	Model *Download `json:"model,omitempty"`
}

// Download is the source of a dataset or a model.
type Download struct {
	// storageUri is where to download from: hf://OWNER/NAME, s3://BUCKET/PREFIX, gs://BUCKET/PREFIX or
	// https://HOST/FILE.
	// +optional
	// +kubebuilder:validation:MaxLength=2048
	// +kubebuilder:validation:XValidation:rule="self == '' || self.matches('^[A-Za-z][A-Za-z0-9+.-]*://.+')",message="write it as scheme://location, such as hf://owner/name or s3://bucket/prefix"
	StorageURI *string `json:"storageUri,omitempty"`

	// env is added to the initializer's environment.
	// +optional
	// +listType=map
	// +listMapKey=name
	// +kubebuilder:validation:MaxItems=128
	Env []corev1.EnvVar `json:"env,omitempty"`

	// secretRef names a Secret in the job's namespace whose keys, such as HF_TOKEN, become the
	// initializer's environment variables.
	// +optional
	SecretRef *corev1.LocalObjectReference `json:"secretRef,omitempty"`
}

// Program is what a role's main container runs.
type Program struct {
	// image replaces the runtime's image.
	// +optional
	// +kubebuilder:validation:MaxLength=500
	Image *string `json:"image,omitempty"`

	// command replaces the runtime's command. No shell is involved, as in a pod.
	// +optional
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=128
	// +kubebuilder:validation:items:MaxLength=1048576
	Command []string `json:"command,omitempty"`

	// args replaces the runtime's arguments.
	// +optional
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=128
	// +kubebuilder:validation:items:MaxLength=1048576
	Args []string `json:"args,omitempty"`

	// env is merged into the runtime's environment by name.
	// +optional
	// +listType=map
	// +listMapKey=name
	// +kubebuilder:validation:MaxItems=128
	Env []corev1.EnvVar `json:"env,omitempty"`

	// envFrom makes a variable of each key of a Secret or a ConfigMap, after those that the runtime lists.
	// +optional
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=32
	EnvFrom []corev1.EnvFromSource `json:"envFrom,omitempty"`

	// mounts are claims, ConfigMaps and Secrets to mount. Each replaces the runtime's mount at its path.
	// +optional
	// +listType=map
	// +listMapKey=path
	// +kubebuilder:validation:MaxItems=32
	Mounts []Mount `json:"mounts,omitempty"`

	// workingDir is the folder in which the command runs. It replaces the runtime's, or the image's.
	// +optional
	// +kubebuilder:validation:MaxLength=1024
	WorkingDir *string `json:"workingDir,omitempty"`
}

// Placement is where a role's pods run, and how long they get to stop.
type Placement struct {
	// nodeSelector is merged into the runtime's node selector by key.
	// +optional
	// +kubebuilder:validation:MaxProperties=64
	NodeSelector map[string]string `json:"nodeSelector,omitempty"`

	// tolerations replaces the runtime's tolerations.
	// +optional
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=128
	Tolerations []corev1.Toleration `json:"tolerations,omitempty"`

	// terminationGracePeriodSeconds is how long a pod has to save a checkpoint after SIGTERM.
	// +optional
	// +kubebuilder:validation:Minimum=0
	TerminationGracePeriodSeconds *int64 `json:"terminationGracePeriodSeconds,omitempty"`
}

// Trainer is the training program and its nodes.
type Trainer struct {
	Program   `json:",inline"`
	Placement `json:",inline"`

	// numNodes is the number of training pods. `kubectl scale` sets it.
	// +optional
	// +kubebuilder:validation:Minimum=1
	// +kubebuilder:validation:Maximum=20000
	NumNodes *int32 `json:"numNodes,omitempty"`

	// numProcPerNode is the number of processes in each pod. Defaults to one for each accelerator or,
	// with none, for each CPU requested.
	// +optional
	// +kubebuilder:validation:Minimum=1
	// +kubebuilder:validation:Maximum=4096
	NumProcPerNode *int32 `json:"numProcPerNode,omitempty"`

	// resourcesPerNode is merged into the runtime's requests and limits by key.
	// +optional
	ResourcesPerNode *corev1.ResourceRequirements `json:"resourcesPerNode,omitempty"`

	// resourceClaimsPerNode gives each pod devices of its own through dynamic resource allocation.
	// +optional
	// +listType=map
	// +listMapKey=name
	// +kubebuilder:validation:MaxItems=32
	ResourceClaimsPerNode []NodeResourceClaim `json:"resourceClaimsPerNode,omitempty"`
}

// NodeResourceClaim asks for one ResourceClaim for each pod.
type NodeResourceClaim struct {
	// name of the claim inside the pod.
	// +required
	// +kubebuilder:validation:MaxLength=63
	// +kubebuilder:validation:Pattern=`^[a-z0-9]([-a-z0-9]*[a-z0-9])?$`
	Name string `json:"name"`

	// resourceClaimTemplateName names a ResourceClaimTemplate in the job's namespace.
	// +required
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=253
	ResourceClaimTemplateName string `json:"resourceClaimTemplateName"`
}

// Role holds the settings of one role: one of the replicated jobs in the runtime's template.
type Role struct {
	// name of the role in the runtime.
	// +required
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=63
	Name string `json:"name"`

	Program   `json:",inline"`
	Placement `json:",inline"`

	// replicas is the number of pods. With 0 the role is left out.
	// +optional
	// +kubebuilder:validation:Minimum=0
	// +kubebuilder:validation:Maximum=20000
	Replicas *int32 `json:"replicas,omitempty"`

	// resources is merged into the main container's requests and limits by key.
	// +optional
	Resources *corev1.ResourceRequirements `json:"resources,omitempty"`

	// useTrainer gives this role the image, command, args, variables, mounts, workingDir and code of the job's trainer.
	// +optional
	UseTrainer *bool `json:"useTrainer,omitempty"`

	// restart overrides runPolicy.restart for this role, field by field.
	// +optional
	Restart *Restart `json:"restart,omitempty"`

	// failPolicy says which pods must fail for good for the role to have failed. Defaults to Any.
	// +optional
	FailPolicy *EndingPolicy `json:"failPolicy,omitempty"`

	// completePolicy says which pods must succeed for the role to be complete. Defaults to All. Use
	// None for a server that never exits.
	// +optional
	CompletePolicy *EndingPolicy `json:"completePolicy,omitempty"`

	// finishTimeoutSeconds lets this role's pods run on for at most this long once the job has succeeded, as an
	// evaluator may need to. They are not restarted then, and can't fail the job. Unset, they are stopped at once.
	// +optional
	// +kubebuilder:validation:Minimum=1
	// +kubebuilder:validation:Maximum=2147483647
	FinishTimeoutSeconds *int64 `json:"finishTimeoutSeconds,omitempty"`
}
