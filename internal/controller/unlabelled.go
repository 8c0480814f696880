package controller

import (
	"context"
	"errors"
	"fmt"

	batchv1 "k8s.io/api/batch/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"github.com/trainyard-dev/trainyard/internal/decision"
	"github.com/trainyard-dev/trainyard/internal/explain"
	"github.com/trainyard-dev/trainyard/internal/policy"
	"github.com/trainyard-dev/trainyard/internal/queue"
	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
	"github.com/trainyard-dev/trainyard/pkg/plan"
)

// The keys of queueAnswers. That a queue is required holds for a namespace, so that many waiting jobs cost no
// more than one. That none is required is asked anew for each attempt, because a job that slips past can't
// be called back.
type (
	queueRequiredIn string
	noQueueRequired struct {
		job     types.UID
		attempt int32
	}
)

// queueForUnlabelled treats a job that names no queue as Kueue treats a plain Job, before each attempt. It returns
// the namespace's default LocalQueue if there is one, and otherwise holds the job if Kueue requires a queue.
func (r *reconciler) queueForUnlabelled(ctx context.Context, p *pass) (string, error) {
	attempt := noQueueRequired{p.job.UID, p.job.Status.Attempt.Number}
	if p.job.Status.Attempt.State != api.AttemptLive {
		attempt.attempt++
	}
	if _, answered := r.queueAnswers.Get(attempt); answered || !p.mayBuild() || p.jobSet != nil {
		return "", nil
	}
	_, required := r.queueAnswers.Get(queueRequiredIn(p.key.Namespace))
	// A queue and its first jobs are often applied together, so a cache won't do.
	err := r.live.Get(ctx, client.ObjectKey{Namespace: p.key.Namespace, Name: queue.DefaultQueue}, &kueue.LocalQueue{})
	switch {
	case err == nil:
		return queue.DefaultQueue, nil
	case !apierrors.IsNotFound(err):
		return "", err
	case p.input.Blocked.Reason != "":
		return "", nil
	}

	if !required {
		required, err = r.kueueHoldsUnlabelled(ctx, p)
		switch {
		case errors.Is(err, errStale):
			return "", err
		case err != nil:
			// Kueue's webhook may be down, and be back by the time that the JobSet is created.
			p.queueUnknown = true
			refusal := explain.Why{Reason: explain.ReasonRefused, Message: err.Error()}
			if p.job.Status.Attempt.State == api.AttemptLive {
				// Blocking the job would stop the attempt.
				p.input.Observed.StartProblem = refusal
			} else {
				p.input.Blocked = refusal
			}
			p.recheck(refusedProbeDelay)
			return "", nil
		case !required:
			r.queueAnswers.Set(attempt, true, maxRetryDelay)
			return "", nil
		}
		r.queueAnswers.Set(queueRequiredIn(p.key.Namespace), true, maxRetryDelay)
	}
	p.input.Queue = &decision.Queue{Why: explain.Why{Reason: explain.ReasonQueueRequired, Message: fmt.Sprintf(
		"Kueue lets no job of this namespace run outside a queue. Choose one from `kubectl get localqueues --namespace %s`, and run: "+
			"kubectl label trainjob %s --namespace %[1]s --overwrite %[3]s=QUEUE", p.key.Namespace, p.key.Name, plan.QueueLabel)}}
	p.recheck(maxRetryDelay)
	return "", nil
}

// refusedProbeDelay keeps a restart of a webhook from costing a job much more than its own length.
const refusedProbeDelay = maxRetryDelay / 3

// kueueHoldsUnlabelled finds out whether manageJobsWithoutQueueName covers the job's namespace. Kueue publishes
// neither that nor its namespace selector, and leaves whatever a TrainJob owns to Trainyard. But its webhooks
// suspend an object with no owner, even in a dry run. The job's own objects are used, since the cluster's
// admission policies might refuse any others.
func (r *reconciler) kueueHoldsUnlabelled(ctx context.Context, p *pass) (bool, error) {
	objects, faults := r.options.Chain.Build(p.input.Plan, plan.Attempt{Number: 1, Nodes: policy.BaseNodes(p.input.Plan)})
	if err := faults.Err(); err != nil {
		return false, err
	}
	set := objects.JobSet
	if err := r.writer.Create(ctx, set, client.DryRunAll); err != nil {
		return false, r.explainTaken(ctx, p, err)
	}
	if ptr.Deref(set.Spec.Suspend, false) {
		return true, nil
	}

	// Kueue's integration for JobSets may be off.
	template := set.Spec.ReplicatedJobs[0].Template
	job := &batchv1.Job{ObjectMeta: template.ObjectMeta, Spec: template.Spec}
	job.Namespace, job.Name, job.GenerateName, job.Spec.Suspend = p.key.Namespace, "", p.key.Name+"-", nil
	err := r.writer.Create(ctx, job, client.DryRunAll)
	// A policy may refuse Jobs that come from anyone but JobSet, which says nothing about Kueue.
	if apierrors.IsForbidden(err) || apierrors.IsInvalid(err) || apierrors.IsBadRequest(err) {
		return false, nil
	}
	return ptr.Deref(job.Spec.Suspend, false), err
}
