package convert

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"

	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
	"github.com/trainyard-dev/trainyard/pkg/framework"
)

// replicaSpecs are the roles of any of the Training Operator's kinds.
type replicaSpecs map[string]struct {
	Replicas      *int32                 `json:"replicas"`
	RestartPolicy string                 `json:"restartPolicy"`
	Template      corev1.PodTemplateSpec `json:"template"`
}

type operatorRunPolicy struct {
	CleanPodPolicy          string            `json:"cleanPodPolicy"`
	TTLSecondsAfterFinished *int32            `json:"ttlSecondsAfterFinished"`
	ActiveDeadlineSeconds   *int64            `json:"activeDeadlineSeconds"`
	BackoffLimit            *int32            `json:"backoffLimit"`
	SchedulingPolicy        *schedulingPolicy `json:"schedulingPolicy"`
	Suspend                 bool              `json:"suspend"`
	ManagedBy               string            `json:"managedBy"`
}

type schedulingPolicy struct {
	Queue                  string `json:"queue"`
	PriorityClass          string `json:"priorityClass"`
	ScheduleTimeoutSeconds *int32 `json:"scheduleTimeoutSeconds"`
	MinAvailable           any    `json:"minAvailable"`
	MinResources           any    `json:"minResources"`
}

// operatorKind is what differs between the Training Operator's kinds.
type operatorKind struct {
	field, container string
	roles            []string
	defaultRestart   string
}

// readOperatorJob adds what the Training Operator's kinds have in common, and reports whether it is sound.
func (d *draft) readOperatorJob(kind operatorKind, specs replicaSpecs, policy operatorRunPolicy) bool {
	if !d.checkRoleCount(specPath.Child(kind.field), len(specs)) {
		return false
	}
	for _, key := range slices.Sorted(maps.Keys(specs)) {
		spec, path, name := specs[key], specPath.Child(kind.field, key), strings.ToLower(key)
		if !slices.ContainsFunc(kind.roles, func(known string) bool { return strings.EqualFold(known, key) }) {
			d.faults.Add(path, "is not a role of a %s, which has %s", d.source.GetKind(), strings.Join(kind.roles, ", "))
		}
		r := d.addRole(path, name, spec.Replicas, spec.Template, func(c corev1.Container) bool { return c.Name == kind.container })
		// The operator restarted a failed pod alone, and replaced a lost one whatever the policy.
		switch choose(d.conversion, path.Child("restartPolicy"), cmp.Or(spec.RestartPolicy, kind.defaultRestart), "Never", "OnFailure", "Always", "ExitCode") {
		case "Never":
			r.Restart = never()
		case "ExitCode":
			r.Restart = limited(api.RestartOnNodeFailWithExitCode, api.ScopePod, policy.BackoffLimit)
			r.Restart.ExitCodes = lo.RangeWithSteps[int32](128, 256, 1)
		case "Always":
			d.warn(path.Child("restartPolicy"), "a pod that succeeds is not started again")
			fallthrough
		default:
			r.Restart = limited(api.RestartAlways, api.ScopePod, policy.BackoffLimit)
		}
	}
	if d.pods() == 0 {
		d.faults.Add(specPath.Child(kind.field), "has no role with pods; add one of %s", strings.Join(kind.roles, ", "))
	}
	d.readRunPolicy(specPath.Child("runPolicy"), policy)
	return len(d.faults) == 0
}

func (d *draft) readRunPolicy(path *field.Path, old operatorRunPolicy) {
	spec := &d.job.Spec
	spec.ActiveDeadlineSeconds, spec.RunPolicy.TTLSecondsAfterFinished = old.ActiveDeadlineSeconds, old.TTLSecondsAfterFinished
	// Running is what None does here.
	if choose(d.conversion, path.Child("cleanPodPolicy"), old.CleanPodPolicy, "None", "Running", "All") == "All" {
		spec.RunPolicy.CleanPodPolicy = new(api.CleanAll)
	}
	if old.Suspend && d.suspended(path.Child("suspend")) {
		spec.Suspend = new(true)
	}
	if old.ManagedBy == api.MultiKueueController {
		spec.ManagedBy = &old.ManagedBy
	} else {
		d.drop(path, "Trainyard runs the job in the cluster that it is applied to", map[string]bool{
			"managedBy": old.ManagedBy != "" && old.ManagedBy != "kubeflow.org/training-operator",
		})
	}
	d.drop(path, "no role is restarted", map[string]bool{
		"backoffLimit": old.BackoffLimit != nil && !slices.ContainsFunc(d.roles, func(r *role) bool { return r.Restart.Limit != nil }),
	})
	if old.SchedulingPolicy != nil {
		d.readSchedulingPolicy(path.Child("schedulingPolicy"), old.SchedulingPolicy)
	}
}

// readSchedulingPolicy tells the gang scheduler by the fields that only it reads. The operator had it from a flag.
func (d *draft) readSchedulingPolicy(path *field.Path, old *schedulingPolicy) {
	if old.PriorityClass != "" {
		d.job.Spec.RunPolicy.PriorityClassName = &old.PriorityClass
	}
	runtime := &d.runtime.Spec
	switch {
	case old.Queue != "":
		runtime.PodGroupPolicy = &api.PodGroupPolicy{Volcano: &api.Volcano{}}
		runtime.Template.Metadata.Annotations = map[string]string{"scheduling.volcano.sh/queue-name": old.Queue}
		d.drop(path, "Volcano has no use for it", map[string]bool{"scheduleTimeoutSeconds": old.ScheduleTimeoutSeconds != nil})
	case old.ScheduleTimeoutSeconds != nil:
		runtime.PodGroupPolicy = &api.PodGroupPolicy{Coscheduling: &api.Coscheduling{ScheduleTimeoutSeconds: old.ScheduleTimeoutSeconds}}
	default:
		d.warn(path, "doesn't tell which gang scheduler is meant; for a gang, set the runtime's spec.podGroupPolicy")
	}
	d.drop(path, "a gang is all of the pods that must run together", map[string]bool{
		"minAvailable": old.MinAvailable != nil, "minResources": old.MinResources != nil,
	})
}

// decides lets one role complete the job.
func (d *draft) decides(decider *role, policy api.EndingPolicy) {
	for _, r := range d.roles {
		r.CompletePolicy = new(api.EndingNone)
	}
	decider.CompletePolicy = &policy
}

// port returns the main container's port of that name, or else the fallback.
func (r *role) port(name string, fallback int32) int32 {
	for _, port := range r.main().Ports {
		if port.Name == name {
			return port.ContainerPort
		}
	}
	return fallback
}

// setEnv gives every container variables that win over its own, as the operator's did.
func (r *role) setEnv(env ...corev1.EnvVar) {
	for i := range r.pod.Spec.Containers {
		framework.SetEnv(&r.pod.Spec.Containers[i], env...)
	}
}

var unbuffered = framework.Env("PYTHONUNBUFFERED", "1")
