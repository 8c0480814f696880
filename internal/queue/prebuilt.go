package queue

import (
	"fmt"
	"maps"
	"time"

	"github.com/samber/lo"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/labels"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"github.com/trainyard-dev/trainyard/internal/explain"
	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
	"github.com/trainyard-dev/trainyard/pkg/plan"
)

// On a worker cluster, MultiKueue first creates a copy of the manager's Workload. Once that is admitted, it creates a copy of
// the job, which names it. Trainyard adopts that Workload and never creates one, or edits its spec.

// ReasonOutOfSync is that of a job whose prebuilt Workload has the wrong quota for it.
const ReasonOutOfSync = kueue.WorkloadFinishedReasonOutOfSync

// giveBackDelay lets Kueue copy the status that says why a job can't start, which it no longer does once the Workload is
// finished. It also spaces the dispatches of a job that no worker cluster can start.
const giveBackDelay = 20 * time.Second

func (s *State) isPrebuilt() bool { return s.Plan.Job.PrebuiltWorkload() != "" }

func isFromManager(workload *kueue.Workload) bool {
	return workload.Labels[kueue.MultiKueueOriginLabel] != ""
}

// IsCopy reports whether the job is MultiKueue's copy on a worker cluster. Anyone can write the labels that say so, but not the Workload.
func (s *State) IsCopy() bool { return s.isPrebuilt() && s.Base != nil }

// ArrivedDeactivated reports whether the job is a copy with no status yet, whose Workload is deactivated.
func (s *State) ArrivedDeactivated() bool {
	return s.IsCopy() && !isActive(s.Base) && s.Plan.Job.Status.Phase == ""
}

// AwaitsCopy reports whether MultiKueue has created a Workload that no job has adopted. Its labels are still the manager's.
func AwaitsCopy(workload *kueue.Workload) bool {
	return isFromManager(workload) && len(workload.OwnerReferences)+len(workload.Finalizers) == 0 && workload.DeletionTimestamp == nil
}

// adopted returns a copy of a prebuilt Workload that belongs to the job. By its owner, Kueue finds the job to delete when
// it reconnects to a cluster that it had lost.
func adopted(workload *kueue.Workload, job *api.TrainJob) *kueue.Workload {
	workload = workload.DeepCopy()
	own := metadataFor(job)
	workload.Labels, workload.OwnerReferences, workload.Finalizers = labels.Merge(workload.Labels, own.Labels), own.OwnerReferences, own.Finalizers
	return workload
}

// CheckPrebuilt says why the job's prebuilt Workload can't stand for the one that it wants, if so.
func (s *State) CheckPrebuilt(want *kueue.Workload) explain.Why {
	if !s.isPrebuilt() || s.Base == nil || isBeingEvicted(s.Base) {
		return explain.Why{}
	}
	if difference := quotaDifference(s.Base, want); difference != "" {
		return explain.Because(ReasonOutOfSync, "The manager cluster's Workload doesn't cover the job as the worker cluster builds it: %s. "+
			"Make %s %s alike in both", difference, s.Plan.Job.RuntimeKind(), s.Plan.Job.Spec.RuntimeRef.Name)
	}
	return explain.Why{}
}

// MayRunOn reports whether the quota of a Workload that exists is right for the one that the job wants.
func (s *State) MayRunOn(have, want *kueue.Workload) bool {
	if s.isPrebuilt() {
		return quotaDifference(have, want) == ""
	}
	return Covers(have, want)
}

// quotaDifference is Covers across clusters, whose runtimes may differ in whatever decides neither quota nor flavor.
func quotaDifference(have, want *kueue.Workload) string {
	for _, wanted := range want.Spec.PodSets {
		existing := findPodSet(have, wanted.Name)
		if existing == nil {
			return fmt.Sprintf("it has no role %q", wanted.Name)
		}
		pod, wantedPod := &existing.Template.Spec, &wanted.Template.Spec
		switch count := existing.Count - reclaimableCount(have, wanted.Name); {
		case count != wanted.Count:
			return fmt.Sprintf("role %q has %d pods, and not %d", wanted.Name, wanted.Count, count)
		case !equality.Semantic.DeepEqual(plan.PodRequests(pod), plan.PodRequests(wantedPod)) || !equality.Semantic.DeepEqual(pod.ResourceClaims, wantedPod.ResourceClaims):
			return fmt.Sprintf("role %q requests other resources", wanted.Name)
		case !maps.Equal(pod.NodeSelector, wantedPod.NodeSelector) || !equality.Semantic.DeepEqual(existing.TopologyRequest, wanted.TopologyRequest):
			return fmt.Sprintf("role %q has another node selector or topology", wanted.Name)
		}
	}
	return ""
}

// giveBack finishes the prebuilt Workload of a job that can't start here. OutOfSync is the one reason that
// has MultiKueue dispatch the job again.
func (s *State) giveBack(status *api.TrainJobStatus) (updates []*kueue.Workload, recheckAfter time.Duration) {
	lastRan := lo.FromPtr(meta.FindStatusCondition(status.Conditions, api.ConditionRunning)).LastTransitionTime
	if wait := lo.Latest(s.Plan.Job.CreationTimestamp.Time, lastRan.Time).Add(giveBackDelay).Sub(s.Now); wait > 0 {
		return nil, wait
	}
	workload := s.Base.DeepCopy()
	setCondition(workload, kueue.WorkloadFinished, true, ReasonOutOfSync, status.Message, s.Now)
	return []*kueue.Workload{workload}, 0
}
