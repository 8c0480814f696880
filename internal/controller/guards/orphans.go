package guards

import (
	"context"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	jobset "sigs.k8s.io/jobset/api/jobset/v1alpha2"

	"github.com/trainyard-dev/trainyard/internal/controller/kube"
	"github.com/trainyard-dev/trainyard/internal/explain"
	"github.com/trainyard-dev/trainyard/internal/observed"
	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
)

// A deletion with --cascade=orphan, and a restore from a backup, leave a job's objects with no owner references.
// The garbage collector never removes those, and Trainyard doesn't either: they may be training on purpose.
// Objects whose owner reference is merely stale are the garbage collector's to delete, or else earlierjob.go's.

// ownerlessIndex finds the pods that have no owner, by the namespace and name of the TrainJob in their labels.
const ownerlessIndex = "ownerless"

// AddIndex adds the index that CheckOrphans needs.
func AddIndex(c *kube.Cluster) error {
	return c.IndexWhenLeading(&corev1.Pod{}, ownerlessIndex, func(pod client.Object) []string {
		if len(pod.GetOwnerReferences()) > 0 {
			return nil
		}
		return kube.IndexByOwner(pod)
	})
}

// IsOrphan reports whether an object was made for an earlier job of this name, and nothing is going to delete it.
func IsOrphan(object metav1.Object, job *api.TrainJob) bool {
	labels := object.GetLabels()
	return len(object.GetOwnerReferences()) == 0 && object.GetDeletionTimestamp() == nil &&
		labels[api.JobNameLabel] == job.Name && labels[api.JobUIDLabel] != "" && labels[api.JobUIDLabel] != string(job.UID)
}

// CheckOrphans returns a reason to block a job while an earlier one's JobSet, Jobs or pods are in its way.
func CheckOrphans(ctx context.Context, c *kube.Cluster, job *api.TrainJob) (explain.Why, error) {
	kind, orphans, err := findOrphans(ctx, c, job)
	if err != nil || len(orphans) == 0 {
		return explain.Why{}, err
	}
	first := slices.MinFunc(orphans, func(a, b metav1.Object) int { return strings.Compare(a.GetName(), b.GetName()) })
	return explain.Because(explain.ReasonOrphans,
		"%s %q is left from an earlier job of this name. It has no owner, so nothing will remove it. "+
			"To stop that job's pods and keep its workspace, run: kubectl delete jobsets,jobs,pods --namespace %s --selector %s=%s",
		kind, first.GetName(), job.Namespace, api.JobUIDLabel, first.GetLabels()[api.JobUIDLabel]), nil
}

// findOrphans returns the orphans of the topmost kind that has any.
func findOrphans(ctx context.Context, c *kube.Cluster, job *api.TrainJob) (kind string, orphans []metav1.Object, err error) {
	key := client.ObjectKeyFromObject(job)
	if set, err := c.CachedJobSet(ctx, key); err != nil || IsOrphan(set, job) {
		return "JobSet", []metav1.Object{set}, err
	}
	jobs, err := c.CachedJobs(ctx, key)
	for i := range jobs {
		if child := &jobs[i]; IsOrphan(child, job) && kube.MadeForJob(child, "JobSet") {
			orphans = append(orphans, child)
		}
	}
	if err != nil || len(orphans) > 0 {
		return "Job", orphans, err
	}
	var pods corev1.PodList
	err = c.Children.List(ctx, &pods, client.MatchingFields{ownerlessIndex: key.String()}, client.UnsafeDisableDeepCopy)
	for i := range pods.Items {
		// An orphaned pod would answer to the DNS name of one of the new pods, and write to their workspace. A copy that
		// `kubectl debug` made has another name.
		pod := &pods.Items[i]
		generated := strings.HasPrefix(pod.Name, job.Name+"-"+pod.Labels[jobset.ReplicatedJobNameKey]+"-")
		if IsOrphan(pod, job) && generated && observed.PodOf(pod, nil).MayRun {
			orphans = append(orphans, pod)
		}
	}
	return "Pod", orphans, err
}

// AdoptJobSet gives the job's own JobSet its owner reference back, if it has lost that, and then returns kube.ErrStale.
func AdoptJobSet(ctx context.Context, c *kube.Cluster, f kube.Findings) error {
	if f.JobSet != nil {
		return nil
	}
	set, err := c.CachedJobSet(ctx, f.Key)
	lostOwner := set.Labels[api.JobUIDLabel] == string(f.Job.UID) && len(set.OwnerReferences) == 0 && set.DeletionTimestamp == nil
	if err != nil || !lostOwner {
		return err
	}
	// The garbage collector may have removed the reference a moment ago, for a deletion that the cache doesn't show yet.
	if err := ConfirmJob(ctx, c, f.Job); err != nil {
		return err
	}
	adopted := set.DeepCopy()
	kube.SetOwner(adopted, f.Job)
	if err := c.Writer.PatchIfUnchanged(ctx, set, adopted, "it is the job's own, and has lost its owner reference"); client.IgnoreNotFound(err) != nil {
		return fmt.Errorf("adopting the JobSet: %w", err)
	}
	return kube.ErrStale
}
