//go:build benchmark

package main

import (
	"context"
	"fmt"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/wait"

	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
	"github.com/trainyard-dev/trainyard/test/benchmark"
	"github.com/trainyard-dev/trainyard/test/digits"
)

// subject is an operator with its settings. Its name is also its namespace.
type subject struct {
	name, title, group string
	// spec is what its TrainJob holds beyond the trainer, and runtime is a runtime that is not shipped.
	spec, runtime string
}

const shippedRuntime = "runtimeRef: {name: torch-distributed}"

var subjects = []subject{
	{name: "trainyard", title: "Trainyard", group: api.GroupVersion.Group, spec: shippedRuntime + "\nrunPolicy: {restart: {limit: 100}}"},
	{name: "shipped", title: "peer, as shipped", group: benchmark.PeerGroup, spec: shippedRuntime},
	{name: "tuned", title: "peer, tuned", group: benchmark.PeerGroup, spec: "runtimeRef: {name: tuned, kind: TrainingRuntime}", runtime: tunedRuntime},
}

func (s subject) isPeer() bool { return s.group == benchmark.PeerGroup }

// tunedRuntime has JobSet recreate the whole group at the first failure, where the shipped one lets
// the kubelet restart single containers, with its back-off.
const tunedRuntime = `apiVersion: trainer.kubeflow.org/v1alpha1
kind: TrainingRuntime
metadata: {name: tuned, labels: {trainer.kubeflow.org/framework: torch}}
spec:
  mlPolicy: {numNodes: 1, torch: {}}
  template:
    spec:
      failurePolicy: {maxRestarts: 100, restartStrategy: BlockingRecreate}
      replicatedJobs:
      - name: node
        template:
          metadata: {labels: {trainer.kubeflow.org/trainjob-ancestor-step: trainer}}
          spec:
            backoffLimit: 0
            template: {spec: {restartPolicy: Never, containers: [{name: node}]}}
`

const (
	// The times come from the pods' logs, so polling slowly costs no precision.
	pollInterval  = 500 * time.Millisecond
	startPatience = 5 * time.Minute
)

// job is a subject's TrainJob, which trains without end at ten steps and one checkpoint a second.
type job struct {
	*digits.Training
	subject
	bench *bench
}

// submit creates a subject's job. The caller closes it.
func (b *bench) submit(ctx context.Context, s subject) (*job, error) {
	training, err := digits.Follow(ctx, b.Cluster, s.name, b.trace)
	if err != nil {
		return nil, err
	}
	j := &job{training, s, b}
	if err := j.create(ctx); err != nil {
		j.Close()
		return nil, err
	}
	return j, nil
}

func (j *job) create(ctx context.Context) error {
	if err := j.SetFlags("--steps=1000000", "--step-seconds=0.1", "--log-every=1", "--checkpoint-every=10", "--output="+digits.Shared); err != nil {
		return err
	}
	manifest := fmt.Sprintf("{apiVersion: v1, kind: Namespace, metadata: {name: %s}}", j.name)
	manifest = fmt.Sprintf("---\n%s\n---\n%s\n---\napiVersion: %s/v1alpha1\nkind: TrainJob\nmetadata: {name: %s}\nspec:\n  %s",
		manifest, j.runtime, j.group, digits.Name, strings.ReplaceAll(j.spec+"\n"+j.Spec("numNodes: 2"), "\n", "\n  "))
	// The peer's webhook refuses a job until its cache holds the runtime.
	var refusal error
	err := wait.PollUntilContextTimeout(ctx, pollInterval, 30*time.Second, true, func(context.Context) (bool, error) {
		refusal = j.bench.kubectl(ctx, manifest, "apply", "--namespace", j.name, "--filename", "-")
		return refusal == nil, nil
	})
	if err != nil {
		return fmt.Errorf("%w: %w", err, refusal)
	}
	return nil
}

// remove deletes the job, and returns once its pods are gone.
func (j *job) remove(ctx context.Context) error {
	return j.bench.kubectl(ctx, "", "delete", "--namespace", j.name, "trainjobs."+j.group, digits.Name, "--cascade=foreground", "--timeout=2m")
}

// recovery is how a job came out of one fault.
type recovery struct {
	// took runs from the fault to the next step. noticed is how long Kubernetes took to see a dead node.
	took, noticed time.Duration
	// instead says what happened, if no step came.
	instead string
}

func (r recovery) String() string {
	if r.instead != "" {
		return r.instead
	}
	return fmt.Sprintf("%.1f", r.took.Seconds())
}

// awaitStep waits for a step of workers that began after a moment, at most until patience has passed since then.
func (j *job) awaitStep(ctx context.Context, moment time.Time, patience time.Duration) (recovery, error) {
	var result recovery
	err := wait.PollUntilContextCancel(ctx, pollInterval, true, func(ctx context.Context) (bool, error) {
		failed, err := j.failed(ctx)
		switch steps := j.StepsSince(moment); {
		case len(steps) > 0:
			result.took = steps[0].Time.Sub(moment)
		case failed:
			result.instead = "job failed"
		case time.Since(moment) > patience:
			result.instead = fmt.Sprintf("over %.0f", patience.Seconds())
		default:
			return false, err
		}
		return true, nil
	})
	return result, err
}

// awaitStart waits until the job has trained for long enough to be struck.
func (j *job) awaitStart(ctx context.Context, submitted time.Time) error {
	start, err := j.awaitStep(ctx, submitted, startPatience)
	if err != nil {
		return err
	}
	if start.instead != "" {
		return fmt.Errorf("%s never made a step (%s); -trace shows why", j.title, start)
	}
	return benchmark.Pause(ctx, start.took+leastTraining-time.Since(submitted))
}

func (j *job) failed(ctx context.Context) (bool, error) {
	resource := schema.GroupVersionResource{Group: j.group, Version: "v1alpha1", Resource: "trainjobs"}
	object, err := j.bench.dynamic.Resource(resource).Namespace(j.name).Get(ctx, digits.Name, metav1.GetOptions{})
	if err != nil {
		return false, err
	}
	// Both operators have the condition Failed.
	var read api.TrainJob
	err = runtime.DefaultUnstructuredConverter.FromUnstructured(map[string]any{"status": object.Object["status"]}, &read)
	return meta.IsStatusConditionTrue(read.Status.Conditions, "Failed"), err
}
