package framework

import (
	"cmp"
	"slices"
	"strconv"

	"github.com/samber/lo"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	jobset "sigs.k8s.io/jobset/api/jobset/v1alpha2"

	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
	"github.com/trainyard-dev/trainyard/pkg/plan"
)

// newBuilder lays out the JobSet that the plugins start from.
func newBuilder(p *plan.Plan, attempt plan.Attempt) *Builder {
	b := &Builder{Plan: p, Attempt: attempt}
	b.JobSet = &jobset.JobSet{
		TypeMeta:   metav1.TypeMeta{APIVersion: jobset.GroupVersion.String(), Kind: "JobSet"},
		ObjectMeta: metav1.ObjectMeta{Name: p.Job.Name, Namespace: p.Job.Namespace},
		Spec:       *p.Template.DeepCopy(),
	}
	b.JobSet.Labels = b.withJobLabels(p.Metadata.Labels, OfAttempt)
	plan.MergeMap(&b.JobSet.Annotations, p.Metadata.Annotations)

	spec := &b.JobSet.Spec
	// Trainyard sees to these itself. JobSet's own TTL could remove the evidence of how the job ended.
	spec.Suspend, spec.VolumeClaimPolicies, spec.TTLSecondsAfterFinished = nil, nil, nil
	spec.Network = cmp.Or(spec.Network, &jobset.Network{})
	spec.Network.Subdomain = p.Subdomain(attempt.Number)

	b.roles = lo.Filter(p.Roles, func(role *plan.Role, _ int) bool { return b.Pods(role) > 0 })
	for _, role := range b.roles {
		spec.ReplicatedJobs = append(spec.ReplicatedJobs, *role.Job.DeepCopy())
		b.layOut(role)
	}
	b.pruneFailureRules()
	return b
}

// pruneFailureRules takes the roles that this attempt leaves out from the template's own failurePolicy.
func (b *Builder) pruneFailureRules() {
	policy := b.JobSet.Spec.FailurePolicy
	if policy == nil {
		return
	}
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

func (b *Builder) layOut(role *plan.Role) {
	job, pod := b.Job(role), b.Pod(role)
	if sized := b.Plan.Sized; sized != nil && b.Pods(sized) == 0 {
		sized.PassOnDependencies(job)
	}
	job.DependsOn = slices.DeleteFunc(job.DependsOn, func(d jobset.DependsOn) bool { return b.Pods(b.Plan.Role(d.Name)) == 0 })
	perJob := b.Pods(role) / job.Replicas
	job.Template.Spec.Parallelism, job.Template.Spec.Completions = new(perJob), new(perJob)
	job.Template.Spec.CompletionMode = new(batchv1.IndexedCompletion)
	job.Template.Labels = b.withJobLabels(job.Template.Labels, OfAttempt)
	pod.Labels = b.withJobLabels(pod.Labels, OfAttempt)
	// The kubelet treats ClusterFirst on the host's network as Default: the node's DNS, which knows no peer and no Service.
	if pod.Spec.HostNetwork && cmp.Or(pod.Spec.DNSPolicy, corev1.DNSClusterFirst) == corev1.DNSClusterFirst {
		pod.Spec.DNSPolicy = corev1.DNSClusterFirstWithHostNet
	}

	for _, claim := range b.Plan.MountStorage(role, &pod.Spec) {
		b.addClaim(claim)
	}
	if role.Training() {
		b.addIdentity(role)
	}
}

func (b *Builder) addClaim(claim plan.Claim) {
	if claim.Named || slices.ContainsFunc(b.Companions, func(c Companion) bool { return c.Object.GetName() == claim.Name }) {
		return
	}
	claim.TypeMeta = metav1.TypeMeta{APIVersion: "v1", Kind: "PersistentVolumeClaim"}
	companion := Companion{Object: claim.PersistentVolumeClaim, Lifetime: Retained}
	if slices.Contains(b.Plan.ClaimsToDelete(), claim.Name) {
		companion.Lifetime = OfJob
	}
	b.AddCompanion(companion)
}

// withJobLabels returns an object's own labels over those that the job passes on, and under Trainyard's.
func (b *Builder) withJobLabels(own map[string]string, lifetime Lifetime) map[string]string {
	job := b.Plan.Job
	labels := lo.Assign(b.Plan.PassedOnLabels(), own, map[string]string{api.JobNameLabel: job.Name})
	if job.UID != "" {
		labels[api.JobUIDLabel] = string(job.UID)
	}
	if lifetime == OfAttempt {
		labels[api.AttemptLabel] = strconv.Itoa(int(b.Attempt.Number))
	}
	return labels
}

func (b *Builder) addSchedulingGates() {
	for _, role := range b.roles {
		if pod := &b.Pod(role).Spec; b.Plan.GatedIn(b.Attempt, role) {
			pod.SchedulingGates = append(pod.SchedulingGates, corev1.PodSchedulingGate{Name: plan.Gate})
		}
	}
}

// admit adds what the queue assigned, on top of the runtime's and the job's own placement.
func (b *Builder) admit() {
	for _, role := range b.roles {
		admission, pod := b.Attempt.Admission[role.Name], b.Pod(role)
		plan.MergeMap(&pod.Labels, admission.Labels)
		plan.MergeMap(&pod.Annotations, admission.Annotations)
		for _, gate := range admission.SchedulingGates {
			if !slices.Contains(pod.Spec.SchedulingGates, gate) {
				pod.Spec.SchedulingGates = append(pod.Spec.SchedulingGates, gate)
			}
		}
		pod.Spec.NodeSelector, pod.Spec.Tolerations = b.Placement(role)
	}
}

// Placement returns the node selector and the tolerations that a role's pods have once they are admitted.
func (b *Builder) Placement(role *plan.Role) (map[string]string, []corev1.Toleration) {
	admission, pod := b.Attempt.Admission[role.Name], &b.Pod(role).Spec
	var selector map[string]string
	plan.MergeMap(&selector, pod.NodeSelector)
	plan.MergeMap(&selector, admission.NodeSelector)
	tolerations := slices.Clone(pod.Tolerations)
	plan.AddTolerations(&tolerations, admission.Tolerations)
	return selector, tolerations
}
