package lifecycle

import (
	"fmt"
	"slices"
	"strings"
	"time"

	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
)

// The reasons that other packages give or look for.
const (
	ReasonInvalidSpec     = "InvalidSpec"
	ReasonRuntimeNotFound = "RuntimeNotFound"
	// ReasonRefused is for the JobSet or a companion, and ReasonPodsRefused for what is made from them.
	ReasonRefused         = "JobSetRefused"
	ReasonPodsRefused     = "PodsRefused"
	ReasonCreatingPods    = "CreatingPods"
	ReasonVolume          = "VolumeNotReady"
	ReasonWorkspaceExists = "WorkspaceExists"
	ReasonWorkspaceLost   = "WorkspaceLost"
	ReasonUnschedulable   = "Unschedulable"
	ReasonScheduling      = "Scheduling"
	ReasonImagePull       = "ImagePullFailed"
	ReasonContainerConfig = "ContainerConfigError"
	ReasonCrashLoop       = "CrashLoopBackOff"
	ReasonNoKueue         = "KueueNotInstalled"
	ReasonQueueRequired   = "QueueRequired"
	ReasonOrphans         = "OrphanedObjects"
	ReasonRunning         = "Running"
	ReasonResized         = "Resized"
	reasonStopping        = "Stopping"
	reasonConfirming      = "ConfirmingCause"
	reasonOutage          = "NodeOutage"
	reasonStillRunning    = "ContainerStillRunning"
)

// troubles are the reasons for waiting that someone may have to do something about.
var troubles = []string{
	ReasonInvalidSpec, ReasonRuntimeNotFound, ReasonRefused, ReasonPodsRefused, ReasonVolume, ReasonUnschedulable,
	ReasonImagePull, ReasonContainerConfig, "JobSetSuspended", ReasonCrashLoop, reasonOutage, reasonStillRunning,
	ReasonWorkspaceExists, ReasonWorkspaceLost, ReasonQueueRequired, ReasonOrphans,
}

// phase returns the first phase that fits, and why.
func (d *decider) phase() (api.Phase, Why) {
	status := &d.Status
	stopping := status.Attempt.State == api.AttemptStopping
	switch outcome := status.Outcome; {
	case outcome != nil && !stopping:
		return outcome.Phase, Why{outcome.Reason, outcome.Message}
	case outcome != nil:
		return api.PhaseTerminating, Why{outcome.Reason, outcome.Message + ". " + d.stopping()}
	case d.doomed():
		return api.PhaseTerminating, Why{reasonStopping, Describe(*status.Attempt.Suspect) + ". " + d.stopping()}
	case d.suspended():
		return api.PhaseSuspended, d.whyHeld(stopping)
	case d.Blocked.Reason != "" && !status.Attempt.MayHavePods():
		return api.PhasePending, d.Blocked
	case d.held():
		return api.PhaseQueued, d.whyHeld(stopping)
	}

	phase, why := d.progress()
	switch suspect := d.suspect(); {
	case suspect != nil && d.whyNotRetried(*suspect) != "" && d.anyLive():
		return api.PhaseRestarting, Why{reasonConfirming, fmt.Sprintf("%s. The job fails unless a lost node or an eviction proves to be the cause. %s",
			Describe(*suspect), d.stopping())}
	case suspect != nil && d.whyNotRetried(*suspect) != "", suspect == nil && d.live() && d.awaitsCause():
		// For this second or so it is not known whether the job will restart.
		return status.Phase, Why{reasonConfirming, "A container has failed. Waiting for its kubelet to say why"}
	case suspect != nil:
		return api.PhaseRestarting, Why{reasonStopping, Describe(*suspect) + ". " + d.stopping()}
	case !d.running() && slices.ContainsFunc(d.roles, func(r *role) bool { return r.replacing.Len() > 0 }):
		return api.PhaseRestarting, why
	case status.Phase == api.PhaseScaling && d.Plan.Sized != nil && !d.atSize():
		return api.PhaseScaling, Why{why.Reason, fmt.Sprintf("Resizing to %s. %s", plural(int(status.DesiredNodes), "node"), why.Message)}
	case d.running():
		return api.PhaseRunning, d.whileRunning(why)
	}
	return phase, why
}

