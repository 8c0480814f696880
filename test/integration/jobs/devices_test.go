package jobs_test

import (
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"k8s.io/apimachinery/pkg/util/version"

	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
	"github.com/trainyard-dev/trainyard/test/scenario"
)

func servesDRA() bool {
	GinkgoHelper()
	server, err := scenario.Clientset.Discovery().ServerVersion()
	Expect(err).NotTo(HaveOccurred())
	return version.MustParseGeneric(server.GitVersion).AtLeast(version.MajorMinor(1, 34))
}

var _ = Describe("A job with resource claims", func() {
	It("gets devices of its own for each pod from the real scheduler", func() {
		if !servesDRA() {
			Skip("resource.k8s.io/v1 needs Kubernetes 1.34")
		}
		for _, name := range []string{"a", "b"} {
			node := ns.AddNode(name, nil)
			ns.Apply(`apiVersion: resource.k8s.io/v1
kind: ResourceSlice
metadata: {name: ` + node.Name + `}
spec:
  driver: NAMESPACE.example.com
  nodeName: ` + node.Name + `
  pool: {name: ` + node.Name + `, generation: 1, resourceSliceCount: 1}
  devices: [{name: gpu-0}, {name: gpu-1}]`)
		}
		ns.Apply(`apiVersion: resource.k8s.io/v1
kind: DeviceClass
metadata: {name: NAMESPACE}
spec: {selectors: [{cel: {expression: 'device.driver == "NAMESPACE.example.com"'}}]}
---
apiVersion: resource.k8s.io/v1
kind: ResourceClaimTemplate
metadata: {name: two-gpus}
spec: {spec: {devices: {requests: [{name: gpus, exactly: {deviceClassName: NAMESPACE, count: 2}}]}}}`)
		job := ns.Submit("devices", torch+"trainer: {numNodes: 2, resourceClaimsPerNode: [{name: gpus, resourceClaimTemplateName: two-gpus}], "+
			scenario.OnOwnNodes+"}\nroles: [{name: node, resources: {requests: {cpu: 8}}}]")
		job.Await(api.PhaseRunning)
		first, second := job.Pod("node", 0), job.Pod("node", 1)
		Expect(first.Spec.NodeName).NotTo(Equal(second.Spec.NodeName), "each node has devices for one pod")
		Expect(first.Spec.Containers[0].Resources.Claims).To(ConsistOf(HaveField("Name", "gpus")))
		Expect(first.Spec.Containers[0].Env).To(ContainElement(And(HaveField("Name", "PET_NPROC_PER_NODE"), HaveField("Value", "gpu"))))

		// The devices come free for the next attempt.
		scenario.Exit(first, 1, "")
		job.Await(api.PhaseRunning, scenario.Restarted(1))
	})
})
