package plan

import (
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/trainyard-dev/trainyard/internal/limits"
	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
)

// The API server validates a pod template only when JobSet creates a Job from it. This file finds the common
// faults earlier, at `kubectl apply`. For any other fault, the job's status quotes the API server's error.

// settingPath is the path at which a job's author would set a field of a role's main container. The field has one
// name in spec.trainer, which applies to only some roles, and another in spec.roles.
func (p *Plan) settingPath(role *Role, trainerField, roleField string, trainerApplies bool, isSet func(*api.Role) bool) *field.Path {
	if i := roleIndex(p.Job.Spec.Roles, role.Name); i >= 0 && (!trainerApplies || isSet(&p.Job.Spec.Roles[i])) {
		return JobPath("roles").Index(i).Child(roleField)
	}
	if trainerApplies {
		return JobPath("trainer", trainerField)
	}
	return JobPath("roles").Key(role.Name).Child(roleField)
}

// validatePod checks a role's pod as it was merged.
func (p *Plan) validatePod(role *Role) {
	pod, main := &role.Pod().Spec, role.Main()
	for i, container := range Containers(pod) {
		path := p.containerPath(role, i)
		image, resources, command, args := path.Child("image"), path.Child("resources"), path.Child("command"), path.Child("args")
		if container == main && !p.Abstract {
			image = p.settingPath(role, "image", "image", role.usesTrainer || role == p.Sized, func(r *api.Role) bool { return r.Image != nil })
			resources = p.settingPath(role, "resourcesPerNode", "resources", p.IsNode(role), func(r *api.Role) bool { return r.Resources != nil })
			command = p.settingPath(role, "command", "command", role.usesTrainer, func(r *api.Role) bool { return r.Command != nil })
			args = p.settingPath(role, "args", "args", role.usesTrainer, func(r *api.Role) bool { return r.Args != nil })
		}
		switch trimmed := strings.TrimSpace(container.Image); {
		case trimmed == "" && role.Pods > 0 && (!p.Abstract || container != main):
			p.Refuse(image, "container %q of role %q has no image; name one", container.Name, role.Name)
		case trimmed != "" && trimmed != container.Image:
			p.Refuse(image, "%q starts or ends with white space; remove that", container.Image)
		}
		p.validateResources(resources, pod, container.Resources)
		p.validateResourceUnits(resources, container.Resources)
		p.validateArguments(command, container.Command)
		p.validateArguments(args, container.Args)
		// Whether a runtime's other roles have to finish is up to each job.
		hasToFinish := role.Pods > 0 && role.Complete != api.EndingNone && (!p.Abstract || role == p.Trainer)
		if container != main && i >= len(pod.InitContainers) && hasToFinish {
			p.Warn(path, "the job can't succeed until container %q has exited too; if it never does, make it a sidecar: "+
				"move it to initContainers, with restartPolicy: Always", container.Name)
		}
	}
}

// containerPath is the path in the runtime of the container that has this index in the result of Containers.
func (p *Plan) containerPath(role *Role, i int) *field.Path {
	path, inits := podSpecPath(p.RolePath(role)), len(role.Pod().Spec.InitContainers)
	if i < inits {
		return path.Child("initContainers").Index(i)
	}
	return path.Child("containers").Index(i - inits)
}

