//go:build benchmark

package main

import (
	"context"
	"errors"
	"fmt"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"github.com/trainyard-dev/trainyard/internal/controller"
	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
	"github.com/trainyard-dev/trainyard/test/cluster"
)

const namespace = metav1.NamespaceDefault

// stage is a cluster with Trainyard running at its default settings.
type stage struct {
	client client.Client
	cache  cache.Cache
}

func newStage(ctx context.Context, c *cluster.Cluster) (*stage, error) {
	if err := c.Install(ctx); err != nil {
		return nil, err
	}
	if err := c.StartController(ctx); err != nil {
		return nil, err
	}
	s, scheme := &stage{}, controller.NewScheme()
	var err error
	if s.client, err = client.New(c.Config, client.Options{Scheme: scheme}); err != nil {
		return nil, err
	}
	if s.cache, err = cache.New(c.Config, cache.Options{Scheme: scheme, DefaultUnsafeDisableDeepCopy: new(true)}); err != nil {
		return nil, err
	}
	// A cache that failed to start fails every read.
	go func() { _ = s.cache.Start(ctx) }()
	s.cache.WaitForCacheSync(ctx)

	for i := range nodes {
		node := cluster.SimulatedNode(fmt.Sprint("node-", i+1))
		node.Status.Allocatable[corev1.ResourceCPU] = *resource.NewQuantity(nodeCPUs, resource.DecimalSI)
		if err := s.client.Create(ctx, node); err != nil {
			return nil, err
		}
	}
	// A cluster that has just started is slow for a moment, which the first run would pay for.
	return s, s.replay(ctx, &result{experiment: experiment{jobs: 1, fixedNodes: 1, minNodes: 1, work: tick}})
}

func (s *stage) create(ctx context.Context, object client.Object, format string, args ...any) error {
	if err := yaml.UnmarshalStrict(fmt.Appendf(nil, format, args...), object); err != nil {
		return err
	}
	object.SetNamespace(namespace)
	return s.client.Create(ctx, object)
}

func (s *stage) submit(ctx context.Context, r *result, name string) error {
	size, policy := fmt.Sprintf("numNodes: %d", r.fixedNodes), ""
	if r.elastic {
		size, policy = "", fmt.Sprintf("elastic: {policy: Auto, minNodes: %d, maxNodes: %d}", r.minNodes, r.maxNodes)
	}
	return s.create(ctx, &api.TrainJob{}, `{metadata: {name: %s}, spec: {runtimeRef: {name: torch-distributed},
  trainer: {command: [torchrun, train.py], resourcesPerNode: {requests: {cpu: 1}}, %s}, runPolicy: {%s}}}`, name, size, policy)
}

func (s *stage) remove(ctx context.Context, name string) error {
	return s.client.Delete(ctx, &api.TrainJob{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name}})
}

func service() *appsv1.Deployment {
	return &appsv1.Deployment{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: "service"}}
}

func (s *stage) startService(ctx context.Context, pods int32) error {
	return s.create(ctx, service(), `spec: {replicas: %d, selector: {matchLabels: {app: service}}, template: {metadata: {labels: {app: service}},
  spec: {containers: [{name: web, image: nginx, resources: {requests: {cpu: 1}}}]}}}`, pods)
}

func (s *stage) scaleService(ctx context.Context, pods int32) error {
	return s.client.Patch(ctx, service(), client.RawPatch(types.MergePatchType, fmt.Appendf(nil, `{"spec": {"replicas": %d}}`, pods)))
}

// clear removes what a run has left, and waits until its pods are gone.
func (s *stage) clear(ctx context.Context) error {
	if err := errors.Join(
		client.IgnoreNotFound(s.client.Delete(ctx, service())),
		s.client.DeleteAllOf(ctx, &api.TrainJob{}, client.InNamespace(namespace)),
	); err != nil {
		return err
	}
	return s.observe(ctx, func(pods []corev1.Pod, jobs []api.TrainJob) (bool, error) { return len(pods)+len(jobs) == 0, nil })
}
