package queue

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"github.com/trainyard-dev/trainyard/internal/decision"
	"github.com/trainyard-dev/trainyard/internal/explain"
	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
	"github.com/trainyard-dev/trainyard/pkg/plan"
)

// State is what the controller has read about a job in the LocalQueue Name. The Workloads are never modified.
type State struct {
	Plan *plan.Plan
	Name string
	Now  time.Time
	// Want is the base Workload that a new attempt needs. It is nil while an attempt runs, and when the job
	// should have no Workload, in which case Obstacle may say why.
	Want     *kueue.Workload
	Obstacle explain.Why
	// Base and Surplus are the Workloads that exist.
	Base    *kueue.Workload
	Surplus []*kueue.Workload
	// strays are the job's other Workloads: a duplicate, or those from before an edit of MultiKueue's labels.
	strays []*kueue.Workload

	// ClusterQueue is the one that admitted the base. It and the fields below matter only for surplus.
	ClusterQueue *kueue.ClusterQueue
	Flavors      Flavors
	// MaxNodes is the largest size that the job could take now.
	MaxNodes int32
	// WhyMaxNodes is set where something other than the job's spec and its launcher has lowered MaxNodes.
	WhyMaxNodes string
	// nominal is nil unless LimitToNominalQuota has set it.
	nominal *nominalLimit
}

// SetWorkloads picks the job's own from the Workloads of every job that has had its name.
func (s *State) SetWorkloads(workloads []kueue.Workload) {
	job := s.Plan.Job
	for i := range workloads {
		workload := &workloads[i]
		isOwn := workload.Labels[api.JobUIDLabel] == string(job.UID)
		switch {
		case workload.Name == job.PrebuiltWorkload() && (isOwn && isFromManager(workload) || AwaitsCopy(workload)):
			s.Base, s.Name = workload, string(workload.Spec.QueueName)
		case !isOwn:
		case s.isPrebuilt():
			s.strays = append(s.strays, workload)
		case IsSurplus(workload):
			s.Surplus = append(s.Surplus, workload)
		case job.UsesMultiKueue():
			s.addToDispatch(workload)
		case workload.Name == BaseName(job):
			s.Base = workload
		default:
			s.strays = append(s.strays, workload)
		}
	}
}

// Summary sums up what Kueue says of the job.
func (s *State) Summary() *decision.Queue {
	queue := &decision.Queue{
		Name:        s.Name,
		Admitted:    Admitted(s.Base) && !s.Plan.Job.UsesMultiKueue(),
		Outdated:    s.baseIsOutdated(),
		Deactivated: s.Base != nil && !isActive(s.Base) && s.Base.DeletionTimestamp == nil && !s.isPrebuilt(),
		Overdrawn:   len(s.Surplus) > 0 && s.baseNodes()+nodesOf(s.usableSurplus()...) < s.Plan.Job.Status.DesiredNodes,
		Why:         s.explain(),
	}
	// Starting small only to grow a moment later would cost a restart if the launcher can't regroup.
	startingManual := s.Plan.Job.Status.Clock.ActiveSince == nil && s.Plan.Elastic.Policy == api.ElasticManual
	if queue.Admitted && startingManual && s.awaitsKueue() {
		queue.Admitted, queue.Why = false, explain.Why{Reason: "Pending", Message: "Asking Kueue for the nodes above minNodes"}
	}
	return queue
}

// baseIsOutdated reports whether the base Workload has to be replaced before the next attempt.
func (s *State) baseIsOutdated() bool {
	have, want := s.Base, s.Want
	// A Workload that is being evicted may lack only its reclaimable pods, which the release of its quota resets.
	if have == nil || want == nil || isBeingEvicted(have) || s.isPrebuilt() {
		return false
	}
	edited := have.Annotations[jobDigestAnnotation] != want.Annotations[jobDigestAnnotation] &&
		have.Annotations[workloadDigestAnnotation] != want.Annotations[workloadDigestAnnotation]
	if s.Plan.Job.UsesMultiKueue() {
		// It holds quota here while it waits for a worker cluster.
		return !Covers(have, want) || edited || len(s.UnsentEdits()) > 0
	}
	return !Covers(have, want) || edited && !hasReservation(have)
}

