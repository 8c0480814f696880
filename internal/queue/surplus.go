package queue

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"time"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/utils/ptr"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"github.com/trainyard-dev/trainyard/pkg/plan"
)

const (
	// stepLabel holds a surplus Workload's number, from 1.
	stepLabel = "trainyard.dev/surplus-step"
	// maxPendingSteps is how many surplus Workloads of one job are pending at a time.
	maxPendingSteps = 3
	// wrongFlavorBackoff is how long a job asks for no step after one was admitted on another flavor than its base.
	wrongFlavorBackoff = time.Minute
	// Surplus Workloads have the lowest priorityRange priorities that there are.
	priorityRange = 1_000_000
)

// IsSurplus reports whether a Workload is a surplus Workload, and not a base one.
func IsSurplus(workload *kueue.Workload) bool { return stepNumber(workload) > 0 }

func stepNumber(workload *kueue.Workload) int32 {
	number, _ := parsePositive(workload.Labels[stepLabel])
	return ptr.Deref(number, 0)
}

func byStep(a, b *kueue.Workload) int { return cmp.Compare(stepNumber(a), stepNumber(b)) }

func nodesOf(surplus ...*kueue.Workload) int32 {
	return lo.SumBy(surplus, func(w *kueue.Workload) int32 { return w.Spec.PodSets[0].Count })
}

// surplusChanges decides what becomes of each surplus Workload, and then creates those that are missing.
func (s *State) surplusChanges(usage Usage) (changes Changes) {
	kept := s.keptSurplus()
	wanted := freeStepNumbers(kept)[:min(s.missingSteps(), maxPendingSteps)]
	toAskFor, mayAsk := len(wanted), true
	reserved := lo.Filter(s.Surplus, func(w *kueue.Workload, _ int) bool { return hasReservation(w) })
	unusedNodes := s.baseNodes() + nodesOf(reserved...) - usage.Nodes

	for _, workload := range slices.SortedFunc(slices.Values(s.Surplus), byStep) {
		switch {
		case slices.Contains(kept, workload):
			// Kueue could evict a Workload without PodsReady. Only the base reports the pods' real readiness.
			if !isTrue(workload, kueue.WorkloadPodsReady) {
				changes.UpdateStatus = append(changes.UpdateStatus, withPodsReady(workload, true, s.Now))
			}
		case s.isOnWrongFlavor(workload):
			// Deactivating releases the quota, and keeps the Workload as the record of the back-off.
			deactivated := workload.DeepCopy()
			deactivated.Spec.Active, mayAsk = new(false), false
			changes.Update = append(changes.Update, deactivated)
		case len(wanted) > 0 && s.backoffLeft(workload) > 0:
			changes.RecheckAfter, mayAsk = s.backoffLeft(workload), false
		case toAskFor > 0 && s.isPendingAndStillWanted(workload, kept):
			toAskFor--
		case !hasReservation(workload):
			changes.Delete = append(changes.Delete, workload)
		case nodesOf(workload) <= unusedNodes:
			unusedNodes -= nodesOf(workload)
			changes.Delete = append(changes.Delete, workload)
		default:
			// The pods that use its quota are still stopping. Asking for the same quota meanwhile would gain nothing.
			mayAsk = false
		}
	}
	for _, number := range wanted {
		exists := slices.ContainsFunc(s.Surplus, func(w *kueue.Workload) bool { return stepNumber(w) == number })
		if mayAsk && !exists && len(changes.Create) < toAskFor {
			changes.Create = append(changes.Create, s.newSurplus(number))
		}
	}
	// No event enqueues the job when answerTimeout passes, or when other jobs take or release nominal quota.
	if s.awaitsKueue() || s.nominal != nil && usage.Status.Outcome == nil {
		changes.RecheckAfter = answerTimeout
	}
	return changes
}

func (s *State) isOnWrongFlavor(surplus *kueue.Workload) bool {
	return s.isCurrent(surplus) && Admitted(surplus) && !s.isUsable(surplus)
}

// backoffLeft is how much longer a deactivated surplus Workload keeps the job from asking for steps.
func (s *State) backoffLeft(surplus *kueue.Workload) time.Duration {
	if !s.isCurrent(surplus) || isActive(surplus) {
		return 0
	}
	return wrongFlavorBackoff - s.Now.Sub(surplus.CreationTimestamp.Time)
}

// isPendingAndStillWanted reports whether a surplus Workload waits for admission, and is one of the job's next steps.
func (s *State) isPendingAndStillWanted(surplus *kueue.Workload, kept []*kueue.Workload) bool {
	pending := isActive(surplus) && !isTrue(surplus, kueue.WorkloadAdmitted) && !isTrue(surplus, kueue.WorkloadEvicted)
	isNext := nodesOf(surplus) == s.Plan.Elastic.Step && stepNumber(surplus) <= slices.Max(freeStepNumbers(kept))
	return s.isCurrent(surplus) && pending && isNext
}

