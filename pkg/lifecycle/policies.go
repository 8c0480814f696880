package lifecycle

import (
	"slices"

	"k8s.io/apimachinery/pkg/api/equality"

	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
)

// The webhook refuses to change how a live attempt is judged, but it fails open. So each attempt's
// policies are kept in its status, and take the place of the spec's until the attempt has stopped.

func (d *decider) recordAttemptPolicies() {
	policies := policiesOf(&d.Plan.Job.Spec)
	for _, r := range d.roles {
		if !r.Training() && r.status.Desired > 0 {
			policies.Downloads = append(policies.Downloads, api.FinishedInitializer{Name: r.Name, Digest: d.Plan.DownloadDigest(r.Role)})
		}
	}
	d.Status.Attempt.Policies = policies
}

// startedDownload is the digest of what an initializer was started to download, or empty.
func (d *decider) startedDownload(r *role) string {
	if policies := d.Status.Attempt.Policies; policies != nil {
		if i := slices.IndexFunc(policies.Downloads, func(download api.FinishedInitializer) bool { return download.Name == r.Name }); i >= 0 {
			return policies.Downloads[i].Digest
		}
	}
	return ""
}

func policiesOf(spec *api.TrainJobSpec) *api.AttemptPolicies {
	policies := &api.AttemptPolicies{}
	if run := spec.RunPolicy; run != nil {
		policies.FaultPolicies = api.FaultPolicies{Restart: withLimitOf(nil, run.Restart), FailPolicy: run.FailPolicy, CompletePolicy: run.CompletePolicy}
	}
	for _, role := range spec.Roles {
		own := api.RolePolicies{Name: role.Name, Replicas: role.Replicas, FaultPolicies: api.FaultPolicies{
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
	var combined api.Restart
	if restart != nil {
		combined = *restart
	}
	combined.Limit = nil
	if limited != nil {
		combined.Limit = limited.Limit
	}
	if equality.Semantic.DeepEqual(combined, api.Restart{}) {
		return nil
	}
	return &combined
}

// RestoreAttemptPolicies puts the policies of a job's live attempt back into its spec, and reports whether they
// had been edited. Call it on a copy of the job, before that is planned.
func RestoreAttemptPolicies(job *api.TrainJob) (edited bool) {
	if !job.Status.Attempt.MayHavePods() || job.Status.Attempt.Policies == nil {
		return false
	}
	started, spec := job.Status.Attempt.Policies.DeepCopy(), &job.Spec
	started.Downloads = nil
	if equality.Semantic.DeepEqual(started, policiesOf(spec)) {
		return false
	}
	if spec.RunPolicy == nil {
		spec.RunPolicy = &api.RunPolicy{}
	}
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
		role.Replicas = own.Replicas
	}
	return true
}
