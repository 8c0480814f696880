package queue

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"github.com/trainyard-dev/trainyard/internal/policy"
	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
	"github.com/trainyard-dev/trainyard/pkg/plan"
)

const (
	// stepLabel holds a surplus Workload's number, from 1.
	stepLabel = "trainyard.dev/surplus-step"
	// maxPending is how many surplus Workloads of one job wait at a time.
	maxPending = 3
	// wrongFlavorPause is how long a job stops borrowing after it was offered another flavor than its own.
	wrongFlavorPause = time.Minute
	// Surplus priorities fill the lowest priorityRange values that there are.
	priorityRange = 1_000_000
)

// IsSurplus tells a surplus Workload from a base one.
func IsSurplus(workload *kueue.Workload) bool { return step(workload) > 0 }

func step(workload *kueue.Workload) int32 {
	number, err := positive(workload.Labels[stepLabel])
	if err != nil {
		return 0
	}
	return *number
}

// sized returns the sized role's pod set and assignment in an admitted Workload.
func (s *State) sized(workload *kueue.Workload) (*kueue.PodSet, kueue.PodSetAssignment) {
	if s.Plan.Sized != nil && workload != nil && workload.Status.Admission != nil {
		for _, assignment := range workload.Status.Admission.PodSetAssignments {
			if string(assignment.Name) == s.Plan.Sized.Name {
				return findPodSet(workload, assignment.Name), assignment
			}
		}
	}
	return nil, kueue.PodSetAssignment{}
}

// baseNodes is the size that the admitted base covers.
func (s *State) baseNodes() int32 {
	set, _ := s.sized(s.Base)
	if set == nil {
		return 0
	}
	return set.Count + s.Plan.OtherNodes()
}

// whyNotBorrow says why the job can't have surplus. It is empty if it can.
func (s *State) whyNotBorrow() string {
	set, assignment := s.sized(s.Base)
	if !Admitted(s.Base) || set == nil || s.ClusterQueue == nil {
		return "it is not admitted"
	}
	spec := s.ClusterQueue.Spec
	preemption := ptr.Deref(spec.Preemption, kueue.ClusterQueuePreemption{})
	switch {
	case assignment.TopologyAssignment != nil:
		return "its flavor is topology-aware, and added nodes could land in another domain"
	case never(preemption.WithinClusterQueue):
		return fmt.Sprintf("ClusterQueue %s could not take a loan back; set its preemption.withinClusterQueue to LowerPriority", s.ClusterQueue.Name)
	case spec.CohortName != "" && preemption.ReclaimWithinCohort == kueue.PreemptionPolicyAny:
		return fmt.Sprintf("ClusterQueue %s would evict other queues' jobs for a loan; set its preemption.reclaimWithinCohort to LowerPriority", s.ClusterQueue.Name)
	}
	return ""
}

// wantedSteps is how many surplus Workloads the job would like.
func (s *State) wantedSteps() int32 {
	elastic := s.Plan.Elastic
	if !elastic.Enabled() || s.Plan.Job.Status.Outcome != nil || s.whyNotBorrow() != "" {
		return 0
	}
	nodes := s.Plan.Nodes()
	if elastic.Policy == api.ElasticAuto {
		nodes = s.MaxNodes
	}
	if policy.Finishing(s.Plan) {
		nodes = min(nodes, s.Plan.Job.Status.DesiredNodes)
	}
	return (max(nodes-s.baseNodes(), 0) + elastic.Step - 1) / elastic.Step
}

// usable reports whether the job's pods can run on a surplus Workload's quota.
func (s *State) usable(surplus *kueue.Workload) bool {
	_, own := s.sized(s.Base)
	_, lent := s.sized(surplus)
	return Admitted(s.Base) && Admitted(surplus) && metav1.IsControlledBy(surplus, s.Base) && maps.Equal(own.Flavors, lent.Flavors)
}

// usableSurplus leaves out what has to be given back, too.
func (s *State) usableSurplus() []*kueue.Workload {
	return slices.DeleteFunc(slices.Clone(s.Surplus), func(w *kueue.Workload) bool {
		return !s.usable(w) || s.limit != nil && s.limit.excess.Has(w.UID)
	})
}

func byStep(a, b *kueue.Workload) int { return cmp.Compare(step(a), step(b)) }

// loans returns the surplus that the job keeps, lowest step first.
func (s *State) loans() []*kueue.Workload {
	loans := s.usableSurplus()
	slices.SortFunc(loans, byStep)
	// Counting nodes, not Workloads, allows for an edit of the step.
	wanted := s.wantedSteps() * s.Plan.Elastic.Step
	for i, loan := range loans {
		if wanted <= 0 {
			return loans[:i]
		}
		wanted -= loan.Spec.PodSets[0].Count
	}
	return loans
}

