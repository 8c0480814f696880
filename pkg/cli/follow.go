package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"slices"
	"time"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/watch"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/trainyard-dev/trainyard/internal/cause"
	"github.com/trainyard-dev/trainyard/internal/explain"
	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
)

// exitStatus ends the program with that status. Whatever there is to say has been said.
type exitStatus int

func (e exitStatus) Error() string { return fmt.Sprintf("exit status %d", int(e)) }

const (
	interrupted = exitStatus(130)
	outcomeHelp = "The exit status is the job's outcome: 0 Succeeded, 2 Failed, 3 Timeout, 4 Preempted, 5 NodeFail.\n" +
		"Status 1 means that the command itself failed."
	// A controller takes up a job far sooner than this.
	controllerPatience = 15 * time.Second
	checkController    = "check that the controller runs: kubectl get pods -A -l app.kubernetes.io/name=trainyard"
	noController       = "no controller has taken up the job; " + checkController
)

var failures = map[api.Phase]exitStatus{api.PhaseFailed: 2, api.PhaseTimeout: 3, api.PhasePreempted: 4, api.PhaseNodeFail: 5}

func (s *session) outcome(job *api.TrainJob) error {
	status, failed := failures[job.Status.Phase]
	if !failed {
		return nil
	}
	s.note("For the evidence: %s", s.typed(s.name, "status", job.Name))
	return status
}

// follow prints the job's phases, and its logs unless that is nil, until it has ended or reached the
// phase, which may be empty. It keeps the job up to date.
func (s *session) follow(ctx context.Context, job *api.TrainJob, until api.Phase, logs *logPrinter) error {
	ctx, stop := signal.NotifyContext(ctx, os.Interrupt)
	defer stop()
	jobs := s.watch(&api.TrainJobList{}, &api.TrainJob{}, client.MatchingFields{"metadata.name": job.Name})
	defer jobs.Stop()
	var podChanges <-chan watch.Event
	if logs != nil {
		pods := s.watch(&corev1.PodList{}, &corev1.Pod{}, podsOf(job))
		defer pods.Stop()
		podChanges = pods.ResultChan()
	}

	var shown api.TrainJobStatus
	told := job.Status.Failures
	show := func() {
		// Every start passes through these two reasons.
		status := job.Status
		routine := status.Reason == explain.ReasonCreatingPods || status.Reason == explain.ReasonScheduling
		for _, failure := range status.Failures {
			// The outcome names the failure that ends the job.
			if failure.Action != api.ActionEndJob && !slices.ContainsFunc(told, func(f api.Failure) bool { return cause.Same(f, failure) }) {
				s.note("Failure: %s", cause.Describe(failure))
			}
		}
		told = status.Failures
		if status.Phase != shown.Phase || status.Reason != shown.Reason && !routine {
			s.note("%s: %s", status.Phase, status.Message)
			shown = status
			if status.Reason == explain.ReasonWorkspaceExists || status.Reason == explain.ReasonPreparingCode && lo.FromPtr(job.Spec.Code).Requirements != nil {
				for _, step := range s.advise(ctx, job, nil) {
					s.note("%s", step)
				}
			}
		}
	}
	seen, deleted := false, fmt.Errorf("%s was deleted before it ended", job.Name)
	for overdue := time.After(controllerPatience); !job.Status.Phase.Final() && !reached(job, until); {
		show()
		select {
		case change := <-jobs.ResultChan():
			latest, ok := change.Object.(*api.TrainJob)
			if !ok || latest.UID != job.UID || change.Type == watch.Deleted && !latest.Status.Phase.Final() {
				return deleted
			}
			*job, seen = *latest, true
		case change := <-podChanges:
			if pod, ok := change.Object.(*corev1.Pod); ok {
				logs.follow(ctx, pod, change.Type == watch.Deleted)
			}
		case <-overdue:
			// A watch tells nothing of a job that was deleted just before it began.
			if !seen && apierrors.IsNotFound(s.client.Get(ctx, client.ObjectKeyFromObject(job), &api.TrainJob{})) {
				return deleted
			}
			if job.Status.Phase == "" && (job.IsManaged() || job.UsesMultiKueue()) {
				s.warn(noController)
			}
		case <-ctx.Done():
			if errors.Is(ctx.Err(), context.DeadlineExceeded) {
				return ctx.Err()
			}
			s.note("The job goes on. To follow it again: %s", s.typedFollow(job))
			s.note("To end it: %s", s.typed(s.name, "delete", job.Name))
			return interrupted
		}
	}
	// The outcome is the last line.
	if logs != nil {
		logs.finish(ctx, job)
	}
	show()
	return nil
}

// typedFollow is the command that follows a job until it ends.
func (s *session) typedFollow(job *api.TrainJob) string {
	if job.UsesMultiKueue() {
		return s.typed(s.name, "wait", job.Name)
	}
	return s.typed(s.name, "logs", "-f", job.Name)
}

// reached waits out the moment in which the status doesn't reflect a suspend, a resume or a restart yet.
func reached(job *api.TrainJob, phase api.Phase) bool {
	status, restart := &job.Status, job.Annotations[api.RestartAnnotation]
	current := status.ObservedGeneration == job.Generation && (restart == "" || restart == status.ObservedRestart)
	if job.IsDispatched() {
		// The status has the generation of the worker cluster's copy.
		current = !lo.FromPtr(job.Spec.Suspend)
	}
	paused := phase == api.PhaseSuspended || phase == api.PhaseQueued
	return phase != "" && status.Phase == phase && current && (!paused || !status.Attempt.MayHavePods())
}
