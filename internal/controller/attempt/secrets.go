package attempt

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/trainyard-dev/trainyard/internal/controller/kube"
	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
	"github.com/trainyard-dev/trainyard/pkg/framework"
)

// The controller may create Secrets, and do nothing else with them: RBAC has no right to read only metadata.
// A dry run tells it whether a name is in use, but not by whom. So before it creates a Secret it records, in an
// empty ConfigMap that the job owns, that the name was free.

const (
	// secretTakenAnnotation marks a record which says that the name was in use already.
	secretTakenAnnotation = "trainyard.dev/secret-name-taken"
	// secretAttemptAnnotation holds the attempt of a Secret that is made anew for each.
	secretAttemptAnnotation = "trainyard.dev/secret-attempt"
)

// typeSecrets replaces the Secrets that a plugin declared as unstructured objects with typed ones.
func typeSecrets(companions []framework.Companion) error {
	for i, companion := range companions {
		object, ok := companion.Object.(*unstructured.Unstructured)
		if !ok || object.GroupVersionKind() != corev1.SchemeGroupVersion.WithKind("Secret") {
			continue
		}
		secret := &corev1.Secret{}
		if err := runtime.DefaultUnstructuredConverter.FromUnstructured(object.Object, secret); err != nil {
			return fmt.Errorf("reading Secret %s: %w", object.GetName(), err)
		}
		companions[i].Object = secret
	}
	return nil
}

// secretRecord returns the ConfigMap which says that a Secret is the job's.
func secretRecord(secret *corev1.Secret, job *api.TrainJob) *corev1.ConfigMap {
	record := &corev1.ConfigMap{
		TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "ConfigMap"},
		ObjectMeta: metav1.ObjectMeta{
			Namespace: secret.Namespace, Name: secret.Name + "-record",
			Labels: map[string]string{api.JobNameLabel: job.Name, api.JobUIDLabel: string(job.UID)},
		},
	}
	if attempt, set := secret.Labels[api.AttemptLabel]; set {
		metav1.SetMetaDataAnnotation(&record.ObjectMeta, secretAttemptAnnotation, attempt)
	}
	kube.SetOwner(record, job)
	return record
}

// recordedAttempt is the attempt that a record's Secret was made for, or 0.
func recordedAttempt(record metav1.Object) int {
	attempt, _ := strconv.Atoi(record.GetAnnotations()[secretAttemptAnnotation])
	return attempt
}

// applySecret creates a Secret unless the job has it. record is the job's own, or nil.
func (c Creator) applySecret(ctx context.Context, secret *corev1.Secret, companion framework.Companion, record *metav1.PartialObjectMetadata) error {
	if companion.Fill != nil {
		var err error
		if secret.Data, err = companion.Fill(rand.Reader); err != nil {
			return fmt.Errorf("filling Secret %s: %w", secret.Name, err)
		}
	}
	const whyRecord = "it records whether the Secret of that name is the job's"
	writer, wanted := c.Cluster.Writer, secretRecord(secret, c.Job)
	owned := record != nil && record.Annotations[secretTakenAnnotation] == ""
	if owned && companion.Lifetime == framework.OfAttempt && recordedAttempt(record) < int(c.Attempt) {
		// A plugin that wants a Secret for each attempt brings the right to delete them.
		if err := writer.Delete(ctx, secret.DeepCopy(), whyEarlierAttempt); client.IgnoreNotFound(err) != nil {
			return err
		}
		owned = false
	}

	// A real request that fails would still be counted against a ResourceQuota for some minutes.
	err := writer.DryRunCreate(ctx, secret.DeepCopy())
	exists := apierrors.IsAlreadyExists(err)
	switch {
	case owned && (exists || apierrors.IsForbidden(err)):
		// A full ResourceQuota refuses the dry run before the name is looked at.
		return nil
	case exists && companion.Lifetime == framework.Retained:
		// An earlier job of this name left it for this one.
		return nil
	case exists && record != nil:
		return nameTaken("Secret", secret.Name)
	case exists && c.Attempt > 1:
		// An earlier attempt would have recorded a taken name. So its record is lost, or its controller kept none.
		return writer.Create(ctx, wanted, whyRecord)
	case exists:
		metav1.SetMetaDataAnnotation(&wanted.ObjectMeta, secretTakenAnnotation, "true")
		if err := writer.Create(ctx, wanted, whyRecord); err != nil {
			return err
		}
		return nameTaken("Secret", secret.Name)
	case err != nil:
		return err
	}

	if !owned && companion.Lifetime != framework.Retained {
		if record != nil {
			if err := writer.DeleteByUID(ctx, record, "the record is out of date"); err != nil {
				return err
			}
		}
		if err := writer.Create(ctx, wanted, whyRecord); err != nil {
			return err
		}
	}
	err = writer.Create(ctx, secret.DeepCopy(), whyNeeded)
	if apierrors.IsForbidden(err) {
		// Another job has taken the last of a ResourceQuota since the dry run. The record would say that the Secret exists.
		return errors.Join(err, client.IgnoreNotFound(writer.Delete(ctx, wanted, "the Secret that it records was refused")))
	}
	return err
}
