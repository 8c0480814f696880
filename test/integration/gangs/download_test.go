package gangs_test

import (
	"strings"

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

	DescribeTable("of the default class, which is a disk that waits for its first pod, runs on one node", func(pods int, fields string) {
		addNode(2)
		addNode(2)
		job := submit("job", pods, fields)
		if strings.Contains(fields, download) {
			scenario.Exit(job.Pod(api.StepDataset, 0), 0, "")
		}
		agents.AwaitTraining(job, scenario.OnNodes(pods))
		claim := &corev1.PersistentVolumeClaim{}
		Expect(ns.Get("job-workspace", claim)).To(Succeed())
		Expect(claim).To(And(HaveField("Status.Phase", corev1.ClaimBound), HaveField("Spec.AccessModes", ConsistOf(corev1.ReadWriteOnce))))

		By("replacing a pod")
		Expect(scenario.Client.Delete(scenario.Ctx, job.Pod("node", pods-1))).To(Succeed())
		agents.AwaitTraining(job, scenario.Restarted(1))
		Expect(job.LivePods()).To(HaveEach(HaveField("Spec.NodeName", job.Pod("node", 0).Spec.NodeName)))
	},
		Entry("with one pod, after a download", 1, download),
		Entry("with one pod, and no download", 1, "workspace: {size: 1Gi}"),
		Entry("with two pods that share the disk", 2, "workspace: {size: 1Gi, accessModes: [ReadWriteOnce]}"),
	)
})
