//go:build benchmark

package main

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"

	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
	"github.com/trainyard-dev/trainyard/test/benchmark"
	"github.com/trainyard-dev/trainyard/test/cluster"
)

// subject is an operator with its settings. Its name is also its job's namespace.
type subject struct {
	name, title string
	// spec is what its TrainJob holds beyond the trainer, and runtime is a runtime that is not shipped.
	spec, runtime string
	isPeer        bool
}

// releaseCommit is the last release that waited for Kubernetes to find a dead node.
const releaseCommit = "51bd3e8"

const shippedRuntime = "runtimeRef: {name: torch-distributed}"

// restarting returns a spec whose restart limit is out of the way, with further fields of the restart policy.
func restarting(fields string) string {
	return shippedRuntime + "\nrunPolicy: {restart: {limit: 100, " + fields + "}}"
}

var (
	trainyard = &subject{name: "trainyard", title: "Trainyard", spec: restarting("")}
	standby   = &subject{name: "standby", title: "Trainyard with standby", spec: restarting("standby: true")}
	newPods   = &subject{name: "new-pods", title: "Trainyard with inPlace: false", spec: restarting("inPlace: false")}
	release   = &subject{name: "release", title: "Trainyard at " + releaseCommit, spec: restarting("")}
	tuned     = &subject{name: "tuned", title: "the peer, tuned", spec: "runtimeRef: {name: tuned, kind: TrainingRuntime}", runtime: tunedRuntime, isPeer: true}
	shipped   = &subject{name: "shipped", title: "the peer, as shipped", spec: shippedRuntime, isPeer: true}

	subjects = []*subject{trainyard, standby, newPods, release, tuned, shipped}
)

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

func (s *subject) group() string {
	if s.isPeer {
		return benchmark.PeerGroup
	}
	return api.GroupVersion.Group
}

// checkOutRelease copies the release out of this repository's history into a new folder, which the caller removes.
func checkOutRelease(ctx context.Context) (string, error) {
	folder, err := os.MkdirTemp("", "trainyard-release-")
	if err != nil {
		return "", err
	}
	const script = `git -C "$(git rev-parse --show-toplevel)" archive --output "$1" "$0" && tar -xf "$1" -C "$2"`
	if _, err := cluster.Output(exec.CommandContext(ctx, "sh", "-c", script, releaseCommit, filepath.Join(folder, "source.tar"), folder)); err != nil {
		return folder, fmt.Errorf("the subject release needs commit %s in the repository's history (git fetch --unshallow): %w", releaseCommit, err)
	}
	return folder, nil
}
