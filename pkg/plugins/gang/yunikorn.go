package gang

import (
	"cmp"
	"encoding/json"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/utils/ptr"
	jobset "sigs.k8s.io/jobset/api/jobset/v1alpha2"

	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
	"github.com/trainyard-dev/trainyard/pkg/framework"
	"github.com/trainyard-dev/trainyard/pkg/plan"
)

const (
	applicationLabel     = "yunikorn.apache.org/app-id"
	yuniKornQueueLabel   = "yunikorn.apache.org/queue"
	taskGroupAnnotation  = "yunikorn.apache.org/task-group-name"
	taskGroupsAnnotation = "yunikorn.apache.org/task-groups"
	parametersAnnotation = "yunikorn.apache.org/schedulingPolicyParameters"
)

// taskGroup describes the placeholder pods with which YuniKorn holds room for one role.
type taskGroup struct {
	Name      string `json:"name"`
	MinMember int64  `json:"minMember"`
	// MinResource must be there even if it is empty.
	MinResource               corev1.ResourceList               `json:"minResource"`
	Labels                    map[string]string                 `json:"labels,omitempty"`
	NodeSelector              map[string]string                 `json:"nodeSelector,omitempty"`
	Tolerations               []corev1.Toleration               `json:"tolerations,omitempty"`
	Affinity                  *corev1.Affinity                  `json:"affinity,omitempty"`
	TopologySpreadConstraints []corev1.TopologySpreadConstraint `json:"topologySpreadConstraints,omitempty"`
}

func checkYuniKorn(p *plan.Plan) {
	if queue := ptr.Deref(policyOf(p).YuniKorn.Queue, ""); len(validation.IsValidLabelValue(queue)) > 0 {
		p.Refuse(p.RuntimePath("podGroupPolicy", "yunikorn", "queue"), "%q can't be put in a label; give a path such as root.research", queue)
	}
}

// buildYuniKorn describes the whole gang on each of its pods, since YuniKorn reads whichever comes first.
// Placeholders hold room for pods that don't exist yet, so a role that waits for another to be ready stays in its gang.
func buildYuniKorn(b *framework.Builder) {
	for _, g := range gangs(b, jobset.DependencyComplete) {
		labels := map[string]string{applicationLabel: applicationID(b, g)}
		if queue := cmp.Or(b.Plan.Metadata.Labels[yuniKornQueueLabel], ptr.Deref(policyOf(b.Plan).YuniKorn.Queue, "")); queue != "" {
			labels[yuniKornQueueLabel] = queue
		}
		annotations := map[string]string{taskGroupsAnnotation: taskGroups(b, g), parametersAnnotation: parameters(b.Plan)}
		for _, role := range g.roles {
			annotations[taskGroupAnnotation] = role.Name
			plan.MergeMap(&b.Pod(role).Labels, labels)
			plan.MergeMap(&b.Pod(role).Annotations, annotations)
		}
	}
}

// applicationID is unique in the cluster, and new for each attempt: YuniKorn forms an application's gang only once.
func applicationID(b *framework.Builder, g gang) string {
	job := b.Plan.Job
	suffix := fmt.Sprintf("-%d-%s", b.Attempt.Number, plan.Digest([]any{job.Namespace, g.name(b), job.UID})[:10])
	return job.Name[:min(len(job.Name), validation.DNS1123LabelMaxLength-len(suffix))] + suffix
}

func taskGroups(b *framework.Builder, g gang) string {
	groups := make([]taskGroup, len(g.roles))
	for i, role := range g.roles {
		pod := &b.Pod(role).Spec
		groups[i] = taskGroup{
			Name: role.Name, MinMember: needed(b, role), MinResource: plan.PodRequests(pod),
			// These lack Trainyard's own labels, so a placeholder never passes for one of the job's pods.
			Labels:   role.Pod().Labels,
			Affinity: placeholderAffinity(b, g, pod.Affinity), TopologySpreadConstraints: pod.TopologySpreadConstraints,
		}
		groups[i].NodeSelector, groups[i].Tolerations = b.Placement(role)
	}
	// API types always encode.
	text, _ := json.Marshal(groups)
	return string(text)
}

// placeholderAffinity has placeholders follow each other where the pods must, as those that share a disk do. The pods find
// each other by the job's name, which no placeholder has. YuniKorn gives both the application's label.
func placeholderAffinity(b *framework.Builder, g gang, ofPod *corev1.Affinity) *corev1.Affinity {
	affinity := ofPod.DeepCopy()
	if affinity == nil || affinity.PodAffinity == nil {
		return affinity
	}
	for _, term := range affinity.PodAffinity.RequiredDuringSchedulingIgnoredDuringExecution {
		if selector := term.LabelSelector; selector != nil && selector.MatchLabels[api.JobNameLabel] == b.Plan.Job.Name {
			delete(selector.MatchLabels, api.JobNameLabel)
			selector.MatchLabels[applicationLabel] = applicationID(b, g)
		}
	}
	return affinity
}

func parameters(p *plan.Plan) string {
	policy := policyOf(p).YuniKorn
	// YuniKorn's own default, Soft, places the pods one by one once the placeholders have timed out.
	text := "gangSchedulingStyle=" + ptr.Deref(policy.GangSchedulingStyle, "Hard")
	if timeout := policy.PlaceholderTimeoutSeconds; timeout != nil {
		return fmt.Sprintf("placeholderTimeoutInSeconds=%d %s", *timeout, text)
	}
	return text
}
