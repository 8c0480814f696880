package queue

import (
	"cmp"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/utils/ptr"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"
)

// flavorResource is what Kueue keeps a quota for: one resource of one flavor.
type flavorResource struct {
	flavor   kueue.ResourceFlavorReference
	resource corev1.ResourceName
}

// Cohorts holds the cluster's ClusterQueues and Cohorts. A cohort that is only named has no Cohort object.
type Cohorts struct {
	ClusterQueues []kueue.ClusterQueue
	Cohorts       []kueue.Cohort
}

// Lenders describes the other ClusterQueues whose quota a job's surplus could take, and which could not
// preempt it. Kueue goes by the policies of the queue that wants quota back, never by the borrower's.
type Lenders struct {
	// Why names one of them, and the setting that it lacks. It is empty if there are none.
	Why string
	// waiting is set if one of them has pending Workloads.
	waiting bool
	// resources are the ones that they would lose.
	resources []flavorResource
}

// LendersThatCannotReclaim looks through the tree of cohorts that the job's ClusterQueue belongs to.
func (s *State) LendersThatCannotReclaim(all Cohorts) Lenders {
	var lenders Lenders
	_, assignment := s.sized(s.Base)
	for name, flavor := range assignment.Flavors {
		key := flavorResource{flavor, name}
		own := all.pathToRoot(s.ClusterQueue, key)
		for i := range all.ClusterQueues {
			other := &all.ClusterQueues[i]
			if other.Name == s.ClusterQueue.Name || quotaOf(other.Spec.ResourceGroups, key) == nil {
				continue
			}
			setting := missingSetting(other, all.pathToRoot(other, key), own)
			if setting == "" {
				continue
			}
			// The choice must not depend on the order of a map or a cache, or the status would keep changing.
			why := fmt.Sprintf("ClusterQueue %s could not take a loan back; set its preemption.%s to LowerPriority", other.Name, setting)
			lenders.Why = min(cmp.Or(lenders.Why, why), why)
			lenders.waiting = lenders.waiting || other.Status.PendingWorkloads > 0
			if !slices.Contains(lenders.resources, key) {
				lenders.resources = append(lenders.resources, key)
			}
		}
	}
	return lenders
}

// treeNode is a ClusterQueue or a cohort, with its own quota for one flavorResource.
type treeNode struct {
	// cohort is empty for a ClusterQueue.
	cohort kueue.CohortReference
	quota  kueue.ResourceQuota
}

func (n treeNode) hasQuota() bool     { return !n.quota.NominalQuota.IsZero() }
func (n treeNode) cannotBorrow() bool { return isZero(n.quota.BorrowingLimit) }

func isZero(limit *resource.Quantity) bool { return limit != nil && limit.IsZero() }

// pathToRoot returns a ClusterQueue and the cohorts above it. It ends where parents form a cycle.
func (c Cohorts) pathToRoot(queue *kueue.ClusterQueue, key flavorResource) []treeNode {
	path := []treeNode{{quota: ptr.Deref(quotaOf(queue.Spec.ResourceGroups, key), kueue.ResourceQuota{})}}
	for name := queue.Spec.CohortName; name != "" && indexOfCohort(path, name) < 0; {
		var spec kueue.CohortSpec
		if i := slices.IndexFunc(c.Cohorts, func(cohort kueue.Cohort) bool { return cohort.Name == string(name) }); i >= 0 {
			spec = c.Cohorts[i].Spec
		}
		path = append(path, treeNode{name, ptr.Deref(quotaOf(spec.ResourceGroups, key), kueue.ResourceQuota{})})
		name = spec.ParentName
	}
	return path
}

func indexOfCohort(path []treeNode, name kueue.CohortReference) int {
	return slices.IndexFunc(path, func(node treeNode) bool { return name != "" && node.cohort == name })
}

// missingSetting returns the preemption setting that another ClusterQueue needs in order to take quota back
// from the borrower, if it has a claim to any that the borrower can reach.
func missingSetting(other *kueue.ClusterQueue, otherPath, borrowerPath []treeNode) string {
	common := slices.IndexFunc(otherPath, func(node treeNode) bool { return indexOfCohort(borrowerPath, node.cohort) >= 0 })
	if common < 0 || slices.ContainsFunc(borrowerPath[:indexOfCohort(borrowerPath, otherPath[common].cohort)], treeNode.cannotBorrow) {
		return ""
	}
	// Below the common cohort, quota is the other queue's or its own branch's, and a lending limit can keep it there.
	lends := false
	for _, node := range otherPath[:common] {
		lends = (lends || node.hasQuota()) && !isZero(node.quota.LendingLimit)
	}
	// From there up, a cohort's own quota is shared. Whoever uses it is borrowing, and may preempt only where
	// that is allowed while borrowing. Kueue reports a fair share only when fair sharing is on, which allows it.
	shares := slices.ContainsFunc(otherPath[common:], treeNode.hasQuota) && !slices.ContainsFunc(otherPath[:common], treeNode.cannotBorrow)
	preemption := ptr.Deref(other.Spec.Preemption, kueue.ClusterQueuePreemption{})
	preemptsWhileBorrowing := other.Status.FairSharing != nil ||
		ptr.Deref(preemption.BorrowWithinCohort, kueue.BorrowWithinCohort{}).Policy == kueue.BorrowWithinCohortPolicyLowerPriority
	switch {
	case (lends || shares) && never(preemption.ReclaimWithinCohort):
		return "reclaimWithinCohort"
	case shares && !preemptsWhileBorrowing:
		return "borrowWithinCohort.policy"
	}
	return ""
}

func never(policy kueue.PreemptionPolicy) bool {
	return policy == "" || policy == kueue.PreemptionPolicyNever
}

func quotaOf(groups []kueue.ResourceGroup, key flavorResource) *kueue.ResourceQuota {
	for _, group := range groups {
		for _, flavor := range group.Flavors {
			i := slices.IndexFunc(flavor.Resources, func(quota kueue.ResourceQuota) bool { return quota.Name == key.resource })
			if flavor.Name == key.flavor && i >= 0 {
				return &flavor.Resources[i]
			}
		}
	}
	return nil
}
