package planner

import (
	"context"
	"reflect"
	"slices"
	"strconv"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"
	resourcehelper "k8s.io/component-helpers/resource"
	schedulinghelper "k8s.io/component-helpers/scheduling/corev1"
	jobset "sigs.k8s.io/jobset/api/jobset/v1alpha2"

	"github.com/trainyard-dev/trainyard/internal/autoscaler"
	"github.com/trainyard-dev/trainyard/internal/observed"
	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
)

// startInformers watches every node, and every pod that has not ended, until the context ends. It returns once both
// stores have synced. The manager's caches won't do: they hold only Trainyard's own pods and no node's allocatable
// resources, and they run whether or not any job is Auto.
func startInformers(ctx context.Context, client rest.Interface, changed func()) (nodes, pods cache.Store, synced bool) {
	start := func(resource string, selector fields.Selector, kind runtime.Object) (cache.Store, cache.InformerSynced) {
		store, informer := cache.NewInformerWithOptions(cache.InformerOptions{
			ListerWatcher: cache.NewListWatchFromClient(client, resource, metav1.NamespaceAll, selector),
			ObjectType:    kind,
			Transform:     trim,
			Handler: cache.ResourceEventHandlerFuncs{
				AddFunc:    func(any) { changed() },
				DeleteFunc: func(any) { changed() },
				UpdateFunc: func(before, after any) {
					if !reflect.DeepEqual(before, after) {
						changed()
					}
				},
			},
		})
		go informer.RunWithContext(ctx)
		return store, informer.HasSynced
	}
	nodes, nodesSynced := start("nodes", fields.Everything(), &corev1.Node{})
	pods, podsSynced := start("pods", fields.ParseSelectorOrDie("status.phase!=Succeeded,status.phase!=Failed"), &corev1.Pod{})
	return nodes, pods, cache.WaitForCacheSync(ctx.Done(), nodesSynced, podsSynced)
}

// podInfo is all that is cached of a pod.
type podInfo struct {
	metav1.ObjectMeta
	nodeName             string
	requirements         autoscaler.Requirements
	priority             int32
	gated, unschedulable bool
	// owner is nil unless the pod is a TrainJob's.
	owner *podOwner
}

type podOwner struct {
	job     types.NamespacedName
	uid     types.UID
	role    string
	attempt int32
	index   int
}

// trim is the informers' transform. An object from a streamed list goes through it twice. The resourceVersion is
// dropped too, so that a heartbeat leaves the result equal.
func trim(object any) (any, error) {
	switch o := object.(type) {
	case *corev1.Pod:
		return trimPod(o), nil
	case *corev1.Node:
		return trimNode(o), nil
	}
	return object, nil
}

// nodeInfo is all that is cached of a node.
type nodeInfo struct {
	corev1.Node
	schedulable bool
}

func trimNode(whole *corev1.Node) *nodeInfo {
	ready := slices.ContainsFunc(whole.Status.Conditions, func(c corev1.NodeCondition) bool {
		return c.Type == corev1.NodeReady && c.Status == corev1.ConditionTrue
	})
	return &nodeInfo{schedulable: ready && !whole.Spec.Unschedulable, Node: corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: whole.Name, Labels: whole.Labels},
		Spec:       corev1.NodeSpec{Taints: whole.Spec.Taints},
		Status:     corev1.NodeStatus{Allocatable: whole.Status.Allocatable},
	}}
}

func trimPod(whole *corev1.Pod) *podInfo {
	p := &podInfo{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: whole.Namespace, Name: whole.Name, UID: whole.UID,
			CreationTimestamp: whole.CreationTimestamp, DeletionTimestamp: whole.DeletionTimestamp,
		},
		nodeName: whole.Spec.NodeName,
		priority: schedulinghelper.PodPriority(whole),
		gated:    len(whole.Spec.SchedulingGates) > 0,
		unschedulable: slices.ContainsFunc(whole.Status.Conditions, func(c corev1.PodCondition) bool {
			return c.Type == corev1.PodScheduled && c.Reason == corev1.PodReasonUnschedulable
		}),
	}
	// A pod that is being resized in place holds the larger of its old and its new requests.
	p.requirements.Requests = autoscaler.Requests(resourcehelper.PodRequests(whole, resourcehelper.PodResourcesOptions{UseStatusResources: true}))
	if index, err := strconv.ParseUint(whole.Annotations[batchv1.JobCompletionIndexAnnotation], 10, 31); err == nil && whole.Labels[api.JobUIDLabel] != "" {
		p.owner = &podOwner{
			job: types.NamespacedName{Namespace: whole.Namespace, Name: whole.Labels[api.JobNameLabel]}, uid: types.UID(whole.Labels[api.JobUIDLabel]),
			role: whole.Labels[jobset.ReplicatedJobNameKey], attempt: observed.AttemptOf(whole), index: int(index),
		}
	}
	if p.nodeName == "" || p.owner != nil {
		p.requirements.Placement = autoscaler.PlacementOf(&whole.Spec)
	}
	return p
}
