package jobs_test

import (
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"sigs.k8s.io/controller-runtime/pkg/client"

	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
	"github.com/trainyard-dev/trainyard/test/scenario"
)

var _ = Describe("A job ends", func() {
	It("as Succeeded when the roles that count are complete, and stops the servers", func() {
		ns.Apply(runtime("", "node", "server"))
		job := ns.Submit("served", custom+"roles: [{name: server, completePolicy: None}, {name: node, completePolicy: Rank0}]")
		job.Await(api.PhaseRunning)
		leader := job.Pod("node", 0)
		scenario.Exit(leader, 0, "")
		job.Await(api.PhaseSucceeded, scenario.Restarted(0), HaveField("Failures", BeEmpty()))
		Expect(job.LivePods()).To(BeEmpty())
		Expect(uids(job.Pods())).To(ContainElement(leader.UID))
	})

	It("as the template's own successPolicy says", func() {
		ns.Apply(runtime("successPolicy: {operator: All, targetReplicatedJobs: [node]}", "node", "server"))
		job := ns.Submit("native", custom)
		job.Await(api.PhaseRunning)
		scenario.Exit(job.Pod("node", 0), 0, "")
		scenario.Exit(job.Pod("node", 1), 0, "")
		job.Await(api.PhaseSucceeded)
		Expect(job.LivePods()).To(BeEmpty())
	})

	It("as Failed when one role fails for good, and stops a role that sleeps", func() {
		ns.Apply(runtime("", "node", "sleeper"))
		job := ns.Submit("doomed", custom+"runPolicy: {restart: {policy: Never, scope: Replica}}")
		job.Await(api.PhaseRunning)
		sleeper := job.Pod("sleeper", 0)
		scenario.HoldStop(sleeper)
		scenario.Exit(job.Pod("node", 1), 1, "")
		job.Await(api.PhaseTerminating)
		Eventually(job.LivePods).Should(ConsistOf(HaveField("DeletionTimestamp", Not(BeNil()))))
		scenario.LetStop(sleeper)
		job.Await(api.PhaseFailed)
		Expect(job.Phases()).NotTo(ContainElement(api.PhaseRestarting))
	})

	It("as Failed when no pod is left that could decide, having started no replacement", func() {
		job := ns.Submit("tolerant", twoNodes+"runPolicy: {restart: {policy: Never}}\nroles: [{name: node, failPolicy: All}]")
		job.Await(api.PhaseRunning)
		scenario.Exit(job.Pod("node", 1), 1, "")
		job.Await(api.PhaseRunning, lastFailure(HaveField("Action", api.ActionContinue)))
		Eventually(job.Pods).Should(HaveLen(3), "the Job controller's replacement waits at the gate")
		Consistently(job.LivePods).Should(HaveLen(1))
		job.Finish()
		job.Await(api.PhaseFailed, scenario.Because("NothingLeftToRun"))
	})

	It("as Preempted when it is evicted under the policy Never", func() {
		job := ns.Submit("once", twoNodes+"runPolicy: {restart: {policy: Never}}")
		job.Await(api.PhaseRunning)
		scenario.Evict(job.Pod("node", 0))
		job.Await(api.PhasePreempted, lastFailure(scenario.Because("EvictionByEvictionAPI")))
	})

	DescribeTable("when it is annotated", func(phase api.Phase) {
		job := ns.Submit("stopped", twoNodes)
		job.Await(api.PhaseRunning)
		job.Patch("metadata: {annotations: {trainyard.dev/stop: " + string(phase) + "}}")
		job.Await(phase, scenario.Because("Stopped"))
		Expect(job.LivePods()).To(BeEmpty())
	}, Entry(nil, api.PhasePreempted), Entry(nil, api.PhaseFailed))

	It("as Timeout at its time limit, with no further event", func() {
		status := ns.Submit("slow", twoNodes+"runPolicy: {timeLimitSeconds: 3}").Await(api.PhaseTimeout, scenario.Because("TimeLimitExceeded"))
		Expect(status.EndTime.Sub(status.StartRunningTime.Time)).To(BeNumerically(">=", 3*time.Second))
	})

	It("as Timeout at its deadline, and is Terminating for as long as the API refuses to stop it", func() {
		job := ns.Submit("late", twoNodes)
		job.Await(api.PhaseRunning)
		lift := deny("jobset.x-k8s.io", "jobsets", "DELETE", func() error { return scenario.Client.Delete(scenario.Ctx, job.JobSet(), client.DryRunAll) })
		job.Patch("spec: {activeDeadlineSeconds: 1}")
		job.Await(api.PhaseTerminating)
		Consistently(job.Status).Should(HaveField("Phase", api.PhaseTerminating))
		lift()
		job.Await(api.PhaseTimeout, scenario.Because("DeadlineExceeded"))
		Expect(job.LivePods()).To(BeEmpty())
	})
})

var _ = Describe("After the end", func() {
	finish := func(spec string) *scenario.Job {
		GinkgoHelper()
		job := ns.Submit("done", spec)
		job.Await(api.PhaseRunning)
		job.Finish()
		job.Await(api.PhaseSucceeded)
		return job
	}
	staysEnded := func(job *scenario.Job) {
		GinkgoHelper()
		Eventually(job.JobSet).Should(BeNil())
		Eventually(job.Pods).Should(BeEmpty())
		Consistently(job.JobSet).Should(BeNil())
		job.Await(api.PhaseSucceeded)
	}

	It("the outcome stays if the JobSet is deleted by hand", func() {
		job := finish(twoNodes)
		Expect(scenario.Client.Delete(scenario.Ctx, job.JobSet())).To(Succeed())
		staysEnded(job)
	})

	It("the outcome stays if the JobSet is deleted by the template's TTL", func() {
		ns.Apply(runtime("ttlSecondsAfterFinished: 0", "node"))
		staysEnded(finish(custom))
	})

	It("pods are stopped again if someone resumes the JobSet", func() {
		job := ns.Submit("resumed", twoNodes+"runPolicy: {restart: {policy: Never, scope: Pod}}")
		job.Await(api.PhaseRunning)
		scenario.Exit(job.Pod("node", 1), 1, "")
		job.Await(api.PhaseFailed)
		scenario.Patch(job.JobSet(), "spec: {suspend: false}")
		Eventually(job.JobSet).Should(HaveField("Spec.Suspend", HaveValue(BeTrue())))
	})

	It("cleanPodPolicy All deletes the finished pods", func() {
		staysEnded(finish(twoNodes + "runPolicy: {cleanPodPolicy: All}"))
	})

	It("the job is deleted when its TTL is up", func() {
		job := finish(twoNodes)
		job.Patch("spec: {runPolicy: {ttlSecondsAfterFinished: 2}}")
		Eventually(func() error { return ns.Get(job.Name, &api.TrainJob{}) }).Should(MatchError(ContainSubstring("not found")))
	})
})

// Flux, Argo CD and `kubectl wait` go on waiting while it is behind.
var _ = It("The observed generation of a job that has ended follows an edit", func() {
	job := ns.Submit("edited", torch)
	job.Await(api.PhaseRunning)
	job.Finish()
	job.Await(api.PhaseSucceeded)
	job.Patch("spec: {runPolicy: {ttlSecondsAfterFinished: 3600}}")
	job.Await(api.PhaseSucceeded, HaveField("ObservedGeneration", BeEquivalentTo(2)))
})
