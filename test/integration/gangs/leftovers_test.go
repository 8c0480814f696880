package gangs_test

import (
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
	"github.com/trainyard-dev/trainyard/test/scenario"
)

var apiVersions = map[string]string{coscheduling: scenario.CoschedulingAPI, volcano: scenario.VolcanoAPI}

// allocatedByVolcano returns how many of this spec's devices Volcano's default queue has in use.
func allocatedByVolcano() string {
	GinkgoHelper()
	queue := &unstructured.Unstructured{Object: map[string]any{"apiVersion": scenario.VolcanoAPI, "kind": "Queue"}}
	Expect(scenario.Client.Get(scenario.Ctx, client.ObjectKey{Name: "default"}, queue)).To(Succeed())
	count, _, err := unstructured.NestedString(queue.Object, "status", "allocated", string(device()))
	Expect(err).NotTo(HaveOccurred())
	return count
}

var _ = underEachScheduler("A job leaves nothing behind", func(scheduler string) {
	DescribeTable("and the gang that waited for all of its nodes starts", func(end func(*scenario.Job)) {
		addNodes(2)
		job := start("first", 2, noRetries)
		waiting := enqueue("waiting", 2, noRetries)
		if scheduler == volcano {
			Eventually(allocatedByVolcano).Should(Equal("2"))
		}
		end(job)
		agents.AwaitTraining(waiting)
		Expect(job.LivePods()).To(BeEmpty())

		end(waiting)
		Eventually(waiting.LivePods).Should(BeEmpty())
		Eventually(ns.PodGroups).WithArguments(apiVersions[scheduler]).Should(BeEmpty())
		Eventually(allocatedByVolcano).Should(BeElementOf("", "0"))
	},
		Entry("when it succeeds", func(job *scenario.Job) {
			job.Finish()
			job.Await(api.PhaseSucceeded)
		}),
		Entry("when it fails", func(job *scenario.Job) {
			Expect(agents.In(job.Pod("node", 1)).Crash("KeyError: 'loss'")).To(BeTrue())
			job.Await(api.PhaseFailed)
		}),
		Entry("when it is suspended", func(job *scenario.Job) {
			job.Suspend()
			Eventually(job.Pods).Should(BeEmpty())
		}),
		Entry("when it is deleted", func(job *scenario.Job) {
			Expect(scenario.Client.Delete(scenario.Ctx, job.Object())).To(Succeed())
			Eventually(job.Pods).Should(BeEmpty())
		}),
	)
})
