package recovery_test

import (
	"net/http"
	"strings"
	"sync/atomic"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
	"github.com/trainyard-dev/trainyard/test/scenario"
)

const fillsNode = "resourcesPerNode: {limits: {nvidia.com/gpu: 8}}, " + scenario.OnOwnNodes

// onTwoNodes starts a job whose two pods each fill a node of this spec's own.
func onTwoNodes() (*scenario.Job, []*corev1.Pod) {
	GinkgoHelper()
	ns.AddNode("a", nil)
	ns.AddNode("b", nil)
	return train("spread", torch(2, fillsNode))
}

var untroubled = And(HaveField("Phase", api.PhaseRunning), scenario.Restarted(0), scenario.InAttempt(1), HaveField("SilentNodes", BeEmpty()))

// expectUndisturbed checks that the programs run on, for longer than the controller takes to find an agent silent.
func expectUndisturbed(job *scenario.Job, pods []*corev1.Pod) {
	GinkgoHelper()
	Consistently(job.Status).WithTimeout(7 * time.Second).Should(untroubled)
	agents.AwaitTraining(job, untroubled)
	expectKept(job, 1, pods...)
}

var _ = Describe("A node whose agents are silent and whose Lease is overdue", func() {
	DescribeTable("is given up while it is still Ready, and only its pod moves", func(peerCrashes bool) {
		job, pods := onTwoNodes()
		dead := &corev1.Node{}
		agents.PowerOff(pods[1].Spec.NodeName)
		if peerCrashes {
			Expect(agents.In(pods[0]).LosePeer()).To(BeTrue())
		}

		By("keeping the replacement off that node, which the scheduler takes for the only free one")
		job.AwaitPod("node", 1, func(pod *corev1.Pod) bool { return pod.UID != pods[1].UID })
		job.Await(api.PhaseRestarting, scenario.Saying("node affinity"))
		spare := ns.AddNode("spare", nil)
		agents.AwaitTraining(job, scenario.InAttempt(1), failedOnce(podReplaced, causedBy(api.CauseNode, 1), HaveField("Node", pods[1].Spec.NodeName)))
		Expect(job.Pod("node", 1).Spec.NodeName).To(Equal(spare.Name))
		expectKept(job, 2, pods[0])
		Eventually(job.Pods).Should(HaveLen(2))
		Expect(scenario.Client.Get(scenario.Ctx, client.ObjectKey{Name: pods[1].Spec.NodeName}, dead)).To(Succeed())
		Expect(dead.Status.Conditions).To(ContainElement(And(HaveField("Type", corev1.NodeReady), HaveField("Status", corev1.ConditionTrue))))
	}, Entry("when its peer hangs", false), Entry("when its peer crashes first", true))
})

var _ = Describe("Nothing restarts", func() {
	It("when an agent is paused on a healthy node", func() {
		job, pods := onTwoNodes()
		paused := time.Now()
		agents.In(pods[1]).Pause()
		awaitLeaseRead(pods[1].Spec.NodeName, paused)
		Consistently(job.Status).Should(untroubled)
		agents.In(pods[1]).Resume()
		expectUndisturbed(job, pods)
	})

	It("when a node's Lease is overdue, and its agents are heard", func() {
		job, pods := onTwoNodes()
		scenario.Silence(pods[1].Spec.NodeName)
		scenario.MissRenewal(pods[1].Spec.NodeName)
		scenario.Patch(job.Object(), "metadata: {annotations: {example.com/look: again}}")
		expectUndisturbed(job, pods)
	})

	It("when the API server is so slow that Leases are overdue, even if an agent is paused too", Serial, func() {
		var isSlow atomic.Bool
		var abandonedReads atomic.Int32
		scenario.ServeAgents("--kubeconfig=" + scenario.StartProxy(scenario.Cluster.ControllerKubeconfig(),
			func(upstream http.RoundTripper, request *http.Request) (*http.Response, error) {
				if isSlow.Load() {
					select {
					case <-time.After(5 * time.Second):
					case <-request.Context().Done():
						if strings.Contains(request.URL.Path, "/leases/") {
							abandonedReads.Add(1)
						}
					}
				}
				return upstream.RoundTrip(request)
			}))
		DeferCleanup(func() { scenario.ServeAgents() })
		job, pods := onTwoNodes()
		isSlow.Store(true)
		for _, pod := range pods {
			scenario.Silence(pod.Spec.NodeName)
			scenario.MissRenewal(pod.Spec.NodeName)
		}
		agents.In(pods[1]).Pause()
		Eventually(abandonedReads.Load).Should(BeNumerically(">", 0))

		for _, pod := range pods {
			scenario.RenewLease(pod.Spec.NodeName)
		}
		recovered := time.Now()
		isSlow.Store(false)
		awaitLeaseRead(pods[1].Spec.NodeName, recovered)
		Consistently(job.Status).Should(untroubled)
		agents.In(pods[1]).Resume()
		agents.AwaitTraining(job, untroubled)
		expectKept(job, 1, pods...)
	})

	DescribeTable("when the controller is away", Serial, func(absence time.Duration) {
		job, pods := onTwoNodes()
		Expect(scenario.Cluster.KillController(scenario.Ctx)).To(Succeed())
		DeferCleanup(func() { scenario.ServeAgents() })
		Eventually(agents.Agents).Should(HaveEach(HaveField("Connected()", false)))
		Consistently(agents.Agents).WithTimeout(absence).Should(HaveEach(HaveField("Runs()", true)))
		// A new leader has heard no agent yet, which must not pass for silence.
		scenario.Silence(pods[1].Spec.NodeName)
		scenario.MissRenewal(pods[1].Spec.NodeName)
		scenario.ServeAgents()
		expectUndisturbed(job, pods)
	}, Entry("for a moment", time.Second), Entry("for five minutes", Label("long"), 5*time.Minute))
})
