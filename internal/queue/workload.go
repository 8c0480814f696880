// Package queue writes a job's Kueue Workloads, and reads what Kueue says of them. It does no I/O.
//
// A job has one base Workload, for the pods that it can't run without. An elastic job borrows each step
// above that through a surplus Workload, which Kueue can take back without stopping the job.
package queue

import (
	"cmp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"
	jobset "sigs.k8s.io/jobset/api/jobset/v1alpha2"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
	"github.com/trainyard-dev/trainyard/pkg/plan"
)

// Kueue's own names. Its package of constants would bring in much of its controller.
const (
	// PriorityLabel names a job's WorkloadPriorityClass.
	PriorityLabel = "kueue.x-k8s.io/priority-class"
	// DefaultQueue is the LocalQueue that takes a namespace's unlabelled jobs.
	DefaultQueue = "default"

	maxTimeLabel       = "kueue.x-k8s.io/max-exec-time-seconds"
	jobUIDLabel        = "kueue.x-k8s.io/job-uid"
	podSetLabel        = "kueue.x-k8s.io/podset"
	localQueueLabel    = "kueue.x-k8s.io/local-queue-name"
	clusterQueueLabel  = "kueue.x-k8s.io/cluster-queue-name"
	provisioningPrefix = "provreq.kueue.x-k8s.io/"
	maxPodSets         = 8
)

const (
	// shapeAnnotation, on a pod set, stands for all that Kueue's decision about its pods depends on.
	shapeAnnotation = "trainyard.dev/shape"
	// A waiting Workload is replaced, and loses its place, only if both of these have changed: the job
	// was edited, and the edit shows in the Workload.
	inputAnnotation  = "trainyard.dev/input"
	outputAnnotation = "trainyard.dev/output"
)

// BaseName is the name of a job's base Workload.
func BaseName(job *api.TrainJob) string {
	return "trainjob-" + job.Name + "-" + plan.Digest(job.UID)[:5]
}

// Priority is a Workload's priority, and the class that it comes from.
type Priority struct {
	Class *kueue.PriorityClassRef
	Value int32
}

// PodPriorityClass is the PriorityClass that stands for a job with no WorkloadPriorityClass. It may be empty.
func PodPriorityClass(p *plan.Plan) string {
	name := ""
	for _, role := range p.TrainingRoles() {
		name = cmp.Or(name, role.Pod().Spec.PriorityClassName)
	}
	return name
}

// SuspendWarning is for a new job that is both queued and suspended, as Kubeflow's examples are.
const SuspendWarning = "spec.suspend: the queue won't unset it, so the job waits until you do; remove it to queue the job now"

// Check finds what would keep a job out of a queue.
func Check(p *plan.Plan) plan.Faults {
	var faults plan.Faults
	labels := field.NewPath("metadata", "labels")
	if name := p.Job.Labels[plan.QueueLabel]; name != "" && len(validation.IsDNS1123Subdomain(name)) > 0 {
		faults.Add(labels.Key(plan.QueueLabel), "%q can't be the name of a LocalQueue; list them with `kubectl get localqueues`", name)
	}
	if _, err := maxTime(p.Job); err != nil {
		faults.Add(labels.Key(maxTimeLabel), "%v", err)
	}
	roles := slices.DeleteFunc(slices.Clone(p.Roles), func(role *plan.Role) bool { return role.Pods == 0 || host(p, role) != nil })
	if len(roles) > maxPodSets {
		faults.Add(labels.Key(plan.QueueLabel), "Kueue takes at most %d roles, and this job has %d", maxPodSets, len(roles))
	}
	for _, role := range roles {
		if _, err := topologyRequest(role.Pod().Annotations, role.Job.Replicas); err != nil {
			faults.Add(p.RolePath(role).Child("template", "spec", "template", "metadata", "annotations"), "%v", err)
		}
	}
	return faults
}

func maxTime(job *api.TrainJob) (*int32, error) {
	text, set := job.Labels[maxTimeLabel]
	if !set {
		return nil, nil
	}
	return positive(text)
}

