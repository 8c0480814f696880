package recovery_test

import (
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
	"github.com/trainyard-dev/trainyard/test/scenario"
)

// versions lists the namespace's pods, Jobs and JobSets, in a text that changes whenever one of them does.
func versions() string {
	GinkgoHelper()
	return ns.Kubectl("get", "pods,jobs,jobsets", "--output", "custom-columns=NAME:.metadata.name,VERSION:.metadata.resourceVersion")
}

var _ = It("A job whose pods have a nodeName runs, and says that it restarts in new pods", func() {
	ns.Apply(`{apiVersion: trainyard.dev/v1alpha1, kind: TrainingRuntime, metadata: {name: bound}, spec: {template: {spec: {replicatedJobs: [
		{name: node, template: {spec: {template: {spec: {nodeName: node-1, containers: [{name: node, image: app, command: [train]}]}}}}}]}}}}`)
	job := ns.Submit("bound", "runtimeRef: {kind: TrainingRuntime, name: bound}")
	job.Await(api.PhaseRunning)
	Expect(job.Condition(api.ConditionRestartsInPlace)).To(scenario.Saying(`role "node" have a nodeName`))
})

var _ = Describe("When a program crashes", func() {
	It("all programs start again, with no change to any pod, Job or JobSet, and in a few writes", func() {
		job, pods := train("crash", torch(16, ""))
		Eventually(job.JobSet).Should(HaveField("Status.ReplicatedJobsStatus", HaveExactElements(HaveField("Ready", BeEquivalentTo(1)))))
		before, crashed := versions(), time.Now()
		Expect(agents.In(pods[3]).Crash("KeyError: 'input_idz'")).To(BeTrue())

		agents.AwaitTraining(job, scenario.InAttempt(1), failedOnce(inPlace, causedBy(api.CauseProcess, 3), HaveField("Error", "KeyError: 'input_idz'")))
		expectKept(job, 2, pods...)
		Expect(lastStartOf(pods[0])).To(HaveKeyWithValue("TRAININGJOB_REPLICA_RESTARTCOUNT", "1"))
		Expect(versions()).To(Equal(before))
		Expect(writesSince(crashed)).To(And(ContainElement("trainjobs/status"), HaveEach(BeElementOf("trainjobs/status", "events", "configmaps"))))
		Expect(len(writesSince(crashed))).To(BeNumerically("<=", 10), "%v", writesSince(crashed))
	})

	It("nothing starts until the slowest has stopped, and that one gets the blame if its peer only lost it", func() {
		job, pods := train("slow", torch(2, ""))
		slow := agents.In(pods[1])
		slow.Pause()
		Expect(slow.Crash("ValueError: bad batch")).To(BeTrue())
		Expect(agents.In(pods[0]).LosePeer()).To(BeTrue())
		Eventually(agents.In(pods[0]).Program).Should(HaveField("StoppedFor", BeEquivalentTo(1)))
		Consistently(agents.In(pods[0]).Starts).Should(HaveLen(1))

		slow.Resume()
		agents.AwaitTraining(job, failedOnce(inPlace, causedBy(api.CauseProcess, 1), HaveField("Error", "ValueError: bad batch")))
		expectKept(job, 2, pods...)
	})

	It("a job with no restart left fails, and says why", func() {
		job, pods := train("spent", torch(2, "")+"runPolicy: {restart: {limit: 0}}")
		Expect(agents.In(pods[1]).Crash("ValueError: bad batch")).To(BeTrue())
		job.Await(api.PhaseFailed, scenario.Restarted(0), HaveField("Failures", HaveExactElements(HaveField("Error", "ValueError: bad batch"))))
		Expect(job.LivePods()).To(BeEmpty())
	})

	It("a job with inPlace: false gets new pods", func() {
		job, pods := train("fresh", torch(2, "")+"runPolicy: {restart: {inPlace: false}}")
		Expect(agents.In(pods[1]).Crash("ValueError: bad batch")).To(BeTrue())
		agents.AwaitTraining(job, scenario.InAttempt(2), failedOnce(Not(inPlace), Not(podReplaced), causedBy(api.CauseProcess, 1)))
	})

	It("a job whose agents are cut off gets new pods", Label("long"), func() {
		job, pods := train("alone", torch(2, ""))
		for _, pod := range pods {
			agents.In(pod).CutOff()
		}
		Eventually(job.Condition).WithArguments(api.ConditionAgentsConnected).Should(scenario.Because("NotConnected"))
		Expect(agents.In(pods[1]).Crash("ValueError: bad batch")).To(BeTrue())
		agents.AwaitTraining(job, scenario.InAttempt(2), failedOnce(Not(inPlace), Not(podReplaced), HaveField("Error", "ValueError: bad batch")))
	})
})

var _ = It("trainyard restart keeps the pods, unless it is asked for new ones", func() {
	job, pods := train("asked", torch(2, ""))
	scenario.Ends(ns.Trainyard("restart asked"), 0)
	agents.AwaitTraining(job, scenario.Restarted(1), scenario.InAttempt(1))
	expectKept(job, 2, pods...)

	scenario.Ends(ns.Trainyard("restart asked --new-pods"), 0)
	agents.AwaitTraining(job, scenario.Restarted(2), scenario.InAttempt(2), HaveField("Failures", BeEmpty()))
	Expect(job.LivePods()).To(And(HaveLen(2), HaveEach(HaveField("UID", Not(BeElementOf(pods[0].UID, pods[1].UID))))))
})

var _ = It("A JAX job goes from two nodes to three and back, and keeps the pods that stay", func() {
	job, pods := train("jax", "runtimeRef: {name: jax-distributed}\ntrainer: {numNodes: 2, command: [python, train.py]}\n"+
		"runPolicy: {elastic: {policy: Manual, minNodes: 2, maxNodes: 3}}")
	job.Scale(3)
	agents.AwaitTraining(job, scenario.OnNodes(3))
	expectKept(job, 2, pods...)
	added := job.Pod("node", 2)
	expectKept(job, 1, added)
	for _, pod := range append(pods, added) {
		Expect(lastStartOf(pod)).To(HaveKeyWithValue("JAX_NUM_PROCESSES", "3"), pod.Name)
	}

	job.Scale(2)
	agents.AwaitTraining(job, scenario.OnNodes(2), scenario.InAttempt(1), scenario.Restarted(0), HaveField("Failures", BeEmpty()))
	expectKept(job, 3, pods...)
	Expect(lastStartOf(pods[0])).NotTo(HaveKey("JAX_NUM_PROCESSES"), "the pod's own value holds again")
	Eventually(job.Pods).Should(HaveLen(2))
})
