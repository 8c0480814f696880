package queue

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/samber/lo"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"github.com/trainyard-dev/trainyard/internal/policy"
	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
)

// answerTimeout is how long a job waits for Kueue to admit or refuse a step before it uses the quota that it has.
const answerTimeout = 3 * time.Second

// Grant returns the size that an elastic job's quota covers, or nil if the job has no quota.
func (s *State) Grant() *policy.Grant {
	if !s.Plan.Elastic.Enabled() || !Admitted(s.Base) || s.baseNodes() == 0 {
		return nil
	}
	nodes, current := s.baseNodes()+nodesOf(s.keptSurplus()...), s.Plan.Job.Status.DesiredNodes
	// Each resize pauses training, so the job takes the steps of one growth together.
	if nodes > current && s.awaitsKueue() {
		nodes = max(current, s.baseNodes())
	}
	why := fmt.Sprintf("queue %s has no more quota to lend", s.Name)
	switch {
	case s.whyNoSurplus() != "":
		why = s.whyNoSurplus()
	case s.WhyMaxNodes != "" && nodes >= s.MaxNodes:
		why = s.WhyMaxNodes
	case nodes > current:
		why = fmt.Sprintf("queue %s has lent it idle quota", s.Name)
	case nodes < current:
		why = fmt.Sprintf("queue %s needs the quota that it lent", s.Name)
	case s.whyChecksForbidNewSurplus() != "":
		why = s.whyChecksForbidNewSurplus()
	case s.nominal != nil && s.nominal.stepsThatFit == 0:
		why = s.nominal.why
	}
	return &policy.Grant{Nodes: nodes, Why: why}
}

// sizedPodSet returns the sized role's pod set and assignment in a Workload that has a quota reservation.
func (s *State) sizedPodSet(workload *kueue.Workload) (*kueue.PodSet, kueue.PodSetAssignment) {
	if s.Plan.Sized != nil && workload != nil && workload.Status.Admission != nil {
		for _, assignment := range workload.Status.Admission.PodSetAssignments {
			if string(assignment.Name) == s.Plan.Sized.Name {
				return findPodSet(workload, assignment.Name), assignment
			}
		}
	}
	return nil, kueue.PodSetAssignment{}
}

// baseNodes is the size that the base's quota reservation covers.
func (s *State) baseNodes() int32 {
	if set, _ := s.sizedPodSet(s.Base); set != nil {
		return set.Count + s.Plan.OtherNodes()
	}
	return 0
}

// wantedSteps is how many steps above its base the job would like.
func (s *State) wantedSteps() int32 {
	elastic := s.Plan.Elastic
	if !elastic.Enabled() || s.Plan.Job.Status.Outcome != nil || s.whyNoSurplus() != "" {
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

// missingSteps is how many more steps the job wants than it has, and may ask for.
func (s *State) missingSteps() int32 {
	missing := max(s.wantedSteps()-nodesOf(s.keptSurplus()...)/s.Plan.Elastic.Step, 0)
	switch {
	case s.whyChecksForbidNewSurplus() != "":
		return 0
	case s.nominal != nil:
		return min(missing, s.nominal.stepsThatFit)
	}
	return missing
}

// awaitsKueue reports whether the job lacks steps that Kueue may be about to admit.
func (s *State) awaitsKueue() bool {
	return s.missingSteps() > 0 && !slices.ContainsFunc(s.Surplus, func(surplus *kueue.Workload) bool {
		// Under StrictFIFO, Kueue may never look at a Workload that isn't at the head of the queue.
		timedOut := s.Now.Sub(surplus.CreationTimestamp.Time) > answerTimeout
		refused := condition(surplus, kueue.WorkloadQuotaReserved).Status == metav1.ConditionFalse
		return !s.isUsable(surplus) && (refused || timedOut)
	})
}

// isCurrent reports whether a surplus Workload belongs to the admitted base, and is not being deleted.
func (s *State) isCurrent(surplus *kueue.Workload) bool {
	return Admitted(s.Base) && metav1.IsControlledBy(surplus, s.Base) && surplus.DeletionTimestamp == nil
}

// isUsable reports whether the job's pods can run on a surplus Workload's quota.
func (s *State) isUsable(surplus *kueue.Workload) bool {
	_, ofBase := s.sizedPodSet(s.Base)
	_, ofSurplus := s.sizedPodSet(surplus)
	return s.isCurrent(surplus) && Admitted(surplus) && maps.Equal(ofBase.Flavors, ofSurplus.Flavors)
}

// usableSurplus returns the surplus Workloads that are usable, and within any nominal limit.
func (s *State) usableSurplus() []*kueue.Workload {
	return lo.Filter(s.Surplus, func(w *kueue.Workload, _ int) bool {
		return s.isUsable(w) && (s.nominal == nil || !s.nominal.excess.Has(w.UID))
	})
}

// keptSurplus returns as many of the usable surplus Workloads as the job wants, lowest step first.
func (s *State) keptSurplus() []*kueue.Workload {
	usable := slices.SortedFunc(slices.Values(s.usableSurplus()), byStep)
	// Counting nodes, not Workloads, allows for an edit of the step size.
	wantedNodes := s.wantedSteps() * s.Plan.Elastic.Step
	for i, surplus := range usable {
		if wantedNodes <= 0 {
			return usable[:i]
		}
		wantedNodes -= nodesOf(surplus)
	}
	return usable
}

// whyNoSurplus says why the job can neither keep nor ask for surplus. It is empty if the job can.
func (s *State) whyNoSurplus() string {
	set, assignment := s.sizedPodSet(s.Base)
	if !Admitted(s.Base) || set == nil || s.ClusterQueue == nil {
		return "it is not admitted"
	}
	preemption := ptr.Deref(s.ClusterQueue.Spec.Preemption, kueue.ClusterQueuePreemption{})
	switch {
	case assignment.TopologyAssignment != nil:
		return "its flavor is topology-aware, and added nodes could land in another domain"
	case neverPreempts(preemption.WithinClusterQueue):
		return cannotPreemptMessage(s.ClusterQueue, "withinClusterQueue")
	case s.ClusterQueue.Spec.CohortName != "" && preemption.ReclaimWithinCohort == kueue.PreemptionPolicyAny:
		return fmt.Sprintf("ClusterQueue %s would evict other queues' jobs for a loan; set its preemption.reclaimWithinCohort to LowerPriority", s.ClusterQueue.Name)
	}
	return ""
}

// whyChecksForbidNewSurplus names an admission check that could apply to a new surplus Workload, if there is one.
// A check such as a ProvisioningRequest buys machines for one Workload, and says how to send its pods there.
// But the pods of every step come from one template, which has only the updates from the base's checks.
func (s *State) whyChecksForbidNewSurplus() string {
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
