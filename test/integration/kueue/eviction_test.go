package kueue_test

import (
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
	"github.com/trainyard-dev/trainyard/test/scenario"
)

var _ = Describe("A job's quota", func() {
	It("goes to a preemptor only once its pods have stopped, which costs no restart and keeps its workspace", func() {
		ns.AddCPUQueue(2, scenario.Preempting)
		job := ns.Submit("victim", torch(2, "")+"workspace: {size: 1Gi}\nrunPolicy: {restart: {policy: Never}}", scenario.InQueue)
		job.Await(api.PhaseRunning)
		claim := &corev1.PersistentVolumeClaim{}
		Expect(ns.Get("victim-workspace", claim)).To(Succeed())
		slow := job.Pod("node", 1)
		scenario.HoldStop(slow)

		urgent := ns.Submit("urgent", torch(2, ""), scenario.InQueue, scenario.Urgent)
		job.Await(api.PhaseQueued, scenario.Because("Stopping"), scenario.Saying("Preempted to accommodate"), scenario.Saying("1 pod to stop"))
		Expect(urgent.Workload()).To(And(HaveField("Spec.Priority", HaveValue(BeEquivalentTo(100))), Not(scenario.Is(kueue.WorkloadQuotaReserved))))
		// It saves a checkpoint and exits 0.
		scenario.Exit(slow, 0, "")
		scenario.LetStop(slow)
		urgent.Await(api.PhaseRunning)
		Expect(job.JobSet()).To(BeNil())

		urgent.Finish()
		job.Await(api.PhaseRunning, scenario.OnNodes(2), scenario.Restarted(0), HaveField("Failures", BeEmpty()))
		kept := &corev1.PersistentVolumeClaim{}
		Expect(ns.Get("victim-workspace", kept)).To(Succeed())
		Expect(kept.UID).To(Equal(claim.UID))
	})

	It("is kept through a restart, also for a role that had finished", func() {
		ns.AddCPUQueue(3, "")
		job := ns.Submit("restarts", servers(""), scenario.InQueue)
		job.Await(api.PhaseRunning)
		admitted := job.Workload()
		waiting := ns.Submit("waiting", torch(2, ""), scenario.InQueue)
		waiting.Await(api.PhaseQueued, scenario.Saying("insufficient unused quota"))

		scenario.Exit(job.Pod("pserver", 0), 0, "")
		job.Await(api.PhaseRunning, HaveField("Roles", ContainElement(HaveField("Succeeded", BeEquivalentTo(1)))))
		scenario.Exit(job.Pod("trainer", 0), 1, "")
		job.Await(api.PhaseRunning, scenario.Restarted(1))
		Expect(job.LivePods()).To(HaveLen(2))
		Expect(job.Workload()).To(And(HaveField("UID", admitted.UID), HaveField("Status.ReclaimablePods", BeEmpty())))
		Eventually(func() []api.Phase {
			phases := job.Phases()
			return phases[max(len(phases)-2, 0):]
		}).Should(HaveExactElements(api.PhaseRestarting, api.PhaseRunning))
		Expect(waiting.Phases()).To(HaveExactElements(api.PhaseQueued))
	})

	It("is given back for a finished role that no restart can run again", func() {
		ns.AddCPUQueue(3, "")
		job := ns.Submit("reclaims", servers("scope: Pod"), scenario.InQueue)
		job.Await(api.PhaseRunning)
		next := ns.Submit("next", torch(2, ""), scenario.InQueue)
		next.Await(api.PhaseQueued, scenario.Saying("insufficient unused quota"))
		scenario.Exit(job.Pod("pserver", 0), 0, "")
		next.Await(api.PhaseRunning)

		By("queueing again for a restart that is forced all the same")
		job.Patch(`metadata: {annotations: {trainyard.dev/restart: "1"}}`)
		job.Await(api.PhaseQueued, scenario.Saying("insufficient unused quota"))
		next.Finish()
		job.Await(api.PhaseRunning)
		awaitReserved(3)
	})

	DescribeTable("is freed once the pods are gone, with no finalizer left", func(end func(*scenario.Job)) {
		ns.AddCPUQueue(2, "")
		job := ns.Submit("leaving", torch(2, ""), scenario.InQueue)
		job.Await(api.PhaseRunning)
		slow := job.Pod("node", 0)
		scenario.HoldStop(slow)
		next := ns.Submit("next", torch(2, ""), scenario.InQueue)
		end(job)
		Eventually(job.LivePods).Should(HaveExactElements(HaveField("DeletionTimestamp", Not(BeNil()))))
		Consistently(next.JobSet).Should(BeNil())
		scenario.LetStop(slow)
		next.Await(api.PhaseRunning)
		Eventually(job.Workloads).ShouldNot(ContainElement(HaveField("Finalizers", Not(BeEmpty()))))
	},
		Entry("when the job is suspended", func(job *scenario.Job) { job.Patch("spec: {suspend: true}") }),
		Entry("when the job is stopped", func(job *scenario.Job) { job.Patch("metadata: {annotations: {trainyard.dev/stop: Failed}}") }),
		Entry("when the job is deleted", func(job *scenario.Job) { Expect(scenario.Client.Delete(scenario.Ctx, job.Object())).To(Succeed()) }),
		Entry("when the job is deleted in the foreground", func(job *scenario.Job) {
			Expect(scenario.Client.Delete(scenario.Ctx, job.Object(), client.PropagationPolicy("Foreground"))).To(Succeed())
		}),
	)

	It("is freed while its Workload is deactivated, which suspends the job", func() {
		ns.AddCPUQueue(2, "")
		job := ns.Submit("paused", torch(2, ""), scenario.InQueue)
		job.Await(api.PhaseRunning)
		scenario.Patch(job.Workload(), "spec: {active: false}")
		job.Await(api.PhaseSuspended, scenario.Because(kueue.WorkloadDeactivated), scenario.Saying("set spec.active"))
		awaitReserved(0)
		scenario.Patch(job.Workload(), "spec: {active: true}")
		job.Await(api.PhaseRunning, scenario.Restarted(0))
	})

	It("is asked for anew when its Workload is deleted", func() {
		ns.AddCPUQueue(2, "")
		job := ns.Submit("requeued", torch(2, ""), scenario.InQueue)
		job.Await(api.PhaseRunning)
		deleted := job.Workload()
		Expect(scenario.Client.Delete(scenario.Ctx, deleted)).To(Succeed())
		job.Await(api.PhaseRunning, scenario.InAttempt(2), scenario.Restarted(0))
		Expect(job.Workloads()).To(HaveExactElements(HaveField("UID", Not(Equal(deleted.UID)))))
	})

	It("is taken away after the maximum execution time", func() {
		ns.AddCPUQueue(2, "")
		job := ns.Submit("timed", torch(2, ""), scenario.InQueue, `kueue.x-k8s.io/max-exec-time-seconds: "15"`)
		job.Await(api.PhaseSuspended, scenario.Saying("maximum execution time"), HaveField("Attempt.State", api.AttemptStopped))
		awaitReserved(0)
	})
})
