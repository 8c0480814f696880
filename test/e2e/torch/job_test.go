//go:build e2e

package torch_test

import (
	"fmt"
	"os"
	"path/filepath"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
	"github.com/trainyard-dev/trainyard/test/digits"
	"github.com/trainyard-dev/trainyard/test/scenario"
)

// checkpointEvery is in steps, of which a job makes ten in a second.
const checkpointEvery = 10

// job is examples/torch/train.py as a TrainJob with a workspace.
type job struct {
	*scenario.Job
	*digits.Training
}

// newJob prepares a job that trains without end.
func newJob() job {
	GinkgoHelper()
	ns := scenario.NewNamespace()
	// The pods' logs are long, so only a spec that fails prints them.
	path := filepath.Join(GinkgoT().TempDir(), "trace")
	trace, err := os.Create(path)
	Expect(err).NotTo(HaveOccurred())
	training, err := digits.Follow(scenario.Ctx, scenario.Cluster, string(ns), trace)
	Expect(err).NotTo(HaveOccurred())
	DeferCleanup(func() {
		training.Close()
		Expect(trace.Close()).To(Succeed())
		text, err := os.ReadFile(path)
		Expect(err).NotTo(HaveOccurred())
		AddReportEntry("pods", string(text), ReportEntryVisibilityNever)
		if CurrentSpecReport().Failed() {
			GinkgoWriter.Printf("%s", text)
		}
	})
	j := job{ns.Follow(digits.Name), training}
	j.setFlags("--steps=1000000", "--step-seconds=0.1")
	return j
}

func (j job) setFlags(flags ...string) {
	GinkgoHelper()
	Expect(j.SetFlags(append(flags, "--log-every=5", fmt.Sprint("--checkpoint-every=", checkpointEvery))...)).To(Succeed())
}

// submit applies the job, with these YAML fields in its trainer and its runPolicy.
func (j job) submit(trainer, runPolicy string, labels ...string) {
	GinkgoHelper()
	spec := "runtimeRef: {name: torch-distributed}\nworkspace: {size: 1Gi}\nrunPolicy: {" + runPolicy + "}\n" + j.Spec(trainer)
	j.Namespace.Apply(scenario.Manifest(digits.Name, spec, labels...))
}

// trains waits until so many workers, which began after a moment, have saved a checkpoint together.
func (j job) trains(workers int, since time.Time) {
	GinkgoHelper()
	Eventually(func() []digits.Line {
		if status := j.Status(); status.Phase.Final() {
			StopTrying(fmt.Sprintf("the job ended as %s: %s", status.Phase, status.Message)).Now()
		}
		return j.StepsSince(since)
	}).Should(ContainElement(Satisfy(func(line digits.Line) bool { return line.WorldSize == workers && line.Step%checkpointEvery == 0 })))
	Eventually(func(g Gomega) {
		for index := range workers {
			worker, _ := j.Worker(index)
			g.Expect(worker).To(And(HaveField("Time", BeTemporally(">", since)), HaveField("WorldSize", workers)))
		}
	}).Should(Succeed())
	j.Await(api.PhaseRunning, scenario.OnNodes(workers))
}

// signal signals the worker of a pod, and returns when it did and the pod's node.
func (j job) signal(index int, signal string) (time.Time, string) {
	GinkgoHelper()
	worker, _ := j.Worker(index)
	sent, err := j.Signal(scenario.Ctx, index, signal)
	Expect(err).NotTo(HaveOccurred())
	return sent, worker.Node
}

// finishAfterNextStart has the next workers hurry through 500 more steps, and end.
func (j job) finishAfterNextStart() {
	GinkgoHelper()
	steps := j.Lines(digits.Stepped)
	j.setFlags(fmt.Sprint("--steps=", steps[len(steps)-1].Step+500))
}

// succeeds waits for so many workers to end with a good model, and checks that no checkpoint was lost on the way.
func (j job) succeeds(workers int) api.TrainJobStatus {
	GinkgoHelper()
	status := j.Await(api.PhaseSucceeded)
	Expect(j.LivePods()).To(BeEmpty())
	Eventually(j.Pods).ShouldNot(ContainElement(HaveField("DeletionTimestamp", Not(BeNil()))))
	Eventually(j.Lines).WithArguments(digits.Tested).Should(And(HaveLen(workers), HaveEach(HaveField("Accuracy", BeNumerically(">", 0.9)))))
	j.keptItsCheckpoints()
	return status
}

// keptItsCheckpoints checks that every worker began at the last checkpoint that had been reported, or a later one.
func (j job) keptItsCheckpoints() {
	GinkgoHelper()
	steps := j.Lines(digits.Stepped)
	for _, worker := range j.Lines(digits.Began) {
		saved := 0
		for _, step := range steps {
			// A worker's own group can't make a step before it has begun.
			if step.Time.Before(worker.Time) && step.Step%checkpointEvery == 0 {
				saved = max(saved, step.Step)
			}
		}
		Expect(worker.Step).To(BeNumerically(">=", saved), "%s went back past the checkpoint", worker.Pod)
	}
}

// failure matches an entry of status.failures.
func failure(cause api.Cause, index int, node string, action api.Action, more ...OmegaMatcher) OmegaMatcher {
	return And(append(more,
		HaveField("Cause", cause), HaveField("Role", "node"), HaveField("Index", BeEquivalentTo(index)), HaveField("Node", node), HaveField("Action", action))...)
}

func exited(code int) OmegaMatcher { return HaveField("ExitCode", HaveValue(BeEquivalentTo(code))) }
