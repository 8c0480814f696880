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

// view is every node, and every pod that has not ended. The manager's caches can't serve: they hold
// only Trainyard's own pods and no capacities, and they hold them whether or not any job is Auto.
type view struct{ nodes, pods cache.Store }

// watch keeps a view current until the context ends. It returns once the view is whole.
func watch(ctx context.Context, client rest.Interface, changed func()) (v view, synced bool) {
	start := func(resource string, selector fields.Selector, kind runtime.Object) (cache.Store, cache.InformerSynced) {
		store, informer := cache.NewInformerWithOptions(cache.InformerOptions{
			ListerWatcher: cache.NewListWatchFromClient(client, resource, metav1.NamespaceAll, selector),
			ObjectType:    kind,
			Transform:     trim,
			Handler: cache.ResourceEventHandlerFuncs{
				AddFunc:    func(any) { changed() },
				DeleteFunc: func(any) { changed() },
				UpdateFunc: func(before, after any) {
					if !reflect.DeepEqual(facts(before), facts(after)) {
						changed()
					}
				},
			},
		})
		go informer.RunWithContext(ctx)
		return store, informer.HasSynced
	}
	not := func(phase corev1.PodPhase) fields.Selector {
		return fields.OneTermNotEqualSelector("status.phase", string(phase))
	}
	nodes, nodesSynced := start("nodes", fields.Everything(), &corev1.Node{})
	pods, podsSynced := start("pods", fields.AndSelectors(not(corev1.PodSucceeded), not(corev1.PodFailed)), &corev1.Pod{})
	return view{nodes, pods}, cache.WaitForCacheSync(ctx.Done(), nodesSynced, podsSynced)
}

// facts returns an object less its version, which every heartbeat changes.
func facts(object any) any {
	if n, ok := object.(*node); ok {
		unversioned := *n
		unversioned.ResourceVersion = ""
		return unversioned
	}
	unversioned := *object.(*pod)
	unversioned.ResourceVersion = ""
	return unversioned
}

// pod is all that is kept of a pod.
type pod struct {
	metav1.ObjectMeta
	node                 string
	shape                autoscaler.Shape
	priority             int32
	gated, unschedulable bool
	// member is nil unless the pod is a TrainJob's.
	member *member
}

type member struct {
	job     types.NamespacedName
	uid     types.UID
	role    string
	attempt int32
	index   int
}

func trim(object any) (any, error) {
	switch o := object.(type) {
	case *corev1.Pod:
		return trimPod(o), nil
	case *corev1.Node:
		return trimNode(o), nil
	}
	return object, nil
}

// node is all that is kept of a node.
type node struct {
	corev1.Node
	accepts bool
}

func trimNode(whole *corev1.Node) *node {
	ready := slices.ContainsFunc(whole.Status.Conditions, func(c corev1.NodeCondition) bool {
		return c.Type == corev1.NodeReady && c.Status == corev1.ConditionTrue
	})
	return &node{accepts: ready && !whole.Spec.Unschedulable, Node: corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: whole.Name, ResourceVersion: whole.ResourceVersion, Labels: whole.Labels},
		Spec:       corev1.NodeSpec{Taints: whole.Spec.Taints},
		Status:     corev1.NodeStatus{Allocatable: whole.Status.Allocatable},
	}}
}

func trimPod(whole *corev1.Pod) *pod {
	p := &pod{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: whole.Namespace, Name: whole.Name, UID: whole.UID, ResourceVersion: whole.ResourceVersion,
			CreationTimestamp: whole.CreationTimestamp, DeletionTimestamp: whole.DeletionTimestamp,
		},
		node:     whole.Spec.NodeName,
		priority: schedulinghelper.PodPriority(whole),
		gated:    len(whole.Spec.SchedulingGates) > 0,
		unschedulable: slices.ContainsFunc(whole.Status.Conditions, func(c corev1.PodCondition) bool {
			return c.Type == corev1.PodScheduled && c.Reason == corev1.PodReasonUnschedulable
		}),
	}
	// A pod that is being resized in place holds the larger of its old and its new requests.
	p.shape.Requests = autoscaler.Requests(resourcehelper.PodRequests(whole, resourcehelper.PodResourcesOptions{UseStatusResources: true}))
	if index, err := strconv.ParseUint(whole.Annotations[batchv1.JobCompletionIndexAnnotation], 10, 31); err == nil && whole.Labels[api.JobUIDLabel] != "" {
		p.member = &member{
			job: types.NamespacedName{Namespace: whole.Namespace, Name: whole.Labels[api.JobNameLabel]}, uid: types.UID(whole.Labels[api.JobUIDLabel]),
			role: whole.Labels[jobset.ReplicatedJobNameKey], attempt: observed.AttemptOf(whole), index: int(index),
		}
	}
	if p.node == "" || p.member != nil {
		p.shape.Placement = autoscaler.PlacementOf(&whole.Spec)
	}
	return p
}
