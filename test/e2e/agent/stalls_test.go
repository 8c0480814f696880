//go:build e2e

package agent_test

import (
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
	"github.com/trainyard-dev/trainyard/test/scenario"
)

var _ = Describe("One rank of three that skips a collective and sleeps", func() {
	const where = "rank 1 is at /app/train.py:27 in misbehave"

	It("gets the blame for a restart, with a timeout", func() {
		// Each import then prints a line. On a busy machine, silent imports could outlast the timeout.
		const loudImports = "{name: PYTHONPROFILEIMPORTTIME, value: '1'},"
		job := job{trainer: "numNodes: 3, " + torchrun, env: loudImports + fault("sleep", 1), runPolicy: "stallTimeoutSeconds: 30"}.submit()
		job.Await(api.PhaseSucceeded, scenario.Restarted(1), blames(1, 1, 137, "No output or progress for 30s; "+where, scenario.Because("Stalled")))
		Expect(job.Events()).To(ContainElement(And(HavePrefix("Stalled: "), ContainSubstring("ranks 0,2:"))))
	})

	It("is shown, and left running, with no setting", long, func() {
		job := job{trainer: "numNodes: 3, " + torchrun, env: fault("sleep", 1)}.submit()
		Eventually(trainyard).WithArguments(job, "stacks").Should(MatchRegexp(`(?s)rank 1 in pod node\[1\]:.*train.py:27 in misbehave.*ranks 0,2:.*in all_reduce`))
		Eventually(job.Status, 12*time.Minute, time.Second).Should(scenario.Because("Stalled"))
		Expect(job.Condition(api.ConditionStalled)).To(And(scenario.Saying("No output or progress for 10m0s; "+where), scenario.Saying("in all_reduce")))
		Expect(trainyard(job, "status")).To(ContainSubstring("/app/train.py:27 in misbehave"))
		job.Await(api.PhaseRunning, scenario.Restarted(0), scenario.OnNodes(3))
	})
})

var _ = Describe("transformers' Trainer", func() {
	It("shows its percentage, ETA and loss with no change", long, func() {
		job := job{trainer: "image: example.com/launchers:1, command: [python, /app/with_trainer.py]", env: "{name: http_proxy, value: 'http://127.0.0.1:1'},"}.submit()
		Eventually(job.Namespace.Kubectl).WithArguments("get", "trainjobs").Should(MatchRegexp(`Running +1/1 +0 +\d+% +\d+[ms]\w* +\d[\d.]+ `))
		Expect(trainyard(job, "status")).To(And(MatchRegexp(`Progress: +\d+%`), MatchRegexp(`(?i)loss\W+\d`)))
		Eventually(job.Status, 10*time.Minute, time.Second).Should(HaveField("Phase", api.PhaseSucceeded))
		Expect(job.Status().ProgressSummary).To(And(HaveField("Done", "100%"), HaveField("ETA", BeEmpty())))
	})
})
