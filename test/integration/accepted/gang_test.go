package accepted_test

import (
	"fmt"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
	"github.com/trainyard-dev/trainyard/test/scenario"
)

// submit applies a runtime with that gang scheduler, and a job of two nodes with further YAML fields.
func submit(scheduler, fields string) *scenario.Job {
	GinkgoHelper()
	ns.Apply(fmt.Sprintf(`apiVersion: trainyard.dev/v1alpha1
kind: TrainingRuntime
metadata: {name: %[1]s}
spec:
  mlPolicy: {numNodes: 2, torch: {}}
  podGroupPolicy: {%[1]s: {}}
  template:
    spec:
      replicatedJobs:
      - name: node
        template:
          metadata: {labels: {trainyard.dev/trainjob-ancestor-step: trainer}}
          spec: {template: {spec: {containers: [{name: node, image: "train:1", resources: {requests: {cpu: 100m, memory: 1Mi}}}]}}}`, scheduler))
	return ns.Submit(scheduler, "runtimeRef: {kind: TrainingRuntime, name: "+scheduler+"}\n"+fields)
}

// ofAttempt matches a list of one PodGroup, which belongs to that attempt.
func ofAttempt(number string) OmegaMatcher {
	return ConsistOf(HaveField("GetLabels()", HaveKeyWithValue(api.AttemptLabel, number)))
}

// place does what the gang scheduler would for these of the trainer's pods.
func place(job *scenario.Job, indexes ...int) {
	GinkgoHelper()
	for _, index := range indexes {
		pod := job.AwaitPod("node", index, func(pod *corev1.Pod) bool { return pod.Spec.NodeName == "" && len(pod.Spec.SchedulingGates) == 0 })
		binding := &corev1.Binding{ObjectMeta: metav1.ObjectMeta{Name: pod.Name}, Target: corev1.ObjectReference{Kind: "Node", Name: "node-1"}}
		Expect(scenario.Client.SubResource("binding").Create(scenario.Ctx, pod, binding)).To(Succeed())
	}
}

func admission(status metav1.ConditionStatus, matchers ...OmegaMatcher) OmegaMatcher {
	return HaveField("Conditions", ContainElement(And(HaveField("Type", api.ConditionAdmitted), HaveField("Status", status), And(matchers...))))
}

