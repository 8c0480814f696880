package recovery_test

import (
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
	"github.com/trainyard-dev/trainyard/test/scenario"
)

func deletePod(pod *corev1.Pod) {
	GinkgoHelper()
	Expect(scenario.Client.Delete(scenario.Ctx, pod)).To(Succeed())
}

var _ = Describe("A pod is replaced alone, while the others restart in place,", func() {
	DescribeTable("when it", func(cause api.Cause, lose func(*corev1.Pod)) {
		job, pods := train("lost", torch(3, ""))
		lose(pods[0])
		agents.AwaitTraining(job, scenario.InAttempt(1), scenario.OnNodes(3), failedOnce(podReplaced, causedBy(cause, 0)))
		expectKept(job, 2, pods[1:]...)
		expectKept(job, 1, job.Pod("node", 0))
		Eventually(job.Pods).Should(And(HaveLen(3), HaveEach(HaveField("UID", Not(Equal(pods[0].UID))))))
	},
		Entry("is deleted", api.CauseDisruption, deletePod),
		Entry("is deleted by force", api.CauseDisruption, func(pod *corev1.Pod) {
			Expect(scenario.Client.Delete(scenario.Ctx, pod, client.GracePeriodSeconds(0))).To(Succeed())
		}),
		Entry("is evicted", api.CauseDisruption, scenario.Evict),
		Entry("runs out of memory", api.CauseProcess, func(pod *corev1.Pod) { Expect(agents.In(pod).RunOutOfMemory()).To(BeTrue()) }),
	)

	It("and no program starts while the old pod is still saving", func() {
		job, pods := train("saving", torch(2, ""))
		scenario.HoldStop(pods[1])
		scenario.Evict(pods[1])
		Eventually(agents.In(pods[0]).Program).Should(HaveField("StoppedFor", BeEquivalentTo(1)))
		Consistently(agents.In(pods[0]).Starts).Should(HaveLen(1))
		scenario.Exit(pods[1], 0, "")
		scenario.LetStop(pods[1])
		agents.AwaitTraining(job, scenario.InAttempt(1), scenario.OnNodes(2), failedOnce(podReplaced, causedBy(api.CauseDisruption, 1)))
		expectKept(job, 2, pods[0])
	})

	It("again and again, with no growing delay", func() {
		job, pods := train("drained", torch(2, ""))
		// The Job controller's own back-off would by the fourth time be longer than a spec waits.
		for restarts := 1; restarts <= 4; restarts++ {
			scenario.Evict(job.Pod("node", 1))
			agents.AwaitTraining(job, scenario.Restarted(restarts), scenario.InAttempt(1), scenario.OnNodes(2))
		}
		expectKept(job, 5, pods[0])
	})
})
