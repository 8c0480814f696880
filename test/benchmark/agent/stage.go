//go:build benchmark

package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/samber/lo"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/trainyard-dev/trainyard/internal/controller"
	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
	"github.com/trainyard-dev/trainyard/test/cluster"
)

const namespace, shippedRuntime = metav1.NamespaceDefault, "torch-distributed"

// stage is a cluster with Trainyard installed.
type stage struct {
	*cluster.Cluster
	client client.Client
}

func startStage(ctx context.Context, options cluster.Options) (*stage, error) {
	c, err := cluster.Start(ctx, options)
	if err != nil {
		return nil, err
	}
	s := &stage{Cluster: c}
	if s.client, err = client.New(c.Config, client.Options{Scheme: controller.NewScheme()}); err == nil {
		err = c.Install(ctx)
	}
	if err != nil {
		return nil, errors.Join(err, s.stop(ctx))
	}
	return s, nil
}

// stop does nothing on a nil stage.
func (s *stage) stop(ctx context.Context) error {
	if s == nil {
		return nil
	}
	return s.Stop(context.WithoutCancel(ctx))
}

func newJob(name string, pods int, command ...string) *api.TrainJob {
	return &api.TrainJob{
		ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name},
		Spec: api.TrainJobSpec{
			RuntimeRef: api.RuntimeRef{Name: shippedRuntime},
			Trainer:    &api.Trainer{NumNodes: new(int32(pods)), Program: api.Program{Image: new(cluster.BaseImage), Command: command}},
		},
	}
}

// awaitCondition waits until a condition is true in every job.
func (s *stage) awaitCondition(ctx context.Context, kind string) error {
	return await(ctx, "the jobs' condition "+kind, time.Second, func() (bool, error) {
		var jobs api.TrainJobList
		err := s.client.List(ctx, &jobs)
		return lo.EveryBy(jobs.Items, func(job api.TrainJob) bool { return meta.IsStatusConditionTrue(job.Status.Conditions, kind) }), err
	})
}

func await(ctx context.Context, what string, interval time.Duration, done func() (bool, error)) error {
	if err := wait.PollUntilContextCancel(ctx, interval, true, func(context.Context) (bool, error) { return done() }); err != nil {
		return fmt.Errorf("waiting for %s: %w", what, err)
	}
	return nil
}
