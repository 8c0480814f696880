// Package cause turns the end of a pod into a failure with a cause: its process, its node or a disruption.
// It also says which of several failures came first, and puts a failure into words.
package cause

import (
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/trainyard-dev/trainyard/internal/observed"
	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
	"github.com/trainyard-dev/trainyard/pkg/plan"
)

// The reasons of failures that Trainyard names itself.
const (
	ReasonVanished      = "Vanished"
	ReasonJobSetDeleted = "JobSetDeleted"
	reasonRejected      = "RejectedByKubelet"
	reasonMarkedFailed  = "MarkedFailed"
)

// The kubelet's reasons for a container whose end it didn't see.
const (
	// reasonRebooted is for one that was found dead after its node had rebooted.
	reasonRebooted = "Unknown"
	// reasonContainerLost is for one that can't be found at all, as may also happen to a pod that is deleted while it starts.
	reasonContainerLost = "ContainerStatusUnknown"
)

// Evidence is all that is known of one pod.
type Evidence struct {
	Pod   *observed.Pod
	Role  *plan.Role
	Index int32
	// LostNode is the pod's node if that counts as lost, and otherwise nil.
	LostNode *observed.DownNode
	// Earlier are the job's recorded failures, oldest first.
	Earlier []api.Failure
	// RetriedCrash is the time of the role's latest crash that a launcher has retried, or zero.
	RetriedCrash time.Time
	Now          time.Time
}

// Of returns a pod's failure. It reports false for a pod with which nothing is wrong.
func Of(e Evidence) (api.Failure, bool) {
	pod := e.Pod
	var failure api.Failure
	when := pod.Finished
	switch {
	case pod.Stop.ByKubelet() && causedOwnEviction(e):
		failure = api.Failure{Cause: api.CauseProcess, Reason: observed.ReasonEvicted, Message: Tail(pod.Stop.Message)}
	case pod.State == observed.PodFailed && pod.Stop == nil:
		failure, when = ofUnrequestedEnd(e), failureTime(pod)
	case failedBeforeDeletion(pod):
		failure, when = ofProcess(e), failureTime(pod)
	case e.LostNode != nil && (pod.MayRun || pod.Stop != nil) && !pod.Stop.ByKubelet():
		failure, when = api.Failure{Cause: api.CauseNode, Reason: "NodeNotReady"}, e.LostNode.Since
		if e.LostNode.Deleted {
			failure.Reason = "NodeDeleted"
		} else if e.LostNode.Silent {
			failure.Reason = "NodeSilent"
		}
	case pod.Stop != nil:
		failure, when = api.Failure{Cause: api.CauseDisruption, Reason: pod.Stop.Reason, Message: Tail(pod.Stop.Message)}, pod.Stop.Time
		if pod.Stop.Reason == "DeletionByPodGC" {
			failure.Cause = api.CauseNode
		}
	case pod.Gone:
		failure = api.Failure{Cause: api.CauseDisruption, Reason: observed.ReasonDeleted}
	default:
		return failure, false
	}
	if when.IsZero() {
		when = e.Now
	}
	failure.Role, failure.Index, failure.Pod, failure.Node = e.Role.Name, e.Index, pod.Name, pod.Node
	failure.Time = metav1.NewTime(when).Rfc3339Copy()
	if !pod.Started.IsZero() {
		failure.StartTime = new(metav1.NewTime(pod.Started).Rfc3339Copy())
	}
	return failure, true
}

// Vanished returns the failure of a pod that was seen earlier, and of whose end nothing is known.
func Vanished(role string, index int32, now time.Time) api.Failure {
	return api.Failure{Time: metav1.NewTime(now).Rfc3339Copy(), Cause: api.CauseDisruption, Role: role, Index: index, Reason: ReasonVanished}
}

// ofUnrequestedEnd explains a pod that failed though nobody told it to stop. The program gets the blame only on
// evidence: a container that exited by itself, or a limit of the pod's own that it passed.
func ofUnrequestedEnd(e Evidence) api.Failure {
	pod, message := e.Pod, Tail(e.Pod.Message)
	switch {
	case pod.Rejected:
		return api.Failure{Cause: api.CauseDisruption, Reason: reasonRejected, Message: pod.Reason + ": " + message}
	case pod.Reason == reasonRebooted || pod.Reason == reasonContainerLost:
		// The node came back too quickly to count as lost.
		return api.Failure{Cause: api.CauseNode, Reason: pod.Reason, Message: message}
	case pod.Reason != "" && pod.ExitCode == nil && pod.Node == "":
		// No kubelet has seen it, so the reason is a scheduler's.
		return api.Failure{Cause: api.CauseDisruption, Reason: reasonMarkedFailed, Message: pod.Reason + ": " + message}
	case pod.Reason == "" && pod.ExitCode == nil:
		// Some controller has set the pod's phase.
		return api.Failure{Cause: api.CauseDisruption, Reason: reasonMarkedFailed, Message: message}
	}
	return ofProcess(e)
}

// IgnoringDeletion is for a pod that Trainyard has deleted. It leaves the deletion out of the evidence if the pod
// ended in a way that a deletion can't cause.
func (e Evidence) IgnoringDeletion() Evidence {
	pod := *e.Pod
	endedByItself := ownFailure(e.Pod) != nil || workerExitCode(e) != nil || pod.Rejected ||
		slices.Contains([]string{observed.ReasonOOM, observed.ReasonEvicted, reasonRebooted}, pod.Reason)
	if pod.State == observed.PodFailed && endedByItself && !pod.Stop.ByKubelet() {
		pod.Stop, e.Pod = nil, &pod
	}
	return e
}

// Same reports whether two entries of status.failures tell of one failure. An entry changes if its restart falls back to new pods.
func Same(a, b api.Failure) bool {
	a.InPlace, a.PodReplaced = b.InPlace, b.PodReplaced
	return equality.Semantic.DeepEqual(a, b)
}

// BlamesNode reports whether the next pod on the failure's node might fail in the same way.
func BlamesNode(failure api.Failure) bool {
	return failure.Node != "" && (failure.Cause != api.CauseDisruption || failure.Reason == reasonRejected)
}
