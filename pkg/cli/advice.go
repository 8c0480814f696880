package cli

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/utils/ptr"

	"github.com/trainyard-dev/trainyard/internal/agent/protocol"
	"github.com/trainyard-dev/trainyard/internal/explain"
	"github.com/trainyard-dev/trainyard/internal/observed"
	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
	"github.com/trainyard-dev/trainyard/pkg/plan"
)

// advise says what to do about a job, the most useful step first.
func (s *session) advise(ctx context.Context, job *api.TrainJob, pods []corev1.Pod) []string {
	status := &job.Status
	kubectl := func(words ...string) string { return s.typed("kubectl", words...) }
	own := func(command string, flags ...string) string {
		return s.typed(s.name, append([]string{command, job.Name}, flags...)...)
	}
	edit := kubectl("edit", "trainjob", job.Name)
	mend := []string{"To change the job:", "  " + own("suspend"), "  " + edit, "  " + own("resume")}
	again := "To free the name for another run: " + own("delete")
	workloads := kubectl("describe", "workloads", "-l", api.JobNameLabel+"="+job.Name)

	switch {
	case job.IsDispatched():
		return s.adviseOnDispatched(job)
	case job.UsesMultiKueue() && status.Phase.Final():
		return []string{again}
	case !job.IsManaged() && !job.UsesMultiKueue():
		return []string{"spec.managedBy leaves the job to " + *job.Spec.ManagedBy}
	case status.Phase == "":
		return []string{"If this lasts, " + noController}
	case status.Phase == api.PhaseSuspended && ptr.Deref(job.Spec.Suspend, false):
		steps := []string{"To start it again: " + own("resume")}
		if s.workspaceOf(ctx, job).keepsLogs() {
			steps = append(steps, "For its logs so far: "+own("logs"))
		}
		return steps
	case status.Reason == explain.ReasonNoKueue:
		return []string{"Have Kueue installed, or submit the job anew without a queue."}
	case status.Reason == explain.ReasonQueueRequired:
		return []string{"For the queues: " + kubectl("get", "localqueues"), "To join one: " + kubectl("label", "trainjob", job.Name, plan.QueueLabel+"=QUEUE")}
	case status.Reason == explain.ReasonOrphans:
		return []string{"Run the command in the message, or give this job another name."}
	case status.Phase == api.PhaseSuspended || status.Phase == api.PhaseQueued:
		return []string{"For Kueue's view of the job: " + workloads, "For the queues and their load: " + kubectl("get", "localqueues")}
	}

	switch status.Reason {
	case explain.ReasonRuntimeNotFound:
		return []string{"Create the runtime, or submit the job anew with one of these: " + s.typed(s.name, "runtimes")}
	case explain.ReasonInvalidSpec:
		return []string{"Correct the field: " + edit}
	case explain.ReasonRefused, explain.ReasonPodsRefused:
		return append([]string{"For the namespace's limits: " + kubectl("describe", "resourcequota,limitrange")}, mend...)
	case explain.ReasonUnschedulable:
		return append([]string{s.adviseOnRoom(ctx, pods), "For what the nodes have: " + kubectl("describe", "nodes")}, mend...)
	case explain.ReasonVolume:
		return []string{"For the state of the claim: " + kubectl("describe", "pvc"), "For the classes on offer: " + kubectl("get", "storageclasses")}
	case explain.ReasonAwaitingVolume:
		return []string{"A new volume can take minutes. For the state of the claim: " + kubectl("describe", "pvc")}
	case explain.ReasonMountFailed:
		return append([]string{"Create or mend what the volume names, and the pod starts by itself within about two minutes."}, mend...)
	case explain.ReasonWorkspaceExists:
		set := func(value string) string {
			return kubectl("patch", "trainjob", job.Name, "--type=merge", "-p", `'{"spec":{"workspace":{"existing":"`+value+`"}}}'`)
		}
		advice := []string{"To go on from the old output: " + set("Resume")}
		// It is no remedy for a job that has started before, or for a claim that is no workspace.
		if strings.Contains(job.Status.Message, "to Archive") {
			advice = append(advice, "To set it aside and start afresh: "+set("Archive"))
		}
		return advice
	case explain.ReasonWorkspaceLost:
		return []string{"To use another claim: " + edit, again}
	case explain.ReasonScheduling:
		if len(pods) > 0 && pods[0].Spec.SchedulerName != corev1.DefaultSchedulerName {
			return []string{fmt.Sprintf("If this lasts, check that the scheduler %q runs in the cluster.", pods[0].Spec.SchedulerName)}
		}
	case api.ConditionStalled:
		steps := []string{"For the whole stacks, as they are now: " + own("stacks"), "To restart it: " + own("restart")}
		if job.Spec.RunPolicy == nil || job.Spec.RunPolicy.StallTimeoutSeconds == nil {
			steps = append(steps, "To have a stall count as a failure, set spec.runPolicy.stallTimeoutSeconds.")
		}
		return steps
	case explain.ReasonPreparingCode:
		return []string{"To follow pip: " + own("logs", "-f", "-c", protocol.CodeContainer)}
	case explain.ReasonImagePull:
		return append([]string{"Check the image's name, and the imagePullSecrets of the pods' service account."}, mend...)
	case explain.ReasonContainerConfig:
		return append([]string{"Create what the container lacks, and it starts by itself."}, mend...)
	}

	var steps []string
	previous := "For the log of each failure: " + own("logs", "--previous")
	switch failure := lastFailure(job); {
	case status.Phase == api.PhaseSucceeded || status.Phase == api.PhaseRunning:
	case failure.Reason == observed.ReasonOOM:
		steps = append(steps, fmt.Sprintf("Role %q ran out of memory: raise its memory limit, or use smaller batches.", failure.Role))
	case failure.Cause == api.CauseNode:
		steps = append(steps, "For the lost Node: "+kubectl("describe", "node", failure.Node))
	case status.Phase.Final() && slices.ContainsFunc(pods, func(pod corev1.Pod) bool { return roleOf(&pod) == failure.Role && indexOf(&pod) == int(failure.Index) }):
		steps = append(steps, "For the whole log: "+own("logs", "--role", failure.Role, "--rank", strconv.Itoa(int(failure.Index))))
		if len(status.Failures) > 1 {
			steps = append(steps, previous)
		}
		return append(steps, again)
	}
	if hasFailedPod(job) {
		steps = append(steps, previous)
	}
	switch {
	case status.Reason == explain.ReasonCrashLoop:
		return slices.Concat(steps, []string{"To try again now: " + own("restart")}, mend)
	case status.Phase == api.PhaseRunning && status.Attempt.AgentImage != "":
		return append(steps, "To follow it: "+own("logs", "-f"), "If it seems stuck: "+own("stacks"))
	case !status.Phase.Final():
		return append(steps, "To follow it: "+own("logs", "-f"))
	}
	w := s.workspaceOf(ctx, job)
	if len(pods) > 0 || w.keepsLogs() {
		steps = append(steps, "For the logs: "+own("logs"))
	}
	if w != nil {
		steps = append(steps, "For its files: "+s.typedCopy(job))
	}
	return append(steps, again)
}

