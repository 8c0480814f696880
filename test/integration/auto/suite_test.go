// Package auto_test lets the planner size jobs, against a real scheduler and with JobSet's ElasticJobSet gate on.
package auto_test

import (
	"fmt"
	"testing"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
	"github.com/trainyard-dev/trainyard/test/cluster"
	"github.com/trainyard-dev/trainyard/test/scenario"
)

func TestAuto(t *testing.T) {
	RegisterFailHandler(Fail)
	RunSpecs(t, "Auto")
}

var _ = scenario.Suite(cluster.Options{Nodes: cluster.NoNodes, ElasticJobSet: true}, nil, "--max-load=0.75", "--node-loss-grace=1s")

var ns scenario.Namespace

var _ = BeforeEach(func() { ns = scenario.NewNamespace() })

const gpu = "nvidia.com/gpu"

// addNode adds a node that has no CPUs unless they are what it is given. The load is the whole
// cluster's, so only one spec may use them.
func addNode(name string, kind corev1.ResourceName, count int64) *corev1.Node {
	GinkgoHelper()
	return ns.AddNode(name, func(node *corev1.Node) {
		for _, list := range []corev1.ResourceList{node.Status.Capacity, node.Status.Allocatable} {
			delete(list, corev1.ResourceCPU)
			list[kind] = *resource.NewQuantity(count, resource.DecimalSI)
		}
	})
}

func limits(kind corev1.ResourceName, count int) string {
	return fmt.Sprintf("{limits: {%s: %d}}", kind, count)
}

// auto returns the spec of an Auto job. bounds is further fields of runPolicy.elastic.
func auto(runtime, resources, bounds string) string {
	return fmt.Sprintf("runtimeRef: {name: %s-distributed}\ntrainer: {resourcesPerNode: %s, %s}\nrunPolicy: {elastic: {policy: Auto, %s}}\n",
		runtime, resources, scenario.OnOwnNodes, bounds)
}

// addPod adds a pod that is nobody's, and returns a function that reads it.
func addPod(name, resources string) func() *corev1.Pod {
	GinkgoHelper()
	ns.Apply(fmt.Sprintf("{apiVersion: v1, kind: Pod, metadata: {name: %s}, spec: {containers: [{name: web, image: web, resources: %s}], %s}}",
		name, resources, scenario.OnOwnNodes))
	return func() *corev1.Pod {
		pod := &corev1.Pod{}
		Expect(ns.Get(name, pod)).To(Succeed())
		return pod
	}
}

func beRunning() OmegaMatcher { return HaveField("Status.Phase", corev1.PodRunning) }

// settlesAt waits until the job runs at that size, still in its first attempt.
func settlesAt(job *scenario.Job, nodes int) {
	GinkgoHelper()
	job.Await(api.PhaseRunning, scenario.OnNodes(nodes), scenario.InAttempt(1))
}
