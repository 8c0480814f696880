// Package resize_test resizes jobs by hand, with JobSet's ElasticJobSet gate on. The suite of jobs has it off.
package resize_test

import (
	"testing"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
	"github.com/trainyard-dev/trainyard/test/cluster"
	"github.com/trainyard-dev/trainyard/test/scenario"
)

func TestResize(t *testing.T) {
	RegisterFailHandler(Fail)
	RunSpecs(t, "Resize")
}

var _ = scenario.Suite(cluster.Options{ElasticJobSet: true}, nil)

const (
	threeNodes = "runtimeRef: {name: torch-distributed}\ntrainer: {numNodes: 3}\n"
	manual     = "runPolicy: {elastic: {policy: Manual, minNodes: 2, maxNodes: 4}, restart: {limit: 20}}\n"
)

var _ = Describe("A job that is sized by hand", func() {
	var ns scenario.Namespace
	BeforeEach(func() { ns = scenario.NewNamespace() })

	It("grows and shrinks in place, and the pods that it removes are no faults however they exit", func() {
		job := ns.Submit("manual", threeNodes+manual)
		job.Await(api.PhaseRunning, scenario.OnNodes(3))
		kept := []*corev1.Pod{job.Pod("node", 0), job.Pod("node", 1)}
		job.Scale(4)
		job.Await(api.PhaseRunning, scenario.OnNodes(4))

		leaving := job.Pod("node", 3)
		scenario.HoldStop(leaving)
		job.Scale(2)
		job.Await(api.PhaseScaling, scenario.OnNodes(2))
		Eventually(job.LivePods).Should(ContainElement(And(HaveField("UID", leaving.UID), HaveField("DeletionTimestamp", Not(BeNil())))))
		scenario.Exit(leaving, 1, "SignalException: Process 1 got signal: 15")
		scenario.LetStop(leaving)
		job.Await(api.PhaseRunning, scenario.OnNodes(2))

		job.Scale(4)
		job.Await(api.PhaseRunning, scenario.OnNodes(4), scenario.InAttempt(1), scenario.Restarted(0), HaveField("Failures", BeEmpty()))
		Expect(job.LivePods()).To(ContainElements(HaveField("UID", kept[0].UID), HaveField("UID", kept[1].UID)))
		Eventually(job.Events).Should(ContainElement("Resized: Resizing from 4 to 2 nodes: the spec asks for it"))
	})

	It("succeeds although an added pod is still Pending", func() {
		node := ns.AddNode("only", nil)
		job := ns.Submit("latecomer", "runtimeRef: {name: torch-distributed}\n"+
			"trainer: {numNodes: 2, resourcesPerNode: {limits: {nvidia.com/gpu: 4}}, "+scenario.OnOwnNodes+"}\n"+manual)
		job.Await(api.PhaseRunning)
		job.Scale(3)
		job.Await(api.PhaseScaling, scenario.Because("Unschedulable"))
		// Or the first pod to finish would make room.
		scenario.Patch(node, "spec: {unschedulable: true}")
		job.Finish()
		job.Await(api.PhaseSucceeded, scenario.Restarted(0))
		Expect(job.LivePods()).To(BeEmpty())
	})

	It("is held at its minimum when it is scaled below that, and says so", func() {
		job := ns.Submit("held", threeNodes+"runPolicy: {elastic: {policy: Manual, minNodes: 3, maxNodes: 4}}")
		job.Await(api.PhaseRunning)
		job.Scale(2)
		job.Await(api.PhaseRunning, scenario.OnNodes(3))
		Expect(job.Condition(api.ConditionScalingLimited)).To(And(HaveField("Status", metav1.ConditionTrue), scenario.Saying("held at 3")))
		job.Scale(4)
		job.Await(api.PhaseRunning, scenario.OnNodes(4))
		Expect(job.Condition(api.ConditionScalingLimited).Status).To(Equal(metav1.ConditionFalse))
	})

	It("survives lost workers in place, with no growing delay, and restarts once when it loses the rendezvous host", func() {
		job := ns.Submit("losses", threeNodes+manual)
		job.Await(api.PhaseRunning, scenario.OnNodes(3))
		host := job.Pod("node", 0)
		// The Job controller's own back-off would by the fifth time be longer than Await waits.
		for restarts := 1; restarts <= 6; restarts++ {
			if worker := job.Pod("node", 2); restarts%2 == 0 {
				scenario.Evict(worker)
			} else {
				scenario.Exit(worker, 137, "")
			}
			job.Await(api.PhaseRunning, scenario.Restarted(restarts), scenario.OnNodes(3), scenario.InAttempt(1))
		}
		Expect(job.Pod("node", 0).UID).To(Equal(host.UID))

		scenario.Exit(host, 137, "")
		status := job.Await(api.PhaseRunning, scenario.OnNodes(3), scenario.InAttempt(2), scenario.Restarted(7))
		Expect(status.Failures[4]).To(And(HaveField("Index", BeZero()), HaveField("Action", api.ActionRestartAll)))
	})

	It("is resized by a new attempt if its framework can't regroup", func() {
		job := ns.Submit("rigid", "runtimeRef: {name: jax-distributed}\ntrainer: {numNodes: 2}\n"+manual)
		job.Await(api.PhaseRunning)
		job.Scale(3)
		job.Await(api.PhaseRunning, scenario.OnNodes(3), scenario.InAttempt(2), scenario.Restarted(0))
	})
})
