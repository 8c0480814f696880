//go:build e2e

package cli_test

import (
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
	"github.com/trainyard-dev/trainyard/test/scenario"
)

var _ = Describe("stacks", func() {
	It("shows which process is somewhere else than the others, and leaves the job running", func() {
		job := ns.Submit("hung", program(3, "python3", `import os, signal
def load(): print("there", flush=True); signal.pause(); load()
def reduce(): print("there", flush=True); signal.pause(); reduce()
load() if os.environ["TRAININGJOB_REPLICA_INDEX"] == "1" else reduce()`))
		job.Await(api.PhaseRunning)
		Eventually(func() []string { return lines(succeeds("logs hung --prefix=false")) }).Should(HaveExactElements("there", "there", "there"))

		Expect(succeeds("stacks hung")).To(MatchRegexp(`(?s)^rank 1 in pod node\[1\]:\n.* in load\n\nranks 0,2:\n.* in reduce\n$`))
		Expect(job.Status()).To(And(HaveField("Phase", api.PhaseRunning), scenario.Restarted(0)))

		grantViewer()
		Eventually(func() string { return refuses("stacks hung --as viewer") }).Should(ContainSubstring("the right to create pods/exec"))
	})

	It("says why a job has none", func() {
		shellOnly := ns.Submit("shell", program(1, "sh", idle))
		bare := ns.Submit("bare", program(1, "sh", idle)+"runPolicy: {agent: Disabled}")
		ns.Submit("paused", program(1, "sh", idle)+"suspend: true")
		shellOnly.Await(api.PhaseRunning)
		bare.Await(api.PhaseRunning)

		Eventually(func() string { return refuses("stacks shell") }).Should(ContainSubstring("no Python process with the agent's hook runs in pod node[0]"))
		Expect(refuses("stacks bare")).To(ContainSubstring("runPolicy.agent is Disabled"))
		Expect(refuses("stacks paused")).To(ContainSubstring("has no running pod"))
	})
})
