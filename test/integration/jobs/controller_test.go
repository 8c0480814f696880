package jobs_test

import (
	"os"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
	"github.com/trainyard-dev/trainyard/test/scenario"
)

// requests counts the controller's requests in this namespace so far, of the given verbs or of all.
func requests(verbs ...string) int {
	GinkgoHelper()
	text, err := os.ReadFile(scenario.Cluster.AuditLog())
	Expect(err).NotTo(HaveOccurred())
	count := 0
	for line := range strings.Lines(string(text)) {
		matches := len(verbs) == 0
		for _, verb := range verbs {
			matches = matches || strings.Contains(line, `"verb":"`+verb+`"`)
		}
		if matches && strings.Contains(line, "/namespaces/"+string(ns)+"/") {
			count++
		}
	}
	return count
}

func writes() int { return requests("create", "update", "patch", "delete") }

var _ = Describe("A controller that is killed", Serial, func() {
	kill := func() { Expect(scenario.Cluster.KillController(scenario.Ctx)).To(Succeed()) }

	It("writes nothing for jobs at rest when it is back, and its timers still fire", func() {
		running, waiting := ns.Submit("running", twoNodes), ns.Submit("waiting", twoNodes+"suspend: true")
		running.Await(api.PhaseRunning, scenario.OnNodes(2))
		waiting.Await(api.PhaseSuspended)
		Eventually(running.Events).ShouldNot(BeEmpty())
		limited := scenario.NewNamespace().Submit("limited", twoNodes+"runPolicy: {timeLimitSeconds: 6}")
		limited.Await(api.PhaseRunning)
		kill()
		before := writes()
		Expect(before).To(BeNumerically(">", 0))
		scenario.StartController()
		limited.Await(api.PhaseTimeout)
		Expect(writes()).To(Equal(before))
	})

	It("doesn't run a job again whose pods succeeded and were removed meanwhile", func() {
		job := ns.Submit("unseen", twoNodes)
		job.Await(api.PhaseRunning)
		kill()
		job.Finish()
		Eventually(job.JobSet).Should(HaveField("Status.TerminalState", "Completed"))
		Expect(scenario.Client.DeleteAllOf(scenario.Ctx, &corev1.Pod{}, ns.In())).To(Succeed())
		Eventually(job.Pods).Should(BeEmpty())
		scenario.StartController()
		job.Await(api.PhaseSucceeded, scenario.Restarted(0))
	})

	It("counts each fault once, whether it came while no controller ran or in the middle of its restart", func() {
		jobs := map[string]*scenario.Job{}
		for _, scope := range []string{"All", "Replica", "Pod"} {
			for _, when := range []string{"crash", "delete", "remake", "midway"} {
				name := strings.ToLower(scope) + "-" + when
				jobs[name] = ns.Submit(name, twoNodes+"runPolicy: {restart: {scope: "+scope+"}}")
			}
		}
		var slow []*corev1.Pod
		for name, job := range jobs {
			job.Await(api.PhaseRunning)
			if pod := job.Pod("node", 1); strings.HasSuffix(name, "midway") {
				scenario.HoldStop(pod)
				scenario.Evict(pod)
				job.Await(api.PhaseRestarting)
				slow = append(slow, pod)
			}
		}
		kill()
		for _, pod := range slow {
			scenario.LetStop(pod)
		}
		for name, job := range jobs {
			switch _, when, _ := strings.Cut(name, "-"); when {
			case "crash":
				scenario.Exit(job.Pod("node", 1), 7, "")
			case "delete":
				deletePod(job.Pod("node", 1))
			case "remake":
				old := job.Pod("node", 1)
				scenario.DeleteJobOf(old)
				Eventually(job.Pods).Should(And(HaveLen(2), HaveEach(HaveField("OwnerReferences", Not(Equal(old.OwnerReferences))))))
			}
		}
		// By now Kubernetes has stopped the peers, and taken the evidence of the deletion away.
		Eventually(jobs["all-crash"].LivePods).Should(BeEmpty())
		Eventually(jobs["all-delete"].Pods).Should(BeEmpty())
		scenario.StartController()
		for name, job := range jobs {
			causes := []any{causedBy(api.CauseDisruption)}
			if strings.HasSuffix(name, "crash") {
				causes = []any{causedBy(api.CauseProcess)}
			} else if name == "pod-remake" {
				// Under this scope each lost pod is its own fault.
				causes = append(causes, causes[0])
			}
			job.Await(api.PhaseRunning, scenario.OnNodes(2), scenario.Restarted(len(causes)), HaveField("Failures", ConsistOf(causes...)))
		}
	})

	It("hands its lease to a standby when it shuts down, which carries on", func() {
		scenario.StartController("--leader-elect=true")
		DeferCleanup(func() {
			Expect(scenario.Cluster.Kill(scenario.Ctx, "standby")).To(Succeed())
			scenario.StartController()
		})
		job := ns.Submit("led", twoNodes)
		job.Await(api.PhaseRunning)
		holder := func() string {
			lease := &coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{Namespace: "trainyard-system", Name: "trainyard-controller"}}
			Expect(scenario.Client.Get(scenario.Ctx, client.ObjectKeyFromObject(lease), lease)).To(Succeed())
			return *lease.Spec.HolderIdentity
		}
		first := holder()
		Expect(scenario.Cluster.Spawn(scenario.Ctx, "standby", scenario.Cluster.ControllerProgram(),
			"--kubeconfig="+scenario.Cluster.ControllerKubeconfig(), "--enable-webhook=false", "--health-probe-bind-address=0", "--agent-bind-address=0")).To(Succeed())
		Expect(scenario.Cluster.StopController(scenario.Ctx)).To(Succeed())
		scenario.Exit(job.Pod("node", 0), 1, "")
		job.Await(api.PhaseRunning, scenario.Restarted(1))
		Expect(holder()).NotTo(BeElementOf(first, ""))
	})
})
