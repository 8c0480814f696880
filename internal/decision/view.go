package decision

import (
	"slices"
	"time"

	"github.com/samber/lo"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	jobset "sigs.k8s.io/jobset/api/jobset/v1alpha2"

	"github.com/trainyard-dev/trainyard/internal/observed"
	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
)

// view is the job as the steps so far have left it. Its methods are the questions that several steps ask, and change nothing.
type view struct {
	Input
	// status is the new one. The one before this decision is Plan.Job.Status.
	status *api.TrainJobStatus
	// roles is empty for a job whose phase was final before this decision.
	roles      []*role
	plugins    *plugins
	supervisor supervisor
}

func (v *view) role(name string) *role {
	return lo.FindOrElse(v.roles, nil, func(r *role) bool { return r.Name == name })
}

func (v *view) anyRole(match func(*role) bool) bool { return slices.ContainsFunc(v.roles, match) }

// timestamp is now as status stores it: in whole seconds.
func (v *view) timestamp() *metav1.Time { return new(metav1.NewTime(v.Now).Rfc3339Copy()) }

// condition returns one of the new status's conditions, or an empty one.
func (v *view) condition(kind string) metav1.Condition {
	return ptr.Deref(meta.FindStatusCondition(v.status.Conditions, kind), metav1.Condition{})
}

func (v *view) hasPassed(deadline time.Time) bool { return !v.Now.Before(deadline) }

func (v *view) isSuspended() bool {
	return ptr.Deref(v.Plan.Job.Spec.Suspend, false) || v.Queue != nil && v.Queue.Deactivated
}

// isPaused reports whether the job is suspended or waits for its queue. Its pods must then stop, and none may start.
func (v *view) isPaused() bool {
	// An attempt that has been built is covered by the quota that it started on.
	built := v.status.Attempt.MayHavePods() && v.Observed.JobSet != nil
	return v.isSuspended() || v.Queue != nil && (!v.Queue.Admitted || v.Queue.Outdated && !built)
}

func (v *view) attemptIsLive() bool { return v.status.Attempt.State == api.AttemptLive }

// jobSet returns the current attempt's JobSet, or nil.
func (v *view) jobSet() *observed.JobSet {
	if set := v.Observed.JobSet; set != nil && set.Attempt == v.status.Attempt.Number {
		return set
	}
	return nil
}

// attemptHadPods reports whether any pod of the current attempt has ever been seen.
func (v *view) attemptHadPods() bool {
	return v.anyRole(func(r *role) bool { return r.seen.Len() > 0 || len(r.pods) > 0 })
}

// attemptIsUnbuilt reports whether the attempt is live, but has nothing in the cluster yet.
func (v *view) attemptIsUnbuilt() bool {
	return v.attemptIsLive() && v.jobSet() == nil && !v.attemptHadPods()
}

// isCurrent reports whether a pod belongs to the current attempt, and to the latest restart that JobSet made in it.
func (v *view) isCurrent(pod *observed.Pod) bool {
	restarts := v.status.Attempt.JobSetRestarts
	if set := v.jobSet(); set != nil {
		restarts = max(restarts, set.Restarts)
	}
	return pod.Attempt == v.status.Attempt.Number && pod.JobSetRestarts == restarts
}

// anyPodMayRun covers the pods of every attempt.
func (v *view) anyPodMayRun() bool { return observed.AnyMayRun(v.Observed.Pods) }

func (v *view) allPodsSucceeded() bool {
	return !v.anyRole(func(r *role) bool { return r.succeeded.Len() < r.status.Desired })
}

// nodeIsLost reports whether a pod's node has been down for long enough to give the pod up.
func (v *view) nodeIsLost(pod *observed.Pod) bool {
	node, down := v.Observed.DownNodes[pod.Node]
	if !down {
		return false
	}
	lost, _ := node.Lost(pod, v.LostNodes.Grace, v.Now)
	return lost
}

// nodeIsInOutage reports whether nobody can tell, for now, whether a pod still runs.
func (v *view) nodeIsInOutage(pod *observed.Pod) bool {
	return v.Observed.DownNodes[pod.Node].InOutage && !v.nodeIsLost(pod)
}

// minPods is how many of a role's pods must have started for the job to train.
func (v *view) minPods(r *role) int32 {
	if r.startedElastic {
		return min(r.status.Desired, v.Plan.SizedPods(v.status.Attempt.MinNodes))
	}
	return r.countMembers()
}

// unmetDependency returns a role that this one waits for, by dependsOn, before it gets any pods, or nil.
func (v *view) unmetDependency(r *role) (*role, jobset.DependsOnStatus) {
	if len(r.pods) > 0 {
		return nil, ""
	}
	for _, dependency := range slices.Concat(r.Job.DependsOn, lo.FromPtr(v.jobSet()).DependsOn[r.Name]) {
		other := v.role(dependency.Name)
		if other == nil {
			continue
		}
		done := other.succeeded.Len()
		if dependency.Status == jobset.DependencyReady {
			done += other.countPods(isReady)
		}
		if done < other.status.Desired {
			return other, dependency.Status
		}
	}
	return nil, ""
}

// backoffEnd returns when all of these roles may start pods again after a crash loop.
func backoffEnd(roles ...*role) (end time.Time) {
	for _, r := range roles {
		if notBefore := r.status.Budget.NotBefore; notBefore != nil {
			end = lo.Latest(end, notBefore.Time)
		}
	}
	return end
}
