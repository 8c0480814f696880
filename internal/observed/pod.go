package observed

import (
	"cmp"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/samber/lo"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"
	jobset "sigs.k8s.io/jobset/api/jobset/v1alpha2"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"github.com/trainyard-dev/trainyard/internal/agent/protocol"
	"github.com/trainyard-dev/trainyard/internal/explain"
	"github.com/trainyard-dev/trainyard/pkg/plan"
)

// PodState is how far a pod has come.
type PodState int8

// The states of a pod, in the order in which it passes through them.
const (
	// PodGated waits for Trainyard to remove its scheduling gate.
	PodGated PodState = iota
	PodUnscheduled
	PodStarting
	PodRunning
	PodSucceeded
	// PodFailed is reached as soon as a container has failed, a second or so before the pod's phase says so.
	PodFailed
)

// The values of Pod.Reason and Stop.Reason that have a meaning for Trainyard.
const (
	// ReasonOOM is the kubelet's, for a container that ran out of memory.
	ReasonOOM = "OOMKilled"
	// ReasonEvicted is the kubelet's, for a pod that passed a storage limit of its own, or that it evicted under node pressure.
	ReasonEvicted = "Evicted"
	// ReasonStalled is for a program that the agent, or else the stall probe, has killed.
	ReasonStalled = protocol.ReasonStalled
	// ReasonDeleted is for a Stop for which Kubernetes gave no reason.
	ReasonDeleted = "Deleted"
	// ReasonTerminatedByKueue is for a pending pod that can't run on the node that topology-aware scheduling gave it.
	ReasonTerminatedByKueue = "TerminatedByKueue"
)

// Pod is the summary of a pod.
type Pod struct {
	Name string
	UID  types.UID
	// JobUID is the UID of its batch Job.
	JobUID                  types.UID
	Attempt, JobSetRestarts int32
	Role                    string
	// JobIndex is its Job's place in the role, and PodIndex its own place in that Job.
	JobIndex, PodIndex int32
	Node, IP           string
	// ExcludedNodes are those that its node affinity was made to rule out, separated by commas.
	ExcludedNodes string
	// AssignedNode is the host that Kueue has tied it to. It is set only while a pod that AwaitsStart has no Node.
	AssignedNode string
	// IsReplacement means that its Job created it because an earlier pod failed.
	IsReplacement bool
	// HasStorageLimit means that the kubelet may evict it and leave no trace of that in its status.
	HasStorageLimit bool
	HasAgent        bool
	// AwaitsStart means that its program starts only on the controller's order. The attempt had begun AwaitedAt restarts in place when that was decided.
	AwaitsStart bool
	AwaitedAt   int32

	State PodState
	// MayRun means that it has running containers, or could still get some.
	MayRun bool
	Ready  bool
	// SandboxIsUp means that the kubelet has mounted its volumes and set up its network.
	SandboxIsUp bool
	// Waiting is why it has not started.
	Waiting explain.Why
	// AwaitsKubeletRestart means that it counts as running, while the kubelet has yet to start one of its containers again.
	AwaitsKubeletRestart bool
	// ExitedContainers have exited 0 while the RunningContainers go on. Both are names, separated by commas.
	ExitedContainers, RunningContainers string

	Created, Started, Finished time.Time
	// ExitCode, Reason and Message tell how it ended. They are those of FailedContainer, if that is set.
	ExitCode                         *int32
	Reason, Message, FailedContainer string
	// Ending is what its agent has left, or nil.
	Ending *protocol.Ending
	// Rejected means that the kubelet refused to admit it, at first or after a restart of the kubelet.
	Rejected bool
	// Stop is set if it was told to stop before it ended by itself.
	Stop *Stop
	// AwaitsFinalPhase means that its containers have ended, and its phase doesn't say so yet. The kubelet reports
	// an eviction only together with that phase.
	AwaitsFinalPhase bool
	// FailedWithSandboxUp means that a container was seen to have failed while the pod's sandbox was still up. That
	// rules out an eviction: a kubelet that evicts a pod reports nothing until it has stopped the sandbox too.
	FailedWithSandboxUp bool

	Deleting bool
	// GracePeriodEnd is when a pod that is being deleted should have stopped.
	GracePeriodEnd time.Time
	// HasJobFinalizer means that it has the Job controller's tracking finalizer.
	HasJobFinalizer bool
	// BlockedByFinalizerSince is the deletion time of a pod that has stopped and still has that finalizer; otherwise zero.
	BlockedByFinalizerSince time.Time
	// Gone means that it no longer exists, and this is its last known state.
	Gone bool
}

