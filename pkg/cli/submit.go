package cli

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/samber/lo"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/trainyard-dev/trainyard/internal/agent/protocol"
	"github.com/trainyard-dev/trainyard/internal/manifest"
	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
	"github.com/trainyard-dev/trainyard/pkg/plan"
)

// submission is what run creates.
type submission struct {
	job *api.TrainJob
	// script and code may be nil. They travel in the uploads, the code's first.
	script  *script
	code    *localCode
	uploads []client.Object
	// anyRuntimeKind lets a runtime in the namespace win over the cluster's.
	anyRuntimeKind bool
	// replaces means that a job of the same name is deleted, and needsClaim that the workspace's claim has to exist already.
	replaces, needsClaim bool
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
	printed, uploads := sub.job.DeepCopy(), sub.uploads
	if sub.code != nil {
		// A file with the code in it would go on running that version, and would be committed.
		printed.Spec.Code, uploads = nil, uploads[len(printed.Spec.Code.SecretNames):]
		if trainer := printed.Spec.Trainer; trainer != nil && lo.FromPtr(trainer.WorkingDir) == protocol.CodeFolder {
			trainer.WorkingDir = nil
		}
		s.note("The manifest leaves out the code. Submit it with `%s run -f FILE`, and the same --workdir and --requirements", s.name)
	}
	for _, typed := range append(slices.Clone(uploads), printed) {
		object, err := manifest.Tidy(typed)
		if err != nil {
			return err
		}
		objects = append(objects, object)
	}
	if s.client != nil {
		if _, err := s.checkCluster(ctx, sub); err != nil {
			return err
		}
		if err := s.dryRun(ctx, sub, sub.uploads); err != nil {
			return err
		}
	}
	return s.print(objects, as)
}

// checkCluster finds a name that is taken, or a volume that is missing. It returns the job that is to be replaced, or nil.
func (s *session) checkCluster(ctx context.Context, sub *submission) (*api.TrainJob, error) {
	earlier, err := s.job(ctx, sub.job.Name)
	switch {
	case errors.Is(err, errNoJob):
	case err != nil:
		return nil, err
	case !sub.replaces:
		return nil, fmt.Errorf("namespace %s has a TrainJob %s already; add --replace to delete it first, or --generate-name to keep it", s.namespace, sub.job.Name)
	}
	if sub.job.UsesMultiKueue() {
		// What it names has to be on the worker clusters.
		return earlier, nil
	}
	return earlier, s.checkReferences(ctx, sub)
}

func (s *session) strictWriter() client.Client {
	return client.WithFieldValidation(client.WithFieldOwner(s.client, string(fieldOwner)), metav1.FieldValidationStrict)
}

// dryRun has the cluster check the job, the files' other objects, and these.
func (s *session) dryRun(ctx context.Context, sub *submission, uploads []client.Object) error {
	writer := client.NewDryRunClient(s.strictWriter())
	for _, other := range sub.others {
		if err := s.apply(ctx, writer, other); err != nil {
			return err
		}
	}
	// Admission comes before the check of the name.
	if err := writer.Create(ctx, sub.job.DeepCopy()); client.IgnoreAlreadyExists(err) != nil {
		return refusal("TrainJob "+sub.job.Name, err)
	}
	for _, upload := range uploads {
		if err := writer.Create(ctx, upload); err != nil {
			return cannotUpload(err)
		}
	}
	return nil
}

func (s *session) apply(ctx context.Context, writer client.Writer, object *unstructured.Unstructured) error {
	object = object.DeepCopy()
	// The client leaves the namespace out of a request for a kind that has none.
	if object.GetNamespace() == "" {
		object.SetNamespace(s.namespace)
	}
	if err := writer.Apply(ctx, client.ApplyConfigurationFromUnstructured(object), client.ForceOwnership); err != nil {
		return refusal(object.GetKind()+" "+object.GetName(), err)
	}
	return nil
}

// submit creates the job last, so that no job ever waits, on its GPUs, for code that will not come.
func (s *session) submit(ctx context.Context, sub *submission) error {
	// This comes first, because the other objects may be in use by the job that has the name.
	earlier, err := s.checkCluster(ctx, sub)
	if err == nil && earlier != nil {
		// A job that the cluster would refuse replaces none.
		err = s.dryRun(ctx, sub, nil)
	}
	if err != nil {
		return err
	}
	ctx, stop := untilInterrupted(ctx)
	defer stop()
	sent, err := s.upload(ctx, sub)
	if err == nil && earlier != nil {
		err = s.replace(ctx, earlier, sub.job)
	}
	if err == nil {
		err = s.create(ctx, sub)
	}
	if err == nil {
		s.adoptUploads(ctx, sub.job, sent)
		return nil
	}
	if ctx.Err() != nil {
		err = interrupted
	}
	return s.withdrawUploads(ctx, sent, err)
}

func (s *session) create(ctx context.Context, sub *submission) error {
	for _, other := range sub.others {
		if err := s.apply(ctx, s.strictWriter(), other); err != nil {
			return err
		}
		s.note("Applied %s %s", other.GetKind(), other.GetName())
	}
	err := s.createWhole(ctx, sub.job)
	if _, unanswered := errors.AsType[*url.Error](err); unanswered && len(sub.uploads) > 0 {
		// Only the answer may have been lost. The upload's random name tells this job from another's.
		if job, _ := s.job(ctx, sub.job.Name); job != nil && usesUpload(job, sub.uploads[0].GetName()) {
			*sub.job, err = *job, nil
		}
	}
	if err != nil {
		return refusal("TrainJob "+sub.job.Name, err)
	}
	return nil
}

// createTimeout is enough for 1 MiB on a slow line.
const createTimeout = 2 * time.Minute

// createWhole heeds Ctrl-C only before it begins. A request that was cancelled could still take effect, after the clean-up.
func (s *session) createWhole(ctx context.Context, object client.Object) error {
	if ctx.Err() != nil {
		return interrupted
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), createTimeout)
	defer cancel()
	return s.strictWriter().Create(ctx, object)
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