func (d *decider) suspect() *api.Failure {
	for _, r := range d.roles {
		if suspect := r.status.Ledger.Suspect; suspect != nil {
			return suspect
		}
	}
	return d.Status.Attempt.Suspect
}

// awaitsCause reports whether a fault has been left unanswered until its pod's final status is written.
func (d *decider) awaitsCause() bool {
	return !d.Plan.Ending.TemplateRestarts && slices.ContainsFunc(d.roles, func(r *role) bool {
		return slices.ContainsFunc(r.pods, func(pod *Pod) bool { return !r.leaving(pod) && !r.ended(r.index(pod)) && d.mayProveEvicted(pod) })
	})
}

// doomed reports whether the job will end whatever the cause of its failure proves to be.
func (d *decider) doomed() bool {
	suspect := d.Status.Attempt.Suspect
	return suspect != nil && d.whyNotRetried(*suspect) != "" && !slices.ContainsFunc(d.roles, func(r *role) bool {
		return r.Training() && r.status.Desired > 0 && (r.Restart.OnNodeLoss || r.Restart.OnDisruption || len(r.Restart.ExitCodes) > 0)
	})
}

// atSize reports whether a resize is over.
func (d *decider) atSize() bool {
	r := d.role(d.Plan.Sized.Name)
	return d.running() && !d.shrinking(r) && (r.status.Active+r.status.Succeeded+r.status.Failed >= r.status.Desired || r.finishing())
}

func (d *decider) whyHeld(stopping bool) Why {
	why := Why{"Suspended", "spec.suspend is set; unset it to resume"}
	if suspend := d.Plan.Job.Spec.Suspend; suspend == nil || !*suspend {
		why = d.Queue.Why
	}
	if stopping {
		return Why{reasonStopping, why.Message + ". " + d.stopping()}
	}
	return why
}

// stopping says which pods are yet to stop.
func (d *decider) stopping() string {
	count, example := 0, ""
	for _, pod := range d.Observed.Pods {
		r := d.role(pod.Role)
		if !pod.MayRun || d.live() && pod.Attempt == d.Status.Attempt.Number && (r == nil || !r.leaving(pod)) {
			continue
		}
		count++
		switch node, down := d.Observed.DownNodes[pod.Node]; {
		case d.inOutage(pod):
			example = ". " + node.outageMessage(pod.Node)
		case down && !d.Nodes.ForceDelete:
			example = fmt.Sprintf("; node %s is down and force-deletion is off, so delete pod %s by force once the node is surely off", pod.Node, pod.Name)
		case down:
			example = fmt.Sprintf("; node %s is NotReady", pod.Node)
		}
	}
	if count == 0 {
		return "Waiting for the JobSet to stop"
	}
	return fmt.Sprintf("Waiting for %s to stop%s", plural(count, "pod"), example)
}

func (d *decider) whileRunning(shortOf Why) Why {
	var active, desired int32
	for _, r := range d.roles {
		if !r.Training() {
			continue
		}
		active, desired = active+r.status.Active, desired+r.status.Desired
	}
	if shortOf.Reason == reasonOutage || shortOf.Reason == reasonStillRunning {
		return shortOf
	}
	message := fmt.Sprintf("%d of %s running", active, plural(int(desired), "training pod"))
	if slices.Contains(troubles, shortOf.Reason) {
		message += ". " + shortOf.Message
	}
	if d.PoliciesEdited {
		message += ". The edit of its policies waits for the next attempt"
	}
	return Why{ReasonRunning, message}
}

