package kube

import (
	"context"
	"encoding/json"
	"reflect"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"
	jobset "sigs.k8s.io/jobset/api/jobset/v1alpha2"

	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
)

// Writer is the controller's only way to change the cluster. It logs each write that the API server accepts, with the
// object and why. The context's logger names the job. Failed writes and dry runs change nothing, and are not logged.
type Writer struct {
	client client.Client
	// metadataClient makes the two writes that every job needs, and asks to be answered with metadata alone.
	// Reading the whole object back, as JSON, would cost more than building it did.
	metadataClient rest.Interface
}

// NewWriter returns a Writer that needs no API server. It has all methods but CreateJobSet and UpdateJobStatus.
func NewWriter(c client.Client) Writer { return Writer{client: c} }

// Create creates an object.
func (w Writer) Create(ctx context.Context, object client.Object, why string) error {
	return logWrite(ctx, 0, "Created", object, why, w.client.Create(ctx, object))
}

// Update replaces an object.
func (w Writer) Update(ctx context.Context, object client.Object, why string) error {
	return logWrite(ctx, 0, "Updated", object, why, w.client.Update(ctx, object))
}

// UpdateStatus replaces an object's status.
func (w Writer) UpdateStatus(ctx context.Context, object client.Object, why string) error {
	return logWrite(ctx, 0, "Updated the status of", object, why, w.client.Status().Update(ctx, object))
}

// Patch patches an object.
func (w Writer) Patch(ctx context.Context, object client.Object, patch client.Patch, why string) error {
	return logWrite(ctx, 0, "Patched", object, why, w.client.Patch(ctx, object, patch))
}

// PatchIfUnchanged turns before into after, and fails with a conflict if the object has changed since it was read.
func (w Writer) PatchIfUnchanged(ctx context.Context, before, after client.Object, why string) error {
	return w.Patch(ctx, after, client.MergeFromWithOptions(before, client.MergeFromWithOptimisticLock{}), why)
}

// Delete deletes an object.
func (w Writer) Delete(ctx context.Context, object client.Object, why string, options ...client.DeleteOption) error {
	return logWrite(ctx, 0, "Deleted", object, why, w.client.Delete(ctx, object, options...))
}

// DeleteIfUnchanged fails with a conflict if the object has changed since it was read.
func (w Writer) DeleteIfUnchanged(ctx context.Context, object client.Object, why string, options ...client.DeleteOption) error {
	return w.Delete(ctx, object, why, append(options, client.Preconditions{UID: new(object.GetUID()), ResourceVersion: new(object.GetResourceVersion())})...)
}

// DeleteByUID deletes the object of that UID. It is no error if that is gone, or another object has its name by now.
func (w Writer) DeleteByUID(ctx context.Context, object client.Object, why string, options ...client.DeleteOption) error {
	if err := w.Delete(ctx, object, why, append(options, client.Preconditions{UID: new(object.GetUID())})...); !apierrors.IsConflict(err) {
		return client.IgnoreNotFound(err)
	}
	return nil
}

// DryRunCreate asks what would come of creating an object.
func (w Writer) DryRunCreate(ctx context.Context, object client.Object) error {
	return w.client.Create(ctx, object, client.DryRunAll)
}

// DryRunPatch asks what would come of a patch.
func (w Writer) DryRunPatch(ctx context.Context, object client.Object, patch client.Patch) error {
	return w.client.Patch(ctx, object, patch, client.DryRunAll)
}

// Review puts a question to the API server, such as a TokenReview. That changes nothing.
func (w Writer) Review(ctx context.Context, review client.Object) error {
	return w.client.Create(ctx, review)
}

// CreateJobSet is Create, but doesn't read the object back.
func (w Writer) CreateJobSet(ctx context.Context, set *jobset.JobSet, why string) error {
	set.SetGroupVersionKind(jobset.GroupVersion.WithKind("JobSet"))
	_, err := send(ctx, w.metadataClient.Post().AbsPath("apis", set.APIVersion).Namespace(set.Namespace).Resource("jobsets"), set)
	return logWrite(ctx, 0, "Created", set, why, err)
}

// UpdateJobStatus returns the job's new resourceVersion. These writes are routine, and are logged only at debug level.
func (w Writer) UpdateJobStatus(ctx context.Context, job *api.TrainJob, why string) (string, error) {
	job.SetGroupVersionKind(api.GroupVersion.WithKind(api.TrainJobKind))
	version, err := send(ctx, w.metadataClient.Put().AbsPath("apis", job.APIVersion).Namespace(job.Namespace).Resource("trainjobs").Name(job.Name).SubResource("status"), job)
	if version == job.ResourceVersion {
		return version, err
	}
	return version, logWrite(ctx, 1, "Updated the status of", job, why, err)
}

func send(ctx context.Context, request *rest.Request, object runtime.Object) (resourceVersion string, err error) {
	body, err := json.Marshal(object)
	if err != nil {
		return "", err
	}
	var answer metav1.PartialObjectMetadata
	err = request.Body(body).SetHeader("Content-Type", runtime.ContentTypeJSON).
		SetHeader("Accept", runtime.ContentTypeProtobuf+";as=PartialObjectMetadata;g=meta.k8s.io;v=v1").
		Do(ctx).Into(&answer)
	return answer.ResourceVersion, err
}

// logWrite logs a write unless it failed, and returns its error.
func logWrite(ctx context.Context, level int, verb string, object client.Object, why string, err error) error {
	if err != nil {
		return err
	}
	kind := object.GetObjectKind().GroupVersionKind().Kind
	if kind == "" {
		kind = reflect.TypeOf(object).Elem().Name()
	}
	// The name is in the message too, because the logger drops most lines once a message has come 100 times in a second.
	log.FromContext(ctx).V(level).Info(verb+" "+kind+" "+object.GetName(), "kind", kind, "object", object.GetName(), "why", why)
	return nil
}
