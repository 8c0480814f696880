package decision

import (
	"fmt"
	"hash/crc32"
	"strings"
	"time"

	"github.com/trainyard-dev/trainyard/internal/cause"
	"github.com/trainyard-dev/trainyard/internal/observed"
	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
)

const reasonGangTimedOut = "GangTimedOut"

// handleFailedGang answers a scheduler that has failed the attempt's pods instead of placing them. Those pods never ran, so
// the restart policy has no say. Nor would new pods help within the attempt: they would join the same failed application.
func handleFailedGang(d *draft) {
	// JobSet may have replaced such a pod already, under a runtime's own failurePolicy, and then no role has it.
	for _, pod := range d.Observed.Pods {
		if !d.attemptIsLive() || d.isPaused() || pod.Attempt != d.status.Attempt.Number || pod.Node != "" {
			continue
		}
		words := strings.TrimSpace(cause.Tail(pod.Message))
		switch pod.Reason {
		case observed.ReasonGangRejected:
			d.endJob(api.Outcome{Phase: api.PhaseFailed, Reason: "GangRejected", Message: fmt.Sprintf(
				"YuniKorn rejected the job: %s. Check its queue and that queue's limits, and submit it again", words)})
		case observed.ReasonGangTimedOut:
			d.warn(reasonGangTimedOut, fmt.Sprintf("YuniKorn did not find room for the whole gang in time: %s. Asking again, which counts as no restart", words))
			d.stopAttempt()
		}
	}
}

// podsToSchedule is how many of a role's indexes may pass the scheduling gate. A gang scheduler takes any pods for an elastic
// role's minimum, and none could train without pod 0, which hosts the rendezvous. So the spare ones wait until that has a node.
func podsToSchedule(v *view, r *role) int32 {
	if v.Plan.Gang != "" && r.lacksRendezvousHost() && !r.hasEnded(0) {
		return v.minPods(r)
	}
	return r.status.Desired
}

// An MPI launcher's pod is created only when the nodes' pods are ready, so it can't be in their gang. Two jobs could then
// each hold the nodes that the other's launcher needs. So a job gives its nodes up after between one and two launcherPatience.
const launcherPatience = time.Minute

// releaseIdleGang stops the attempt when launcherDeadline has passed.
func releaseIdleGang(d *draft) {
	if deadline := launcherDeadline(d.view); !deadline.IsZero() && d.hasPassed(deadline) {
		d.warn(reasonGangTimedOut, fmt.Sprintf("Role %q has got no Node, so role %q gives up those that it holds. Asking again, which counts as no restart",
			d.Plan.Trainer.Name, d.Plan.Sized.Name))
		d.stopAttempt()
	}
}

// launcherDeadline is zero unless a gang holds nodes for a launcher that has none. A restart in place has time limits of its own.
func launcherDeadline(v *view) time.Time {
	p := v.Plan
	if p.Gang == "" || !v.attemptIsLive() || p.Trainer == nil || p.Sized == nil || p.Trainer == p.Sized {
		return time.Time{}
	}
	launcher, nodes := v.role(p.Trainer.Name), v.role(p.Sized.Name)
	if launcher == nil || nodes == nil || launcher.restart != nil || nodes.countPods(isScheduled) == 0 {
		return time.Time{}
	}
	for _, pod := range launcher.pods {
		if pod.State == observed.PodUnscheduled && pod.MayRun {
			// Two jobs that gave up together would only meet again.
			jitter := time.Duration(crc32.ChecksumIEEE([]byte(pod.UID))) * time.Second % launcherPatience
			return pod.Created.Add(launcherPatience + jitter)
		}
	}
	return time.Time{}
}
