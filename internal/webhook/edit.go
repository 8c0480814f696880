package webhook

import (
	"slices"

	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"

	"github.com/trainyard-dev/trainyard/internal/queue"
	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
	"github.com/trainyard-dev/trainyard/pkg/plan"
)

// The fields that may change while an attempt is live, and after the end.
var (
	editableLive = []string{
		"spec.suspend", "spec.trainer.numNodes", "spec.runPolicy.elastic",
		"spec.activeDeadlineSeconds", "spec.runPolicy.timeLimitSeconds", "spec.runPolicy.startTimeoutSeconds",
		"spec.runPolicy.restart.limit", "spec.runPolicy.ttlSecondsAfterFinished", "spec.workspace.whenDeleted",
	}
	editableEnded = []string{"spec.suspend", "spec.runPolicy.ttlSecondsAfterFinished", "spec.workspace.whenDeleted"}
)

// checkEdit refuses the changes that the job is in no state to take.
func checkEdit(job, old *api.TrainJob) plan.Faults {
	attempt, suspended := old.Status.Attempt, ptr.Deref(old.Spec.Suspend, false)
	editable, remedy := editableLive, "can't change while the job has pods; suspend it first, with spec.suspend"
	switch {
	case old.IsDispatched():
		return checkDispatchedEdit(job, old)
	case old.Status.Outcome != nil:
		editable, remedy = editableEnded, "can't change, because the job has ended; create a new job"
	case attempt.State == api.AttemptLive && suspended:
		remedy = "can't change until the job's phase is Suspended; try again in a moment"
	case !attempt.MayHavePods() || suspended:
		return nil
	}

	var faults plan.Faults
	for _, path := range changes(plan.JobPath(), fieldsOf(job.Spec), fieldsOf(old.Spec), editable) {
		faults.Add(path, "%s", remedy)
	}
	if name := job.Labels[plan.QueueLabel]; name != old.Labels[plan.QueueLabel] && name != "" && name != old.Status.Queue && old.Status.Outcome == nil {
		faults.Add(field.NewPath("metadata", "labels").Key(plan.QueueLabel), "%s", remedy)
	}
	return faults
}

// checkDispatchedEdit refuses the changes that would never reach the worker cluster which has the job.
func checkDispatchedEdit(job, old *api.TrainJob) (faults plan.Faults) {
	remedy := "suspend it first, with spec.suspend"
	switch {
	case old.Status.Outcome != nil:
		remedy = "it has ended, so create a new job"
	case ptr.Deref(old.Spec.Suspend, false):
		remedy = "try again when its phase is Suspended"
	}
	for _, path := range queue.EditsBetween(old, job) {
		faults = append(faults, plan.Fault{Field: path, Message: "can't change once a worker cluster has the job, because MultiKueue sends no edits; " + remedy})
	}
	return faults
}

// fieldsOf returns a spec as nested maps, less the roles' restart limits, which are editable like the job's.
func fieldsOf(spec api.TrainJobSpec) map[string]any {
	spec = *spec.DeepCopy()
	for i := range spec.Roles {
		if restart := spec.Roles[i].Restart; restart != nil {
			restart.Limit = nil
			if equality.Semantic.DeepEqual(restart, &api.Restart{}) {
				spec.Roles[i].Restart = nil
			}
		}
	}
	spec.Roles = slices.DeleteFunc(spec.Roles, func(role api.Role) bool { return equality.Semantic.DeepEqual(role, api.Role{Name: role.Name}) })
	// A struct that was decoded from JSON always converts.
	converted, _ := runtime.DefaultUnstructuredConverter.ToUnstructured(&spec)
	return converted
}

// changes returns the paths at which two values differ, outside the editable ones.
func changes(path *field.Path, a, b any, editable []string) []*field.Path {
	if slices.Contains(editable, path.String()) || equality.Semantic.DeepEqual(a, b) {
		return nil
	}
	fieldsOfA, aIsObject := a.(map[string]any)
	fieldsOfB, bIsObject := b.(map[string]any)
	if !aIsObject && !bIsObject {
		return []*field.Path{path}
	}
	var paths []*field.Path
	for _, name := range sets.List(sets.KeySet(fieldsOfA).Union(sets.KeySet(fieldsOfB))) {
		paths = append(paths, changes(path.Child(name), fieldsOfA[name], fieldsOfB[name], editable)...)
	}
	return paths
}
