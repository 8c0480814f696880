// Package webhook refuses, at `kubectl apply`, whatever the controller could not build. By default it fails
// open, so it is a courtesy to users and never something that the controller relies on.
package webhook

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"

	admissionv1 "k8s.io/api/admission/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"

	"github.com/trainyard-dev/trainyard/internal/controller/kube"
	"github.com/trainyard-dev/trainyard/internal/pin"
	"github.com/trainyard-dev/trainyard/internal/quantity"
	"github.com/trainyard-dev/trainyard/internal/queue"
	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
	"github.com/trainyard-dev/trainyard/pkg/framework"
	"github.com/trainyard-dev/trainyard/pkg/plan"
)

// validator validates all three kinds.
type validator struct {
	chain             framework.Chain
	watched           kube.Namespaces
	cached, apiReader client.Reader
}

type verdict struct {
	faults   plan.Faults
	warnings []string
}

// Handle implements admission.Handler.
func (v *validator) Handle(ctx context.Context, request admission.Request) admission.Response {
	result, err := v.validate(ctx, request)
	if err != nil {
		log.FromContext(ctx).Error(err, "Can't check all of an object")
		result.warnings = append(result.warnings, "Trainyard could not check this object; a job's status will report any fault")
	}
	if len(result.faults) == 0 {
		return admission.Allowed("").WithWarnings(result.warnings...)
	}
	details := &metav1.StatusDetails{Group: request.Kind.Group, Kind: request.Kind.Kind, Name: request.Name}
	for _, fault := range result.faults {
		details.Causes = append(details.Causes, metav1.StatusCause{Type: metav1.CauseTypeFieldValueInvalid, Field: fault.Field, Message: fault.Message})
	}
	return admission.Response{AdmissionResponse: admissionv1.AdmissionResponse{
		Warnings: result.warnings,
		Result: &metav1.Status{
			Status: metav1.StatusFailure, Code: http.StatusUnprocessableEntity, Reason: metav1.StatusReasonInvalid,
			Message: result.faults.Err().Error(), Details: details,
		},
	}}
}

func (v *validator) validate(ctx context.Context, request admission.Request) (verdict, error) {
	if request.Kind.Kind != api.TrainJobKind {
		// The two kinds of runtime have the same fields.
		runtime, old, err := decode[api.TrainingRuntime](request)
		if err != nil || old != nil && old.Generation == runtime.Generation {
			return verdict{}, err
		}
		p := v.chain.PlanRuntime(plan.RuntimeOf(runtime))
		return verdict{p.Faults, p.Warnings}, nil
	}

	job, old, err := decode[api.TrainJob](request)
	if err != nil || !job.IsManaged() && !job.UsesMultiKueue() || job.DeletionTimestamp != nil {
		return verdict{}, err
	}
	if !v.watched.Has(request.Namespace) {
		return v.validateUnwatched(request), nil
	}
	if old != nil {
		return v.validateUpdate(ctx, job, old)
	}
	// A refusal of MultiKueue's copy would show only in Kueue's log. A fault in its status reaches the manager cluster.
	if job.PrebuiltWorkload() != "" {
		return verdict{}, nil
	}
	job.Status = api.TrainJobStatus{}
	result, err := v.validateJob(ctx, v.cached, job)
	// The runtime may have been applied or mended a moment ago.
	if err != nil || len(result.faults)+len(result.warnings) > 0 {
		result, err = v.validateJob(ctx, v.apiReader, job)
	}
	if queue.IsQueued(job) && ptr.Deref(job.Spec.Suspend, false) {
		result.warnings = append(result.warnings, queue.SuspendWarning)
	}
	return result, err
}

// validateUnwatched refuses a new job that would never get so much as a status. One that is there already can still be edited.
func (v *validator) validateUnwatched(request admission.Request) (result verdict) {
	if request.Operation == admissionv1.Create {
		result.faults.Add(field.NewPath("metadata", "namespace"),
			"Trainyard runs no jobs in namespace %s; use one of %s, or ask your platform team to add it to watchNamespaces",
			request.Namespace, strings.Join(v.watched, ", "))
	}
	return result
}

func decode[T any](request admission.Request) (object, old *T, err error) {
	if err = quantity.Unmarshal(request.Object.Raw, &object); err == nil && request.Operation == admissionv1.Update {
		err = quantity.Unmarshal(request.OldObject.Raw, &old)
	}
	return object, old, err
}

func (v *validator) validateUpdate(ctx context.Context, job, old *api.TrainJob) (verdict, error) {
	if job.Generation == old.Generation && maps.Equal(job.Labels, old.Labels) && maps.Equal(job.Annotations, old.Annotations) {
		return verdict{}, nil
	}
	result, err := v.validateJob(ctx, v.apiReader, job)
	before, oldErr := v.validateJob(ctx, v.apiReader, old)
	if err := cmp.Or(err, oldErr); err != nil {
		return verdict{faults: checkEdit(job, old)}, err
	}
	// A job that got in with a fault can still be suspended, stopped, or mended a step at a time.
	result.faults = slices.DeleteFunc(result.faults, func(fault plan.Fault) bool { return slices.Contains(before.faults, fault) })
	result.warnings = slices.DeleteFunc(result.warnings, func(warning string) bool { return slices.Contains(before.warnings, warning) })
	result.faults = append(checkEdit(job, old), result.faults...)

	if value := job.Annotations[api.RepinAnnotation]; value != old.Annotations[api.RepinAnnotation] && value != "" && old.Status.Attempt.MayHavePods() {
		result.warnings = append(result.warnings, fmt.Sprintf("%s: takes effect when the job is next suspended or queued",
			field.NewPath("metadata", "annotations").Key(api.RepinAnnotation)))
	}
	return result, nil
}

func (v *validator) validateJob(ctx context.Context, reader client.Reader, job *api.TrainJob) (verdict, error) {
	if faults := pin.CheckRuntimeRef(job); len(faults) > 0 {
		return verdict{faults: faults}, nil
	}
	runtime, err := runtimeOf(ctx, reader, job)
	if err != nil {
		return verdict{}, err
	}
	if runtime == nil {
		return verdict{warnings: []string{"spec.runtimeRef: " + pin.Missing(job)}}, nil
	}
	p := v.chain.Plan(job, runtime)
	faults := v.chain.Check(p)
	if queue.IsQueued(job) {
		return verdict{append(faults, queue.Check(p)...), slices.Concat(p.Warnings, queue.Warnings(p))}, nil
	}
	return verdict{faults, p.Warnings}, nil
}

// runtimeOf returns the runtime that the controller will use, or nil.
func runtimeOf(ctx context.Context, reader client.Reader, job *api.TrainJob) (*plan.Runtime, error) {
	if job.Status.RuntimeRevision != "" && !job.UsesMultiKueue() && !pin.Requested(job) {
		if pinned, err := pin.Stored(ctx, reader, job); pinned != nil || err != nil {
			return pinned, err
		}
	}
	current, err := pin.Current(ctx, reader, job)
	return plan.RuntimeOf(current), err
}
