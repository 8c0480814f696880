package cli

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/samber/lo"
	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"

	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
	"github.com/trainyard-dev/trainyard/pkg/plan"
)

// deletionTimeout is for a job whose finalizer waits for the controller.
const deletionTimeout = time.Minute

func (a *app) deleteCommand() *cobra.Command {
	return a.onJobs(&cobra.Command{
		Use:     "delete NAME...",
		Short:   "Delete jobs, and say which of their files are kept",
		Long:    "Delete jobs, with their pods and their code. A workspace stays, unless its job says otherwise; this says how to remove it.",
		Example: a.examples("delete digits", "delete -l sweep=lr"),
	}, func(ctx context.Context, s *session, jobs []*api.TrainJob) error {
		s.collectUploads(ctx, lo.Map(jobs, func(job *api.TrainJob, _ int) string { return job.Name })...)
		s.deleteEndedHelpers(ctx)
		// A job's runtime, which may name its workspace, goes with it.
		workspaces := lo.Map(jobs, func(job *api.TrainJob, _ int) *workspace { return s.workspaceOf(ctx, job) })
		for _, job := range jobs {
			if err := s.delete(ctx, job); err != nil {
				return err
			}
		}
		for i, job := range jobs {
			if err := s.awaitDeletion(ctx, job); err != nil {
				return err
			}
			s.write(s.Out, job.Name+" deleted")
			s.reportClaims(ctx, job, workspaces[i])
		}
		return nil
	})
}

// delete spares a later job that has taken the name.
func (s *session) delete(ctx context.Context, job *api.TrainJob) error {
	err := s.client.Delete(ctx, job, client.Preconditions{UID: &job.UID}, client.PropagationPolicy(metav1.DeletePropagationBackground))
	if apierrors.IsConflict(err) {
		return nil
	}
	return client.IgnoreNotFound(err)
}

func (s *session) awaitDeletion(ctx context.Context, job *api.TrainJob) error {
	var latest api.TrainJob
	err := wait.PollUntilContextTimeout(ctx, 100*time.Millisecond, deletionTimeout, true, func(ctx context.Context) (bool, error) {
		err := s.client.Get(ctx, client.ObjectKeyFromObject(job), &latest)
		return err != nil || latest.UID != job.UID, client.IgnoreNotFound(err)
	})
	if wait.Interrupted(err) && ctx.Err() == nil {
		return fmt.Errorf("%s is being deleted, and has waited %v for its finalizers %v; %s", job.Name, deletionTimeout, latest.Finalizers, checkController)
	}
	return err
}

// reportClaims says what has become of the claims of a job that is gone. The workspace may be nil.
func (s *session) reportClaims(ctx context.Context, job *api.TrainJob, w *workspace) {
	if job.UsesMultiKueue() {
		if cluster := job.Annotations[api.WorkerClusterAnnotation]; cluster != "" {
			s.note("MultiKueue deletes any copy of it. A workspace that it has on worker cluster %s is kept", cluster)
		}
		return
	}
	claims, own := job.Status.Claims, job.Name+"-"+plan.WorkspaceVolume
	// A job that has never started lists none, and may have waited for this one.
	if len(claims) == 0 {
		claims = []api.ClaimStatus{{Name: own}}
	}
	for _, listed := range claims {
		var claim corev1.PersistentVolumeClaim
		err := s.client.Get(ctx, client.ObjectKey{Namespace: s.namespace, Name: listed.Name}, &claim)
		switch {
		case err != nil && listed.UID == "":
			continue
		case apierrors.IsNotFound(err) || claim.DeletionTimestamp != nil:
			s.note("Claim %s goes with it", listed.Name)
			continue
		case err != nil:
			s.warn("can't tell whether claim %s is kept: %v", listed.Name, explainError(err))
			continue
		case claim.Labels[api.JobNameLabel] == job.Name:
			s.note("Kept claim %s (%s). To remove it: %s", claim.Name, claim.Spec.Resources.Requests.Storage(), s.typed("kubectl", "delete", "pvc", claim.Name))
		case listed.UID == "":
			continue
		default:
			s.note("Kept its files in the folder /%s of claim %s, which others may use too. To remove them, mount the claim, as with `%s run --mount`", listed.SubPath, claim.Name, s.name)
		}
		if w != nil && w.claim.Name == claim.Name && w.holdsOutput() {
			s.note("To copy its output: %s", s.typedCopy(job))
		}
	}
}

// replace deletes a job for another of its name.
func (s *session) replace(ctx context.Context, earlier, next *api.TrainJob) error {
	if lo.FromPtr(lo.FromPtr(next.Spec.Workspace).Existing) == api.ExistingResume {
		if w := s.workspaceOf(ctx, earlier); w != nil && w.plan != nil && slices.Contains(w.plan.ClaimsToDelete(), w.claim.Name) {
			// Otherwise there would be nothing to resume from.
			if err := s.retainWorkspace(ctx, earlier); err != nil {
				return err
			}
		}
	}
	if err := s.delete(ctx, earlier); err != nil {
		return err
	}
	if err := s.awaitDeletion(ctx, earlier); err != nil {
		return err
	}
	s.note("Deleted the earlier job %s", earlier.Name)
	return nil
}

// retainWorkspace keeps a job's claim from going with it.
func (s *session) retainWorkspace(ctx context.Context, job *api.TrainJob) error {
	before := job.DeepCopy()
	ensure(&job.Spec.Workspace).WhenDeleted = new(api.Retain)
	return s.client.Patch(ctx, job, client.MergeFrom(before), fieldOwner)
}