// validatePodTemplate checks a role's pod as the runtime has it.
func (p *Plan) validatePodTemplate(role *Role) {
	pod, path := &role.template.Template.Spec.Template.Spec, podSpecPath(p.RolePath(role))
	p.validatePodFields(path, api.PodSpecPatch{
		Placement:          api.Placement{NodeSelector: pod.NodeSelector, Tolerations: pod.Tolerations},
		ServiceAccountName: &pod.ServiceAccountName, Volumes: pod.Volumes, SchedulingGates: pod.SchedulingGates,
	})
	p.validateReference(path.Child("priorityClassName"), &pod.PriorityClassName)
	if pod.RestartPolicy == corev1.RestartPolicyAlways && !p.ManagesRestarts {
		p.Refuse(path.Child("restartPolicy"), "a Job's pods have to end; use OnFailure or Never")
	}
	named := map[string]bool{}
	for i, container := range Containers(pod) {
		path := p.containerPath(role, i)
		if len(validation.IsDNS1123Label(container.Name)) > 0 || named[container.Name] {
			p.Refuse(path.Child("name"), "give each container a name of its own, of lower-case letters, digits and '-'")
		}
		named[container.Name] = true
		p.validateEnv(path.Child("env"), container.Env)
		// A runtime may leave it to each job to supply a volume.
		if !p.Abstract && role.Pods > 0 {
			p.validateMounts(path.Child("volumeMounts"), role, container.VolumeMounts)
		}
	}
}

// validatePodFields checks the fields that both a template and a patch can set.
func (p *Plan) validatePodFields(path *field.Path, pod api.PodSpecPatch) {
	p.validatePlacement(path, pod.Placement)
	p.validateReference(path.Child("serviceAccountName"), pod.ServiceAccountName)
	p.validateReference(path.Child("runtimeClassName"), pod.RuntimeClassName)
	for i, volume := range pod.Volumes {
		p.refuseEach(path.Child("volumes").Index(i).Child("name"), validation.IsDNS1123Label(volume.Name))
		p.validateVolumeUnits(path.Child("volumes").Index(i), volume)
	}
	for i, gate := range pod.SchedulingGates {
		path := path.Child("schedulingGates").Index(i).Child("name")
		p.refuseEach(path, validation.IsQualifiedName(gate.Name))
		if gate.Name == Gate {
			p.Refuse(path, "%s is Trainyard's own gate; choose another name", Gate)
		}
	}
}

func (p *Plan) validatePlacement(path *field.Path, placement api.Placement) {
	p.validateLabels(path.Child("nodeSelector"), placement.NodeSelector)
	effects := []corev1.TaintEffect{"", corev1.TaintEffectNoSchedule, corev1.TaintEffectPreferNoSchedule, corev1.TaintEffectNoExecute}
	for i, toleration := range placement.Tolerations {
		path, exists := path.Child("tolerations").Index(i), toleration.Operator == corev1.TolerationOpExists
		if toleration.Key != "" {
			p.refuseEach(path.Child("key"), validation.IsQualifiedName(toleration.Key))
		}
		p.refuseEach(path.Child("value"), validation.IsValidLabelValue(toleration.Value))
		switch {
		case !slices.Contains([]corev1.TolerationOperator{"", corev1.TolerationOpEqual, corev1.TolerationOpExists, corev1.TolerationOpLt, corev1.TolerationOpGt}, toleration.Operator):
			p.Refuse(path.Child("operator"), "%q is not an operator; use Equal or Exists", toleration.Operator)
		case !slices.Contains(effects, toleration.Effect):
			p.Refuse(path.Child("effect"), "%q is not an effect; use NoSchedule, PreferNoSchedule or NoExecute", toleration.Effect)
		case exists && toleration.Value != "":
			p.Refuse(path.Child("value"), "the operator Exists takes no value; remove one")
		case !exists && toleration.Key == "":
			p.Refuse(path.Child("key"), "name the taint, or tolerate every taint with the operator Exists")
		case toleration.TolerationSeconds != nil && toleration.Effect != corev1.TaintEffectNoExecute:
			p.Refuse(path.Child("tolerationSeconds"), "needs the effect NoExecute")
		}
	}
}

// validateReference checks the name of another object, if one is given.
func (p *Plan) validateReference(path *field.Path, name *string) {
	if name != nil && *name != "" && len(validation.IsDNS1123Subdomain(*name)) > 0 {
		p.Refuse(path, "%q can't be the name of an object; use lower-case letters, digits, '-' and '.'", *name)
	}
}

