//go:build e2e

package torch_test

import (
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
	"github.com/trainyard-dev/trainyard/test/cluster"
	"github.com/trainyard-dev/trainyard/test/scenario"
)

var _ = Describe("A job in a queue", func() {
	It("is preempted, and later resumes from its checkpoint", func() {
		const fillsQueue = "numNodes: 2, resourcesPerNode: {requests: {cpu: 500m}}"
		Expect(scenario.Cluster.StartKueue(scenario.Ctx, cluster.KueueOptions{})).To(Succeed())
		j := newJob()
		j.Namespace.AddCPUQueue(1, scenario.Preempting)
		j.submit(fillsQueue, "", scenario.InQueue)
		j.trains(2, time.Time{})

		By("submitting a job of a higher priority")
		urgent := j.Namespace.Submit("urgent", "runtimeRef: {name: torch-distributed}\ntrainer: {"+fillsQueue+"}",
			scenario.InQueue, scenario.Urgent)
		urgent.Await(api.PhaseRunning)
		j.Await(api.PhaseQueued)
		Expect(j.LivePods()).To(BeEmpty())
		Expect(j.JobSet()).To(BeNil())

		By("deleting that job")
		j.finishAfterNextStart()
		Expect(scenario.Client.Delete(scenario.Ctx, urgent.Object())).To(Succeed())
		Expect(j.succeeds(2)).To(And(scenario.Restarted(0), HaveField("Failures", BeEmpty())))
	})
})
