package queue

import (
	"cmp"
	"fmt"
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

// State is a job's standing in its queue.
type State struct {
	Plan *plan.Plan
	Name string
	// Want is the base Workload that a new attempt needs. It is nil while an attempt runs, and where
	// there should be none, in which case Obstacle may say why.
	Want     *kueue.Workload
	Obstacle explain.Why

	// Base and Surplus are the Workloads that exist.
	Base    *kueue.Workload
	Surplus []*kueue.Workload
	// ClusterQueue is the one that admitted an elastic job's base.
	ClusterQueue *kueue.ClusterQueue
	Flavors      Flavors
	// MaxNodes is the largest size that the job could take now.
	MaxNodes int32
	// WhyMaxNodes is set where something other than the job's spec and its launcher has lowered MaxNodes.
	WhyMaxNodes string
	Now         time.Time
	// limit is nil unless LimitToNominalQuota has set it.
	limit *nominalLimit
}

func has(workload *kueue.Workload, condition string) bool {
	return meta.IsStatusConditionTrue(workload.Status.Conditions, condition)
}

func condition(workload *kueue.Workload, kind string) metav1.Condition {
	return ptr.Deref(meta.FindStatusCondition(workload.Status.Conditions, kind), metav1.Condition{})
}

func active(workload *kueue.Workload) bool { return ptr.Deref(workload.Spec.Active, true) }

func reserved(workload *kueue.Workload) bool { return has(workload, kueue.WorkloadQuotaReserved) }

// Admitted reports whether pods may run on a Workload's quota.
func Admitted(workload *kueue.Workload) bool {
	return workload != nil && workload.Status.Admission != nil && workload.DeletionTimestamp == nil && active(workload) &&
		has(workload, kueue.WorkloadAdmitted) && !has(workload, kueue.WorkloadEvicted) && !has(workload, kueue.WorkloadFinished)
}

// Read tells the lifecycle what Kueue says.
func (s *State) Read() *decision.Queue {
	base := s.Base
	queue := &decision.Queue{Name: s.Name, Admitted: Admitted(base), Outdated: s.outdated(), Why: s.why()}
	queue.Deactivated = base != nil && !active(base) && base.DeletionTimestamp == nil
	queue.Overdrawn = len(s.Surplus) > 0 && s.baseNodes()+nodesOf(s.usableSurplus()) < s.Plan.Job.Status.DesiredNodes
	// Starting small only to grow a moment later would cost a launcher that can't regroup a restart.
	starting := s.Plan.Job.Status.Clock.ActiveSince == nil
	if queue.Admitted && starting && s.Plan.Elastic.Policy == api.ElasticManual && !s.settled() {
		queue.Admitted, queue.Why = false, explain.Why{Reason: "Pending", Message: "Asking Kueue for the nodes above minNodes"}
	}
	return queue
}

func (s *State) outdated() bool {
	have, want := s.Base, s.Want
	if have == nil || want == nil {
		return false
	}
	edited := have.Annotations[inputAnnotation] != want.Annotations[inputAnnotation] &&
		have.Annotations[outputAnnotation] != want.Annotations[outputAnnotation]
	// Reclaimed pods are given back together with an evicted Workload's reservation.
	evicting := reserved(have) && has(have, kueue.WorkloadEvicted)
	return !Covers(have, want) && !evicting || edited && !reserved(have)
}

func (s *State) why() explain.Why {
	base := s.Base
	waiting := func(reason, detail string) explain.Why {
		return explain.Why{Reason: cmp.Or(reason, "Pending"), Message: strings.TrimSuffix(fmt.Sprintf("Waiting in queue %s: %s", s.Name, detail), ": ")}
	}
	switch {
	case base == nil && s.Obstacle.Reason != "":
		return s.Obstacle
	case base == nil:
		return waiting("", "")
	case base.DeletionTimestamp != nil || has(base, kueue.WorkloadFinished):
		return waiting("WorkloadRemoved", "its Workload was taken away, and it queues again")
	case !active(base):
		evicted := condition(base, kueue.WorkloadEvicted)
		return explain.Why{Reason: cmp.Or(evicted.Reason, kueue.WorkloadDeactivated), Message: fmt.Sprintf(
			"%s; to resume, set spec.active on the Workload %s", cmp.Or(evicted.Message, "The workload is deactivated"), base.Name)}
	case s.outdated():
		return waiting("", "its Workload is being replaced")
	case Admitted(base):
		return explain.Why{Reason: "Admitted", Message: fmt.Sprintf("Admitted by ClusterQueue %s", base.Status.Admission.ClusterQueue)}
	case reserved(base) && has(base, kueue.WorkloadEvicted):
		evicted := condition(base, kueue.WorkloadEvicted)
		return explain.Why{Reason: evicted.Reason, Message: "Evicted: " + evicted.Message}
	case reserved(base):
		detail := "quota is reserved"
		for _, check := range base.Status.AdmissionChecks {
			if check.State != kueue.CheckStateReady {
				detail += strings.TrimSuffix(fmt.Sprintf("; admission check %s is %s: %s", check.Name, check.State, check.Message), ": ")
			}
		}
		return waiting("UnsatisfiedChecks", detail)
	}
	quota := condition(base, kueue.WorkloadQuotaReserved)
	return waiting(quota.Reason, quota.Message)
}
