package controller

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/client"
	jobset "sigs.k8s.io/jobset/api/jobset/v1alpha2"

	"github.com/trainyard-dev/trainyard/internal/decision"
	"github.com/trainyard-dev/trainyard/internal/observed"
	"github.com/trainyard-dev/trainyard/pkg/plan"
)

// act carries out a decision that has been written. A failure of one part doesn't hold up the rest.
func (r *reconciler) act(ctx context.Context, p *pass) error {
	// Pods are deleted only after whatever would make them again.
	err := r.stopParents(ctx, p)
	if err == nil {
		err = r.actOnPods(ctx, p)
	}
	errs := []error{err, r.tendCompanions(ctx, p), r.writeQueue(ctx, p), r.sweep(ctx, p, p.job.UID), r.removeStrandedServices(ctx, p), r.renewJobs(ctx, p)}
	switch actions := p.decision.Actions; {
	case actions.CreateJobSet:
		errs = append(errs, r.create(ctx, p))
	case actions.ResizeJobSet:
		errs = append(errs, r.resize(ctx, p, p.input.Plan.SizedPods(p.decision.Status.DesiredNodes)))
	case actions.DeleteTrainJob:
		// An edit of the TTL in the meantime fails the precondition.
		errs = append(errs, client.IgnoreNotFound(r.writer.Delete(ctx, p.job, client.PropagationPolicy(metav1.DeletePropagationBackground),
			client.Preconditions{UID: &p.job.UID, ResourceVersion: &p.job.ResourceVersion})))
	}
	return errors.Join(errs...)
}

func (r *reconciler) stopParents(ctx context.Context, p *pass) error {
	actions := p.decision.Actions
	if actions.DeleteJobSet {
		if err := r.delete(ctx, &jobset.JobSet{}, p.key, p.jobSet.UID, client.PropagationPolicy(metav1.DeletePropagationBackground)); err != nil {
			return fmt.Errorf("deleting the JobSet: %w", err)
		}
	}
	if actions.SuspendJobSet {
		if err := r.patchJobSet(ctx, p, []operation{{"add", "/spec/suspend", true}}); client.IgnoreNotFound(err) != nil {
			return fmt.Errorf("suspending the JobSet: %w", err)
		}
	}
	for _, job := range slices.Concat(actions.DeleteJobsInBackground, actions.DeleteJobsInForeground) {
		policy := metav1.DeletePropagationBackground
		if slices.Contains(actions.DeleteJobsInForeground, job) {
			policy = metav1.DeletePropagationForeground
		}
		key := client.ObjectKey{Namespace: p.key.Namespace, Name: job.Name}
		if err := r.delete(ctx, &batchv1.Job{}, key, job.UID, client.PropagationPolicy(policy)); err != nil {
			return fmt.Errorf("deleting Job %s: %w", job.Name, err)
		}
	}
	return nil
}

// delete deletes the object of that UID. If the name has passed to another, it is gone already.
func (r *reconciler) delete(ctx context.Context, object client.Object, key client.ObjectKey, uid types.UID, options ...client.DeleteOption) error {
	object.SetNamespace(key.Namespace)
	object.SetName(key.Name)
	err := r.writer.Delete(ctx, object, append(options, client.Preconditions{UID: &uid})...)
	if apierrors.IsNotFound(err) || apierrors.IsConflict(err) {
		return nil
	}
	return err
}

// operation is one step of a JSON patch.
type operation struct {
	Op    string `json:"op"`
	Path  string `json:"path"`
	Value any    `json:"value"`
}

func (r *reconciler) patchJobSet(ctx context.Context, p *pass, operations []operation, options ...client.PatchOption) error {
	patch, err := json.Marshal(append([]operation{{"test", "/metadata/uid", p.jobSet.UID}}, operations...))
	if err != nil {
		return err
	}
	set := &jobset.JobSet{ObjectMeta: metav1.ObjectMeta{Namespace: p.key.Namespace, Name: p.key.Name}}
	return r.writer.Patch(ctx, set, client.RawPatch(types.JSONPatchType, patch), options...)
}

// podAction names one thing that is done to one pod.
type podAction struct {
	verb string
	uid  types.UID
}

const (
	// A pass acts on at most podBatch pods, podWorkers at a time, so that one large job doesn't keep a
	// worker from the others. The pods' own events bring on the next pass.
	podBatch   = 256
	podWorkers = 16
)

