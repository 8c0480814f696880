package cli

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/rand"
	"sigs.k8s.io/controller-runtime/pkg/client"

	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
)

// An upload is a Secret with a part of a job's code, or the ConfigMap with its script. It is created before its job, and gets
// its owner reference afterwards. In between it has uploadLabel, by which a later command finds one that was left.
const (
	// uploadLabel holds the name of the job.
	uploadLabel = "trainyard.dev/uploaded-for"
	// abandonedAfter is far longer than a submission takes, and than a laptop's clock is wrong.
	abandonedAfter = time.Hour
)

// uploadName is new each time, since the upload of an earlier job of this name may be yet to be collected.
func (s *session) uploadName(job *api.TrainJob, what string) string {
	if s.client == nil {
		return job.Name + "-" + what
	}
	return job.Name + "-" + what + "-" + rand.String(5)
}

// upload returns the metadata of the uploads that it has sent, also of one whose answer was lost.
func (s *session) upload(ctx context.Context, sub *submission) (sent []*metav1.PartialObjectMetadata, err error) {
	for _, upload := range sub.uploads {
		upload.SetLabels(map[string]string{uploadLabel: sub.job.Name})
		metadata := &metav1.PartialObjectMetadata{ObjectMeta: metav1.ObjectMeta{Namespace: upload.GetNamespace(), Name: upload.GetName(), Labels: upload.GetLabels()}}
		metadata.SetGroupVersionKind(upload.GetObjectKind().GroupVersionKind())
		err := s.createWhole(ctx, upload)
		if !apierrors.IsForbidden(err) {
			sent = append(sent, metadata)
		}
		if err != nil {
			return sent, cannotUpload(err)
		}
	}
	return sent, nil
}

func cannotUpload(err error) error {
	if apierrors.IsForbidden(err) {
		return fmt.Errorf("can't store the code, which takes the role edit and room in the namespace's quota: %w", err)
	}
	return fmt.Errorf("can't store the code: %w", err)
}

// adoptUploads gives a new job its uploads, so that they go with it.
func (s *session) adoptUploads(ctx context.Context, job *api.TrainJob, sent []*metav1.PartialObjectMetadata) {
	for _, upload := range sent {
		if err := cleanUp(ctx, func(ctx context.Context) error { return s.adopt(ctx, job, upload) }); err != nil {
			s.warn("%s is submitted, but doesn't own %s %s yet, which the next `run` or `delete` sees to: %v", job.Name, upload.Kind, upload.Name, explainError(err))
			return
		}
	}
	s.collectUploads(ctx, job.Name)
}

func (s *session) adopt(ctx context.Context, job *api.TrainJob, upload *metav1.PartialObjectMetadata) error {
	owned := upload.DeepCopy()
	owned.OwnerReferences = ownedBy(job)
	delete(owned.Labels, uploadLabel)
	return s.client.Patch(ctx, owned, client.MergeFrom(upload), fieldOwner)
}

// withdrawUploads deletes the uploads of a submission that has failed for a reason, which it returns.
func (s *session) withdrawUploads(ctx context.Context, sent []*metav1.PartialObjectMetadata, reason error) error {
	for _, upload := range sent {
		if err := cleanUp(ctx, func(ctx context.Context) error { return s.settleUpload(ctx, upload, true) }); err == nil {
			continue
		} else if unreachable, ok := errors.AsType[*url.Error](reason); ok {
			return fmt.Errorf("lost the connection to the cluster (%s); run the same command again, which also removes the code that this one has stored", unreachable.Err.Error())
		}
		break
	}
	return reason
}

// settleUpload gives an upload to its job, which may exist though the answer to its creation was lost. If no job uses an
// upload that is abandoned, it deletes that.
func (s *session) settleUpload(ctx context.Context, upload *metav1.PartialObjectMetadata, abandoned bool) error {
	switch job, err := s.job(ctx, upload.Labels[uploadLabel]); {
	case err != nil && !errors.Is(err, errNoJob):
		return err
	case err == nil && usesUpload(job, upload.Name):
		return s.adopt(ctx, job, upload)
	case abandoned:
		return s.client.Delete(ctx, upload)
	}
	return nil
}

// collectUploads settles the uploads that interrupted commands have left, if this user may. Nobody is still submitting a
// job that has one of these names.
func (s *session) collectUploads(ctx context.Context, takenNames ...string) {
	for _, kind := range []string{"Secret", "ConfigMap"} {
		var list metav1.PartialObjectMetadataList
		list.SetGroupVersionKind(corev1.SchemeGroupVersion.WithKind(kind + "List"))
		_ = s.client.List(ctx, &list, s.in(), client.HasLabels{uploadLabel})
		for _, upload := range list.Items {
			upload.SetGroupVersionKind(corev1.SchemeGroupVersion.WithKind(kind))
			_ = s.settleUpload(ctx, &upload, slices.Contains(takenNames, upload.Labels[uploadLabel]) || time.Since(upload.CreationTimestamp.Time) > abandonedAfter)
		}
	}
}

func usesUpload(job *api.TrainJob, name string) bool {
	if job.Spec.Code != nil && slices.Contains(job.Spec.Code.SecretNames, name) {
		return true
	}
	for _, patch := range job.Spec.RuntimePatches {
		if patch.Manager != scriptManager || patch.TrainingRuntimeSpec == nil {
			continue
		}
		for _, role := range patch.TrainingRuntimeSpec.Template.Spec.ReplicatedJobs {
			if slices.ContainsFunc(role.Template.Spec.Template.Spec.Volumes, func(v corev1.Volume) bool { return v.ConfigMap != nil && v.ConfigMap.Name == name }) {
				return true
			}
		}
	}
	return false
}
