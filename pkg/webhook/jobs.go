package webhook

import (
	"context"
	"encoding/json"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"
	jobset "sigs.k8s.io/jobset/api/jobset/v1alpha2"
)

// jobValidator refuses a batch Job whose JobSet is gone. JobSet's controller watches JobSets and Jobs apart, so
// when an attempt is stopped it may hear of the Job's deletion first, and make the Job again. All of that
// Job's pods would start before anything could delete it.
type jobValidator struct{ live client.Reader }

// Handle implements admission.Handler.
func (v jobValidator) Handle(ctx context.Context, request admission.Request) admission.Response {
	orphaned, err := v.orphaned(ctx, request)
	if err != nil {
		log.FromContext(ctx).Error(err, "Letting a Job pass unchecked")
	}
	if orphaned {
		return admission.Denied(fmt.Sprintf("the JobSet of Job %s has been deleted", request.Name))
	}
	return admission.Allowed("")
}

func (v jobValidator) orphaned(ctx context.Context, request admission.Request) (bool, error) {
	var job, set metav1.PartialObjectMetadata
	if err := json.Unmarshal(request.Object.Raw, &job); err != nil {
		return false, err
	}
	set.SetGroupVersionKind(jobset.GroupVersion.WithKind("JobSet"))
	owner := metav1.GetControllerOf(&job)
	if owner == nil || owner.APIVersion != set.APIVersion || owner.Kind != set.Kind {
		return false, nil
	}
	if err := v.live.Get(ctx, client.ObjectKey{Namespace: request.Namespace, Name: owner.Name}, &set); err != nil {
		return apierrors.IsNotFound(err), client.IgnoreNotFound(err)
	}
	return set.UID != owner.UID || set.DeletionTimestamp != nil, nil
}
