package auto_test

import (
	"fmt"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
	"github.com/trainyard-dev/trainyard/test/scenario"
)

var _ = Describe("An Auto job in no queue", func() {
	It("grows into idle GPUs, makes room for another pod, and grows back, with its first pod untouched", func() {
		addNode("a", gpu, 4)
		job := ns.Submit("auto", auto("torch", limits(gpu, 1), "maxNodes: 8"))
		first := job.Pod("node", 0)
		settlesAt(job, 4)

		web := addPod("web", limits(gpu, 2))
		Eventually(web).Should(beRunning())
		settlesAt(job, 2)

		Expect(scenario.Client.Delete(scenario.Ctx, web())).To(Succeed())
		settlesAt(job, 4)
		Expect(job.Pod("node", 0).UID).To(Equal(first.UID))
		Expect(job.Status()).To(And(scenario.Restarted(0), HaveField("Failures", BeEmpty())))
		Eventually(job.Events).Should(ContainElements(
			"Resized: Resizing from 1 to 4 nodes: the cluster has room for it",
			"Resized: Resizing from 4 to 2 nodes: pod web can't be scheduled, and needs the room",
			"Resized: Resizing from 2 to 4 nodes: the cluster has room for it",
		))
		job.Finish()
		job.Await(api.PhaseSucceeded)
	})

	It("gives up growth that the scheduler can't place", func() {
		addNode("a", gpu, 4)
		addNode("b", gpu, 4)
		// Two pods can't share a host's port, which the planner doesn't look at.
		ns.Apply(`{apiVersion: trainyard.dev/v1alpha1, kind: TrainingRuntime, metadata: {name: custom}, spec: {mlPolicy: {torch: {}},
  template: {spec: {replicatedJobs: [{name: node, template: {metadata: {labels: {trainyard.dev/trainjob-ancestor-step: trainer}},
    spec: {template: {spec: {containers: [{name: node, image: train, ports: [{containerPort: 80, hostPort: 80}]}]}}}}}]}}}}`)
		job := ns.Submit("auto", "runtimeRef: {kind: TrainingRuntime, name: custom}\ntrainer: {"+scenario.OnOwnNodes+"}\n"+
			"runPolicy: {elastic: {policy: Auto, maxNodes: 4}}")
		job.Await(api.PhaseScaling, HaveField("NodesSummary", "2/4"))
		settlesAt(job, 2)
		Eventually(job.Events).Should(ContainElement("Resized: Resizing from 4 to 2 nodes: 2 of its pods got no node in 30s"))
	})

	It("lets a second job start, and then shares evenly with it", func() {
		addNode("a", gpu, 3)
		addNode("b", gpu, 3)
		first := ns.Submit("first", auto("torch", limits(gpu, 1), "maxNodes: 6"))
		settlesAt(first, 6)
		second := ns.Submit("second", auto("torch", limits(gpu, 1), "maxNodes: 6"))
		settlesAt(second, 3)
		settlesAt(first, 3)
		Eventually(first.Events).Should(ContainElement(HaveSuffix("from 5 to 3 nodes: job second has less than its fair share")))
	})

	It("asks only for pods that fit a node, and doesn't shrink for one that could never fit", func() {
		addNode("a", gpu, 3)
		addNode("b", gpu, 3)
		scenario.Patch(addNode("cordoned", gpu, 8), "spec: {unschedulable: true}")
		ns.AddNode("tainted", func(node *corev1.Node) {
			delete(node.Status.Allocatable, corev1.ResourceCPU)
			node.Spec.Taints = append(node.Spec.Taints, corev1.Taint{Key: "reserved", Effect: corev1.TaintEffectNoSchedule})
		})
		// Admission gives the pods a request that the job doesn't mention.
		ns.Apply("{apiVersion: v1, kind: LimitRange, metadata: {name: gpus}, spec: {limits: [{type: Container, default: {" + gpu + ": 2}}]}}")
		addPod("huge", limits(gpu, 4))
		job := ns.Submit("auto", auto("torch", "{}", "maxNodes: 8"))
		neverAbove(2)
		settlesAt(job, 2)
		Consistently(job.Status).Should(scenario.OnNodes(2))
	})

	It("keeps the cluster's load under --max-load", func() {
		addNode("a", corev1.ResourceCPU, 8)
		job := ns.Submit("auto", auto("torch", limits(corev1.ResourceCPU, 1), "minNodes: 2, maxNodes: 8, step: 2"))
		settlesAt(job, 6)
		addPod("web", limits(corev1.ResourceCPU, 1))
		settlesAt(job, 4)
		Eventually(job.Events).Should(ContainElement(HaveSuffix("from 6 to 4 nodes: pods request more than 75% of the cluster's cpu")))
	})

	DescribeTable("does without a node that fails every pod", func(runtime, bounds string) {
		for _, name := range []string{"a", "b", "c"} {
			addNode(name, gpu, 1)
		}
		job := ns.Submit("auto", auto(runtime, limits(gpu, 1), bounds))
		job.Await(api.PhaseRunning, scenario.OnNodes(3))
		faulty := job.Pod("node", 1).Spec.NodeName
		Eventually(job.FailPodsOn).WithArguments(faulty).WithPolling(2 * time.Second).Should(And(scenario.OnNodes(2), HaveField("Phase", api.PhaseRunning)))
		Consistently(job.Status).Should(scenario.OnNodes(2))
		Expect(job.LivePods()).To(HaveEach(HaveField("Spec.NodeName", Not(Equal(faulty)))))
	},
		Entry("by replacing and removing pods", "torch", "minNodes: 2, maxNodes: 3"),
		Entry("by new attempts", "jax", "minNodes: 2, maxNodes: 3, allowRestart: true"),
	)

	It("follows new bounds", func() {
		addNode("a", gpu, 8)
		job := ns.Submit("auto", auto("torch", limits(gpu, 1), "maxNodes: 4"))
		settlesAt(job, 4)
		job.Patch("spec: {runPolicy: {elastic: {maxNodes: 2}}}")
		settlesAt(job, 2)
	})

	It("is resized by new attempts if it can't regroup and allows that", func() {
		addNode("a", gpu, 4)
		job := ns.Submit("auto", auto("jax", limits(gpu, 1), "maxNodes: 4, allowRestart: true"))
		job.Await(api.PhaseRunning, scenario.OnNodes(4), scenario.InAttempt(2))
		Eventually(addPod("web", limits(gpu, 1))).Should(beRunning())
		job.Await(api.PhaseRunning, scenario.OnNodes(3), scenario.Restarted(0), scenario.InAttempt(3))
	})
})

// neverAbove fails the spec if a job is ever given more nodes than that.
func neverAbove(nodes int32) {
	GinkgoHelper()
	ns.Watch(&api.TrainJobList{}, func(object client.Object, _ bool) error {
		if size := object.(*api.TrainJob).Status.DesiredNodes; size > nodes {
			return fmt.Errorf("%s was given %d nodes, and only %d fit", object.GetName(), size, nodes)
		}
		return nil
	})
}