// PodOf summarizes a pod. previous is its last summary, or nil.
func PodOf(pod *corev1.Pod, previous *Pod) *Pod {
	previous = cmp.Or(previous, &Pod{})
	p := &Pod{
		Name:            pod.Name,
		UID:             pod.UID,
		Attempt:         AttemptOf(pod),
		JobSetRestarts:  parseCount(pod.Labels[plan.JobSetRestartsKey]),
		Role:            pod.Labels[jobset.ReplicatedJobNameKey],
		JobIndex:        parseIndex(pod.Labels[jobset.JobIndexKey]),
		PodIndex:        parseIndex(pod.Annotations[batchv1.JobCompletionIndexAnnotation]),
		Node:            pod.Spec.NodeName,
		ExcludedNodes:   pod.Annotations[plan.ExcludedNodesAnnotation],
		IsReplacement:   parseCount(pod.Annotations[batchv1.JobIndexFailureCountAnnotation]) > 0,
		HasStorageLimit: StorageLimit(&pod.Spec) != nil,
		HasAgent:        slices.ContainsFunc(pod.Spec.InitContainers, func(c corev1.Container) bool { return c.Name == protocol.Name }),
		Ready:           condition(pod, corev1.PodReady).Status == corev1.ConditionTrue,
		Deleting:        pod.DeletionTimestamp != nil,
		HasJobFinalizer: slices.Contains(pod.Finalizers, batchv1.JobTrackingFinalizer),
	}
	p.Created = pod.CreationTimestamp.Time
	if awaited := pod.Annotations[plan.AwaitsStartAnnotation]; awaited != "" {
		// Only such a pod's address is ever needed, and a change of the summary costs a reconcile.
		p.AwaitsStart, p.AwaitedAt, p.IP = true, parseCount(awaited), pod.Status.PodIP
		if p.Node == "" && pod.Annotations[kueue.WorkloadAnnotation] != "" {
			p.AssignedNode = pod.Spec.NodeSelector[corev1.LabelHostname]
		}
	}
	if owner := metav1.GetControllerOfNoCopy(pod); owner != nil {
		p.JobUID = owner.UID
	}
	p.readContainers(pod)
	p.readState(pod)
	p.Stop = p.stopBeforeEnd(pod, previous)
	// A kubelet that has lost track of a container reports no start time for it.
	if p.Started.IsZero() {
		p.Started = previous.Started
	}
	p.SandboxIsUp = condition(pod, corev1.PodReadyToStartContainers).Status == corev1.ConditionTrue
	p.FailedWithSandboxUp = previous.FailedWithSandboxUp || p.State == PodFailed && p.SandboxIsUp
	if p.Deleting {
		p.GracePeriodEnd = pod.DeletionTimestamp.Time
	}
	if p.HasJobFinalizer && p.Deleting && !p.MayRun {
		p.BlockedByFinalizerSince = pod.DeletionTimestamp.Time
	}
	return p
}

// AnyMayRun reports whether any of the pods has running containers, or could still get some.
func AnyMayRun(pods []*Pod) bool {
	return slices.ContainsFunc(pods, func(pod *Pod) bool { return pod.MayRun })
}

func condition(pod *corev1.Pod, kind corev1.PodConditionType) corev1.PodCondition {
	return lo.FindOrElse(pod.Status.Conditions, corev1.PodCondition{}, func(c corev1.PodCondition) bool { return c.Type == kind })
}

// readContainers sets the pod's start and end, and the exit of the container that failed first.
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
	agentContainer := ""
	for _, status := range statuses {
		if running := status.State.Running; running != nil {
			p.Started = lo.Latest(p.Started, running.StartedAt.Time)
		}
		ended := status.State.Terminated
		if ended == nil {
			continue
		}
		p.Started = lo.Latest(p.Started, ended.StartedAt.Time)
		message := ended.Message
		if ending := protocol.ParseEnding(message); ending != nil && p.HasAgent {
			p.Ending, agentContainer, message = ending, status.Name, ""
		}
		// A program may exit 0 when the stall probe kills it.
		stalled := strings.HasPrefix(message, plan.StallMessage)
		failed := ended.ExitCode != 0 || stalled
		switch {
		case failed && (p.ExitCode == nil || ended.FinishedAt.Time.Before(p.Finished)):
			p.ExitCode, p.Reason, p.Message, p.Finished = new(ended.ExitCode), ended.Reason, message, ended.FinishedAt.Time
			p.FailedContainer = status.Name
			if stalled {
				p.Reason = ReasonStalled
			}
		case p.ExitCode == nil:
			p.Finished = lo.Latest(p.Finished, ended.FinishedAt.Time)
		}
	}
	if p.Ending != nil && p.FailedContainer != "" && p.FailedContainer != agentContainer {
		p.Ending.Failure = nil
	}
}

