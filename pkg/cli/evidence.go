package cli

import (
	"fmt"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/samber/lo"
	"k8s.io/utils/ptr"

	"github.com/trainyard-dev/trainyard/internal/agent/protocol"
	"github.com/trainyard-dev/trainyard/internal/cause"
	"github.com/trainyard-dev/trainyard/internal/explain"
	"github.com/trainyard-dev/trainyard/internal/plaintext"
	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
)

// These keep the status to one screen.
const (
	maxLogLines    = 8
	maxStackGroups = 2
	maxStackFrames = 4
	// failureWidth is what the columns WHEN and ACTION leave.
	failureWidth = screenWidth - len("3h59m ago  "+"  restarted the workers")
)

var actions = map[api.Action]string{
	api.ActionRestartAll:     "new pods for all",
	api.ActionRestartReplica: "new pods for its role",
	api.ActionRestartPod:     "replaced the pod",
	api.ActionRestartWorkers: "restarted the workers",
	api.ActionContinue:       "went on without it",
	api.ActionEndJob:         "ended the job",
}

func answerTo(failure api.Failure) string {
	switch {
	case failure.InPlace:
		return "restarted in place"
	case failure.PodReplaced:
		return actions[api.ActionRestartPod]
	}
	return actions[failure.Action]
}

func lastFailure(job *api.TrainJob) api.Failure {
	return lo.LastOr(job.Status.Failures, ptr.Deref(job.Status.Attempt.Suspect, api.Failure{}))
}

func failureRows(job *api.TrainJob, now time.Time) (rows [][]any) {
	for i, failure := range job.Status.Failures {
		lines := failureLines(failure, i == len(job.Status.Failures)-1)
		rows = append(rows, []any{ago(failure.Time.Time, now), lo.FirstOrEmpty(lines), answerTo(failure)})
		for _, line := range lo.Drop(lines, 1) {
			rows = append(rows, []any{"", line, ""})
		}
	}
	return headed(rows, "WHEN", "FAILURE", "ACTION")
}

// failureLines starts with the error, if that is known. Only the latest failure has its circumstances in full.
func failureLines(failure api.Failure, isLatest bool) []string {
	circumstances := wrap(cause.Circumstances(failure), failureWidth, 2)
	problem := plaintext.Line(failure.Error, protocol.MaxErrorBytes)
	switch {
	case problem == "":
		return circumstances
	case isLatest:
		return append([]string{clip(problem, failureWidth)}, circumstances...)
	}
	who := explain.Pod(failure.Role, failure.Index)
	if failure.Rank != nil {
		who = fmt.Sprintf("rank %d in %s", *failure.Rank, who)
	}
	who = " (" + clip(who, failureWidth/2) + ")"
	return []string{clip(problem, failureWidth-utf8.RuneCountInString(who)) + who}
}

// evidenceRows shows the stacks of a job that is stalled, or else what its last failure left.
func evidenceRows(job *api.TrainJob) [][]any {
	if _, stacks := stallOf(job); stacks != "" {
		return headed(quoted(innermostFrames(stacks)), "The stacks when it stalled, the innermost call last:")
	}
	message := strings.TrimSpace(plaintext.Clean(lo.LastOrEmpty(job.Status.Failures).Message))
	if message == "" {
		return nil
	}
	lines := strings.Split(message, "\n")
	return headed(quoted(lines[max(len(lines)-maxLogLines, 0):]), "The last failure left this:")
}

// stallOf returns the two parts of the message of the condition Stalled, while that is true.
func stallOf(job *api.TrainJob) (summary, stacks string) {
	summary, stacks, _ = strings.Cut(plaintext.Clean(messageIfTrue(job, api.ConditionStalled)), "\n")
	return summary, strings.TrimSpace(stacks)
}

// innermostFrames shortens what stacks.Format has printed.
func innermostFrames(stacks string) (lines []string) {
	groups := strings.Split(stacks, "\n\n")
	for _, group := range groups[:min(len(groups), maxStackGroups)] {
		frames := strings.Split(group, "\n")
		if len(frames) > 2+maxStackFrames {
			frames = slices.Replace(frames, 1, len(frames)-maxStackFrames, "  …")
		}
		lines = append(lines, frames...)
	}
	if len(groups) > maxStackGroups {
		lines = append(lines, fmt.Sprintf("and %d more", len(groups)-maxStackGroups))
	}
	return lines
}

func quoted(lines []string) [][]any {
	const margin = "  | "
	return lo.Map(lines, func(line string, _ int) []any { return []any{margin + clipMiddle(line, screenWidth-len(margin))} })
}
