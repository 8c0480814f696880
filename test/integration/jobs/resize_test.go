package jobs_test

import (
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
	"github.com/trainyard-dev/trainyard/test/scenario"
)

var _ = Describe("Without JobSet's ElasticJobSet gate", func() {
	It("kubectl scale resizes a job by a new attempt, and spends no restart", func() {
		job := ns.Submit("manual", twoNodes+"runPolicy: {elastic: {policy: Manual, minNodes: 1, maxNodes: 4}}")
		job.Await(api.PhaseRunning)
		before := uids(job.Pods())
		job.Scale(3)
		job.Await(api.PhaseRunning, scenario.OnNodes(3), scenario.Restarted(0), scenario.InAttempt(2))
		Expect(uids(job.LivePods())).NotTo(ContainElement(BeElementOf(before)))
		Expect(job.Phases()).To(ContainElement(api.PhaseScaling))
		Eventually(job.Events).Should(ContainElement(ContainSubstring("from 2 to 3 nodes by a new attempt")))
	})

	It("an Auto job stays at its minimum and says why, until it allows a restart", func() {
		ns.AddNode("a", nil)
		job := ns.Submit("auto", torch+"trainer: {resourcesPerNode: {requests: {cpu: 1}}, "+scenario.OnOwnNodes+"}\n"+
			"runPolicy: {elastic: {policy: Auto, minNodes: 1, maxNodes: 2}}")
		job.Await(api.PhaseRunning, scenario.OnNodes(1))
		Eventually(job.Condition).WithArguments(api.ConditionScalingLimited).Should(scenario.Because("NeedsRestart"))
		job.Patch("spec: {runPolicy: {elastic: {allowRestart: true}}}")
		job.Await(api.PhaseRunning, scenario.OnNodes(2), scenario.Restarted(0))
	})
})