// Base returns the base Workload for a JobSet of the job at its base size. The job has passed Check.
func Base(p *plan.Plan, set *jobset.JobSet, queue string, priority Priority) *kueue.Workload {
	job := p.Job
	workload := &kueue.Workload{
		ObjectMeta: metav1.ObjectMeta{
			Name: BaseName(job), Namespace: job.Namespace,
			Labels:          map[string]string{api.JobNameLabel: job.Name, api.JobUIDLabel: string(job.UID), jobUIDLabel: string(job.UID)},
			Annotations:     map[string]string{},
			OwnerReferences: []metav1.OwnerReference{*metav1.NewControllerRef(job, api.GroupVersion.WithKind(api.TrainJobKind))},
			// It holds the quota until the pods are gone, even if the job is deleted first.
			Finalizers: []string{kueue.ResourceInUseFinalizerName},
		},
		Spec: kueue.WorkloadSpec{QueueName: kueue.LocalQueueName(queue), PriorityClassRef: priority.Class, Priority: &priority.Value},
	}
	workload.Spec.MaximumExecutionTimeSeconds, _ = maxTime(job)
	for key, value := range job.Annotations {
		if strings.HasPrefix(key, provisioningPrefix) {
			workload.Annotations[key] = value
		}
	}
	for i := range set.Spec.ReplicatedJobs {
		if role := &set.Spec.ReplicatedJobs[i]; host(p, p.Role(role.Name)) == nil {
			workload.Spec.PodSets = append(workload.Spec.PodSets, podSet(role))
		}
	}
	workload.Annotations[outputAnnotation] = plan.Digest([]any{workload.Spec, workload.Annotations})
	workload.Annotations[inputAnnotation] = plan.Digest([]any{job.Generation, job.Labels, job.Annotations})
	return workload
}

func podSet(role *jobset.ReplicatedJob) kueue.PodSet {
	template := role.Template.Spec.Template.DeepCopy()
	pod := &template.Spec
	// A cluster autoscaler that is shown this template would take gated pods for ones that need no node.
	pod.SchedulingGates = slices.DeleteFunc(pod.SchedulingGates, func(g corev1.PodSchedulingGate) bool { return g.Name == plan.Gate })
	delete(template.Labels, api.AttemptLabel)
	topology, _ := topologyRequest(template.Annotations, role.Replicas)
	shape := plan.Digest([]any{plan.PodRequests(pod), pod.NodeSelector, pod.Affinity, pod.Tolerations, pod.ResourceClaims, pod.RuntimeClassName, topology})
	plan.MergeMap(&template.Annotations, map[string]string{shapeAnnotation: shape})
	return kueue.PodSet{
		Name:            kueue.PodSetReference(role.Name),
		Count:           role.Replicas * *role.Template.Spec.Parallelism,
		Template:        *template,
		TopologyRequest: topology,
	}
}

// host returns the training role in whose reservation an initializer runs, or nil if the role needs its
// own. Kueue adds pod sets up, although initializers and training never run together.
func host(p *plan.Plan, role *plan.Role) *plan.Role {
	if role.Training() {
		return nil
	}
	needed := corev1.ResourceList{}
	for _, initializer := range p.Roles {
		if !initializer.Training() {
			plan.AddRequests(needed, &initializer.Pod().Spec, int64(initializer.Pods))
		}
	}
	// An added initializer has the trainer's node selector, which another role's flavor may contradict.
	candidates := p.TrainingRoles()
	if i := slices.Index(candidates, p.Trainer); i > 0 {
		candidates[0], candidates[i] = candidates[i], candidates[0]
	}
	for _, candidate := range candidates {
		pods := candidate.Pods
		if candidate == p.Sized && p.Elastic.Enabled() {
			pods = p.SizedPods(p.Elastic.Min)
		}
		reserved, fits := corev1.ResourceList{}, true
		plan.AddRequests(reserved, &candidate.Pod().Spec, int64(pods))
		for name, quantity := range needed {
			fits = fits && quantity.Cmp(reserved[name]) <= 0
		}
		if fits {
			return candidate
		}
	}
	return nil
}

