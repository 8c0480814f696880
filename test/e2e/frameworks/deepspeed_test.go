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