// heldByContainer explains a pod whose program has ended, and which another container keeps from succeeding.
// That container is left to run, since it may be uploading the results.
func heldByContainer(r *role, pod *Pod) (Why, bool) {
	if r.Complete == api.EndingNone || !slices.Contains(strings.Split(pod.ExitedContainers, ","), r.Main().Name) {
		return Why{}, false
	}
	return Why{reasonStillRunning, fmt.Sprintf("%s %d has finished its program, and waits for container %q to exit. "+
		"If that never does, make it a sidecar: an init container with restartPolicy: Always", r.Name, r.index(pod), pod.RunningContainers)}, true
}

// progress says how far the start of the pods has come, and what holds it up most.
func (d *decider) progress() (api.Phase, Why) {
	set := d.jobSet()
	until, backingOff := d.backoff(d.roles...)
	retiring := slices.ContainsFunc(d.roles, func(r *role) bool {
		return slices.ContainsFunc(r.pods, func(pod *Pod) bool { return pod.MayRun && r.leaving(pod) && !d.inOutage(pod) })
	})
	switch {
	case d.Status.Attempt.State == api.AttemptStopping || retiring || !d.live() && d.anyLive():
		return api.PhasePending, Why{reasonStopping, d.stopping()}
	case backingOff:
		return api.PhasePending, Why{ReasonCrashLoop, fmt.Sprintf("The last starts each failed within %v; starting again at %s", quickFailure, until.UTC().Format(time.RFC3339))}
	case set == nil && d.Observed.PodsOfDeletedJob > 0:
		return api.PhasePending, Why{reasonStopping, "Waiting for the pods of an earlier job of this name to stop"}
	case d.unbuilt() && !d.jobsForgotten():
		return api.PhasePending, Why{reasonStopping, "Waiting for Kubernetes' Job controller to let go of the last attempt's pods"}
	case set != nil && set.Suspended:
		return api.PhasePending, Why{"JobSetSuspended", "Someone else suspended the JobSet. If Kueue manages every job in this namespace, label this one kueue.x-k8s.io/queue-name"}
	}

	phase, why := api.PhaseCreating, Why{"Starting", "Waiting for the pods to start"}
	weight := 0
	propose := func(importance int, proposal Why) {
		if importance > weight {
			weight, why = importance, proposal
		}
	}
	for _, r := range d.roles {
		if awaited, _ := d.awaited(r); awaited != nil {
			propose(1, Why{"Initializing", fmt.Sprintf("Waiting for role %s", awaited.Name)})
			continue
		}
		done := r.succeeded.Len() + r.failed.Len()
		if r.count(func(pod *Pod) bool { return pod.State >= PodStarting })+done < d.needed(r) {
			phase = api.PhasePending
		}
		if missing := r.status.Desired - done - r.count(func(pod *Pod) bool { return pod.State > PodGated }); missing > 0 {
			propose(4, Why{ReasonCreatingPods, fmt.Sprintf("Waiting for %s of role %s to be created", plural(int(missing), "pod"), r.Name)})
		}
		for _, pod := range r.pods {
			switch held, isHeld := heldByContainer(r, pod); {
			case !pod.MayRun || r.ended(r.index(pod)):
			case d.inOutage(pod):
				return api.PhasePending, Why{reasonOutage, d.Observed.DownNodes[pod.Node].outageMessage(pod.Node)}
			case isHeld:
				propose(4+int(PodRunning), held)
			case pod.Waiting.Reason != "":
				propose(4+int(pod.State), Why{pod.Waiting.Reason, fmt.Sprintf("%s %d %s", r.Name, r.index(pod), pod.Waiting.Message)})
			case pod.State == PodUnscheduled:
				propose(3, Why{ReasonScheduling, fmt.Sprintf("Waiting for the scheduler to place role %s", r.Name)})
			case pod.State == PodStarting:
				propose(2, Why{"Starting", fmt.Sprintf("Waiting for role %s to pull its images and start", r.Name)})
			}
		}
	}
	if hindrance := d.Observed.StartProblem; hindrance.Reason != "" {
		if why.Reason == ReasonUnschedulable {
			hindrance.Message += ". " + why.Message
		}
		propose(4+int(PodStarting), hindrance)
	}
	return phase, why
}

func plural(count int, noun string) string {
	if count == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", count, noun)
}