// Covers reports whether the quota of the Workload that exists would do for the one that is wanted.
func Covers(have, want *kueue.Workload) bool {
	return have.Spec.QueueName == want.Spec.QueueName && !slices.ContainsFunc(want.Spec.PodSets, func(wanted kueue.PodSet) bool {
		held := findPodSet(have, wanted.Name)
		reclaimed := slices.ContainsFunc(have.Status.ReclaimablePods, func(r kueue.ReclaimablePod) bool { return r.Name == wanted.Name && r.Count > 0 })
		return held == nil || reclaimed || held.Count != wanted.Count ||
			held.Template.Annotations[shapeAnnotation] != wanted.Template.Annotations[shapeAnnotation]
	})
}

func findPodSet(workload *kueue.Workload, name kueue.PodSetReference) *kueue.PodSet {
	if i := slices.IndexFunc(workload.Spec.PodSets, func(s kueue.PodSet) bool { return s.Name == name }); i >= 0 {
		return &workload.Spec.PodSets[i]
	}
	return nil
}

// Flavors holds ResourceFlavors by name.
type Flavors map[kueue.ResourceFlavorReference]*kueue.ResourceFlavorSpec

// Admission returns what an admitted Workload adds to each role's pods.
func Admission(p *plan.Plan, workload *kueue.Workload, flavors Flavors) map[string]plan.Admission {
	admissions := map[string]plan.Admission{}
	for _, assignment := range workload.Status.Admission.PodSetAssignments {
		admission := placement(assignment, flavors)
		admission.Labels = map[string]string{podSetLabel: string(assignment.Name)}
		admission.Annotations = map[string]string{kueue.WorkloadAnnotation: workload.Name}
		for label, name := range map[string]string{
			localQueueLabel: string(workload.Spec.QueueName), clusterQueueLabel: string(workload.Status.Admission.ClusterQueue),
		} {
			if len(validation.IsValidLabelValue(name)) == 0 {
				admission.Labels[label] = name
			}
		}
		if assignment.TopologyAssignment != nil {
			admission.SchedulingGates = []corev1.PodSchedulingGate{{Name: kueue.TopologySchedulingGate}}
			// Kueue lifts its gate only from pods that carry one of its topology annotations.
			request := ptr.Deref(findPodSet(workload, assignment.Name).TopologyRequest, kueue.PodSetTopologyRequest{})
			if request.Required == nil && request.Preferred == nil && request.Unconstrained == nil {
				admission.Annotations[kueue.PodSetUnconstrainedTopologyAnnotation] = "true"
			}
		}
		for _, check := range workload.Status.AdmissionChecks {
			for _, update := range check.PodSetUpdates {
				if update.Name == assignment.Name {
					plan.MergeMap(&admission.Labels, update.Labels)
					plan.MergeMap(&admission.Annotations, update.Annotations)
					plan.MergeMap(&admission.NodeSelector, update.NodeSelector)
					admission.Tolerations = append(admission.Tolerations, update.Tolerations...)
				}
			}
		}
		admissions[string(assignment.Name)] = admission
	}
	for _, role := range p.Roles {
		if _, own := admissions[role.Name]; !own && host(p, role) != nil {
			lent := admissions[host(p, role).Name]
			admissions[role.Name] = plan.Admission{NodeSelector: lent.NodeSelector, Tolerations: lent.Tolerations}
		}
	}
	return admissions
}

func placement(assignment kueue.PodSetAssignment, flavors Flavors) plan.Admission {
	var admission plan.Admission
	for _, name := range flavorNames(assignment) {
		if flavor := flavors[name]; flavor != nil {
			plan.MergeMap(&admission.NodeSelector, flavor.NodeLabels)
			admission.Tolerations = append(admission.Tolerations, flavor.Tolerations...)
		}
	}
	return admission
}

// flavorNames lists the flavors of one assignment, in a fixed order.
func flavorNames(assignment kueue.PodSetAssignment) []kueue.ResourceFlavorReference {
	var names []kueue.ResourceFlavorReference
	for _, name := range assignment.Flavors {
		names = append(names, name)
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// MissingFlavor returns a flavor that an admitted Workload was assigned and that is not known, if there is one.
func MissingFlavor(workload *kueue.Workload, flavors Flavors) (kueue.ResourceFlavorReference, bool) {
	for _, assignment := range workload.Status.Admission.PodSetAssignments {
		for _, name := range flavorNames(assignment) {
			if flavors[name] == nil {
				return name, true
			}
		}
	}
	return "", false
}
