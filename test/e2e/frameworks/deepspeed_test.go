//go:build e2e

package frameworks_test

import (
	"os"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/samber/lo"

	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
	"github.com/trainyard-dev/trainyard/test/scenario"
)

var _ = DescribeTable("A job for Kubeflow's deepspeed-distributed trains with ZeRO on its launcher and a node", Label("deepspeed"),
	func(load func() *api.TrainJob) {
		object := load()
		object.Spec.Trainer.Env = modest
		job := submit(object)
		succeeds(job)
		log := logs(job, "launcher")
		Expect(log).To(And(ContainSubstring("host=zero-launcher-0-0 user=1000"), ContainSubstring("host=zero-node-0-0 user=1000")))
		learnedTogether(log, 2)
	},
	Entry("with only its API group changed", func() *api.TrainJob {
		text := string(lo.Must(os.ReadFile("testdata/deepspeed.yaml")))
		return applyAllButJob(scenario.NewNamespace(), strings.ReplaceAll(text, "trainer.kubeflow.org", api.GroupVersion.Group))
	}),
	Entry("converted", func() *api.TrainJob { return converted("deepspeed.yaml") }),
)

var _ = It("A converted MPI runtime of Kubeflow Trainer keeps its nodes, its key and its host names through a suspension", Label("deepspeed"), func() {
	job := submit(converted("trainer-mpi.yaml"))
	job.Await(api.PhaseRunning)
	job.Suspend()
	job.Patch("spec: {suspend: false}")
	job.Await(api.PhaseRunning, HaveField("Attempt.Number", BeEquivalentTo(2)))
	job.Namespace.Kubectl("exec", job.Pod("launcher", 0).Name, "-c", "node", "--", "touch", "/private/go")
	succeeds(job)
	log := logs(job, "launcher")
	Expect(log).To(ContainSubstring("reached ring-node-0-1"))
	Expect(values(log, "sum")).To(Equal([]float64{3, 3}))
})
