package queue

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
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

// Lenders describes the other ClusterQueues whose quota a job's surplus could borrow, and which could not preempt
// that surplus. Kueue applies the policies of the ClusterQueue that wants quota back, never the borrower's.
type Lenders struct {
	// Why names one of the lenders, and the setting that it lacks. It is empty if there are none.
	Why                  string
	havePendingWorkloads bool
	// resources are the ones that the lenders would lose.
	resources sets.Set[flavorResource]
}

// LendersThatCannotReclaim searches the tree of cohorts that the job's ClusterQueue belongs to.
func (s *State) LendersThatCannotReclaim(all Cohorts) Lenders {
	lenders := Lenders{resources: sets.New[flavorResource]()}
	_, assignment := s.sizedPodSet(s.Base)
	for name, flavor := range assignment.Flavors {
		key := flavorResource{flavor, name}
		borrowerPath := all.pathToRoot(s.ClusterQueue, key)
		for i := range all.ClusterQueues {
			other := &all.ClusterQueues[i]
			if _, found := findQuota(other.Spec.ResourceGroups, key); !found || other.Name == s.ClusterQueue.Name {
				continue
			}
			if setting := missingSetting(other, all.pathToRoot(other, key), borrowerPath); setting != "" {
				// The choice must not depend on the order of a map or a cache, or the job's status would keep changing.
				why := cannotPreemptMessage(other, setting)
				lenders.Why = min(cmp.Or(lenders.Why, why), why)
				lenders.havePendingWorkloads = lenders.havePendingWorkloads || other.Status.PendingWorkloads > 0
				lenders.resources.Insert(key)
			}
		}
	}
	return lenders
}

func cannotPreemptMessage(queue *kueue.ClusterQueue, setting string) string {
	return fmt.Sprintf("ClusterQueue %s could not take a loan back; set its preemption.%s to LowerPriority", queue.Name, setting)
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
	quota, _ := findQuota(queue.Spec.ResourceGroups, key)
	path := []treeNode{{quota: quota}}
	for name := queue.Spec.CohortName; name != "" && indexOfCohort(path, name) < 0; {
		cohort, _ := lo.Find(c.Cohorts, func(cohort kueue.Cohort) bool { return cohort.Name == string(name) })
		quota, _ = findQuota(cohort.Spec.ResourceGroups, key)
		path = append(path, treeNode{name, quota})
		name = cohort.Spec.ParentName
	}
	return path
}

func indexOfCohort(path []treeNode, name kueue.CohortReference) int {
	return slices.IndexFunc(path, func(node treeNode) bool { return name != "" && node.cohort == name })
}

// missingSetting returns the preemption setting that another ClusterQueue needs in order to take quota back from the
// borrower. It returns "" if the other has that setting, or has no claim to any quota that the borrower can reach.
func missingSetting(other *kueue.ClusterQueue, otherPath, borrowerPath []treeNode) string {
	common := slices.IndexFunc(otherPath, func(node treeNode) bool { return indexOfCohort(borrowerPath, node.cohort) >= 0 })
	if common < 0 || slices.ContainsFunc(borrowerPath[:indexOfCohort(borrowerPath, otherPath[common].cohort)], treeNode.cannotBorrow) {
		return ""
	}
	// Below the common cohort, quota belongs to the other queue or its branch. A lending limit of 0 keeps it there.
	lends := false
	for _, node := range otherPath[:common] {
		lends = (lends || node.hasQuota()) && !isZero(node.quota.LendingLimit)
	}
	// From there up, a cohort's own quota is shared. A queue that uses it is borrowing, and can preempt only with
	// borrowWithinCohort or fair sharing. Kueue reports a fair share only when fair sharing is on.
	shares := slices.ContainsFunc(otherPath[common:], treeNode.hasQuota) && !slices.ContainsFunc(otherPath[:common], treeNode.cannotBorrow)
	preemption := ptr.Deref(other.Spec.Preemption, kueue.ClusterQueuePreemption{})
	preemptsWhileBorrowing := other.Status.FairSharing != nil ||
		ptr.Deref(preemption.BorrowWithinCohort, kueue.BorrowWithinCohort{}).Policy == kueue.BorrowWithinCohortPolicyLowerPriority
	switch {
	case (lends || shares) && neverPreempts(preemption.ReclaimWithinCohort):
		return "reclaimWithinCohort"
	case shares && !preemptsWhileBorrowing:
		return "borrowWithinCohort.policy"
	}
	return ""
}

