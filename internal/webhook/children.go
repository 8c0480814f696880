package webhook

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"

	batchv1 "k8s.io/api/batch/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"
	jobset "sigs.k8s.io/jobset/api/jobset/v1alpha2"

	"github.com/trainyard-dev/trainyard/internal/controller/kube"
	"github.com/trainyard-dev/trainyard/internal/observed"
	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
)

// childValidator refuses a Job whose JobSet is gone, and a pod whose Job is gone or suspended. Their controllers work from caches,
// so they may go on making them for an attempt that has been stopped. Such pods would start before anything could delete them.
// So would those of a Job that someone has deleted, and JobSet has made again.
type childValidator struct {
	watched           kube.Namespaces
	cached, apiReader client.Reader
}

var parentKinds = map[string]schema.GroupVersionKind{
	"Job": jobset.GroupVersion.WithKind("JobSet"),
	"Pod": batchv1.SchemeGroupVersion.WithKind("Job"),
}

// Handle implements admission.Handler.
func (v childValidator) Handle(ctx context.Context, request admission.Request) admission.Response {
	why, err := v.whyUnwanted(ctx, request)
	if err != nil {
		log.FromContext(ctx).Error(err, "Letting an object pass unchecked")
	}
	if why != "" {
		return admission.Denied(why)
	}
	return admission.Allowed("")
}

// whyUnwanted says how the object's controller has been stopped while its TrainJob stays, if it has.
func (v childValidator) whyUnwanted(ctx context.Context, request admission.Request) (string, error) {
	var child metav1.PartialObjectMetadata
	if err := json.Unmarshal(request.Object.Raw, &child); err != nil {
		return "", err
	}
	owner := metav1.GetControllerOf(&child)
	if owner == nil || !v.watched.Has(request.Namespace) || schema.FromAPIVersionAndKind(owner.APIVersion, owner.Kind) != parentKinds[request.Kind.Kind] {
		return "", nil
	}
	if v.isOfRemadeJob(ctx, request.Namespace, &child, owner) {
		return fmt.Sprintf("its Job %s has been deleted and made again, and the earlier one's pods may still run", owner.Name), nil
	}
	stop, err := v.howStopped(ctx, request.Namespace, owner)
	if stop == "" {
		return "", err
	}

	// What is restored from a backup names a TrainJob that is gone as well. Refusing it would fail the restore.
	var job metav1.PartialObjectMetadata
	job.SetGroupVersionKind(api.GroupVersion.WithKind(api.TrainJobKind))
	err = v.apiReader.Get(ctx, client.ObjectKey{Namespace: request.Namespace, Name: child.Labels[api.JobNameLabel]}, &job)
	if err != nil || string(job.UID) != child.Labels[api.JobUIDLabel] {
		return "", client.IgnoreNotFound(err)
	}
	return fmt.Sprintf("its %s %s has been %s", owner.Kind, owner.Name, stop), nil
}

// isOfRemadeJob reports whether a pod with no scheduling gate would take the place of one that another Job has made in this
// attempt. The ledger names a Job only for such a role, and the loss of that Job's pods stops the attempt.
func (v childValidator) isOfRemadeJob(ctx context.Context, namespace string, pod metav1.Object, owner *metav1.OwnerReference) bool {
	job, labels := &api.TrainJob{}, pod.GetLabels()
	if owner.Kind != "Job" || v.cached.Get(ctx, client.ObjectKey{Namespace: namespace, Name: labels[api.JobNameLabel]}, job, client.UnsafeDisableDeepCopy) != nil {
		return false
	}
	isOfAttempt := string(job.UID) == labels[api.JobUIDLabel] && job.Status.Attempt.Number == observed.AttemptOf(pod)
	return isOfAttempt && slices.ContainsFunc(job.Status.Roles, func(role api.RoleStatus) bool {
		// A pod that has ended is not lost with its Job. The attempt may then go on, and needs the new Job to finish.
		noneHasEnded := role.Ledger.Succeeded == "" && role.Ledger.Failed == ""
		return role.Name == labels[jobset.ReplicatedJobNameKey] && noneHasEnded && role.Ledger.Job != "" && role.Ledger.Job != owner.UID
	})
}

// howStopped returns "deleted", "suspended" or nothing. A suspended JobSet may create Jobs, since those are suspended too.
func (v childValidator) howStopped(ctx context.Context, namespace string, owner *metav1.OwnerReference) (string, error) {
	var job batchv1.Job
	var parent client.Object = &job
	if owner.Kind != "Job" {
		parent = &metav1.PartialObjectMetadata{TypeMeta: metav1.TypeMeta{APIVersion: owner.APIVersion, Kind: owner.Kind}}
	}
	switch err := v.apiReader.Get(ctx, client.ObjectKey{Namespace: namespace, Name: owner.Name}, parent); {
	case client.IgnoreNotFound(err) != nil:
		return "", err
	case parent.GetUID() != owner.UID || parent.GetDeletionTimestamp() != nil:
		return "deleted", nil
	case ptr.Deref(job.Spec.Suspend, false):
		return "suspended", nil
	}
	return "", nil
}
