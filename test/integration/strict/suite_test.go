// Package strict_test runs jobs on a cluster like a cloud's: its default storage is a zonal disk, and its only GPU node is
// tainted. The nodes are simulated. The specs that take real pods are in test/e2e/frameworks.
package strict_test

import (
	"testing"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"

	"github.com/trainyard-dev/trainyard/test/cluster"
	"github.com/trainyard-dev/trainyard/test/scenario"
)

func TestStrict(t *testing.T) {
	RegisterFailHandler(Fail)
	RunSpecs(t, "A strict cluster")
}

// gpuNode is the last of five nodes, and in zone-1. Half of the others are in the zone that has no GPU.
const gpuNode = "node-5"

var _ = scenario.Suite(cluster.Options{Nodes: 5, GPUNodes: 1}, nil)

const (
	torch   = "runtimeRef: {name: torch-distributed}\n"
	dataset = "initializer: {dataset: {storageUri: 's3://data/clicks'}}\n"
	both    = "initializer: {dataset: {storageUri: 's3://data/clicks'}, model: {storageUri: 'hf://owner/name'}}\n"
)

var ns scenario.Namespace

var _ = BeforeEach(func() { ns = scenario.NewNamespace() })

func workspaceOf(job *scenario.Job) *corev1.PersistentVolumeClaim {
	GinkgoHelper()
	claim := &corev1.PersistentVolumeClaim{}
	Expect(ns.Get(job.Name+"-workspace", claim)).To(Succeed())
	return claim
}

func on(node string) OmegaMatcher { return HaveField("Spec.NodeName", node) }
