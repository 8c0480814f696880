package cli

import (
	"context"
	"fmt"
	"time"

	"github.com/spf13/cobra"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
)

func (a *app) suspendCommand() *cobra.Command {
	return a.steer(&cobra.Command{
		Use:   "suspend NAME",
		Short: "Stop a job's pods and give back its quota",
		Long: "Stop a job's pods and give back its quota. The job keeps its workspace, and can be edited.\n" +
			"`wait NAME --for Suspended` waits until the pods are gone.",
	}, func(_ *session, job *api.TrainJob) (string, error) {
		if ptr.Deref(job.Spec.Suspend, false) {
			return "is suspended already", nil
		}
		job.Spec.Suspend = new(true)
		return "suspended", nil
	})
}

func (a *app) resumeCommand() *cobra.Command {
	return a.steer(&cobra.Command{
		Use:   "resume NAME",
		Short: "Start a suspended job again",
	}, func(_ *session, job *api.TrainJob) (string, error) {
		switch {
		case ptr.Deref(job.Spec.Suspend, false):
			job.Spec.Suspend = new(false)
			return "resumed", nil
		case reached(job, api.PhaseSuspended):
			return "", fmt.Errorf("%s is held by its queue, not by spec.suspend: %s", job.Name, job.Status.Message)
		}
		return "is not suspended", nil
	})
}

func (a *app) restartCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "restart NAME",
		Short: "Start all of a job's programs again",
		Long: "Start all of a job's programs again, in their pods if that can be done. The job keeps its quota and its workspace, and\n" +
			"spends none of its restart limit. A job that is backing off from a crash loop starts at once.",
	}
	newPods := cmd.Flags().Bool("new-pods", false, "replace the pods too, which drops the containers' files")
	return a.steer(cmd, func(s *session, job *api.TrainJob) (string, error) {
		switch {
		case ptr.Deref(job.Spec.Suspend, false):
			return "", fmt.Errorf("%s is suspended; to start it: %s", job.Name, s.typed(s.name, "resume", job.Name))
		case job.IsDispatched():
			return "", s.onWorkerCluster(job, "restart it", "restart", job.Name)
		case job.Status.Attempt.Number == 0 || reached(job, api.PhaseQueued) || reached(job, api.PhaseSuspended):
			return "", fmt.Errorf("%s has no pods to restart; for the reason: %s", job.Name, s.typed(s.name, "status", job.Name))
		}
		request := time.Now().UTC().Format(time.RFC3339Nano)
		if *newPods {
			request = api.NewPodsPrefix + " " + request
		}
		metav1.SetMetaDataAnnotation(&job.ObjectMeta, api.RestartAnnotation, request)
		return "restarting", nil
	})
}

// steer makes a command that edits a job which has not ended, and prints what edit says of it.
func (a *app) steer(cmd *cobra.Command, edit func(*session, *api.TrainJob) (string, error)) *cobra.Command {
	cmd.Example = a.examples(cmd.Name() + " digits")
	return a.onJob(cmd, func(ctx context.Context, s *session, job *api.TrainJob) error {
		endsWait := cmd.Name() == "suspend" && job.Status.Attempt.FinishingSince != nil
		if outcome := job.Status.Outcome; outcome != nil && !endsWait {
			return fmt.Errorf("%s has ended as %s, which is final; to run it again, delete it and submit it anew", job.Name, outcome.Phase)
		}
		before := job.DeepCopy()
		result, err := edit(s, job)
		if err == nil {
			err = s.client.Patch(ctx, job, client.MergeFrom(before), fieldOwner)
		}
		if err == nil {
			fmt.Fprintln(s.Out, job.Name, result)
		}
		return err
	})
}
