package jobs_test

import (
	"strconv"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
	"github.com/trainyard-dev/trainyard/test/scenario"
)

// onTwoOfThreeNodes starts a job whose two pods each fill a node of this spec's own.
func onTwoOfThreeNodes(policy string) *scenario.Job {
	GinkgoHelper()
	for _, name := range []string{"a", "b", "c"} {
		ns.AddNode(name, nil)
	}
	job := ns.Submit("spread", torch+"trainer: {numNodes: 2, resourcesPerNode: {limits: {nvidia.com/gpu: 8}}, "+scenario.OnOwnNodes+"}\nrunPolicy: "+policy)
	job.Await(api.PhaseRunning)
	return job
}

func powerOff(pod *corev1.Pod) {
	GinkgoHelper()
	scenario.Silence(pod.Spec.NodeName)
	scenario.MarkNotReady(pod.Spec.NodeName)
}

var _ = Describe("When a node is lost", func() {
	DescribeTable("training resumes elsewhere, and no pod is left Terminating", func(scope string) {
		job := onTwoOfThreeNodes("{restart: {limit: 0, scope: " + scope + "}}")
		victim := job.Pod("node", 1)
		powerOff(victim)
		job.Await(api.PhaseRunning, scenario.Restarted(1), scenario.OnNodes(2), lastFailure(causedBy(api.CauseNode), HaveField("Node", victim.Spec.NodeName)))
		Eventually(job.Pods).Should(And(HaveLen(2), HaveEach(HaveField("DeletionTimestamp", BeNil()))))
	}, Entry(nil, "All"), Entry(nil, "Replica"), Entry(nil, "Pod"))

	It("gets the blame, though its peer crashed long before it turned NotReady", func() {
		job := onTwoOfThreeNodes("{restart: {policy: OnNodeFail}}")
		victim := job.Pod("node", 1)
		scenario.Silence(victim.Spec.NodeName)
		scenario.Exit(job.Pod("node", 0), 1, "Connection closed by peer")
		job.Await(api.PhaseTerminating, scenario.Because("ConfirmingCause"))
		scenario.MarkNotReady(victim.Spec.NodeName)
		job.Await(api.PhaseRunning, scenario.Restarted(1), HaveField("Failures", ConsistOf(And(causedBy(api.CauseNode), HaveField("Index", BeEquivalentTo(1))))))
	})

	It("ends a job that doesn't retry that as NodeFail", func() {
		job := onTwoOfThreeNodes("{restart: {policy: OnFailure}}")
		victim := job.Pod("node", 0)
		scenario.Silence(victim.Spec.NodeName)
		Expect(scenario.Client.Delete(scenario.Ctx, &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: victim.Spec.NodeName}})).To(Succeed())
		job.Await(api.PhaseNodeFail, scenario.Because("NodeLost"))
		Eventually(job.Pods).Should(BeEmpty())
	})

	It("doesn't matter to a pod that has succeeded", func() {
		job := onTwoOfThreeNodes("{}")
		done := job.Pod("node", 1)
		scenario.Exit(done, 0, "")
		job.Await(api.PhaseRunning, HaveField("Nodes", BeEquivalentTo(1)))
		powerOff(done)
		deletePod(done, client.GracePeriodSeconds(0))
		Consistently(job.Status).Should(scenario.Restarted(0))
		job.Finish()
		job.Await(api.PhaseSucceeded, scenario.Restarted(0))
	})

	It("doesn't keep a deleted job's pod for ever", func() {
		job := onTwoOfThreeNodes("{}")
		node := job.Pod("node", 0).Spec.NodeName
		scenario.Silence(node)
		Expect(scenario.Client.Delete(scenario.Ctx, job.Object())).To(Succeed())
		Eventually(job.Pods).Should(HaveLen(1))
		scenario.MarkNotReady(node)
		Eventually(job.Pods).Should(BeEmpty())
	})

	It("together with most others, its pods are left alone for three minutes", Serial, func() {
		job := onTwoOfThreeNodes("{}")
		before := job.Pods()
		var others []*corev1.Node
		for i := range 12 {
			node := ns.AddNode(strconv.Itoa(i), nil)
			scenario.Silence(node.Name)
			others = append(others, node)
		}
		scenario.Silence(before[0].Spec.NodeName)
		// Most of that time has passed already.
		since := time.Now().Add(-3*time.Minute + 15*time.Second)
		for _, node := range others {
			scenario.SetReadiness(node.Name, corev1.ConditionUnknown, since)
		}
		scenario.SetReadiness(before[0].Spec.NodeName, corev1.ConditionUnknown, since)
		job.Await(api.PhasePending, scenario.Because("NodeOutage"), HaveField("NodesSummary", "1/2"))
		Consistently(job.Pods).Should(And(HaveLen(2), HaveEach(HaveField("DeletionTimestamp", BeNil()))))
		job.Await(api.PhaseRunning, scenario.Restarted(1), lastFailure(causedBy(api.CauseNode)))
	})

	It("only once its kubelet stops responding", func() {
		job := onTwoOfThreeNodes("{}")
		victim := job.Pod("node", 1)
		scenario.Silence(victim.Spec.NodeName)
		scenario.SetReadiness(victim.Spec.NodeName, corev1.ConditionFalse, time.Now().Add(-time.Minute))
		Consistently(job.Status).Should(And(HaveField("Phase", api.PhaseRunning), scenario.Restarted(0)))

		By("giving a pod that is told to stop its grace period")
		job.Patch("metadata: {annotations: {trainyard.dev/restart: now}}")
		Eventually(job.Pods).Should(HaveExactElements(HaveField("DeletionTimestamp", Not(BeNil()))))
		Consistently(job.Pods).Should(HaveExactElements(HaveField("DeletionGracePeriodSeconds", HaveValue(BeEquivalentTo(30)))))

		scenario.MarkNotReady(victim.Spec.NodeName)
		job.Await(api.PhaseRunning, scenario.InAttempt(2))
	})

	It("and force-deletion is off, the job waits and says what for", Serial, func() {
		scenario.StartController("--force-delete-lost-pods=false")
		DeferCleanup(func() { scenario.StartController() })
		job := onTwoOfThreeNodes("{}")
		victim := job.Pod("node", 1)
		powerOff(victim)
		job.Await(api.PhaseRestarting, scenario.Saying("force-deletion is off"), scenario.Saying(victim.Name))
		deletePod(victim, client.GracePeriodSeconds(0))
		job.Await(api.PhaseRunning, scenario.Restarted(1))
	})
})
