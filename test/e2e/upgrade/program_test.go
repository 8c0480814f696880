//go:build e2e

package upgrade_test

import (
	"fmt"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"

	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
	"github.com/trainyard-dev/trainyard/test/cluster"
	"github.com/trainyard-dev/trainyard/test/scenario"
)

// The specs use only fields that the last release has. The folder testdata is at /app.

func newTeam() scenario.Namespace {
	GinkgoHelper()
	ns := scenario.NewNamespace()
	ns.Kubectl("create", "configmap", "programs", "--from-file=test/e2e/upgrade/testdata")
	return ns
}

// specOf returns a job's spec, from YAML fields of its trainer and of its nodes' container.
func specOf(runtime, trainer, container string) string {
	return fmt.Sprintf("runtimeRef: {name: %s}\ntrainer: {%s}\n", runtime, trainer) + scenario.PatchPods(
		"{spec: {volumes: [{name: app, configMap: {name: programs}}], containers: [{name: node, volumeMounts: [{name: app, mountPath: /app}], "+container+"}]}}")
}

// shell returns the spec of a job that needs no framework. trainer is further fields of its trainer.
func shell(trainer string) string {
	return specOf("jax-distributed", "image: "+cluster.BaseImage+", command: [sh, /app/train.sh], "+trainer, "")
}

var (
	torchrun = specOf("torch-distributed", "numNodes: 2, numProcPerNode: 1, command: [torchrun, /app/train.py]", "")
	// The nodes have CRI-O's capabilities, which the last release's sshd can't do with.
	mpirun = specOf("mpi-distributed", "numNodes: 2, command: [mpirun, --bind-to, none, sh, /app/train.sh]", "securityContext: {capabilities: {add: [SYS_CHROOT]}}")
)

// tell leaves a file for the program in a pod.
func tell(pod *corev1.Pod, what string) {
	GinkgoHelper()
	scenario.Namespace(pod.Namespace).Kubectl("exec", pod.Name, "--container=node", "--", "touch", "/tmp/"+what)
}

// awaitTraining waits until a job runs, and its programs have started.
func awaitTraining(job *scenario.Job, matchers ...OmegaMatcher) api.TrainJobStatus {
	GinkgoHelper()
	status := job.Await(api.PhaseRunning, matchers...)
	role, pods := "node", int(status.Nodes)
	if job.Get().Spec.RuntimeRef.Name == "mpi-distributed" {
		role, pods = "launcher", 1
	}
	for index := range pods {
		Eventually(scenario.Log).WithArguments(job.Pod(role, index)).Should(MatchRegexp(`(?m)^start `))
	}
	return status
}

// recovers waits until a job has got over a fault in one restart, and returns the record of that.
func recovers(job *scenario.Job, fault func(*corev1.Pod)) api.Failure {
	GinkgoHelper()
	before := awaitTraining(job)
	fault(job.Pod("node", int(before.Nodes)-1))
	after := awaitTraining(job, scenario.Restarted(int(before.Restarts)+1), HaveField("Nodes", BeNumerically(">=", before.Nodes)))
	Expect(after.Failures).To(And(HaveLen(len(before.Failures)+1), ContainElements(before.Failures)))
	return after.Failures[len(before.Failures)]
}

func crash(pod *corev1.Pod) { tell(pod, "crash") }

func finish(job *scenario.Job) {
	GinkgoHelper()
	before := awaitTraining(job)
	for index := range int(before.Nodes) {
		tell(job.Pod("node", index), "finish")
	}
	job.Await(api.PhaseSucceeded, scenario.Restarted(int(before.Restarts)))
}
