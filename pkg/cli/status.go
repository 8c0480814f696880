package cli

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/samber/lo"
	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/trainyard-dev/trainyard/internal/agent/protocol"
	"github.com/trainyard-dev/trainyard/internal/observed"
	"github.com/trainyard-dev/trainyard/internal/plaintext"
	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
)

// maxPodRows keeps the status to one screen.
const maxPodRows = 8

func (a *app) statusCommand() *cobra.Command {
	var as objectFormat
	cmd := a.onJob(&cobra.Command{
		Use:     "status NAME",
		Short:   "Show what a job is doing, why, and what to do next",
		Long:    "Show a job's phase and the reason for it, its progress, queue and pods, its latest failures, and what to do next.",
		Example: a.examples("status digits", "status digits -o json | jq -r .status.phase"),
	}, func(ctx context.Context, s *session, job *api.TrainJob) error {
		if as != "" {
			return as.print(s.Out, withKind(job))
		}
		pods, err := s.pods(ctx, job)
		if err != nil {
			s.warn("can't list the pods: %v", err)
		}
		return s.printStatus(ctx, job, pods, time.Now())
	})
	as.addFlag(cmd)
	return cmd
}

func (s *session) printStatus(ctx context.Context, job *api.TrainJob, pods []corev1.Pod, now time.Time) error {
	steps := lo.Map(s.advise(ctx, job, pods), func(step string, _ int) []any { return []any{"  " + step} })
	return table(s.Out, slices.Concat(summary(job, now), roleRows(job), podRows(pods, now), failureRows(job, now), evidenceRows(job), headed(steps, "Next:")))
}

// messageIfTrue returns the message of a condition that is true.
func messageIfTrue(job *api.TrainJob, kind string) string {
	if !meta.IsStatusConditionTrue(job.Status.Conditions, kind) {
		return ""
	}
	return meta.FindStatusCondition(job.Status.Conditions, kind).Message
}

// messageUnlessTrue returns the message of a condition that is false or unknown.
func messageUnlessTrue(job *api.TrainJob, kind string) string {
	if condition := meta.FindStatusCondition(job.Status.Conditions, kind); condition != nil && condition.Status != metav1.ConditionTrue {
		return condition.Message
	}
	return ""
}

func summary(job *api.TrainJob, now time.Time) [][]any {
	status := &job.Status
	phase := cmp.Or(string(status.Phase), "None yet")
	if status.Reason != "" && status.Reason != phase {
		phase += " (" + status.Reason + ")"
	}
	var rows [][]any
	add := func(label, text string) { rows = append(rows, fieldRows(label, text)...) }
	add("Job", job.Namespace+"/"+job.Name)
	add("Phase", phase)
	// The message often starts with the error or the stall.
	if failure := lastFailure(job); status.Phase != api.PhaseSucceeded && !strings.Contains(status.Message, strings.TrimSuffix(failure.Error, ".")) {
		add("Error", fmt.Sprintf("%s (%s)", plaintext.Line(failure.Error, protocol.MaxErrorBytes), ago(failure.Time.Time, now)))
	}
	if stall, _ := stallOf(job); !strings.Contains(status.Message, stall) {
		add("Stalled", stall)
	}
	add("Message", status.Message)
	rows = append(rows, progressRows(status, now)...)
	add("Warning", messageIfTrue(job, api.ConditionGracePeriodExceeded))
	add("Warning", messageIfTrue(job, api.ConditionOutputNotKept))
	add("Agent", messageUnlessTrue(job, api.ConditionAgentsConnected))
	if !status.Phase.Final() {
		add("Restarts", messageUnlessTrue(job, api.ConditionRestartsInPlace))
		add("Standby", messageUnlessTrue(job, api.ConditionStandbyReady))
	}
	add("Runtime", job.Spec.RuntimeRef.Name)

	queue := status.Queue
	admitted := meta.FindStatusCondition(status.Conditions, api.ConditionAdmitted)
	if queue != "" && admitted != nil && !strings.Contains(status.Message, admitted.Message) {
		queue += ": " + admitted.Message
	}
	add("Queue", queue)
	if job.UsesMultiKueue() {
		add("Cluster", describeWorkerCluster(job))
		add("Warning", status.Dispatch.LastRefusal)
	}
	if status.Attempt.MayHavePods() {
		add("Nodes", fmt.Sprintf("%d of %d running", status.Nodes, status.DesiredNodes))
	}
	add("Size", messageIfTrue(job, api.ConditionScalingLimited))

	history := "created " + ago(job.CreationTimestamp.Time, now)
	if status.StartRunningTime != nil {
		history += ", first ran " + ago(status.StartRunningTime.Time, now)
	}
	if status.EndTime != nil {
		history += ", ended " + ago(status.EndTime.Time, now)
	}
	add("Time", history)
	return rows
}

func roleRows(job *api.TrainJob) [][]any {
	var rows [][]any
	for _, r := range job.Status.Roles {
		if r.Desired+r.Restarts > 0 {
			rows = append(rows, []any{r.Name, r.Desired, r.Pending + r.Scheduled + r.Restarting, r.Active, r.Succeeded, r.Failed, r.Restarts})
		}
	}
	return headed(rows, "ROLE", "WANTED", "WAITING", "RUNNING", "SUCCEEDED", "FAILED", "RESTARTS")
}

func podRows(pods []corev1.Pod, now time.Time) [][]any {
	var troubled, rest [][]any
	for _, pod := range pods {
		state, well := podState(&pod)
		row := []any{podName(&pod), state, cmp.Or(pod.Spec.NodeName, "none"), strings.TrimSuffix(ago(pod.CreationTimestamp.Time, now), " ago"), pod.Name}
		if well || len(pods) <= maxPodRows {
			rest = append(rest, row)
		} else {
			troubled = append(troubled, row)
		}
	}
	rows := slices.Concat(troubled, rest)
	if len(rows) > maxPodRows {
		rows = append(rows[:maxPodRows], []any{fmt.Sprintf("and %d more", len(pods)-maxPodRows)})
	}
	return headed(rows, "POD", "STATE", "NODE", "AGE", "NAME")
}

func podState(pod *corev1.Pod) (state string, well bool) {
	switch p := observed.PodOf(pod, nil); {
	case p.Deleting && p.MayRun:
		return "Stopping", false
	case !p.MayRun && p.Ending != nil && p.Ending.ToldToStop && p.Ending.Exited && p.Ending.Failure == nil:
		return "Stopped", true
	case p.State == observed.PodRunning:
		return "Running", true
	case p.State == observed.PodSucceeded:
		return "Succeeded", true
	case p.State == observed.PodFailed && p.ExitCode != nil:
		return fmt.Sprintf("%s (%d)", cmp.Or(p.Reason, "Error"), *p.ExitCode), false
	case p.State == observed.PodFailed:
		return cmp.Or(p.Reason, "Failed"), false
	case p.State == observed.PodStarting:
		return cmp.Or(p.Waiting.Reason, "Starting"), false
	default:
		return cmp.Or(p.Waiting.Reason, "Waiting"), false
	}
}
