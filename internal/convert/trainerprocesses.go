package convert

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/utils/ptr"

	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
	"github.com/trainyard-dev/trainyard/pkg/plan"
)

// Trainer counted a pod's processes from the job's resources alone, and took any resource with "gpu" in its name for GPUs.
// Trainyard counts from the merged resources, and knows more devices. Where the two differ, the job gets Trainer's number.

var (
	processesPath = trainerPath.Child("numProcPerNode")
	resourcesPath = trainerPath.Child("resourcesPerNode")
)

// eachGPU is the count of a torchrun that starts a process for each GPU that it finds.
const eachGPU = 0

// runtimeResources returns those of a node.
func (j *jobConversion) runtimeResources() corev1.ResourceRequirements {
	if j.runtime == nil {
		return corev1.ResourceRequirements{}
	}
	role, found := lo.First(j.runtime.trainers())
	if _, nodes, isMPI := j.runtime.mpiRoles(); isMPI {
		role, found = nodes, true
	}
	if !found {
		return corev1.ResourceRequirements{}
	}
	main, _ := role.main()
	return main.Resources
}

// countedResources returns those that Trainer counted from.
func (j *jobConversion) countedResources() corev1.ResourceRequirements {
	if own := j.trainerSpec().ResourcesPerNode; own != nil || j.runtime == nil {
		return ptr.Deref(own, corev1.ResourceRequirements{})
	}
	// Under MPI that could be the launcher.
	for _, role := range j.runtime.roles {
		if role.Name == nodeName || role.step() == api.StepTrainer {
			main, _ := role.main()
			return main.Resources
		}
	}
	return corev1.ResourceRequirements{}
}

// mergedNode returns a container with the resources that a node gets here.
func (j *jobConversion) mergedNode() *corev1.Container {
	base, own := j.runtimeResources(), ptr.Deref(j.trainerSpec().ResourcesPerNode, corev1.ResourceRequirements{})
	// The job's limit of a device replaces the runtime's request too.
	devices := lo.PickBy(own.Limits, func(name corev1.ResourceName, _ resource.Quantity) bool { return isDevice(name) })
	merged := corev1.ResourceRequirements{
		Limits: lo.Assign(base.Limits, own.Limits), Requests: lo.Assign(base.Requests, devices, own.Requests), Claims: slices.Concat(base.Claims, own.Claims),
	}
	for _, claim := range j.trainerSpec().ResourceClaimsPerNode {
		merged.Claims = append(merged.Claims, corev1.ResourceClaim{Name: claim.Name})
	}
	return &corev1.Container{Resources: merged}
}

func isDevice(name corev1.ResourceName) bool { return strings.Contains(string(name), "/") }

func asCount(amount resource.Quantity) int32 { return int32(min(max(amount.Value(), 0), unlimited)) }

func cpusOf(resources corev1.ResourceRequirements) int32 {
	return cmp.Or(asCount(*resources.Requests.Cpu()), asCount(*resources.Limits.Cpu()), 1)
}

// oldGPUs returns the number of GPUs as Trainer counted them, and their resource's name.
func oldGPUs(resources corev1.ResourceRequirements) (int32, corev1.ResourceName) {
	for _, list := range []corev1.ResourceList{resources.Requests, resources.Limits} {
		for _, name := range slices.Sorted(maps.Keys(list)) {
			if count := asCount(list[name]); count > 0 && strings.Contains(strings.ToLower(string(name)), "gpu") {
				return count, name
			}
		}
	}
	return 0, ""
}

// keepResources sees to it that the job's resources go where they went, and take away what they took away.
func (j *jobConversion) keepResources() {
	own := j.trainerSpec().ResourcesPerNode
	if own == nil || len(own.Limits)+len(own.Requests) == 0 {
		return
	}
	if j.runtime.policy().MPI == nil {
		for _, role := range j.runtime.trainers()[1:] {
			entryOf(&j.Spec.Roles, role.Name).Resources = own
		}
	}
	if !j.before22 && !j.runtime.before22 {
		return
	}
	limits := j.runtimeResources().Limits
	for _, name := range slices.Sorted(maps.Keys(limits)) {
		_, requested := own.Requests[name]
		switch _, limited := own.Limits[name]; {
		case limited, requested && isDevice(name):
		case isDevice(name):
			plan.MergeMap(&own.Limits, corev1.ResourceList{name: resource.Quantity{}})
		default:
			j.faults.Add(resourcesPath.Child("limits"), "has no %s. The manifest is for Trainer 2.0 or 2.1, where the job then had no such limit, "+
				"and here it would get the runtime's %s; write the limit that it needs", name, new(limits[name]))
		}
	}
}

