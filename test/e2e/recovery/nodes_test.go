//go:build e2e

package recovery_test

import (
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
	"github.com/trainyard-dev/trainyard/test/scenario"
)

// writer appends its pod's name to a file, without end.
const writer = `command: [sh, -c, 'mkdir -p /workspace/output; trap "" TERM; while :; do echo $POD >>/workspace/output/checkpoints; sleep 0.02; done'], terminationGracePeriodSeconds: 1`

func submitWriter() *scenario.Job {
	GinkgoHelper()
	job := job{trainer: writer, container: "env: [{name: POD, valueFrom: {fieldRef: {fieldPath: metadata.name}}}]"}.submit()
	Eventually(job.Condition).WithArguments(api.ConditionAgentsConnected).Should(scenario.Because("Connected"))
	return job
}

// submitBystander runs an agent on another node, which shows that the controller can hear.
func submitBystander(notOn string) *scenario.Job {
	GinkgoHelper()
	other := map[bool]string{false: "node-1", true: "node-2"}[notOn == "node-1"]
	job := job{trainer: "command: [sleep, '3600'], nodeSelector: {kubernetes.io/hostname: " + other + "}"}.submit()
	Eventually(job.Condition).WithArguments(api.ConditionAgentsConnected).Should(scenario.Because("Connected"))
	return job
}

// freeze stops one of the test cluster's processes until the function that it returns is called.
func freeze(pid int) (thaw func()) {
	GinkgoHelper()
	Expect(syscall.Kill(pid, syscall.SIGSTOP)).To(Succeed())
	thaw = func() { _ = syscall.Kill(pid, syscall.SIGCONT) }
	DeferCleanup(thaw)
	return thaw
}

// agentOf finds a pod's agent among this machine's processes, by the name that only that pod has in its variables.
func agentOf(pod *corev1.Pod) int {
	GinkgoHelper()
	folders, _ := filepath.Glob("/proc/[0-9]*")
	for _, folder := range folders {
		command, _ := os.ReadFile(folder + "/cmdline")
		env, _ := os.ReadFile(folder + "/environ")
		variables := strings.Split(string(env), "\x00")
		if strings.HasPrefix(string(command), "/run/trainyard/trainyard-agent\x00run") && slices.Contains(variables, "POD="+pod.Name) &&
			slices.Contains(variables, "TRAININGJOB_NAMESPACE="+pod.Namespace) {
			pid, _ := strconv.Atoi(filepath.Base(folder))
			return pid
		}
	}
	Fail("no agent runs in " + pod.Name)
	return 0
}

var _ = Describe("A node", Serial, func() {
	It("that is cut off from all but the volume is lost before it turns NotReady, and never writes after its successor has", func() {
		job := submitWriter()
		old := job.Pod("node", 0)
		submitBystander(old.Spec.NodeName)
		DeferCleanup(scenario.Cluster.PowerOn, scenario.Ctx, old.Spec.NodeName)
		DeferCleanup(scenario.Cluster.PowerOff, scenario.Ctx, old.Spec.NodeName)
		Expect(scenario.Cluster.CutOff(scenario.Ctx, old.Spec.NodeName)).To(Succeed())
		writes := func() ([]string, error) {
			text, err := output(job, "checkpoints")
			return strings.Fields(text), err
		}
		atTheCut, err := writes()
		Expect(err).NotTo(HaveOccurred())

		job.Await(api.PhaseRunning, scenario.Restarted(1), failures(And(podReplaced, HaveField("Cause", api.CauseNode), scenario.Because("NodeSilent"))))
		node := &corev1.Node{}
		Expect(scenario.Client.Get(scenario.Ctx, client.ObjectKey{Name: old.Spec.NodeName}, node)).To(Succeed())
		Expect(node.Status.Conditions).To(ContainElement(And(HaveField("Type", corev1.NodeReady), HaveField("Status", corev1.ConditionTrue))))

		successor := job.Pod("node", 0)
		Eventually(writes).Should(ContainElement(successor.Name))
		Consistently(func(g Gomega) {
			all, err := writes()
			g.Expect(err).NotTo(HaveOccurred())
			g.Expect(slices.Index(all, successor.Name)).To(BeNumerically(">", len(atTheCut)), "the old pod should have written on after the cut")
			g.Expect(slices.Compact(all)).To(Equal([]string{old.Name, successor.Name}))
		}).Should(Succeed())
	})

	// Each lasts for longer than two witnesses would take.
	DescribeTable("keeps its pod, and its program runs on", long, func(duration time.Duration, upset func(*corev1.Pod) (end func())) {
		job := submitWriter()
		pod := job.Pod("node", 0)
		bystander := submitBystander(pod.Spec.NodeName)
		end := upset(pod)
		written := 0
		Consistently(func(g Gomega) {
			// The file is read directly, since the API server may be the one that is away.
			files, _ := filepath.Glob(filepath.Join(scenario.Cluster.Dir, "volumes", "*", "output", "checkpoints"))
			before := written
			for _, file := range files {
				if text, _ := os.ReadFile(file); strings.HasPrefix(string(text), pod.Name) {
					written = len(text)
				}
			}
			g.Expect(written).To(BeNumerically(">", before))
		}, duration, 5*time.Second).Should(Succeed())
		end()
		for _, each := range []*scenario.Job{job, bystander} {
			Eventually(each.Condition).WithArguments(api.ConditionAgentsConnected).Should(scenario.Because("Connected"))
		}
		Consistently(job.Status, 20*time.Second).Should(And(scenario.Restarted(0), HaveField("Attempt.RestartsInPlace", BeZero()), scenario.InAttempt(1)))
		Expect(uids(job.Pods()...)).To(ConsistOf(pod.UID))
	},
		Entry("while its agent is paused", 50*time.Second, func(pod *corev1.Pod) func() { return freeze(agentOf(pod)) }),
		Entry("while the API server doesn't answer", 30*time.Second, func(*corev1.Pod) func() {
			record, err := os.ReadFile(filepath.Join(scenario.Cluster.Dir, "run", "apiserver"))
			Expect(err).NotTo(HaveOccurred())
			pid, err := strconv.Atoi(strings.Fields(string(record))[0])
			Expect(err).NotTo(HaveOccurred())
			return freeze(pid)
		}),
		Entry("while the controller is down for five minutes", 5*time.Minute, func(*corev1.Pod) func() {
			Expect(scenario.Cluster.KillController(scenario.Ctx)).To(Succeed())
			return func() { scenario.StartController() }
		}),
	)
})
