package v1alpha1

import (
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// RuntimePatch is one party's changes to the runtime, for one job.
type RuntimePatch struct {
	// manager says whose patch this is, such as example.com/alice, so that several parties can each
	// keep their own.
	// +required
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=253
	Manager string `json:"manager"`

	// time is for the manager's own records. Trainyard neither sets nor reads it.
	// +optional
	Time *metav1.Time `json:"time,omitempty"`

	// trainingRuntimeSpec has the shape of the runtime's spec.
	// +optional
	TrainingRuntimeSpec *RuntimeSpecPatch `json:"trainingRuntimeSpec,omitempty"`
}

// RuntimeSpecPatch changes a runtime's spec.
type RuntimeSpecPatch struct {
	// template changes the JobSet.
	// +optional
	Template JobSetPatch `json:"template,omitzero"`
}

// Metadata is the part of an object's metadata that a template can set.
type Metadata struct {
	// labels are merged by key.
	// +optional
	// +kubebuilder:validation:MaxProperties=128
	Labels map[string]string `json:"labels,omitempty"`

	// annotations are merged by key.
	// +optional
	// +kubebuilder:validation:MaxProperties=128
	Annotations map[string]string `json:"annotations,omitempty"`
}

// JobSetPatch changes the JobSet.
type JobSetPatch struct {
	// metadata of the JobSet.
	// +optional
	Metadata Metadata `json:"metadata,omitzero"`

	// spec of the JobSet.
	// +optional
	Spec JobSetSpecPatch `json:"spec,omitzero"`
}

// JobSetSpecPatch changes the JobSet's roles.
type JobSetSpecPatch struct {
	// replicatedJobs are the roles to change.
	// +optional
	// +listType=map
	// +listMapKey=name
	// +kubebuilder:validation:MaxItems=100
	ReplicatedJobs []RolePatch `json:"replicatedJobs,omitempty"`
}

// RolePatch changes one role.
type RolePatch struct {
	// name of the role in the runtime.
	// +required
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=63
	Name string `json:"name"`

	// template changes the role's Job.
	// +optional
	Template JobPatch `json:"template,omitzero"`
}

// JobPatch changes a role's Job.
type JobPatch struct {
	// metadata of the Job.
	// +optional
	Metadata Metadata `json:"metadata,omitzero"`

	// spec of the Job.
	// +optional
	Spec JobSpecPatch `json:"spec,omitzero"`
}

// JobSpecPatch changes a Job's spec.
type JobSpecPatch struct {
	// template changes the role's pods.
	// +optional
	Template PodPatch `json:"template,omitzero"`
}

// PodPatch changes a role's pods.
type PodPatch struct {
	// metadata of the pods.
	// +optional
	Metadata Metadata `json:"metadata,omitzero"`

	// spec of the pods.
	// +optional
	Spec PodSpecPatch `json:"spec,omitzero"`
}

// PodSpecPatch changes a pod's spec. An entry of a list with names replaces the runtime's entry of
// that name, or is added.
type PodSpecPatch struct {
	Placement `json:",inline"`

	// schedulerName replaces the pods' scheduler.
	// +optional
	// +kubebuilder:validation:MaxLength=253
	SchedulerName *string `json:"schedulerName,omitempty"`

	// serviceAccountName replaces the pods' service account.
	// +optional
	// +kubebuilder:validation:MaxLength=253
	ServiceAccountName *string `json:"serviceAccountName,omitempty"`

	// hostNetwork puts the pods on their nodes' network, as RDMA often needs.
	// +optional
	HostNetwork *bool `json:"hostNetwork,omitempty"`

	// dnsPolicy replaces the pods' own. With hostNetwork it defaults to ClusterFirstWithHostNet.
	// +optional
	// +kubebuilder:validation:Enum=ClusterFirstWithHostNet;ClusterFirst;Default;None
	DNSPolicy *corev1.DNSPolicy `json:"dnsPolicy,omitempty"`

	// runtimeClassName replaces the pods' RuntimeClass, such as nvidia.
	// +optional
	// +kubebuilder:validation:MaxLength=253
	RuntimeClassName *string `json:"runtimeClassName,omitempty"`

	// volumes are merged by name.
	// +optional
	// +listType=map
	// +listMapKey=name
	// +kubebuilder:validation:MaxItems=128
	Volumes []corev1.Volume `json:"volumes,omitempty"`

	// resourceClaims are merged by name.
	// +optional
	// +listType=map
	// +listMapKey=name
	// +kubebuilder:validation:MaxItems=32
	ResourceClaims []corev1.PodResourceClaim `json:"resourceClaims,omitempty"`

	// initContainers changes init containers that the runtime has.
	// +optional
	// +listType=map
	// +listMapKey=name
	// +kubebuilder:validation:MaxItems=64
	InitContainers []ContainerPatch `json:"initContainers,omitempty"`

	// containers changes containers that the runtime has.
	// +optional
	// +listType=map
	// +listMapKey=name
	// +kubebuilder:validation:MaxItems=64
	Containers []ContainerPatch `json:"containers,omitempty"`

	// imagePullSecrets are merged by name.
	// +optional
	// +listType=map
	// +listMapKey=name
	// +kubebuilder:validation:MaxItems=64
	ImagePullSecrets []corev1.LocalObjectReference `json:"imagePullSecrets,omitempty"`

	// securityContext is merged field by field.
	// +optional
	SecurityContext *corev1.PodSecurityContext `json:"securityContext,omitempty"`

	// affinity is merged field by field; its lists replace the runtime's.
	// +optional
	Affinity *corev1.Affinity `json:"affinity,omitempty"`

	// schedulingGates are merged by name.
	// +optional
	// +listType=map
	// +listMapKey=name
	// +kubebuilder:validation:MaxItems=16
	SchedulingGates []corev1.PodSchedulingGate `json:"schedulingGates,omitempty"`
}

// ContainerPatch changes one container.
type ContainerPatch struct {
	// name of the container in the runtime.
	// +required
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=63
	Name string `json:"name"`

	// env is merged by name.
	// +optional
	// +listType=map
	// +listMapKey=name
	// +kubebuilder:validation:MaxItems=128
	Env []corev1.EnvVar `json:"env,omitempty"`

	// volumeMounts are merged by mountPath.
	// +optional
	// +listType=map
	// +listMapKey=mountPath
	// +kubebuilder:validation:MaxItems=128
	VolumeMounts []corev1.VolumeMount `json:"volumeMounts,omitempty"`

	// resources are merged by key.
	// +optional
	Resources *corev1.ResourceRequirements `json:"resources,omitempty"`

	// securityContext is merged field by field.
	// +optional
	SecurityContext *corev1.SecurityContext `json:"securityContext,omitempty"`
}
