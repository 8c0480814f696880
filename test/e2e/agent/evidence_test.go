//go:build e2e

package agent_test

import (
	"fmt"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/samber/lo"

	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
	"github.com/trainyard-dev/trainyard/test/scenario"
)

var _ = Describe("A failed rank", func() {
	for _, f := range []struct {
		name          string
		code          int
		error, detail string
	}{
		{"KeyError", 1, keyError, "in misbehave"},
		{"SyntaxError", 1, "SyntaxError: invalid syntax", "def step(:"},
		{"ImportError", 1, "ModuleNotFoundError: No module named 'flash_attention'", "in misbehave"},
		{"segfault", 139, "Segmentation fault (SIGSEGV)", "in misbehave"},
		{"kill", 137, "Killed (SIGKILL)", "step 3"},
	} {
		It("is named after a "+f.name, long, func() {
			job := job{trainer: "numNodes: 2, numProcPerNode: 1, " + torchrun, env: fault(f.name, 1), runPolicy: noRetries}.submit()
			job.Await(api.PhaseFailed, blames(1, 1, f.code, f.error, scenario.Saying(f.detail)), HaveField("Message", HavePrefix(f.error)))
		})

		It("is named after a "+f.name+", among four in its pod and inside bash", lo.Ternary(f.name == "segfault", nil, long), func() {
			trainer := "numNodes: 2, numProcPerNode: 4, command: [bash, -c, 'cd /app && torchrun train.py; exit $?']"
			job := job{trainer: trainer, env: fault(f.name, 6), runPolicy: noRetries}.submit()
			job.Await(api.PhaseFailed, blames(1, 6, f.code, f.error, scenario.Saying(f.detail)))
		})
	}

	for _, flush := range []int{0, 5} {
		slowToExit := func() {
			env := fault("KeyError", 1) + fmt.Sprintf("{name: FLUSH, value: '%d'},", flush)
			job := job{trainer: "numNodes: 2, " + torchrun, env: env}.submit()
			Eventually(job.Status).Should(HaveField("Failures", Not(BeEmpty())))
			Expect(job.Status()).To(blames(1, 1, 1, keyError))
			Eventually(trainyard).WithArguments(job, "logs --previous").Should(ContainSubstring("node[1]: step 3"))
		}
		It(fmt.Sprintf("gets the blame though it tidies up for %d s", flush), lo.Ternary(flush > 0, nil, long), slowToExit)
		It(fmt.Sprintf("gets the blame though it tidies up for %d s, every time", flush), long, MustPassRepeatedly(10), slowToExit)
	}

	DescribeTable("is named though the command replaces PYTHONPATH", long, func(nodes, processes int) {
		trainer := fmt.Sprintf("numNodes: %d, numProcPerNode: %d, command: [bash, -c, 'PYTHONPATH=/app torchrun /app/train.py']", nodes, processes)
		job := job{trainer: trainer, env: fault("KeyError", 1) + "{name: FLUSH, value: '5'},", runPolicy: noRetries}.submit()
		job.Await(api.PhaseFailed, blames(nodes-1, 1, 1, keyError))
	}, Entry("in one pod", 1, 2), Entry("in two", 2, 1))

	DescribeTable("is named under another launcher", long, func(trainer string, index, code int, errorLine string) {
		job := job{trainer: "image: example.com/launchers:1, " + trainer, env: fault("kill", 1), runPolicy: noRetries}.submit()
		job.Await(api.PhaseFailed, blames(index, 1, code, errorLine))
	},
		Entry("deepspeed", "numNodes: 2, command: [deepspeed, /app/train.py]", 1, 137, "Killed"),
		Entry("accelerate", "command: [accelerate, launch, --multi_gpu, --num_processes=2, /app/train.py]", 0, 137, "Killed"),
		Entry("Lightning", "command: [python, /app/with_lightning.py]", 0, 1, keyError),
	)

	It("is named with a SyntaxError in the script itself", long, func() {
		job := job{trainer: "command: [sh, -c, 'echo \"def (\" >/tmp/train.py; torchrun /tmp/train.py']", runPolicy: noRetries}.submit()
		job.Await(api.PhaseFailed, blames(0, 0, 1, "SyntaxError: invalid syntax", scenario.Saying("/tmp/train.py")))
	})

	DescribeTable("is named with the last words that torchrun has sent to a file", long, func(script string, code int, errorLine string, also OmegaMatcher) {
		job := job{trainer: "command: [torchrun, --redirects=3, --no-python, sh, -c, '" + script + "']", runPolicy: noRetries}.submit()
		job.Await(api.PhaseFailed, blames(0, 0, code, errorLine, also))
	},
		Entry("from standard output", "echo no such shard; exit 9", 9, "no such shard", scenario.Because("Error")),
		Entry("from standard error", "echo loading; echo no such shard >&2; exit 9", 9, "no such shard", scenario.Saying("loading")),
		Entry("from both", "echo Connection closed by peer >&2; echo step 5; kill -ABRT 0", 134, "Aborted", scenario.Because("PeerLost")),
	)

	It("is named with its own words if it is no Python", long, func() {
		job := job{trainer: "command: [torchrun, --no-python, sh, -c, 'echo the mesh is torn; exit 9']", runPolicy: noRetries}.submit()
		job.Await(api.PhaseFailed, blames(0, 0, 9, "Last output: the mesh is torn"))
	})
})

var _ = Describe("A crash that an elastic launcher retries", func() {
	elastic := func(limit int) *scenario.Job {
		policy := fmt.Sprintf("restart: {limit: %d}, elastic: {policy: Manual, minNodes: 2, maxNodes: 3}", limit)
		return job{trainer: "numNodes: 2, command: [torchrun, --no-python, python, -c, import flash_attention]", runPolicy: policy}.submit()
	}

	It("fails a job with no retries at once", long, func() {
		status := elastic(0).Await(api.PhaseFailed, scenario.Restarted(0))
		Expect(status.Failures).To(HaveExactElements(HaveField("Error", HavePrefix("ModuleNotFoundError"))))
	})

	It("is shown, counted and bounded", func() {
		job := elastic(2)
		status := job.Await(api.PhaseFailed, scenario.Restarted(2), scenario.InAttempt(1))
		retried := And(HaveField("Action", api.ActionRestartWorkers), HaveField("Error", HavePrefix("ModuleNotFoundError")))
		Expect(status.Failures).To(HaveExactElements(retried, retried, HaveField("Action", api.ActionEndJob)))
	})

	It("is counted each time, though the workers start again within the second", long, func() {
		trainer := "command: [torchrun, --max-restarts=100, --no-python, sh, -c, 'sleep 1; echo round $TORCHELASTIC_RESTART_COUNT; exit 9']"
		status := job{trainer: trainer, runPolicy: "restart: {limit: 2}"}.submit().Await(api.PhaseFailed, scenario.Restarted(2))
		inRound := func(number string) OmegaMatcher { return HaveField("Error", HaveSuffix("round "+number)) }
		Expect(status.Failures).To(HaveExactElements(inRound("0"), inRound("1"), inRound("2")))
	})
})
