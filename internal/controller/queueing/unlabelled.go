package queueing

import (
	"context"
	"errors"

	batchv1 "k8s.io/api/batch/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"github.com/trainyard-dev/trainyard/internal/controller/attempt"
	"github.com/trainyard-dev/trainyard/internal/controller/kube"
	"github.com/trainyard-dev/trainyard/internal/decision"
	"github.com/trainyard-dev/trainyard/internal/explain"
	"github.com/trainyard-dev/trainyard/internal/policy"
	"github.com/trainyard-dev/trainyard/internal/queue"
	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
	"github.com/trainyard-dev/trainyard/pkg/plan"
)

// The keys of Client.answers. That a queue is required holds for a namespace, so that many waiting jobs cost no more
// than one. That none is required is asked anew for each attempt, because a job that slips past can't be called back.
type (
	queueRequiredIn string
	noQueueRequired struct {
		job     types.UID
		attempt int32
	}
)

// readUnlabelled treats a job that names no queue as Kueue treats a plain Job, before each attempt. It returns
// the namespace's default LocalQueue if there is one, and otherwise whether Kueue requires a queue.
func (q *Client) readUnlabelled(ctx context.Context, f kube.Findings) (name string, found Standing, err error) {
	next := noQueueRequired{f.Job.UID, f.Job.Status.Attempt.Number}
	if f.Job.Status.Attempt.State != api.AttemptLive {
		next.attempt++
	}
	if _, answered := q.answers.Get(next); answered || !f.NeedsJobSet() || f.JobSet != nil {
		return "", found, nil
	}
	_, required := q.answers.Get(queueRequiredIn(f.Key.Namespace))
	// A queue and its first jobs are often applied together, so a cache won't do.
	if err := q.cluster.APIReader.Get(ctx, client.ObjectKey{Namespace: f.Key.Namespace, Name: queue.DefaultQueue}, &kueue.LocalQueue{}); err == nil {
		return queue.DefaultQueue, found, nil
	} else if !apierrors.IsNotFound(err) || f.Blocked.Reason != "" {
		return "", found, client.IgnoreNotFound(err)
	}

	if !required {
		required, err = q.probeQueueRequired(ctx, f)
		switch {
		case errors.Is(err, kube.ErrStale):
			return "", found, err
		case err != nil:
			// Kueue's webhook may be down, and be back by the time that the JobSet is created. Asking again soon keeps
			// its restart from costing the job much more than its own length.
			unknown := explain.Why{Reason: explain.ReasonRefused, Message: err.Error()}
			return "", Standing{Unknown: unknown, RequeueAfter: kube.MaxRetryDelay / 3}, nil //nolint:nilerr // The status reports it.
		case !required:
			q.answers.Set(next, true, kube.MaxRetryDelay)
			return "", found, nil
		}
		q.answers.Set(queueRequiredIn(f.Key.Namespace), true, kube.MaxRetryDelay)
	}
	why := explain.Because(explain.ReasonQueueRequired,
		"Kueue lets no job of this namespace run outside a queue. Choose one from `kubectl get localqueues --namespace %s`, and run: "+
			"kubectl label trainjob %s --namespace %[1]s --overwrite %[3]s=QUEUE", f.Key.Namespace, f.Key.Name, plan.QueueLabel)
	return "", Standing{Required: &decision.Queue{Why: why}, RequeueAfter: kube.MaxRetryDelay}, nil
}

// probeQueueRequired finds out whether manageJobsWithoutQueueName covers the job's namespace. Kueue publishes
// neither that nor its namespace selector, and leaves whatever a TrainJob owns to Trainyard. But its webhooks
// suspend an object with no owner, even in a dry run. The job's own objects are used, since the cluster's
// admission policies might refuse any others.
func (q *Client) probeQueueRequired(ctx context.Context, f kube.Findings) (bool, error) {
	objects, faults := q.chain.Build(f.Plan, plan.Attempt{Number: 1, Nodes: policy.BaseNodes(f.Plan)})
	if err := faults.Err(); err != nil {
		return false, err
	}
	set := objects.JobSet
	if err := (attempt.Creator{Cluster: q.cluster, Job: f.Job}).DryRun(ctx, set); err != nil {
		return false, err
	}
	if ptr.Deref(set.Spec.Suspend, false) {
		return true, nil
	}

	// Kueue's integration for JobSets may be off.
	template := set.Spec.ReplicatedJobs[0].Template
	job := &batchv1.Job{ObjectMeta: template.ObjectMeta, Spec: template.Spec}
	job.Namespace, job.Name, job.GenerateName, job.Spec.Suspend = f.Key.Namespace, "", f.Key.Name+"-", nil
	err := q.cluster.Writer.DryRunCreate(ctx, job)
	// A policy may refuse Jobs that come from anyone but JobSet, which says nothing about Kueue.
	if apierrors.IsForbidden(err) || apierrors.IsInvalid(err) || apierrors.IsBadRequest(err) {
		return false, nil
	}
	return ptr.Deref(job.Spec.Suspend, false), err
}