// readState sets the pod's state, and whether it may run.
func (p *Pod) readState(pod *corev1.Pod) {
	terminal := pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed
	willFail := p.ExitCode != nil && pod.Spec.RestartPolicy == corev1.RestartPolicyNever
	isRunning := func(status corev1.ContainerStatus) bool { return status.State.Running != nil }
	anyRunning := slices.ContainsFunc(pod.Status.ContainerStatuses, isRunning) || slices.ContainsFunc(pod.Status.InitContainerStatuses, isRunning)
	forceDeleted := p.Deleting && ptr.Deref(pod.DeletionGracePeriodSeconds, 0) == 0
	p.AwaitsFinalPhase = willFail && !terminal && !anyRunning
	p.MayRun = !terminal && !p.AwaitsFinalPhase && !forceDeleted

	switch {
	case willFail || pod.Status.Phase == corev1.PodFailed:
		p.State = PodFailed
		if pod.Status.Reason != "" {
			p.Reason, p.Message, p.Rejected = pod.Status.Reason, pod.Status.Message, p.Node != "" && rejected(&pod.Status)
		}
	case terminal:
		p.State = PodSucceeded
	case pod.Status.Phase == corev1.PodRunning:
		p.State = PodRunning
		p.readExitedContainers(pod)
		p.AwaitsKubeletRestart = p.ExitCode != nil || slices.ContainsFunc(pod.Status.ContainerStatuses, func(s corev1.ContainerStatus) bool { return s.State.Waiting != nil })
	case p.Node != "":
		p.State, p.Waiting = PodStarting, whyNotStarted(pod)
	case slices.Contains(pod.Spec.SchedulingGates, corev1.PodSchedulingGate{Name: plan.Gate}):
		p.State = PodGated
	default:
		p.State, p.Waiting = PodUnscheduled, whyNotScheduled(pod)
	}
}

// rejected reports whether the kubelet refused to admit a failed pod. It has many reasons for that, such as OutOfcpu,
// UnexpectedAdmissionError and Evicted, and only two for ending a pod that it had admitted.
func rejected(status *corev1.PodStatus) bool {
	return status.Reason != ReasonEvicted && status.Reason != "DeadlineExceeded" || strings.HasPrefix(status.Message, "Pod was rejected")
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

// claimIsNotReady matches what the scheduler says of nearly every pod with a new claim, until the claim has been
// created and bound. Package diagnosis explains a claim that stays that way.
var claimIsNotReady = regexp.MustCompile(`unbound immediate PersistentVolumeClaims|persistentvolumeclaim "[^"]*" not found|waiting for ephemeral volume controller`)

func whyNotScheduled(pod *corev1.Pod) explain.Why {
	if gates := pod.Spec.SchedulingGates; len(gates) > 0 {
		return explain.Because("SchedulingGated", "is held by the scheduling gate %s", gates[0].Name)
	}
	// The condition goes on naming a removed gate until the scheduler has seen the pod.
	if c := condition(pod, corev1.PodScheduled); c.Status == corev1.ConditionFalse && c.Message != "" && c.Reason != corev1.PodReasonSchedulingGated {
		if awaitsSiblings.MatchString(c.Message) {
			return explain.Because(explain.ReasonScheduling, "waits for the rest of its gang: %s", c.Message)
		}
		if claimIsNotReady.MatchString(c.Message) {
			return explain.Because(explain.ReasonAwaitingVolume, "waits for a PersistentVolumeClaim to be bound")
		}
		return explain.Because(explain.ReasonUnschedulable, "can't be scheduled: %s", c.Message)
	}
	return explain.Why{}
}

func whyNotStarted(pod *corev1.Pod) explain.Why {
	for _, status := range slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses) {
		if status.Name == protocol.CodeContainer && status.State.Running != nil {
			return explain.Because(explain.ReasonPreparingCode, "is unpacking the code and installing any requirements, in container %q", status.Name)
		}
		waiting := status.State.Waiting
		if waiting == nil || waiting.Reason == "" || waiting.Reason == "ContainerCreating" || waiting.Reason == "PodInitializing" {
			continue
		}
		detail := cmp.Or(waiting.Message, waiting.Reason)
		cannotPull := strings.Contains(waiting.Reason, "Image") || waiting.Reason == "RegistryUnavailable"
		if cannotPull && status.Name == protocol.Name {
			return explain.Because(explain.ReasonImagePull, "can't pull Trainyard's own image %q, which holds the agent. Give the job's ServiceAccount an "+
				"imagePullSecret for it, or have the platform team put it where every node can pull it. To run without the agent, set "+
				"spec.runPolicy.agent to Disabled. The kubelet says: %s", status.Image, detail)
		}
		if cannotPull {
			return explain.Because(explain.ReasonImagePull, "can't pull the image %q for container %q: %s", status.Image, status.Name, detail)
		}
		return explain.Because(explain.ReasonContainerConfig, "can't start container %q: %s", status.Name, detail)
	}
	return explain.Why{}
}
