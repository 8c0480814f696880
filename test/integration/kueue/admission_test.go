package kueue_test

import (
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
	"github.com/trainyard-dev/trainyard/test/scenario"
)

// tainted gives a flavor of that name a node of its own, which only the flavor's toleration lets pods onto.
func tainted(name string) {
	GinkgoHelper()
	ns.AddNode(name, func(node *corev1.Node) {
		node.Labels["example.com/"+name] = string(ns)
		node.Spec.Taints = append(node.Spec.Taints, corev1.Taint{Key: "example.com/" + name, Effect: corev1.TaintEffectNoSchedule})
	})
	ns.Apply(scenario.Flavor(name, "nodeLabels: {example.com/"+name+": NAMESPACE}, tolerations: [{key: example.com/"+name+", operator: Exists}]"))
}

// addAdmissionCheck adds an active check that is named after the namespace. The spec plays its controller.
func addAdmissionCheck() {
	GinkgoHelper()
	ns.Apply("{apiVersion: kueue.x-k8s.io/v1beta2, kind: AdmissionCheck, metadata: {name: NAMESPACE}, spec: {controllerName: example.com/check}}")
	check := &kueue.AdmissionCheck{}
	Eventually(func(g Gomega) {
		g.Expect(scenario.Client.Get(scenario.Ctx, client.ObjectKey{Name: string(ns)}, check)).To(Succeed())
		check.Status.Conditions = []metav1.Condition{{Type: kueue.AdmissionCheckActive, Status: metav1.ConditionTrue, Reason: "Active", LastTransitionTime: metav1.Now()}}
		g.Expect(scenario.Client.Status().Update(scenario.Ctx, check)).To(Succeed())
	}).Should(Succeed())
}

func passAdmissionCheck(job *scenario.Job, updates ...kueue.PodSetUpdate) {
	GinkgoHelper()
	Eventually(func() error {
		workload := job.Workload(scenario.Is(kueue.WorkloadQuotaReserved), HaveField("Status.AdmissionChecks", HaveLen(1)))
		state := &workload.Status.AdmissionChecks[0]
		state.State, state.PodSetUpdates = kueue.CheckStateReady, updates
		return scenario.Client.Status().Update(scenario.Ctx, workload)
	}).Should(Succeed())
}

