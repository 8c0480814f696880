package convert

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/samber/lo"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"

	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
	"github.com/trainyard-dev/trainyard/pkg/plan"
)

// The labels that Kubeflow's operators gave pods.
const (
	jobNameLabel      = "training.kubeflow.org/job-name"
	jobRoleLabel      = "training.kubeflow.org/job-role"
	replicaTypeLabel  = "training.kubeflow.org/replica-type"
	replicaIndexLabel = "training.kubeflow.org/replica-index"
	// No converted pod has this one. With it, the Services of an old job of the same name would select the new pods.
	operatorNameLabel = "training.kubeflow.org/operator-name"
)

// indexLabel is set by the Job controller. A template can't hold a label that differs from pod to pod.
const indexLabel = batchv1.JobCompletionIndexAnnotation

// successors maps the labels that a converted pod lacks to those that it has instead. The short ones are of Kubeflow's earlier operators.
var successors = map[string]string{
	replicaIndexLabel: indexLabel, "replica-index": indexLabel, "pytorch-replica-index": indexLabel, "tf-replica-index": indexLabel,
	"replica-type": replicaTypeLabel, "pytorch-replica-type": replicaTypeLabel, "tf-replica-type": replicaTypeLabel,
	"job-name": api.JobNameLabel, "pytorch-job-name": api.JobNameLabel, "tf-job-name": api.JobNameLabel, "mpi-job-name": api.JobNameLabel,
	"job-role": jobRoleLabel, "mpi-job-role": jobRoleLabel,
	"TrainingJobReplicaIndex": indexLabel,
}

// keepOperatorLabels gives a role's pods the labels that Services, NetworkPolicies and affinities may select them by.
func (d *draft) keepOperatorLabels(r *role, replicaType string) {
	plan.MergeMap(&r.pod.Labels, map[string]string{jobNameLabel: d.job.Name, replicaTypeLabel: replicaType})
	delete(r.pod.Labels, operatorNameLabel)
	if *r.Replicas == 1 {
		r.pod.Labels[replicaIndexLabel] = "0"
	}
}

// dropKueuesMarks takes Kueue's queue label off a role's pods, since Kueue went by the job's, and what Kueue wrote into a job that it had admitted.
func (d *draft) dropKueuesMarks(r *role) {
	path := r.path.Child("template")
	switch queue, set := r.pod.Labels[plan.QueueLabel]; {
	case !set:
	case d.job.Labels[plan.QueueLabel] == "":
		d.faults.Add(path.Child("metadata", "labels").Key(plan.QueueLabel),
			"puts single pods in the queue %q, and Trainyard queues whole jobs; move it to the %s's own metadata.labels", queue, d.source.GetKind())
	default:
		d.warn(path.Child("metadata", "labels").Key(plan.QueueLabel), "is left out: the job is in a queue, and Kueue would count its pods twice")
	}
	delete(r.pod.Labels, plan.QueueLabel)

	const kueue = "kueue.x-k8s.io/"
	count := func() int { return len(r.pod.Labels) + len(r.pod.Annotations) + len(r.pod.Spec.SchedulingGates) }
	before := count()
	for _, name := range []string{"workload", "podset", "tas", "cluster-queue-name", "local-queue-name"} {
		delete(r.pod.Labels, kueue+name)
		delete(r.pod.Annotations, kueue+name)
	}
	r.pod.Spec.SchedulingGates = slices.DeleteFunc(r.pod.Spec.SchedulingGates, func(gate corev1.PodSchedulingGate) bool { return strings.HasPrefix(gate.Name, kueue) })
	if count() < before {
		d.warn(path, "loses the labels, annotations and gates that Kueue added when it admitted the job; remove a flavor's node selector and tolerations yourself")
	}
}

// rewriteOldLabels has whatever reads or selects a label that is gone use its successor.
func (d *draft) rewriteOldLabels() {
	for _, r := range d.roles {
		path := r.path.Child("template", "spec")
		for _, reference := range fieldReferences(&r.pod.Spec) {
			if key, isLabel := strings.CutPrefix(reference.FieldPath, "metadata.labels['"); isLabel {
				reference.FieldPath = "metadata.labels['" + d.successor(path, strings.TrimSuffix(key, "']")) + "']"
			}
		}
		selectors, keys := podSelectors(&r.pod.Spec)
		for _, selector := range lo.Compact(selectors) {
			for _, key := range slices.Sorted(maps.Keys(selector.MatchLabels)) {
				value := selector.MatchLabels[key]
				delete(selector.MatchLabels, key)
				selector.MatchLabels[d.successor(path, key, value)] = value
			}
			for i, requirement := range selector.MatchExpressions {
				selector.MatchExpressions[i].Key = d.successor(path, requirement.Key, requirement.Values...)
			}
		}
		for _, key := range keys {
			*key = d.successor(path, *key)
		}
		d.rewriteLabelsInScripts(r)
	}
	d.checkServices()
}

