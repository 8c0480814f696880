package frameworks_test

import (
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"

	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
	"github.com/trainyard-dev/trainyard/test/scenario"
)

var _ = Describe("A job with TensorFlow's parameter servers", func() {
	spec := on("tensorflow-parameter-server")

	It("succeeds when the chief exits 0, and stops the servers, the workers and the evaluator", func() {
		job := ns.Submit("chief", spec+"roles: [{name: evaluator, replicas: 1}]")
		job.Await(api.PhaseRunning)
		Expect(job.LivePods()).To(ConsistOf(ofRole("chief"), ofRole("ps"), ofRole("worker"), ofRole("worker"), ofRole("evaluator")))
		finish(job, "chief")
		job.Await(api.PhaseSucceeded, HaveField("Failures", BeEmpty()))
		Expect(job.LivePods()).To(BeEmpty())
	})

	It("waits for an evaluator whose completePolicy is All", func() {
		job := ns.Submit("patient", spec+"roles: [{name: evaluator, replicas: 1, completePolicy: All}]")
		job.Await(api.PhaseRunning)
		finish(job, "chief")
		job.Await(api.PhaseRunning, HaveField("Roles", ContainElement(And(HaveField("Name", "chief"), HaveField("Succeeded", BeEquivalentTo(1))))))
		finish(job, "evaluator")
		job.Await(api.PhaseSucceeded)
		Expect(job.LivePods()).To(BeEmpty())
	})

	It("replaces a worker on its own, and restarts everything when a server is lost", func() {
		job := ns.Submit("faults", spec)
		job.Await(api.PhaseRunning)
		chief, worker := job.Pod("chief", 0), job.Pod("worker", 1)

		scenario.Exit(worker, 1, "")
		job.AwaitPod("worker", 1, func(pod *corev1.Pod) bool { return pod.UID != worker.UID && pod.Status.Phase == corev1.PodRunning })
		job.Await(api.PhaseRunning, scenario.Restarted(1))
		Expect(job.Pod("chief", 0).UID).To(Equal(chief.UID))

		scenario.Exit(job.Pod("ps", 0), 1, "")
		job.Await(api.PhaseRunning, scenario.Restarted(2))
		Expect(job.Pod("chief", 0).UID).NotTo(Equal(chief.UID))
	})
})
