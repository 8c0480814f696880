package jobs_test

import (
	"fmt"
	"strconv"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
	"github.com/trainyard-dev/trainyard/test/scenario"
)

func lastFailure(matchers ...OmegaMatcher) OmegaMatcher {
	return WithTransform(func(status api.TrainJobStatus) api.Failure {
		if len(status.Failures) == 0 {
			return api.Failure{}
		}
		return status.Failures[len(status.Failures)-1]
	}, And(matchers...))
}

func causedBy(cause api.Cause) OmegaMatcher { return HaveField("Cause", cause) }

func deletePod(pod *corev1.Pod, options ...client.DeleteOption) {
	GinkgoHelper()
	Expect(scenario.Client.Delete(scenario.Ctx, pod, options...)).To(Succeed())
}

var _ = Describe("A restart of all pods", func() {
	It("answers a crash, and keeps the evidence", func() {
		job := ns.Submit("crash", twoNodes)
		job.Await(api.PhaseRunning)
		victim, peer := job.Pod("node", 1), job.Pod("node", 0)
		scenario.HoldStop(peer)
		scenario.Terminate(victim, &corev1.ContainerStateTerminated{ExitCode: 137, Reason: "OOMKilled", Message: "step 41", FinishedAt: metav1.Now()})
		job.Await(api.PhaseRestarting, scenario.Saying("Waiting for 1 pod to stop"))
		scenario.Exit(peer, 1, "Connection reset by peer")
		scenario.LetStop(peer)
		job.Await(api.PhaseRunning, scenario.Restarted(1), HaveField("Failures", ConsistOf(And(
			causedBy(api.CauseProcess), HaveField("Index", BeEquivalentTo(1)), HaveField("Node", victim.Spec.NodeName), scenario.Because("OOMKilled"),
			HaveField("ExitCode", HaveValue(BeEquivalentTo(137))), scenario.Saying("step 41"), HaveField("Action", api.ActionRestartAll),
		))))
		fresh := job.Pod("node", 0)
		Expect(fresh.Spec.Subdomain).NotTo(Equal(peer.Spec.Subdomain))
		Expect(fresh.Spec.Containers[0].Env).To(ContainElement(corev1.EnvVar{Name: "TRAININGJOB_REPLICA_RESTARTCOUNT", Value: "1"}))
		Eventually(job.Events).Should(ContainElement(MatchRegexp("ProcessFailed: pod node.1. on Node .* exited with code 137 .OOMKilled.*step 41")))
	})

	It("gives a listed code four runs under a limit of three", func() {
		job := ns.Submit("limit", twoNodes+"runPolicy: {restart: {policy: ExitCode, exitCodes: [42], limit: 3}}")
		for run := range 4 {
			job.Await(api.PhaseRunning, scenario.Restarted(run))
			scenario.Exit(job.Pod("node", 0), 42, fmt.Sprintf("run %d\nout of luck", run))
		}
		job.Await(api.PhaseFailed, scenario.Restarted(3), scenario.Saying("code 42"), scenario.Saying("out of luck"), lastFailure(scenario.Saying("run 3")))
		Expect(job.LivePods()).To(BeEmpty())
		Expect(job.Pods()).To(ContainElement(HaveField("Status.Phase", corev1.PodFailed)), "the failed pod is kept for its log")
	})

	It("is not made for an unlisted code", func() {
		job := ns.Submit("unlisted", twoNodes+"runPolicy: {restart: {policy: ExitCode, exitCodes: [42]}}")
		job.Await(api.PhaseRunning)
		scenario.Exit(job.Pod("node", 1), 3, "")
		job.Await(api.PhaseFailed, scenario.Restarted(0), scenario.Saying("code 3"))
		Expect(job.Condition(api.ConditionFailed)).To(scenario.Because("ProcessFailed"))
	})

	It("costs nothing after a preemption, however often", func() {
		job := ns.Submit("spot", twoNodes+"runPolicy: {restart: {limit: 1}}")
		for restarts := range 10 {
			job.Await(api.PhaseRunning, scenario.Restarted(restarts))
			scenario.Evict(scenario.Age(job.Pod("node", restarts%2)))
		}
		job.Await(api.PhaseRunning, scenario.Restarted(10), HaveField("Failures", And(HaveLen(5), HaveEach(causedBy(api.CauseDisruption)))))
	})

	It("is made once for a pod that is deleted by hand, even if it exits 0", func() {
		job := ns.Submit("hand", torch)
		job.Await(api.PhaseRunning)
		pod := job.Pod("node", 0)
		scenario.HoldStop(pod)
		deletePod(pod)
		scenario.Exit(pod, 0, "checkpoint saved")
		scenario.LetStop(pod)
		job.Await(api.PhaseRunning, scenario.Restarted(1), lastFailure(causedBy(api.CauseDisruption)))
	})

	It("lets no new pod meet an old one", func() {
		job := ns.Submit("group", torch+"trainer: {numNodes: 3}")
		job.Await(api.PhaseRunning)
		slow := job.Pod("node", 2)
		scenario.HoldStop(slow)
		deletePod(job.Pod("node", 0))
		job.Await(api.PhaseRestarting)
		Eventually(job.LivePods).Should(HaveLen(1))
		Consistently(job.LivePods).Should(HaveLen(1))
		scenario.LetStop(slow)
		job.Await(api.PhaseRunning, scenario.Restarted(1), scenario.OnNodes(3))
	})

	It("follows the deletion of the JobSet, and a change of the annotation", func() {
		job := ns.Submit("asked", twoNodes+"runPolicy: {restart: {limit: 0}}")
		job.Await(api.PhaseRunning)
		Expect(scenario.Client.Delete(scenario.Ctx, job.JobSet())).To(Succeed())
		job.Await(api.PhaseRunning, scenario.Restarted(1))
		before := uids(job.LivePods())
		job.Patch("metadata: {annotations: {trainyard.dev/restart: please}}")
		job.Await(api.PhaseRunning, scenario.Restarted(2))
		Expect(uids(job.LivePods())).NotTo(ContainElement(BeElementOf(before)))
	})

	It("stays Trainyard's for a live attempt whose only restart setting is removed", func() {
		ns.Apply(runtime("failurePolicy: {maxRestarts: 1}", "node"))
		job := ns.Submit("edited", custom+"runPolicy: {restart: {limit: 3}}")
		job.Await(api.PhaseRunning)
		job.Patch("spec: {runPolicy: null}")
		job.Await(api.PhaseRunning)
		scenario.Exit(job.Pod("node", 1), 1, "")
		job.Await(api.PhaseRunning, scenario.Restarted(1))
		Expect(job.JobSet().Spec.FailurePolicy).NotTo(BeNil())
	})

	It("is left to JobSet where the template has its own failurePolicy", func() {
		ns.Apply(runtime("failurePolicy: {maxRestarts: 1}", "node"))
		job := ns.Submit("native", custom)
		// The template leaves the Job's own back-off limit alone too, so each Job is failed by its deadline.
		for restarts := range 2 {
			job.Await(api.PhaseRunning, scenario.Restarted(restarts))
			scenario.Patch(&batchv1.Job{ObjectMeta: metav1.ObjectMeta{Namespace: string(ns), Name: "native-node-0"}}, "spec: {activeDeadlineSeconds: 1}")
		}
		job.Await(api.PhaseFailed, scenario.Because("ReachedMaxRestarts"), scenario.InAttempt(1))
	})
})

