// Package restart owns restart policy: which failures each role recovers from, at what scope and how often (retry.go).
// It says which may restart in place (inplace.go), sets the Jobs up to restart nothing themselves (jobs.go), and says which roles may stall (stall.go).
package restart

import (
	"slices"

	"k8s.io/utils/ptr"

	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
	"github.com/trainyard-dev/trainyard/pkg/plan"
)

const (
	defaultLimit      = 6
	defaultResetAfter = 3600
)

type retries struct{ listedExit, anyExit, nodeLoss, disruption bool }

var policies = map[api.RestartPolicy]retries{
	api.RestartAlways:                 {anyExit: true, nodeLoss: true, disruption: true},
	api.RestartOnFailure:              {anyExit: true, disruption: true},
	api.RestartOnNodeFail:             {nodeLoss: true, disruption: true},
	api.RestartExitCode:               {listedExit: true, disruption: true},
	api.RestartOnNodeFailWithExitCode: {listedExit: true, nodeLoss: true, disruption: true},
	api.RestartNever:                  {},
}

// Plugin serves runPolicy.restart, a role's restart, and stallTimeoutSeconds.
type Plugin struct{}

// Shape implements framework.Plugin.
func (Plugin) Shape(p *plan.Plan) {
	p.ManagesRestarts = p.Template.FailurePolicy == nil || setsTrainyardPolicy(p)
	if p.ManagesRestarts && p.Template.FailurePolicy != nil {
		p.Warn(p.RuntimePath("template", "spec", "failurePolicy"), "is replaced by the restart, fail and elastic policies that are set")
	}
	for _, role := range p.Roles {
		if role.Training() {
			role.Restart = withDefaults(role)
		} else {
			role.Restart = initializerPolicy(p, role)
		}
		if role.Pods > 0 && p.ManagesRestarts {
			warnOfOverridden(p, role)
		}
	}
	checkEffects(p)
	shapeInPlace(p)
	shapeStalls(p)
}

func setsTrainyardPolicy(p *plan.Plan) bool {
	return p.RunPolicy.FailPolicy != nil || p.Elastic.Enabled() || slices.ContainsFunc(p.Roles, func(role *plan.Role) bool {
		r := role.Policies.Restart
		return role.Policies.Fail != nil || r.Policy != nil || r.Scope != nil || r.Limit != nil ||
			r.ResetAfterSeconds != nil || r.ExitCodes != nil || r.FatalExitCodes != nil || ptr.Deref(r.InPlace, false) || ptr.Deref(r.Standby, false)
	})
}

func withDefaults(role *plan.Role) plan.Restart {
	written := role.Policies.Restart
	scope := api.ScopeAll
	if role.Regroups {
		scope = api.ScopePod
	}
	retried := policies[ptr.Deref(written.Policy, api.RestartAlways)]
	restart := plan.Restart{
		Scope:          ptr.Deref(written.Scope, scope),
		OnAnyExit:      retried.anyExit,
		OnNodeLoss:     retried.nodeLoss,
		OnDisruption:   retried.disruption,
		FatalExitCodes: written.FatalExitCodes,
		Limit:          ptr.Deref(written.Limit, defaultLimit),
		ResetAfter:     plan.Seconds(ptr.Deref(written.ResetAfterSeconds, defaultResetAfter)),
	}
	if retried.listedExit {
		restart.ExitCodes = written.ExitCodes
	}
	return restart
}

// initializerPolicy leaves out the exit codes that the job's policy lists, since they are those of the
// training program. It keeps the fatal ones that the initializer plugin has given the role.
func initializerPolicy(p *plan.Plan, role *plan.Role) plan.Restart {
	restart := withDefaults(role)
	restart.Scope = api.ScopeAll
	if _, own := p.RestartSource(role, hasExitCodes, ""); !own && restart.ExitCodes != nil {
		restart.OnAnyExit, restart.ExitCodes = true, nil
	}
	if _, own := p.RestartSource(role, hasFatalExitCodes, ""); !own {
		restart.FatalExitCodes = role.Restart.FatalExitCodes
	}
	return restart
}

func hasExitCodes(r *api.Restart) bool      { return len(r.ExitCodes) > 0 }
func hasFatalExitCodes(r *api.Restart) bool { return len(r.FatalExitCodes) > 0 }

// checkEffects reports the settings that none of the roles which they reach would act on.
func checkEffects(p *plan.Plan) {
	countsExits := func(r plan.Restart) bool { return r.OnAnyExit || len(r.ExitCodes) > 0 }
	const noExits = "has no effect under a policy that retries no process failure"
	for _, setting := range []struct {
		name    string
		isSet   func(*api.Restart) bool
		usedBy  func(plan.Restart) bool
		message string
	}{
		{"exitCodes", hasExitCodes, func(r plan.Restart) bool { return len(r.ExitCodes) > 0 },
			"has no effect unless the policy is ExitCode or OnNodeFailWithExitCode; to stop on certain codes, use fatalExitCodes"},
		{"fatalExitCodes", hasFatalExitCodes, countsExits, noExits},
		{"limit", func(r *api.Restart) bool { return ptr.Deref(r.Limit, 0) > 0 }, countsExits, noExits},
		{"resetAfterSeconds", func(r *api.Restart) bool { return r.ResetAfterSeconds != nil }, countsExits, noExits},
	} {
		var unusedShared *plan.Source
		sharedIsUsed := false
		for _, role := range p.TrainingRoles() {
			if !setting.isSet(&role.Policies.Restart) {
				continue
			}
			switch source, own := p.RestartSource(role, setting.isSet, setting.name); {
			case setting.usedBy(role.Restart):
				sharedIsUsed = sharedIsUsed || !own
			case own:
				p.NoEffect(source, "%s", setting.message)
			default:
				unusedShared = &source
			}
		}
		if unusedShared != nil && !sharedIsUsed {
			p.NoEffect(*unusedShared, "%s", setting.message)
		}
	}
	for _, role := range p.TrainingRoles() {
		checkExitCodes(p, role)
	}
}

func checkExitCodes(p *plan.Plan, role *plan.Role) {
	written := role.Policies.Restart
	if policy := ptr.Deref(written.Policy, api.RestartAlways); policies[policy].listedExit && !hasExitCodes(&written) && !p.Abstract {
		source, _ := p.RestartSource(role, func(r *api.Restart) bool { return r.Policy != nil }, "exitCodes")
		p.Refuse(source.Path, "the policy %s needs the codes to retry", policy)
	}
	fatal, _ := p.RestartSource(role, hasFatalExitCodes, "fatalExitCodes")
	for _, code := range role.Restart.ExitCodes {
		if slices.Contains(role.Restart.FatalExitCodes, code) {
			p.NoEffect(fatal, "%d is in exitCodes too, and would never be retried; keep it in one list", code)
		}
	}
}

func warnOfOverridden(p *plan.Plan, role *plan.Role) {
	job := &role.Job.Template.Spec
	if ptr.Deref(job.BackoffLimit, 0) > 0 || job.BackoffLimitPerIndex != nil || job.PodFailurePolicy != nil ||
		job.Template.Spec.RestartPolicy == "OnFailure" {
		p.Warn(p.RolePath(role).Child("template", "spec"), "its back-off limits, podFailurePolicy and restartPolicy are replaced; "+
			"use runPolicy.restart, or give the JobSet a failurePolicy to keep them")
	}
}