// typedCopy is the command that brings a job's output to the laptop.
func (s *session) typedCopy(job *api.TrainJob) string {
	return s.typed(s.name, "cp", job.Name+":output", job.Name+"-output")
}

// adviseOnRoom says whether waiting can help pods that can't be scheduled. The scheduler calls a resource
// insufficient both where it is in use and where no node has it.
func (s *session) adviseOnRoom(ctx context.Context, pods []corev1.Pod) string {
	const unknown = "Waiting helps only if a node that suits the pods is busy, or an autoscaler adds one."
	var nodes corev1.NodeList
	// Many users may not list nodes.
	if err := s.client.List(ctx, &nodes); err != nil {
		return unknown
	}
	most := corev1.ResourceList{}
	for i := range nodes.Items {
		for name, amount := range nodes.Items[i].Status.Allocatable {
			if amount.Cmp(most[name]) > 0 {
				most[name] = amount
			}
		}
	}
	for i := range pods {
		if pods[i].Spec.NodeName != "" {
			continue
		}
		requests := plan.PodRequests(&pods[i].Spec)
		for _, name := range slices.Sorted(maps.Keys(requests)) {
			if request, largest := requests[name], most.Name(name, resource.DecimalSI); request.Cmp(*largest) > 0 {
				return fmt.Sprintf("Pod %s asks for %s %s, and no node has more than %s. Ask for less, unless an autoscaler adds such a node.",
					podName(&pods[i]), &request, name, largest)
			}
		}
	}
	return unknown
}
