package cause

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/samber/lo"

	"github.com/trainyard-dev/trainyard/internal/agent/protocol"
	"github.com/trainyard-dev/trainyard/internal/explain"
	"github.com/trainyard-dev/trainyard/internal/observed"
	"github.com/trainyard-dev/trainyard/internal/plaintext"
	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
)

// Describe says what happened, starting with the error if that is known. Its last clause can be continued.
func Describe(failure api.Failure) string {
	if failure.Error == "" {
		return Circumstances(failure)
	}
	first, rest, _ := strings.Cut(Circumstances(failure), " ")
	return strings.TrimSuffix(failure.Error, ".") + ". " + lo.Capitalize(first) + " " + rest
}

// Circumstances says in one clause what failed, where and how.
func Circumstances(failure api.Failure) string {
	if failure.Role == "" {
		return failure.Message
	}
	text := "pod " + explain.Pod(failure.Role, failure.Index)
	if failure.Rank != nil {
		text = fmt.Sprintf("rank %d in %s", *failure.Rank, text)
	}
	if failure.Node != "" {
		text += " on Node " + failure.Node
	}
	switch {
	case failure.Cause == api.CauseNode:
		return fmt.Sprintf("%s was lost with its Node (%s)", text, failure.Reason)
	case failure.Reason == observed.ReasonDeleted || failure.Reason == ReasonVanished:
		return text + " was deleted"
	case failure.Cause == api.CauseDisruption:
		return fmt.Sprintf("%s was stopped (%s)", text, failure.Reason)
	case failure.Reason == observed.ReasonStalled:
		return text + " stalled"
	case failure.ExitCode == nil:
		return fmt.Sprintf("%s failed (%s)", text, cmp.Or(failure.Reason, "no reason given"))
	case failure.Reason == "" || failure.Reason == reasonError:
		return fmt.Sprintf("%s exited with code %d", text, *failure.ExitCode)
	}
	return fmt.Sprintf("%s exited with code %d (%s)", text, *failure.ExitCode, failure.Reason)
}

// Outcome ends a job in the phase that follows from a failure's cause. whyNoRestart is a clause.
func Outcome(failure api.Failure, whyNoRestart string) api.Outcome {
	outcome := api.Outcome{Phase: api.PhaseFailed, Reason: EventReason(failure.Cause), Message: Describe(failure) + ", and " + whyNoRestart + LogEnding(failure)}
	switch failure.Cause {
	case api.CauseNode:
		outcome.Phase = api.PhaseNodeFail
	case api.CauseDisruption:
		outcome.Phase = api.PhasePreempted
	}
	return outcome
}

// EventReason is the reason of the events and outcomes of a cause.
func EventReason(cause api.Cause) string {
	return map[api.Cause]string{api.CauseProcess: "ProcessFailed", api.CauseNode: "NodeLost", api.CauseDisruption: "Disrupted"}[cause]
}

// LogEnding is a sentence to append to the description of a process failure. It quotes the last line of the log
// that has any words, or says why the kubelet evicted the pod. It is empty for other causes, and if the error is known.
func LogEnding(failure api.Failure) string {
	if failure.Cause != api.CauseProcess || failure.Error != "" {
		return ""
	}
	if failure.Reason == observed.ReasonEvicted {
		return ". " + failure.Message
	}
	if line := plaintext.LastLine(failure.Message); line != "" {
		return fmt.Sprintf(". Its log ends: %.200s", line)
	}
	return ""
}

// Tail keeps as much of a text's end as the kubelet keeps of a log, as plain text.
func Tail(text string) string { return plaintext.Tail(text, protocol.MaxMessageBytes) }
