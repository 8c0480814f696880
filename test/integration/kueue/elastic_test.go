package kueue_test

import (
	"fmt"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
	"github.com/trainyard-dev/trainyard/test/scenario"
)

// auto returns the spec of an Auto job whose nodes have one CPU each.
func auto(minNodes, maxNodes int, trainer string) string {
	return fmt.Sprintf("runtimeRef: {name: torch-distributed}\ntrainer: {resourcesPerNode: {requests: {cpu: 1}}, %s}\n"+
		"runPolicy: {elastic: {policy: Auto, minNodes: %d, maxNodes: %d}}", trainer, minNodes, maxNodes)
}

func limitOf(job *scenario.Job) AsyncAssertion {
	return Eventually(job.Condition).WithArguments(api.ConditionScalingLimited)
}

var _ = Describe("An elastic job in a queue", func() {
	It("fills the idle quota, shrinks for a newcomer, and regrows, with its first pods untouched", func() {
		ns.AddCPUQueue(6, scenario.Preempting)
		job := ns.Submit("auto", auto(2, 1000, ""), scenario.InQueue)
		job.Await(api.PhaseRunning, scenario.OnNodes(6))
		first := job.Pod("node", 0)
		Expect(len(job.Workloads())).To(BeNumerically("<=", 1+4+3), "the base, four loans and a few that wait")
		limitOf(job).Should(scenario.Because("Quota"))

		newcomer := ns.Submit("newcomer", torch(3, ""), scenario.InQueue)
		newcomer.Await(api.PhaseRunning)
		job.Await(api.PhaseRunning, scenario.OnNodes(3))
		newcomer.Finish()
		job.Await(api.PhaseRunning, scenario.OnNodes(6), scenario.Restarted(0))
		Expect(job.Pod("node", 0).UID).To(Equal(first.UID))
		Eventually(job.Events).Should(ContainElements(ContainSubstring("has lent it idle quota"), ContainSubstring("needs the quota that it lent")))

		job.Finish()
		job.Await(api.PhaseSucceeded)
		awaitReserved(0)
		Eventually(job.Workloads).Should(HaveExactElements(HaveField("Finalizers", BeEmpty())))
	})

	It("shares the idle quota with another by fulfilment", func() {
		ns.AddCPUQueue(8, scenario.Preempting)
		wide := ns.Submit("wide", auto(1, 9, ""), scenario.InQueue)
		wide.Await(api.PhaseRunning, scenario.OnNodes(8))
		narrow := ns.Submit("narrow", auto(1, 5, ""), scenario.InQueue)
		// Each is then halfway from its minimum to its maximum.
		narrow.Await(api.PhaseRunning, scenario.OnNodes(3))
		wide.Await(api.PhaseRunning, scenario.OnNodes(5))
		Consistently(func() []int32 { return []int32{wide.Status().DesiredNodes, narrow.Status().DesiredNodes} }).Should(Equal([]int32{5, 3}))
	})

	It("keeps its size when its bounds are widened, and still gives back its loans when it is no longer elastic", func() {
		ns.AddCPUQueue(6, scenario.Preempting)
		job := ns.Submit("edited", auto(1, 3, ""), scenario.InQueue)
		job.Await(api.PhaseRunning, scenario.OnNodes(3))
		job.Patch("spec: {runPolicy: {elastic: {maxNodes: 5}}}")
		limitOf(job).Should(And(scenario.Because("NeedsRestart"), scenario.Saying("1 to 3 nodes")))
		job.Patch("spec: {runPolicy: {elastic: null}}")
		job.Await(api.PhaseRunning, scenario.OnNodes(3), scenario.InAttempt(1))

		ns.Submit("newcomer", torch(5, ""), scenario.InQueue).Await(api.PhaseRunning)
		job.Await(api.PhaseRunning, scenario.OnNodes(1), scenario.Restarted(0))
	})

	It("gives up all that it borrowed when its base is evicted", func() {
		ns.AddCPUQueue(4, scenario.Preempting)
		job := ns.Submit("auto", auto(2, 4, ""), scenario.InQueue)
		job.Await(api.PhaseRunning, scenario.OnNodes(4))
		scenario.Patch(job.Workload(), "spec: {active: false}")
		job.Await(api.PhaseSuspended)
		awaitReserved(0)
		Eventually(job.Workloads).Should(HaveLen(1))
	})

	DescribeTable("does without a node that fails every pod", func(runtime string, desired, running int) {
		for _, name := range []string{"a", "b", "c"} {
			ns.AddNode(name, func(node *corev1.Node) { node.Status.Allocatable[corev1.ResourceCPU] = resource.MustParse("1") })
		}
		ns.AddCPUQueue(3, scenario.Preempting)
		job := ns.Submit("auto", fmt.Sprintf("runtimeRef: {name: %s}\ntrainer: {resourcesPerNode: {requests: {cpu: 1}}, %s}\n"+
			"runPolicy: {elastic: {policy: Auto, minNodes: 2, maxNodes: 3, allowRestart: true}}", runtime, scenario.OnOwnNodes), scenario.InQueue)
		job.Await(api.PhaseRunning, scenario.OnNodes(3))
		faulty := job.Pod("node", 2).Spec.NodeName
		Eventually(job.FailPodsOn).WithArguments(faulty).WithPolling(2 * time.Second).Should(And(
			// The pods of an attempt that is stopping are counted too, against the new size.
			HaveField("Attempt.State", api.AttemptLive),
			HaveField("Restarts", BeNumerically(">=", 2)), HaveField("NodesSummary", fmt.Sprintf("%d/%d", running, desired))))
		Eventually(job.LivePods).Should(And(HaveLen(desired), HaveEach(HaveField("Spec.NodeName", Not(Equal(faulty))))))
		awaitReserved(desired)
		Consistently(job.Status).Should(HaveField("NodesSummary", fmt.Sprintf("%d/%d", running, desired)))
		if desired < 3 {
			limitOf(job).Should(scenario.Saying("its pods keep failing on " + faulty))
		}
	},
		Entry("by keeping a replacement off it", "torch-distributed", 3, 2),
		Entry("by a new attempt, and gives back the quota", "jax-distributed", 2, 2),
	)

	It("leaves no Workload behind when it is deleted", func() {
		ns.AddCPUQueue(3, scenario.Preempting)
		job := ns.Submit("auto", auto(1, 8, ""), scenario.InQueue)
		job.Await(api.PhaseRunning, scenario.OnNodes(3))
		Expect(scenario.Client.Delete(scenario.Ctx, job.Object())).To(Succeed())
		Eventually(job.Workloads).Should(BeEmpty())
		awaitReserved(0)
	})

	It("borrows only on its own flavor", func() {
		tainted("a")
		tainted("b")
		ns.AddQueue(scenario.Preempting, scenario.Quota{Flavor: "a", CPUs: 2}, scenario.Quota{Flavor: "b", CPUs: 4})
		job := ns.Submit("auto", auto(1, 4, scenario.OnOwnNodes), scenario.InQueue)
		job.Await(api.PhaseRunning, scenario.OnNodes(2))
		awaitReserved(2)
		Consistently(ns.ReservedCPUs).Should(BeEquivalentTo(2))
	})

	It("stays at its minimum where the queue could not take a loan back, and says so", func() {
		ns.AddCPUQueue(4, "")
		job := ns.Submit("auto", auto(2, 4, ""), scenario.InQueue)
		job.Await(api.PhaseRunning, scenario.OnNodes(2))
		limitOf(job).Should(scenario.Saying("preemption.withinClusterQueue"))
		scenario.Patch(ns.ClusterQueue(), "spec: {"+scenario.Preempting+"}")
		job.Await(api.PhaseRunning, scenario.OnNodes(4))
	})

	It("waits for quota when it is scaled by hand, and gives it back when it is scaled down", func() {
		ns.AddCPUQueue(4, scenario.Preempting)
		other := ns.Submit("other", torch(1, ""), scenario.InQueue)
		other.Await(api.PhaseRunning)
		job := ns.Submit("manual", torch(2, "")+"runPolicy: {elastic: {policy: Manual, minNodes: 1, maxNodes: 4}}", scenario.InQueue)
		job.Await(api.PhaseRunning, scenario.OnNodes(2))
		job.Scale(4)
		job.Await(api.PhaseRunning, scenario.OnNodes(3))
		limitOf(job).Should(scenario.Because("Quota"))
		other.Finish()
		job.Await(api.PhaseRunning, scenario.OnNodes(4))
		job.Scale(1)
		job.Await(api.PhaseRunning, scenario.OnNodes(1), scenario.InAttempt(1))
		awaitReserved(1)
	})
})