// explain says where the job is admitted, or why it is not.
func (s *State) explain() explain.Why {
	waiting := func(reason, detail string) explain.Why {
		return explain.Why{Reason: cmp.Or(reason, "Pending"), Message: strings.TrimSuffix(fmt.Sprintf("Waiting in queue %s: %s", s.Name, detail), ": ")}
	}
	base := s.Base
	if why := s.explainMultiKueue(); why.Reason != "" {
		return why
	}
	if base == nil {
		return cmp.Or(s.Obstacle, waiting("", ""))
	}
	evicted, reservation := condition(base, kueue.WorkloadEvicted), condition(base, kueue.WorkloadQuotaReserved)
	switch {
	case base.DeletionTimestamp != nil && s.bookingEndsIn() < 0:
		return waiting("BookingExpired", "the nodes that were provisioned for it are no longer booked, so it asks for them again")
	case isDeletedOrFinished(base):
		return waiting("WorkloadRemoved", "its Workload was taken away, and it queues again")
	case !isActive(base):
		return explain.Because(cmp.Or(evicted.Reason, kueue.WorkloadDeactivated),
			"%s; to resume, set spec.active on the Workload %s", cmp.Or(evicted.Message, "The workload is deactivated"), base.Name)
	case s.baseIsOutdated():
		return waiting("", "its Workload is being replaced")
	case Admitted(base) && !hasFlavor(base):
		return explain.Because("Admitted", "Admitted by ClusterQueue %s, but %s", base.Status.Admission.ClusterQueue, requestsNothing)
	case Admitted(base):
		return explain.Because("Admitted", "Admitted by ClusterQueue %s", base.Status.Admission.ClusterQueue)
	case isBeingEvicted(base):
		return explain.Why{Reason: evicted.Reason, Message: "Evicted: " + evicted.Message}
	case hasReservation(base):
		detail := "quota is reserved"
		for _, check := range base.Status.AdmissionChecks {
			if check.State != kueue.CheckStateReady {
				detail += strings.TrimSuffix(fmt.Sprintf("; admission check %s is %s: %s", check.Name, check.State, check.Message), ": ")
			}
		}
		return waiting("UnsatisfiedChecks", detail)
	}
	return waiting(reservation.Reason, reservation.Message)
}

// Admitted reports whether pods may run on a Workload's quota.
func Admitted(workload *kueue.Workload) bool {
	if workload == nil || isDeletedOrFinished(workload) || !isActive(workload) {
		return false
	}
	return workload.Status.Admission != nil && isTrue(workload, kueue.WorkloadAdmitted) && !isTrue(workload, kueue.WorkloadEvicted)
}

func hasFlavor(workload *kueue.Workload) bool {
	return slices.ContainsFunc(workload.Status.Admission.PodSetAssignments, func(a kueue.PodSetAssignment) bool { return len(a.Flavors) > 0 })
}

func isActive(workload *kueue.Workload) bool { return ptr.Deref(workload.Spec.Active, true) }

func hasReservation(workload *kueue.Workload) bool {
	return isTrue(workload, kueue.WorkloadQuotaReserved)
}

// isBeingEvicted reports whether Kueue has evicted a Workload, and waits for its quota to be released.
func isBeingEvicted(workload *kueue.Workload) bool {
	return hasReservation(workload) && isTrue(workload, kueue.WorkloadEvicted)
}

func isDeletedOrFinished(workload *kueue.Workload) bool {
	return workload.DeletionTimestamp != nil || isTrue(workload, kueue.WorkloadFinished)
}

func isTrue(workload *kueue.Workload, conditionType string) bool {
	return meta.IsStatusConditionTrue(workload.Status.Conditions, conditionType)
}

func condition(workload *kueue.Workload, conditionType string) metav1.Condition {
	return ptr.Deref(meta.FindStatusCondition(workload.Status.Conditions, conditionType), metav1.Condition{})
}
