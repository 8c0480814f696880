package kueuesetup_test

import (
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
	"github.com/trainyard-dev/trainyard/test/scenario"
)

// provisioningRequestCRD stands in for the cluster autoscaler's, whose part the spec plays.
const provisioningRequestCRD = `{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition,
  metadata: {name: provisioningrequests.autoscaling.x-k8s.io},
  spec: {group: autoscaling.x-k8s.io, scope: Namespaced, names: {kind: ProvisioningRequest, plural: provisioningrequests},
    versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}]}}`

const provisioningCheck = `{apiVersion: kueue.x-k8s.io/v1beta2, kind: ProvisioningRequestConfig, metadata: {name: NAMESPACE},
  spec: {provisioningClassName: best-effort-atomic-scale-up.autoscaling.x-k8s.io}}
---
{apiVersion: kueue.x-k8s.io/v1beta2, kind: AdmissionCheck, metadata: {name: NAMESPACE},
  spec: {controllerName: kueue.x-k8s.io/provisioning-request, parameters: {apiGroup: kueue.x-k8s.io, kind: ProvisioningRequestConfig, name: NAMESPACE}}}`

// provision waits for a ProvisioningRequest that has no answer yet, says that its nodes are there, and returns its UID.
func provision(ns scenario.Namespace) types.UID {
	GinkgoHelper()
	requests := &unstructured.UnstructuredList{Object: map[string]any{"apiVersion": "autoscaling.x-k8s.io/v1", "kind": "ProvisioningRequestList"}}
	var request *unstructured.Unstructured
	Eventually(func(g Gomega) {
		g.Expect(scenario.Client.List(scenario.Ctx, requests, ns.In())).To(Succeed())
		g.Expect(requests.Items).To(HaveLen(1))
		request = &requests.Items[0]
		conditions, _, _ := unstructured.NestedSlice(request.Object, "status", "conditions")
		g.Expect(conditions).To(BeEmpty())
	}).Should(Succeed())
	scenario.Patch(request, "status: {conditions: [{type: Provisioned, status: 'True', reason: Provisioned, lastTransitionTime: '2026-01-01T00:00:00Z'}]}")
	return request.GetUID()
}

func provisioningSpecs() {
	It("asks for its nodes again if its download has outlasted their booking, and doesn't download again", func() {
		ns := scenario.NewNamespace()
		ns.Apply(provisioningCheck)
		ns.AddCPUQueue(2, "admissionChecksStrategy: {admissionChecks: [{name: NAMESPACE}]}")
		node := ns.AddNode("booked", nil)
		job := ns.Submit("late", "runtimeRef: {name: torch-distributed}\n"+withDownload+
			"trainer: {numNodes: 2, resourcesPerNode: {requests: {cpu: 1}}, "+scenario.OnOwnNodes+"}", scenario.InQueue)
		first := provision(ns)
		download := job.Pod("dataset-initializer", 0)

		By("letting eleven minutes pass, in which the autoscaler takes the idle node away")
		Eventually(func() error {
			workload := job.Workload()
			workload.Status.AdmissionChecks[0].LastTransitionTime = metav1.NewTime(time.Now().Add(-11 * time.Minute))
			return scenario.Client.Status().Update(scenario.Ctx, workload, client.FieldOwner("spec"))
		}).Should(Succeed())
		expired := job.Workload()
		scenario.Patch(node, "spec: {unschedulable: true}")
		scenario.Exit(download, 0, "")

		// A new Workload tells this from an eviction by waitForPodsReady, which most clusters don't have.
		job.Workload(Not(HaveField("UID", expired.UID)))
		Expect(provision(ns)).NotTo(Equal(first))
		scenario.Patch(node, "spec: {unschedulable: false}")
		job.Await(api.PhaseRunning, scenario.InAttempt(2), scenario.Restarted(0))
		Expect(job.JobSet().Spec.ReplicatedJobs).To(ConsistOf(HaveField("Name", "node")))
	})
}
