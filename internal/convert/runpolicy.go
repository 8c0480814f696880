package convert

import (
	"cmp"
	"slices"

	"github.com/samber/lo"
	"k8s.io/apimachinery/pkg/util/validation/field"

	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
)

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
	MinAvailable           *int64 `json:"minAvailable"`
	MinResources           any    `json:"minResources"`
}

func (d *draft) readRunPolicy(path *field.Path, old operatorRunPolicy) {
	spec := &d.job.Spec
	spec.ActiveDeadlineSeconds, spec.RunPolicy.TTLSecondsAfterFinished = old.ActiveDeadlineSeconds, old.TTLSecondsAfterFinished
	d.paths["spec.activeDeadlineSeconds"] = path.Child("activeDeadlineSeconds").String()
	d.paths["spec.runPolicy.ttlSecondsAfterFinished"] = path.Child("ttlSecondsAfterFinished").String()
	if limit := lo.FromPtr(old.BackoffLimit); limit < 0 {
		d.faults.Add(path.Child("backoffLimit"), "is %d; make it 0 or more, or remove it for no limit", limit)
	}
	// Running is what None does here.
	if choose(d.conversion, path.Child("cleanPodPolicy"), old.CleanPodPolicy, "None", "Running", "All") == "All" {
		spec.RunPolicy.CleanPodPolicy = new(api.CleanAll)
	}
	if old.Suspend && d.suspended(path.Child("suspend")) {
		spec.Suspend = new(true)
	}
	if old.ManagedBy == api.MultiKueueController {
		spec.ManagedBy = &old.ManagedBy
	} else if !slices.Contains([]string{"", "kubeflow.org/training-operator", "kubeflow.org/mpi-operator"}, old.ManagedBy) {
		d.faults.Add(path.Child("managedBy"), "is %q, a controller that won't run a TrainJob; remove it, to run the job in the cluster that it is applied to", old.ManagedBy)
	}
	d.drop(path, "no role is restarted", map[string]bool{
		"backoffLimit": old.BackoffLimit != nil && !slices.ContainsFunc(d.roles, func(r *role) bool { return r.Restart.Limit != nil }),
	})
	d.readSchedulingPolicy(path.Child("schedulingPolicy"), old.SchedulingPolicy)
}

// The keys by which a pod joins a PodGroup that someone else has made.
const (
	volcanoGroupAnnotation = "scheduling.k8s.io/group-name"
	coschedulingGroupLabel = "scheduling.x-k8s.io/pod-group"
)

// readSchedulingPolicy tells the gang scheduler by the pods' schedulerName, or by the fields that only it reads. The
// operator had it from a flag.
func (d *draft) readSchedulingPolicy(path *field.Path, policy *schedulingPolicy) {
	old, runtime := lo.FromPtr(policy), &d.runtime.Spec
	if old.PriorityClass != "" {
		for _, r := range d.roles {
			r.pod.Spec.PriorityClassName = cmp.Or(r.pod.Spec.PriorityClassName, old.PriorityClass)
		}
	}
	hasScheduler := func(name string) bool {
		return slices.ContainsFunc(d.roles, func(r *role) bool {
			return r.pod.Spec.SchedulerName == name && r.pod.Annotations[volcanoGroupAnnotation] == "" && r.pod.Labels[coschedulingGroupLabel] == ""
		})
	}
	switch {
	case old.Queue != "" || hasScheduler("volcano"):
		runtime.PodGroupPolicy = &api.PodGroupPolicy{Volcano: &api.Volcano{}}
		const queueAnnotation = "scheduling.volcano.sh/queue-name"
		if queue := cmp.Or(old.Queue, d.job.Annotations[queueAnnotation]); queue != "" {
			runtime.Template.Metadata.Annotations = map[string]string{queueAnnotation: queue}
		}
		d.drop(path, "Volcano has no use for it", map[string]bool{"scheduleTimeoutSeconds": old.ScheduleTimeoutSeconds != nil})
	case old.ScheduleTimeoutSeconds != nil || hasScheduler("scheduler-plugins-scheduler"):
		runtime.PodGroupPolicy = &api.PodGroupPolicy{Coscheduling: &api.Coscheduling{ScheduleTimeoutSeconds: old.ScheduleTimeoutSeconds}}
	case policy != nil:
		d.warn(path, "doesn't tell which gang scheduler is meant; for a gang, set the runtime's spec.podGroupPolicy")
	}
	d.drop(path, "a gang is all of the pods that must run together", map[string]bool{
		"minAvailable": old.MinAvailable != nil && *old.MinAvailable != d.pods(), "minResources": old.MinResources != nil,
	})
}
