package v1alpha1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	jobset "sigs.k8s.io/jobset/api/jobset/v1alpha2"
)

// StepLabel, on the Job template of a runtime's role, says which part of a TrainJob the role receives.
const StepLabel = "trainyard.dev/trainjob-ancestor-step"

// The values of StepLabel.
const (
	StepTrainer = "trainer"
	StepDataset = "dataset-initializer"
	StepModel   = "model-initializer"
)

// Labels that describe a runtime to its users.
const (
	// FrameworkLabel names the runtime's framework, for listings.
	FrameworkLabel = "trainyard.dev/framework"
	// SupportLabel with the value "deprecated" earns the runtime's users a warning.
	SupportLabel = "trainyard.dev/support"
)

// ClusterTrainingRuntime is a way to run training that TrainJobs of every namespace can name.
// Editing or deleting it never disturbs a job that has resolved it.
//
// +kubebuilder:object:root=true
// +kubebuilder:resource:scope=Cluster,categories=trainyard
// +kubebuilder:printcolumn:name=Framework,type=string,JSONPath=`.metadata.labels.trainyard\.dev/framework`
// +kubebuilder:printcolumn:name=Age,type=date,JSONPath=.metadata.creationTimestamp
type ClusterTrainingRuntime struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// spec is the layout of the pods, and the defaults of the jobs that use it.
	// +required
	Spec TrainingRuntimeSpec `json:"spec"`
}

// ClusterTrainingRuntimeList is a list of ClusterTrainingRuntimes.
//
// +kubebuilder:object:root=true
type ClusterTrainingRuntimeList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []ClusterTrainingRuntime `json:"items"`
}

// TrainingRuntime is a way to run training that TrainJobs of its namespace can name. Editing or
// deleting it never disturbs a job that has resolved it.
//
// +kubebuilder:object:root=true
// +kubebuilder:resource:categories=trainyard
// +kubebuilder:printcolumn:name=Framework,type=string,JSONPath=`.metadata.labels.trainyard\.dev/framework`
// +kubebuilder:printcolumn:name=Age,type=date,JSONPath=.metadata.creationTimestamp
type TrainingRuntime struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// spec is the layout of the pods, and the defaults of the jobs that use it.
	// +required
	Spec TrainingRuntimeSpec `json:"spec"`
}

// TrainingRuntimeList is a list of TrainingRuntimes.
//
// +kubebuilder:object:root=true
type TrainingRuntimeList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []TrainingRuntime `json:"items"`
}

// TrainingRuntimeSpec is what a platform team writes once for many jobs.
type TrainingRuntimeSpec struct {
	// mlPolicy names the framework to wire the pods for. With none, every pod gets lists of its peers.
	// +optional
	MLPolicy *MLPolicy `json:"mlPolicy,omitempty"`

	// podGroupPolicy has a gang scheduler start the training pods all together or not at all.
	// +optional
	PodGroupPolicy *PodGroupPolicy `json:"podGroupPolicy,omitempty"`

	// template is the JobSet that jobs start from.
	// +required
	Template JobSetTemplate `json:"template"`

	// roles holds defaults for single roles. A job's own settings win over them.
	// +optional
	// +listType=map
	// +listMapKey=name
	// +kubebuilder:validation:MaxItems=32
	Roles []Role `json:"roles,omitempty"`

	// runPolicy holds defaults for a job's runPolicy.
	// +optional
	RunPolicy *RunPolicy `json:"runPolicy,omitempty"`

	// workspace holds defaults for a job's workspace. With a size or a claimName, every job gets one.
	// +optional
	Workspace *Workspace `json:"workspace,omitempty"`

	// scheduling is Kubeflow Trainer's, and is refused. Use podGroupPolicy.
	// +optional
	Scheduling *runtime.RawExtension `json:"scheduling,omitempty"`
}

// JobSetTemplate is the JobSet that jobs start from.
type JobSetTemplate struct {
	// metadata of the JobSet.
	// +optional
	Metadata Metadata `json:"metadata,omitzero"`

	// spec of the JobSet. Each replicated job is a role, whose main container is the one named node, or
	// else its first. Label the trainer role's Job template trainyard.dev/trainjob-ancestor-step: trainer.
	// +required
	Spec jobset.JobSetSpec `json:"spec"`
}

// PodGroupPolicy names a gang scheduler.
//
// +kubebuilder:validation:XValidation:rule="[has(self.coscheduling), has(self.volcano), has(self.yunikorn)].filter(x, x).size() <= 1",message="set only one of coscheduling, volcano and yunikorn"
type PodGroupPolicy struct {
	// coscheduling uses the Coscheduling plugin of the Kubernetes scheduler-plugins project.
	// +optional
	Coscheduling *Coscheduling `json:"coscheduling,omitempty"`

	// volcano uses the Volcano scheduler.
	// +optional
	Volcano *Volcano `json:"volcano,omitempty"`

	// yunikorn uses the Apache YuniKorn scheduler.
	// +optional
	YuniKorn *YuniKorn `json:"yunikorn,omitempty"`
}

// Coscheduling configures the Coscheduling plugin.
type Coscheduling struct {
	// scheduleTimeoutSeconds is how long placed pods wait for the rest of their gang. Defaults to 60.
	// +optional
	// +kubebuilder:validation:Minimum=0
	ScheduleTimeoutSeconds *int32 `json:"scheduleTimeoutSeconds,omitempty"`
}

// Volcano configures Volcano. Its queue is the JobSet's annotation scheduling.volcano.sh/queue-name.
type Volcano struct {
	// networkTopology keeps the gang close together in the network.
	// +optional
	NetworkTopology *NetworkTopology `json:"networkTopology,omitempty"`
}

// NetworkTopology is Volcano's network-topology constraint.
//
// +kubebuilder:validation:XValidation:rule="!(has(self.highestTierAllowed) && has(self.highestTierName))",message="set only one of highestTierAllowed and highestTierName"
type NetworkTopology struct {
	// mode is hard (the default) or soft.
	// +optional
	// +kubebuilder:validation:Enum=hard;soft
	Mode *string `json:"mode,omitempty"`

	// highestTierAllowed is the highest tier that the gang may span. Defaults to 1.
	// +optional
	// +kubebuilder:validation:Minimum=0
	HighestTierAllowed *int32 `json:"highestTierAllowed,omitempty"`

	// highestTierName gives that tier by name instead.
	// +optional
	// +kubebuilder:validation:MaxLength=253
	HighestTierName *string `json:"highestTierName,omitempty"`
}

// YuniKorn configures Apache YuniKorn.
type YuniKorn struct {
	// queue is the path of the queue, such as root.research. A job overrides it with the JobSet's label
	// yunikorn.apache.org/queue. With neither, YuniKorn's placement rules decide.
	// +optional
	// +kubebuilder:validation:MaxLength=63
	Queue *string `json:"queue,omitempty"`

	// placeholderTimeoutSeconds is how long YuniKorn holds room for a gang that is not yet whole.
	// +optional
	// +kubebuilder:validation:Minimum=1
	PlaceholderTimeoutSeconds *int32 `json:"placeholderTimeoutSeconds,omitempty"`

	// gangSchedulingStyle says what follows that timeout. With Hard (the default) the job gives the room up and
	// waits again. With Soft its pods are scheduled one by one, so two jobs can hold each other's nodes.
	// +optional
	// +kubebuilder:validation:Enum=Soft;Hard
	GangSchedulingStyle *string `json:"gangSchedulingStyle,omitempty"`
}
