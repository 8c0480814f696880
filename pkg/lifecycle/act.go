package lifecycle

import (
	"slices"
	"time"

	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
)

// Actions is what to do to the cluster, in the order of the fields. Each is safe to repeat.
type Actions struct {
	DeleteJobSet, SuspendJobSet bool
	// DeleteJobsInBackground are deleted at once. DeleteJobsInForeground are deleted in the foreground, so that JobSet makes
	// them again only when their pods are gone.
	DeleteJobsInBackground, DeleteJobsInForeground []*Job
	// DeleteStuckJobs are deleted only if they are still as they were seen, for JobSet to make them again.
	DeleteStuckJobs []*Job
	// RemovePodFinalizers lose the Job controller's finalizer. It then replaces them at once, with no back-off.
	RemovePodFinalizers         []*Pod
	DeletePods, ForceDeletePods []*Pod
	// DeleteCompanions removes the companions that belong to an attempt.
	DeleteCompanions bool

	CreateJobSet, ResizeJobSet bool
	RemoveSchedulingGates      []GateRemoval
	DeleteTrainJob             bool
}

// GateRemoval lets a gated pod start.
type GateRemoval struct {
	Pod                 *Pod
	Index, RestartCount int32
	// The pod should prefer not to run on AvoidNodes, and must not run on ExcludedNodes.
	AvoidNodes, ExcludedNodes []string
}

func (d *decider) act() {
	keep := d.keepsPods() && !d.expired(d.Plan.Ending.JobSetTTL)
	removed := d.Status.Attempt.Number
	if d.live() || keep {
		removed--
	}
	d.remove(removed)
	d.DeleteCompanions = !d.live()
	d.DeleteTrainJob = d.expired(d.Plan.Ending.TTL)
	d.removeAbandonedPods(removed)
	d.removeLostPods(removed)
	d.removeJobFinalizers(removed)

	switch set := d.jobSet(); {
	case d.unbuilt():
		d.CreateJobSet = d.Observed.JobSet == nil && d.Observed.PodsOfDeletedJob == 0 && !d.anyLive() && d.jobsForgotten()
	case d.live():
		for _, r := range d.roles {
			d.tend(r)
			d.ResizeJobSet = d.ResizeJobSet || r.regroups && set != nil && set.Pods[r.Name] != r.status.Desired
		}
	case keep && (d.Status.Attempt.MayHavePods() || d.anyLive()) && !set.Suspended && !set.Completed && !set.Failed:
		// A suspension would delete a failed pod, and its log, if its phase still said Running.
		d.SuspendJobSet = !slices.ContainsFunc(d.Observed.Pods, d.awaitsFinalStatus)
	}
}

// jobControllerBurst is how many pods the Job controller can let go of at once, at its default rate limit.
const jobControllerBurst = 30

// jobsForgotten reports whether the Job controller has seen the earlier attempts' Jobs go, which it shows by
// letting go of their pods. It knows a Job by name, so if it met the next one first, it could wait for hours
// for pods that it had made for the last. A large job doesn't wait for more than the first burst.
func (d *decider) jobsForgotten() bool {
	// The job may have changed size since, so the pods' own indexes tell how many there were at least.
	type extent struct{ jobs, pods int32 }
	extents := map[string]extent{}
	var tracked, total int64
	for _, pod := range d.Observed.Pods {
		if pod.HasJobFinalizer && !pod.Gone {
			tracked++
			known := extents[pod.Role]
			extents[pod.Role] = extent{max(known.jobs, pod.JobIndex+1), max(known.pods, pod.PodIndex+1)}
		}
	}
	for _, role := range extents {
		total += int64(role.jobs) * int64(role.pods)
	}
	return tracked == 0 || total-tracked >= jobControllerBurst
}

// barrenAfter leaves time to find out that a Job's pods are being refused.
const barrenAfter = 15 * time.Second

// stuck reports whether the Job controller makes no pods for a Job, and gives no reason. Then it is waiting
// for those of an earlier Job of that name, and stops only when it finds the name free.
func (d *decider) stuck(r *role, job *Job) bool {
	if job.NoPodsSince.IsZero() || r.status.Desired == 0 || d.Observed.StartProblem.Reason == ReasonPodsRefused {
		return false
	}
	// A Job doesn't count the pods that its own policy ignores, and backs off before it replaces them.
	if d.Plan.Ending.TemplateRestarts && r.Job.Template.Spec.PodFailurePolicy != nil && r.seen.Has(r.offset(job.Index)) {
		return false
	}
	hasPods := slices.ContainsFunc(r.pods, func(pod *Pod) bool { return pod.JobUID == job.UID })
	return !hasPods && d.reached(job.NoPodsSince.Add(barrenAfter))
}

func (d *decider) expired(ttl *time.Duration) bool {
	return ttl != nil && d.Status.EndTime != nil && d.reached(d.Status.EndTime.Add(*ttl))
}

