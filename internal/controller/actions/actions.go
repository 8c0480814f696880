// Package actions carries out a decision's Actions on the JobSet, the Jobs, the pods and the TrainJob itself.
// It needs no manager and no cache, so a simulator can drive it.
package actions

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/samber/lo"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/tools/events"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/client"
	jobset "sigs.k8s.io/jobset/api/jobset/v1alpha2"

	"github.com/trainyard-dev/trainyard/internal/controller/kube"
	"github.com/trainyard-dev/trainyard/internal/decision"
	"github.com/trainyard-dev/trainyard/internal/observed"
	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
	"github.com/trainyard-dev/trainyard/pkg/plan"
)

const (
	// A reconcile takes each kind of action on at most podBatch pods, podWorkers at a time, so that one large job doesn't
	// keep a worker from the others. The pods' own events enqueue the job again.
	podBatch, podWorkers = 256, 16

	background = client.PropagationPolicy(metav1.DeletePropagationBackground)
	foreground = client.PropagationPolicy(metav1.DeletePropagationForeground)
)

// Executor acts on one TrainJob's objects. It only patches and deletes, and calls Writer from several goroutines.
type Executor struct {
	Writer kube.Writer
	// Pods is read for the affinity of a gated pod. It may be a cache.
	Pods     client.Reader
	Recorder events.EventRecorder
	Job      *api.TrainJob
	// JobSet is the job's own, or nil.
	JobSet *jobset.JobSet
}

// Expectations holds the writes to a job's pods that have succeeded and that the cache doesn't show yet.
type Expectations struct{ done sets.Set[podWrite] }

type podWrite struct {
	verb string
	uid  types.UID
}

// Apply takes the actions that stop the JobSet and Jobs, and then those on pods. Pods are deleted only after
// whatever would make them again.
func (e Executor) Apply(ctx context.Context, actions decision.Actions, expectations *Expectations) error {
	if actions.DeleteJobSet {
		if err := e.Writer.DeleteByUID(ctx, &jobset.JobSet{ObjectMeta: e.meta(e.Job.Name, e.JobSet.UID)}, "its attempt is over", background); err != nil {
			return fmt.Errorf("deleting the JobSet: %w", err)
		}
	}
	if actions.SuspendJobSet {
		set, patch := e.jobSetPatch(operation{"add", "/spec/suspend", true})
		if err := e.Writer.Patch(ctx, set, patch, "the job is ending, and its finished pods are kept"); client.IgnoreNotFound(err) != nil {
			return fmt.Errorf("suspending the JobSet: %w", err)
		}
	}
	if err := e.deleteJobs(ctx, actions.DeleteJobsInBackground, "its attempt is over, or its earlier deletion is overdue", background); err != nil {
		return err
	}
	if err := e.deleteJobs(ctx, actions.DeleteJobsInForeground, "its role restarts", foreground); err != nil {
		return err
	}
	return e.applyToPods(ctx, actions, expectations)
}

func (e Executor) deleteJobs(ctx context.Context, jobs []*observed.Job, why string, propagation client.PropagationPolicy) error {
	for _, job := range jobs {
		if err := e.Writer.DeleteByUID(ctx, &batchv1.Job{ObjectMeta: e.meta(job.Name, job.UID)}, why, propagation); err != nil {
			return fmt.Errorf("deleting Job %s: %w", job.Name, err)
		}
	}
	return nil
}

