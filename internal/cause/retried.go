package cause

import (
	"slices"
	"time"

	"github.com/samber/lo"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/trainyard-dev/trainyard/internal/agent/protocol"
	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
)

// OfRetriedCrash returns the failure of a worker that its launcher has started again, in a pod that goes on running.
func OfRetriedCrash(e Evidence, crash *protocol.Failure) api.Failure {
	return api.Failure{
		Time: metav1.NewTime(crash.Time).Rfc3339Copy(), StartTime: new(metav1.NewTime(lo.Latest(crash.StartTime, e.Pod.Started)).Rfc3339Copy()),
		Cause: api.CauseProcess, Role: e.Role.Name, Index: e.Index, Pod: e.Pod.Name, Node: e.Pod.Node,
		Rank: crash.Rank, ExitCode: crash.ExitCode, Reason: reasonError, Error: crash.Error, Message: crash.Message,
	}
}

// startTime is when a failed program had started: with its pod, or when its launcher last started the workers again.
func startTime(e Evidence) time.Time {
	isRetry := func(f api.Failure) bool { return f.Role == e.Role.Name && f.Action == api.ActionRestartWorkers }
	if reported := reportedFailure(e.Pod); reported != nil && slices.ContainsFunc(e.Earlier, isRetry) {
		return withinContainerLife(e.Pod, reported.StartTime)
	}
	return e.Pod.Started
}

// HadStartedBy reports whether a failed program had started by the time of another failure. The status has whole seconds, and a
// launcher may start its workers again in less. So one that started in that very second had, only if it failed at once too.
func HadStartedBy(failure api.Failure, other time.Time) bool {
	start := failure.StartTime
	return start != nil && (start.Time.Before(other) || start.Time.Equal(other) && failure.Time.Sub(other) <= peerLag)
}

// longestRoundEnd is how long a worker may outlive a crashed peer. It is NCCL's default timeout in PyTorch.
const longestRoundEnd = 10 * time.Minute

// IsInRoundOf reports whether a process failed among the same workers as a crash that a launcher has retried.
func IsInRoundOf(failure, retried api.Failure) bool {
	lag := longestRoundEnd
	if failure.Rank == nil || HasDefiniteReason(failure) {
		// Its start is not a worker's, and so says nothing of the round.
		lag = peerLag
	}
	return failure.Cause == api.CauseProcess && HadStartedBy(failure, retried.Time.Time) && failure.Time.Sub(retried.Time.Time) <= lag
}
