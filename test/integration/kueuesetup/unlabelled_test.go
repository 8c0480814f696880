package kueuesetup_test

import (
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
	"github.com/trainyard-dev/trainyard/test/cluster"
	"github.com/trainyard-dev/trainyard/test/scenario"
)

// requireQueueIn restarts Kueue with these integrations, and has it manage every job of one namespace.
func requireQueueIn(ns scenario.Namespace, frameworks ...string) {
	GinkgoHelper()
	startKueue(cluster.KueueOptions{Config: map[string]any{
		"manageJobsWithoutQueueName":   true,
		"managedJobsNamespaceSelector": metav1.LabelSelector{MatchLabels: map[string]string{corev1.LabelMetadataName: string(ns)}},
		"integrations":                 map[string]any{"frameworks": frameworks},
	}})
}

func awaitHeld(job *scenario.Job) {
	GinkgoHelper()
	job.Await(api.PhaseQueued, scenario.Because("QueueRequired"), scenario.Saying("kueue.x-k8s.io/queue-name=QUEUE"))
	Expect(job.JobSet()).To(BeNil())
	Expect(job.LivePods()).To(BeEmpty())
}

// unlabelledSpecs need Kueue installed, and so come after the spec that installs it.
func unlabelledSpecs() {
	It("is held with no queue under manageJobsWithoutQueueName, though not while it runs", func() {
		ns, exempt := scenario.NewNamespace(), scenario.NewNamespace()
		older := ns.Submit("older", torch)
		older.Await(api.PhaseRunning)
		pod := older.Pod("node", 0)
		requireQueueIn(ns, "batch/job", "jobset.x-k8s.io/jobset")
		scenario.StartController()

		job := ns.Submit("unlabelled", torch+"runPolicy: {startTimeoutSeconds: 3600}")
		awaitHeld(job)
		Expect(job.Status().Clock.ActiveSince).To(BeNil(), "the wait counts towards no time limit")
		Expect(job.Phases()).NotTo(ContainElement(api.PhasePending))
		exempt.Submit("free", torch).Await(api.PhaseRunning, HaveField("Queue", ""))

		By("running once it has a queue")
		ns.AddCPUQueue(4, "")
		ns.Kubectl("label", "trainjob", job.Name, "kueue.x-k8s.io/queue-name=team")
		job.Await(api.PhaseRunning, HaveField("Queue", "team"))

		By("holding the restart of the job that ran before")
		Expect(older.Pod("node", 0).UID).To(Equal(pod.UID))
		scenario.Exit(pod, 1, "")
		awaitHeld(older)
		ns.Kubectl("label", "trainjob", older.Name, "kueue.x-k8s.io/queue-name=team")
		older.Await(api.PhaseRunning, scenario.Restarted(1))
		Eventually(ns.ReservedCPUs).Should(BeEquivalentTo(4))
	})

	It("is held with no queue while Kueue is down, and where Kueue manages Jobs but not JobSets", func() {
		ns := scenario.NewNamespace()
		Expect(scenario.Cluster.Kill(scenario.Ctx, "kueue")).To(Succeed())
		job := ns.Submit("unlabelled", torch)
		job.Await(api.PhasePending, scenario.Saying("failed calling webhook"))
		requireQueueIn(ns, "batch/job")
		awaitHeld(job)
	})
}
