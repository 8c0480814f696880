package cli_test

import (
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/onsi/gomega/gbytes"
	corev1 "k8s.io/api/core/v1"

	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
	"github.com/trainyard-dev/trainyard/test/scenario"
)

var _ = Describe("status", func() {
	It("says why a job is not training, and what to do", func() {
		lost := ns.Submit("lost", "runtimeRef: {name: missing}")
		queued := ns.Submit("queued", twoNodes, scenario.InQueue)
		unseen := ns.Submit("unseen", twoNodes+"runPolicy: {schedulerName: packer}")
		big := ns.Submit("big", "runtimeRef: {name: torch-distributed}\ntrainer: {numNodes: 10, resourcesPerNode: {limits: {nvidia.com/gpu: 16}}}")

		lost.Await(api.PhasePending)
		Expect(succeeds("status lost")).To(shows(`Phase: +Pending \(RuntimeNotFound\)`, "Next:\n.*trainyard runtimes"))
		queued.Await(api.PhaseQueued)
		Expect(succeeds("status queued")).To(shows(`Queue: +team\n`, "waits for Kueue to be installed"))
		Expect(refuses("restart queued")).To(ContainSubstring("has no pods to restart"))

		unseen.Await(api.PhasePending, scenario.Because("Scheduling"))
		Expect(succeeds("status unseen")).To(ContainSubstring(`check that the scheduler "packer" runs`))

		big.Await(api.PhasePending, scenario.Because("Unschedulable"))
		Eventually(big.Pods).Should(HaveLen(10))
		Expect(succeeds("status big")).To(shows(`Insufficient\s+nvidia.com/gpu`, `Nodes: +0 of 10`, `node\[0\] +Unschedulable +none`, "and 2 more", "trainyard suspend big"))
		Expect(succeeds("status big")).To(ContainSubstring("asks for 16 nvidia.com/gpu, and no node has more than 8"))
		Expect(refuses("logs big")).To(ContainSubstring("no pod of big has started"))
		Expect(refuses("logs big --role worker")).To(ContainSubstring(`has no role "worker"; it has node`))
		Expect(refuses("logs big --rank 10")).To(ContainSubstring("no pod of that role and index"))
		Expect(refuses("wait big --for running --timeout 1s")).To(ContainSubstring("big is not Running after 1s"))
		Expect(refuses("status bug")).To(ContainSubstring(`there is no TrainJob "bug" in namespace ` + string(ns)))
	})

	It("keeps the evidence of failures, and wait exits with the outcome", func() {
		job := ns.Submit("hungry", twoNodes+"runPolicy: {restart: {limit: 1}}")
		job.Await(api.PhaseRunning)
		waiting := ns.Trainyard("wait hungry")
		Eventually(waiting.Err).Should(gbytes.Say("==> Running"))

		scenario.Exit(job.Pod("node", 1), 3, "step 6\rstep 7\n\x1b[31mloss is NaN")
		job.Await(api.PhaseRunning, scenario.Restarted(1))
		Expect(succeeds("status hungry")).To(shows(`pod node\[1\] on Node node-\d exited with code 3 +new pods for all`, `\| step 7\n +\| loss is NaN`, `node\[0\] +Running +node-\d`))

		scenario.Terminate(job.Pod("node", 0), &corev1.ContainerStateTerminated{ExitCode: 137, Reason: "OOMKilled"})
		_, stderr := scenario.Ends(waiting, 2)
		Expect(stderr).To(shows("==> Restarting", "==> Failed"))
		Expect(succeeds("status hungry")).To(shows(`Phase: +Failed`, `\(OOMKilled\) +ended the job`, "ran out of memory"))
		Expect(refuses("resume hungry")).To(ContainSubstring("has ended as Failed"))
	})
})

var _ = Describe("logs", func() {
	It("prints what the status has of a failure whose log was not kept", func() {
		job := ns.Submit("lost", twoNodes)
		job.Await(api.PhaseRunning)
		Expect(refuses("logs lost --previous")).To(ContainSubstring("has had no failure"))
		scenario.Exit(job.Pod("node", 1), 3, "loss is NaN")
		job.Await(api.PhaseRunning, scenario.Restarted(1))

		stdout, stderr := scenario.Ends(ns.Trainyard("logs lost --previous"), 0)
		Expect(stdout).To(Equal("node[1]: loss is NaN\n"))
		Expect(stderr).To(shows(`Failure 1 of 1, .*node\[1\]`, "Only this is left"))
	})

	It("gives up on a workspace that no pod can read, and leaves no pod behind", func() {
		job := ns.Submit("stored", "runtimeRef: {name: torch-distributed}\ntrainer: {command: [torchrun, train.py]}\nworkspace: {size: 1Gi}")
		job.Await(api.PhaseRunning)
		job.Suspend()
		Eventually(job.Pods).Should(BeEmpty())

		Expect(refuses("logs stored")).To(shows("warning: can't read the logs of earlier pods", "its earlier pods are gone"))
		Eventually(ns.Kubectl).WithArguments("get", "pods", "--output=name").Should(BeEmpty())
	})
})

var _ = Describe("steering", func() {
	It("suspends, resumes and restarts a job, and wait sees each through", func() {
		job := ns.Submit("digits", twoNodes)
		succeeds("wait digits --for Running")
		Expect(succeeds("resume digits")).To(Equal("digits is not suspended\n"))

		Expect(succeeds("suspend digits")).To(Equal("digits suspended\n"))
		succeeds("wait digits --for Suspended")
		Expect(job.LivePods()).To(BeEmpty())
		Eventually(job.Pods).Should(BeEmpty())
		Expect(refuses("logs digits")).To(ContainSubstring("digits is Suspended; its earlier pods are gone"))
		Expect(refuses("restart digits")).To(ContainSubstring("trainyard resume digits"))

		succeeds("resume digits")
		succeeds("wait digits --for Running")
		before := job.Pod("node", 0).UID
		succeeds("restart digits")
		succeeds("wait digits --for Running")
		Expect(job.Status()).To(scenario.Restarted(1))
		Expect(job.LivePods()).To(And(HaveLen(2), Not(ContainElement(HaveField("UID", before)))))
	})

	It("doesn't wait for a job that is stopped or deleted", func() {
		stopped, deleted := ns.Submit("stopped", twoNodes+"suspend: true"), ns.Submit("deleted", twoNodes+"suspend: true")
		first, second := ns.Trainyard("wait stopped --for Running"), ns.Trainyard("wait deleted")
		Eventually(second.Err).Should(gbytes.Say("==> Suspended"))

		stopped.Patch("metadata: {annotations: {trainyard.dev/stop: Preempted}}")
		scenario.Ends(first, 4)
		Expect(scenario.Client.Delete(scenario.Ctx, deleted.Object())).To(Succeed())
		_, stderr := scenario.Ends(second, 1)
		Expect(stderr).To(ContainSubstring("deleted was deleted before it ended"))
	})
})
