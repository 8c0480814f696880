package lifecycle

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
)

// The reasons of faults that Trainyard names itself.
const (
	reasonStalled  = "Stalled"
	reasonVanished = "Vanished"
	reasonRejected = "RejectedByKubelet"
)

// ReasonOOM is the kubelet's reason for a container that ran out of memory.
const ReasonOOM = "OOMKilled"

// fault is a failure, with where it was found.
type fault struct {
	api.Failure
	role *role
	// pod is nil if it has vanished.
	pod *Pod
}

// faults returns what is wrong with the attempt's pods, the likeliest first cause first.
func (d *decider) faults() []fault {
	var faults []fault
	for _, r := range d.roles {
		// Once training has finished, a pod that fails has only come too late.
		if !r.finishing() {
			faults = append(faults, d.faultsOf(r)...)
		}
	}
	sortByBlame(faults)
	return faults
}

func (d *decider) faultsOf(r *role) []fault {
	var faults []fault
	var present, usurped Indexes
	expected := ParseIndexes(r.seen.String())
	for _, pod := range r.pods {
		index := r.index(pod)
		switch {
		case r.leaving(pod) || r.ended(index) || d.stale(r, pod):
		case pod.State == PodGated:
			// Its predecessor may have come and gone while no controller ran.
			if pod.Replaces && !r.replacing.Has(index) && !r.regroups {
				expected.Add(index)
			}
		case r.job != "" && pod.JobUID != "" && pod.JobUID != r.job:
			usurped.Add(index)
		default:
			present.Add(index)
			if failure, failed := d.failureOf(r, pod); failed {
				faults = append(faults, fault{failure, r, pod})
			}
		}
	}
	for index := range expected.all() {
		if (!present.Has(index) || usurped.Has(index)) && !r.ended(index) {
			faults = append(faults, fault{role: r, Failure: api.Failure{
				Time: *d.timestamp(), Cause: api.CauseDisruption, Role: r.Name, Index: index, Reason: reasonVanished,
			}})
		}
	}
	return faults
}

// failureOf tells the three causes apart.
func (d *decider) failureOf(r *role, pod *Pod) (api.Failure, bool) {
	failure := api.Failure{Role: r.Name, Index: r.index(pod), Node: pod.Node}
	when := pod.Finished
	switch {
	case pod.State == PodFailed && pod.Stop == nil:
		failure.Cause, failure.Reason, failure.Message = causeOfExit(pod), pod.Reason, tail(pod.Message)
		failure.ExitCode, _ = exitCode(r, pod)
		if failure.Cause == api.CauseDisruption {
			failure.Reason, failure.Message = reasonRejected, pod.Reason+": "+failure.Message
		}
	case (pod.Live || pod.Stop != nil) && d.lost(pod):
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

// causeOfExit classifies a pod that failed though nobody told it to stop.
func causeOfExit(pod *Pod) api.Cause {
	switch pod.Reason {
	case "Unknown", "ContainerStatusUnknown":
		// The node rebooted, too quickly to turn NotReady.
		return api.CauseNode
	case "", "Evicted", "DeadlineExceeded":
		// An eviction that is not marked as a disruption is for passing the pod's own limits.
		return api.CauseProcess
	}
	if pod.ExitCode == nil {
		// The kubelet turned it away, as with OutOfcpu.
		return api.CauseDisruption
	}
	return api.CauseProcess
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

// peerLag is how much sooner a peer's crash may be stamped than the failure that caused it.
const peerLag = 2 * time.Second

// blameTime orders process failures. A process that loses a peer exits 1 or aborts, so a failure with
// any other mark is the likelier cause of one that came at about the same time.
func blameTime(failure api.Failure) time.Time {
	const aborted = 134
	if code := ptr.Deref(failure.ExitCode, 1); (code == 1 || code == aborted) && failure.Reason != ReasonOOM && failure.Reason != reasonStalled {
		return failure.Time.Add(peerLag + time.Nanosecond)
	}
	return failure.Time.Time
}

// sortByBlame puts lost nodes first, since they are noticed long after their peers crash. A disruption
// comes before process failures only if it happened before them, because a failed Job deletes its pods.
func sortByBlame(faults []fault) {
	var firstExit time.Time
	for _, f := range faults {
		if f.Cause == api.CauseProcess && (firstExit.IsZero() || f.Time.Time.Before(firstExit)) {
			firstExit = f.Time.Time
		}
	}
	rank := func(f fault) int {
		switch unexplained := f.Reason == reasonDeleted || f.Reason == reasonVanished; {
		case f.Cause == api.CauseNode:
			return 0
		case f.Cause == api.CauseProcess:
			return 3
		case !unexplained && (firstExit.IsZero() || !f.Time.After(firstExit)):
			return 1
		case f.Time.Time.Before(firstExit):
			return 2
		}
		return 4
	}
	slices.SortStableFunc(faults, func(a, b fault) int {
		byTime := a.Time.Compare(b.Time.Time)
		if a.Cause == api.CauseProcess && b.Cause == api.CauseProcess {
			byTime = blameTime(a.Failure).Compare(blameTime(b.Failure))
		}
		return cmp.Or(cmp.Compare(rank(a), rank(b)), byTime, cmp.Compare(a.Index, b.Index))
	})
}

// revise looks among the pods that are being stopped for an earlier cause than the suspect.
func (d *decider) revise(suspect *api.Failure, r *role, stopped func(*Pod) bool) {
	for _, pod := range r.pods {
		if suspect.Cause != api.CauseProcess {
			return
		}
		if !stopped(pod) || r.succeeded.Has(r.index(pod)) {
			continue
		}
		// Pods that Trainyard stops are never faults, but these two marks can't come from being stopped.
		if _, reported := exitCode(r, pod); pod.State == PodFailed && (reported || pod.Reason == ReasonOOM) {
			unstopped := *pod
			unstopped.Stop = nil
			pod = &unstopped
		}
		failure, failed := d.failureOf(r, pod)
		// The loss of a pod that the job could do without explains no other role's crash.
		matters := r.Name == suspect.Role || d.Plan.Decisive(r.Role) || r.Restart.OnNodeLoss && failure.Cause == api.CauseNode
		earlier := failure.Cause == api.CauseProcess && blameTime(failure).Before(blameTime(*suspect))
		if failed && matters && (failure.Cause == api.CauseNode || earlier) {
			*suspect = failure
		}
	}
}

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

// lastWords quotes the last line of a failure's log that is more than a rule or a blank.
func lastWords(failure api.Failure) string {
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
