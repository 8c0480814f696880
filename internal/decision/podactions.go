package decision

import (
	"slices"
	"strconv"
	"time"

	"github.com/samber/lo"

	"github.com/trainyard-dev/trainyard/internal/cause"
	"github.com/trainyard-dev/trainyard/internal/observed"
	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
	"github.com/trainyard-dev/trainyard/pkg/lifecycle"
	"github.com/trainyard-dev/trainyard/pkg/plan"
)

const (
	whyNodeIsLost    = "its node is lost"
	whyJobIsReplaced = "its Job was deleted and created again, which the garbage collector may have missed"
	whyStopIsOverdue = "its Job is suspended, and the Job controller has not stopped it"
	// With a back-off limit per index, the Job controller keeps its finalizer on a failed pod until it has created a replacement.
	whyJobIsSuspended = "the attempt has stopped, so the Job controller will never replace it"
)

// addForPod adds the actions that remove a pod, if it is to go.
func (a *Actions) addForPod(v *view, pod *observed.Pod, attemptIsOver bool) {
	if pod.Gone {
		return
	}
	// The Job controller itself removes the finalizers of a deleted attempt's pods.
	whyDelete, whyRemoveFinalizer := "its attempt is over", ""
	if !attemptIsOver {
		whyDelete, whyRemoveFinalizer = whyDeletePod(v, pod), whyRemovePodFinalizer(v, pod)
	}
	if whyRemoveFinalizer != "" && pod.HasJobFinalizer {
		a.RemovePodFinalizers = append(a.RemovePodFinalizers, PodAction{Pod: pod, Why: whyRemoveFinalizer})
	}
	if whyDelete != "" && !pod.Deleting {
		a.DeletePods = append(a.DeletePods, PodAction{Pod: pod, Why: whyDelete})
	}
	if mustForceDelete(v, pod) {
		a.ForceDeletePods = append(a.ForceDeletePods, PodAction{Pod: pod, Why: whyNodeIsLost})
	}
}

func whyDeletePod(v *view, pod *observed.Pod) string {
	r := roleInLiveAttempt(v, pod)
	switch {
	case v.Observed.ReplacedJobs.Has(pod.JobUID):
		return whyJobIsReplaced
	case mayRemoveFromLostNode(v, pod) && !mustForceDelete(v, pod):
		return whyNodeIsLost
	case stopIsOverdue(v, pod):
		return whyStopIsOverdue
	case isSurplus(v, pod):
		return "its Job has finished, and the Job controller will never stop it"
	case r == nil:
	case r.isRetired(pod):
		return "it is being replaced, or came too late to join the training"
	case pod.MayRun && pod.State == observed.PodFailed && r.failed.Has(r.index(pod)):
		return "it has failed for good, and another of its containers still runs"
	}
	return ""
}

func whyRemovePodFinalizer(v *view, pod *observed.Pod) string {
	r := roleInLiveAttempt(v, pod)
	switch {
	case pod.State == observed.PodGated && v.Observed.ReplacedJobs.Has(pod.JobUID):
		// If it lingered it would be marked as failed, though it never started.
		return whyJobIsReplaced
	case stopIsOverdue(v, pod):
		// Its end must not count as a failure, for which JobSet might restart the Jobs, and so delete the finished pods.
		return whyStopIsOverdue
	case r != nil && r.retired.Has(pod.UID):
		return "it is retired, and the Job controller should neither count it nor back off"
	}
	return v.supervisor.whyRemoveFinalizer(v, pod)
}

// roleInLiveAttempt returns the role of a current pod of a live attempt, and otherwise nil.
func roleInLiveAttempt(v *view, pod *observed.Pod) *role {
	if !v.attemptIsLive() || !v.isCurrent(pod) {
		return nil
	}
	return v.role(pod.Role)
}

func hasStoppedUnsuccessfully(pod *observed.Pod) bool {
	return !pod.MayRun && !pod.AwaitsFinalPhase && pod.State != observed.PodSucceeded
}

func mayRemoveFromLostNode(v *view, pod *observed.Pod) bool {
	return v.LostNodes.ForceDelete && (pod.MayRun || pod.AwaitsFinalPhase) && v.nodeIsLost(pod)
}

// mustForceDelete reports whether a pod would otherwise stay Terminating for ever. That loses no evidence, because the failure
// is written to status first. A kubelet that still responds gets the grace period of a plain deletion first.
func mustForceDelete(v *view, pod *observed.Pod) bool {
	return mayRemoveFromLostNode(v, pod) && (pod.Deleting || !v.Observed.DownNodes[pod.Node].Responding)
}

