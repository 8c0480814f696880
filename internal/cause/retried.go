package cause

import (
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

// longestPeerTimeout is how long a worker may wait for a crashed peer before it fails too. Gloo's default is 30 minutes, and NCCL's 10.
const longestPeerTimeout = 35 * time.Minute

// failedWithRetriedCrash reports whether a pod's failed process ran beside the worker whose crash a launcher has retried.
func failedWithRetriedCrash(e Evidence) bool {
	// Where only the pod's start is known, a later failure may be that of the workers that were started again.
	started, lag := e.Pod.Started, peerLag
	if reported := reportedFailure(e.Pod); reported != nil && !reported.StartTime.IsZero() {
		started, lag = lo.Latest(started, reported.StartTime), longestPeerTimeout
	}
	return !e.RetriedCrash.IsZero() && !started.After(e.RetriedCrash) && failureTime(e.Pod).Sub(e.RetriedCrash) <= lag
}
