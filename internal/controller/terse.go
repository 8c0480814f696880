package controller

import (
	"context"
	"encoding/json"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	jobset "sigs.k8s.io/jobset/api/jobset/v1alpha2"

	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
)

// terseWriter makes the two writes that every job needs, and asks to be answered with metadata alone.
// Reading the whole object back, as JSON, would cost more than building it did.
type terseWriter struct{ rest rest.Interface }

func newTerseWriter(mgr manager.Manager) (terseWriter, error) {
	client, err := rest.UnversionedRESTClientForConfigAndClient(metadata.ConfigFor(mgr.GetConfig()), mgr.GetHTTPClient())
	return terseWriter{client}, err
}

func (w terseWriter) createJobSet(ctx context.Context, set *jobset.JobSet) error {
	set.SetGroupVersionKind(jobset.GroupVersion.WithKind("JobSet"))
	_, err := send(ctx, w.rest.Post().AbsPath("apis", set.APIVersion).Namespace(set.Namespace).Resource("jobsets"), set)
	return err
}

// updateStatus returns the job's new resourceVersion.
func (w terseWriter) updateStatus(ctx context.Context, job *api.TrainJob) (string, error) {
	job.SetGroupVersionKind(api.GroupVersion.WithKind(api.TrainJobKind))
	request := w.rest.Put().AbsPath("apis", job.APIVersion).Namespace(job.Namespace).Resource("trainjobs").Name(job.Name).SubResource("status")
	return send(ctx, request, job)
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
