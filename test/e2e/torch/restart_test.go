//go:build e2e

package torch_test

import (
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
	"github.com/trainyard-dev/trainyard/test/scenario"
)

var _ = Describe("A job", func() {
	It("resumes from its checkpoint after a killed worker, a frozen worker and a power cut", Serial, func() {
		j := newJob()
		// A frozen worker ignores SIGTERM, and so takes its pod's whole grace period.
		j.submit("numNodes: 2, terminationGracePeriodSeconds: 3", "stallTimeoutSeconds: 10")
		j.trains(2, time.Time{})

		By("killing a worker, whose peer crashes too")
		killed, node := j.signal(1, "KILL")
		j.trains(2, killed)
		Expect(j.Status().Failures).To(HaveExactElements(
			failure(api.CauseProcess, 1, node, api.ActionRestartAll, exited(137), HaveField("Error", "Killed (SIGKILL)"))))

		By("freezing a worker")
		frozen, node := j.signal(1, "STOP")
		j.trains(2, frozen)
		// Its peer waits for it, so both fall silent in the same step. Only their stacks tell them apart.
		Expect(j.Status().Failures).To(HaveExactElements(Not(BeZero()), failure(api.CauseProcess, 1, node, api.ActionRestartAll, scenario.Because("Stalled"))))

		By("cutting the power of a node, long before it turns NotReady")
		node = j.Pod("node", 1).Spec.NodeName
		Expect(j.Pod("node", 0).Spec.NodeName).NotTo(Equal(node))
		j.finishAfterNextStart()
		DeferCleanup(scenario.Cluster.PowerOn, scenario.Ctx, node)
		Expect(scenario.Cluster.PowerOff(scenario.Ctx, node)).To(Succeed())

		status := j.succeeds(2)
		Expect(status).To(scenario.Restarted(3))
		Expect(status.Failures).To(HaveLen(3))
		Expect(status.Failures[2]).To(failure(api.CauseNode, 1, node, api.ActionRestartAll, scenario.Because("NodeSilent")))
		Expect(status.Roles).To(ConsistOf(HaveField("Budget.Used", BeEquivalentTo(2))), "a lost node doesn't count against the limit")
		Expect(j.Pods()).To(And(HaveLen(2), HaveEach(HaveField("Spec.NodeName", Not(Equal(node))))))
	})
})

// torchrun exits 1 whatever its worker did.
var _ = Describe("A worker's own exit code", func() {
	It("is retried if exitCodes lists it, and ends the job if not", func() {
		j := newJob()
		j.submit("numNodes: 2", "restart: {policy: ExitCode, exitCodes: [137]}")
		j.trains(2, time.Time{})

		killed, first := j.signal(0, "KILL")
		j.trains(2, killed)
		j.keptItsCheckpoints()
		// Each rank prints two steps a second. A start in place that fails within 10 s is first repeated in new pods.
		Eventually(func() int { return len(j.StepsSince(killed)) }).Should(BeNumerically(">", 2*22))

		_, second := j.signal(1, "USR2")
		status := j.Await(api.PhaseFailed, scenario.Restarted(1), scenario.Saying("pod node[1] on Node "+second+" exited with code 140"))
		Expect(status.Failures).To(HaveExactElements(
			failure(api.CauseProcess, 0, first, api.ActionRestartAll, exited(137)),
			failure(api.CauseProcess, 1, second, api.ActionEndJob, exited(140))))
		Expect(j.LivePods()).To(BeEmpty())
	})

	It("ends the job at once if fatalExitCodes lists it, and its log is kept", func() {
		j := newJob()
		j.setFlags("--steps=0")
		j.submit("numNodes: 1", "restart: {fatalExitCodes: [2]}")

		status := j.Await(api.PhaseFailed, scenario.Restarted(0), scenario.Saying("exited with code 2, and that code is never retried"))
		pods := j.Pods()
		Expect(pods).To(HaveLen(1))
		Expect(status.Failures).To(HaveExactElements(failure(api.CauseProcess, 0, pods[0].Spec.NodeName, api.ActionEndJob, exited(2))))
		Expect(scenario.Log(pods[0])).To(ContainSubstring("--steps: must be at least 1"))
	})
})
