package cli

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/samber/lo"
	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/util/duration"
	"k8s.io/cli-runtime/pkg/printers"
	"k8s.io/utils/ptr"

	"github.com/trainyard-dev/trainyard/internal/cause"
	"github.com/trainyard-dev/trainyard/internal/observed"
	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
)

// These keep the status to one screen.
const (
	maxPodRows  = 8
	maxLogLines = 8
)

var (
	lineOfWords = regexp.MustCompile(`(.{1,90}|\S+)(?:\s+|$)`)
	// overprinted is a program's colours, and the earlier states of its progress bars.
	overprinted = regexp.MustCompile(`.*\r|\x1b\[[0-9;]*[A-Za-z]`)
)

func (a *app) statusCommand() *cobra.Command {
	return a.onJob(&cobra.Command{
		Use:     "status NAME",
		Short:   "Show what a job is doing, why, and what to do next",
		Long:    "Show a job's phase and the reason for it, its queue, its pods, its latest failures, and what to do next.",
		Example: a.examples("status digits"),
	}, func(ctx context.Context, s *session, job *api.TrainJob) error {
		pods, err := s.pods(ctx, job)
		if err != nil {
			s.warn("can't list the pods: %v", err)
		}
		now := time.Now()
		rows := slices.Concat(summary(job, now), roleRows(job), podRows(pods, now), failureRows(job, now))
		if steps := s.advise(ctx, job, pods); len(steps) > 0 {
			rows = append(rows, nil, []any{"Next:"})
			for _, step := range steps {
				rows = append(rows, []any{"  " + step})
			}
		}
		return table(s.Out, rows)
	})
}

// table aligns the columns of neighbouring rows. Cells may hold what a program printed.
func table(to io.Writer, rows [][]any) error {
	w, oneLine := tabwriter.NewWriter(to, 0, 0, 2, ' ', 0), strings.NewReplacer("\t", " ", "\n", "; ")
	for _, row := range rows {
		cells := lo.Map(row, func(cell any, _ int) string { return oneLine.Replace(printers.EscapeTerminal(fmt.Sprint(cell))) })
		fmt.Fprintln(w, strings.Join(cells, "\t"))
	}
	return w.Flush()
}

func summary(job *api.TrainJob, now time.Time) [][]any {
	status := &job.Status
	phase := cmp.Or(string(status.Phase), "None yet")
	if status.Reason != "" && status.Reason != phase {
		phase += " (" + status.Reason + ")"
	}
	var rows [][]any
	add := func(label, value string) {
		label += ":"
		for _, line := range lineOfWords.FindAllStringSubmatch(value, -1) {
			rows, label = append(rows, []any{label, line[1]}), ""
		}
	}
	add("Job", job.Namespace+"/"+job.Name)
	add("Phase", phase)
	add("Message", status.Message)
	add("Runtime", job.Spec.RuntimeRef.Name)

	queue := status.Queue
	admitted := meta.FindStatusCondition(status.Conditions, api.ConditionAdmitted)
	if queue != "" && admitted != nil && !strings.Contains(status.Message, admitted.Message) {
		queue += ": " + admitted.Message
	}
	add("Queue", queue)
	if status.Attempt.MayHavePods() {
		add("Nodes", fmt.Sprintf("%d of %d running", status.Nodes, status.DesiredNodes))
	}
	if meta.IsStatusConditionTrue(status.Conditions, api.ConditionScalingLimited) {
		add("Size", meta.FindStatusCondition(status.Conditions, api.ConditionScalingLimited).Message)
	}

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

func ago(then, now time.Time) string { return duration.HumanDuration(max(now.Sub(then), 0)) + " ago" }

func roleRows(job *api.TrainJob) [][]any {
	var rows [][]any
	for _, r := range job.Status.Roles {
		if r.Desired+r.Restarts > 0 {
			rows = append(rows, []any{r.Name, r.Desired, r.Pending + r.Scheduled + r.Restarting, r.Active, r.Succeeded, r.Failed, r.Restarts})
		}
	}
	return headed(rows, "ROLE", "WANTED", "WAITING", "RUNNING", "SUCCEEDED", "FAILED", "RESTARTS")
}

// headed puts a blank line and a heading above rows, if there are any.
func headed(rows [][]any, heading ...any) [][]any {
	if len(rows) == 0 {
		return nil
	}
	return append([][]any{nil, heading}, rows...)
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

var actions = map[api.Action]string{
	api.ActionRestartAll:     "restarted all",
	api.ActionRestartReplica: "restarted its role",
	api.ActionRestartPod:     "restarted the pod",
	api.ActionContinue:       "went on without it",
	api.ActionEndJob:         "ended the job",
}

func failureRows(job *api.TrainJob, now time.Time) [][]any {
	var rows [][]any
	var evidence string
	for _, failure := range job.Status.Failures {
		rows = append(rows, []any{ago(failure.Time.Time, now), cause.Describe(failure), actions[failure.Action]})
		evidence = strings.TrimSpace(failure.Message)
	}
	if evidence != "" {
		rows = append(rows, nil, []any{"The last failure left this:"})
		lines := strings.Split(overprinted.ReplaceAllString(strings.ReplaceAll(evidence, "\r\n", "\n"), ""), "\n")
		for _, line := range lines[max(len(lines)-maxLogLines, 0):] {
			rows = append(rows, []any{"  | " + line})
		}
	}
	return headed(rows, "WHEN", "FAILURE", "ACTION")
}

func lastFailure(job *api.TrainJob) api.Failure {
	return lo.LastOr(job.Status.Failures, ptr.Deref(job.Status.Attempt.Suspect, api.Failure{}))
}