func neverPreempts(policy kueue.PreemptionPolicy) bool {
	return policy == "" || policy == kueue.PreemptionPolicyNever
}

func findQuota(groups []kueue.ResourceGroup, key flavorResource) (quota kueue.ResourceQuota, found bool) {
	for _, group := range groups {
		for _, flavor := range group.Flavors {
			i := slices.IndexFunc(flavor.Resources, func(quota kueue.ResourceQuota) bool { return quota.Name == key.resource })
			if flavor.Name == key.flavor && i >= 0 {
				return flavor.Resources[i], true
			}
		}
	}
	return quota, false
}

// nominalOnlyAnnotation marks surplus that was created under a nominalLimit, and is given up as soon as it no
// longer fits. Surplus from before the limit stays until one of the Lenders has pending Workloads, or
// until marked surplus is admitted in the same ClusterQueue.
const nominalOnlyAnnotation = "trainyard.dev/nominal-quota-only"

func isNominalOnly(surplus *kueue.Workload) bool {
	return surplus.Annotations[nominalOnlyAnnotation] != ""
}

// MayBorrowFromCohort reports whether Kueue may admit one of these new Workloads as surplus on another ClusterQueue's quota.
func (s *State) MayBorrowFromCohort(created []*kueue.Workload) bool {
	return slices.ContainsFunc(created, IsSurplus) && s.ClusterQueue.Spec.CohortName != "" && s.nominal == nil
}

// nominalLimit keeps a job's surplus within its ClusterQueue's nominal quota.
type nominalLimit struct {
	why string
	// excess holds the job's surplus Workloads that don't fit.
	excess sets.Set[types.UID]
	// stepsThatFit is how many more steps fit, up to maxPendingSteps.
	stepsThatFit int32
}

// LimitToNominalQuota keeps the job's surplus from borrowing from the lenders. It takes every Workload that has
// quota in the job's ClusterQueue, whoever wrote it, and must be called before Read, Grant and Changes.
//
// A Workload can't tell Kueue not to borrow from the cohort, so each job works out for itself which surplus fits
// in the nominal quota. All jobs rank the same Workloads in the same order, and so agree on which must go.
func (s *State) LimitToNominalQuota(lenders Lenders, workloads []kueue.Workload) {
	s.nominal = &nominalLimit{
		why:    fmt.Sprintf("it uses only the nominal quota of ClusterQueue %s, because %s", s.ClusterQueue.Name, lenders.Why),
		excess: sets.New[types.UID](),
	}
	free, ranked := s.quotaForSurplus(lenders, workloads)
	contested := lenders.havePendingWorkloads || slices.ContainsFunc(ranked, isNominalOnly)
	var ofOtherJobs []*kueue.Workload
	for _, workload := range ranked {
		used, own := quotaUsedBy(workload), slices.Contains(s.Surplus, workload)
		switch {
		case free.covers(used):
			free.add(used, -1)
			if !own {
				ofOtherJobs = append(ofOtherJobs, workload)
			}
		case own && contested:
			s.nominal.excess.Insert(workload.UID)
		}
	}
	s.nominal.stepsThatFit = s.countStepsThatFit(free, ofOtherJobs)
}

// LimitToBase takes the place of LimitToNominalQuota where the controller can't read every namespace's Workloads. Those
// that it can't see may have used up the nominal quota, so the job gets no surplus.
func (s *State) LimitToBase(lenders Lenders) {
	s.nominal = &nominalLimit{
		why: fmt.Sprintf("Trainyard watches only some namespaces, so it can't tell how much of the nominal quota of ClusterQueue %s is free, and %s",
			s.ClusterQueue.Name, lenders.Why),
		excess: sets.New[types.UID](),
	}
	for _, workload := range s.Surplus {
		s.nominal.excess.Insert(workload.UID)
	}
}

