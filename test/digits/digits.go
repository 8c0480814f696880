// Package digits runs examples/torch/train.py on a real cluster, under Trainyard or its peer. It reads
// the training's progress from the pods' logs, and strikes its workers and pods.
package digits

import (
	"context"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"

	"github.com/trainyard-dev/trainyard/test/cluster"
)

// Name is the name that the job must have.
const Name = "digits"

// Shared is a folder that every pod of the job sees, and that outlives them.
const Shared = "/shared"

// Training is the job of one namespace.
type Training struct {
	cluster   *cluster.Cluster
	clientset kubernetes.Interface
	namespace string
	// folder is Shared, as this process sees it.
	folder string

	stop    context.CancelFunc
	readers sync.WaitGroup

	mutex sync.Mutex
	trace io.Writer
	lines []Line
}

// Follow follows the job from now until Close. It writes each change of a pod, and each line of a log, to trace.
func Follow(ctx context.Context, c *cluster.Cluster, namespace string, trace io.Writer) (*Training, error) {
	clientset, err := kubernetes.NewForConfig(c.Config)
	if err != nil {
		return nil, err
	}
	t := &Training{cluster: c, clientset: clientset, namespace: namespace, folder: filepath.Join(c.Dir, Name, namespace), trace: trace}
	if err := os.MkdirAll(t.folder, 0o755); err != nil {
		return nil, err
	}
	ctx, t.stop = context.WithCancel(ctx)
	t.readers.Go(func() { t.watchPods(ctx) })
	return t, nil
}

// Close stops following the job.
func (t *Training) Close() {
	t.stop()
	t.readers.Wait()
}

// Spec returns a TrainJob's trainer and runtimePatches, as YAML that starts in the first column.
// trainer is further fields of the former, such as "numNodes: 2".
func (t *Training) Spec(trainer string) string {
	return fmt.Sprintf(`trainer: {
  image: "pytorch/pytorch:2.10.0-cuda12.8-cudnn9-runtime", numProcPerNode: 1, %[1]s,
  command: [torchrun, /scripts/train.py, "@%[2]s/flags"], env: [{name: OMP_NUM_THREADS, value: "1"}]}
runtimePatches:
- manager: test.trainyard.dev/digits
  trainingRuntimeSpec: {template: {spec: {replicatedJobs: [{name: node, template: {spec: {template: {spec: {
    volumes: [{name: scripts, hostPath: {path: %[3]q}}, {name: shared, hostPath: {path: %[4]q}}],
    containers: [{name: node, volumeMounts: [{name: scripts, mountPath: /scripts, readOnly: true}, {name: shared, mountPath: %[2]s}]}]
    }}}}}]}}}
`, trainer, Shared, filepath.Join(t.cluster.Root, "examples", "torch"), t.folder)
}

// SetFlags gives the script's flags to the workers that start from now on. So a job can be endless until
// its last fault, and a test never races it to its last step.
func (t *Training) SetFlags(flags ...string) error {
	path := filepath.Join(t.folder, "flags")
	if err := os.WriteFile(path+".new", []byte(strings.Join(flags, "\n")), 0o644); err != nil {
		return err
	}
	return os.Rename(path+".new", path)
}

// Worker returns the line with which the latest worker of that pod index began, if there is one.
func (t *Training) Worker(index int) (Line, bool) {
	for _, line := range slices.Backward(t.Lines(Began)) {
		if line.Index == index {
			return line, true
		}
	}
	return Line{}, false
}

// Signal sends a signal, such as KILL, to the latest worker of that pod index, and returns when it did.
func (t *Training) Signal(ctx context.Context, index int, signal string) (time.Time, error) {
	worker, found := t.Worker(index)
	if !found {
		return time.Time{}, fmt.Errorf("no worker has begun in pod %d", index)
	}
	// Getting into the pod takes a while, so the time is read there.
	output, err := t.cluster.Kubectl(ctx, "exec", "--quiet", "--namespace", t.namespace, worker.Pod, "--",
		"sh", "-ec", `date +%s%N; kill -s "$0" "$1"`, signal, strconv.Itoa(worker.PID))
	if err != nil {
		return time.Time{}, fmt.Errorf("signalling the worker of %s: %w", worker.Pod, err)
	}
	nanoseconds, err := strconv.ParseInt(strings.TrimSpace(output), 10, 64)
	if err != nil {
		return time.Time{}, err
	}
	sent := time.Unix(0, nanoseconds)
	t.note(sent, worker.Pod, "sent SIG"+signal)
	return sent, nil
}

// DeletePod deletes the pod of the latest worker of that index, with its grace period, and returns when it did.
func (t *Training) DeletePod(ctx context.Context, index int) (time.Time, error) {
	worker, found := t.Worker(index)
	if !found {
		return time.Time{}, fmt.Errorf("no worker has begun in pod %d", index)
	}
	sent := time.Now()
	t.note(sent, worker.Pod, "is being deleted")
	return sent, t.clientset.CoreV1().Pods(t.namespace).Delete(ctx, worker.Pod, metav1.DeleteOptions{})
}