func (e Executor) applyToPods(ctx context.Context, actions decision.Actions, expectations *Expectations) error {
	done := sets.New[podWrite]()
	var errs []error
	each := func(verb string, actions []decision.PodAction, write func(context.Context, decision.PodAction) error) {
		var batch []decision.PodAction
		for _, action := range actions {
			if expectations.done.Has(podWrite{verb, action.Pod.UID}) {
				done.Insert(podWrite{verb, action.Pod.UID})
			} else if len(batch) < podBatch {
				batch = append(batch, action)
			}
		}
		results := make([]error, len(batch))
		workqueue.ParallelizeUntil(context.WithoutCancel(ctx), podWorkers, len(batch), func(i int) { results[i] = write(ctx, batch[i]) })
		for i, err := range results {
			if pod := batch[i].Pod; client.IgnoreNotFound(err) == nil {
				done.Insert(podWrite{verb, pod.UID})
			} else {
				errs = append(errs, fmt.Errorf("failed to %s pod %s: %w", verb, pod.Name, err))
			}
		}
	}
	const removeFinalizer = "remove the finalizer of"
	each(removeFinalizer, actions.RemovePodFinalizers, e.RemoveFinalizer)

	// The Job controller takes the deletion of a pod that still has its finalizer for a failure. A force-deletion
	// goes ahead anyway. Otherwise a job would hold its quota for a lost node's pod for as long as patches are refused.
	stillTracked := sets.New[types.UID]()
	for _, action := range actions.RemovePodFinalizers {
		if !done.Has(podWrite{removeFinalizer, action.Pod.UID}) {
			stillTracked.Insert(action.Pod.UID)
		}
	}
	mustWait := func(action decision.PodAction, _ int) bool { return stillTracked.Has(action.Pod.UID) }
	each("delete", lo.Reject(actions.DeletePods, mustWait), e.deletePod)
	each("force-delete", actions.ForceDeletePods, e.ForceDelete)
	each("remove the scheduling gate of", actions.RemoveSchedulingGates, e.removeGate)
	expectations.done = done
	return errors.Join(errs...)
}

// DeleteStuckJobs deletes each Job that gets no pods, if confirm agrees and the Job is as it was seen. JobSet makes it again.
func (e Executor) DeleteStuckJobs(ctx context.Context, actions decision.Actions, confirm func(*observed.Job) (bool, error)) error {
	for _, job := range actions.DeleteStuckJobs {
		stuck, err := confirm(job)
		if err == nil && stuck {
			object := &batchv1.Job{ObjectMeta: e.meta(job.Name, job.UID)}
			object.ResourceVersion = job.ResourceVersion
			err = e.Writer.DeleteIfUnchanged(ctx, object, "the Job controller creates no pods for it", background)
		}
		if err == nil && stuck {
			e.Recorder.Eventf(e.Job, nil, corev1.EventTypeNormal, "JobRenewed", "Reconcile", "Kubernetes made no pods for Job %s, so it is made again", job.Name)
		} else if client.IgnoreNotFound(err) != nil && !apierrors.IsConflict(err) {
			return fmt.Errorf("deleting the stuck Job %s: %w", job.Name, err)
		}
	}
	return nil
}

// DeleteTrainJob deletes a job whose TTL has passed. An edit of the TTL in the meantime fails the precondition.
func (e Executor) DeleteTrainJob(ctx context.Context) error {
	return client.IgnoreNotFound(e.Writer.DeleteIfUnchanged(ctx, e.Job, "its time to live has passed", background))
}

// Resize sets a role's number of pods. It is the only change that is ever made to a JobSet whose pods go on running.
func (e Executor) Resize(ctx context.Context, role string, pods int32) error {
	set, patch := e.resizePatch(role, pods)
	if err := e.Writer.Patch(ctx, set, patch, fmt.Sprintf("resizing role %q to %d pods", role, pods)); err != nil {
		return fmt.Errorf("resizing the JobSet: %w", err)
	}
	return nil
}

// DryRunResize asks whether Resize would be accepted.
func (e Executor) DryRunResize(ctx context.Context, role string, pods int32) error {
	set, patch := e.resizePatch(role, pods)
	return e.Writer.DryRunPatch(ctx, set, patch)
}

func (e Executor) resizePatch(role string, pods int32) (client.Object, client.Patch) {
	i := slices.IndexFunc(e.JobSet.Spec.ReplicatedJobs, func(job jobset.ReplicatedJob) bool { return job.Name == role })
	path := fmt.Sprintf("/spec/replicatedJobs/%d/template/spec/", i)
	return e.jobSetPatch(operation{"replace", path + "parallelism", pods}, operation{"replace", path + "completions", pods})
}

// operation is one step of a JSON patch.
type operation struct {
	Op    string `json:"op"`
	Path  string `json:"path"`
	Value any    `json:"value"`
}

