package v1alpha1

// AttemptPolicies holds the parts of a job's spec that decide what the end of a pod means.
type AttemptPolicies struct {
	// These are from spec.runPolicy.
	FailurePolicies `json:",inline"`

	// roles is from spec.roles.
	// +optional
	// +listType=map
	// +listMapKey=name
	// +kubebuilder:validation:MaxItems=32
	Roles []RolePolicies `json:"roles,omitempty"`

	// downloads are what the attempt's initializers were started to download.
	// +optional
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=32
	Downloads []FinishedInitializer `json:"downloads,omitempty"`
}

// FailurePolicies are the restart and ending policies of a job or of a role.
type FailurePolicies struct {
	// restart leaves out the limit, which may be edited at any time.
	// +optional
	Restart *Restart `json:"restart,omitempty"`

	// failPolicy is as in the spec.
	// +optional
	FailPolicy *EndingPolicy `json:"failPolicy,omitempty"`

	// completePolicy is as in the spec.
	// +optional
	CompletePolicy *EndingPolicy `json:"completePolicy,omitempty"`
}

// RolePolicies are the policies and the size of one role.
type RolePolicies struct {
	// name of the role.
	Name string `json:"name"`

	FailurePolicies `json:",inline"`

	// replicas is as in the spec.
	// +optional
	Replicas *int32 `json:"replicas,omitempty"`

	// finishTimeoutSeconds is as in the spec.
	// +optional
	FinishTimeoutSeconds *int64 `json:"finishTimeoutSeconds,omitempty"`
}
