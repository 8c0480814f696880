package plan

import (
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	resourcehelper "k8s.io/component-helpers/resource"
)

// mergeResources merges by key. A device's request must equal its limit, so setting either sets both.
func mergeResources(to, from *corev1.ResourceRequirements) {
	if from == nil {
		return
	}
	for name, quantity := range from.Requests {
		if _, set := from.Limits[name]; !set && cannotOvercommit(name) {
			MergeMap(&to.Limits, corev1.ResourceList{name: quantity})
		}
	}
	for name, quantity := range from.Limits {
		if _, set := to.Requests[name]; set && cannotOvercommit(name) {
			to.Requests[name] = quantity
		}
	}
	MergeMap(&to.Requests, from.Requests)
	MergeMap(&to.Limits, from.Limits)
	replaceOrAppend(&to.Claims, func(c corev1.ResourceClaim) string { return c.Name }, from.Claims...)
}

// cannotOvercommit reports whether Kubernetes refuses to overcommit the resource.
func cannotOvercommit(name corev1.ResourceName) bool {
	return strings.Contains(string(name), "/") || strings.HasPrefix(string(name), corev1.ResourceHugePagesPrefix)
}

// ExtendedResources returns what a pod of this spec asks for beyond Kubernetes' own resources, such as GPUs and RDMA devices.
func ExtendedResources(spec *corev1.PodSpec) corev1.ResourceList {
	return lo.PickBy(PodRequests(spec), func(name corev1.ResourceName, amount resource.Quantity) bool {
		return strings.Contains(string(name), "/") && amount.Sign() > 0
	})
}

// DeviceTolerations returns what the admission plugin ExtendedResourceToleration adds to a pod of this spec. On GKE and
// EKS that is what lets a pod onto a GPU node.
func DeviceTolerations(spec *corev1.PodSpec) []corev1.Toleration {
	return lo.Map(slices.Sorted(maps.Keys(ExtendedResources(spec))), func(name corev1.ResourceName, _ int) corev1.Toleration {
		return corev1.Toleration{Key: string(name), Operator: corev1.TolerationOpExists, Effect: corev1.TaintEffectNoSchedule}
	})
}

// effectiveRequests returns a container's requests as Kubernetes defaults them: a limit with no request is also the request.
func effectiveRequests(container *corev1.Container) corev1.ResourceList {
	return lo.Assign(container.Resources.Limits, container.Resources.Requests)
}

// PodRequests returns what the scheduler will reserve for a pod of this spec.
func PodRequests(spec *corev1.PodSpec) corev1.ResourceList {
	pod := corev1.Pod{Spec: *spec.DeepCopy()}
	for _, container := range Containers(&pod.Spec) {
		container.Resources.Requests = effectiveRequests(container)
	}
	return resourcehelper.PodRequests(&pod, resourcehelper.PodResourcesOptions{})
}

// AddRequests adds to a total what the scheduler will reserve for this many pods of this spec.
func AddRequests(total corev1.ResourceList, spec *corev1.PodSpec, pods int64) {
	for name, quantity := range PodRequests(spec) {
		quantity.Mul(pods)
		quantity.Add(total[name])
		total[name] = quantity
	}
}

// These patterns match resources that count whole devices, or slices that act as one. Similar names count
// something else: nvidia.com/gpumem counts megabytes, and gpu.intel.com/millicores thousandths of a GPU.
var (
	gpuResource = regexp.MustCompile(`^[^/]+/(gpu|gpu\.shared|mig-\d[^/]*)$`)
	// ROCm's builds of the frameworks take CUDA's place, so AMD's GPUs count as CUDA devices.
	cudaVendor = regexp.MustCompile(`^(nvidia|amd)\.com/`)
	// Koordinator counts in per cent, under a name that would otherwise pass for a GPU.
	percentResource = corev1.ResourceName("koordinator.sh/gpu")
	otherResource   = regexp.MustCompile(`^[^/]+/(tpu|npu|xpu|dcu|gcu|ipu|mlu\d*|gaudi|neuron|neuroncore|neurondevice|i915|xe|Ascend\d+[A-Z]?\d?)$`)
)

// Devices is the accelerators of one container.
type Devices struct {
	// GPUs counts GPUs and MIG slices, and Others every other kind of accelerator.
	GPUs, Others int32
	// CUDA is set if some of the GPUs are of a vendor that CUDA serves.
	CUDA bool
	// Claimed is set if the container has resource claims, whose devices can't be counted before they are allocated.
	Claimed bool
}

// Count is the number of accelerators that are known.
func (d Devices) Count() int32 { return d.GPUs + d.Others }

// Devices returns the accelerators of the role's main container.
func (r *Role) Devices() Devices { return DevicesOf(r.Main()) }

// DevicesOf returns the accelerators of a container.
func DevicesOf(container *corev1.Container) Devices {
	devices := Devices{Claimed: len(container.Resources.Claims) > 0}
	for name, quantity := range effectiveRequests(container) {
		count := int32(min(max(quantity.Value(), 0), maxProcesses))
		switch {
		case name == percentResource:
		case gpuResource.MatchString(string(name)):
			devices.GPUs += count
			devices.CUDA = devices.CUDA || count > 0 && cudaVendor.MatchString(string(name))
		case otherResource.MatchString(string(name)):
			devices.Others += count
		}
	}
	return devices
}

// CPUs is the CPU request of the role's main container, rounded up, and at least 1.
func (r *Role) CPUs() int32 {
	cpu := effectiveRequests(r.Main())[corev1.ResourceCPU]
	return int32(min(max(cpu.Value(), 1), maxProcesses))
}
