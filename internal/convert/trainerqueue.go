package convert

import (
	"cmp"
	"iter"

	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/trainyard-dev/trainyard/pkg/plan"
)

// Kueue queued a JobSet or a pod with these labels if it didn't manage the TrainJob, as under Trainer 2.0. Here they belong on the job.
var queueLabels = []string{plan.QueueLabel, "kueue.x-k8s.io/priority-class", "kueue.x-k8s.io/max-exec-time-seconds"}

// templateLabels yields the labels of a runtime's JobSet, Jobs and pods, each with its path.
func (r *oldRuntime) templateLabels() iter.Seq2[*field.Path, map[string]string] {
	return func(yield func(*field.Path, map[string]string) bool) {
		more := yield(specPath.Child("template", "metadata", "labels"), r.Spec.Template.Metadata.Labels)
		for _, role := range r.roles {
			more = more && yield(role.path.Child("template", "metadata", "labels"), role.Template.Labels) &&
				yield(role.path.Child("template", "spec", "template", "metadata", "labels"), role.pod().Labels)
		}
	}
}

func (r runtimeConversion) removeQueueLabels() {
	for path, labels := range r.templateLabels() {
		queue, set := labels[plan.QueueLabel]
		switch {
		case !set:
			continue
		case r.hasJobs:
			r.warn(path.Key(plan.QueueLabel), "is left out: a queue is named on each TrainJob, and those that are converted with this runtime get %q unless they have one", queue)
		default:
			r.faults.Add(path.Key(plan.QueueLabel), "is %q, and here a queue is named on each TrainJob; add this runtime's jobs with -f, which moves the label to them, "+
				"or move it yourself", queue)
		}
		for _, key := range queueLabels {
			delete(labels, key)
		}
	}
}

// gatherQueueLabels moves them to the job, unless it has a queue. Kueue then ignored those of its children.
func (j *jobConversion) gatherQueueLabels() {
	var fromRuntime, fromPatches map[string]string
	take := func(labels map[string]string) map[string]string {
		taken := map[string]string{}
		for _, key := range queueLabels {
			if value, set := labels[key]; set {
				taken[key] = value
			}
		}
		return taken
	}
	if j.runtime != nil {
		for _, labels := range j.runtime.templateLabels() {
			if fromRuntime == nil && labels[plan.QueueLabel] != "" {
				fromRuntime = take(labels)
			}
		}
	}
	for path, labels := range j.patchedLabels() {
		if queue, set := labels[plan.QueueLabel]; set {
			fromPatches = take(labels)
			j.warn(path.Key(plan.QueueLabel), "is left out: the job's own label puts it in the queue %q", cmp.Or(j.Labels[plan.QueueLabel], queue))
			for _, key := range queueLabels {
				delete(labels, key)
			}
		}
	}
	if j.Labels[plan.QueueLabel] == "" {
		plan.MergeMap(&j.Labels, fromRuntime)
		plan.MergeMap(&j.Labels, fromPatches)
		j.source.SetLabels(j.Labels)
	}
	if j.Spec.Suspend != nil && *j.Spec.Suspend && !j.suspended(specPath.Child("suspend")) {
		j.Spec.Suspend = nil
	}
}
