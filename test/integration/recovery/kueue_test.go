package recovery_test

import (
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
	"github.com/trainyard-dev/trainyard/test/scenario"
)

// expectSameAdmission checks that the job has had this Workload, and its quota, all along.
func expectSameAdmission(job *scenario.Job, before *kueue.Workload) {
	GinkgoHelper()
	Expect(job.Workloads()).To(HaveExactElements(And(
		HaveField("UID", before.UID), scenario.Is(kueue.WorkloadAdmitted),
		HaveField("Status.Conditions", Not(ContainElement(HaveField("Type", kueue.WorkloadEvicted)))),
	)))
}

var _ = It("A queued job keeps its quota while a pod is replaced, and the next in line stays out", func() {
	const oneCPU = "resourcesPerNode: {requests: {cpu: 1}}"
	ns.AddCPUQueue(2, "")
	job, pods := train("first", torch(2, oneCPU), scenario.InQueue)
	workload := job.Workload(scenario.Is(kueue.WorkloadPodsReady))
	// It would fit in the lost pod's share.
	next := ns.Submit("next", torch(1, oneCPU), scenario.InQueue)
	next.Await(api.PhaseQueued, scenario.Saying("insufficient unused quota"))

	scenario.Evict(pods[1])
	agents.AwaitTraining(job, scenario.InAttempt(1), scenario.OnNodes(2), failedOnce(podReplaced))
	expectKept(job, 2, pods[0])
	expectSameAdmission(job, workload)
	job.Workload(scenario.Is(kueue.WorkloadPodsReady))
	Expect(next.Workload()).NotTo(scenario.Is(kueue.WorkloadQuotaReserved))

	job.Finish()
	agents.AwaitTraining(next)
})

const rackLabel = "example.com/rack"

// addRack adds nodes, each of which has room for one pod of trainInOneRack.
func addRack(rack string, nodes ...string) (names []string) {
	GinkgoHelper()
	for _, name := range nodes {
		names = append(names, ns.AddNode(rack+name, func(node *corev1.Node) {
			node.Labels[rackLabel], node.Labels["example.com/site"] = rack, string(ns)
		}).Name)
	}
	return names
}

func trainInOneRack() (*scenario.Job, []*corev1.Pod, *kueue.Workload) {
	GinkgoHelper()
	ns.Apply("{apiVersion: kueue.x-k8s.io/v1beta2, kind: Topology, metadata: {name: NAMESPACE}, " +
		"spec: {levels: [{nodeLabel: " + rackLabel + "}, {nodeLabel: kubernetes.io/hostname}]}}\n---\n" +
		scenario.Flavor("racks", "topologyName: NAMESPACE, nodeLabels: {example.com/site: NAMESPACE}"))
	ns.AddQueue("", scenario.Quota{Flavor: "racks", CPUs: 40})
	job, pods := train("close", torch(2, "resourcesPerNode: {requests: {cpu: 20}}, "+scenario.OnOwnNodes)+
		scenario.PatchPods("{metadata: {annotations: {kueue.x-k8s.io/podset-required-topology: "+rackLabel+"}}}"), scenario.InQueue)
	return job, pods, job.Workload(scenario.Is(kueue.WorkloadAdmitted))
}

// awaitStrandedReplacement waits for a pod that Kueue has sent to the node of the pod that it replaces, where it can't go.
func awaitStrandedReplacement(job *scenario.Job, lost *corev1.Pod) {
	GinkgoHelper()
	job.AwaitPod("node", 1, func(pod *corev1.Pod) bool {
		isRefused := len(pod.Status.Conditions) > 0 && pod.Status.Conditions[0].Reason == corev1.PodReasonUnschedulable
		return pod.UID != lost.UID && pod.Spec.NodeSelector[corev1.LabelHostname] == lost.Spec.NodeName && isRefused
	})
}

var _ = Describe("Under topology-aware scheduling", func() {
	It("a deleted pod's replacement gets the same node", func() {
		addRack("a", "1", "2")
		job, pods, workload := trainInOneRack()
		addRack("b", "1", "2")
		deletePod(pods[1])
		agents.AwaitTraining(job, scenario.InAttempt(1), scenario.OnNodes(2), failedOnce(podReplaced, causedBy(api.CauseDisruption, 1)))
		Expect(job.Pod("node", 1).Spec.NodeSelector).To(HaveKeyWithValue(corev1.LabelHostname, pods[1].Spec.NodeName))
		expectKept(job, 2, pods[0])
		expectSameAdmission(job, workload)
	})

	DescribeTable("a dead node's pod moves within its rack", func(kubernetesNotices func(node string)) {
		rack := addRack("a", "1", "2", "3")
		job, pods, workload := trainInOneRack()
		addRack("b", "1", "2")
		agents.PowerOff(pods[1].Spec.NodeName)
		// Kueue knows nothing of the two witnesses.
		awaitStrandedReplacement(job, pods[1])
		kubernetesNotices(pods[1].Spec.NodeName)

		agents.AwaitTraining(job, scenario.InAttempt(1), scenario.OnNodes(2), failedOnce(podReplaced, causedBy(api.CauseNode, 1)))
		Expect(job.Pod("node", 1).Spec.NodeName).To(And(BeElementOf(rack), Not(Equal(pods[1].Spec.NodeName))))
		expectKept(job, 2, pods[0])
		expectSameAdmission(job, workload)
	},
		Entry("once the node is NotReady", scenario.MarkNotReady),
		Entry("once the node is deleted", func(node string) { scenario.Run("kubectl", "delete", "node", node) }),
	)

	It("a job whose rack has no spare node starts again in another", func() {
		addRack("a", "1", "2")
		job, pods, _ := trainInOneRack()
		other := addRack("b", "1", "2")
		agents.PowerOff(pods[1].Spec.NodeName)
		awaitStrandedReplacement(job, pods[1])
		scenario.MarkNotReady(pods[1].Spec.NodeName)
		agents.AwaitTraining(job, scenario.InAttempt(2), scenario.OnNodes(2), failedOnce(causedBy(api.CauseNode, 1), Not(podReplaced)))
		Expect(job.LivePods()).To(HaveEach(HaveField("Spec.NodeName", BeElementOf(other))))
	})

	It("a job whose node is drained moves that pod within its rack", func() {
		rack := addRack("a", "1", "2", "3")
		job, pods, workload := trainInOneRack()
		scenario.Run("kubectl", "drain", "--delete-emptydir-data", pods[1].Spec.NodeName)
		agents.AwaitTraining(job, scenario.InAttempt(1), scenario.OnNodes(2), failedOnce(podReplaced, causedBy(api.CauseDisruption, 1)))
		Expect(job.Pod("node", 1).Spec.NodeName).To(And(BeElementOf(rack), Not(Equal(pods[1].Spec.NodeName))))
		expectKept(job, 2, pods[0])
		expectSameAdmission(job, workload)
	})
})

var _ = It("A job whose replacement gets no node gives up its other pods too, at the cost of one restart", Label("long"), func() {
	job, pods := onTwoNodes()
	scenario.Run("kubectl", "drain", "--delete-emptydir-data", pods[1].Spec.NodeName)
	job.Await(api.PhaseRestarting, scenario.InAttempt(1), scenario.Because("Unschedulable"))
	Eventually(job.Status).WithTimeout(5 * time.Minute).Should(scenario.InAttempt(2))
	ns.AddNode("late", nil)
	agents.AwaitTraining(job, scenario.InAttempt(2), failedOnce(causedBy(api.CauseDisruption, 1), Not(podReplaced)))
})
