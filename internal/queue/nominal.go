package queue

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/ptr"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"
)

// A Workload can't tell Kueue not to borrow from the cohort. So where a lender could not take its quota back,
// each job works out for itself which surplus fits in the ClusterQueue's nominal quota. All jobs rank the
// same Workloads in the same order, and so agree on who gives way.

// nominalOnlyAnnotation marks surplus that was asked for on those terms. It is given back as soon as it no
// longer fits. Surplus from before a lender's policy ruled it out stays until such a lender has Workloads waiting.
const nominalOnlyAnnotation = "trainyard.dev/nominal-quota-only"

// nominalLimit keeps a job's surplus within its ClusterQueue's nominal quota.
type nominalLimit struct {
	why string
	// excess holds the job's surplus Workloads that have to be given back.
	excess sets.Set[types.UID]
	// room is how many more steps fit, up to maxPending.
	room int32
}

// LimitToNominalQuota takes the Workloads that hold quota in the job's ClusterQueue, whoever wrote them.
func (s *State) LimitToNominalQuota(lenders Lenders, workloads []kueue.Workload) {
	s.limit = &nominalLimit{
		why:    fmt.Sprintf("it uses only the nominal quota of ClusterQueue %s, because %s", s.ClusterQueue.Name, lenders.Why),
		excess: sets.New[types.UID](),
	}
	free := quantities{}
	for _, key := range lenders.resources {
		quota := ptr.Deref(quotaOf(s.ClusterQueue.Spec.ResourceGroups, key), kueue.ResourceQuota{})
		free[key] = quota.NominalQuota.AsApproximateFloat64()
	}
	// The job's own Workloads come from another cache, which the rest of this pass goes by.
	all := append([]*kueue.Workload{s.Base}, s.Surplus...)
	for i := range workloads {
		if workloads[i].Labels[jobUIDLabel] != string(s.Plan.Job.UID) {
			all = append(all, &workloads[i])
		}
	}
	var ranked []*kueue.Workload
	for _, workload := range all {
		switch {
		case workload.Status.Admission == nil || has(workload, kueue.WorkloadFinished):
		case IsSurplus(workload) && !Admitted(workload):
			// It is about to be deleted, or to be admitted.
		case IsSurplus(workload) && (lenders.waiting || workload.Annotations[nominalOnlyAnnotation] != ""):
			ranked = append(ranked, workload)
		default:
			free.subtract(usageOf(workload))
		}
	}
	slices.SortFunc(ranked, byRank)

	var others []*kueue.Workload
	for _, workload := range ranked {
		switch usage, own := usageOf(workload), slices.Contains(s.Surplus, workload); {
		case free.cover(usage):
			free.subtract(usage)
			if !own {
				others = append(others, workload)
			}
		case own:
			s.limit.excess.Insert(workload.UID)
		}
	}
	s.limit.room = s.stepsThatFit(free, others)
}

// stepsThatFit counts the job's next steps that fit in the free quota, or in that of other jobs' surplus which
// they outrank. That keeps elastic jobs at near-equal fulfilment, as Kueue's preemption does elsewhere.
func (s *State) stepsThatFit(free quantities, others []*kueue.Workload) (steps int32) {
	set, assignment := s.sized(s.Base)
	needed := usageOfPods(assignment, s.Plan.Elastic.Step, set.Count)
	for _, number := range s.nextSteps(s.usableSurplus(), maxPending) {
		next, available := s.surplus(number), maps.Clone(free)
		for _, other := range others {
			if byRank(next, other) < 0 {
				available.add(usageOf(other), 1)
			}
		}
		if !available.cover(needed) {
			break
		}
		free.subtract(needed)
		steps++
	}
	return steps
}

// byRank puts the surplus first that has the best claim to quota.
func byRank(a, b *kueue.Workload) int {
	return cmp.Or(cmp.Compare(ptr.Deref(b.Spec.Priority, 0), ptr.Deref(a.Spec.Priority, 0)), cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name))
}

// quantities are amounts of quota. Floats hold petabytes of memory and thousandths of a CPU alike.
type quantities map[flavorResource]float64

// add changes only the entries that q has.
func (q quantities) add(other quantities, factor float64) {
	for key := range q {
		q[key] += factor * other[key]
	}
}

func (q quantities) subtract(other quantities) { q.add(other, -1) }

func (q quantities) cover(needed quantities) bool {
	// Sums of fractions such as 100m are not exact.
	const slack = 1e-9
	for key, amount := range q {
		if needed[key] > 0 && needed[key]*(1-slack) > amount {
			return false
		}
	}
	return true
}

// usageOf returns the quota that an admitted Workload holds, less that of its reclaimable pods.
func usageOf(workload *kueue.Workload) quantities {
	total := quantities{}
	for _, assignment := range workload.Status.Admission.PodSetAssignments {
		admitted := ptr.Deref(assignment.Count, 1)
		held := admitted
		for _, reclaimable := range workload.Status.ReclaimablePods {
			if reclaimable.Name == assignment.Name {
				held = max(held-reclaimable.Count, 0)
			}
		}
		for key, amount := range usageOfPods(assignment, held, admitted) {
			total[key] += amount
		}
	}
	return total
}

// usageOfPods returns what some pods take of an assignment that was made for another number of them.
func usageOfPods(assignment kueue.PodSetAssignment, pods, assigned int32) quantities {
	usage := quantities{}
	for name, quantity := range assignment.ResourceUsage {
		usage[flavorResource{assignment.Flavors[name], name}] = quantity.AsApproximateFloat64() * float64(pods) / float64(max(assigned, 1))
	}
	return usage
}
