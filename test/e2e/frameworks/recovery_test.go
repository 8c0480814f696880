//go:build e2e

package frameworks_test

import (
	"regexp"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
	"github.com/trainyard-dev/trainyard/test/scenario"
)

func uidsOf(job *scenario.Job) []types.UID {
	return lo.Map(job.LivePods(), func(pod *corev1.Pod, _ int) types.UID { return pod.UID })
}

// The second pod of a role waits in the middle of the first start, until the spec has it raise or deletes it.
var _ = DescribeTableSubtree("A job", Label("recovery"), func(folder, role, line string, command ...string) {
	start := func() (*scenario.Job, *corev1.Pod) {
		GinkgoHelper()
		object := withBug(folder, line, `__import__("os").mkfifo("/tmp/fault"); {}[open("/tmp/fault").read()]`)
		object.Spec.RunPolicy.Restart.Limit = new(int32(1))
		if folder == "jax" {
			// A JAX process ignores SIGTERM, and one that has raised waits five minutes for its peers before it exits.
			object.Spec.RunPolicy.StallTimeoutSeconds, object.Spec.Trainer.TerminationGracePeriodSeconds = new(int64(30)), new(int64(2))
		}
		if len(command) > 0 {
			object.Spec.Trainer.Command = command
		}
		job := submit(object)
		pod := job.Pod(role, 1)
		Eventually(scenario.Cluster.Kubectl).WithArguments(scenario.Ctx, "exec", "-n", pod.Namespace, pod.Name, "--", "ls", "/tmp/fault").Should(ContainSubstring("fault"))
		job.Await(api.PhaseRunning)
		return job, pod
	}
	endsInItsFirstAttempt := func(job *scenario.Job, failure OmegaMatcher) {
		GinkgoHelper()
		job.Await(api.PhaseSucceeded, scenario.Restarted(1), scenario.InAttempt(1), HaveField("Failures", HaveExactElements(failure)))
	}

	It("starts again in its pods after an exception", func() {
		job, pod := start()
		before := uidsOf(job)
		job.Namespace.Kubectl("exec", pod.Name, "--", "sh", "-c", "printf input_idz >/tmp/fault")
		endsInItsFirstAttempt(job, And(HaveField("Error", "KeyError: 'input_idz'"), HaveField("InPlace", true)))
		Expect(job.Pods()).To(HaveEach(HaveField("UID", BeElementOf(before))))
	})

	It("replaces only a pod that is deleted", func() {
		job, pod := start()
		before := uidsOf(job)
		job.Namespace.Kubectl("delete", "pod", pod.Name, "--wait=false")
		endsInItsFirstAttempt(job, And(HaveField("Cause", api.CauseDisruption), HaveField("PodReplaced", true)))
		Expect(len(lo.Filter(job.Pods(), func(pod *corev1.Pod, _ int) bool { return !lo.Contains(before, pod.UID) }))).To(BeNumerically("<=", 1))
	})
},
	Entry("of TensorFlow", Label("tensorflow", "long"), "tensorflow/mirrored", "worker", `print(f"step=`),
	Entry("of PaddlePaddle", Label("paddle", "long"), "paddle/collective", "node", `print(f"step=`),
	Entry("of JAX", Label("jax"), "jax", "node", `print(f"step=`),
	Entry("of XGBoost", Label("xgboost"), "xgboost", "node", "model = xgboost.train"),
	Entry("of Open MPI", Label("mpi"), "mpi", "node", "world.Allreduce", "mpirun", "python3", "-m", "mpi4py", "/scripts/train.py"),
)

// Their programs are held back in the first start, so that they can't end before the spec has struck.
var _ = DescribeTable("A job with servers", Label("recovery", "long"), func(folder, server string) {
	object := example(scenario.NewNamespace(), folder)
	if strings.HasPrefix(folder, "tensorflow") {
		object.Spec.Roles, object.Spec.Workspace = nil, nil
	}
	object.Spec.Trainer.Command = append([]string{"sh", "-c", `[ "$TRAININGJOB_REPLICA_RESTARTCOUNT" -ge 2 ] || exec sleep 1000; exec "$@"`, "sh"}, object.Spec.Trainer.Command...)
	job := submit(object)
	job.Await(api.PhaseRunning)
	Eventually(job.Condition).WithArguments(api.ConditionAgentsConnected).Should(scenario.Because("Connected"))

	By("restarting in place")
	job.Patch("metadata: {annotations: {" + api.RestartAnnotation + ": once}}")
	job.Await(api.PhaseRunning, scenario.Restarted(1))
	By("losing a server")
	job.Namespace.Kubectl("delete", "pod", job.Pod(server, 0).Name, "--wait=false")
	job.Await(api.PhaseSucceeded, scenario.Restarted(2), scenario.InAttempt(1), HaveField("Failures", HaveExactElements(HaveField("PodReplaced", true))))
},
	Entry("of TensorFlow", Label("tensorflow"), "tensorflow/parameter-server", "ps"),
	Entry("of PaddlePaddle", Label("paddle"), "paddle/parameter-server", "pserver"),
	Entry("of elastic PaddlePaddle", Label("paddle"), "paddle/elastic", "etcd"),
)

var _ = It("An Open MPI job is resized in place", Label("recovery", "mpi"), func() {
	object := example(scenario.NewNamespace(), "mpi")
	object.Spec.RunPolicy = &api.RunPolicy{Elastic: &api.Elastic{Policy: new(api.ElasticManual), MinNodes: new(int32(2)), MaxNodes: new(int32(3))}}
	object.Spec.Trainer.Command = []string{"mpirun", "--bind-to", "none", "sh", "-c", `[ $OMPI_COMM_WORLD_RANK != 0 ] || echo "size=$OMPI_COMM_WORLD_SIZE"; exec sleep 1000`}
	job := submit(object)
	launcher := job.Pod("launcher", 0)
	var sizes []string
	for _, size := range []string{"2", "3", "2"} {
		job.Namespace.Kubectl("scale", "trainjob", job.Name, "--replicas", size)
		sizes = append(sizes, "size="+size)
		Eventually(func() ([]string, error) {
			log, err := scenario.Log(launcher)
			return regexp.MustCompile(`size=\d`).FindAllString(log, -1), err
		}).Should(Equal(sizes))
	}
	job.Await(api.PhaseRunning, scenario.OnNodes(2), scenario.Restarted(0), scenario.InAttempt(1))
})

// Open MPI 5's mpirun exits 0 then.
var _ = It("An Open MPI job that loses a node's daemon has not succeeded", Label("recovery", "mpi"), func() {
	object := example(scenario.NewNamespace(), "mpi")
	object.Spec.Trainer.Command = []string{"mpirun", "--bind-to", "none", "sh", "-c",
		`[ "$TRAININGJOB_REPLICA_RESTARTCOUNT" != 0 ] || { echo $PPID >/tmp/daemon; exec sleep 1000; }`}
	job := submit(object)
	pod := job.Pod("node", 1)
	job.Await(api.PhaseRunning)
	Eventually(scenario.Cluster.Kubectl).WithArguments(scenario.Ctx, "exec", "-n", pod.Namespace, pod.Name, "--", "cat", "/tmp/daemon").Should(MatchRegexp(`^\d+`))
	job.Namespace.Kubectl("exec", pod.Name, "--", "sh", "-c", "kill -KILL $(cat /tmp/daemon)")
	job.Await(api.PhaseSucceeded)
	Expect(job.Status()).To(And(scenario.Restarted(1), HaveField("Failures", HaveExactElements(HaveField("InPlace", true)))))
})
