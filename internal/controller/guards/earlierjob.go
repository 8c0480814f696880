package guards

import (
	"context"
	"errors"
	"slices"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/trainyard-dev/trainyard/internal/controller/kube"
	"github.com/trainyard-dev/trainyard/internal/observed"
	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
	"github.com/trainyard-dev/trainyard/pkg/plan"
)

// A job that is deleted and submitted again passes on its own name, and then those of its JobSet and its Jobs. If the garbage
// collector's watch is down at one of these steps, it sees an update and no deletion, and never deletes the dependents.
// They would go on running, or keep the new job from its JobSet's name, or keep the old claim from being deleted.
// Around a restart of the API server it may also miss the deletion of a Job whose name nothing takes.

const whyUncollected = "its job was deleted and its owner is gone, which the garbage collector may have missed"

// podBatch keeps a reconcile short. The pods' own events enqueue the job again.
const podBatch = 16

// BelongsToEarlierJob reports whether an object's only owner is another TrainJob of this job's name.
func BelongsToEarlierJob(object metav1.Object, job *api.TrainJob) bool {
	return isOwnedByTrainJob(object) && ownerWasReplaced(object, api.TrainJobKind, job)
}

// isOwnedByTrainJob looks at the API group too, because Kubeflow's kind has the same name.
func isOwnedByTrainJob(object metav1.Object) bool {
	owners := object.GetOwnerReferences()
	return len(owners) == 1 && schema.FromAPIVersionAndKind(owners[0].APIVersion, owners[0].Kind).GroupKind() == api.GroupVersion.WithKind(api.TrainJobKind).GroupKind()
}

func hasSoleOwner(dependent metav1.Object, kind string) bool {
	owners := dependent.GetOwnerReferences()
	return len(owners) == 1 && owners[0].Kind == kind
}

func ownerWasReplaced(dependent metav1.Object, kind string, successor metav1.Object) bool {
	owners := dependent.GetOwnerReferences()
	return hasSoleOwner(dependent, kind) && owners[0].Name == successor.GetName() && owners[0].UID != successor.GetUID()
}

// CollectEarlierJob deletes an earlier job's JobSet and Jobs whose owner's name has passed on, and its pods whose Job is gone. pods are those of earlier jobs.
func CollectEarlierJob(ctx context.Context, c *kube.Cluster, f kube.Findings, pods []*observed.Pod) error {
	set, err := c.CachedJobSet(ctx, f.Key)
	if err != nil {
		return err
	}
	if BelongsToEarlierJob(set, f.Job) {
		return Collect(ctx, c, set.DeepCopy())
	}
	jobs, err := c.CachedJobs(ctx, f.Key)
	if err != nil {
		return err
	}
	for i := range jobs {
		if job := &jobs[i]; job.Labels[api.JobUIDLabel] != string(f.Job.UID) && ownerWasReplaced(job, jobSetKind.Kind, set) {
			if err := collectJob(ctx, c, *f.Plan, job); err != nil {
				return err
			}
		}
	}
	return collectPods(ctx, c, f.Key.Namespace, pods, jobs)
}

// CollectDeletedJob deletes the JobSet, Jobs and pods whose owner is gone, where no job has taken the name.
func CollectDeletedJob(ctx context.Context, c *kube.Cluster, f kube.Findings, pods []*observed.Pod) error {
	set, err := c.CachedJobSet(ctx, f.Key)
	if err != nil {
		return err
	}
	if isOwnedByTrainJob(set) && !metav1.IsControlledBy(set, f.Job) {
		return Collect(ctx, c, set.DeepCopy())
	}
	jobs, err := c.CachedJobs(ctx, f.Key)
	if err != nil {
		return err
	}
	for i := range jobs {
		if job := &jobs[i]; hasSoleOwner(job, jobSetKind.Kind) && !metav1.IsControlledBy(job, set) {
			if err := collectJob(ctx, c, plan.Plan{}, job); err != nil {
				return err
			}
		}
	}
	return collectPods(ctx, c, f.Key.Namespace, pods, jobs)
}

// collectJob first deletes the Service of the Job's attempt, since only the Job tells its name. The plan tells how it was named.
func collectJob(ctx context.Context, c *kube.Cluster, earlier plan.Plan, job *batchv1.Job) error {
	key := kube.OwnerKey(job)
	earlier.Job = &api.TrainJob{ObjectMeta: metav1.ObjectMeta{Name: key.Name, UID: types.UID(job.Labels[api.JobUIDLabel])}}
	if err := deleteLeftoverService(ctx, c, key, earlier.Subdomain(observed.AttemptOf(job))); err != nil {
		return err
	}
	return Collect(ctx, c, job.DeepCopy())
}

// collectPods deletes those of the pods that belong to none of these Jobs.
func collectPods(ctx context.Context, c *kube.Cluster, namespace string, pods []*observed.Pod, jobs []batchv1.Job) error {
	var errs []error
	for _, summary := range pods {
		hasJob := slices.ContainsFunc(jobs, func(job batchv1.Job) bool { return job.UID == summary.JobUID })
		if hasJob || summary.Deleting || summary.Gone || len(errs) == podBatch {
			continue
		}
		pod := &corev1.Pod{}
		if err := c.Children.Get(ctx, client.ObjectKey{Namespace: namespace, Name: summary.Name}, pod); client.IgnoreNotFound(err) != nil {
			return err
		}
		if hasSoleOwner(pod, "Job") {
			errs = append(errs, Collect(ctx, c, pod))
		}
	}
	return errors.Join(errs...)
}

// CollectIfJobIsGone is Collect for an object whose only owner is a TrainJob, and leaves any other alone. A job that has
// come and gone since may have hidden that deletion from the garbage collector, and no trace of it is left.
func CollectIfJobIsGone(ctx context.Context, c *kube.Cluster, dependent client.Object) error {
	if !isOwnedByTrainJob(dependent) {
		return nil
	}
	return Collect(ctx, c, dependent)
}

// Collect deletes a dependent of one owner, if the API server confirms that this is gone. The cache may be what shows the earlier one.
func Collect(ctx context.Context, c *kube.Cluster, dependent client.Object) error {
	if dependent.GetDeletionTimestamp() != nil {
		return nil
	}
	reference := dependent.GetOwnerReferences()[0]
	owner := kube.MetadataOf(schema.FromAPIVersionAndKind(reference.APIVersion, reference.Kind))
	err := c.APIReader.Get(ctx, client.ObjectKey{Namespace: dependent.GetNamespace(), Name: reference.Name}, owner)
	if client.IgnoreNotFound(err) != nil || owner.UID == reference.UID {
		return err
	}
	// The precondition spares one that has been orphaned since the cache saw it.
	return client.IgnoreNotFound(c.Writer.DeleteIfUnchanged(ctx, dependent, whyUncollected, client.PropagationPolicy(metav1.DeletePropagationBackground)))
}