func (r *reconciler) actOnPods(ctx context.Context, p *pass) error {
	actions, done := p.decision.Actions, sets.New[podAction]()
	var errs []error
	each := func(verb string, pods []decision.PodAction, do func(i int) error) {
		var batch []int
		for i, pod := range pods {
			if action := (podAction{verb, pod.Pod.UID}); p.memo.done.Has(action) {
				done.Insert(action)
			} else if len(batch) < podBatch {
				batch = append(batch, i)
			}
		}
		results := make([]error, len(batch))
		workqueue.ParallelizeUntil(context.WithoutCancel(ctx), podWorkers, len(batch), func(i int) { results[i] = client.IgnoreNotFound(do(batch[i])) })
		for i, err := range results {
			if pod := pods[batch[i]]; err == nil {
				done.Insert(podAction{verb, pod.Pod.UID})
			} else {
				errs = append(errs, fmt.Errorf("failed to %s pod %s: %w", verb, pod.Pod.Name, err))
			}
		}
	}
	each("forget", actions.RemovePodFinalizers, func(i int) error { return r.forgetPod(ctx, p, actions.RemovePodFinalizers[i].Pod) })
	each("delete", actions.DeletePods, func(i int) error { return r.deletePod(ctx, p, actions.DeletePods[i].Pod, false) })
	each("force-delete", actions.ForceDeletePods, func(i int) error { return r.deletePod(ctx, p, actions.ForceDeletePods[i].Pod, true) })
	gated := make([]decision.PodAction, len(actions.RemoveSchedulingGates))
	for i, release := range actions.RemoveSchedulingGates {
		gated[i].Pod = release.Pod
	}
	each("release", gated, func(i int) error { return r.release(ctx, p, actions.RemoveSchedulingGates[i]) })

	if p.memo.done = nil; done.Len() > 0 {
		p.memo.done = done
	}
	return errors.Join(errs...)
}

func (r *reconciler) deletePod(ctx context.Context, p *pass, pod *observed.Pod, force bool) error {
	var options []client.DeleteOption
	if force {
		options = append(options, client.GracePeriodSeconds(0))
	}
	return r.delete(ctx, &corev1.Pod{}, client.ObjectKey{Namespace: p.key.Namespace, Name: pod.Name}, pod.UID, options...)
}

func (r *reconciler) forgetPod(ctx context.Context, p *pass, pod *observed.Pod) error {
	return r.patchPod(ctx, p, pod, map[string]any{"$deleteFromPrimitiveList/finalizers": []string{batchv1.JobTrackingFinalizer}}, nil)
}

func (r *reconciler) release(ctx context.Context, p *pass, release decision.GateRemoval) error {
	spec := map[string]any{"schedulingGates": []map[string]string{{"$patch": "delete", "name": plan.Gate}}}
	annotations := map[string]string{
		plan.RestartCountAnnotation: strconv.Itoa(int(release.RestartCount)),
		plan.IndexAnnotation:        strconv.Itoa(int(release.Index)),
		plan.FirstAnnotation:        strconv.FormatBool(release.Index == 0),
	}
	if len(release.ExcludedNodes) > 0 {
		annotations[plan.ExcludedNodesAnnotation] = strings.Join(release.ExcludedNodes, ",")
	}
	if len(release.AvoidNodes) > 0 {
		pod := &corev1.Pod{}
		if err := r.children.Get(ctx, client.ObjectKey{Namespace: p.key.Namespace, Name: release.Pod.Name}, pod); err != nil {
			return err
		}
		plan.AvoidNodes(&pod.Spec, release.AvoidNodes)
		plan.ExcludeNodes(&pod.Spec, release.ExcludedNodes)
		spec["affinity"] = pod.Spec.Affinity
	}
	return r.patchPod(ctx, p, release.Pod, map[string]any{"annotations": annotations}, spec)
}

// patchPod applies a strategic merge patch, which fails if the name has passed to another pod.
func (r *reconciler) patchPod(ctx context.Context, p *pass, pod *observed.Pod, metadata, spec map[string]any) error {
	metadata["uid"] = pod.UID
	fields := map[string]any{"metadata": metadata}
	if spec != nil {
		fields["spec"] = spec
	}
	patch, err := json.Marshal(fields)
	if err != nil {
		return err
	}
	object := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: p.key.Namespace, Name: pod.Name}}
	return r.writer.Patch(ctx, object, client.RawPatch(types.StrategicMergePatchType, patch))
}