var _ = Describe("A job in a queue", func() {
	It("waits with Kueue's reason and no JobSet, and starts when the job before it ends", func() {
		ns.AddCPUQueue(3, "")
		first := ns.Submit("first", torch(2, ""), scenario.InQueue)
		first.Await(api.PhaseRunning)
		Expect(first.Condition(api.ConditionAdmitted)).To(And(HaveField("Status", metav1.ConditionTrue), scenario.Saying(string(ns))))
		first.Workload(scenario.Is(kueue.WorkloadPodsReady))

		second := ns.Submit("second", torch(2, ""), scenario.InQueue)
		second.Await(api.PhaseQueued, scenario.Saying("insufficient unused quota for cpu"))
		Expect(second.JobSet()).To(BeNil())
		Expect(second.Condition(api.ConditionAdmitted).Status).To(Equal(metav1.ConditionFalse))

		first.Finish()
		first.Await(api.PhaseSucceeded)
		first.Workload(scenario.Is(kueue.WorkloadFinished), HaveField("Finalizers", BeEmpty()))
		second.Await(api.PhaseRunning)
	})

	It("holds quota for every role at its merged resources, and none for initializers that fit inside", func() {
		ns.AddCPUQueue(3, "")
		job := ns.Submit("roles", servers("")+`initializer: {dataset: {storageUri: "https://example.com/data.csv"}}`, scenario.InQueue)
		scenario.Exit(job.Pod("dataset-initializer", 0), 0, "")
		job.Await(api.PhaseRunning)
		Expect(job.Workload().Spec.PodSets).To(ConsistOf(HaveField("Name", BeEquivalentTo("pserver")), HaveField("Name", BeEquivalentTo("trainer"))))
		awaitReserved(3)
	})

	It("gets its flavor's placement on top of its own, and only the new flavor's after an eviction", func() {
		tainted("a")
		tainted("b")
		ns.AddQueue(scenario.Preempting, scenario.Quota{Flavor: "a", CPUs: 2}, scenario.Quota{Flavor: "b", CPUs: 1})
		job := ns.Submit("moved", torch(1, scenario.OnOwnNodes), scenario.InQueue)
		before := job.Pod("node", 0)
		Expect(before.Spec.NodeSelector).To(And(HaveLen(2), HaveKey("example.com/a")))

		ns.Submit("urgent", torch(2, scenario.OnOwnNodes), scenario.InQueue, scenario.Urgent).Await(api.PhaseRunning)
		job.Await(api.PhaseRunning, scenario.InAttempt(2), scenario.Restarted(0))
		after := job.Pod("node", 0)
		Expect(after.Spec.NodeSelector).To(And(HaveLen(2), HaveKey("example.com/b")))
		Expect(after.Spec.Tolerations).NotTo(ContainElement(HaveField("Key", "example.com/a")))
	})

	It("waits for its admission checks, and takes their updates", func() {
		addAdmissionCheck()
		ns.AddCPUQueue(1, "admissionChecksStrategy: {admissionChecks: [{name: NAMESPACE}]}")

		job := ns.Submit("checked", torch(1, ""), scenario.InQueue)
		job.Await(api.PhaseQueued, scenario.Saying("admission check "+string(ns)+" is Pending"))
		Expect(job.JobSet()).To(BeNil())
		passAdmissionCheck(job, kueue.PodSetUpdate{
			Name: "node", Annotations: map[string]string{"example.com/ticket": "7"}, NodeSelector: map[string]string{corev1.LabelHostname: "node-2"},
		})
		Expect(job.Pod("node", 0)).To(And(HaveField("Annotations", HaveKeyWithValue("example.com/ticket", "7")), HaveField("Spec.NodeName", "node-2")))
	})

	It("is placed in one rack by topology-aware scheduling, also after a restart", func() {
		racks := map[string]string{}
		for name, rack := range map[string]string{"a1": "a", "b1": "b", "b2": "b"} {
			node := ns.AddNode(name, func(node *corev1.Node) {
				node.Labels["example.com/rack"], node.Labels["example.com/site"] = rack, string(ns)
			})
			racks[node.Name] = rack
		}
		ns.Apply("{apiVersion: kueue.x-k8s.io/v1beta2, kind: Topology, metadata: {name: NAMESPACE}, " +
			"spec: {levels: [{nodeLabel: example.com/rack}, {nodeLabel: kubernetes.io/hostname}]}}\n---\n" +
			scenario.Flavor("racks", "topologyName: NAMESPACE, nodeLabels: {example.com/site: NAMESPACE}"))
		ns.AddQueue("", scenario.Quota{Flavor: "racks", CPUs: 96})
		job := ns.Submit("close", "runtimeRef: {name: torch-distributed}\n"+
			"trainer: {numNodes: 2, resourcesPerNode: {requests: {cpu: 20}}, "+scenario.OnOwnNodes+"}\n"+
			scenario.PatchPods("{metadata: {annotations: {kueue.x-k8s.io/podset-required-topology: example.com/rack}}}"), scenario.InQueue)
		for restarts := range 2 {
			job.Await(api.PhaseRunning, scenario.Restarted(restarts))
			for index := range 2 {
				pod := job.Pod("node", index)
				Expect(pod.Spec.NodeSelector).To(HaveKeyWithValue(corev1.LabelHostname, pod.Spec.NodeName))
				Expect(racks[pod.Spec.NodeName]).To(Equal("b"))
			}
			scenario.Exit(job.Pod("node", 1), 1, "")
		}
	})

	It("goes to the namespace's default LocalQueue if it names none, and is counted once", func() {
		ns.AddCPUQueue(4, "")
		ns.Apply(scenario.LocalQueue("default"))
		job := ns.Submit("unlabelled", torch(2, ""))
		job.Await(api.PhaseRunning, HaveField("Queue", "default"))
		var all kueue.WorkloadList
		Expect(scenario.Client.List(scenario.Ctx, &all, ns.In())).To(Succeed())
		Expect(all.Items).To(HaveLen(1))
		awaitReserved(2)
	})

	It("goes to a default LocalQueue that was made while it ran, when it restarts", func() {
		job := ns.Submit("older", torch(2, ""))
		job.Await(api.PhaseRunning)
		ns.AddCPUQueue(2, "")
		ns.Apply(scenario.LocalQueue("default"))
		scenario.Exit(job.Pod("node", 0), 1, "")
		job.Await(api.PhaseRunning, scenario.Restarted(1), HaveField("Queue", "default"))
		awaitReserved(2)
	})

	It("gets a new Workload when it is edited while it waits, and stays in the queue without its label", func() {
		ns.AddCPUQueue(2, "")
		job := ns.Submit("edited", torch(4, ""), scenario.InQueue)
		job.Await(api.PhaseQueued, scenario.Saying("insufficient quota"))
		before := job.Workload()
		job.Patch("{metadata: {labels: {kueue.x-k8s.io/queue-name: null}}, spec: {trainer: {numNodes: 3}}}")
		job.Workload(HaveField("UID", Not(Equal(before.UID))), HaveField("Spec.PodSets", HaveExactElements(HaveField("Count", BeEquivalentTo(3)))))
		job.Await(api.PhaseQueued, scenario.Saying("insufficient quota"))
		job.Patch("spec: {trainer: {numNodes: 2}}")
		job.Await(api.PhaseRunning, scenario.OnNodes(2))
		awaitReserved(2)
	})

	It("holds no quota while it can't be built", func() {
		ns.AddCPUQueue(2, "")
		job := ns.Submit("unbuildable", "runtimeRef: {kind: TrainingRuntime, name: late}\nroles: [{name: absent, replicas: 1}]", scenario.InQueue)
		job.Await(api.PhasePending, scenario.Because("RuntimeNotFound"))
		ns.Apply(`{apiVersion: trainyard.dev/v1alpha1, kind: TrainingRuntime, metadata: {name: late}, spec: {template: {spec: {replicatedJobs: [
  {name: node, template: {spec: {template: {spec: {containers: [{name: node, image: "first:1", resources: {requests: {cpu: 1}}}]}}}}}]}}}}`)
		job.Await(api.PhasePending, scenario.Because("InvalidSpec"), scenario.Saying("spec.roles[0].name"))
		Expect(job.Workloads()).To(BeEmpty())
		job.Patch("spec: {roles: null}")
		job.Await(api.PhaseRunning)
	})
})