func nodesOf(workloads []*kueue.Workload) (nodes int32) {
	for _, workload := range workloads {
		nodes += workload.Spec.PodSets[0].Count
	}
	return nodes
}

// missingSteps is how many more the job would like than it has, and may ask for.
func (s *State) missingSteps() int32 {
	missing := max(s.wantedSteps()-nodesOf(s.loans())/s.Plan.Elastic.Step, 0)
	switch {
	case s.whyChecksForbidLoans() != "":
		return 0
	case s.limit != nil:
		return min(missing, s.limit.room)
	}
	return missing
}

// settled reports whether Kueue has given all that it is going to for now.
func (s *State) settled() bool {
	return s.missingSteps() == 0 || slices.ContainsFunc(s.Surplus, func(surplus *kueue.Workload) bool {
		// Under StrictFIFO, Kueue may never look at a Workload that isn't first in line.
		ignored := s.Now.Sub(surplus.CreationTimestamp.Time) > patience
		refused := condition(surplus, kueue.WorkloadQuotaReserved).Status == metav1.ConditionFalse
		return !s.usable(surplus) && (refused || ignored)
	})
}

// patience is how long the job waits for Kueue's answer before it uses what it has.
const patience = 3 * time.Second

// Grant is the size that an elastic job's quota covers, or nil if it holds none.
func (s *State) Grant() *policy.Grant {
	if !s.Plan.Elastic.Enabled() || !Admitted(s.Base) || s.baseNodes() == 0 {
		return nil
	}
	nodes, current := s.baseNodes()+nodesOf(s.loans()), s.Plan.Job.Status.DesiredNodes
	// Each resize pauses training, so the steps of one growth are taken together.
	if nodes > current && !s.settled() {
		nodes = max(current, s.baseNodes())
	}
	why := s.whyNotBorrow()
	switch {
	case why != "":
	case s.WhyMaxNodes != "" && nodes >= s.MaxNodes:
		why = s.WhyMaxNodes
	case nodes > current:
		why = fmt.Sprintf("queue %s has lent it idle quota", s.Name)
	case nodes < current:
		why = fmt.Sprintf("queue %s needs the quota that it lent", s.Name)
	case s.whyChecksForbidLoans() != "":
		why = s.whyChecksForbidLoans()
	case s.limit != nil && s.limit.room == 0:
		why = s.limit.why
	default:
		why = fmt.Sprintf("queue %s has no more quota to lend", s.Name)
	}
	return &policy.Grant{Nodes: nodes, Why: why}
}

func (s *State) reconcileSurplus(usage Usage, changes *Changes) {
	loans, missing := s.loans(), s.missingSteps()
	wanted := min(missing, maxPending)
	held := s.baseNodes() + nodesOf(slices.DeleteFunc(slices.Clone(s.Surplus), func(w *kueue.Workload) bool { return !reserved(w) }))
	surplus := slices.SortedFunc(slices.Values(s.Surplus), byStep)
	paused := false
	for _, workload := range surplus {
		current := s.Base != nil && metav1.IsControlledBy(workload, s.Base) && workload.DeletionTimestamp == nil && Admitted(s.Base)
		pauseLeft := wrongFlavorPause - s.Now.Sub(workload.CreationTimestamp.Time)
		switch {
		case slices.Contains(loans, workload):
			// Whether the job is making progress is for its base to say.
			if !has(workload, kueue.WorkloadPodsReady) {
				changes.UpdateStatus = append(changes.UpdateStatus, s.withPodsReady(workload, true))
			}
		case current && Admitted(workload) && !s.usable(workload):
			// Deactivating frees the quota, and leaves a mark that keeps the job from asking again at once.
			workload = workload.DeepCopy()
			workload.Spec.Active, paused = ptr.To(false), true
			changes.Update = append(changes.Update, workload)
		case current && !active(workload) && pauseLeft > 0 && missing > 0:
			paused, changes.RecheckAfter = true, pauseLeft
		case current && active(workload) && !has(workload, kueue.WorkloadAdmitted) && !has(workload, kueue.WorkloadEvicted) &&
			wanted > 0 && workload.Spec.PodSets[0].Count == s.Plan.Elastic.Step && step(workload) <= s.nextSteps(loans, maxPending)[maxPending-1]:
			wanted--
		case !reserved(workload):
			changes.Delete = append(changes.Delete, workload)
		case held-workload.Spec.PodSets[0].Count >= usage.Nodes || usage.Nodes == 0:
			held -= workload.Spec.PodSets[0].Count
			changes.Delete = append(changes.Delete, workload)
		default:
			// Its pods are still stopping. Asking for the same quota meanwhile would gain nothing.
			paused = true
		}
	}
	// No event of the job's own tells that other Workloads have taken or left the nominal quota.
	if !s.settled() || s.limit != nil && usage.Status.Outcome == nil {
		changes.RecheckAfter = patience
	}
	for _, number := range s.nextSteps(loans, min(missing, maxPending)) {
		exists := slices.ContainsFunc(surplus, func(w *kueue.Workload) bool { return step(w) == number })
		if !exists && !paused && wanted > 0 {
			wanted--
			changes.Create = append(changes.Create, s.surplus(number))
		}
	}
}

