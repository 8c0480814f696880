package accepted_test

import (
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/trainyard-dev/trainyard/test/scenario"
)

var _ = Describe("A value that the controller could not read is never stored", func() {
	job := func(fields string) error {
		return ns.TryApply(scenario.Manifest("job", "runtimeRef: {name: torch-distributed}\nsuspend: true\n"+fields))
	}

	It("in a quantity", func() {
		cpu := func(amount string) error { return job("trainer: {resourcesPerNode: {limits: {cpu: " + amount + "}}}") }
		for _, amount := range []string{`"1e-999999999"`, `"12345678901234567890e999999999"`, `"1e1.5"`} {
			Expect(cpu(amount)).To(MatchError(ContainSubstring("spec.trainer.resourcesPerNode.limits.cpu")))
		}
		for _, amount := range []string{"2", `"0.5"`, "2500m", `"1e3"`, "1.5Gi"} {
			Expect(cpu(amount)).To(Succeed())
		}
	})

	It("in a time", func() {
		Expect(job(`runtimePatches: [{manager: example.com/a, time: "2026-01-02t03:04:05z"}]`)).To(MatchError(ContainSubstring("spec.runtimePatches[0].time")))
		Expect(job(`runtimePatches: [{manager: example.com/a, time: "2026-01-02T03:04:05+01:00"}]`)).To(Succeed())
	})

	It("in a port", func() {
		port := func(port string) error {
			return ns.TryApply(`{apiVersion: trainyard.dev/v1alpha1, kind: TrainingRuntime, metadata: {name: custom}, spec: {template: {spec: {replicatedJobs:
  [{name: node, template: {spec: {template: {spec: {containers: [{name: node, readinessProbe: {tcpSocket: {port: ` + port + `}}}]}}}}}]}}}}`)
		}
		Expect(port("99999999999")).To(MatchError(ContainSubstring("tcpSocket.port")))
		Expect(port("8080")).To(Succeed())
		Expect(port("http")).To(Succeed())
	})
})
