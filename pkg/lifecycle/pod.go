package lifecycle

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"
	jobset "sigs.k8s.io/jobset/api/jobset/v1alpha2"

	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
	"github.com/trainyard-dev/trainyard/pkg/plan"
)

// JobSetRestartsKey is the label and annotation in which JobSet counts its own restarts.
const JobSetRestartsKey = "jobset.sigs.k8s.io/restart-attempt"

// PodState is how far a pod has come.
type PodState int8

// The states of a pod, in the order in which it passes through them.
const (
	// PodGated waits for Trainyard to lift its gate.
	PodGated PodState = iota
	PodUnscheduled
	PodStarting
	PodRunning
	PodSucceeded
	// PodFailed is reached as soon as a container has failed, a second or so before the pod's phase says so.
	PodFailed
)

// Pod is what the lifecycle needs to know of a pod.
type Pod struct {
	Name string
	UID  types.UID
	// JobUID is the UID of its batch Job.
	JobUID             types.UID
	Attempt            int32
	JobSetRestarts     int32
	Role               string
	JobIndex, PodIndex int32
	Node               string
	// ExcludedNodes are those that it was told to keep off when its gate was lifted, separated by commas.
	ExcludedNodes string

	State PodState
	// Live means that it runs containers, or still could.
	MayRun bool
	Ready  bool
	// AwaitsFinalPhase means that its containers have ended and its phase doesn't say so yet. Until it does, the
	// kubelet doesn't say either whether it stopped them itself.
	AwaitsFinalPhase bool
	// FailedWithSandboxUp means that a container was seen to have failed while the pod's sandbox was still up. A
	// kubelet that stops a pod reports nothing until it has stopped the sandbox too.
	FailedWithSandboxUp bool
	// HasStorageLimit means that the kubelet may evict it and leave no trace in its status.
	HasStorageLimit bool
	// IsReplacement means that its Job made it because an earlier pod failed.
	IsReplacement bool
	// HasJobFinalizer means that the Job controller's finalizer holds it.
	HasJobFinalizer bool
	Deleting        bool
	// GracePeriodEnd is when a pod that is being deleted should have stopped.
	GracePeriodEnd time.Time
	// BlockedByFinalizerSince is the deletion time of a pod that has stopped and is still HasJobFinalizer, or zero.
	BlockedByFinalizerSince time.Time
	// Gone means that it no longer exists, and this is the last that was seen of it.
	Gone bool

	Started, Finished time.Time
	// ExitCode, Reason and Message tell how it ended.
	ExitCode        *int32
	Reason, Message string
	// Rejected means that the kubelet refused to run it, or to go on running it after a restart of its own.
	Rejected bool
	// ExitedContainers have exited 0 while the RunningContainers go on. Both are names, separated by commas.
	ExitedContainers, RunningContainers string
	// Stop is set if it was told to stop before it ended by itself.
	Stop *Stop
	// Waiting is why it has not started.
	Waiting Why
}

// Stop is a request for a pod to stop.
type Stop struct {
	Time            time.Time
	Reason, Message string
	// OwnLimit means that the pod had passed a storage limit of its own.
	OwnLimit bool
}

// byKubelet reports whether the kubelet stopped the pod: for a node's shutdown, under node pressure, or to admit a
// critical pod. It says so only after the containers have ended, so Time is no more than an upper bound.
func (s *Stop) byKubelet() bool { return s != nil && s.Reason == corev1.PodReasonTerminationByKubelet }

// reasonDeleted is the reason of a Stop for which Kubernetes gave none.
const reasonDeleted = "Deleted"

// kubeletLag is how long after its containers have ended the kubelet may take to finish a pod's deletion.
const kubeletLag = 5 * time.Second

