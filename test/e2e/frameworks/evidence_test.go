//go:build e2e

package frameworks_test

import (
	"regexp"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"

	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
	"github.com/trainyard-dev/trainyard/test/scenario"
)

// withBug returns an example's job with no restarts. In its first start, its second pod runs a statement ahead of the script's line that starts with these words.
func withBug(folder, line, statement string) *api.TrainJob {
	GinkgoHelper()
	ns := scenario.NewNamespace()
	object := example(ns, folder)
	object.Spec.RunPolicy = &api.RunPolicy{Restart: &api.Restart{Limit: new(int32(0))}}
	var all corev1.ConfigMapList
	Expect(scenario.Client.List(scenario.Ctx, &all, ns.In())).To(Succeed())
	bug := `if __import__("os").environ["TRAININGJOB_REPLICA_INDEX"] == "1" and __import__("os").environ["TRAININGJOB_REPLICA_RESTARTCOUNT"] == "0": ` + statement
	for _, scripts := range all.Items {
		if script, found := scripts.Data["train.py"]; found {
			scripts.Data["train.py"] = regexp.MustCompile(`(?m)^( +)`+regexp.QuoteMeta(line)).ReplaceAllString(script, "${1}"+bug+"\n$0")
			Expect(scripts.Data["train.py"]).To(ContainSubstring(bug))
			Expect(scenario.Client.Update(scenario.Ctx, &scripts)).To(Succeed())
		}
	}
	return object
}

var _ = DescribeTable("An exception in the middle of training is the job's error", func(folder, line string, rank OmegaMatcher, command ...string) {
	object := withBug(folder, line, `{}["input_idz"]`)
	if folder == "jax" {
		// A JAX process that has raised waits five minutes for its peers before it exits.
		object.Spec.RunPolicy.StallTimeoutSeconds = new(int64(30))
	}
	if len(command) > 0 {
		object.Spec.Trainer.Command = command
	}
	Expect(submit(object).Await(api.PhaseFailed).Failures).To(HaveExactElements(And(HaveField("Index", BeEquivalentTo(1)), HaveField("Rank", rank),
		HaveField("Error", "KeyError: 'input_idz'"), HaveField("ExitCode", HaveValue(BeEquivalentTo(1))), scenario.Saying("/scripts/train.py"))))
},
	Entry("TensorFlow", Label("tensorflow", "long"), "tensorflow/mirrored", `print(f"step=`, BeNil()),
	Entry("PaddlePaddle", Label("paddle", "long"), "paddle/collective", `print(f"step=`, HaveValue(BeEquivalentTo(1))),
	Entry("JAX", Label("jax"), "jax", `print(f"step=`, HaveValue(BeEquivalentTo(1))),
	Entry("XGBoost", Label("xgboost"), "xgboost", "model = xgboost.train", HaveValue(BeEquivalentTo(1))),
	// Without -m mpi4py, a rank that has raised waits for the others for ever.
	Entry("Open MPI", Label("mpi"), "mpi", "world.Allreduce", HaveValue(BeEquivalentTo(1)), "mpirun", "python3", "-m", "mpi4py", "/scripts/train.py"),
)

// The peer exits 0, so that no failure of its own can hide how the other's is read.
var _ = DescribeTable("A process that has only lost its peer is known for that", func(folder, line string) {
	job := submit(withBug(folder, line, `__import__("os")._exit(0)`))
	Expect(job.Await(api.PhaseFailed).Failures).To(HaveExactElements(And(HaveField("Index", BeZero()), scenario.Because("PeerLost"))))
},
	Entry("TensorFlow", Label("tensorflow", "long"), "tensorflow/mirrored", `print(f"step=`),
	Entry("PaddlePaddle, which aborts in a backward pass", Label("paddle", "long"), "paddle/collective", `print(f"step=`),
	Entry("PaddlePaddle, which raises elsewhere", Label("paddle", "long"), "paddle/collective", "done = restore"),
	Entry("JAX", Label("jax"), "jax", `print(f"step=`),
	Entry("XGBoost", Label("xgboost"), "xgboost", "model = xgboost.train"),
)

var _ = It("A PaddlePaddle worker's last words are its error, though its launcher copies them late", Label("paddle"), func() {
	job := submit(withBug("paddle/collective", `print(f"step=`, `print("no such shard", flush=True); __import__("os")._exit(3)`))
	Expect(job.Await(api.PhaseFailed).Failures).To(HaveExactElements(
		And(HaveField("Rank", HaveValue(BeEquivalentTo(1))), HaveField("Error", "no such shard"))))
})
