package controller

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	jobset "sigs.k8s.io/jobset/api/jobset/v1alpha2"

	"github.com/trainyard-dev/trainyard/internal/explain"
	"github.com/trainyard-dev/trainyard/internal/observed"
	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
	"github.com/trainyard-dev/trainyard/pkg/framework"
)

// A deletion with --cascade=orphan, and a restore from a backup, leave a job's objects with no owner references.
// The garbage collector never removes those, and Trainyard doesn't either: they may be training on purpose.
// Objects whose owner reference is merely stale need no help, since the garbage collector deletes them.

// ownerlessIndex finds the pods that have no owner, by the namespace and name of the TrainJob in their labels.
const ownerlessIndex = "ownerless"

func indexOwnerless(pod client.Object) []string {
	if len(pod.GetOwnerReferences()) > 0 {
		return nil
	}
	return indexByOwner(pod)
}

// isOrphan reports whether an object was made for an earlier job of this name, and nothing is going to delete it.
func isOrphan(object metav1.Object, job *api.TrainJob) bool {
	labels := object.GetLabels()
	return len(object.GetOwnerReferences()) == 0 && object.GetDeletionTimestamp() == nil &&
		labels[api.JobNameLabel] == job.Name && labels[api.JobUIDLabel] != "" && labels[api.JobUIDLabel] != string(job.UID)
}

// checkOrphans blocks a job while an earlier one's JobSet, Jobs or pods are in its way, and says how to remove them.
func (r *reconciler) checkOrphans(ctx context.Context, p *pass) error {
	if p.jobSet != nil {
		return nil
	}
	set := &jobset.JobSet{}
	if err := r.children.Get(ctx, p.key, set, client.UnsafeDisableDeepCopy); client.IgnoreNotFound(err) != nil {
		return err
	}
	if set.Labels[api.JobUIDLabel] == string(p.job.UID) && len(set.OwnerReferences) == 0 && set.DeletionTimestamp == nil {
		return r.adoptJobSet(ctx, p, set)
	}
	if !p.mayBuild() || p.input.Blocked.Reason != "" {
		return nil
	}
	kind, orphan, err := r.findOrphan(ctx, p, set)
	if orphan == nil {
		return err
	}
	p.input.Blocked = explain.Why{Reason: explain.ReasonOrphans, Message: fmt.Sprintf(
		"%s %q is left from an earlier job of this name. It has no owner, so nothing will remove it. "+
			"To stop that job's pods and keep its workspace, run: kubectl delete jobsets,jobs,pods --namespace %s --selector %s=%s",
		kind, orphan.GetName(), p.key.Namespace, api.JobUIDLabel, orphan.GetLabels()[api.JobUIDLabel])}
	// The events of a pod with no owner wake no job.
	p.recheck(maxRetryDelay / 5)
	return nil
}

// findOrphan returns the topmost orphan, and the first by name, or nil.
func (r *reconciler) findOrphan(ctx context.Context, p *pass, set *jobset.JobSet) (kind string, orphan metav1.Object, err error) {
	if isOrphan(set, p.job) {
		return "JobSet", set, nil
	}
	jobs, err := r.jobsOf(ctx, p.key)
	if err != nil {
		return "", nil, err
	}
	var found []metav1.Object
	for i := range jobs {
		if job := &jobs[i]; isOrphan(job, p.job) && madeFor(job, "JobSet") {
			kind, found = "Job", append(found, job)
		}
	}
	if len(found) == 0 {
		var pods corev1.PodList
		if err := r.children.List(ctx, &pods, client.MatchingFields{ownerlessIndex: p.key.String()}, client.UnsafeDisableDeepCopy); err != nil {
			return "", nil, err
		}
		for i := range pods.Items {
			// It would answer to the DNS name of one of the new pods, and write to their workspace. A copy that
			// `kubectl debug` made has another name.
			pod := &pods.Items[i]
			generated := strings.HasPrefix(pod.Name, p.key.Name+"-"+pod.Labels[jobset.ReplicatedJobNameKey]+"-")
			if isOrphan(pod, p.job) && generated && observed.PodOf(pod, nil).MayRun {
				kind, found = "Pod", append(found, pod)
			}
		}
	}
	if len(found) == 0 {
		return "", nil, nil
	}
	return kind, slices.MinFunc(found, func(a, b metav1.Object) int { return strings.Compare(a.GetName(), b.GetName()) }), nil
}

// adoptJobSet gives the job's own JobSet its owner reference back, and ends the pass.
func (r *reconciler) adoptJobSet(ctx context.Context, p *pass, set *jobset.JobSet) error {
	// The garbage collector may have removed the reference a moment ago, for a deletion that the cache doesn't show yet.
	job := metadataOf(api.GroupVersion.WithKind(api.TrainJobKind))
	if err := r.live.Get(ctx, p.key, job); client.IgnoreNotFound(err) != nil {
		return err
	}
	if job.UID != p.job.UID || job.DeletionTimestamp != nil {
		return errStale
	}
	adopted := set.DeepCopy()
	own(adopted, p.job)
	if err := r.writer.Patch(ctx, adopted, client.MergeFromWithOptions(set, client.MergeFromWithOptimisticLock{})); client.IgnoreNotFound(err) != nil {
		return fmt.Errorf("adopting the JobSet: %w", err)
	}
	return errStale
}

// mayBeOrphaned reports whether a companion should have an owner, and holds nothing that a deletion would lose.
func mayBeOrphaned(companion framework.Companion) bool {
	_, isClaim := companion.Object.(*corev1.PersistentVolumeClaim)
	return !isClaim && companion.Lifetime != framework.Retained
}

// orphanedCompanions names all of them at once, so that one command clears the way.
func orphanedCompanions(objects []client.Object) error {
	var names []string
	for _, object := range objects {
		names = append(names, strings.ToLower(object.GetObjectKind().GroupVersionKind().GroupKind().String())+"/"+object.GetName())
	}
	return errors.New("an earlier job of this name has left objects with no owner, which this one makes anew. " +
		"To remove them, run: kubectl delete --ignore-not-found --namespace " + objects[0].GetNamespace() + " " + strings.Join(names, " "))
}