// PodOf sums up a pod. previous is its last summary, or nil.
func PodOf(pod *corev1.Pod, previous *Pod) *Pod {
	p := &Pod{
		Name:            pod.Name,
		UID:             pod.UID,
		Attempt:         AttemptOf(pod),
		JobSetRestarts:  number(pod.Labels[JobSetRestartsKey]),
		Role:            pod.Labels[jobset.ReplicatedJobNameKey],
		JobIndex:        parseIndex(pod.Labels[jobset.JobIndexKey]),
		PodIndex:        parseIndex(pod.Annotations[batchv1.JobCompletionIndexAnnotation]),
		Node:            pod.Spec.NodeName,
		ExcludedNodes:   pod.Annotations[plan.ExcludedNodesAnnotation],
		IsReplacement:   number(pod.Annotations[batchv1.JobIndexFailureCountAnnotation]) > 0,
		HasJobFinalizer: slices.Contains(pod.Finalizers, batchv1.JobTrackingFinalizer),
		Deleting:        pod.DeletionTimestamp != nil,
		Ready:           condition(pod, corev1.PodReady).Status == corev1.ConditionTrue,
	}
	if owner := metav1.GetControllerOfNoCopy(pod); owner != nil {
		p.JobUID = owner.UID
	}
	p.HasStorageLimit = StorageLimit(&pod.Spec) != nil
	p.readContainers(pod)
	p.readState(pod)
	p.readStop(pod, previous)
	// A kubelet that has lost track of a container reports no start time for it.
	if p.Started.IsZero() && previous != nil {
		p.Started = previous.Started
	}
	p.FailedWithSandboxUp = previous != nil && previous.FailedWithSandboxUp ||
		p.State == PodFailed && condition(pod, corev1.PodReadyToStartContainers).Status == corev1.ConditionTrue
	if p.Deleting {
		p.GracePeriodEnd = pod.DeletionTimestamp.Time
	}
	if p.HasJobFinalizer && p.Deleting && !p.MayRun {
		p.BlockedByFinalizerSince = pod.DeletionTimestamp.Time
	}
	return p
}

// AttemptOf returns the number of the attempt that an object belongs to.
func AttemptOf(object metav1.Object) int32 { return number(object.GetLabels()[api.AttemptLabel]) }

func number(text string) int32 {
	n, err := strconv.ParseUint(text, 10, 31)
	if err != nil {
		return 0
	}
	return int32(n)
}

func condition(pod *corev1.Pod, kind corev1.PodConditionType) corev1.PodCondition {
	for _, c := range pod.Status.Conditions {
		if c.Type == kind {
			return c
		}
	}
	return corev1.PodCondition{}
}

// readStop finds out whether the pod was told to stop before it ended. Timestamps have whole seconds and come
// from different clocks, so the order of the updates is better evidence of what happened first.
func (p *Pod) readStop(pod *corev1.Pod, previous *Pod) {
	stop := stopOf(pod)
	if stop.byKubelet() {
		p.Stop = stop
		return
	}
	if stop == nil || previous != nil && previous.State >= PodSucceeded && previous.Stop == nil {
		return
	}
	// The kubelet ends a deletion with a second one that has no grace period, which moves the timestamp to
	// that moment. So the first sight of a deletion counts, and without one its time is known only roughly.
	var doubt time.Duration
	if stop.Reason == reasonDeleted {
		if previous != nil && previous.Stop != nil {
			stop.Time = previous.Stop.Time
		}
		if ptr.Deref(pod.DeletionGracePeriodSeconds, 0) == 0 {
			doubt = kubeletLag
		}
	}
	if failedFirst := p.State == PodFailed && !p.Finished.IsZero() && p.Finished.Add(doubt).Before(stop.Time); !failedFirst {
		p.Stop = stop
	}
}

func stopOf(pod *corev1.Pod) *Stop {
	if c := condition(pod, corev1.DisruptionTarget); c.Status == corev1.ConditionTrue {
		return &Stop{Time: c.LastTransitionTime.Time, Reason: c.Reason, Message: c.Message}
	}
	// Kueue fails a pending pod that can't run on the node that topology-aware scheduling gave it.
	if c := condition(pod, "TerminatedByKueue"); c.Status == corev1.ConditionTrue {
		return &Stop{Time: c.LastTransitionTime.Time, Reason: string(c.Type), Message: c.Message}
	}
	if pod.DeletionTimestamp != nil {
		grace := time.Duration(ptr.Deref(pod.DeletionGracePeriodSeconds, 0)) * time.Second
		return &Stop{Time: pod.DeletionTimestamp.Add(-grace), Reason: reasonDeleted}
	}
	return nil
}

// readContainers finds the pod's start, its end, and the container that failed first.
func (p *Pod) readContainers(pod *corev1.Pod) {
	statuses := slices.Clone(pod.Status.ContainerStatuses)
	for _, status := range pod.Status.InitContainerStatuses {
		// A sidecar is restarted when it fails and killed at the end, so its exit says nothing.
		sidecar := slices.ContainsFunc(pod.Spec.InitContainers, func(c corev1.Container) bool {
			return c.Name == status.Name && c.RestartPolicy != nil
		})
		if !sidecar && status.State.Terminated != nil && status.State.Terminated.ExitCode != 0 {
			statuses = append(statuses, status)
		}
	}
	for _, status := range statuses {
		if running := status.State.Running; running != nil {
			p.Started = latest(p.Started, running.StartedAt.Time)
		}
		ended := status.State.Terminated
		if ended == nil {
			continue
		}
		p.Started = latest(p.Started, ended.StartedAt.Time)
		// A program may exit 0 when it is killed for stalling.
		stalled := strings.HasPrefix(ended.Message, plan.StallMessage)
		switch failed := ended.ExitCode != 0 || stalled; {
		case failed && (p.ExitCode == nil || ended.FinishedAt.Time.Before(p.Finished)):
			p.ExitCode, p.Reason, p.Message, p.Finished = ptr.To(ended.ExitCode), ended.Reason, ended.Message, ended.FinishedAt.Time
			if stalled {
				p.Reason = reasonStalled
			}
		case p.ExitCode == nil:
			p.Finished = latest(p.Finished, ended.FinishedAt.Time)
		}
	}
}

