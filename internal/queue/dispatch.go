package queue

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"github.com/trainyard-dev/trainyard/internal/decision"
	"github.com/trainyard-dev/trainyard/internal/explain"
	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
	"github.com/trainyard-dev/trainyard/pkg/plan"
)

// On the manager cluster, a job that uses MultiKueue has a Workload and no pods. Its status has one writer at a time:
// Kueue while the job IsOnWorker, and Trainyard before and after. When the Workload is evicted, Kueue has the worker cluster stop
// the pods and goes on copying the status. Trainyard releases the quota once that shows no pods, and Kueue then deletes the copy.
// A deactivation is not so orderly. Kueue deletes the copy at once, since its Workload's spec differs, and creates both anew.

const (
	// sentAnnotation holds the sentFields of the job as it was when its Workload was created.
	sentAnnotation = "trainyard.dev/sent-fields"
	// noCheckAnnotation marks a Workload that Trainyard has deactivated, because it was admitted with no MultiKueue check.
	noCheckAnnotation = "trainyard.dev/not-dispatched"
	reasonNoCheck     = "NotAMultiKueueQueue"
	// reasonRecalled is that of the eviction by which Trainyard takes a job back from its worker cluster.
	reasonRecalled = "SuspendedOrStopped"

	// stopPatience is how long a worker cluster has, beyond the pods' grace period, to report that they have stopped.
	stopPatience = 30 * time.Second
)

// prepareForDispatch gives a Workload a name that no earlier one of the job had. A worker cluster that was lost may still
// have a copy of that one, which Kueue would prefer to the newer copy.
// ManagerJobOf relies on the prefix, which the API server would cut at 58 characters.
func prepareForDispatch(workload *kueue.Workload, job *api.TrainJob) {
	workload.Name, workload.GenerateName = "", fmt.Sprintf("trainjob-%.31s-%s-", job.Name, plan.Digest(job.UID))
	// A map of strings always encodes.
	sent, _ := json.Marshal(sentFields(job))
	workload.Annotations[sentAnnotation] = string(sent)
}

// ManagerJobOf returns a key that all copies of one job on the manager cluster share: their Workloads' name, less its random end.
// It is empty for a job that is no copy.
func ManagerJobOf(job *api.TrainJob) string {
	name := job.PrebuiltWorkload()
	return name[:max(strings.LastIndex(name, "-"), 0)]
}

// addToDispatch keeps the oldest Workload as the base. There is a second only if a request to create one took effect late.
func (s *State) addToDispatch(workload *kueue.Workload) {
	if s.Base == nil || cmp.Or(workload.CreationTimestamp.Compare(s.Base.CreationTimestamp.Time), strings.Compare(workload.Name, s.Base.Name)) < 0 {
		s.Base, workload = workload, s.Base
	}
	if workload != nil {
		s.strays = append(s.strays, workload)
	}
}

// IsOnWorker reports whether a worker cluster has been given the job, and may still have pods for it.
func (s *State) IsOnWorker() bool {
	base := s.Base
	if base == nil || !s.Plan.Job.UsesMultiKueue() || isTrue(base, kueue.WorkloadFinished) || s.hadNoCheck() {
		return false
	}
	// An eviction by Kueue clears the cluster's name.
	return s.WorkerCluster() != "" || isBeingEvicted(base) && isTrue(base, kueue.WorkloadAdmitted)
}

// WorkerCluster names the cluster that the job's Workload is assigned to, if any.
func (s *State) WorkerCluster() string {
	if s.Base == nil {
		return ""
	}
	return ptr.Deref(s.Base.Status.ClusterName, "")
}

func (s *State) hadNoCheck() bool { return s.Base.Annotations[noCheckAnnotation] != "" }

func (s *State) isRecalled() bool {
	return condition(s.Base, kueue.WorkloadEvicted).Reason == reasonRecalled
}

// UnsentEdits returns the paths of the fields that have changed since the job's Workload was created.
func (s *State) UnsentEdits() []string {
	var sent map[string]string
	if json.Unmarshal([]byte(s.Base.Annotations[sentAnnotation]), &sent) != nil {
		return nil
	}
	return differing(sent, sentFields(s.Plan.Job))
}

