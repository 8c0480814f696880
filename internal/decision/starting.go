package decision

import (
	"slices"
	"strings"
	"time"

	"github.com/samber/lo"

	"github.com/trainyard-dev/trainyard/internal/explain"
	"github.com/trainyard-dev/trainyard/internal/observed"
	"github.com/trainyard-dev/trainyard/internal/policy"
	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
)

// startProgress says how far the start of the pods has come, which is Pending or Creating, and what holds it up most.
func startProgress(v *view) (api.Phase, explain.Why) {
	if why := whyNoPodsStart(v); why.Reason != "" {
		return api.PhasePending, why
	}
	phase, worst := api.PhaseCreating, obstacle{why: explain.Because("Starting", "Waiting for the pods to start")}
	for _, r := range v.roles {
		if dependency, _ := v.unmetDependency(r); dependency != nil {
			worst.raise(awaitsRole, "Initializing", "Waiting for role %q", dependency.Name)
			continue
		}
		if r.restart != nil && v.attemptIsLive() {
			why := describeRestart(v, r)
			worst.raise(awaitsPrograms, why.Reason, "%s", why.Message)
		}
		if r.countPods(isScheduled)+r.countEnded() < v.minPods(r) {
			phase = api.PhasePending
		}
		created := r.countEnded() + r.countPods(func(pod *observed.Pod) bool { return pod.State > observed.PodGated })
		if wanted := podsToSchedule(v, r); created < wanted {
			importance := lo.Ternary(v.Plan.Gang != "" && created < v.minPods(r), gangLacksPods, awaitsCreation)
			worst.raise(importance, explain.ReasonCreatingPods, "Waiting for %s of role %q to be created", explain.Count(wanted-created, "pod"), r.Name)
		}
		for _, pod := range r.pods {
			switch {
			case !pod.MayRun || r.hasEnded(r.index(pod)):
			case v.nodeIsInOutage(pod):
				return api.PhasePending, explain.Why{Reason: explain.ReasonNodeOutage, Message: describeOutage(v, pod.Node)}
			default:
				worst.raiseForPod(r, pod)
			}
		}
	}
	if problem := v.Observed.StartProblem; problem.Reason != "" {
		if worst.why.Reason == explain.ReasonUnschedulable {
			problem.Message += ". " + worst.why.Message
		}
		worst.raise(cannotStart, problem.Reason, "%s", problem.Message)
	}
	return phase, worst.why
}

// whyNoPodsStart returns what holds up all of the job's pods, if anything does.
func whyNoPodsStart(v *view) explain.Why {
	set := v.jobSet()
	removingPods := v.anyRole(func(r *role) bool {
		return slices.ContainsFunc(r.pods, func(pod *observed.Pod) bool { return pod.MayRun && r.isBeingRemoved(pod) && !v.nodeIsInOutage(pod) })
	})
	switch {
	case v.status.Attempt.State == api.AttemptStopping || removingPods || !v.attemptIsLive() && v.anyPodMayRun():
		return explain.Why{Reason: reasonStopping, Message: describeStopping(v)}
	case !v.hasPassed(backoffEnd(v.roles...)):
		return explain.Because(explain.ReasonCrashLoop, "The last starts each failed within %v; starting again at %s",
			policy.QuickFailure, backoffEnd(v.roles...).UTC().Format(time.RFC3339))
	case set == nil && v.Observed.DeletedJobMayRun:
		return explain.Because(reasonStopping, "Waiting for the pods of an earlier job of this name to stop")
	case v.attemptIsUnbuilt() && !safeToReuseJobNames(v.Observed.Pods):
		return explain.Because(reasonStopping, "Waiting for Kubernetes' Job controller to let go of the last attempt's pods")
	case set != nil && set.Suspended:
		return explain.Because(reasonJobSetSuspended,
			"Someone else suspended the JobSet. If Kueue manages every job in this namespace, label this one kueue.x-k8s.io/queue-name")
	}
	return explain.Why{}
}

// obstacle is the most important thing found so far that the job waits for.
type obstacle struct {
	importance int
	why        explain.Why
}

// The importance of an obstacle, from least to most.
const (
	awaitsRole = iota + 1
	awaitsPrograms
	awaitsImages
	preparesCode
	awaitsScheduler
	awaitsVolume
	awaitsCreation
	cannotBeScheduled
	// No pod of a gang can be scheduled until enough exist, whatever the scheduler says of it.
	gangLacksPods
	cannotStart
	cannotFinish
)

func (o *obstacle) raise(importance int, reason, format string, args ...any) {
	if importance > o.importance {
		*o = obstacle{importance, explain.Because(reason, format, args...)}
	}
}

func (o *obstacle) raiseForPod(r *role, pod *observed.Pod) {
	name := func() string { return explain.Pod(r.Name, r.index(pod)) }
	programHasEnded := pod.ExitedContainers != "" && slices.Contains(strings.Split(pod.ExitedContainers, ","), r.Main().Name)
	switch {
	case programHasEnded && r.Complete != api.EndingNone:
		// The other container is left to run, since it may be uploading the results.
		o.raise(cannotFinish, reasonStillRunning, "pod %s has finished its program, and waits for container %q to exit. "+
			"If that never does, make it a sidecar: an init container with restartPolicy: Always", name(), pod.RunningContainers)
	case pod.Waiting.Reason == explain.ReasonAwaitingVolume:
		o.raise(awaitsVolume, pod.Waiting.Reason, "pod %s %s", name(), pod.Waiting.Message)
	case pod.Waiting.Reason == explain.ReasonScheduling:
		o.raise(awaitsScheduler, pod.Waiting.Reason, "pod %s %s", name(), pod.Waiting.Message)
	case pod.State == observed.PodUnscheduled && pod.Waiting.Reason != "":
		o.raise(cannotBeScheduled, pod.Waiting.Reason, "pod %s %s", name(), pod.Waiting.Message)
	case pod.State == observed.PodUnscheduled:
		o.raise(awaitsScheduler, explain.ReasonScheduling, "Waiting for the scheduler to place role %q", r.Name)
	case pod.Waiting.Reason == explain.ReasonPreparingCode:
		o.raise(preparesCode, pod.Waiting.Reason, "pod %s %s", name(), pod.Waiting.Message)
	case pod.State == observed.PodStarting && pod.Waiting.Reason != "":
		o.raise(cannotStart, pod.Waiting.Reason, "pod %s %s", name(), pod.Waiting.Message)
	case pod.State == observed.PodStarting:
		o.raise(awaitsImages, "Starting", "Waiting for role %q to pull its images and start", r.Name)
	}
}
