package restart

import (
	"math"
	"slices"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"
	jobset "sigs.k8s.io/jobset/api/jobset/v1alpha2"

	"github.com/trainyard-dev/trainyard/pkg/framework"
	"github.com/trainyard-dev/trainyard/pkg/plan"
)

// Build implements framework.Plugin.
func (Plugin) Build(b *framework.Builder) {
	if b.Plan.Ending.TemplateRestarts {
		pruneRules(b)
	} else {
		b.JobSet.Spec.FailurePolicy = nil
	}
	for _, role := range b.Roles() {
		pod := &b.Pod(role).Spec
		if !b.Plan.Ending.TemplateRestarts {
			takeOver(&b.Job(role).Template.Spec, b.Plan.Gated(role))
		}
		if b.Plan.Gated(role) {
			pod.SchedulingGates = append(pod.SchedulingGates, corev1.PodSchedulingGate{Name: plan.Gate})
		}
		for _, container := range plan.Containers(pod) {
			if container.TerminationMessagePolicy == "" {
				container.TerminationMessagePolicy = corev1.TerminationMessageFallbackToLogsOnError
			}
		}
		plan.AvoidNodes(pod, b.Attempt.AvoidNodes)
		watchForStalls(b, role)
	}
}

// takeOver keeps the kubelet and the Job controller from restarting anything themselves.
func takeOver(job *batchv1.JobSpec, gated bool) {
	job.Template.Spec.RestartPolicy = corev1.RestartPolicyNever
	job.PodFailurePolicy, job.MaxFailedIndexes = nil, nil
	// A pod counts as failed as soon as it is deleted, before it can exit 0 and pass for a success.
	job.PodReplacementPolicy = ptr.To(batchv1.TerminatingOrFailed)
	if gated {
		// Counting by index keeps one pod's back-off from delaying the others.
		job.BackoffLimit, job.BackoffLimitPerIndex = ptr.To[int32](math.MaxInt32), ptr.To[int32](math.MaxInt32)
	} else {
		job.BackoffLimit, job.BackoffLimitPerIndex = ptr.To[int32](0), nil
	}
}

// pruneRules takes the roles that this attempt leaves out from the template's own failure rules.
func pruneRules(b *framework.Builder) {
	policy := b.JobSet.Spec.FailurePolicy
	var rules []jobset.FailurePolicyRule
	for _, rule := range policy.Rules {
		targeted := len(rule.TargetReplicatedJobs) > 0
		rule.TargetReplicatedJobs = slices.DeleteFunc(rule.TargetReplicatedJobs, func(name string) bool { return b.Pods(b.Plan.Role(name)) == 0 })
		if !targeted || len(rule.TargetReplicatedJobs) > 0 {
			rules = append(rules, rule)
		}
	}
	policy.Rules = rules
}
