package attempt

import (
	"context"
	"fmt"

	"github.com/samber/lo"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/utils/ptr"
	jobset "sigs.k8s.io/jobset/api/jobset/v1alpha2"
)

// gatedField is a field of a pod that the API server drops, without a word, while its feature gate is off.
type gatedField struct {
	name, gate string
	// onSince is the first Kubernetes in which the gate is on by default.
	onSince string
	isSet   func(*corev1.PodSpec) bool
}

var resourceClaims = gatedField{"resourceClaims", "DynamicResourceAllocation", "1.34", func(pod *corev1.PodSpec) bool { return len(pod.ResourceClaims) > 0 }}

// gatedFields are those without which a pod would run with no devices, no resources, or as the node's own root.
var gatedFields = []gatedField{
	resourceClaims,
	{"resources", "PodLevelResources", "1.34", func(pod *corev1.PodSpec) bool { return pod.Resources != nil }},
	{"hostUsers", "UserNamespacesSupport", "1.33", func(pod *corev1.PodSpec) bool { return !ptr.Deref(pod.HostUsers, true) }},
}

func (f gatedField) refusal(role string) error {
	return fmt.Errorf("this cluster doesn't support the %s of role %q's pods, and they must not run without. "+
		"That needs Kubernetes %s or its feature gate %s; otherwise, remove it from the job and its runtime", f.name, role, f.onSince, f.gate)
}

// checkGatedFields refuses a role whose pods would lose a field. JobSet stores them all, so it takes a dry run of a Job to tell.
func (c Creator) checkGatedFields(ctx context.Context, role *jobset.ReplicatedJob) error {
	template := &role.Template.Spec.Template
	used := lo.Filter(gatedFields, func(field gatedField, _ int) bool { return field.isSet(&template.Spec) })
	if len(used) == 0 {
		return nil
	}
	if resourceClaims.isSet(&template.Spec) {
		served, err := c.Cluster.Serves(schema.GroupKind{Group: resourcev1.GroupName, Kind: "ResourceClaim"})
		if err != nil {
			return err
		} else if !served {
			return resourceClaims.refusal(role.Name)
		}
	}

	job := &batchv1.Job{
		ObjectMeta: metav1.ObjectMeta{Namespace: c.Job.Namespace, GenerateName: c.Job.Name + "-", Labels: lo.Assign(role.Template.Labels)},
		Spec:       batchv1.JobSpec{Template: *template.DeepCopy()},
	}
	job.Spec.Template.Spec.RestartPolicy = corev1.RestartPolicyNever
	err := c.Cluster.Writer.DryRunCreate(ctx, job)
	// A policy may refuse Jobs that come from anyone but JobSet, which says nothing about the gates.
	if apierrors.IsForbidden(err) || apierrors.IsInvalid(err) || apierrors.IsBadRequest(err) {
		return nil
	} else if err != nil {
		return err
	}
	for _, field := range used {
		if !field.isSet(&job.Spec.Template.Spec) {
			return field.refusal(role.Name)
		}
	}
	return nil
}
