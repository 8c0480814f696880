package gangs_test

import (
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"

	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
	"github.com/trainyard-dev/trainyard/test/scenario"
)

var _ = underEachScheduler("While another gang waits for a job's three nodes,", func(string) {
	var (
		job, rival *scenario.Job
		pods       []*corev1.Pod
	)
	BeforeEach(func() {
		addNodes(3)
		job = start("first", 3, "")
		pods = []*corev1.Pod{job.Pod("node", 0), job.Pod("node", 1), job.Pod("node", 2)}
		rival = enqueue("rival", 3, "")
	})

	// expectNodesKept ends by showing that the rival was able to take them.
	expectNodesKept := func(failure, lastPodUID OmegaMatcher) {
		GinkgoHelper()
		agents.AwaitTraining(job, scenario.Restarted(1), scenario.InAttempt(1), scenario.OnNodes(3), HaveField("Failures", HaveExactElements(failure)))
		Expect(job.LivePods()).To(ConsistOf(HaveField("UID", pods[0].UID), HaveField("UID", pods[1].UID), HaveField("UID", lastPodUID)))
		Expect(rival.Pods()).To(And(HaveLen(3), holdsNoNode))
		job.Finish()
		agents.AwaitTraining(rival, scenario.Restarted(0))
	}
	expectOnlyLastPodReplaced := func(cause api.Cause) {
		GinkgoHelper()
		expectNodesKept(And(HaveField("Cause", cause), HaveField("PodReplaced", true)), Not(Equal(pods[2].UID)))
	}

	It("a crash restarts the job in place", func() {
		Expect(agents.In(pods[2]).Crash("KeyError: 'loss'")).To(BeTrue())
		expectNodesKept(HaveField("InPlace", true), Equal(pods[2].UID))
	})

	It("a deleted pod's replacement gets its node back", func() {
		Expect(scenario.Client.Delete(scenario.Ctx, pods[2])).To(Succeed())
		expectOnlyLastPodReplaced(api.CauseDisruption)
	})

	It("a pod that ran out of memory is replaced alone", func() {
		Expect(agents.In(pods[2]).RunOutOfMemory()).To(BeTrue())
		expectOnlyLastPodReplaced(api.CauseProcess)
	})

	// Neither scheduler keeps a node for a pod that doesn't exist yet, so it is a race which of the two gets it.
	It("a job that fits on the one free node may go first, and the replacement follows it", func() {
		small := enqueue("small", 1, "")
		Expect(scenario.Client.Delete(scenario.Ctx, pods[2])).To(Succeed())
		var winner *corev1.Pod
		Eventually(func() []*corev1.Pod { return append(job.LivePods(), small.LivePods()...) }).Should(ContainElement(
			And(HaveField("Spec.NodeName", pods[2].Spec.NodeName), HaveField("UID", Not(Equal(pods[2].UID)))), &winner))
		AddReportEntry("the node went to", winner.Name)
		if winner.Labels[api.JobNameLabel] == small.Name {
			agents.AwaitTraining(small)
		}
		Expect(scenario.Client.Delete(scenario.Ctx, small.Object())).To(Succeed())
		expectOnlyLastPodReplaced(api.CauseDisruption)
	})

	It("a dead node's pod moves to a node that comes later", func() {
		dead := pods[2].Spec.NodeName
		agents.PowerOff(dead)
		job.Await(api.PhaseRestarting, scenario.Because("Unschedulable"))
		scenario.MarkNotReady(dead)
		addNodes(1)
		expectOnlyLastPodReplaced(api.CauseNode)
	})
})

var _ = underEachScheduler("A job that fills the cluster", func(string) {
	It("gets a new gang placed when it restarts in new pods", func() {
		addNodes(3)
		job := start("job", 3, "runPolicy: {restart: {inPlace: false}}")
		scenario.Exit(job.Pod("node", 1), 1, "KeyError: 'loss'")
		agents.AwaitTraining(job, scenario.Restarted(1), scenario.InAttempt(2), scenario.OnNodes(3))
	})

	It("starts at minNodes if it is elastic, and grows and shrinks within its attempt", func() {
		addNodes(1)
		job := submit("elastic", 4, "runPolicy: {elastic: {policy: Manual, minNodes: 2, maxNodes: 4}}")
		job.Await(api.PhasePending, scenario.Because("Unschedulable"))
		Consistently(job.Pods).Should(holdsNoNode)
		addNodes(1)
		job.Await(api.PhaseRunning, HaveField("NodesSummary", "2/4"))
		By("having placed the pod that hosts the rendezvous")
		job.Pod("node", 0)
		addNodes(2)
		agents.AwaitTraining(job, scenario.OnNodes(4))

		By("giving two nodes to a waiting gang, and taking them back")
		other := enqueue("other", 2, "")
		job.Scale(2)
		agents.AwaitTraining(job, scenario.OnNodes(2))
		agents.AwaitTraining(other)
		job.Scale(4)
		other.Finish()
		agents.AwaitTraining(job, scenario.OnNodes(4), scenario.InAttempt(1), scenario.Restarted(0))
	})
})

// Coscheduling looks at waiting pods again whenever any pod gets a node, so other specs would hide a gang that it has forgotten.
var _ = underEachScheduler("On a cluster where nothing else happens,", func(string) {
	It("a waiting gang starts soon after the running job is deleted, and then gets two lost pods replaced", Serial, func() {
		addNodes(3)
		running := start("running", 3, "")
		job := enqueue("waiting", 3, "")
		Expect(scenario.Client.Delete(scenario.Ctx, running.Object())).To(Succeed())
		agents.AwaitTraining(job)

		By("letting the first replacement meet the scheduler while the second has yet to be made")
		quick, slow := job.Pod("node", 1), job.Pod("node", 2)
		scenario.HoldStop(slow)
		agents.In(slow).Pause()
		Expect(scenario.Client.Delete(scenario.Ctx, slow)).To(Succeed())
		Expect(scenario.Client.Delete(scenario.Ctx, quick)).To(Succeed())
		job.AwaitPod("node", 1, func(pod *corev1.Pod) bool { return pod.UID != quick.UID && hasMetScheduler(pod) })
		scenario.LetStop(slow)
		agents.AwaitTraining(job, scenario.InAttempt(1), scenario.OnNodes(3))
	})
})
