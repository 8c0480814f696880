package controller

import (
	"context"
	"slices"
	"strings"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	jobset "sigs.k8s.io/jobset/api/jobset/v1alpha2"

	"github.com/trainyard-dev/trainyard/internal/observed"
	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
)

// observe gathers what the cluster shows of the job. Whatever belongs to another UID is left out.
func (r *reconciler) observe(ctx context.Context, p *pass) error {
	snapshot := &p.input.Observed
	var leftovers []*observed.Pod
	snapshot.Pods, leftovers = r.pods.list(p.key, p.job.UID)
	snapshot.PodsOfDeletedJob = countLive(leftovers)

	var err error
	if snapshot.DownNodes, err = r.downNodes(ctx, snapshot.Pods); err != nil {
		return err
	}
	jobs, err := r.jobsOf(ctx, p.key)
	if err != nil {
		return err
	}
	for i := range jobs {
		if job := &jobs[i]; job.Labels[api.JobUIDLabel] == string(p.job.UID) && madeFor(job, "JobSet") {
			snapshot.Jobs = append(snapshot.Jobs, observed.JobOf(job))
		}
	}
	if snapshot.ReplacedJobs, err = r.replacedJobs(ctx, p); err != nil {
		return err
	}
	return r.observeJobSet(ctx, p)
}

// jobsOf returns the batch Jobs of every job that has had this name. They belong to the cache.
func (r *reconciler) jobsOf(ctx context.Context, key client.ObjectKey) ([]batchv1.Job, error) {
	var jobs batchv1.JobList
	err := r.children.List(ctx, &jobs, client.MatchingFields{ownerIndex: key.String()}, client.UnsafeDisableDeepCopy)
	return jobs.Items, err
}

func (r *reconciler) observeJobSet(ctx context.Context, p *pass) error {
	attempt, snapshot := p.job.Status.Attempt, &p.input.Observed
	set := &jobset.JobSet{}
	err := r.children.Get(ctx, p.key, set, client.UnsafeDisableDeepCopy)
	if err == nil && metav1.IsControlledBy(set, p.job) && observed.AttemptOf(set) == attempt.Number {
		p.memo.created = 0
	} else if p.expectsJobSet() {
		// Its absence is a fault, or a reason to delete its Jobs and pods, which it would make again. Either needs better
		// proof than a cache.
		set = &jobset.JobSet{}
		if err = r.live.Get(ctx, p.key, set); apierrors.IsNotFound(err) {
			p.memo.created = 0
		}
	}
	if err == nil && metav1.IsControlledBy(set, p.job) {
		p.jobSet, snapshot.JobSet = set, observed.JobSetOf(set)
		// An edit of the restart limit can change whose policy applies, but not for a JobSet that exists.
		p.input.Plan.ManagesRestarts = set.Spec.FailurePolicy == nil
	}
	return client.IgnoreNotFound(err)
}

// expectsJobSet reports whether there is a sign that the current attempt's JobSet was made, and none that it was deleted.
func (p *pass) expectsJobSet() bool {
	attempt := p.job.Status.Attempt
	justCreated := attempt.MayHavePods() && p.memo.created == attempt.Number
	running := attempt.State == api.AttemptLive && p.hasPods()
	return justCreated || running || p.hasUndeletedChildren()
}

// hasPods reports whether the current attempt has, or has had, any pods.
func (p *pass) hasPods() bool {
	status := &p.job.Status
	return slices.ContainsFunc(p.input.Observed.Pods, func(pod *observed.Pod) bool { return pod.Attempt == status.Attempt.Number }) ||
		slices.ContainsFunc(status.Roles, func(role api.RoleStatus) bool { return role.Ledger.Seen != "" })
}

// hasUndeletedChildren reports whether the current attempt has a Job or a pod that nobody has deleted.
func (p *pass) hasUndeletedChildren() bool {
	attempt, snapshot := p.job.Status.Attempt.Number, &p.input.Observed
	return slices.ContainsFunc(snapshot.Jobs, func(job *observed.Job) bool { return job.Attempt == attempt && !job.Deleting }) ||
		slices.ContainsFunc(snapshot.Pods, func(pod *observed.Pod) bool { return pod.Attempt == attempt && !pod.Deleting && !pod.Gone })
}