var _ = Describe("A job with a gang", func() {
	DescribeTable("is admitted only when its scheduler has placed every pod", func(scheduler, title, schedulerName string) {
		job := submit(scheduler, "")
		waiting := admission(metav1.ConditionFalse, scenario.Because("WaitingForGang"), scenario.Saying(title))
		job.Await(api.PhasePending, waiting)

		place(job, 0)
		Expect(job.Pod("node", 0).Spec.SchedulerName).To(Equal(schedulerName))
		job.Await(api.PhasePending, waiting, HaveField("NodesSummary", "1/2"))

		By("passing on the scheduler's own words")
		scenario.SetStatus(job.AwaitPod("node", 1, scenario.Live), corev1.PodStatus{Conditions: []corev1.PodCondition{{
			Type: corev1.PodScheduled, Status: corev1.ConditionFalse, Reason: corev1.PodReasonUnschedulable, Message: "the queue is full",
		}}})
		job.Await(api.PhasePending, admission(metav1.ConditionFalse, scenario.Saying("the queue is full")))

		place(job, 1)
		job.Await(api.PhaseRunning, admission(metav1.ConditionTrue, scenario.Because("GangScheduled")))
	},
		Entry("under coscheduling", "coscheduling", "Coscheduling", "scheduler-plugins-scheduler"),
		Entry("under Volcano", "volcano", "Volcano", "volcano"),
		Entry("under YuniKorn", "yunikorn", "YuniKorn", "yunikorn"),
	)

	DescribeTable("has a PodGroup only while an attempt is live", func(scheduler, apiVersion string) {
		job, groups := submit(scheduler, ""), func() []unstructured.Unstructured { return ns.PodGroups(apiVersion) }
		Eventually(groups).Should(ofAttempt("1"))

		By("bringing back one that is deleted")
		first := groups()[0]
		Expect(metav1.IsControlledBy(&first, job.Get())).To(BeTrue())
		Expect(scenario.Client.Delete(scenario.Ctx, &first)).To(Succeed())
		Eventually(groups).Should(ofAttempt("1"))

		By("removing it on suspension, and sizing the next one anew")
		job.Patch("spec: {suspend: true}")
		job.Await(api.PhaseSuspended, admission(metav1.ConditionFalse))
		Eventually(groups).Should(BeEmpty())
		job.Patch("spec: {suspend: false, trainer: {numNodes: 3}}")
		Eventually(groups).Should(ofAttempt("2"))
		Expect(groups()[0].Object["spec"]).To(HaveKeyWithValue("minMember", int64(3)))

		By("replacing it in a restart")
		place(job, 0, 1, 2)
		job.Await(api.PhaseRunning)
		scenario.Exit(job.Pod("node", 1), 1, "")
		Eventually(groups).Should(ofAttempt("3"))

		By("removing it at the end, though the finished pods stay")
		place(job, 0, 1, 2)
		job.Await(api.PhaseRunning, scenario.Restarted(1))
		job.Finish()
		job.Await(api.PhaseSucceeded, admission(metav1.ConditionFalse, scenario.Because("Finished")))
		Eventually(groups).Should(BeEmpty())
		Expect(job.Pods()).To(HaveLen(3))
	},
		Entry("under coscheduling", "coscheduling", scenario.CoschedulingAPI),
		Entry("under Volcano", "volcano", scenario.VolcanoAPI),
	)

	It("runs its initializer outside the gang, which counts the training pods at the merged resources", func() {
		job := submit("coscheduling", `initializer: {dataset: {storageUri: "s3://data/clicks"}}
trainer: {numNodes: 3, resourcesPerNode: {requests: {cpu: 250m}}}`)
		scenario.Exit(job.Pod("dataset-initializer", 0), 0, "")
		Expect(ns.PodGroups(scenario.CoschedulingAPI)[0].Object["spec"]).To(And(
			HaveKeyWithValue("minMember", int64(3)), HaveKeyWithValue("minResources", map[string]any{"cpu": "750m", "memory": "3Mi"})))
		place(job, 0, 1, 2)
		job.Await(api.PhaseRunning)
	})

	It("is admitted at minNodes if it is elastic", func() {
		job := submit("coscheduling", "trainer: {numNodes: 4}\nrunPolicy: {elastic: {policy: Manual, minNodes: 2, maxNodes: 4}}")
		place(job, 0, 1)
		job.Await(api.PhaseRunning, admission(metav1.ConditionTrue))
		Expect(ns.PodGroups(scenario.CoschedulingAPI)[0].Object["spec"]).To(HaveKeyWithValue("minMember", int64(2)))
	})

	It("has Coscheduling woken while it waits, and loses its minResources only if it may preempt", Serial, func() {
		usual := &schedulingv1.PriorityClass{ObjectMeta: metav1.ObjectMeta{Name: "usual"}, Value: 5, GlobalDefault: true}
		Expect(scenario.Client.Create(scenario.Ctx, usual)).To(Succeed())
		DeferCleanup(func() { Expect(scenario.Client.Delete(scenario.Ctx, usual)).To(Succeed()) })
		ns.Apply("{apiVersion: scheduling.k8s.io/v1, kind: PriorityClass, metadata: {name: NAMESPACE}, value: 10}")
		job := submit("coscheduling", "")
		Eventually(ns.PodGroups).WithArguments(scenario.CoschedulingAPI).Should(ConsistOf(And(
			HaveField("GetAnnotations()", HaveKey("trainyard.dev/woken")), HaveField("Object", HaveKeyWithValue("spec", HaveKey("minResources"))))))

		job.Suspend()
		job.Patch("spec: {suspend: false, runPolicy: {priorityClassName: " + string(ns) + "}}")
		Eventually(ns.PodGroups).WithArguments(scenario.CoschedulingAPI).Should(And(
			ofAttempt("2"), HaveEach(HaveField("Object", HaveKeyWithValue("spec", Not(HaveKey("minResources")))))))
	})

	It("waits again when YuniKorn's placeholders time out, and ends when YuniKorn rejects it", func() {
		const application = "yunikorn.apache.org/app-id"
		job := submit("yunikorn", "")
		// failGang does what YuniKorn's handleFailApplicationEvent does.
		failGang := func(attempt int, reason, message string) (labels map[string]string) {
			job.Await(api.PhasePending, scenario.InAttempt(attempt), scenario.Because("Scheduling"))
			pod := job.AwaitPod("node", 1, scenario.Live)
			scenario.SetStatus(pod, corev1.PodStatus{Phase: corev1.PodFailed, Reason: reason, Message: message})
			return pod.Labels
		}
		first := failGang(1, "ResourceReservationTimeout", "Scheduling has timed out due to insufficient resources")
		second := failGang(2, "ApplicationRejected", " failed to place application")
		Expect(second[application]).NotTo(Equal(first[application]))
		job.Await(api.PhaseFailed, scenario.Because("GangRejected"), scenario.Saying("failed to place application"), scenario.Restarted(0), scenario.InAttempt(2))
		Expect(job.Events()).To(ContainElement(HavePrefix("GangTimedOut")))
		Expect(job.LivePods()).To(BeEmpty())
	})

	It("names a missing CRD, holds up no other job, and starts once that is installed", Serial, func() {
		scenario.Run("kubectl", "delete", "crd", "podgroups.scheduling.volcano.sh")
		scenario.StartController()
		job := submit("volcano", "")
		missing := scenario.Saying("no PodGroup (" + scenario.VolcanoAPI + ")")
		job.Await(api.PhasePending, missing, admission(metav1.ConditionFalse, missing))
		Expect(job.JobSet()).To(BeNil())

		alone, other := ns.Submit("alone", "runtimeRef: {name: torch-distributed}"), submit("coscheduling", "")
		place(other, 0, 1)
		alone.Await(api.PhaseRunning)
		other.Await(api.PhaseRunning)

		installCRD("volcano-crds", "scheduling.volcano.sh")
		place(job, 0, 1)
		job.Await(api.PhaseRunning)
		job.Finish()
		Eventually(ns.PodGroups).WithArguments(scenario.VolcanoAPI).Should(BeEmpty())
	})
})