func (j *jobConversion) keepProcessCount() {
	trainer, policy, devices := j.trainerSpec(), j.runtime.policy(), plan.DevicesOf(j.mergedNode())
	switch {
	case trainer.NumProcPerNode != nil:
	case policy.Torch != nil:
		ofRuntime := ptr.Deref(policy.Torch.NumProcPerNode, intstr.FromString("auto"))
		if old := j.oldTorchCount(ofRuntime); old != j.newTorchCount(ofRuntime) || old == eachGPU && j.trainer.readsProcessCount && devices.Count() > 0 {
			j.setTorchCount(old)
		}
	case policy.MPI != nil && j.processes != "":
		j.faults.Add(processesPath, "is %q, which Trainer refused for MPI; write the number of slots, or remove it", j.processes)
	case policy.MPI != nil:
		if slots := j.oldSlots(); ptr.Deref(policy.MPI.NumProcPerNode, 1) == 1 && slots != max(devices.Count(), 1) {
			trainer.NumProcPerNode = &slots
		}
	case policy.XGBoost != nil:
		if gpus, _ := oldGPUs(j.countedResources()); max(gpus, 1) != max(devices.GPUs, 1) {
			j.faults.Add(resourcesPath, "Trainer set DMLC_NUM_WORKER for %d workers in a pod, and here it is set for %d, one for each whole GPU of job and runtime together; "+
				"ask for the GPUs here as VENDOR/gpu, with 0 for none", max(gpus, 1), max(devices.GPUs, 1))
		}
	}
}

func (j *jobConversion) oldSlots() int32 {
	gpus, _ := oldGPUs(j.countedResources())
	if ofRuntime := ptr.Deref(j.runtime.policy().MPI.NumProcPerNode, 1); ofRuntime > 1 {
		gpus = ofRuntime
	}
	return ptr.Deref(j.trainerSpec().NumProcPerNode, max(gpus, 1))
}

func (j *jobConversion) oldTorchCount(ofRuntime intstr.IntOrString) int32 {
	resources := j.countedResources()
	gpus, _ := oldGPUs(resources)
	switch word := cmp.Or(j.processes, ofRuntime.StrVal); {
	case j.trainerSpec().NumProcPerNode != nil:
		return *j.trainerSpec().NumProcPerNode
	case word == "":
		return ofRuntime.IntVal
	case word == "cpu", word == "auto" && gpus == 0:
		return cpusOf(resources)
	}
	return eachGPU
}

// newTorchCount is what Trainyard's torch plugin gives a job with no numProcPerNode.
func (j *jobConversion) newTorchCount(ofRuntime intstr.IntOrString) int32 {
	node := j.mergedNode()
	switch devices := plan.DevicesOf(node); {
	case ofRuntime.Type == intstr.Int:
		return ofRuntime.IntVal
	case ofRuntime.StrVal == "cpu":
	case ofRuntime.StrVal == "gpu", devices.CUDA, devices.Claimed && devices.Count() == 0:
		return eachGPU
	case devices.Count() > 0:
		return devices.Count()
	}
	return cpusOf(node.Resources)
}

func (j *jobConversion) setTorchCount(count int32) {
	if count = cmp.Or(count, plan.DevicesOf(j.mergedNode()).Count()); count != eachGPU {
		j.trainerSpec().NumProcPerNode = &count
	} else if _, name := oldGPUs(j.countedResources()); name != "" {
		j.faults.Add(processesPath, "under Trainer a pod ran a process for each GPU that it found, and %s doesn't tell how many that is; write the number", name)
	} else {
		j.faults.Add(processesPath, "is %q, and the job asks for no GPUs; write the number of processes, or ask for the GPUs in resourcesPerNode", j.processes)
	}
}

// checkWithoutRuntime refuses a job whose conversion would depend on the runtime that the input lacks.
func (j *jobConversion) checkWithoutRuntime() {
	trainer, auto := j.trainerSpec(), intstr.FromString("auto")
	remedy := addRuntime(j.RuntimeKind(), j.runtimeName)
	switch old := j.oldTorchCount(auto); {
	case j.runtimeName == "torch-distributed-with-cache":
		j.faults.Add(runtimeNamePath, "%s needs Kubeflow's data cache, which is not supported; use torch-distributed, and have the program read the data itself", j.runtimeName)
	case slices.Equal(trainer.Command, bareTorchtune):
		j.faults.Add(trainerPath.Child("command"), "Trainer completed `tune run` from the runtime %q, which is not in the input; %s", j.runtimeName, remedy)
	case trainer.NumProcPerNode != nil:
	case j.processes != "" && trainer.ResourcesPerNode != nil && (old != eachGPU || plan.DevicesOf(j.mergedNode()).Count() > 0):
		// Only PyTorch took a word. The number also holds against one of the runtime's own.
		j.setTorchCount(old)
	case j.processes != "":
		j.faults.Add(processesPath, "is %q, and how many that is depends on the runtime %q, which is not in the input; write the number, or %s", j.processes, j.runtimeName, remedy)
	case old != j.newTorchCount(auto):
		j.faults.Add(resourcesPath, "Trainer and Trainyard count these devices differently, and the effect depends on the runtime %q, which is not in the input; %s", j.runtimeName, remedy)
	}
}

// addRuntime is the advice on how to convert a job together with its runtime.
func addRuntime(kind, name string) string {
	return fmt.Sprintf("add that runtime with -f, from `kubectl get %s.%s %s -o yaml`", strings.ToLower(kind), trainerGroup, name)
}
