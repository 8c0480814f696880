// Package kueuesetup_test follows a cluster through the installation of Kueue and changes to its configuration.
package kueuesetup_test

import (
	"testing"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
	"github.com/trainyard-dev/trainyard/test/cluster"
	"github.com/trainyard-dev/trainyard/test/scenario"
)

func TestKueueSetUp(t *testing.T) {
	RegisterFailHandler(Fail)
	RunSpecs(t, "Kueue's set-up")
}

var _ = scenario.Suite(cluster.Options{}, nil)

const (
	torch        = "runtimeRef: {name: torch-distributed}\ntrainer: {numNodes: 2, resourcesPerNode: {requests: {cpu: 1}}}\n"
	withDownload = "initializer: {dataset: {storageUri: 'https://example.com/data.csv'}}\nworkspace: {storageClassName: shared}\n"
	readyTimeout = 20 * time.Second
)

func startKueue(options cluster.KueueOptions) {
	GinkgoHelper()
	Expect(scenario.Cluster.StartKueue(scenario.Ctx, options)).To(Succeed())
}

var _ = Describe("A job in a queue", Ordered, ContinueOnFailure, func() {
	var ns scenario.Namespace
	BeforeEach(func() { ns = scenario.NewNamespace() })

	It("waits for Kueue to be installed", func() {
		job := ns.Submit("early", torch, scenario.InQueue)
		job.Await(api.PhaseQueued, scenario.Because("KueueNotInstalled"))
		Expect(job.JobSet()).To(BeNil())
		startKueue(cluster.KueueOptions{NoExternalFramework: true})
		job.Await(api.PhaseQueued, scenario.Saying("LocalQueue team doesn't exist"))
		ns.AddCPUQueue(2, "")
		job.Await(api.PhaseRunning)
	})

	It("names the missing setting where Kueue would count it twice, and runs once that is made", func() {
		ns.AddCPUQueue(4, "")
		ns.Apply(scenario.LocalQueue("default"))
		// The LocalQueue has to reach Kueue's own cache before its webhook takes a JobSet for it.
		Eventually(func(g Gomega) {
			queue := &kueue.LocalQueue{}
			g.Expect(ns.Get("default", queue)).To(Succeed())
			g.Expect(queue).To(scenario.Is(kueue.LocalQueueActive))
		}).Should(Succeed())
		job := ns.Submit("twice", torch, scenario.InQueue)
		job.Await(api.PhasePending, scenario.Saying("integrations.externalFrameworks"))
		Expect(job.JobSet()).To(BeNil())

		// Kueue looks for this as it starts.
		ns.Apply(provisioningRequestCRD)
		startKueue(cluster.KueueOptions{Config: map[string]any{"waitForPodsReady": map[string]any{
			"timeout": readyTimeout.String(), "recoveryTimeout": readyTimeout.String(), "blockAdmission": false,
			"requeuingStrategy": map[string]any{"backoffBaseSeconds": 2},
		}}})
		job.Await(api.PhaseRunning)
		Eventually(ns.ReservedCPUs).Should(BeEquivalentTo(2))
	})

	It("is evicted under waitForPodsReady for a restart that drags on, and not for a slow download or the image pull after it", func() {
		ns.AddCPUQueue(6, "")
		slow := ns.Submit("slow", torch+withDownload, scenario.InQueue)
		download := slow.Pod("dataset-initializer", 0)
		slow.Workload(scenario.Is(kueue.WorkloadPodsReady))
		pulling := ns.Submit("pulling", torch+withDownload+scenario.PatchPods(`{metadata: {labels: {`+cluster.HoldStart+`: "true"}}}`), scenario.InQueue)
		scenario.Exit(pulling.Pod("dataset-initializer", 0), 0, "")
		Eventually(pulling.Status).Should(HaveField("Roles", ContainElement(And(HaveField("Name", "node"), HaveField("Scheduled", BeEquivalentTo(2))))))

		node := ns.AddNode("only", nil)
		stuck := ns.Submit("stuck", "runtimeRef: {name: torch-distributed}\ntrainer: {resourcesPerNode: {requests: {cpu: 1}}, "+scenario.OnOwnNodes+"}", scenario.InQueue)
		stuck.Await(api.PhaseRunning)
		stuck.Workload(scenario.Is(kueue.WorkloadPodsReady))
		scenario.Patch(node, "spec: {unschedulable: true}")
		scenario.Exit(stuck.Pod("node", 0), 1, "")
		stuck.Await(api.PhaseRestarting, scenario.Because("Unschedulable"))
		stuck.Await(api.PhaseQueued, scenario.Saying("PodsReady"))
		stuck.Workload(Not(scenario.Is(kueue.WorkloadQuotaReserved)))
		scenario.Patch(node, "spec: {unschedulable: false}")
		stuck.Await(api.PhaseRunning, scenario.Restarted(1))

		// By now the download and the pull have outlasted the same timeout.
		pulling.Await(api.PhaseCreating, scenario.InAttempt(1))
		pulling.Workload(scenario.Is(kueue.WorkloadPodsReady))
		Expect(slow.Pod("dataset-initializer", 0)).To(And(HaveField("UID", download.UID), HaveField("Status.Phase", corev1.PodRunning)))
		scenario.Exit(download, 0, "")
		slow.Await(api.PhaseRunning, scenario.InAttempt(1))
	})

	provisioningSpecs()
	unlabelledSpecs()
})
