//go:build e2e

package recovery_test

import (
	"fmt"
	"io"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"

	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
	"github.com/trainyard-dev/trainyard/test/digits"
	"github.com/trainyard-dev/trainyard/test/scenario"
)

// training is examples/torch on two pods.
type training struct {
	*scenario.Job
	*digits.Training
}

func train(runPolicy string, flags ...string) training {
	GinkgoHelper()
	ns := scenario.NewNamespace()
	followed, err := digits.Follow(scenario.Ctx, scenario.Cluster, string(ns), io.Discard)
	Expect(err).NotTo(HaveOccurred())
	DeferCleanup(followed.Close)
	t := training{Training: followed}
	t.setFlags(flags...)
	t.Job = ns.Submit(digits.Name, "runtimeRef: {name: torch-distributed}\nworkspace: {size: 1Gi}\nrunPolicy: {"+runPolicy+"}\n"+
		followed.Spec("numNodes: 2, terminationGracePeriodSeconds: 3"))
	return t
}

func (t training) setFlags(flags ...string) {
	GinkgoHelper()
	Expect(t.SetFlags(append(flags, "--log-every=1", "--checkpoint-every=7", "--output="+digits.Shared)...)).To(Succeed())
}

// weights waits for the end, and returns a digest of the model's bytes.
func (t training) weights() string {
	GinkgoHelper()
	t.Await(api.PhaseSucceeded)
	const digest = `import hashlib, sys, torch
saved = torch.load(sys.argv[1])
print(saved["step"], hashlib.sha256(b"".join(tensor.numpy().tobytes() for tensor in saved["model"].values())).hexdigest())`
	tools, err := exec.Command("bash", "-c", `source "$0/hack/lib.sh" && printf %s "$TOOLS"`, scenario.Cluster.Root).Output()
	Expect(err).NotTo(HaveOccurred())
	checkpoint := filepath.Join(scenario.Cluster.Dir, digits.Name, string(t.Namespace), "checkpoint.pt")
	text, err := exec.Command(filepath.Join(string(tools), "torch", "bin", "python"), "-c", digest, checkpoint).CombinedOutput()
	Expect(err).NotTo(HaveOccurred(), "%s", text)
	return string(text)
}

var _ = DescribeTable("A run with ten faults ends with the same weights as a run with none", Serial, long, func(standby bool) {
	t := train(fmt.Sprintf("stallTimeoutSeconds: 20, restart: {limit: 20, standby: %t}", standby), "--steps=1000000", "--step-seconds=0.1")
	signal := func(index int, name string) func() {
		return func() { Expect(t.Signal(scenario.Ctx, index, name)).Error().NotTo(HaveOccurred()) }
	}
	faults := []struct {
		name   string
		strike func()
		// step matches the failure.
		step OmegaMatcher
	}{
		{"killing rank 1", signal(1, "KILL"), inPlace},
		{"a segmentation fault in rank 0", signal(0, "SEGV"), inPlace},
		{"deleting pod 0", func() { t.Namespace.Kubectl("delete", "pod", t.Pod("node", 0).Name, "--wait=false") }, podReplaced},
		{"freezing rank 1", signal(1, "STOP"), And(inPlace, scenario.Because("Stalled"))},
		{"killing rank 1, which is blamed twice running", signal(1, "KILL"), podReplaced},
		{"draining pod 1", func() { scenario.Evict(t.Pod("node", 1)) }, podReplaced},
		{"killing rank 0 and the controller", func() {
			signal(0, "KILL")()
			scenario.StartController()
		}, inPlace},
		{"cutting the power of pod 0's node", func() {
			node := t.Pod("node", 0).Spec.NodeName
			DeferCleanup(scenario.Cluster.PowerOn, scenario.Ctx, node)
			Expect(scenario.Cluster.PowerOff(scenario.Ctx, node)).To(Succeed())
		}, HaveField("Cause", api.CauseNode)},
		{"deleting pod 1 by force", func() { t.Namespace.Kubectl("delete", "pod", t.Pod("node", 1).Name, "--force") }, podReplaced},
		{"aborting rank 0", signal(0, "ABRT"), inPlace},
	}
	var struck time.Time
	lastStep, coldStarts := 0, 0
	for i, fault := range faults {
		// Each rank prints a line for each step. A start that fails sooner than this would be repeated in new pods.
		Eventually(func() int { return len(t.StepsSince(struck)) }).Should(BeNumerically(">", 2*110))
		t.Await(api.PhaseRunning, scenario.Restarted(i))
		if standby {
			Eventually(t.Condition).WithArguments(api.ConditionStandbyReady).Should(HaveField("Status", BeEquivalentTo(corev1.ConditionTrue)))
			coldStarts += strings.Count(t.Condition(api.ConditionStandbyReady).Message, "was cold")
			Expect(coldStarts).To(BeNumerically("<=", 2), "only a standby that a busy machine holds up may go unused")
		}
		if steps := t.StepsSince(struck); i == len(faults)-1 {
			lastStep = steps[len(steps)-1].Step + 200
			t.setFlags(fmt.Sprint("--steps=", lastStep))
		}
		By(fault.name)
		struck = time.Now()
		fault.strike()
		Eventually(t.Status).Should(scenario.Restarted(i + 1))
		recorded := t.Status().Failures
		Expect(recorded[len(recorded)-1]).To(fault.step)
	}
	withFaults := t.weights()
	Expect(t.Status()).To(And(scenario.Restarted(len(faults)), scenario.InAttempt(1)))

	By("training with no fault")
	undisturbed := train("", fmt.Sprint("--steps=", lastStep))
	Expect(withFaults).To(And(HavePrefix(fmt.Sprint(lastStep, " ")), Equal(undisturbed.weights())))
	Expect(undisturbed.Status()).To(scenario.Restarted(0))
}, Entry("with cold starts", false), Entry("with standby", true))
