package decision

import (
	"fmt"
	"time"

	"github.com/samber/lo"

	"github.com/trainyard-dev/trainyard/internal/explain"
	"github.com/trainyard-dev/trainyard/internal/observed"
	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
)

// A role with a finishTimeoutSeconds runs on after the job has succeeded. The outcome is set and the attempt is Stopping,
// so nothing restarts and nothing counts as a failure. Only the actions that stop the pods are held back.

// letPodsFinish clears status.attempt.finishingSince when no pod is left to wait for. The outcome tells of any that are cut off.
func letPodsFinish(d *draft) {
	if d.status.Attempt.FinishingSince == nil || d.anyRole(func(r *role) bool { return mayFinish(d.view, r) }) {
		return
	}
	d.status.Attempt.FinishingSince = nil
	for _, r := range d.roles {
		if count := countFinishingPods(d.view, r); count > 0 {
			message := fmt.Sprintf("%s of role %q had not finished when the job was stopped", explain.Count(count, "pod"), r.Name)
			d.status.Outcome.Message = clip(d.status.Outcome.Message + ". " + message)
			d.warn("PodsCutOff", message)
		}
	}
}

func mayFinish(v *view, r *role) bool {
	interrupted := v.isPaused() || v.Plan.Job.Annotations[api.StopAnnotation] != ""
	return !interrupted && !v.hasPassed(finishDeadline(v, r)) && countFinishingPods(v, r) > 0
}

// finishDeadline is zero unless the job is waiting for pods to finish.
func finishDeadline(v *view, r *role) time.Time {
	if since := v.status.Attempt.FinishingSince; since != nil {
		return since.Add(r.FinishTimeout)
	}
	return time.Time{}
}

// countFinishingPods counts those of a role with a timeout that run their program, or will with no order from the controller.
func countFinishingPods(v *view, r *role) int32 {
	return r.countPods(func(pod *observed.Pod) bool {
		program := v.programOf(pod)
		awaitsOrder := pod.State == observed.PodGated || program != nil && program.Waiting
		hasEnded := pod.State >= observed.PodSucceeded || v.holdsFailure(pod)
		return r.FinishTimeout > 0 && !awaitsOrder && !hasEnded && !v.nodeIsLost(pod)
	})
}

func describeFinishing(v *view) string {
	var count int32
	var last time.Time
	for _, r := range v.roles {
		if mayFinish(v, r) {
			count, last = count+countFinishingPods(v, r), lo.Latest(last, finishDeadline(v, r))
		}
	}
	return fmt.Sprintf("Waiting for %s to finish, by finishTimeoutSeconds until %s at the latest. Suspend the job to end the wait",
		explain.Count(count, "pod"), last.UTC().Format(time.RFC3339))
}