// StatusOnManager returns the status to decide from when no worker cluster has the job. Of a worker's status it keeps
// the history, and drops whatever tells of pods.
func StatusOnManager(job *api.TrainJob) api.TrainJobStatus {
	last := job.Status
	if !job.IsDispatched() || last.Phase.Final() {
		return last
	}
	status := api.TrainJobStatus{
		Queue: last.Queue, Outcome: last.Outcome, Failures: last.Failures, Restarts: last.Restarts,
		StartTime: last.StartTime, StartRunningTime: last.StartRunningTime,
	}
	if last.Phase == api.PhasePending && !last.Attempt.MayHavePods() {
		status.Dispatch.LastRefusal = "Worker cluster " + job.Annotations[api.WorkerClusterAnnotation] + " could not start the job: " + last.Message
	}
	return status
}

// Outcome is how the job ended by its Workload, or nil. It keeps a job from running again if its last status never arrived.
func (s *State) Outcome() *api.Outcome {
	phases := map[string]api.Phase{kueue.WorkloadFinishedReasonSucceeded: api.PhaseSucceeded, kueue.WorkloadFinishedReasonFailed: api.PhaseFailed}
	if s.Base == nil || !isTrue(s.Base, kueue.WorkloadFinished) {
		return nil
	}
	if finished := condition(s.Base, kueue.WorkloadFinished); phases[finished.Reason] != "" {
		return &api.Outcome{Phase: phases[finished.Reason], Reason: "WorkloadFinished", Message: finished.Message}
	}
	return nil
}

// ChangesOnManager is Changes for a job that uses MultiKueue. The status may be a worker cluster's.
func (s *State) ChangesOnManager(status *api.TrainJobStatus) (changes Changes) {
	switch base := s.Base; {
	case base == nil || status.Phase.Final():
		changes = s.Changes(Usage{Status: status})
	case s.IsOnWorker():
		changes = s.changesWhileOnWorker(status)
	case Admitted(base) && !s.hadNoCheck():
		changes.Update = append(changes.Update, deactivatedForNoCheck(base))
	case s.isRecalled() && isActive(base), s.hadNoCheck() && (isActive(base) || s.cannotUseBase()):
		changes.Delete = append(changes.Delete, base)
	default:
		changes = s.Changes(Usage{Status: status})
	}
	changes.Delete = lo.Union(changes.Delete, s.strays)
	return changes
}

func (s *State) changesWhileOnWorker(status *api.TrainJobStatus) (changes Changes) {
	base, job := s.Base, s.Plan.Job
	stop := api.Phase(job.Annotations[api.StopAnnotation])
	isReported := status.Dispatch.Workload == base.Name
	switch {
	case Admitted(base) && (ptr.Deref(job.Spec.Suspend, false) || stop == api.PhasePreempted || stop == api.PhaseFailed):
		// An eviction stops the pods before anything is deleted, and tells when they are gone.
		changes.UpdateStatus = append(changes.UpdateStatus, withRecall(base, s.Now))
	case Admitted(base):
		ready := isReported && (status.Phase == api.PhaseRunning || status.Phase == api.PhaseTerminating || decision.StartsWithDownload(s.Plan, status))
		if ready != isTrue(base, kueue.WorkloadPodsReady) {
			changes.UpdateStatus = append(changes.UpdateStatus, withPodsReady(base, ready, s.Now))
		}
	case base.DeletionTimestamp != nil || isBeingEvicted(base):
		// Once the cluster's name is cleared, Kueue may replace the copy, and a new one knows nothing of the old one's pods.
		wasRefused := status.Phase == api.PhasePending && isActive(base)
		mayBeNewCopy := s.WorkerCluster() == "" && status.Attempt.Number == 0 && !wasRefused
		hasNoPods := isReported && !mayBeNewCopy && !status.Attempt.MayHavePods() && status.Phase != api.PhaseRestarting
		stoppedInOrder := hasNoPods && status.Attempt.State == api.AttemptStopped && status.Phase == api.PhaseQueued
		wait := s.stopDeadline().Sub(s.Now)
		switch {
		case !hasNoPods && wait > 0:
			changes.RecheckAfter = wait
		case base.DeletionTimestamp == nil && (stoppedInOrder && !s.isRecalled() || !isActive(base)):
			// It keeps its place in the queue, its execution time and its deactivation.
			changes.UpdateStatus = append(changes.UpdateStatus, withQuotaReleased(base, s.Now))
		default:
			changes.Delete = append(changes.Delete, base)
		}
	}
	return changes
}

