package v1alpha1

import (
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/intstr"
)

// MLPolicy names a runtime's framework.
//
// +kubebuilder:validation:XValidation:rule="[has(self.torch), has(self.paddle), has(self.tensorflow), has(self.jax), has(self.xgboost), has(self.mpi)].filter(x, x).size() <= 1",message="set only one of torch, paddle, tensorflow, jax, xgboost and mpi"
type MLPolicy struct {
	// numNodes is the number of training pods of a job that doesn't say.
	// +optional
	// +kubebuilder:validation:Minimum=1
	// +kubebuilder:validation:Maximum=20000
	NumNodes *int32 `json:"numNodes,omitempty"`

	// torch wires the trainer role for torchrun.
	// +optional
	Torch *Torch `json:"torch,omitempty"`

	// paddle wires the roles for PaddlePaddle: as parameter servers and trainers where there is a role
	// named pserver, and otherwise for paddle.distributed.launch.
	// +optional
	Paddle *Paddle `json:"paddle,omitempty"`

	// tensorflow gives TF_CONFIG to the roles chief, worker, ps and evaluator.
	// +optional
	TensorFlow *TensorFlow `json:"tensorflow,omitempty"`

	// jax wires the trainer role for jax.distributed.
	// +optional
	JAX *JAX `json:"jax,omitempty"`

	// xgboost wires the trainer role for XGBoost's collective.
	// +optional
	XGBoost *XGBoost `json:"xgboost,omitempty"`

	// mpi gives a launcher a hostfile of the role named node, and both an SSH key.
	// +optional
	MPI *MPI `json:"mpi,omitempty"`

	// flux is Kubeflow Trainer's, and is refused. Use mpi.
	// +optional
	Flux *runtime.RawExtension `json:"flux,omitempty"`

	// omitPeerLists leaves out the variables that list every pod, such as WORKER_HOSTS, which a runtime with no framework
	// has otherwise. They make each pod of a large job large.
	// +optional
	OmitPeerLists bool `json:"omitPeerLists,omitempty"`
}

// Torch configures PyTorch.
type Torch struct {
	// numProcPerNode is the number of processes in a pod of a job that doesn't say: a number, gpu for one
	// for each GPU that CUDA sees, or cpu for one for each CPU requested. The default, auto, follows
	// the pod's accelerators, or else its CPUs.
	// +optional
	// +kubebuilder:validation:XValidation:rule="type(self) == int ? self >= 1 && self <= 4096 : self in ['auto', 'cpu', 'gpu']",message="must be auto, cpu, gpu or a number from 1 to 4096"
	NumProcPerNode *intstr.IntOrString `json:"numProcPerNode,omitempty"`

	// port is where pod 0 hosts the rendezvous. Defaults to 29500. With hostNetwork, each job has a
	// default of its own, from 28000 to 28999.
	// +optional
	// +kubebuilder:validation:Minimum=1
	// +kubebuilder:validation:Maximum=65535
	Port *int32 `json:"port,omitempty"`

	// envInjection gives torchrun's PET_* variables to more containers than the trainer's main one.
	// +optional
	EnvInjection *EnvInjection `json:"envInjection,omitempty"`
}

// EnvInjection lists further containers that get a framework's variables.
type EnvInjection struct {
	// targets are the containers, role by role.
	// +optional
	// +listType=map
	// +listMapKey=jobName
	// +kubebuilder:validation:MaxItems=16
	Targets []EnvInjectionTarget `json:"targets,omitempty"`
}

// EnvInjectionTarget names containers of one role.
type EnvInjectionTarget struct {
	// jobName is the role.
	// +required
	// +kubebuilder:validation:MaxLength=63
	JobName string `json:"jobName"`

	// containerNames are its containers or init containers.
	// +required
	// +listType=set
	// +kubebuilder:validation:MinItems=1
	// +kubebuilder:validation:MaxItems=8
	// +kubebuilder:validation:items:MaxLength=63
	ContainerNames []string `json:"containerNames"`
}

// Paddle configures PaddlePaddle.
type Paddle struct {
	// etcdEndpoint is the HOST:PORT of an etcd through which elastic jobs regroup. Without it they
	// use the runtime's role named etcd.
	// +optional
	// +kubebuilder:validation:MaxLength=260
	EtcdEndpoint *string `json:"etcdEndpoint,omitempty"`
}

// TensorFlow configures TensorFlow.
type TensorFlow struct{}

// JAX configures JAX.
type JAX struct{}

// XGBoost configures XGBoost.
type XGBoost struct{}

// MPI configures Open MPI.
type MPI struct {
	// numProcPerNode is the number of slots on each node. Unset or 1, it follows the node's accelerators.
	// +optional
	// +kubebuilder:validation:Minimum=1
	// +kubebuilder:validation:Maximum=4096
	NumProcPerNode *int32 `json:"numProcPerNode,omitempty"`

	// mpiImplementation is OpenMPI, which is the default.
	// +optional
	// +kubebuilder:validation:Enum=OpenMPI
	MPIImplementation *string `json:"mpiImplementation,omitempty"`

	// sshAuthMountPath is where the job's SSH key is mounted. Defaults to /root/.ssh.
	// +optional
	// +kubebuilder:validation:MaxLength=4096
	SSHAuthMountPath *string `json:"sshAuthMountPath,omitempty"`

	// runLauncherAsNode makes the launcher one of the numNodes that run ranks.
	// +optional
	RunLauncherAsNode *bool `json:"runLauncherAsNode,omitempty"`
}
