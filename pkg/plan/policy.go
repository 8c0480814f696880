package plan

import (
	"cmp"
	"time"

	"k8s.io/utils/ptr"

	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
)

// Elastic is a job's elastic policy, with its defaults.
type Elastic struct {
	Policy         api.ElasticPolicy
	Min, Max, Step int32
	AllowRestart   bool
	// Requested is the size that the spec asks for, which may be out of bounds.
	Requested int32
}

// Enabled reports whether the job's size can change while it runs.
func (e Elastic) Enabled() bool { return e.Policy == api.ElasticManual || e.Policy == api.ElasticAuto }

// Clamp returns the largest allowed size that is at most nodes, or else the smallest allowed size.
func (e Elastic) Clamp(nodes int32) int32 {
	return e.Min + (max(min(nodes, e.Max), e.Min)-e.Min)/e.Step*e.Step
}

func (p *Plan) mergeRunPolicy() {
	to := &p.RunPolicy
	for _, from := range []*api.RunPolicy{p.Runtime.Spec.RunPolicy, p.Job.Spec.RunPolicy} {
		if from == nil {
			continue
		}
		override(&to.FailPolicy, from.FailPolicy)
		override(&to.CompletePolicy, from.CompletePolicy)
		override(&to.TimeLimitSeconds, from.TimeLimitSeconds)
		override(&to.StartTimeoutSeconds, from.StartTimeoutSeconds)
		override(&to.StallTimeoutSeconds, from.StallTimeoutSeconds)
		override(&to.Agent, from.Agent)
		override(&to.CleanPodPolicy, from.CleanPodPolicy)
		override(&to.TTLSecondsAfterFinished, from.TTLSecondsAfterFinished)
		override(&to.KeepSubdomain, from.KeepSubdomain)
		if from.Elastic != nil {
			to.Elastic = cmp.Or(to.Elastic, &api.Elastic{})
			override(&to.Elastic.Policy, from.Elastic.Policy)
			override(&to.Elastic.MinNodes, from.Elastic.MinNodes)
			override(&to.Elastic.MaxNodes, from.Elastic.MaxNodes)
			override(&to.Elastic.Step, from.Elastic.Step)
			override(&to.Elastic.AllowRestart, from.Elastic.AllowRestart)
		}
	}

	elastic := ptr.Deref(to.Elastic, api.Elastic{})
	p.Elastic = Elastic{
		Policy:       ptr.Deref(elastic.Policy, api.ElasticNever),
		Min:          max(ptr.Deref(elastic.MinNodes, 1), 1),
		Step:         max(ptr.Deref(elastic.Step, 1), 1),
		AllowRestart: ptr.Deref(elastic.AllowRestart, false),
	}
	p.Elastic.Max = min(max(ptr.Deref(elastic.MaxNodes, 0), p.Elastic.Min), maxPods+1)
}

func mergeRestart(to, from *api.Restart) {
	if from == nil {
		return
	}
	override(&to.Policy, from.Policy)
	override(&to.Scope, from.Scope)
	override(&to.Limit, from.Limit)
	override(&to.ResetAfterSeconds, from.ResetAfterSeconds)
	override(&to.InPlace, from.InPlace)
	override(&to.Standby, from.Standby)
	overrideList(&to.ExitCodes, from.ExitCodes)
	overrideList(&to.FatalExitCodes, from.FatalExitCodes)
}

// Seconds converts a time limit to a Duration. It caps the limit at a century, so that sums of limits can't overflow.
func Seconds(count int64) time.Duration {
	const century = 100 * 365 * 24 * 60 * 60
	return time.Duration(min(count, century)) * time.Second
}