// freeStepNumbers returns the lowest maxPendingSteps numbers that are not taken. Kueue may have evicted a middle step.
func freeStepNumbers(taken []*kueue.Workload) (numbers []int32) {
	byNumber := lo.KeyBy(taken, stepNumber)
	for number := int32(1); len(numbers) < maxPendingSteps; number++ {
		if byNumber[number] == nil {
			numbers = append(numbers, number)
		}
	}
	return numbers
}

// newSurplus returns the Workload for one step. Its priority falls as the job's fulfilment rises, so that
// Kueue's own preemption shares idle quota fairly between elastic jobs.
func (s *State) newSurplus(number int32) *kueue.Workload {
	elastic := s.Plan.Elastic
	fulfilment := min((float64(number)-0.5)*float64(elastic.Step)/float64(max(elastic.Max-elastic.Min, 1)), 1)
	baseSet, assignment := s.sizedPodSet(s.Base)
	set := baseSet.DeepCopy()
	set.Count, set.TopologyRequest = elastic.Step, nil
	s.pinToFlavors(&set.Template.Spec, assignment)

	workload := &kueue.Workload{
		ObjectMeta: metav1.ObjectMeta{
			Name: fmt.Sprintf("%s-step-%d", s.Base.Name, number), Namespace: s.Base.Namespace,
			Labels: labels.Merge(s.Base.Labels, labels.Set{stepLabel: strconv.Itoa(int(number))}),
			// Kueue suspends a JobSet whose owner's newest Workload is pending, so the job must not own these.
			OwnerReferences: ownedBy(s.Base, kueue.GroupVersion.WithKind("Workload")),
			Finalizers:      []string{kueue.ResourceInUseFinalizerName},
		},
		Spec: kueue.WorkloadSpec{
			QueueName: s.Base.Spec.QueueName,
			Priority:  new(math.MinInt32 + int32((1-fulfilment)*priorityRange)),
			PodSets:   []kueue.PodSet{*set},
		},
	}
	if s.nominal != nil {
		workload.Annotations = map[string]string{nominalOnlyAnnotation: "true"}
	}
	return workload
}

// pinToFlavors steers a surplus Workload to its base's flavors. Kueue compares only a flavor's own label keys,
// so a node affinity has to rule out the keys of the ClusterQueue's other flavors one by one.
func (s *State) pinToFlavors(pod *corev1.PodSpec, assignment kueue.PodSetAssignment) {
	plan.MergeMap(&pod.NodeSelector, flavorPlacement(assignment, s.Flavors).NodeSelector)
	flavorLabels := map[string]string{}
	for _, group := range s.ClusterQueue.Spec.ResourceGroups {
		for _, quota := range group.Flavors {
			if flavor := s.Flavors[quota.Name]; flavor != nil {
				maps.Copy(flavorLabels, flavor.NodeLabels)
			}
		}
	}
	var term corev1.NodeSelectorTerm
	for _, key := range slices.Sorted(maps.Keys(flavorLabels)) {
		if _, selected := pod.NodeSelector[key]; !selected {
			term.MatchExpressions = append(term.MatchExpressions, corev1.NodeSelectorRequirement{Key: key, Operator: corev1.NodeSelectorOpDoesNotExist})
		}
	}
	// This replaces the pods' own affinity, which the base's flavors satisfy already.
	if term.MatchExpressions != nil {
		pod.Affinity = &corev1.Affinity{NodeAffinity: &corev1.NodeAffinity{
			RequiredDuringSchedulingIgnoredDuringExecution: &corev1.NodeSelector{NodeSelectorTerms: []corev1.NodeSelectorTerm{term}},
		}}
	}
}

// flavorsOpenToSurplus returns the base's flavors, and the alternatives to them that pinToFlavors can't rule
// out because they have no node label that the base's pods lack.
func (s *State) flavorsOpenToSurplus() []kueue.ResourceFlavorReference {
	set, assignment := s.sizedPodSet(s.Base)
	if set == nil {
		return nil
	}
	selected := labels.Merge(set.Template.Spec.NodeSelector, flavorPlacement(assignment, s.Flavors).NodeSelector)
	own := flavorNames(assignment)
	open := slices.Clone(own)
	for _, group := range s.ClusterQueue.Spec.ResourceGroups {
		if !slices.ContainsFunc(group.Flavors, func(quota kueue.FlavorQuotas) bool { return slices.Contains(own, quota.Name) }) {
			continue
		}
		for _, quota := range group.Flavors {
			if flavor := s.Flavors[quota.Name]; flavor != nil && labels.SelectorFromSet(flavor.NodeLabels).Matches(selected) {
				open = append(open, quota.Name)
			}
		}
	}
	return open
}
