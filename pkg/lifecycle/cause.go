package lifecycle

import (
	"strconv"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
)

// The reasons of faults that Trainyard names itself.
const (
	reasonStalled       = "Stalled"
	reasonVanished      = "Vanished"
	reasonRejected      = "RejectedByKubelet"
	reasonMarkedFailed  = "MarkedFailed"
	reasonJobSetDeleted = "JobSetDeleted"
)

// The kubelet's reasons.
const (
	// ReasonOOM is for a container that ran out of memory.
	ReasonOOM = "OOMKilled"
	// reasonEvicted is for a pod that passed a storage limit of its own, or that went under node pressure.
	reasonEvicted = "Evicted"
	// reasonRebooted is for a container that was found dead after its node had rebooted.
	reasonRebooted = "Unknown"
	// reasonContainerLost is for one that can't be found at all, as may also happen to a pod that is deleted while it starts.
	reasonContainerLost = "ContainerStatusUnknown"
)

// failureOf tells the three causes apart. It reports false for a pod with which nothing is wrong.
func (d *decider) failureOf(r *role, pod *Pod) (api.Failure, bool) {
	failure := api.Failure{Role: r.Name, Index: r.index(pod), Node: pod.Node}
	when := pod.Finished
	switch {
	case pod.Stop.byKubelet() && d.causedEviction(r, pod):
		failure.Cause, failure.Reason, failure.Message = api.CauseProcess, reasonEvicted, tail(pod.Stop.Message)
	case pod.State == PodFailed && pod.Stop == nil:
		describeExit(&failure, r, pod)
	case (pod.MayRun || pod.Stop != nil) && !pod.Stop.byKubelet() && d.lost(pod):
		node := d.Observed.DownNodes[pod.Node]
		failure.Cause, failure.Reason, when = api.CauseNode, "NodeNotReady", node.Since
		if node.Deleted {
			failure.Reason = "NodeDeleted"
		}
	case pod.Stop != nil:
		failure.Cause, failure.Reason, failure.Message, when = api.CauseDisruption, pod.Stop.Reason, tail(pod.Stop.Message), pod.Stop.Time
		if pod.Stop.Reason == "DeletionByPodGC" {
			failure.Cause = api.CauseNode
		}
	case pod.Gone:
		failure.Cause, failure.Reason = api.CauseDisruption, reasonDeleted
	default:
		return failure, false
	}
	if when.IsZero() {
		when = d.Now
	}
	failure.Time = metav1.NewTime(when).Rfc3339Copy()
	if !pod.Started.IsZero() {
		failure.StartTime = ptr.To(metav1.NewTime(pod.Started).Rfc3339Copy())
	}
	return failure, true
}

// describeExit explains a pod that failed though nobody told it to stop. The program gets the blame only on
// evidence: a container that exited by itself, or a limit of the pod's own that it passed.
func describeExit(failure *api.Failure, r *role, pod *Pod) {
	failure.Reason, failure.Message = pod.Reason, tail(pod.Message)
	switch {
	case pod.Rejected:
		failure.Cause, failure.Reason, failure.Message = api.CauseDisruption, reasonRejected, pod.Reason+": "+failure.Message
	case pod.Reason == reasonRebooted || pod.Reason == reasonContainerLost:
		// The node came back too quickly to be lost.
		failure.Cause = api.CauseNode
	case pod.Reason == "" && pod.ExitCode == nil:
		// Some controller has set its phase.
		failure.Cause, failure.Reason = api.CauseDisruption, reasonMarkedFailed
	default:
		failure.Cause = api.CauseProcess
		failure.ExitCode, _ = exitCode(r, pod)
	}
}

// exitCode returns the code of the program itself, and whether a launcher reported it.
func exitCode(r *role, pod *Pod) (code *int32, reported bool) {
	if r.WorkerExit == nil || pod.ExitCode == nil {
		return pod.ExitCode, false
	}
	match := r.WorkerExit.FindStringSubmatch(pod.Message)
	if match == nil {
		return pod.ExitCode, false
	}
	worker, err := strconv.ParseInt(match[1], 10, 16)
	if err != nil {
		return pod.ExitCode, false
	}
	if worker < 0 {
		worker = 128 - worker
	}
	return ptr.To(int32(worker)), true
}

// finalStatusTimeout bounds the wait for a failed pod's phase, which usually follows its containers within a second.
const finalStatusTimeout = 30 * time.Second

// mayProveEvicted reports whether the kubelet may yet say that it stopped a pod whose container has failed.
func (d *decider) mayProveEvicted(pod *Pod) bool {
	return !pod.FailedWithSandboxUp && d.awaitsFinalStatus(pod)
}

func (d *decider) awaitsFinalStatus(pod *Pod) bool {
	return pod.AwaitsFinalPhase && !pod.Gone && !d.reached(pod.Finished.Add(finalStatusTimeout))
}
