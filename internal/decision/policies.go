package decision

import (
	"cmp"
	"slices"

	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/utils/ptr"

	"github.com/trainyard-dev/trainyard/internal/observed"
	"github.com/trainyard-dev/trainyard/internal/policy"
	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
	"github.com/trainyard-dev/trainyard/pkg/framework"
	"github.com/trainyard-dev/trainyard/pkg/plan"
)

// The webhook refuses an edit of the policies that a job's pods were started under, but it fails open. So each attempt's
// policies are kept in its status, and take the place of the spec's until the attempt has stopped.

// PlanAttempt plans a job under the policies of its current attempt, and reports whether the spec's have been edited since.
// It puts those policies back into the job, which must be a copy. set is the job's JobSet, or nil.
func PlanAttempt(chain framework.Chain, job *api.TrainJob, runtime *plan.Runtime, set *observed.JobSet) (p *plan.Plan, edited bool) {
	edited = restorePolicies(job)
	p = chain.Plan(job, runtime)
	// An edit of restart.limit holds at once, and makes Trainyard's policy replace the runtime's failurePolicy.
	// But a JobSet that exists keeps the supervisor that it was built for.
	if set != nil && policy.Has[policy.Restarter](chain) {
		p.ManagesRestarts = !set.HasFailurePolicy
	}
	return p, edited
}

// attemptPolicies returns what to store for an attempt that starts now.
func attemptPolicies(v *view) *api.AttemptPolicies {
	policies := policiesOf(&v.Plan.Job.Spec)
	for _, r := range v.roles {
		if !r.Training() && r.status.Desired > 0 {
			policies.Downloads = append(policies.Downloads, api.FinishedInitializer{Name: r.Name, Digest: v.Plan.DownloadDigest(r.Role)})
		}
	}
	return policies
}

// policiesOf leaves out restart.limit, which may be edited at any time.
func policiesOf(spec *api.TrainJobSpec) *api.AttemptPolicies {
	policies := &api.AttemptPolicies{}
	if run := spec.RunPolicy; run != nil {
		policies.FailurePolicies = api.FailurePolicies{Restart: withLimitOf(nil, run.Restart), FailPolicy: run.FailPolicy, CompletePolicy: run.CompletePolicy}
	}
	for _, role := range spec.Roles {
		own := api.RolePolicies{Name: role.Name, Replicas: role.Replicas, FinishTimeoutSeconds: role.FinishTimeoutSeconds, FailurePolicies: api.FailurePolicies{
			Restart: withLimitOf(nil, role.Restart), FailPolicy: role.FailPolicy, CompletePolicy: role.CompletePolicy,
		}}
		if own != (api.RolePolicies{Name: role.Name}) {
			policies.Roles = append(policies.Roles, own)
		}
	}
	return policies.DeepCopy()
}

// withLimitOf returns a restart policy with the limit of another, or nil if that leaves nothing set.
func withLimitOf(limited, restart *api.Restart) *api.Restart {
	combined := ptr.Deref(restart, api.Restart{})
	combined.Limit = ptr.Deref(limited, api.Restart{}).Limit
	if equality.Semantic.DeepEqual(combined, api.Restart{}) {
		return nil
	}
	return &combined
}

func restorePolicies(job *api.TrainJob) (edited bool) {
	if !job.Status.Attempt.MayHavePods() || job.Status.Attempt.Policies == nil {
		return false
	}
	started, spec := job.Status.Attempt.Policies.DeepCopy(), &job.Spec
	started.Downloads = nil
	if equality.Semantic.DeepEqual(started, policiesOf(spec)) {
		return false
	}
	spec.RunPolicy = cmp.Or(spec.RunPolicy, &api.RunPolicy{})
	run := spec.RunPolicy
	run.Restart, run.FailPolicy, run.CompletePolicy = withLimitOf(run.Restart, started.Restart), started.FailPolicy, started.CompletePolicy

	ofRole := map[string]api.RolePolicies{}
	for _, own := range started.Roles {
		ofRole[own.Name] = own
		if !slices.ContainsFunc(spec.Roles, func(role api.Role) bool { return role.Name == own.Name }) {
			spec.Roles = append(spec.Roles, api.Role{Name: own.Name})
		}
	}
	for i := range spec.Roles {
		role, own := &spec.Roles[i], ofRole[spec.Roles[i].Name]
		role.Restart, role.FailPolicy, role.CompletePolicy = withLimitOf(role.Restart, own.Restart), own.FailPolicy, own.CompletePolicy
		role.Replicas, role.FinishTimeoutSeconds = own.Replicas, own.FinishTimeoutSeconds
	}
	return true
}