func (p *Pod) readState(pod *corev1.Pod) {
	ended := pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed
	doomed := p.ExitCode != nil && pod.Spec.RestartPolicy == corev1.RestartPolicyNever
	running := func(status corev1.ContainerStatus) bool { return status.State.Running != nil }
	p.AwaitsFinalPhase = doomed && !ended && !slices.ContainsFunc(pod.Status.ContainerStatuses, running) &&
		!slices.ContainsFunc(pod.Status.InitContainerStatuses, running)
	forced := p.Deleting && ptr.Deref(pod.DeletionGracePeriodSeconds, 0) == 0
	p.MayRun = !ended && !p.AwaitsFinalPhase && !forced

	switch {
	case doomed || pod.Status.Phase == corev1.PodFailed:
		p.State = PodFailed
		if pod.Status.Reason != "" {
			p.Reason, p.Message, p.Rejected = pod.Status.Reason, pod.Status.Message, rejected(&pod.Status)
		}
	case ended:
		p.State = PodSucceeded
	case pod.Status.Phase == corev1.PodRunning:
		p.State = PodRunning
		p.readExitedContainers(pod)
	case p.Node != "":
		p.State, p.Waiting = PodStarting, whyNotStarted(pod)
	case slices.Contains(pod.Spec.SchedulingGates, corev1.PodSchedulingGate{Name: plan.Gate}):
		p.State = PodGated
	default:
		p.State, p.Waiting = PodUnscheduled, whyNotScheduled(pod)
	}
}

// rejected tells a kubelet's refusal from the two reasons for which it ends a pod that has passed a limit.
// The reasons of refusals are many, such as OutOfcpu and UnexpectedAdmissionError, and Evicted is among them.
func rejected(status *corev1.PodStatus) bool {
	return status.Reason != reasonEvicted && status.Reason != "DeadlineExceeded" || strings.HasPrefix(status.Message, "Pod was rejected")
}

func (p *Pod) readExitedContainers(pod *corev1.Pod) {
	var exited, running []string
	for _, status := range pod.Status.ContainerStatuses {
		if ended := status.State.Terminated; ended == nil {
			running = append(running, status.Name)
		} else if ended.ExitCode == 0 {
			exited = append(exited, status.Name)
		}
	}
	if len(exited) > 0 && len(running) > 0 {
		p.ExitedContainers, p.RunningContainers = strings.Join(exited, ","), strings.Join(running, ",")
	}
}

func whyNotScheduled(pod *corev1.Pod) Why {
	if gates := pod.Spec.SchedulingGates; len(gates) > 0 {
		return Why{"SchedulingGated", "is held by the scheduling gate " + gates[0].Name}
	}
	// The condition goes on naming a lifted gate until the scheduler has seen the pod.
	if c := condition(pod, corev1.PodScheduled); c.Status == corev1.ConditionFalse && c.Message != "" && c.Reason != corev1.PodReasonSchedulingGated {
		return Why{ReasonUnschedulable, "can't be scheduled: " + c.Message}
	}
	return Why{}
}

func whyNotStarted(pod *corev1.Pod) Why {
	for _, status := range slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses) {
		waiting := status.State.Waiting
		if waiting == nil || waiting.Reason == "" || waiting.Reason == "ContainerCreating" || waiting.Reason == "PodInitializing" {
			continue
		}
		detail := cmp.Or(waiting.Message, waiting.Reason)
		if strings.Contains(waiting.Reason, "Image") || waiting.Reason == "RegistryUnavailable" {
			return Why{ReasonImagePull, fmt.Sprintf("can't pull the image %q for container %q: %s", status.Image, status.Name, detail)}
		}
		return Why{ReasonContainerConfig, fmt.Sprintf("can't start container %q: %s", status.Name, detail)}
	}
	return Why{}
}

func latest(a, b time.Time) time.Time {
	if b.After(a) {
		return b
	}
	return a
}
