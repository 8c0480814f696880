//go:build e2e

package recipes_test

import (
	"fmt"
	"path/filepath"
	"slices"
	"strconv"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/samber/lo"

	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
	"github.com/trainyard-dev/trainyard/test/scenario"
)

// The recipes save every 20 steps, and an epoch has 16. So nothing but a signal saves the three steps at which one is sent.
const (
	lastCompleteStep = 40
	tornStep         = 60
	signalledStep    = 67
	evictedStep      = 73
	// suspendedStep ends an epoch.
	suspendedStep = 96
	lastStep      = 200
)

// killWhileSaving kills the rank that observe.py holds in the middle of a file. It returns the path of another file which that save left.
func (t training) killWhileSaving(rank int) (leftover string) {
	GinkgoHelper()
	torn := t.awaitNote(rank, `torn /workspace/output/(\S+) by process (\d+)`)
	leftover = t.output(filepath.Dir(torn[0]), "leftover")
	Expect(leftover).To(BeARegularFile())
	// The other rank has the time to finish its own files.
	Consistently(t.checkpoint).WithArguments(tornStep, "complete").ShouldNot(BeAnExistingFile())
	t.signal(rank, "KILL", torn[1])
	return leftover
}

func between(first, last int) []int { return lo.RangeFrom(first, last-first+1) }

// reporting matches a status with a loss, and a percentage in that range.
func reporting(least, most int) OmegaMatcher {
	isLoss := WithTransform(func(text string) (float64, error) { return strconv.ParseFloat(text, 64) }, BeNumerically(">", 0))
	return HaveField("TrainerStatus", And(Not(BeNil()),
		HaveField("ProgressPercentage", HaveValue(And(BeNumerically(">=", least), BeNumerically("<=", most)))),
		HaveField("EstimatedRemainingSeconds", Not(BeNil())),
		HaveField("Metrics", ContainElement(And(HaveField("Name", "loss"), HaveField("Value", isLoss))))))
}

var _ = DescribeTable("A recipe that is killed in a save, signalled, evicted and suspended ends with the weights of an undisturbed run",
	func(recipe string, tornRank int, weights string) {
		script := filepath.Join("examples/recipes", recipe, "train.py")

		By("running undisturbed, from no checkpoint")
		undisturbed := runUndisturbed(script)
		undisturbed.Await(api.PhaseSucceeded, scenario.Restarted(0), reporting(100, 100))

		By("killing a rank in the middle of a save")
		t := observe(script, "", fmt.Sprintf("--tear %d %d --slow %d --await-sigterm %d %d %d",
			tornRank, tornStep, signalledStep-1, signalledStep, evictedStep, suspendedStep))
		leftover := t.killWhileSaving(tornRank)
		process := t.awaitStep(signalledStep)
		Expect(t.checkpoint(tornStep, "complete")).To(BeARegularFile())
		Expect(leftover).NotTo(BeAnExistingFile())

		By("reading its progress")
		t.Await(api.PhaseRunning, reporting(100*tornStep/lastStep, 100*signalledStep/lastStep))

		// Neither Trainyard nor torchrun knows of this signal, so the job would succeed if the ranks exited with 0.
		By("sending SIGTERM to one rank alone")
		t.signal(1, "TERM", process)
		t.awaitStep(evictedStep)
		Expect(t.checkpoint(signalledStep, "complete")).To(BeARegularFile())

		By("evicting a pod")
		scenario.Evict(t.Pod("node", 1))
		t.awaitStep(suspendedStep)
		Expect(t.checkpoint(evictedStep, "complete")).To(BeARegularFile())

		By("suspending the job")
		t.Suspend()
		Expect(t.checkpoint(suspendedStep, "complete")).To(BeARegularFile())
		Expect(t.output("final")).NotTo(BeAnExistingFile())
		Expect(t.Status()).NotTo(reporting(100, 100))
		Expect(t.Condition(api.ConditionGracePeriodExceeded).Status).NotTo(BeEquivalentTo("True"))

		By("resuming it")
		t.Patch("spec: {suspend: false}")
		t.Await(api.PhaseSucceeded, reporting(100, 100))
		// Only the kill has cost any steps.
		for rank := range 2 {
			Expect(t.steps(rank)).To(Equal(slices.Concat(between(1, tornStep), between(lastCompleteStep+1, lastStep))), "rank %d", rank)
		}
		Expect(filepath.Glob(t.output("checkpoints", "*"))).To(HaveLen(2))
		found := digests(t.output("final", weights), undisturbed.output("final", weights))
		Expect(found[0]).To(Equal(found[1]))
	},
	// Rank 0 marks a checkpoint as complete, so the harder case is that another rank is late with its file.
	Entry("transformers", "transformers", 1, "model.safetensors"),
	Entry("Accelerate", "accelerate", 1, "model.safetensors"),
	Entry("DeepSpeed", "deepspeed", 1, "pytorch_model.bin"),
	// Under DDP, Lightning's rank 0 writes it all.
	Entry("Lightning", "lightning", 0, "model.ckpt"),
)

var _ = It("A stock Trainer script that is killed in a save never trains again", func() {
	t := observe(testdata+"stock.py", "restart: {limit: 1}", fmt.Sprint("--tear 1 ", tornStep))
	t.killWhileSaving(1)
	failures := t.Await(api.PhaseFailed).Failures
	Expect(failures[len(failures)-1].Message).To(ContainSubstring("_load_rng_state"))
	Expect(t.steps(1)).To(Equal(between(1, tornStep)))
})
