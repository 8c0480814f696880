package decision

import (
	"github.com/trainyard-dev/trainyard/internal/cause"
	"github.com/trainyard-dev/trainyard/internal/observed"
	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
	"github.com/trainyard-dev/trainyard/pkg/lifecycle"
)

// endIfOver sets the job's outcome if a plugin's terminal condition is met.
func endIfOver(d *draft) {
	if d.status.Outcome != nil {
		return
	}
	verdict, set := terminalVerdict(d.view), d.jobSet()
	switch {
	case verdict.Outcome != nil:
		d.endJob(*verdict.Outcome)
	case verdict.FailPolicyMet && len(d.status.Failures) > 0:
		last := &d.status.Failures[len(d.status.Failures)-1]
		last.Action = api.ActionEndJob
		d.endJob(cause.Outcome(*last, "the fail policy is met"))
	case verdict.FailPolicyMet:
		d.endJob(api.Outcome{Phase: api.PhaseFailed, Reason: "FailPolicyMet", Message: "The fail policy is met"})
	case d.attemptIsLive() && set != nil && set.Completed && !d.attemptHadPods():
		// The pods came and went while no controller ran.
		d.endJob(jobSetCompleted(set))
	}
}

func jobSetCompleted(set *observed.JobSet) api.Outcome {
	return api.Outcome{Phase: api.PhaseSucceeded, Reason: set.Reason, Message: "The JobSet has completed"}
}

// terminalVerdict asks the chain whether the job is over.
func terminalVerdict(v *view) lifecycle.Verdict {
	progress := timeSpent(v.status, v.Now)
	// An incomplete plan may lack a role or a policy, so only time and the stop annotation can end its job.
	if v.attemptIsLive() && !v.Plan.Incomplete {
		progress.Roles = make(map[string]lifecycle.Tally, len(v.roles))
		for _, r := range v.roles {
			progress.Roles[r.Name] = lifecycle.Tally{
				Desired:     r.status.Desired,
				Running:     r.countPods(func(pod *observed.Pod) bool { return pod.State == observed.PodRunning && !v.nodeIsLost(pod) }),
				Succeeded:   r.succeeded.Clone(),
				Failed:      r.failed.Clone(),
				Unfinished:  r.countUnfinished(0),
				Regroups:    r.startedElastic,
				Unreachable: dependsOnFailedRole(v, r),
			}
		}
	}
	return v.plugins.terminal(progress)
}

func dependsOnFailedRole(v *view, r *role) bool {
	// The loop is bounded because an invalid template may have a cycle.
	for range v.roles {
		r, _ = v.unmetDependency(r)
		if r == nil || r.failed.Len() > 0 {
			return r != nil
		}
	}
	return false
}