// madeFor reports whether a labelled Job or pod descends from the TrainJob that its label names. Labels
// alone get copied, as by `kubectl debug`. One whose parent was deleted around it still counts.
func madeFor(object metav1.Object, parentKind string) bool {
	name := object.GetLabels()[api.JobNameLabel]
	prefix := name + "-" + object.GetLabels()[jobset.ReplicatedJobNameKey] + "-"
	parent := metav1.GetControllerOfNoCopy(object)
	if parent == nil {
		return parentKind == "JobSet" && strings.HasPrefix(object.GetName(), prefix)
	}
	return parent.Kind == parentKind && (parent.Name == name || strings.HasPrefix(parent.Name, prefix))
}

// confirmJobSet asks the API server itself before a pod's fault is answered. If the pods went because their
// JobSet did, that is one fault, and it will be answered when the cache shows it.
func (r *reconciler) confirmJobSet(ctx context.Context, p *pass) error {
	set := metadataOf(jobset.GroupVersion.WithKind("JobSet"))
	if err := r.live.Get(ctx, p.key, set); client.IgnoreNotFound(err) != nil {
		return err
	}
	if set.UID != p.jobSet.UID || set.DeletionTimestamp != nil && p.jobSet.DeletionTimestamp == nil {
		return errStale
	}
	return nil
}

// confirmPods asks the API server itself before a decision that rests on the absence of pods is carried out.
func (r *reconciler) confirmPods(ctx context.Context, p *pass) error {
	stopped, missing := p.takesAttemptForStopped(), p.answersMissingPods()
	if !stopped && !missing {
		return nil
	}
	pods, err := r.readPods(ctx, p.key.Namespace, p.job.UID)
	if err != nil {
		return err
	}
	if stopped && countLive(pods) > 0 || missing && p.cacheLagsBehind(pods) {
		return errStale
	}
	return nil
}

// takesAttemptForStopped reports whether the decision needs the attempt to have no live pods. A new attempt, free quota
// and a final phase all rest on that, and a cache may not have seen the newest pods.
func (p *pass) takesAttemptForStopped() bool {
	status := &p.decision.Status
	before, after := p.job.Status.Attempt, status.Attempt
	if !before.MayHavePods() || after.MayHavePods() && after.Number == before.Number {
		return false
	}
	allSucceeded := !slices.ContainsFunc(status.Roles, func(role api.RoleStatus) bool { return role.Succeeded < role.Desired })
	return !allSucceeded || status.Phase != api.PhaseSucceeded
}

// answersMissingPods reports whether the decision acts on pods that are missing from the cache.
func (p *pass) answersMissingPods() bool {
	return p.decision.Assumptions.MissingPodsAreGone && (p.answersFault() || p.decision.Status.Attempt.State != p.job.Status.Attempt.State)
}

// cacheLagsBehind reports whether the cache lacks one of the current attempt's pods, or still shows it behind its
// scheduling gate. An earlier leader may have seen it run.
func (p *pass) cacheLagsBehind(pods []*observed.Pod) bool {
	cached := map[types.UID]*observed.Pod{}
	for _, pod := range p.input.Observed.Pods {
		cached[pod.UID] = pod
	}
	return slices.ContainsFunc(pods, func(pod *observed.Pod) bool {
		known := cached[pod.UID]
		lags := known == nil || known.State == observed.PodGated && pod.State != observed.PodGated
		return lags && pod.Attempt == p.job.Status.Attempt.Number
	})
}

func (r *reconciler) hasLivePods(ctx context.Context, namespace string, job types.UID) (bool, error) {
	pods, err := r.readPods(ctx, namespace, job)
	return countLive(pods) > 0, err
}

// readPods lists a job's pods from the API server.
func (r *reconciler) readPods(ctx context.Context, namespace string, job types.UID) ([]*observed.Pod, error) {
	var list corev1.PodList
	if err := r.live.List(ctx, &list, client.InNamespace(namespace), client.MatchingLabels{api.JobUIDLabel: string(job)}); err != nil {
		return nil, err
	}
	var pods []*observed.Pod
	for i := range list.Items {
		if pod := &list.Items[i]; madeFor(pod, "Job") {
			pods = append(pods, observed.PodOf(pod, nil))
		}
	}
	return pods, nil
}