// stopDeadline is when a worker cluster that doesn't report the end of its pods is given up. A lost one never reports it.
func (s *State) stopDeadline() time.Time {
	// The pods began to stop at the eviction or at the deletion, whichever came first. Kueue evicts deleted Workloads too.
	since := condition(s.Base, kueue.WorkloadEvicted).LastTransitionTime
	if deleted := s.Base.DeletionTimestamp; !isBeingEvicted(s.Base) || deleted.Before(&since) {
		since = *deleted
	}
	var grace int64
	for _, set := range s.Base.Spec.PodSets {
		grace = max(grace, ptr.Deref(set.Template.Spec.TerminationGracePeriodSeconds, corev1.DefaultTerminationGracePeriodSeconds))
	}
	return since.Add(plan.Seconds(grace)).Add(stopPatience)
}

// withRecall returns an evicted copy of a Workload. It keeps the cluster's name, so that Kueue nominates no other.
func withRecall(workload *kueue.Workload, now time.Time) *kueue.Workload {
	workload = workload.DeepCopy()
	setCondition(workload, kueue.WorkloadEvicted, true, reasonRecalled, "The job was suspended or stopped", now)
	return workload
}

func deactivatedForNoCheck(workload *kueue.Workload) *kueue.Workload {
	workload = workload.DeepCopy()
	workload.Spec.Active = new(false)
	metav1.SetMetaDataAnnotation(&workload.ObjectMeta, noCheckAnnotation, "true")
	return workload
}

// explainMultiKueue says why a job is not admitted where that has to do with MultiKueue, on either kind of cluster.
func (s *State) explainMultiKueue() explain.Why {
	base, job := s.Base, s.Plan.Job
	rejectedFor := func(text string) bool {
		return slices.ContainsFunc(base.Status.AdmissionChecks, func(check kueue.AdmissionCheckState) bool {
			return check.State == kueue.CheckStateRejected && strings.Contains(check.Message, text)
		})
	}
	switch {
	case s.isPrebuilt() && (base == nil || isDeletedOrFinished(base)):
		return explain.Because("WorkloadRemoved", "MultiKueue made this copy of the job for Workload %s, which is missing or finished", job.PrebuiltWorkload())
	case s.isPrebuilt() && !isActive(base):
		// Kueue deactivates a Workload first, and evicts it a moment later.
		why := cmp.Or(condition(base, kueue.WorkloadEvicted).Message, "The workload is deactivated")
		return explain.Because(kueue.WorkloadDeactivated, "Going back to the manager cluster: %s", why)
	case base == nil || isDeletedOrFinished(base):
	case s.isRecalled() && isActive(base):
		return explain.Because("Pending", "Waiting in queue %s: its Workload is being replaced", s.Name)
	case job.UsesMultiKueue() && (Admitted(base) || s.hadNoCheck()):
		return explain.Because(reasonNoCheck, "spec.managedBy leaves the job to MultiKueue, but queue %s admitted it with no MultiKueue admission check. "+
			"Move it to a queue that has one with the label %s, or create it anew without spec.managedBy", s.Name, plan.QueueLabel)
	case rejectedFor("spec.managedBy") && !job.UsesMultiKueue():
		return explain.Because("ManagedByRequired", "Queue %s sends its jobs to other clusters with MultiKueue, and takes only those with spec.managedBy: %s. "+
			"That field can't change, so create the job anew with it, as `trainyard run --multikueue` does, or in another queue", s.Name, api.MultiKueueController)
	case rejectedFor("No multikueue adapter"):
		return explain.Because("MultiKueueNotConfigured", "Queue %s uses MultiKueue, which doesn't know TrainJobs. Ask the platform team to add "+
			"TrainJob.v1alpha1.trainyard.dev to multiKueue.externalFrameworks in Kueue's configuration, and then delete the Workload %s", s.Name, base.Name)
	}
	return explain.Why{}
}
