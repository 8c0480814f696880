package terminal

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/samber/lo"

	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
	"github.com/trainyard-dev/trainyard/pkg/lifecycle"
	"github.com/trainyard-dev/trainyard/pkg/plan"
)

// Terminal implements framework.Terminator. Success is judged first, then failure, then time.
func (Plugin) Terminal(p *plan.Plan, progress lifecycle.Progress) lifecycle.Verdict {
	tallies := progress.Roles
	if done := satisfied(p, tallies, p.Ending.Complete, completeOf, complete); len(done) > 0 {
		if len(done) == 1 {
			return ends(api.PhaseSucceeded, "Completed", "Role %q has completed", done[0])
		}
		return ends(api.PhaseSucceeded, "Completed", `Roles "%s" have completed`, strings.Join(done, `", "`))
	}
	if phase := stopPhase(p); phase != "" {
		return ends(phase, "Stopped", "Stopped by the annotation %s", api.StopAnnotation)
	}
	if len(satisfied(p, tallies, p.Ending.Fail, failOf, failed)) > 0 {
		return lifecycle.Verdict{FailPolicyMet: true}
	}
	if undecidable(p, tallies) {
		return ends(api.PhaseFailed, "NothingLeftToRun", "Every pod that could complete the job has ended, and its completePolicy is not met")
	}
	return timeLimits(p.Ending, progress)
}

func ends(phase api.Phase, reason, format string, args ...any) lifecycle.Verdict {
	return lifecycle.Verdict{Outcome: &api.Outcome{Phase: phase, Reason: reason, Message: fmt.Sprintf(format, args...)}}
}

func stopPhase(p *plan.Plan) api.Phase {
	if phase := api.Phase(p.Job.Annotations[api.StopAnnotation]); phase == api.PhasePreempted || phase == api.PhaseFailed {
		return phase
	}
	return ""
}

func completeOf(role *plan.Role) api.EndingPolicy { return role.Complete }
func failOf(role *plan.Role) api.EndingPolicy     { return role.Fail }

// counted returns the training roles that a job-level policy counts.
func counted(p *plan.Plan, policy api.EndingPolicy, ofRole func(*plan.Role) api.EndingPolicy) []*plan.Role {
	return slices.DeleteFunc(p.TrainingRoles(), func(role *plan.Role) bool {
		return policy == api.EndingNone || ofRole(role) == api.EndingNone || policy == api.EndingRank0 && role != p.Leader
	})
}

// satisfied returns the roles that satisfy a job-level policy, or none if it is not met.
func satisfied(p *plan.Plan, tallies map[string]lifecycle.Tally, policy api.EndingPolicy,
	ofRole func(*plan.Role) api.EndingPolicy, holds func(*plan.Plan, *plan.Role, lifecycle.Tally) bool) []string {
	var names []string
	for _, role := range counted(p, policy, ofRole) {
		switch tally := tallies[role.Name]; {
		case tally.Desired == 0:
		case holds(p, role, tally):
			names = append(names, role.Name)
		case policy == api.EndingAll:
			return nil
		}
	}
	return names
}

// met applies a role-level policy to a set of its pods.
func met(policy api.EndingPolicy, pods lifecycle.Indexes, desired int32) bool {
	return map[api.EndingPolicy]bool{
		api.EndingAll:   pods.Len() >= desired,
		api.EndingAny:   pods.Len() > 0,
		api.EndingRank0: pods.Has(0),
	}[policy]
}

func failed(_ *plan.Plan, role *plan.Role, tally lifecycle.Tally) bool {
	return met(role.Fail, tally.Failed, tally.Desired)
}

func complete(p *plan.Plan, role *plan.Role, tally lifecycle.Tally) bool {
	switch {
	case tally.Regroups && role.Complete == api.EndingAll:
		return tally.Succeeded.Len() > 0 && tally.Unfinished == 0
	case p.Ending.TemplateSucceeds && p.Ending.Complete == api.EndingAny:
		// JobSet's Any is met by any one of a role's Jobs.
		jobs := lo.Chunk(lo.RangeFrom[int32](0, int(tally.Desired)), int(max(tally.Desired/role.Job.Replicas, 1)))
		return slices.ContainsFunc(jobs, func(indexes []int32) bool { return lo.EveryBy(indexes, tally.Succeeded.Has) })
	}
	return met(role.Complete, tally.Succeeded, tally.Desired)
}

// undecidable reports whether the job has only pods left that are not meant to exit. Such a job would
// hold its GPUs for ever. One that is never meant to complete lasts as long as any of its pods.
func undecidable(p *plan.Plan, tallies map[string]lifecycle.Tally) bool {
	roles := p.TrainingRoles()
	if len(counted(p, p.Ending.Complete, completeOf)) > 0 {
		roles = counted(p, api.EndingAll, completeOf)
	}
	anyPods := false
	for _, role := range roles {
		tally := tallies[role.Name]
		over := tally.Succeeded.Len()+tally.Failed.Len() >= tally.Desired || tally.Unreachable ||
			tally.Regroups && tally.Succeeded.Len() > 0 && tally.Unfinished == 0
		if !over {
			return false
		}
		anyPods = anyPods || tally.Desired > 0
	}
	return anyPods
}

func timeLimits(ending plan.Ending, progress lifecycle.Progress) lifecycle.Verdict {
	var verdict lifecycle.Verdict
	for _, limit := range []struct {
		applies         bool
		spent, limit    time.Duration
		reason, message string
	}{
		{progress.HasRun, progress.SinceFirstRun, ending.TimeLimit, "TimeLimitExceeded", "The job has used up its timeLimitSeconds"},
		{!progress.HasRun, progress.SinceStart, ending.StartTimeout, "StartTimeout", "The job did not start within its startTimeoutSeconds"},
		{true, progress.SinceResume, ending.ActiveDeadline, "DeadlineExceeded", "The job has passed its activeDeadlineSeconds"},
	} {
		if !progress.Active || !limit.applies || limit.limit == 0 {
			continue
		}
		left := limit.limit - limit.spent
		if left <= 0 {
			message := fmt.Sprintf("%s (%v)", limit.message, limit.limit)
			if !progress.HasRun && progress.Waiting != "" {
				message += ": " + progress.Waiting
			}
			return ends(api.PhaseTimeout, limit.reason, "%s", message)
		}
		verdict.RecheckAfter = lifecycle.Sooner(verdict.RecheckAfter, left)
	}
	return verdict
}