var _ = Describe("A narrower restart", func() {
	var job *scenario.Job
	start := func(scope api.RestartScope) {
		ns.Apply(runtime("", "node", "server"))
		job = ns.Submit("narrow", custom+"runPolicy: {restart: {limit: 20, scope: "+string(scope)+"}}")
		job.Await(api.PhaseRunning)
	}
	restartCount := func(pod *corev1.Pod) string { return pod.Annotations["trainyard.dev/restart-count"] }

	It("replaces one pod, whether it crashes, is evicted or vanishes, with no growing delay", func() {
		start(api.ScopePod)
		others := uids([]*corev1.Pod{job.Pod("node", 0), job.Pod("server", 0), job.Pod("server", 1)})
		crash := func(pod *corev1.Pod) { scenario.Exit(pod, 1, "") }
		vanish := func(pod *corev1.Pod) { deletePod(pod, client.GracePeriodSeconds(0)) }
		// With the Job controller's own back-off, the last of these would take over five minutes.
		for i, fault := range []func(*corev1.Pod){crash, scenario.Evict, vanish, crash, crash, crash} {
			fault(scenario.Age(job.Pod("node", 1)))
			job.Await(api.PhaseRunning, scenario.Restarted(i+1), scenario.OnNodes(2))
			Expect(restartCount(job.Pod("node", 1))).To(Equal(strconv.Itoa(i + 1)))
		}
		Expect(uids(job.LivePods())).To(ContainElements(others))
		job.Finish()
		job.Await(api.PhaseSucceeded)
	})

	It("replaces a pod that exits 0 when it is told to stop", func() {
		start(api.ScopePod)
		pod := job.Pod("node", 1)
		scenario.HoldStop(pod)
		scenario.Evict(pod)
		scenario.Exit(pod, 0, "")
		scenario.LetStop(pod)
		job.Await(api.PhaseRunning, scenario.Restarted(1), scenario.OnNodes(2))
	})

	It("replaces one role, once all of its pods have stopped", func() {
		start(api.ScopeReplica)
		servers, slow := uids([]*corev1.Pod{job.Pod("server", 0), job.Pod("server", 1)}), job.Pod("node", 0)
		scenario.HoldStop(slow)
		scenario.Exit(job.Pod("node", 1), 1, "")
		job.Await(api.PhaseRestarting)
		Consistently(job.LivePods).Should(HaveLen(3))
		scenario.LetStop(slow)
		job.Await(api.PhaseRunning, scenario.Restarted(1), lastFailure(HaveField("Action", api.ActionRestartReplica)))
		Expect(restartCount(job.Pod("node", 0))).To(Equal("1"))
		Expect(uids(job.LivePods())).To(And(HaveLen(4), ContainElements(servers), Not(ContainElement(slow.UID))))
	})
})
