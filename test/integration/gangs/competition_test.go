package gangs_test

import (
	"fmt"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
	"github.com/trainyard-dev/trainyard/test/cluster"
	"github.com/trainyard-dev/trainyard/test/scenario"
)

// mpiRuntime has a launcher that needs a node of its own. The nodes' pods wait for the spec to let them start.
const mpiRuntime = `apiVersion: trainyard.dev/v1alpha1
kind: TrainingRuntime
metadata: {name: gang}
spec:
  mlPolicy: {mpi: {runLauncherAsNode: true}}
  podGroupPolicy: {%s: {}}
  template:
    spec:
      replicatedJobs:
      - name: node
        template:
          spec:
            template:
              metadata: {labels: {` + cluster.HoldStart + `: "true"}}
              spec: {containers: [{name: node, image: "mpi:1", command: [sshd]}]}
      - name: launcher
        dependsOn: [{name: node, status: Ready}]
        template:
          metadata: {labels: {trainyard.dev/trainjob-ancestor-step: trainer}}
          spec: {template: {spec: {containers: [{name: node, image: "mpi:1", command: [mpirun, train]}]}}}`

// withPriority makes a PriorityClass, and returns the fields of a job that has it.
func withPriority(value int, policy corev1.PreemptionPolicy) string {
	GinkgoHelper()
	name := fmt.Sprintf("%s-%d", ns, value)
	ns.Apply(fmt.Sprintf("{apiVersion: scheduling.k8s.io/v1, kind: PriorityClass, metadata: {name: %s}, value: %d, preemptionPolicy: %s}", name, value, policy))
	return "runPolicy: {priorityClassName: " + name + "}"
}

// awaitWinner waits until one of two jobs runs, checks that the other holds nothing, and returns the one that runs first.
func awaitWinner(a, b *scenario.Job) (winner, loser *scenario.Job) {
	GinkgoHelper()
	Eventually(func() api.Phase {
		a, b = b, a
		return a.Status().Phase
	}).Should(Equal(api.PhaseRunning))
	agents.AwaitTraining(a)
	Expect(b.LivePods()).To(holdsNoNode)
	return a, b
}

var _ = underEachScheduler("Jobs that compete for nodes", func(scheduler string) {
	It("never deadlock, though each needs three of four", func() {
		addNodes(2)
		a, b := enqueue("a", 3, ""), enqueue("b", 3, "")
		Consistently(func() []*corev1.Pod { return append(a.Pods(), b.Pods()...) }).Should(holdsNoNode)

		addNodes(2)
		winner, loser := awaitWinner(a, b)
		Expect(loser.Condition(api.ConditionAdmitted)).To(And(HaveField("Status", metav1.ConditionFalse), scenario.Because("WaitingForGang")))
		Expect(winner.Condition(api.ConditionAdmitted)).To(And(HaveField("Status", metav1.ConditionTrue), scenario.Because("GangScheduled")))

		By("letting them compete again, when the winner restarts in new pods")
		winner.Patch("metadata: {annotations: {" + api.RestartAnnotation + ": " + api.NewPodsPrefix + "1}}")
		Eventually(winner.Status).Should(scenario.InAttempt(2))
		winner, loser = awaitWinner(a, b)
		winner.Finish()
		agents.AwaitTraining(loser, HaveField("Failures", BeEmpty()))
	})

	It("take turns if each holds the nodes that the other's MPI launcher needs", Label("long"), func() {
		ns.Apply(fmt.Sprintf(mpiRuntime, scheduler))
		addNodes(4)
		a, b := submit("a", 3, ""), submit("b", 3, "")
		isPlaced := func(pod *corev1.Pod) bool { return pod.Spec.NodeName != "" }
		for _, job := range []*scenario.Job{a, b} {
			job.AwaitPod("node", 0, isPlaced)
			job.AwaitPod("node", 1, isPlaced)
		}
		Eventually(func() []api.Phase {
			for _, pod := range append(a.LivePods(), b.LivePods()...) {
				if pod.Labels[cluster.HoldStart] != "" {
					Expect(client.IgnoreNotFound(scenario.TryPatch(pod, "metadata: {labels: {"+cluster.HoldStart+": null}}"))).To(Succeed())
				}
			}
			return []api.Phase{a.Status().Phase, b.Status().Phase}
		}).WithTimeout(5 * time.Minute).WithPolling(time.Second).Should(ContainElement(api.PhaseRunning))
		Expect(append(a.Events(), b.Events()...)).To(ContainElement(HavePrefix("GangTimedOut")))
		Expect([]api.TrainJobStatus{a.Status(), b.Status()}).To(HaveEach(scenario.Restarted(0)))
	})

	// Other specs would wake Coscheduling between its looks at the two gangs.
	It("start in the order of their priorities", Serial, func() {
		addNodes(3)
		running := start("running", 3, "")
		low, high := enqueue("low", 3, withPriority(10, corev1.PreemptNever)), enqueue("top", 3, withPriority(20, corev1.PreemptNever))
		running.Finish()
		winner, _ := awaitWinner(low, high)
		Expect(winner.Name).To(Equal(high.Name))
		high.Finish()
		agents.AwaitTraining(low, scenario.Restarted(0))
	})

	It("preempt one of lower priority on a full cluster, which is a disruption and spends none of its restart limit", func() {
		addNodes(3)
		low := start("low", 3, noRetries)
		high := start("high", 3, withPriority(10, corev1.PreemptLowerPriority))
		preempted := HaveField("Failures", And(Not(BeEmpty()),
			HaveEach(And(HaveField("Cause", api.CauseDisruption), scenario.Because(corev1.PodReasonPreemptionByScheduler)))))
		low.Await(api.PhaseRestarting, preempted)
		high.Finish()
		high.Await(api.PhaseSucceeded, scenario.Restarted(0))
		agents.AwaitTraining(low, preempted, scenario.Restarted(1), HaveField("Roles", HaveEach(HaveField("Budget.Used", BeZero()))))
	})

	It("name the ResourceQuota that keeps a gang from being whole", func() {
		addNodes(3)
		ns.Apply("{apiVersion: v1, kind: ResourceQuota, metadata: {name: pods}, spec: {hard: {pods: 2}}}")
		Eventually(func() string { return ns.Kubectl("get", "quota", "pods", "-o", "jsonpath={.status.hard.pods}") }).Should(Equal("2"))
		job := submit("job", 3, "")
		job.Await(api.PhasePending, scenario.Because("PodsRefused"), scenario.Saying("exceeded quota"))
		Expect(job.Pods()).To(holdsNoNode)
	})
})