// successor returns the label to use in place of one. values are those that a selector asks of it.
func (d *draft) successor(path *field.Path, key string, values ...string) string {
	anyPodHas := func(key string) bool {
		return slices.ContainsFunc(d.roles, func(r *role) bool { return lo.HasKey(r.pod.Labels, key) })
	}
	successor := cmp.Or(successors[key], key)
	switch {
	case key != replicaIndexLabel && anyPodHas(key):
		return key
	case key == "job-name" && len(values) > 0 && !slices.Contains(values, d.job.Name):
		// The pods of any batch Job have this label too.
		return key
	case successor == jobRoleLabel && !anyPodHas(jobRoleLabel):
		d.faults.Add(path, "refers to the label %s, which only the first pod had; use %s, which is 0 on that pod", key, indexLabel)
	case key == operatorNameLabel, key == "RestartCount":
		d.faults.Add(path, "refers to the label %s, which the pods would no longer have; add a label of your own to the template, and use that", key)
	case successor != key:
		d.warn(path, "refers to the label %s, which is rewritten as %s", key, successor)
	}
	return successor
}

// rewriteLabelsInScripts is for commands such as `kubectl get pods --selector`. Only a label with its domain can be told from other words.
func (d *draft) rewriteLabelsInScripts(r *role) {
	for _, container := range plan.Containers(&r.pod.Spec) {
		for _, t := range d.texts(r, container) {
			if strings.Contains(*t.value, replicaIndexLabel) {
				d.rewrite(t, replicaIndexLabel, indexLabel, strings.ReplaceAll(*t.value, replicaIndexLabel, indexLabel))
			}
			for _, key := range []string{operatorNameLabel, jobRoleLabel} {
				if strings.Contains(*t.value, key) {
					d.successor(t.path, key)
				}
			}
		}
	}
}

// isLostLabel reports whether converted pods may lack a label that only an old operator would have set.
func isLostLabel(key string) bool {
	isCommonWord := slices.Contains([]string{"job-name", "job-role", "replica-type", "replica-index"}, key)
	return key == operatorNameLabel || successors[key] != "" && !isCommonWord
}

// checkServices refuses a job if a Service in the input selects it, and would select none of its new pods.
func (d *draft) checkServices() {
	for _, service := range d.input.find("Service", d.job.Name, d.job.Namespace) {
		selector := mapAt(service.Object, "spec", "selector")
		old := lo.PickBy(selector, func(key string, _ any) bool { return strings.HasPrefix(key, "training.kubeflow.org/") })
		selects := func(r *role) bool {
			return lo.EveryBy(lo.Keys(old), func(key string) bool { return old[key] == r.pod.Labels[key] })
		}
		if !slices.ContainsFunc(d.roles, selects) {
			d.faults.Add(field.NewPath("metadata", "name"), "the Service %s selects this job, and would find none of its pods; "+
				"select only by %s, %s and %s there", service.GetName(), jobNameLabel, replicaTypeLabel, indexLabel)
		}
	}
}

func fieldReferences(pod *corev1.PodSpec) []*corev1.ObjectFieldSelector {
	var references []*corev1.ObjectFieldSelector
	for _, container := range plan.Containers(pod) {
		for _, variable := range container.Env {
			references = append(references, ptr.Deref(variable.ValueFrom, corev1.EnvVarSource{}).FieldRef)
		}
	}
	for _, volume := range pod.Volumes {
		files := ptr.Deref(volume.DownwardAPI, corev1.DownwardAPIVolumeSource{}).Items
		for _, source := range ptr.Deref(volume.Projected, corev1.ProjectedVolumeSource{}).Sources {
			files = slices.Concat(files, ptr.Deref(source.DownwardAPI, corev1.DownwardAPIProjection{}).Items)
		}
		for _, file := range files {
			references = append(references, file.FieldRef)
		}
	}
	return lo.Compact(references)
}

// podSelectors returns the selectors of a pod's affinities and spread constraints, and the keys of labels that stand beside them.
func podSelectors(pod *corev1.PodSpec) (selectors []*metav1.LabelSelector, keys []*string) {
	affinity := ptr.Deref(pod.Affinity, corev1.Affinity{})
	near, apart := ptr.Deref(affinity.PodAffinity, corev1.PodAffinity{}), ptr.Deref(affinity.PodAntiAffinity, corev1.PodAntiAffinity{})
	terms := slices.Concat(near.RequiredDuringSchedulingIgnoredDuringExecution, apart.RequiredDuringSchedulingIgnoredDuringExecution)
	for _, weighted := range slices.Concat(near.PreferredDuringSchedulingIgnoredDuringExecution, apart.PreferredDuringSchedulingIgnoredDuringExecution) {
		terms = append(terms, weighted.PodAffinityTerm)
	}
	for _, term := range terms {
		selectors, keys = append(selectors, term.LabelSelector), slices.Concat(keys, lo.ToSlicePtr(term.MatchLabelKeys), lo.ToSlicePtr(term.MismatchLabelKeys))
	}
	for _, constraint := range pod.TopologySpreadConstraints {
		selectors, keys = append(selectors, constraint.LabelSelector), append(keys, lo.ToSlicePtr(constraint.MatchLabelKeys)...)
	}
	return selectors, keys
}
