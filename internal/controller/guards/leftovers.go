package guards

import (
	"context"
	"fmt"
	"slices"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/trainyard-dev/trainyard/internal/controller/kube"
	"github.com/trainyard-dev/trainyard/internal/observed"
	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
	"github.com/trainyard-dev/trainyard/pkg/lifecycle"
)

// If an object is deleted and recreated while the controller manager's watch is down, the relist shows an update and
// no deletion. The dependents of the first object are then left over. Attempts reuse names, and so does JobSet when
// it makes a deleted Job again.

const (
	// finalizerTimeout covers the longest back-off of the controller manager's watches.
	finalizerTimeout = time.Minute
	// finalizerBatch keeps a reconcile short. The pods' own events enqueue the job again.
	finalizerBatch = 16
	// serviceAttempts is how many earlier attempts' Services are looked for, at one request each.
	serviceAttempts = 3
)

// ReplacedJobs finds the Jobs that were deleted and recreated, and have left pods behind that nobody is deleting.
func ReplacedJobs(ctx context.Context, c *kube.Cluster, f kube.Findings) (sets.Set[types.UID], error) {
	type place struct {
		attempt, index int32
		role           string
	}
	jobAt := make(map[place]types.UID, len(f.Observed.Jobs))
	for _, job := range f.Observed.Jobs {
		jobAt[place{job.Attempt, job.Index, job.Role}] = job.UID
	}
	replaced := sets.New[types.UID]()
	for _, pod := range f.Observed.Pods {
		current, exists := jobAt[place{pod.Attempt, pod.JobIndex, pod.Role}]
		// A pod with no Job was orphaned on purpose.
		if exists && current != pod.JobUID && pod.JobUID != "" && !pod.Deleting && !pod.Gone {
			replaced.Insert(pod.JobUID)
		}
	}
	if replaced.Len() == 0 {
		return nil, nil
	}
	// The pod's Job may as well be the newer one, which the cache doesn't show yet.
	jobs := kube.MetadataListOf(batchv1.SchemeGroupVersion.WithKind("Job"))
	err := c.APIReader.List(ctx, jobs, client.InNamespace(f.Key.Namespace), client.MatchingLabels{api.JobUIDLabel: string(f.Job.UID)})
	for i := range jobs.Items {
		replaced.Delete(jobs.Items[i].UID)
	}
	return replaced, err
}

// LeftoverFinalizers returns the deleted pods that still have the Job controller's finalizer though their Job is long gone,
// and when to ask again.
func LeftoverFinalizers(ctx context.Context, c *kube.Cluster, f kube.Findings, pods []*observed.Pod) (overdue []*observed.Pod, wait time.Duration, err error) {
	for _, pod := range pods {
		if pod.BlockedByFinalizerSince.IsZero() || pod.Gone {
			continue
		}
		left := pod.BlockedByFinalizerSince.Add(finalizerTimeout).Sub(f.Now)
		wait = lifecycle.Sooner(wait, left)
		if left <= 0 {
			overdue = append(overdue, pod)
		}
	}
	if len(overdue) == 0 {
		return nil, wait, nil
	}
	jobs, err := c.CachedJobs(ctx, f.Key)
	if err != nil {
		return nil, wait, err
	}
	overdue = slices.DeleteFunc(overdue, func(pod *observed.Pod) bool {
		return slices.ContainsFunc(jobs, func(job batchv1.Job) bool { return job.UID == pod.JobUID })
	})
	return overdue[:min(len(overdue), finalizerBatch)], wait, nil
}

// DeleteLeftoverServices deletes the Services of earlier attempts, unless the garbage collector has. It waits
// for this attempt's Jobs, because JobSet would make a Service again until it has seen the new JobSet.
func DeleteLeftoverServices(ctx context.Context, c *kube.Cluster, f kube.Findings, decided *api.TrainJobStatus, memory *Memory) error {
	attempt := decided.Attempt.Number
	hasJobs := slices.ContainsFunc(f.Observed.Jobs, func(job *observed.Job) bool { return job.Attempt == attempt })
	if !hasJobs || !decided.Attempt.MayHavePods() {
		return nil
	}
	for earlier := max(memory.oldestService, attempt-serviceAttempts, 1); earlier < attempt; earlier++ {
		if err := deleteLeftoverService(ctx, c, f.Key, f.Plan.Subdomain(earlier)); err != nil {
			return fmt.Errorf("removing the Service of attempt %d: %w", earlier, err)
		}
	}
	memory.oldestService = attempt
	return nil
}

func deleteLeftoverService(ctx context.Context, c *kube.Cluster, job client.ObjectKey, name string) error {
	service := &corev1.Service{}
	if err := c.APIReader.Get(ctx, client.ObjectKey{Namespace: job.Namespace, Name: name}, service); err != nil {
		return client.IgnoreNotFound(err)
	}
	set, owner := kube.MetadataOf(jobSetKind), metav1.GetControllerOf(service)
	if owner == nil || owner.APIVersion != set.APIVersion || owner.Kind != set.Kind || owner.Name != job.Name {
		return nil
	}
	if err := c.APIReader.Get(ctx, job, set); client.IgnoreNotFound(err) != nil || set.UID == owner.UID {
		return err
	}
	return c.Writer.DeleteByUID(ctx, service, "its attempt's JobSet is gone, and the garbage collector has not deleted it")
}
