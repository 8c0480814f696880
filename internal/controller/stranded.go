package controller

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
	jobset "sigs.k8s.io/jobset/api/jobset/v1alpha2"

	"github.com/trainyard-dev/trainyard/internal/observed"
	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
)

// When the controller manager lists a kind afresh, and a name has passed to another object meanwhile, it sees
// an update and no deletion. What depended on the first object is then stranded. Attempts reuse names, and
// so does JobSet when it makes a deleted Job again.

const (
	// strandedAfter covers the longest back-off of the controller manager's watches.
	strandedAfter = time.Minute
	// strandedBatch keeps a pass short. The pods' own events bring on the next.
	strandedBatch = 16
	// strandedAttempts is how many earlier attempts' Services are looked for, at one request each.
	strandedAttempts = 3
)

// replacedJobs finds the Jobs that have left pods behind, which nobody is deleting, and have a successor.
func (r *reconciler) replacedJobs(ctx context.Context, p *pass) (sets.Set[types.UID], error) {
	type place struct {
		attempt, index int32
		role           string
	}
	holders := make(map[place]types.UID, len(p.input.Observed.Jobs))
	for _, job := range p.input.Observed.Jobs {
		holders[place{job.Attempt, job.Index, job.Role}] = job.UID
	}
	replaced := sets.New[types.UID]()
	for _, pod := range p.input.Observed.Pods {
		holder, held := holders[place{pod.Attempt, pod.JobIndex, pod.Role}]
		// A pod with no Job was orphaned on purpose.
		if held && holder != pod.JobUID && pod.JobUID != "" && !pod.Deleting && !pod.Gone {
			replaced.Insert(pod.JobUID)
		}
	}
	if replaced.Len() == 0 {
		return nil, nil
	}
	// It may as well be the cache that still holds the predecessor.
	jobs := metadataListOf(batchv1.SchemeGroupVersion.WithKind("Job"))
	if err := r.live.List(ctx, jobs, client.InNamespace(p.key.Namespace), client.MatchingLabels{api.JobUIDLabel: string(p.job.UID)}); err != nil {
		return nil, err
	}
	for i := range jobs.Items {
		replaced.Delete(jobs.Items[i].UID)
	}
	return replaced, nil
}

// freeStrandedPods removes the Job controller's finalizer from deleted pods whose Job is long gone.
func (r *reconciler) freeStrandedPods(ctx context.Context, p *pass, pods []*observed.Pod) error {
	var overdue []*observed.Pod
	for _, pod := range pods {
		if pod.BlockedByFinalizerSince.IsZero() || pod.Gone {
			continue
		}
		wait := pod.BlockedByFinalizerSince.Add(strandedAfter).Sub(p.input.Now)
		if p.recheck(wait); wait <= 0 {
			overdue = append(overdue, pod)
		}
	}
	if len(overdue) == 0 {
		return nil
	}
	jobs, err := r.jobsOf(ctx, p.key)
	if err != nil {
		return err
	}
	stranded := slices.DeleteFunc(overdue, func(pod *observed.Pod) bool {
		return slices.ContainsFunc(jobs, func(job batchv1.Job) bool { return job.UID == pod.JobUID })
	})
	for _, pod := range stranded[:min(len(stranded), strandedBatch)] {
		if err := r.forgetPod(ctx, p, pod); client.IgnoreNotFound(err) != nil {
			return err
		}
	}
	return nil
}

// removeStrandedServices deletes the Services of earlier attempts, unless the garbage collector has. It waits
// for this attempt's Jobs, because JobSet would make a Service again until it has seen the new JobSet.
func (r *reconciler) removeStrandedServices(ctx context.Context, p *pass) error {
	attempt := p.decision.Status.Attempt.Number
	hasJobs := slices.ContainsFunc(p.input.Observed.Jobs, func(job *observed.Job) bool { return job.Attempt == attempt })
	if !hasJobs || !p.decision.Status.Attempt.MayHavePods() {
		return nil
	}
	for earlier := max(p.memo.servicesKeptFrom, attempt-strandedAttempts, 1); earlier < attempt; earlier++ {
		if err := r.removeStrandedService(ctx, p, p.input.Plan.Subdomain(earlier)); err != nil {
			return fmt.Errorf("removing the Service of attempt %d: %w", earlier, err)
		}
	}
	p.memo.servicesKeptFrom = attempt
	return nil
}

func (r *reconciler) removeStrandedService(ctx context.Context, p *pass, name string) error {
	service, key := &corev1.Service{}, client.ObjectKey{Namespace: p.key.Namespace, Name: name}
	if err := r.live.Get(ctx, key, service); err != nil {
		return client.IgnoreNotFound(err)
	}
	kind, owner := jobset.GroupVersion.WithKind("JobSet"), metav1.GetControllerOf(service)
	if owner == nil || owner.APIVersion != kind.GroupVersion().String() || owner.Kind != kind.Kind || owner.Name != p.key.Name {
		return nil
	}
	set := metadataOf(kind)
	if err := r.live.Get(ctx, p.key, set); client.IgnoreNotFound(err) != nil {
		return err
	}
	if set.UID == owner.UID {
		return nil
	}
	return r.delete(ctx, service, key, service.UID)
}
