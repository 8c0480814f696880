//go:build benchmark

package main

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/samber/lo"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes"

	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
	"github.com/trainyard-dev/trainyard/test/cluster"
	"github.com/trainyard-dev/trainyard/test/digits"
)

const (
	// The times come from the pods' logs and the agents' records, so polling slowly costs no precision.
	pollInterval  = 500 * time.Millisecond
	startPatience = 5 * time.Minute
)

// stage is a cluster, which holds at most one job of each subject.
type stage struct {
	*cluster.Cluster
	clientset kubernetes.Interface
	dynamic   dynamic.Interface
}

// onStage runs a function on a fresh cluster.
func onStage(ctx context.Context, options cluster.Options, run func(*stage) error) error {
	c, err := cluster.Start(ctx, options)
	if err != nil {
		return err
	}
	err = run(&stage{c, kubernetes.NewForConfigOrDie(c.Config), dynamic.NewForConfigOrDie(c.Config)})
	return errors.Join(err, c.Stop(context.WithoutCancel(ctx)))
}

// realNodes has one node more than a job needs.
func realNodes(dnsCache time.Duration) cluster.Options {
	return cluster.Options{Real: true, SharedStorage: true, Nodes: 3, DNSCache: dnsCache, Environments: []string{"torch"}}
}

// startOperators starts those that the subjects need. The flags are for Trainyard's controller.
func (st *stage) startOperators(ctx context.Context, subjects []*subject, flags ...string) error {
	peers, own := lo.FilterReject(subjects, func(s *subject, _ int) bool { return s.isPeer })
	if len(own) > 0 {
		if err := st.Install(ctx); err != nil {
			return err
		}
		if err := st.StartController(ctx, flags...); err != nil {
			return err
		}
	}
	if len(peers) > 0 {
		return st.StartPeer(ctx)
	}
	return nil
}

// create submits a subject's job. trainer is the rest of its spec, as YAML that starts in the first column.
func (st *stage) create(ctx context.Context, s *subject, trainer string) error {
	manifest := fmt.Sprintf("---\n{apiVersion: v1, kind: Namespace, metadata: {name: %s}}\n---\n%s\n---\napiVersion: %s/v1alpha1\nkind: TrainJob\nmetadata: {name: %s}\nspec:\n  %s",
		s.name, s.runtime, s.group(), digits.Name, strings.ReplaceAll(s.spec+"\n"+trainer, "\n", "\n  "))
	// The peer's webhook refuses a job until its cache holds the runtime.
	var refusal error
	err := wait.PollUntilContextTimeout(ctx, pollInterval, 30*time.Second, true, func(context.Context) (bool, error) {
		cmd := st.Command(ctx, "kubectl", "apply", "--namespace", s.name, "--filename", "-")
		cmd.Stdin = strings.NewReader(manifest)
		_, refusal = cluster.Output(cmd)
		return refusal == nil, nil
	})
	return errors.Join(err, refusal)
}

// status returns that of a subject's job. Of the peer's, only the conditions are filled in.
func (st *stage) status(ctx context.Context, s *subject) (api.TrainJobStatus, error) {
	resource := schema.GroupVersionResource{Group: s.group(), Version: "v1alpha1", Resource: "trainjobs"}
	var job api.TrainJob
	object, err := st.dynamic.Resource(resource).Namespace(s.name).Get(ctx, digits.Name, metav1.GetOptions{})
	if err == nil {
		err = runtime.DefaultUnstructuredConverter.FromUnstructured(map[string]any{"status": object.Object["status"]}, &job)
	}
	return job.Status, err
}

// await polls until a condition holds. what completes "waiting for".
func await(ctx context.Context, what string, holds wait.ConditionWithContextFunc) error {
	if err := wait.PollUntilContextTimeout(ctx, pollInterval, startPatience, true, holds); err != nil {
		return fmt.Errorf("waiting for %s: %w", what, err)
	}
	return nil
}
