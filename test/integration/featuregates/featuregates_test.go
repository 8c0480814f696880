// Package featuregates_test runs jobs against an API server whose feature gates are off, as they are in older versions.
package featuregates_test

import (
	"testing"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
	"github.com/trainyard-dev/trainyard/test/cluster"
	"github.com/trainyard-dev/trainyard/test/scenario"
)

func TestFeatureGates(t *testing.T) {
	RegisterFailHandler(Fail)
	RunSpecs(t, "Feature gates")
}

var _ = scenario.Suite(cluster.Options{}, func() {
	// An API server that is starting refuses even what RBAC allows, which would fail the suite.
	Expect(scenario.Cluster.StopController(scenario.Ctx)).To(Succeed())
	Expect(scenario.Cluster.RestartAPIServer(scenario.Ctx,
		"--feature-gates=DynamicResourceAllocation=false,PodLevelResources=false,UserNamespacesSupport=false")).To(Succeed())
	scenario.StartController()
})

var _ = DescribeTable("A job whose pods would lose a field gets none, and says which feature it needs", func(gate, ofRuntime, ofTrainer string) {
	ns := scenario.NewNamespace()
	ns.Apply(`{apiVersion: trainyard.dev/v1alpha1, kind: TrainingRuntime, metadata: {name: custom}, spec: {template: {spec: {
  replicatedJobs: [{name: node, template: {metadata: {labels: {trainyard.dev/trainjob-ancestor-step: trainer}},
    spec: {template: {spec: {containers: [{name: node, image: train}], ` + ofRuntime + `}}}}}]}}}}`)
	job := ns.Submit("needy", "runtimeRef: {kind: TrainingRuntime, name: custom}\ntrainer: {"+ofTrainer+"}")
	job.Await(api.PhasePending, scenario.Because("JobSetRefused"), scenario.Saying(gate), scenario.Saying(`role "node"`))
	Expect(job.JobSet()).To(BeNil())
},
	Entry("for devices", "DynamicResourceAllocation", "", "resourceClaimsPerNode: [{name: gpus, resourceClaimTemplateName: gpus}]"),
	Entry("for the resources of a whole pod", "PodLevelResources", "resources: {limits: {cpu: 1}}", ""),
	Entry("for a user namespace", "UserNamespacesSupport", "hostUsers: false", ""),
)
