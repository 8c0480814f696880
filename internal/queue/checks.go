package queue

import (
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/labels"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"github.com/trainyard-dev/trainyard/pkg/plan"
)

// whyChecksForbidLoans names an admission check that new surplus could be put through, if there is one. A check
// such as a ProvisioningRequest buys machines for a Workload's own pods, and says how to send them there. But the
// pods of every step come from one template, which has only what the base was told.
func (s *State) whyChecksForbidLoans() string {
	if s.ClusterQueue == nil || s.ClusterQueue.Spec.AdmissionChecksStrategy == nil {
		return ""
	}
	flavors := s.flavorsOpenToSurplus()
	for _, check := range s.ClusterQueue.Spec.AdmissionChecksStrategy.AdmissionChecks {
		for _, flavor := range flavors {
			if len(check.OnFlavors) == 0 || slices.Contains(check.OnFlavors, flavor) {
				return fmt.Sprintf("ClusterQueue %s has the admission check %s on flavor %s, and added nodes can't follow what a check decides; "+
					"raise minNodes, or use a queue with no checks", s.ClusterQueue.Name, check.Name, flavor)
			}
		}
	}
	return ""
}

// flavorsOpenToSurplus returns the base's flavors, and the alternatives to them that pinToFlavors can't rule
// out because they have no node label that the base's pods lack.
func (s *State) flavorsOpenToSurplus() []kueue.ResourceFlavorReference {
	set, assignment := s.sized(s.Base)
	if set == nil {
		return nil
	}
	var selector map[string]string
	plan.MergeMap(&selector, set.Template.Spec.NodeSelector)
	plan.MergeMap(&selector, placement(assignment, s.Flavors).NodeSelector)
	own := flavorNames(assignment)
	open := slices.Clone(own)
	for _, group := range s.ClusterQueue.Spec.ResourceGroups {
		if !slices.ContainsFunc(group.Flavors, func(quota kueue.FlavorQuotas) bool { return slices.Contains(own, quota.Name) }) {
			continue
		}
		for _, quota := range group.Flavors {
			if flavor := s.Flavors[quota.Name]; flavor != nil && labels.SelectorFromSet(flavor.NodeLabels).Matches(labels.Set(selector)) {
				open = append(open, quota.Name)
			}
		}
	}
	return open
}
