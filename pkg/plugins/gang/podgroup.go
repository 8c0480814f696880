package gang

import (
	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/utils/ptr"
	jobset "sigs.k8s.io/jobset/api/jobset/v1alpha2"

	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
	"github.com/trainyard-dev/trainyard/pkg/framework"
	"github.com/trainyard-dev/trainyard/pkg/plan"
)

// The kinds of PodGroup. The objects are unstructured, so that neither project's module is linked in.
var (
	CoschedulingKind = schema.GroupVersionKind{Group: "scheduling.x-k8s.io", Version: "v1alpha1", Kind: "PodGroup"}
	volcanoKind      = schema.GroupVersionKind{Group: "scheduling.volcano.sh", Version: "v1beta1", Kind: "PodGroup"}
)

const (
	coschedulingGroupLabel = "scheduling.x-k8s.io/pod-group"
	defaultScheduleTimeout = 60

	volcanoGroupAnnotation = "scheduling.k8s.io/group-name"
	volcanoTaskAnnotation  = "volcano.sh/task-spec"
	volcanoQueueAnnotation = "scheduling.volcano.sh/queue-name"
)

func buildCoscheduling(b *framework.Builder) {
	timeout := ptr.Deref(policyOf(b.Plan).Coscheduling.ScheduleTimeoutSeconds, defaultScheduleTimeout)
	for _, g := range gangs(b, jobset.DependencyReady, jobset.DependencyComplete) {
		spec := map[string]any{"minMember": g.size(b), "scheduleTimeoutSeconds": int64(timeout)}
		if requests := g.requests(b); len(requests) > 0 {
			spec["minResources"] = lo.MapEntries(requests, func(name corev1.ResourceName, quantity resource.Quantity) (string, any) {
				return string(name), quantity.String()
			})
		}
		addPodGroup(b, CoschedulingKind, g.name(b), spec)
		for _, role := range g.roles {
			plan.MergeMap(&b.Pod(role).Labels, map[string]string{coschedulingGroupLabel: g.name(b)})
		}
	}
}

func checkVolcano(p *plan.Plan) {
	if queue, set := p.Metadata.Annotations[volcanoQueueAnnotation]; set && len(validation.IsDNS1123Subdomain(queue)) > 0 {
		p.Refuse(p.AnnotationPath(volcanoQueueAnnotation), "%q is not the name of a Volcano queue; use lower-case letters, digits, '-' and '.'", queue)
	}
}

// buildVolcano sets no minResources. Volcano would keep them from other jobs from the moment that the PodGroup exists, so
// through a whole download, and would let no gang preempt until they were free. It holds the pods to their queue's share anyway.
func buildVolcano(b *framework.Builder) {
	for _, g := range gangs(b, jobset.DependencyReady, jobset.DependencyComplete) {
		spec := map[string]any{"minMember": g.size(b)}
		if queue := b.Plan.Metadata.Annotations[volcanoQueueAnnotation]; queue != "" {
			spec["queue"] = queue
		}
		if topology := policyOf(b.Plan).Volcano.NetworkTopology; topology != nil {
			spec["networkTopology"] = networkTopology(topology)
		}
		// A minimum for each role keeps an elastic role's spare pods from standing in for another's.
		tasks := map[string]any{}
		for _, role := range g.roles {
			pod := b.Pod(role)
			tasks[role.Name] = needed(b, role)
			plan.MergeMap(&pod.Annotations, map[string]string{volcanoGroupAnnotation: g.name(b), volcanoTaskAnnotation: role.Name})
			if class := pod.Spec.PriorityClassName; class != "" {
				spec["priorityClassName"] = class
			}
		}
		spec["minTaskMember"] = tasks
		addPodGroup(b, volcanoKind, g.name(b), spec)
	}
}

func networkTopology(topology *api.NetworkTopology) map[string]any {
	fields := map[string]any{"mode": ptr.Deref(topology.Mode, "hard")}
	if topology.HighestTierName != nil {
		fields["highestTierName"] = *topology.HighestTierName
	} else {
		fields["highestTierAllowed"] = int64(ptr.Deref(topology.HighestTierAllowed, 1))
	}
	return fields
}

func addPodGroup(b *framework.Builder, kind schema.GroupVersionKind, name string, spec map[string]any) {
	group := &unstructured.Unstructured{Object: map[string]any{"spec": spec}}
	group.SetGroupVersionKind(kind)
	group.SetName(name)
	b.AddCompanion(framework.Companion{Object: group, Lifetime: framework.OfAttempt})
}
