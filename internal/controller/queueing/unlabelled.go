package queueing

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

	"github.com/trainyard-dev/trainyard/internal/controller/attempt"
	"github.com/trainyard-dev/trainyard/internal/controller/kube"
	"github.com/trainyard-dev/trainyard/internal/queue"
	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
	"github.com/trainyard-dev/trainyard/pkg/lifecycle"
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
func (q *Client) readUnlabelled(ctx context.Context, s kube.Snapshot) (name string, found Standing, err error) {
	next := noQueueRequired{s.Job.UID, s.Job.Status.Attempt.Number}
	if s.Job.Status.Attempt.State != api.AttemptLive {
		next.attempt++
	}
	if _, answered := q.answers.Get(next); answered || !s.NeedsJobSet() || s.JobSet != nil {
		return "", found, nil
	}
	_, required := q.answers.Get(queueRequiredIn(s.Key.Namespace))
	// A queue and its first jobs are often applied together, so a cache won't do.
	if err := q.cluster.APIReader.Get(ctx, client.ObjectKey{Namespace: s.Key.Namespace, Name: queue.DefaultQueue}, &kueue.LocalQueue{}); err == nil {
		return queue.DefaultQueue, found, nil
	} else if !apierrors.IsNotFound(err) || s.Blocked.Reason != "" {
		return "", found, client.IgnoreNotFound(err)
	}

	if !required {
		required, err = q.probeQueueRequired(ctx, s)
		switch {
		case errors.Is(err, kube.ErrStale):
			return "", found, err
		case err != nil:
			// Kueue's webhook may be down, and be back by the time that the JobSet is created. Asking again soon keeps
			// its restart from costing the job much more than its own length.
			return "", Standing{Unknown: lifecycle.Why{Reason: lifecycle.ReasonRefused, Message: err.Error()}, RequeueAfter: kube.MaxRetryDelay / 3}, nil
		case !required:
			q.answers.Set(next, true, kube.MaxRetryDelay)
			return "", found, nil
		}
		q.answers.Set(queueRequiredIn(s.Key.Namespace), true, kube.MaxRetryDelay)
	}
	why := lifecycle.Why{Reason: lifecycle.ReasonQueueRequired, Message: fmt.Sprintf(
		"Kueue lets no job of this namespace run outside a queue. Choose one from `kubectl get localqueues --namespace %s`, and run: "+
			"kubectl label trainjob %s --namespace %[1]s --overwrite %[3]s=QUEUE", s.Key.Namespace, s.Key.Name, plan.QueueLabel)}
	return "", Standing{Required: &lifecycle.Queue{Why: why}, RequeueAfter: kube.MaxRetryDelay}, nil
}

// probeQueueRequired finds out whether manageJobsWithoutQueueName covers the job's namespace. Kueue publishes
// neither that nor its namespace selector, and leaves whatever a TrainJob owns to Trainyard. But its webhooks
// suspend an object with no owner, even in a dry run. The job's own objects are used, since the cluster's
// admission policies might refuse any others.
func (q *Client) probeQueueRequired(ctx context.Context, s kube.Snapshot) (bool, error) {
	objects, faults := q.chain.Build(s.Plan, plan.Attempt{Number: 1, Nodes: lifecycle.BaseNodes(s.Plan)})
	if err := faults.Err(); err != nil {
		return false, err
	}
	set := objects.JobSet
	if err := (attempt.Creator{Cluster: q.cluster, Job: s.Job}).DryRun(ctx, set); err != nil {
		return false, err
	}
	if ptr.Deref(set.Spec.Suspend, false) {
		return true, nil
	}

	// Kueue's integration for JobSets may be off.
	template := set.Spec.ReplicatedJobs[0].Template
	job := &batchv1.Job{ObjectMeta: template.ObjectMeta, Spec: template.Spec}
	job.Namespace, job.Name, job.GenerateName, job.Spec.Suspend = s.Key.Namespace, "", s.Key.Name+"-", nil
	err := q.cluster.Writer.DryRunCreate(ctx, job)
	// A policy may refuse Jobs that come from anyone but JobSet, which says nothing about Kueue.
	if apierrors.IsForbidden(err) || apierrors.IsInvalid(err) || apierrors.IsBadRequest(err) {
		return false, nil
	}
	return ptr.Deref(job.Spec.Suspend, false), err
}
