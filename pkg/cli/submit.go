package cli

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/trainyard-dev/trainyard/internal/manifest"
	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
	"github.com/trainyard-dev/trainyard/pkg/plan"
)

// submission is what run creates.
type submission struct {
	job *api.TrainJob
	// script may be nil.
	script *corev1.ConfigMap
	// others are the objects that the files hold besides the job, and runtimes are among them.
	others   []*unstructured.Unstructured
	runtimes []*plan.Runtime
}

func (a *app) readSubmission(input files) (*submission, error) {
	sub := &submission{job: &api.TrainJob{}}
	if len(input.paths) == 0 {
		sub.job.SetGroupVersionKind(api.GroupVersion.WithKind(api.TrainJobKind))
		return sub, nil
	}
	documents, err := a.read(input, nil)
	errs, jobs := []error{err}, 0
	for _, e := range entriesOf(documents) {
		a.decodeEntry(e)
		errs = append(errs, e.document.Err(e.faults))
		if job, ok := e.object.(*api.TrainJob); ok {
			// Decoding makes up a name for generateName.
			sub.job, job.Name = job, e.document.GetName()
			jobs++
		} else if runtime := plan.RuntimeOf(e.object); runtime != nil {
			sub.runtimes = append(sub.runtimes, runtime)
		}
	}
	if err := errors.Join(errs...); err != nil {
		return nil, err
	}
	if jobs != 1 {
		return nil, fmt.Errorf("%s: holds %d TrainJobs, and run follows one; submit several with `kubectl apply -f`", strings.Join(input.paths, ", "), jobs)
	}
	for _, document := range documents {
		if document.GetKind() != api.TrainJobKind {
			sub.others = append(sub.others, document.Fresh())
		}
	}
	return sub, nil
}

// checkSubmission finds every fault before anything is created. The runtime may be nil.
func (s *session) checkSubmission(sub *submission, runtime *plan.Runtime) error {
	object, err := manifest.Tidy(sub.job)
	if err != nil {
		return err
	}
	e := &entry{}
	_, e.faults = (&manifest.Document{Unstructured: *object}).Decode()
	// A cluster's controller may run plugins that this program lacks, so there the webhook has the say.
	if runtime != nil && s.client == nil {
		for _, warning := range s.build(e, sub.job, runtime) {
			s.warn("%s", warning)
		}
	}
	return e.faults.Err()
}

// rehearse prints what submit would create.
func (s *session) rehearse(ctx context.Context, sub *submission, as format) error {
	objects := lo.Map(sub.others, func(other *unstructured.Unstructured, _ int) *unstructured.Unstructured { return other.DeepCopy() })
	own := []client.Object{sub.job}
	if sub.script != nil {
		own = []client.Object{sub.script, sub.job}
	}
	for _, typed := range own {
		object, err := manifest.Tidy(typed)
		if err != nil {
			return err
		}
		objects = append(objects, object)
	}
	if s.client != nil {
		if err := s.submit(ctx, sub, true); err != nil {
			return err
		}
	}
	return s.print(objects, as)
}

func (s *session) submit(ctx context.Context, sub *submission, dry bool) error {
	writer, job := client.WithFieldValidation(client.WithFieldOwner(s.client, string(fieldOwner)), metav1.FieldValidationStrict), sub.job
	if dry {
		writer = client.NewDryRunClient(writer)
	}
	// This comes first, because the other objects may be in use by the job that has the name.
	var earlier api.TrainJob
	if err := s.client.Get(ctx, client.ObjectKeyFromObject(job), &earlier); err == nil {
		return fmt.Errorf("namespace %s has a TrainJob %s already; choose another name, or delete it: %s",
			s.namespace, job.Name, s.typed("kubectl", "delete", "trainjob", job.Name))
	} else if !apierrors.IsNotFound(err) {
		return err
	}
	for _, other := range sub.others {
		// The client leaves the namespace out of a request for a kind that has none.
		if other.GetNamespace() == "" {
			other.SetNamespace(s.namespace)
		}
		what := other.GetKind() + " " + other.GetName()
		if err := writer.Apply(ctx, client.ApplyConfigurationFromUnstructured(other), client.ForceOwnership); err != nil {
			return refusal(what, err)
		}
		if !dry {
			s.note("Applied %s", what)
		}
	}
	if err := writer.Create(ctx, job); err != nil {
		return refusal("TrainJob "+job.Name, err)
	}
	if sub.script == nil {
		return nil
	}
	sub.script.OwnerReferences = []metav1.OwnerReference{{APIVersion: api.GroupVersion.String(), Kind: api.TrainJobKind, Name: job.Name, UID: job.UID}}
	if err := writer.Create(ctx, sub.script); err != nil {
		return errors.Join(fmt.Errorf("--script: can't be stored, so the job is withdrawn: %w", err), client.IgnoreNotFound(writer.Delete(ctx, job)))
	}
	return nil
}

// refusal gives each field that the cluster found fault with a line of its own.
func refusal(what string, err error) error {
	status, ok := errors.AsType[*apierrors.StatusError](err)
	if !ok || !apierrors.IsInvalid(err) || status.ErrStatus.Details == nil || len(status.ErrStatus.Details.Causes) == 0 {
		return fmt.Errorf("%s: %w", what, err)
	}
	return errors.Join(lo.Map(status.ErrStatus.Details.Causes, func(cause metav1.StatusCause, _ int) error {
		return fmt.Errorf("%s: %s: %s", what, cause.Field, cause.Message)
	})...)
}
