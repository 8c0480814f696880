package kueue_test

import (
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
	"github.com/trainyard-dev/trainyard/test/scenario"
)

var _ = It("A queued job that requests nothing is told that it takes no quota and gets no flavor", func() {
	const free, warning = "runtimeRef: {name: torch-distributed}", "requests nothing, so it takes no quota and gets no flavor"
	ns.Apply(scenario.Flavor("linux", "nodeLabels: {kubernetes.io/os: linux}"))
	ns.AddQueue("", scenario.Quota{Flavor: "linux", CPUs: 2})
	apply := func(name, spec string, labels ...string) string {
		file := scenario.File("job.yaml", scenario.Manifest(name, spec, labels...))
		output, err := scenario.Cluster.Command(scenario.Ctx, "kubectl", "apply", "--namespace", string(ns), "-f", file).CombinedOutput()
		Expect(err).NotTo(HaveOccurred(), "%s", output)
		return string(output)
	}
	Expect(apply("unqueued", free)).NotTo(ContainSubstring(warning))
	Expect(apply("paying", torch(1, ""), scenario.InQueue)).NotTo(ContainSubstring(warning))
	job := ns.Follow("free")
	Expect(apply(job.Name, free, scenario.InQueue)).To(And(ContainSubstring("Warning: spec.trainer.resourcesPerNode: "), ContainSubstring(warning)))

	job.Await(api.PhaseRunning)
	Expect(job.Condition(api.ConditionAdmitted)).To(scenario.Saying(warning))
	Expect(job.Pod("node", 0).Spec.NodeSelector).NotTo(HaveKey("kubernetes.io/os"))
})
