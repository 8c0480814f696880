package queue

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/samber/lo"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"
	jobset "sigs.k8s.io/jobset/api/jobset/v1alpha2"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
	"github.com/trainyard-dev/trainyard/pkg/plan"
)

// These are Kueue's own constants. Importing them would bring in much of Kueue's controller.
const (
	// PriorityLabel names a job's WorkloadPriorityClass.
	PriorityLabel = "kueue.x-k8s.io/priority-class"
	// DefaultQueue is the LocalQueue that takes a namespace's unlabelled jobs.
	DefaultQueue = "default"

	maxExecTimeLabel   = "kueue.x-k8s.io/max-exec-time-seconds"
	jobUIDLabel        = "kueue.x-k8s.io/job-uid"
	podSetLabel        = "kueue.x-k8s.io/podset"
	localQueueLabel    = "kueue.x-k8s.io/local-queue-name"
	clusterQueueLabel  = "kueue.x-k8s.io/cluster-queue-name"
	provisioningPrefix = "provreq.kueue.x-k8s.io/"
	maxPodSets         = 8
)

const (
	// requirementsAnnotation, on a pod set, is a digest of everything that Kueue's admission of its pods depends on.
	requirementsAnnotation = "trainyard.dev/shape"
	// A pending Workload that still covers the job is replaced, and loses its place in the queue, only if both of
	// these digests have changed: the job was edited, and the edit shows in the Workload.
	jobDigestAnnotation      = "trainyard.dev/input"
	workloadDigestAnnotation = "trainyard.dev/output"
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

// PodPriorityClass returns the training pods' PriorityClass, if any. It counts if the job has no WorkloadPriorityClass.
func PodPriorityClass(p *plan.Plan) (name string) {
	for _, role := range p.TrainingRoles() {
		name = cmp.Or(name, role.Pod().Spec.PriorityClassName)
	}
	return name
}

// SuspendWarning is for a new job that is both queued and suspended, as Kubeflow's examples are.
const SuspendWarning = "spec.suspend: the queue won't unset it, so the job waits until you do; remove it to queue the job now"

// Warnings returns what the author of a queued job should know.
func Warnings(p *plan.Plan) []string {
	asks := func(role *plan.Role) bool {
		pod := &role.Pod().Spec
		return len(plan.PodRequests(pod))+len(pod.ResourceClaims) > 0
	}
	if roles := p.TrainingRoles(); len(roles) == 0 || slices.ContainsFunc(roles, asks) {
		return nil
	}
	return []string{"spec.trainer.resourcesPerNode: unless a LimitRange gives it defaults, " + requestsNothing}
}

const requestsNothing = "the job requests nothing, so it takes no quota and gets no flavor, nor a flavor's node labels and tolerations; " +
	"request the GPUs, CPUs or memory that it needs"

// Check returns the faults that keep Base from building a valid Workload for a job, or MultiKueue from running it.
func Check(p *plan.Plan) (faults plan.Faults) {
	if p.Job.UsesMultiKueue() || p.Job.PrebuiltWorkload() != "" {
		faults = checkPortable(p)
	}
	labels := field.NewPath("metadata", "labels")
	if name := p.Job.Labels[plan.QueueLabel]; name != "" && len(validation.IsDNS1123Subdomain(name)) > 0 {
		faults.Add(labels.Key(plan.QueueLabel), "%q can't be the name of a LocalQueue; list them with `kubectl get localqueues`", name)
	}
	maxExecTime, isLimited := p.Job.Labels[maxExecTimeLabel]
	if _, err := parsePositive(maxExecTime); isLimited && err != nil {
		faults.Add(labels.Key(maxExecTimeLabel), "%v", err)
	}
	roles := lo.Filter(p.Roles, func(role *plan.Role, _ int) bool { return role.Pods != 0 && hostRole(p, role) == nil })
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

// Base returns the base Workload for a JobSet of the job at its base size. The job has passed Check.
func Base(p *plan.Plan, set *jobset.JobSet, queue string, priority Priority) *kueue.Workload {
	job := p.Job
	workload := &kueue.Workload{
		ObjectMeta: metadataFor(job),
		Spec:       kueue.WorkloadSpec{QueueName: kueue.LocalQueueName(queue), PriorityClassRef: priority.Class, Priority: &priority.Value},
	}
	workload.Annotations = lo.PickBy(job.Annotations, func(key, _ string) bool { return strings.HasPrefix(key, provisioningPrefix) })
	workload.Spec.MaximumExecutionTimeSeconds, _ = parsePositive(job.Labels[maxExecTimeLabel])
	for i := range set.Spec.ReplicatedJobs {
		if role := &set.Spec.ReplicatedJobs[i]; hostRole(p, p.Role(role.Name)) == nil {
			workload.Spec.PodSets = append(workload.Spec.PodSets, newPodSet(p, role))
		}
	}
	workload.Annotations[workloadDigestAnnotation] = plan.Digest([]any{workload.Spec, workload.Annotations})
	workload.Annotations[jobDigestAnnotation] = plan.Digest([]any{job.Generation, job.Labels, job.Annotations})
	if job.UsesMultiKueue() {
		prepareForDispatch(workload, job)
	}
	return workload
}

// metadataFor returns what ties a base Workload to its job.
func metadataFor(job *api.TrainJob) metav1.ObjectMeta {
	return metav1.ObjectMeta{
		Name: BaseName(job), Namespace: job.Namespace,
		Labels:          map[string]string{api.JobNameLabel: job.Name, api.JobUIDLabel: string(job.UID), jobUIDLabel: string(job.UID)},
		OwnerReferences: ownedBy(job, api.GroupVersion.WithKind(api.TrainJobKind)),
		// The finalizer keeps the quota reserved until the pods are gone, even if the job is deleted first.
		Finalizers: []string{kueue.ResourceInUseFinalizerName},
	}
}

// ownedBy returns a reference that doesn't hold up its owner's deletion in the foreground. A Workload waits for its finalizer, and
// another may then take its name. A garbage collector whose watch is down at that moment waits for the first one for ever.
func ownedBy(owner metav1.Object, kind schema.GroupVersionKind) []metav1.OwnerReference {
	reference := metav1.NewControllerRef(owner, kind)
	reference.BlockOwnerDeletion = nil
	return []metav1.OwnerReference{*reference}
}

func newPodSet(p *plan.Plan, role *jobset.ReplicatedJob) kueue.PodSet {
	template := role.Template.Spec.Template.DeepCopy()
	pod := &template.Spec
	// A cluster autoscaler that is shown this template would take gated pods for ones that need no node.
	pod.SchedulingGates = slices.DeleteFunc(pod.SchedulingGates, func(g corev1.PodSchedulingGate) bool { return g.Name == plan.Gate })
	delete(template.Labels, api.AttemptLabel)
	// An edit of the job's labels must not cost it its place in the queue.
	template.Labels = lo.OmitByKeys(template.Labels, lo.Keys(p.PassedOnLabels()))
	topology, _ := topologyRequest(template.Annotations, role.Replicas)
	requirements := plan.Digest([]any{plan.PodRequests(pod), pod.NodeSelector, pod.Affinity, pod.Tolerations, pod.ResourceClaims, pod.RuntimeClassName, topology})
	plan.MergeMap(&template.Annotations, map[string]string{requirementsAnnotation: requirements})
	return kueue.PodSet{
		Name:            kueue.PodSetReference(role.Name),
		Count:           role.Replicas * *role.Template.Spec.Parallelism,
		Template:        *template,
		TopologyRequest: topology,
	}
}

// topologyRequest translates a pod template's topology annotations. The index labels let Kueue place
// neighbouring ranks close together.
func topologyRequest(annotations map[string]string, jobs int32) (*kueue.PodSetTopologyRequest, error) {
	value := func(key string) *string {
		if text, set := annotations[key]; set {
			return &text
		}
		return nil
	}
	request := &kueue.PodSetTopologyRequest{
		Required:           value(kueue.PodSetRequiredTopologyAnnotation),
		Preferred:          value(kueue.PodSetPreferredTopologyAnnotation),
		PodSetGroupName:    value(kueue.PodSetGroupName),
		PodIndexLabel:      new(batchv1.JobCompletionIndexAnnotation),
		SubGroupIndexLabel: new(jobset.JobIndexKey),
		SubGroupCount:      &jobs,
	}
	if text := value(kueue.PodSetUnconstrainedTopologyAnnotation); text != nil {
		unconstrained, err := strconv.ParseBool(*text)
		if err != nil {
			return nil, fmt.Errorf("%s is %q; make it true or false", kueue.PodSetUnconstrainedTopologyAnnotation, *text)
		}
		request.Unconstrained = &unconstrained
	}
	hasLevel := request.Required != nil || request.Preferred != nil
	if request.Required != nil && request.Preferred != nil || hasLevel && request.Unconstrained != nil {
		return nil, fmt.Errorf("set only one of %s, %s and %s",
			kueue.PodSetRequiredTopologyAnnotation, kueue.PodSetPreferredTopologyAnnotation, kueue.PodSetUnconstrainedTopologyAnnotation)
	}

	if text := value(kueue.PodSetSliceRequiredTopologyConstraintsAnnotation); text != nil {
		if err := json.Unmarshal([]byte(*text), &request.PodsetSliceRequiredTopologyConstraints); err != nil {
			return nil, fmt.Errorf("%s must be a JSON list of topology and size: %w", kueue.PodSetSliceRequiredTopologyConstraintsAnnotation, err)
		}
	} else if level := value(kueue.PodSetSliceRequiredTopologyAnnotation); level != nil {
		size, err := parsePositive(annotations[kueue.PodSetSliceSizeAnnotation])
		if err != nil {
			return nil, fmt.Errorf("%s %w", kueue.PodSetSliceSizeAnnotation, err)
		}
		request.PodSetSliceRequiredTopology, request.PodSetSliceSize = level, size
	}
	return request, nil
}

func parsePositive(text string) (*int32, error) {
	number, err := strconv.ParseInt(text, 10, 32)
	if err != nil || number < 1 {
		return nil, fmt.Errorf("is %q; make it a whole number above 0", text)
	}
	return new(int32(number)), nil
}

// hostRole returns the training role on whose quota an initializer runs, or nil if the role needs a pod set of
// its own. Kueue adds pod sets up, although initializers and training never run together.
func hostRole(p *plan.Plan, role *plan.Role) *plan.Role {
	if role.Training() {
		return nil
	}
	needed := corev1.ResourceList{}
	for _, initializer := range p.Roles {
		if !initializer.Training() {
			plan.AddRequests(needed, &initializer.Pod().Spec, int64(initializer.Pods))
		}
	}
	// The trainer comes first: an added initializer has its node selector, which another role's flavor may contradict.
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

// Covers reports whether the quota of the Workload that exists is right for the one that is wanted.
func Covers(have, want *kueue.Workload) bool {
	return have.Spec.QueueName == want.Spec.QueueName && !slices.ContainsFunc(want.Spec.PodSets, func(wanted kueue.PodSet) bool {
		existing := findPodSet(have, wanted.Name)
		return existing == nil || existing.Count != wanted.Count || reclaimableCount(have, wanted.Name) > 0 ||
			existing.Template.Annotations[requirementsAnnotation] != wanted.Template.Annotations[requirementsAnnotation]
	})
}

func findPodSet(workload *kueue.Workload, name kueue.PodSetReference) *kueue.PodSet {
	if i := slices.IndexFunc(workload.Spec.PodSets, func(s kueue.PodSet) bool { return s.Name == name }); i >= 0 {
		return &workload.Spec.PodSets[i]
	}
	return nil
}

func reclaimableCount(workload *kueue.Workload, name kueue.PodSetReference) int32 {
	reclaimable, _ := lo.Find(workload.Status.ReclaimablePods, func(r kueue.ReclaimablePod) bool { return r.Name == name })
	return reclaimable.Count
}
