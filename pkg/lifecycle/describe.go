package lifecycle

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
)

// Describe says in one clause what happened.
func Describe(failure api.Failure) string {
	if failure.Role == "" {
		return failure.Message
	}
	text := fmt.Sprintf("%s %d", failure.Role, failure.Index)
	if failure.Node != "" {
		text += " on " + failure.Node
	}
	switch {
	case failure.Cause == api.CauseNode:
		return fmt.Sprintf("%s was lost with its node (%s)", text, failure.Reason)
	case failure.Reason == reasonDeleted || failure.Reason == reasonVanished:
		return text + " was deleted"
	case failure.Cause == api.CauseDisruption:
		return fmt.Sprintf("%s was stopped (%s)", text, failure.Reason)
	case failure.Reason == reasonStalled:
		return text + " stalled"
	case failure.ExitCode == nil:
		return fmt.Sprintf("%s failed (%s)", text, cmp.Or(failure.Reason, "no reason given"))
	case failure.Reason == "" || failure.Reason == "Error":
		return fmt.Sprintf("%s exited with code %d", text, *failure.ExitCode)
	}
	return fmt.Sprintf("%s exited with code %d (%s)", text, *failure.ExitCode, failure.Reason)
}

// outcomeOf ends a job in the phase that follows from a fault's cause.
func outcomeOf(failure api.Failure, why string) api.Outcome {
	outcome := api.Outcome{Phase: api.PhaseFailed, Reason: eventReason(failure.Cause), Message: Describe(failure) + ", and " + why}
	switch failure.Cause {
	case api.CauseNode:
		outcome.Phase = api.PhaseNodeFail
	case api.CauseDisruption:
		outcome.Phase = api.PhasePreempted
	case api.CauseProcess:
		outcome.Message += lastWords(failure)
	}
	return outcome
}

func eventReason(cause api.Cause) string {
	return map[api.Cause]string{api.CauseProcess: "ProcessFailed", api.CauseNode: "NodeLost", api.CauseDisruption: "Disrupted"}[cause]
}

// lastWords quotes the last line of a failure's log that is more than a rule or a blank, or why the kubelet evicted it.
func lastWords(failure api.Failure) string {
	if failure.Reason == reasonEvicted {
		return ". " + failure.Message
	}
	for _, line := range slices.Backward(strings.Split(failure.Message, "\n")) {
		if strings.Trim(line, "=-_*~ \t\r") != "" {
			return fmt.Sprintf(". Its log ends: %.200s", strings.TrimSpace(line))
		}
	}
	return ""
}

// tail keeps as much of a text's end as the kubelet keeps of a log.
func tail(text string) string {
	const size = 2048
	return strings.ToValidUTF8(strings.TrimSpace(text[max(len(text)-size, 0):]), "")
}

// clip bounds a message, parts of which come from users and other controllers.
func clip(text string) string {
	const size = 4096
	if len(text) <= size {
		return text
	}
	return strings.ToValidUTF8(text[:size], "") + "…"
}
