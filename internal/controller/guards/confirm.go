// Package guards protects a job against Kubernetes' races: caches that lag, deletions that the controller manager
// misses, and objects that have lost their owner.
package guards

import (
	"context"
	"slices"

	"github.com/samber/lo"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	jobset "sigs.k8s.io/jobset/api/jobset/v1alpha2"

	"github.com/trainyard-dev/trainyard/internal/controller/diagnosis"
	"github.com/trainyard-dev/trainyard/internal/controller/kube"
	"github.com/trainyard-dev/trainyard/internal/decision"
	"github.com/trainyard-dev/trainyard/internal/observed"
	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
)

var jobSetKind = jobset.GroupVersion.WithKind("JobSet")

// Memory is what the guards remember of one job.
type Memory struct {
	// CreatedAttempt is the attempt whose JobSet was created and has not reached the cache.
	CreatedAttempt int32
	// oldestService is the first attempt whose Service may still exist.
	oldestService int32
}

// ReadJobSet returns the job's own JobSet, or nil. The findings have its Jobs and pods. The absence of an expected JobSet is
// a failure, or a reason to delete its Jobs and pods, which it would make again. Either needs better proof than a cache.
func ReadJobSet(ctx context.Context, c *kube.Cluster, f kube.Findings, memory *Memory) (*jobset.JobSet, error) {
	set, err := c.CachedJobSet(ctx, f.Key)
	if metav1.IsControlledBy(set, f.Job) && observed.AttemptOf(set) == f.Job.Status.Attempt.Number {
		memory.CreatedAttempt = 0
	} else if expectsJobSet(f, memory.CreatedAttempt) {
		set = &jobset.JobSet{}
		err = c.APIReader.Get(ctx, f.Key, set)
		if apierrors.IsNotFound(err) {
			memory.CreatedAttempt = 0
		}
	}
	if err != nil || !metav1.IsControlledBy(set, f.Job) {
		return nil, client.IgnoreNotFound(err)
	}
	return set, nil
}

// expectsJobSet reports whether there is a sign that the current attempt's JobSet was made, and none that it was deleted.
func expectsJobSet(f kube.Findings, createdAttempt int32) bool {
	attempt := f.Job.Status.Attempt
	justCreated := attempt.MayHavePods() && createdAttempt == attempt.Number
	hasHadPods := slices.ContainsFunc(f.Observed.Pods, func(pod *observed.Pod) bool { return pod.Attempt == attempt.Number }) ||
		slices.ContainsFunc(f.Job.Status.Roles, func(role api.RoleStatus) bool { return role.Ledger.Seen != "" })
	hasUndeletedChildren := slices.ContainsFunc(f.Observed.Jobs, func(job *observed.Job) bool { return job.Attempt == attempt.Number && !job.Deleting }) ||
		slices.ContainsFunc(f.Observed.Pods, func(pod *observed.Pod) bool { return pod.Attempt == attempt.Number && !pod.Deleting && !pod.Gone })
	return justCreated || attempt.State == api.AttemptLive && hasHadPods || hasUndeletedChildren
}

// Confirm asks the API server whether a decision's assumptions hold, and returns kube.ErrStale if the caches have misled it.
func Confirm(ctx context.Context, c *kube.Cluster, f kube.Findings, assumed decision.Assumptions) error {
	if assumed.JobSetExists {
		set := kube.MetadataOf(jobSetKind)
		if err := c.APIReader.Get(ctx, f.Key, set); client.IgnoreNotFound(err) != nil {
			return err
		}
		if set.UID != f.JobSet.UID || set.DeletionTimestamp != nil && f.JobSet.DeletionTimestamp == nil {
			return kube.ErrStale
		}
	}
	if !assumed.NoPodRuns && !assumed.MissingPodsAreGone && len(assumed.StillRunning) == 0 {
		return nil
	}
	pods, err := c.ReadPods(ctx, f.Key.Namespace, f.Job.UID)
	if err != nil {
		return err
	}
	if assumed.NoPodRuns && observed.AnyMayRun(pods) || assumed.MissingPodsAreGone && cacheLagsBehind(f, pods) {
		return kube.ErrStale
	}
	mayRun := lo.SliceToMap(pods, func(pod *observed.Pod) (types.UID, bool) { return pod.UID, pod.MayRun })
	if slices.ContainsFunc(assumed.StillRunning, func(pod *observed.Pod) bool { return !mayRun[pod.UID] }) {
		return kube.ErrStale
	}
	return nil
}

// ConfirmJob returns kube.ErrStale unless the API server has this very version of the job. The cache may lack a status
// that an earlier leader wrote, or one whose write took effect although its answer was lost.
func ConfirmJob(ctx context.Context, c *kube.Cluster, job *api.TrainJob) error {
	stored := kube.MetadataOf(api.GroupVersion.WithKind(api.TrainJobKind))
	if err := c.APIReader.Get(ctx, client.ObjectKeyFromObject(job), stored); client.IgnoreNotFound(err) != nil {
		return err
	}
	if stored.ResourceVersion != job.ResourceVersion {
		return kube.ErrStale
	}
	return nil
}

// cacheLagsBehind reports whether the cache lacks one of the current attempt's pods, or still shows it behind its
// scheduling gate. An earlier leader may have seen it run.
func cacheLagsBehind(f kube.Findings, pods []*observed.Pod) bool {
	cached := lo.KeyBy(f.Observed.Pods, func(pod *observed.Pod) types.UID { return pod.UID })
	return slices.ContainsFunc(pods, func(pod *observed.Pod) bool {
		known := cached[pod.UID]
		lags := known == nil || known.State == observed.PodGated && pod.State != observed.PodGated
		return lags && pod.Attempt == f.Job.Status.Attempt.Number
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
