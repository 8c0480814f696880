// Package kueue_test runs jobs under the released Kueue controller, on simulated nodes. Every spec has a
// queue of its own, whose quota its live pods must never pass.
package kueue_test

import (
	"fmt"
	"testing"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/trainyard-dev/trainyard/test/cluster"
	"github.com/trainyard-dev/trainyard/test/scenario"
)

func TestKueue(t *testing.T) {
	RegisterFailHandler(Fail)
	RunSpecs(t, "Kueue")
}

var _ = scenario.Suite(cluster.Options{Nodes: 4, ElasticJobSet: true}, func() {
	Expect(scenario.Cluster.StartKueue(scenario.Ctx, cluster.KueueOptions{})).To(Succeed())
})

var ns scenario.Namespace

var _ = BeforeEach(func() { ns = scenario.NewNamespace() })

// torch returns the spec of a job whose nodes have one CPU each. trainer is further fields of its trainer.
func torch(nodes int, trainer string) string {
	return fmt.Sprintf("runtimeRef: {name: torch-distributed}\ntrainer: {numNodes: %d, resourcesPerNode: {requests: {cpu: 1}}, %s}\n", nodes, trainer)
}

// servers returns the spec of a job with one trainer of one CPU, and a parameter server of two.
func servers(restart string) string {
	return "runtimeRef: {name: paddle-parameter-server}\ntrainer: {numNodes: 1, resourcesPerNode: {requests: {cpu: 1}}}\n" +
		"roles: [{name: pserver, resources: {requests: {cpu: 2}}}]\nrunPolicy: {restart: {" + restart + "}}\n"
}

func awaitReserved(cpus int) {
	GinkgoHelper()
	Eventually(ns.ReservedCPUs).Should(BeEquivalentTo(cpus))
}
