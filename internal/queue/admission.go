package queue

import (
	"maps"
	"slices"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/utils/ptr"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"github.com/trainyard-dev/trainyard/pkg/plan"
)

// Flavors holds ResourceFlavors by name.
type Flavors map[kueue.ResourceFlavorReference]*kueue.ResourceFlavorSpec

// Admission returns what an admitted Workload adds to each role's pods.
func Admission(p *plan.Plan, workload *kueue.Workload, flavors Flavors) map[string]plan.Admission {
	admissions := map[string]plan.Admission{}
	for _, assignment := range workload.Status.Admission.PodSetAssignments {
		admissions[string(assignment.Name)] = podSetAdmission(workload, assignment, flavors)
	}
	for _, role := range p.Roles {
		if _, hasPodSet := admissions[role.Name]; !hasPodSet && hostRole(p, role) != nil {
			host := admissions[hostRole(p, role).Name]
			admissions[role.Name] = plan.Admission{NodeSelector: host.NodeSelector, Tolerations: host.Tolerations}
		}
	}
	return admissions
}

func podSetAdmission(workload *kueue.Workload, assignment kueue.PodSetAssignment, flavors Flavors) plan.Admission {
	admission := flavorPlacement(assignment, flavors)
	admission.Labels = map[string]string{
		localQueueLabel: string(workload.Spec.QueueName), clusterQueueLabel: string(workload.Status.Admission.ClusterQueue),
	}
	maps.DeleteFunc(admission.Labels, func(_, queueName string) bool { return len(validation.IsValidLabelValue(queueName)) > 0 })
	admission.Labels[podSetLabel] = string(assignment.Name)
	admission.Annotations = map[string]string{kueue.WorkloadAnnotation: workload.Name}
	if assignment.TopologyAssignment != nil {
		admission.SchedulingGates = []corev1.PodSchedulingGate{{Name: kueue.TopologySchedulingGate}}
		// Kueue removes its scheduling gate only from pods that have one of its topology annotations.
		request := ptr.Deref(findPodSet(workload, assignment.Name).TopologyRequest, kueue.PodSetTopologyRequest{})
		if request.Required == nil && request.Preferred == nil && request.Unconstrained == nil {
			admission.Annotations[kueue.PodSetUnconstrainedTopologyAnnotation] = "true"
		}
	}
	for _, check := range workload.Status.AdmissionChecks {
		for _, update := range check.PodSetUpdates {
			if update.Name == assignment.Name {
				maps.Copy(admission.Labels, update.Labels)
				maps.Copy(admission.Annotations, update.Annotations)
				plan.MergeMap(&admission.NodeSelector, update.NodeSelector)
				admission.Tolerations = append(admission.Tolerations, update.Tolerations...)
			}
		}
	}
	return admission
}

// flavorPlacement returns the node selector and tolerations of an assignment's flavors.
func flavorPlacement(assignment kueue.PodSetAssignment, flavors Flavors) (admission plan.Admission) {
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
	return slices.Compact(slices.Sorted(maps.Values(assignment.Flavors)))
}

// MissingFlavor returns a flavor that was assigned to an admitted Workload and is not among the flavors, if any.
func MissingFlavor(workload *kueue.Workload, flavors Flavors) (kueue.ResourceFlavorReference, bool) {
	var assigned []kueue.ResourceFlavorReference
	for _, assignment := range workload.Status.Admission.PodSetAssignments {
		assigned = append(assigned, flavorNames(assignment)...)
	}
	return lo.Find(assigned, func(name kueue.ResourceFlavorReference) bool { return flavors[name] == nil })
}
