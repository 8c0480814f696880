//go:build e2e

package frameworks_test

import (
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"k8s.io/cli-runtime/pkg/genericiooptions"

	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
	"github.com/trainyard-dev/trainyard/pkg/cli"
	"github.com/trainyard-dev/trainyard/pkg/plugins"
	"github.com/trainyard-dev/trainyard/test/scenario"
)

// converted applies what `trainyard convert` makes of a file in testdata, all but its TrainJob, which it returns.
// The file may mount the scripts of these examples.
func converted(file string, examples ...string) *api.TrainJob {
	GinkgoHelper()
	ns := scenario.NewNamespace()
	for _, folder := range examples {
		example(ns, folder)
	}
	streams, _, out, remarks := genericiooptions.NewTestIOStreams()
	Expect(cli.Run(scenario.Ctx, []string{"trainyard", "convert", "-f", "testdata/" + file}, streams, plugins.Default(plugins.Options{}))).To(BeZero(), remarks.String())
	job := applyAllButJob(ns, out.String())
	for i := range job.Spec.Roles {
		job.Spec.Roles[i].Env = modest
	}
	return job
}

var _ = Describe("A converted job of the Training Operator", func() {
	It("gives a PyTorchJob's unlike pods their ranks, and lets its workers outlast the master", Label("torch"), func() {
		job := submitAheadOfDNS(converted("pytorchjob.yaml"), 3, 2*time.Second)
		job.Await(api.PhaseTerminating, scenario.Because("PodsFinishing"), scenario.Saying("Waiting for 2 pods"))
		Expect(logs(job, "master")).To(ContainSubstring("master rank=0 sum=6"))

		By("letting one worker fail, and then the other write its shard")
		job.Namespace.Kubectl("exec", job.Pod("worker", 0).Name, "--", "sh", "-c", "echo 1 >/tmp/code")
		job.Await(api.PhaseTerminating, scenario.Saying("Waiting for 1 pod"))
		job.Namespace.Kubectl("exec", job.Pod("worker", 1).Name, "--", "sh", "-c", "echo 0 >/tmp/code")
		succeeds(job)
		Expect(logs(job, "worker")).To(And(ContainSubstring("worker rank=1 sum=6"), ContainSubstring("worker rank=2 sum=6"), ContainSubstring("shard 2 written")))
	})

	It("hosts a PyTorchJob's own c10d rendezvous on its master, and recovers from a crash", Label("torch", "long"), func() {
		job := submitAheadOfDNS(converted("pytorchjob-c10d.yaml"), 2, 2*time.Second)
		Expect(job.Await(api.PhaseSucceeded).Restarts).To(BeNumerically(">", 0))
		Expect(values(logs(job, "master", "worker"), "sum")).To(Equal([]float64{3, 3}))
	})

	DescribeTable("trains together", Label("long"), func(file, folder string, processes int, roles ...string) {
		job := submit(converted(file, folder))
		succeeds(job)
		learnedTogether(logs(job, roles...), processes)
	},
		Entry("as a TFJob of mirrored workers", Label("tensorflow"), "tfjob-mirrored.yaml", "tensorflow/mirrored", 2, "worker"),
		Entry("as a TFJob whose servers never exit", Label("tensorflow"), "tfjob-servers.yaml", "tensorflow/parameter-server", 1, "chief"),
		Entry("as a JAXJob", Label("jax"), "jaxjob.yaml", "jax", 2, "worker"),
		Entry("as an XGBoostJob", Label("xgboost"), "xgboostjob.yaml", "xgboost", 3, "master", "worker"),
		Entry("as a PaddleJob", Label("paddle"), "paddlejob.yaml", "paddle/collective", 2, "worker"),
	)

	It("finds an elastic PyTorchJob's pods by the names and labels that its script knows", Label("torch", "long"), func() {
		job := submit(converted("pytorchjob-elastic.yaml"))
		succeeds(job)
		Expect(values(logs(job, "worker"), "sum")).To(Equal([]float64{3, 3}))
	})
})
