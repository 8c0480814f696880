package controller

import (
	"context"
	"fmt"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/trainyard-dev/trainyard/internal/observed"
)

func (r *reconciler) renewJobs(ctx context.Context, p *pass) error {
	for _, job := range p.decision.DeleteStuckJobs {
		if err := r.renewJob(ctx, p, job); client.IgnoreNotFound(err) != nil && !apierrors.IsConflict(err) {
			return fmt.Errorf("renewing Job %s: %w", job.Name, err)
		}
	}
	return nil
}

// renewJob deletes a Job that gets no pods, for JobSet to make again. It asks the API server first, because
// the Job's count of its pods comes from a cache too.
func (r *reconciler) renewJob(ctx context.Context, p *pass, job *observed.Job) error {
	if refusal, err := r.warnings.latest(ctx, p.key.Namespace, job.UID); err != nil || refusal != "" {
		return err
	}
	pods := metadataListOf(corev1.SchemeGroupVersion.WithKind("Pod"))
	err := r.live.List(ctx, pods, client.InNamespace(p.key.Namespace), client.MatchingLabels{batchv1.ControllerUidLabel: string(job.UID)})
	if err != nil || len(pods.Items) > 0 {
		return err
	}
	err = r.writer.Delete(ctx, &batchv1.Job{ObjectMeta: metav1.ObjectMeta{Namespace: p.key.Namespace, Name: job.Name}},
		client.PropagationPolicy(metav1.DeletePropagationBackground), client.Preconditions{UID: &job.UID, ResourceVersion: &job.ResourceVersion})
	if err == nil {
		r.recorder.Eventf(p.job, nil, corev1.EventTypeNormal, "JobRenewed", "Reconcile", "Kubernetes made no pods for Job %s, so it is made again", job.Name)
	}
	return err
}
