package v1alpha1

import (
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/types"
)

// ScriptDigestAnnotation, on a TrainJob, stands for code that the spec doesn't show. Jobs that differ in it
// run different programs. `trainyard run --script` sets it.
const ScriptDigestAnnotation = "trainyard.dev/script-digest"

// The conditions that tell of a job's claims. None holds the job up.
const (
	// ConditionWorkspaceMismatch says how a claim that holds data differs from what the job asks for.
	ConditionWorkspaceMismatch = "WorkspaceMismatch"
	// ConditionWorkspaceShared names the other running jobs that write to the job's folder.
	ConditionWorkspaceShared = "WorkspaceShared"
	// ConditionWorkspaceReused names another job whose output the job sees, though it didn't ask to resume.
	ConditionWorkspaceReused = "WorkspaceReused"
)

// Retention says what happens to a workspace when its job is deleted.
// +kubebuilder:validation:Enum=Retain;Delete
type Retention string

// The retentions.
const (
	Retain Retention = "Retain"
	Delete Retention = "Delete"
)

// ExistingOutput says what a job does with the output of an earlier job.
// +kubebuilder:validation:Enum=Resume;Archive
type ExistingOutput string

// The choices.
const (
	ExistingResume  ExistingOutput = "Resume"
	ExistingArchive ExistingOutput = "Archive"
)

// Workspace is a volume that all of a job's pods share.
//
// +kubebuilder:validation:XValidation:rule="!has(self.claimName) || !(has(self.size) || has(self.storageClassName) || has(self.accessModes) || has(self.whenDeleted))",message="claimName uses a claim as it is; remove size, storageClassName, accessModes and whenDeleted"
type Workspace struct {
	// size of the claim to create, which is named JOB-workspace. For a job with a download it defaults to 50Gi.
	// +optional
	Size *resource.Quantity `json:"size,omitempty"`

	// claimName names an existing PersistentVolumeClaim to use instead. It is never deleted.
	// +optional
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=253
	ClaimName *string `json:"claimName,omitempty"`

	// subPath is the folder of the claim that the job sees at /workspace, such as runs/first. It is made if
	// it is missing. Defaults to the claim's root.
	// +optional
	// +kubebuilder:validation:MaxLength=253
	SubPath *string `json:"subPath,omitempty"`

	// storageClassName of the claim. Defaults to the cluster's default class.
	// +optional
	// +kubebuilder:validation:MaxLength=253
	StorageClassName *string `json:"storageClassName,omitempty"`

	// accessModes of the claim. Defaults to ReadWriteOnce for a job of one training pod, and to
	// ReadWriteMany otherwise, unless the storage class makes disks and all pods fit on one node and ask
	// for no device. With ReadWriteOnce, the job's pods are kept on one node.
	// +optional
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=4
	// +kubebuilder:validation:items:Enum=ReadWriteOnce;ReadWriteMany;ReadOnlyMany;ReadWriteOncePod
	AccessModes []corev1.PersistentVolumeAccessMode `json:"accessModes,omitempty"`

	// whenDeleted says whether the claim stays (Retain, the default) or goes (Delete) with the job. It can
	// be changed in every phase. In a job with no workspace field, a claim that holds only downloads goes.
	// +optional
	WhenDeleted *Retention `json:"whenDeleted,omitempty"`

	// existing says what to do with the output of an earlier job: go on from it (Resume), or rename output/
	// and start afresh (Archive). If it is unset, the job resumes where the earlier one ran the same program
	// on the same downloads and had not succeeded, and otherwise waits with the reason WorkspaceExists.
	// A runtime's value only settles the cases in which a job would wait.
	// +optional
	Existing *ExistingOutput `json:"existing,omitempty"`
}

// ClaimStatus names a PersistentVolumeClaim that holds a job's data.
type ClaimStatus struct {
	// name of the claim.
	Name string `json:"name"`
	// uid of the claim. If another claim takes the name, the job's downloads are repeated.
	UID types.UID `json:"uid"`
	// subPath is the job's folder in the claim.
	// +optional
	SubPath string `json:"subPath,omitempty"`
}
