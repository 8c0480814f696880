package webhook

import (
	"context"
	"encoding/json"
	"fmt"

	batchv1 "k8s.io/api/batch/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"
	jobset "sigs.k8s.io/jobset/api/jobset/v1alpha2"

	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
)

// childValidator refuses a Job whose JobSet is gone, and a pod whose Job is. Their controllers work from caches, so
// they may go on making them for an attempt that has been stopped. Such pods would start before anything could delete them.
type childValidator struct{ apiReader client.Reader }

var parentKinds = map[string]schema.GroupVersionKind{
	"Job": jobset.GroupVersion.WithKind("JobSet"),
	"Pod": batchv1.SchemeGroupVersion.WithKind("Job"),
}

// Handle implements admission.Handler.
func (v childValidator) Handle(ctx context.Context, request admission.Request) admission.Response {
	deleted, err := v.deletedParent(ctx, request)
	if err != nil {
		log.FromContext(ctx).Error(err, "Letting an object pass unchecked")
	}
	if deleted != nil {
		return admission.Denied(fmt.Sprintf("its %s %s has been deleted", deleted.Kind, deleted.Name))
	}
	return admission.Allowed("")
}

// deletedParent returns the object's controller if that is gone or going while its TrainJob stays, and otherwise nil.
func (v childValidator) deletedParent(ctx context.Context, request admission.Request) (*metav1.OwnerReference, error) {
	var child, parent metav1.PartialObjectMetadata
	if err := json.Unmarshal(request.Object.Raw, &child); err != nil {
		return nil, err
	}
	parent.SetGroupVersionKind(parentKinds[request.Kind.Kind])
	owner := metav1.GetControllerOf(&child)
	if owner == nil || owner.APIVersion != parent.APIVersion || owner.Kind != parent.Kind {
		return nil, nil
	}
	err := v.apiReader.Get(ctx, client.ObjectKey{Namespace: request.Namespace, Name: owner.Name}, &parent)
	if client.IgnoreNotFound(err) != nil || parent.UID == owner.UID && parent.DeletionTimestamp == nil {
		return nil, err
	}

	// What is restored from a backup names a TrainJob that is gone as well. Refusing it would fail the restore.
	var job metav1.PartialObjectMetadata
	job.SetGroupVersionKind(api.GroupVersion.WithKind(api.TrainJobKind))
	err = v.apiReader.Get(ctx, client.ObjectKey{Namespace: request.Namespace, Name: child.Labels[api.JobNameLabel]}, &job)
	if err != nil || string(job.UID) != child.Labels[api.JobUIDLabel] {
		return nil, client.IgnoreNotFound(err)
	}
	return owner, nil
}
