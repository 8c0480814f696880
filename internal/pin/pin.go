// Package pin finds a job's runtime, and stores each version of a runtime that jobs use as a
// ControllerRevision in their namespace. Jobs that pin the same version share one revision.
package pin

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/trainyard-dev/trainyard/internal/quantity"
	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
	"github.com/trainyard-dev/trainyard/pkg/plan"
)

// Label marks the revisions that hold runtimes.
const Label = "trainyard.dev/runtime-revision"

// CheckRuntimeRef finds what would keep a job's runtimeRef from ever resolving.
func CheckRuntimeRef(job *api.TrainJob) plan.Faults {
	var faults plan.Faults
	if group := ptr.Deref(job.Spec.RuntimeRef.APIGroup, api.GroupVersion.Group); group != api.GroupVersion.Group {
		faults.Add(plan.JobPath("runtimeRef", "apiGroup"), "runtimes of the group %q are not supported; use %s, or leave it out",
			group, api.GroupVersion.Group)
	}
	if kind := job.RuntimeKind(); kind != api.ClusterTrainingRuntimeKind && kind != api.TrainingRuntimeKind {
		faults.Add(plan.JobPath("runtimeRef", "kind"), "%q is not a kind of runtime; use %s or %s",
			kind, api.ClusterTrainingRuntimeKind, api.TrainingRuntimeKind)
	}
	return faults
}

// Current returns the runtime object that a job names as it is now, or nil if there is none.
func Current(ctx context.Context, reader client.Reader, job *api.TrainJob, options ...client.GetOption) (client.Object, error) {
	var object client.Object = &api.ClusterTrainingRuntime{}
	key := client.ObjectKey{Name: job.Spec.RuntimeRef.Name}
	if job.RuntimeKind() == api.TrainingRuntimeKind {
		object, key.Namespace = &api.TrainingRuntime{}, job.Namespace
	}
	if err := reader.Get(ctx, key, object, options...); err != nil {
		return nil, client.IgnoreNotFound(err)
	}
	return object, nil
}

// Stored returns the runtime in the revision that a job's status names, or nil if that revision doesn't exist.
func Stored(ctx context.Context, reader client.Reader, job *api.TrainJob) (*plan.Runtime, error) {
	revision := &appsv1.ControllerRevision{}
	if err := reader.Get(ctx, client.ObjectKey{Namespace: job.Namespace, Name: job.Status.RuntimeRevision}, revision); err != nil {
		return nil, client.IgnoreNotFound(err)
	}
	return Decode(revision)
}

// Missing says that a job's runtime doesn't exist.
func Missing(job *api.TrainJob) string {
	return fmt.Sprintf("%s %q doesn't exist; the job starts when it is created. To see those that do: kubectl get %ss",
		job.RuntimeKind(), job.Spec.RuntimeRef.Name, strings.ToLower(job.RuntimeKind()))
}

// Requested reports whether the job asks to move to the current runtime, and has no attempt that may have pods.
func Requested(job *api.TrainJob) bool {
	value := job.Annotations[api.RepinAnnotation]
	return value != "" && value != job.Status.ObservedRepin && !job.Status.Attempt.MayHavePods() && job.Status.Outcome == nil
}

// Name is the name of the revision that holds a runtime. It follows from the content.
func Name(pinned *plan.Runtime) string {
	const maxPrefix = 200
	return strings.TrimRight(pinned.Name[:min(len(pinned.Name), maxPrefix)], ".-") + "-" + plan.Digest(pinned)
}

// Encode returns the revision that holds a runtime.
func Encode(key client.ObjectKey, pinned *plan.Runtime) (*appsv1.ControllerRevision, error) {
	data, err := json.Marshal(pinned)
	return &appsv1.ControllerRevision{
		ObjectMeta: metav1.ObjectMeta{Namespace: key.Namespace, Name: key.Name, Labels: map[string]string{Label: "true"}},
		Data:       runtime.RawExtension{Raw: data},
		Revision:   1,
	}, err
}

// Decode returns the runtime that a revision holds.
func Decode(revision *appsv1.ControllerRevision) (*plan.Runtime, error) {
	pinned := &plan.Runtime{}
	if err := quantity.Unmarshal(revision.Data.Raw, pinned); err != nil {
		return nil, fmt.Errorf("reading the runtime in ControllerRevision %s: %w", revision.Name, err)
	}
	return pinned, nil
}

// Due reports whether a requested repin can happen now. Between the attempts of a restart the job's program must not change.
func Due(job *api.TrainJob) bool {
	return Requested(job) && job.Status.Phase != api.PhaseRestarting && job.Status.Phase != api.PhaseScaling
}