// nextSteps returns the lowest step numbers that are not on loan. Kueue may have evicted one in the middle.
func (s *State) nextSteps(loans []*kueue.Workload, count int32) []int32 {
	taken := map[int32]bool{}
	for _, loan := range loans {
		taken[step(loan)] = true
	}
	var numbers []int32
	for number := int32(1); int32(len(numbers)) < count; number++ {
		if !taken[number] {
			numbers = append(numbers, number)
		}
	}
	return numbers
}

// surplus returns the Workload for one step. Its priority falls as the job's fulfilment rises, so that
// Kueue's own preemption shares idle quota fairly between elastic jobs.
func (s *State) surplus(number int32) *kueue.Workload {
	elastic := s.Plan.Elastic
	fulfilment := min((float64(number)-0.5)*float64(elastic.Step)/float64(max(elastic.Max-elastic.Min, 1)), 1)
	own, assignment := s.sized(s.Base)
	set := own.DeepCopy()
	set.Count, set.TopologyRequest = elastic.Step, nil
	s.pinToFlavors(&set.Template.Spec, assignment)

	labels := maps.Clone(s.Base.Labels)
	labels[stepLabel] = strconv.Itoa(int(number))
	var annotations map[string]string
	if s.limit != nil {
		annotations = map[string]string{nominalOnlyAnnotation: "true"}
	}
	return &kueue.Workload{
		ObjectMeta: metav1.ObjectMeta{
			Name: fmt.Sprintf("%s-step-%d", s.Base.Name, number), Namespace: s.Base.Namespace, Labels: labels, Annotations: annotations,
			// Kueue suspends a JobSet whose owner's newest Workload is pending, so the job must not own these.
			OwnerReferences: []metav1.OwnerReference{*metav1.NewControllerRef(s.Base, kueue.GroupVersion.WithKind("Workload"))},
			Finalizers:      []string{kueue.ResourceInUseFinalizerName},
		},
		Spec: kueue.WorkloadSpec{
			QueueName: s.Base.Spec.QueueName,
			Priority:  ptr.To(math.MinInt32 + int32((1-fulfilment)*priorityRange)),
			PodSets:   []kueue.PodSet{*set},
		},
	}
}

// pinToFlavors steers a surplus to its base's flavors. Kueue compares only a flavor's own label keys,
// so the keys of the queue's other flavors have to be ruled out one by one.
func (s *State) pinToFlavors(pod *corev1.PodSpec, assignment kueue.PodSetAssignment) {
	plan.MergeMap(&pod.NodeSelector, placement(assignment, s.Flavors).NodeSelector)
	foreign := map[string]string{}
	for _, group := range s.ClusterQueue.Spec.ResourceGroups {
		for _, quota := range group.Flavors {
			if flavor := s.Flavors[quota.Name]; flavor != nil {
				maps.Copy(foreign, flavor.NodeLabels)
			}
		}
	}
	var term corev1.NodeSelectorTerm
	for _, key := range slices.Sorted(maps.Keys(foreign)) {
		if _, own := pod.NodeSelector[key]; !own {
			term.MatchExpressions = append(term.MatchExpressions, corev1.NodeSelectorRequirement{Key: key, Operator: corev1.NodeSelectorOpDoesNotExist})
		}
	}
	// The base's flavors satisfy the pods' own affinity already.
	if term.MatchExpressions != nil {
		pod.Affinity = &corev1.Affinity{NodeAffinity: &corev1.NodeAffinity{
			RequiredDuringSchedulingIgnoredDuringExecution: &corev1.NodeSelector{NodeSelectorTerms: []corev1.NodeSelectorTerm{term}},
		}}
	}
}