// LostPodsOfDeletedJobs returns the pods to force-delete among those whose TrainJob is gone, and how soon to ask again.
func LostPodsOfDeletedJobs(pods []*observed.Pod, down map[string]observed.DownNode, treatment LostNodePolicy, now time.Time) (lost []PodAction, requeueAfter time.Duration) {
	for _, pod := range pods {
		// A pod that nobody is deleting was orphaned on purpose.
		if node, isDown := down[pod.Node]; isDown && pod.Deleting && !pod.Gone && treatment.ForceDelete {
			isLost, wait := node.Lost(pod, treatment.Grace, now)
			requeueAfter = lifecycle.Sooner(requeueAfter, wait)
			if isLost {
				lost = append(lost, PodAction{Pod: pod, Why: "its job was deleted, and its node is lost"})
			}
		}
	}
	return lost, requeueAfter
}

// podsToStart picks the gated pods of a role that may start now: at most one for each index, and none beside the pod that it replaces.
func podsToStart(v *view, r *role) (starts []PodAction) {
	var occupied lifecycle.Indexes
	var waiting []*observed.Pod
	for _, pod := range r.pods {
		switch {
		case !pod.MayRun:
		case pod.State != observed.PodGated && r.retired.Has(pod.JobUID):
			// In a restart of the whole role, all old pods stop first.
			return nil
		case pod.State != observed.PodGated:
			occupied.Add(r.index(pod))
		case !pod.Deleting && !r.isBeingRemoved(pod) && !v.Observed.ReplacedJobs.Has(pod.JobUID):
			waiting = append(waiting, pod)
		}
	}
	if len(waiting) == 0 || !v.hasPassed(backoffEnd(r)) || r.status.Ledger.Suspect != nil || r.isFinishing() {
		return nil
	}
	avoided := v.Plan.AttemptOf(v.status).AvoidNodes
	excluded, _ := exclusions(v, r)
	hearsAll, limit := hearsAllAgents(v), podsToSchedule(v, r)
	readsGlobalIndex, earlierPods := r.ReadsAnnotation(plan.GlobalIndexAnnotation), podsOfEarlierRoles(v, r)
	for _, pod := range waiting {
		if index := r.index(pod); index < limit && !occupied.Has(index) && v.supervisor.wantsPod(r, index) {
			occupied.Add(index)
			start := PodStart{
				Index: index, RestartCount: r.status.Restarts, AvoidNodes: withBlamedNode(v, r, index, avoided), ExcludedNodes: excludedFor(v, r, pod, excluded),
			}
			if mustAwaitStart(v, r, index, hearsAll) {
				start.AwaitsStart = new(v.status.Attempt.RestartsInPlace)
				if r.isRestarting(index) {
					start.AwaitsStart = new(r.restart.Number)
				}
			}
			if isSpare(v, r, index) {
				start.Annotations = r.SpareAnnotations
			}
			if readsGlobalIndex {
				global := strconv.Itoa(int(earlierPods + index))
				start.Annotations = lo.Assign(start.Annotations, map[string]*string{plan.GlobalIndexAnnotation: &global})
			}
			starts = append(starts, PodAction{Pod: pod, Why: "its index needs a pod", Start: start})
		}
	}
	return starts
}

// podsOfEarlierRoles counts those of the training roles that the plan lists before this one.
func podsOfEarlierRoles(v *view, r *role) (count int32) {
	for _, earlier := range v.Plan.Roles[:slices.Index(v.Plan.Roles, r.Role)] {
		if earlier.Training() {
			count += v.role(earlier.Name).status.Desired
		}
	}
	return count
}

// isSpare reports whether the job goes on training while it has no pod of this index.
func isSpare(v *view, r *role, index int32) bool {
	return r.startedElastic && index >= v.Plan.SizedPods(v.status.Attempt.MinNodes)
}

// withBlamedNode adds the node for whose sake the pod of an index is replaced.
func withBlamedNode(v *view, r *role, index int32, nodes []string) []string {
	failure, _, found := lo.FindLastIndexOf(v.status.Failures, func(f api.Failure) bool { return f.Role == r.Name && f.Index == index })
	if !found || !failure.PodReplaced || !r.replacing.Has(index) || !cause.BlamesNode(failure) {
		return nodes
	}
	return lo.Union(nodes, []string{failure.Node})
}
