package v1alpha1

// Mount is a volume in one line.
//
// +kubebuilder:validation:XValidation:rule="[has(self.claimName), has(self.configMap), has(self.secret)].filter(x, x).size() == 1",message="set exactly one of claimName, configMap and secret"
type Mount struct {
	// path is where the program sees the volume, such as /data.
	// +required
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=1024
	Path string `json:"path"`

	// claimName names a PersistentVolumeClaim in the job's namespace.
	// +optional
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=253
	ClaimName *string `json:"claimName,omitempty"`

	// configMap names a ConfigMap in the job's namespace. Each key is a file.
	// +optional
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=253
	ConfigMap *string `json:"configMap,omitempty"`

	// secret names a Secret in the job's namespace. Each key is a file.
	// +optional
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=253
	Secret *string `json:"secret,omitempty"`

	// subPath is the folder or file of the volume to mount. Defaults to its root.
	// +optional
	// +kubebuilder:validation:MaxLength=1024
	SubPath *string `json:"subPath,omitempty"`

	// readOnly keeps the program from writing to a claim. A ConfigMap or a Secret is always read-only.
	// +optional
	ReadOnly *bool `json:"readOnly,omitempty"`
}

// Code is a folder that travels with the job. `trainyard run --workdir` and `--requirements` write it.
type Code struct {
	// secretNames are the Secrets that hold the parts of a gzipped tar archive, in order, each under the key "part".
	// +required
	// +listType=atomic
	// +kubebuilder:validation:MinItems=1
	// +kubebuilder:validation:MaxItems=4
	// +kubebuilder:validation:items:MinLength=1
	// +kubebuilder:validation:items:MaxLength=253
	SecretNames []string `json:"secretNames"`

	// digest stands for the files. Jobs that differ in it run different programs, so one doesn't resume
	// from the other's workspace unasked.
	// +required
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=128
	Digest string `json:"digest"`

	// requirements is the path, in the archive, of a file for `pip install -r`. Each pod installs its packages once.
	// +optional
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=1024
	Requirements *string `json:"requirements,omitempty"`
}
