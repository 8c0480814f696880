package cause

import (
	"cmp"
	"strconv"
	"time"

	"github.com/samber/lo"

	"github.com/trainyard-dev/trainyard/internal/agent/protocol"
	"github.com/trainyard-dev/trainyard/internal/observed"
	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
)

// ofProcess explains the failure of a pod's program, by what its agent has left or else by the end of its log.
func ofProcess(e Evidence) api.Failure {
	pod := e.Pod
	failure := api.Failure{Cause: api.CauseProcess, Reason: pod.Reason, Message: Tail(pod.Message), ExitCode: cmp.Or(workerExitCode(e), pod.ExitCode)}
	if reported := reportedFailure(pod); reported != nil {
		failure.Rank, failure.Error, failure.Message = reported.Rank, reported.Error, cmp.Or(reported.Message, failure.Message)
		failure.ExitCode = cmp.Or(reported.ExitCode, pod.ExitCode)
		if !HasDefiniteReason(failure) {
			failure.Reason = cmp.Or(reported.Reason, pod.Reason, reasonError)
		}
	} else if pod.Ending != nil && pod.Ending.ToldToStop && pod.Reason == reasonError && pod.Message == "" {
		failure.Error = "The container got SIGTERM, as it does when a liveness or startup probe fails"
	}
	// The kernel may have killed the agent too.
	if failure.Reason == observed.ReasonOOM && pod.HasAgent {
		failure.Error = "Out of memory"
	}
	failure.AlreadyCounted = failedWithRetriedCrash(e)
	return failure
}

// reasonError is the kubelet's, for any exit code but 0.
const reasonError = "Error"

func reportedFailure(pod *observed.Pod) *protocol.Failure {
	if pod.Ending == nil {
		return nil
	}
	return pod.Ending.Failure
}

// ownFailure returns the failure that a pod's agent has reported, unless that followed from the loss of a peer.
func ownFailure(pod *observed.Pod) *protocol.Failure {
	if failure := reportedFailure(pod); failure != nil && failure.Reason != protocol.ReasonPeerLost {
		return failure
	}
	return nil
}

// failedBeforeDeletion reports whether a pod's program had failed by itself, and was still tidying up when the pod was
// deleted. The deletion then follows from the crash of a peer that was quicker to exit.
func failedBeforeDeletion(pod *observed.Pod) bool {
	return ownFailure(pod) != nil && pod.Ending.ToldToStop && (pod.Stop == nil || pod.Stop.Reason == observed.ReasonDeleted) && pod.Deleting
}

// failureTime is when a program failed for a reason of its own, which may be long before its container ended. The agent's word
// counts only within the container's life.
func failureTime(pod *observed.Pod) time.Time {
	if failure := ownFailure(pod); failure != nil {
		return lo.Latest(lo.Earliest(failure.Time, pod.Finished), pod.Started)
	}
	return pod.Finished
}

// workerExitCode returns the exit code of the failed worker process, if the launcher's log reports one. It is all that is known of
// a worker in a pod with no agent.
func workerExitCode(e Evidence) *int32 {
	if e.Role.WorkerExit == nil || e.Pod.ExitCode == nil {
		return nil
	}
	match := e.Role.WorkerExit.FindStringSubmatch(e.Pod.Message)
	if len(match) < 2 {
		return nil
	}
	code, err := strconv.ParseInt(match[1], 10, 16)
	if err != nil {
		return nil
	}
	if code < 0 {
		code = 128 - code
	}
	return new(int32(code))
}