const tooLongMessage = "is longer than 128 KiB, which is the most that Linux passes to a program; put it in a file, through a ConfigMap"

func (p *Plan) validateEnv(path *field.Path, env []corev1.EnvVar) {
	for i, variable := range env {
		p.refuseEach(path.Index(i), validation.IsRelaxedEnvVarName(variable.Name))
		if variable.Value != "" && variable.ValueFrom != nil {
			p.Refuse(path.Index(i), "%s has both value and valueFrom; keep one", variable.Name)
		}
		if len(variable.Name)+len("=")+len(variable.Value) > limits.MaxString {
			p.Refuse(path.Index(i), tooLongMessage)
		}
	}
}

func (p *Plan) validateArguments(path *field.Path, arguments []string) {
	for i, argument := range arguments {
		if len(argument) > limits.MaxString {
			p.Refuse(path.Index(i), tooLongMessage)
		}
	}
}

func (p *Plan) validateResources(path *field.Path, pod *corev1.PodSpec, resources corev1.ResourceRequirements) {
	requests := effectiveRequests(&corev1.Container{Resources: resources})
	_, hasCPU := requests[corev1.ResourceCPU]
	_, hasMemory := requests[corev1.ResourceMemory]
	for _, name := range slices.Sorted(maps.Keys(requests)) {
		request := requests[name]
		limit, limited := resources.Limits[name]
		standard := name == corev1.ResourceCPU || name == corev1.ResourceMemory || name == corev1.ResourceEphemeralStorage
		switch {
		case !standard && !cannotOvercommit(name), len(validation.IsQualifiedName(string(name))) > 0:
			p.Refuse(path, "%q is not a resource; use cpu, memory, ephemeral-storage or a full name such as nvidia.com/gpu", name)
		case request.Sign() < 0:
			p.Refuse(path, "%s is %s; it can't be negative", name, &request)
		case cannotOvercommit(name) && request.Cmp(limit) != 0, cannotOvercommit(name) && !limited:
			p.Refuse(path, "the request for %s must equal its limit; set only the limit", name)
		case limited && request.Cmp(limit) > 0:
			p.Refuse(path, "merged with the runtime's, the %s request of %s is above its limit of %s; set both", name, &request, &limit)
		case cannotOvercommit(name) && request.MilliValue()%1000 != 0:
			p.Refuse(path, "%s is %s; devices come in whole numbers", name, &request)
		case strings.HasPrefix(string(name), corev1.ResourceHugePagesPrefix) && !hasCPU && !hasMemory && !p.Abstract:
			p.Refuse(path, "Kubernetes grants %s only beside cpu or memory; ask for one of those too", name)
		}
	}
	for _, claim := range resources.Claims {
		known := slices.ContainsFunc(pod.ResourceClaims, func(c corev1.PodResourceClaim) bool { return c.Name == claim.Name })
		if !known && !p.Abstract {
			p.Refuse(path.Child("claims"), "the pod has no resource claim %q; add it to spec.trainer.resourceClaimsPerNode", claim.Name)
		}
	}
}

// validateMounts checks that a volume will be there for each mount.
func (p *Plan) validateMounts(path *field.Path, role *Role, mounts []corev1.VolumeMount) {
	for i, mount := range mounts {
		inWorkspace := p.Workspace != nil && (mount.Name == WorkspaceVolume || mountPath(mount) == WorkspacePath)
		if !inWorkspace && !hasVolume(&role.Pod().Spec, mount.Name) && p.claimTemplate(mount.Name) == nil {
			p.Refuse(path.Index(i).Child("name"), "role %q has no volume %q; add it to the pod's volumes", role.Name, mount.Name)
		}
		if mount.MountPath == "" {
			p.Refuse(path.Index(i).Child("mountPath"), "say where to mount volume %q", mount.Name)
		}
	}
}