// remove deletes all that belongs to attempts up to this one. The garbage collector would get there
// too, but a second later at each of the three levels.
func (d *decider) remove(upTo int32) {
	set := d.Observed.JobSet
	d.DeleteJobSet = set != nil && set.Attempt <= upTo && !set.Deleting
	for _, job := range d.Observed.Jobs {
		if job.Attempt <= upTo && !job.Deleting {
			d.DeleteJobsInBackground = append(d.DeleteJobsInBackground, job)
		}
	}
	for _, pod := range d.Observed.Pods {
		if pod.Attempt <= upTo {
			d.deletePod(pod)
		}
	}
}

func (d *decider) deletePod(pod *Pod) {
	if !pod.Deleting && !pod.Gone {
		d.DeletePods = append(d.DeletePods, pod)
	}
}

func (d *decider) forgetPod(pod *Pod) {
	if pod.HasJobFinalizer && !pod.Gone && !slices.Contains(d.RemovePodFinalizers, pod) {
		d.RemovePodFinalizers = append(d.RemovePodFinalizers, pod)
	}
}

// removeJobFinalizers frees the pods that the Job controller would hold for ever. With a back-off limit per index,
// it keeps its finalizer on a failed or deleted pod until it has made a replacement. It makes none for a suspended
// Job, and can make none in a namespace that is being deleted, which in turn waits for its pods before its Jobs.
func (d *decider) removeJobFinalizers(removed int32) {
	template := d.Plan.Ending.TemplateRestarts
	for _, pod := range d.Observed.Pods {
		r := d.role(pod.Role)
		if pod.Attempt <= removed || pod.MayRun || pod.AwaitsFinalPhase || pod.State == PodSucceeded || r != nil && !d.Plan.Gated(r.Role) && !template {
			continue
		}
		// The template's own policy has to count each failed pod, and a deleted Job's pods are let go anyway.
		deleted := d.live() && pod.Deleting && !template && r != nil && !r.retired.Has(pod.JobUID)
		if deleted || d.Status.Attempt.State == api.AttemptStopped {
			d.forgetPod(pod)
		}
	}
}

// removeAbandonedPods stands in for the garbage collector, which may have missed that their Job was replaced.
func (d *decider) removeAbandonedPods(removed int32) {
	for _, pod := range d.Observed.Pods {
		if pod.Attempt <= removed || !d.Observed.ReplacedJobs.Has(pod.JobUID) {
			continue
		}
		// If it lingered it would be marked as failed, though it never started.
		if pod.State == PodGated {
			d.forgetPod(pod)
		}
		d.deletePod(pod)
	}
}

// removeLostPods force-deletes the pods of lost nodes, which would otherwise stay Terminating for ever.
// By now the status holds whatever evidence they gave.
func (d *decider) removeLostPods(removed int32) {
	for _, pod := range d.Observed.Pods {
		if pod.Gone || !pod.MayRun && !pod.AwaitsFinalPhase || !d.Nodes.ForceDelete || !d.lost(pod) {
			continue
		}
		if d.Observed.DownNodes[pod.Node].Responding && !pod.Deleting {
			// Its kubelet gets the grace period to stop it first.
			d.deletePod(pod)
			continue
		}
		// The Job controller lets go of a removed attempt's pods itself. Under the template's own policy, it has
		// to count the pod as failed.
		if pod.Attempt > removed && !d.Plan.Ending.TemplateRestarts {
			d.forgetPod(pod)
		}
		d.ForceDeletePods = append(d.ForceDeletePods, pod)
	}
}

// tend removes a live role's retired pods, and releases those that may start.
func (d *decider) tend(r *role) {
	for _, job := range r.jobs {
		if r.retired.Has(job.UID) && !job.Deleting {
			d.DeleteJobsInForeground = append(d.DeleteJobsInForeground, job)
		} else if d.stuck(r, job) {
			d.DeleteStuckJobs = append(d.DeleteStuckJobs, job)
		}
	}
	var occupied Indexes
	oldPodsLive := false
	for _, pod := range r.pods {
		if r.retired.Has(pod.UID) {
			d.forgetPod(pod)
		}
		// A pod that has failed for good may still have a sidecar running.
		if r.isRetired(pod) || pod.MayRun && pod.State == PodFailed && r.failed.Has(r.index(pod)) {
			d.deletePod(pod)
		}
		if pod.MayRun && pod.State != PodGated {
			occupied.Add(r.index(pod))
			oldPodsLive = oldPodsLive || r.retired.Has(pod.JobUID)
		}
	}
	if _, waiting := d.backoff(r); waiting || oldPodsLive || r.status.Ledger.Suspect != nil || r.finishing() {
		return
	}
	avoided, excludedFor := d.Plan.AttemptOf(&d.Status).AvoidNodes, d.exclusions(r)
	for _, pod := range r.pods {
		index := r.index(pod)
		wanted := d.Plan.Ending.TemplateRestarts || !r.seen.Has(index) && !r.ended(index)
		staying := pod.MayRun && !pod.Deleting && !r.leaving(pod) && !d.Observed.ReplacedJobs.Has(pod.JobUID)
		if pod.State == PodGated && staying && wanted && !occupied.Has(index) {
			occupied.Add(index)
			d.RemoveSchedulingGates = append(d.RemoveSchedulingGates, GateRemoval{
				Pod: pod, Index: index, RestartCount: r.status.Restarts, AvoidNodes: avoided, ExcludedNodes: excludedFor(index),
			})
		}
	}
}