// jobSetPatch returns a JSON patch that fails if another JobSet has the name by now.
func (e Executor) jobSetPatch(operations ...operation) (client.Object, client.Patch) {
	// Strings, numbers and booleans always encode.
	patch, _ := json.Marshal(append([]operation{{"test", "/metadata/uid", e.JobSet.UID}}, operations...))
	return &jobset.JobSet{ObjectMeta: e.meta(e.Job.Name, e.JobSet.UID)}, client.RawPatch(types.JSONPatchType, patch)
}

func (e Executor) deletePod(ctx context.Context, action decision.PodAction) error {
	return e.Writer.DeleteByUID(ctx, &corev1.Pod{ObjectMeta: e.meta(action.Pod.Name, action.Pod.UID)}, action.Why)
}

// ForceDelete deletes a pod without the kubelet's confirmation that it has stopped.
func (e Executor) ForceDelete(ctx context.Context, action decision.PodAction) error {
	pod := &corev1.Pod{ObjectMeta: e.meta(action.Pod.Name, action.Pod.UID)}
	return e.Writer.DeleteByUID(ctx, pod, action.Why+", so it is deleted with no grace period", client.GracePeriodSeconds(0))
}

// RemoveFinalizer removes the Job controller's finalizer from a pod.
func (e Executor) RemoveFinalizer(ctx context.Context, action decision.PodAction) error {
	metadata := map[string]any{"uid": action.Pod.UID, "$deleteFromPrimitiveList/finalizers": []string{batchv1.JobTrackingFinalizer}}
	return e.patchPod(ctx, action.Pod, map[string]any{"metadata": metadata}, "removing the Job controller's finalizer: "+action.Why)
}

func (e Executor) removeGate(ctx context.Context, action decision.PodAction) error {
	start := action.Start
	spec := map[string]any{"schedulingGates": []map[string]string{{"$patch": "delete", "name": plan.Gate}}}
	annotations := map[string]any{
		plan.RestartCountAnnotation: strconv.Itoa(int(start.RestartCount)),
		plan.IndexAnnotation:        strconv.Itoa(int(start.Index)),
		plan.FirstAnnotation:        strconv.FormatBool(start.Index == 0),
	}
	for key, value := range start.Annotations {
		annotations[key] = value
	}
	if len(start.ExcludedNodes) > 0 {
		annotations[plan.ExcludedNodesAnnotation] = strings.Join(start.ExcludedNodes, ",")
	}
	if start.AwaitsStart != nil {
		annotations[plan.AwaitsStartAnnotation] = strconv.Itoa(int(*start.AwaitsStart))
	}
	if len(start.AvoidNodes)+len(start.ExcludedNodes) > 0 {
		pod := &corev1.Pod{}
		if err := e.Pods.Get(ctx, client.ObjectKey{Namespace: e.Job.Namespace, Name: action.Pod.Name}, pod); err != nil {
			return err
		}
		plan.AvoidNodes(&pod.Spec, start.AvoidNodes)
		plan.ExcludeNodes(&pod.Spec, start.ExcludedNodes)
		spec["affinity"] = pod.Spec.Affinity
	}
	metadata := map[string]any{"uid": action.Pod.UID, "annotations": annotations}
	return e.patchPod(ctx, action.Pod, map[string]any{"metadata": metadata, "spec": spec}, "removing its scheduling gate: "+action.Why)
}

// patchPod applies a strategic merge patch. With the pod's UID in it, the patch fails if another pod has the name by now.
func (e Executor) patchPod(ctx context.Context, pod *observed.Pod, fields map[string]any, why string) error {
	patch, err := json.Marshal(fields)
	if err != nil {
		return err
	}
	// This asks to be answered with the metadata alone.
	object := kube.MetadataOf(corev1.SchemeGroupVersion.WithKind("Pod"))
	object.ObjectMeta = e.meta(pod.Name, pod.UID)
	return e.Writer.Patch(ctx, object, client.RawPatch(types.StrategicMergePatchType, patch), why)
}

func (e Executor) meta(name string, uid types.UID) metav1.ObjectMeta {
	return metav1.ObjectMeta{Namespace: e.Job.Namespace, Name: name, UID: uid}
}
