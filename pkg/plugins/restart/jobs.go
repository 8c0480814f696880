package restart

import (
	"math"

	"github.com/samber/lo"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/trainyard-dev/trainyard/pkg/framework"
	"github.com/trainyard-dev/trainyard/pkg/plan"
)

// Build implements framework.Plugin.
func (Plugin) Build(b *framework.Builder) {
	if b.Plan.ManagesRestarts {
		b.JobSet.Spec.FailurePolicy = nil
		for _, role := range b.Roles() {
			takeOver(&b.Job(role).Template.Spec, b.Plan.GatedIn(b.Attempt, role))
		}
	}
	for _, role := range b.Roles() {
		pod := &b.Pod(role).Spec
		for _, container := range plan.Containers(pod) {
			if container.TerminationMessagePolicy == "" {
				container.TerminationMessagePolicy = corev1.TerminationMessageFallbackToLogsOnError
			}
		}
		plan.AvoidNodes(pod, lo.Union(b.Attempt.AvoidNodes, b.Attempt.SilentNodes))
		addStallProbe(b, role)
	}
}

// takeOver keeps the kubelet and the Job controller from restarting or ending any pod themselves.
func takeOver(job *batchv1.JobSpec, gated bool) {
	job.Template.Spec.RestartPolicy = corev1.RestartPolicyNever
	job.PodFailurePolicy, job.MaxFailedIndexes, job.ActiveDeadlineSeconds, job.SuccessPolicy = nil, nil, nil, nil
	// A pod counts as failed as soon as it is deleted, before it can exit 0 and pass for a success.
	job.PodReplacementPolicy = new(batchv1.TerminatingOrFailed)
	if gated {
		// Counting by index keeps one pod's back-off from delaying the others.
		job.BackoffLimit, job.BackoffLimitPerIndex = new(int32(math.MaxInt32)), new(int32(math.MaxInt32))
	} else {
		job.BackoffLimit, job.BackoffLimitPerIndex = new(int32(0)), nil
	}
}
