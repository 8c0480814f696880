package gangs_test

import (
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"

	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
	"github.com/trainyard-dev/trainyard/test/scenario"
)

const download = "initializer: {dataset: {storageUri: 's3://data/clicks'}}\n"

var _ = underEachScheduler("A job with a workspace", func(string) {
	It("leaves the whole cluster to another while it downloads, and then gets its turn", func() {
		addNodes(3)
		job := submit("downloading", 3, download+"workspace: {size: 1Gi, storageClassName: shared}")
		initializer := job.Pod(api.StepDataset, 0)
		other := start("other", 3, "")
		scenario.Exit(initializer, 0, "")
		job.Await(api.PhasePending, scenario.Because("Unschedulable"))
		other.Finish()
		agents.AwaitTraining(job, scenario.Restarted(0))
	})

	DescribeTable("of the default class, which is a disk that waits for its first pod, runs on one node", func(downloads bool) {
		addNode(2)
		addNode(2)
		var job *scenario.Job
		if downloads {
			job = submit("job", 2, download)
			scenario.Exit(job.Pod(api.StepDataset, 0), 0, "")
		} else {
			job = submit("job", 2, "workspace: {size: 1Gi}")
		}
		agents.AwaitTraining(job)
		claim := &corev1.PersistentVolumeClaim{}
		Expect(ns.Get("job-workspace", claim)).To(Succeed())
		Expect(claim).To(And(HaveField("Status.Phase", corev1.ClaimBound), HaveField("Spec.AccessModes", ConsistOf(corev1.ReadWriteOnce))))
		node := job.Pod("node", 0).Spec.NodeName
		Expect(job.Pod("node", 1).Spec.NodeName).To(Equal(node))

		By("keeping a replacement there")
		Expect(scenario.Client.Delete(scenario.Ctx, job.Pod("node", 1))).To(Succeed())
		agents.AwaitTraining(job, scenario.Restarted(1), scenario.InAttempt(1))
		Expect(job.Pod("node", 1).Spec.NodeName).To(Equal(node))
	}, Entry("after a download", true), Entry("with no download", false))
})
