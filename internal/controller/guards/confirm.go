// Package guards protects a job against Kubernetes' races: caches that lag, deletions that the controller manager
// misses, and objects that have lost their owner.
package guards

import (
	"context"
	"slices"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	jobset "sigs.k8s.io/jobset/api/jobset/v1alpha2"

	"github.com/trainyard-dev/trainyard/internal/controller/diagnosis"
	"github.com/trainyard-dev/trainyard/internal/controller/kube"
	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
	"github.com/trainyard-dev/trainyard/pkg/lifecycle"
)

var jobSetKind = jobset.GroupVersion.WithKind("JobSet")

// Memory is what the guards remember of one job.
type Memory struct {
	// CreatedAttempt is the attempt whose JobSet was created and has not reached the cache.
	CreatedAttempt int32
	// oldestService is the first attempt whose Service may still exist.
	oldestService int32
}

// ReadJobSet returns the job's own JobSet, or nil. The snapshot has its Jobs and pods. The absence of an expected JobSet is
// a failure, or a reason to delete its Jobs and pods, which it would make again. Either needs better proof than a cache.
func ReadJobSet(ctx context.Context, c *kube.Cluster, s kube.Snapshot, memory *Memory) (*jobset.JobSet, error) {
	set, err := c.CachedJobSet(ctx, s.Key)
	if metav1.IsControlledBy(set, s.Job) && lifecycle.AttemptOf(set) == s.Job.Status.Attempt.Number {
		memory.CreatedAttempt = 0
	} else if expectsJobSet(s, memory.CreatedAttempt) {
		set = &jobset.JobSet{}
		err = c.APIReader.Get(ctx, s.Key, set)
		if apierrors.IsNotFound(err) {
			memory.CreatedAttempt = 0
		}
	}
	if err != nil || !metav1.IsControlledBy(set, s.Job) {
		return nil, client.IgnoreNotFound(err)
	}
	return set, nil
}

// expectsJobSet reports whether there is a sign that the current attempt's JobSet was made, and none that it was deleted.
func expectsJobSet(s kube.Snapshot, createdAttempt int32) bool {
	attempt := s.Job.Status.Attempt
	justCreated := attempt.MayHavePods() && createdAttempt == attempt.Number
	hasHadPods := slices.ContainsFunc(s.Observed.Pods, func(pod *lifecycle.Pod) bool { return pod.Attempt == attempt.Number }) ||
		slices.ContainsFunc(s.Job.Status.Roles, func(role api.RoleStatus) bool { return role.Ledger.Seen != "" })
	hasUndeletedChildren := slices.ContainsFunc(s.Observed.Jobs, func(job *lifecycle.Job) bool { return job.Attempt == attempt.Number && !job.Deleting }) ||
		slices.ContainsFunc(s.Observed.Pods, func(pod *lifecycle.Pod) bool { return pod.Attempt == attempt.Number && !pod.Deleting && !pod.Gone })
	return justCreated || attempt.State == api.AttemptLive && hasHadPods || hasUndeletedChildren
}

// ConfirmDecision asks the API server before a decision that can't be taken back, and returns kube.ErrStale if the
// caches have misled it.
func ConfirmDecision(ctx context.Context, c *kube.Cluster, s kube.Snapshot, decided *lifecycle.Decision) error {
	before, after := &s.Job.Status, &decided.Status
	// If the pods went because their JobSet did, that is one failure, which is counted when the cache shows it.
	if s.HasLiveJobSet() && countsFailure(before, after) {
		set := kube.MetadataOf(jobSetKind)
		if err := c.APIReader.Get(ctx, s.Key, set); client.IgnoreNotFound(err) != nil {
			return err
		}
		if set.UID != s.JobSet.UID || set.DeletionTimestamp != nil && s.JobSet.DeletionTimestamp == nil {
			return kube.ErrStale
		}
	}
	stopped := takesAttemptForStopped(before, after)
	actsOnMissingPods := decided.MissesPods && (countsFailure(before, after) || after.Attempt.State != before.Attempt.State)
	if !stopped && !actsOnMissingPods {
		return nil
	}
	pods, err := c.ReadPods(ctx, s.Key.Namespace, s.Job.UID)
	if err != nil {
		return err
	}
	if stopped && kube.CountMayRun(pods) > 0 || actsOnMissingPods && cacheLagsBehind(s, pods) {
		return kube.ErrStale
	}
	return nil
}

// countsFailure reports whether a decision counts a restart, or a pod as failed for good.
func countsFailure(before, after *api.TrainJobStatus) bool {
	return after.Restarts > before.Restarts ||
		!slices.EqualFunc(before.Roles, after.Roles, func(a, b api.RoleStatus) bool { return a.Ledger.Failed == b.Ledger.Failed })
}

// takesAttemptForStopped reports whether a decision needs the attempt to have no pod that may run. A new attempt, free
// quota and a final phase all rest on that, and a cache may not have seen the newest pods.
func takesAttemptForStopped(before, after *api.TrainJobStatus) bool {
	if !before.Attempt.MayHavePods() || after.Attempt.MayHavePods() && after.Attempt.Number == before.Attempt.Number {
		return false
	}
	allSucceeded := !slices.ContainsFunc(after.Roles, func(role api.RoleStatus) bool { return role.Succeeded < role.Desired })
	return !allSucceeded || after.Phase != api.PhaseSucceeded
}

// cacheLagsBehind reports whether the cache lacks one of the current attempt's pods, or still shows it behind its
// scheduling gate. An earlier leader may have seen it run.
func cacheLagsBehind(s kube.Snapshot, pods []*lifecycle.Pod) bool {
	cached := map[types.UID]*lifecycle.Pod{}
	for _, pod := range s.Observed.Pods {
		cached[pod.UID] = pod
	}
	return slices.ContainsFunc(pods, func(pod *lifecycle.Pod) bool {
		known := cached[pod.UID]
		lags := known == nil || known.State == lifecycle.PodGated && pod.State != lifecycle.PodGated
		return lags && pod.Attempt == s.Job.Status.Attempt.Number
	})
}

// ConfirmStuck asks the API server whether a Job has neither a pod nor a warning that its pods are refused. The Job's own
// count of its pods comes from a cache too.
func ConfirmStuck(ctx context.Context, c *kube.Cluster, diagnoser *diagnosis.Diagnoser, namespace string, job types.UID) (bool, error) {
	if refusal, err := diagnoser.LatestWarning(ctx, namespace, job); err != nil || refusal != "" {
		return false, err
	}
	pods := kube.MetadataListOf(corev1.SchemeGroupVersion.WithKind("Pod"))
	err := c.APIReader.List(ctx, pods, client.InNamespace(namespace), client.MatchingLabels{batchv1.ControllerUidLabel: string(job)})
	return err == nil && len(pods.Items) == 0, err
}