// quotaForSurplus returns the ClusterQueue's admitted surplus Workloads, by rank, and how much of the nominal
// quota all other Workloads leave for them.
func (s *State) quotaForSurplus(lenders Lenders, workloads []kueue.Workload) (free quantities, ranked []*kueue.Workload) {
	free = quantities{}
	for key := range lenders.resources {
		quota, _ := findQuota(s.ClusterQueue.Spec.ResourceGroups, key)
		free[key] = quota.NominalQuota.AsApproximateFloat64()
	}
	// The job's own Workloads come from another cache, which the rest of this reconcile relies on.
	all := append([]*kueue.Workload{s.Base}, s.Surplus...)
	for i := range workloads {
		if workloads[i].Labels[jobUIDLabel] != string(s.Plan.Job.UID) {
			all = append(all, &workloads[i])
		}
	}
	for _, workload := range all {
		switch {
		case workload.Status.Admission == nil || isTrue(workload, kueue.WorkloadFinished):
		case IsSurplus(workload) && !Admitted(workload):
			// It is about to be deleted, or to be admitted.
		case IsSurplus(workload):
			ranked = append(ranked, workload)
		default:
			free.add(quotaUsedBy(workload), -1)
		}
	}
	slices.SortFunc(ranked, byRank)
	return free, ranked
}

// countStepsThatFit counts the job's next steps that fit in the free quota, or in that of other jobs' surplus which
// they outrank. That keeps elastic jobs at near-equal fulfilment, as Kueue's preemption does without the limit.
func (s *State) countStepsThatFit(free quantities, ofOtherJobs []*kueue.Workload) (steps int32) {
	set, assignment := s.sizedPodSet(s.Base)
	needed := quantities{}
	needed.addPods(assignment, s.Plan.Elastic.Step, set.Count)
	for _, number := range freeStepNumbers(s.usableSurplus()) {
		next, available := s.newSurplus(number), maps.Clone(free)
		for _, other := range ofOtherJobs {
			if byRank(next, other) < 0 {
				available.add(quotaUsedBy(other), 1)
			}
		}
		if !available.covers(needed) {
			break
		}
		free.add(needed, -1)
		steps++
	}
	return steps
}

// byRank orders surplus Workloads by falling priority, and then by name.
func byRank(a, b *kueue.Workload) int {
	return cmp.Or(cmp.Compare(ptr.Deref(b.Spec.Priority, 0), ptr.Deref(a.Spec.Priority, 0)), cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name))
}

// quantities are amounts of quota. Floats hold petabytes of memory and thousandths of a CPU alike.
type quantities map[flavorResource]float64

// add changes only the entries that q has. A sign of -1 subtracts.
func (q quantities) add(other quantities, sign float64) {
	for key := range q {
		q[key] += sign * other[key]
	}
}

// addPods adds the quota of so many pods, given an assignment that Kueue made for assignedPods.
func (q quantities) addPods(assignment kueue.PodSetAssignment, pods, assignedPods int32) {
	for name, quantity := range assignment.ResourceUsage {
		q[flavorResource{assignment.Flavors[name], name}] += quantity.AsApproximateFloat64() * float64(pods) / float64(max(assignedPods, 1))
	}
}

func (q quantities) covers(needed quantities) bool {
	// Sums of fractions such as 100m are not exact.
	const tolerance = 1e-9
	for key, amount := range q {
		if needed[key] > 0 && needed[key]*(1-tolerance) > amount {
			return false
		}
	}
	return true
}

// quotaUsedBy returns a Workload's quota reservation, less the quota of its reclaimable pods.
func quotaUsedBy(workload *kueue.Workload) quantities {
	total := quantities{}
	for _, assignment := range workload.Status.Admission.PodSetAssignments {
		assigned := ptr.Deref(assignment.Count, 1)
		total.addPods(assignment, max(assigned-reclaimableCount(workload, assignment.Name), 0), assigned)
	}
	return total
}
