//go:build e2e

package upgrade_test

import (
	"strings"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	"github.com/trainyard-dev/trainyard/test/cluster"
	"github.com/trainyard-dev/trainyard/test/scenario"
)

// newImage is what the docs call this checkout's.
const newImage = "registry.example.com/trainyard:v2"

var _ = Describe("An upgrade from the last release", Ordered, ContinueOnFailure, func() {
	stories := newStories()
	jobs, before := map[string]*scenario.Job{}, map[string]snapshot{}

	BeforeAll(func() {
		old, current := manual{oldCheckout, "v0.1.0"}, manual{scenario.Cluster.Root, "v0.2.0"}
		old.run(old.commands("helm install")...)
		old.run(old.commands("pod-security")...)
		Expect(scenario.Cluster.StartKueue(scenario.Ctx, cluster.KueueOptions{})).To(Succeed())

		By("submitting the jobs")
		team, queue := newTeam(), newTeam()
		queue.AddCPUQueue(2, scenario.Preempting)
		for _, s := range stories {
			if s.isQueued {
				jobs[s.name] = queue.Submit(s.name, s.spec(queue), scenario.InQueue)
			} else {
				jobs[s.name] = team.Submit(s.name, s.spec(team))
			}
			By(s.name)
			s.before(jobs[s.name])
		}
		between := team.Submit("between", shell("numNodes: 2"))
		for name, job := range jobs {
			before[name] = snapshotOf(job)
		}

		steps := current.commands("helm upgrade")
		helmUpgrade := steps[len(steps)-1]
		Expect(current.try(helmUpgrade)).To(MatchError(ContainSubstring("Helm never upgrades CRDs")))
		current.run(steps[:len(steps)-1]...)
		By("seeing that the old controller works on under the new CRDs")
		recovers(between, crash)
		finish(between)
		Expect(current.try(strings.Replace(helmUpgrade, "--reset-then-reuse-values", "--reuse-values", 1))).
			To(MatchError(ContainSubstring("--reset-then-reuse-values")))
		By("taking the changelog's step for a runtime whose name is now shipped")
		Expect(current.try(helmUpgrade)).To(MatchError(ContainSubstring(newlyShipped)))
		scenario.Run("kubectl", "delete", "clustertrainingruntime", newlyShipped)
		current.run(helmUpgrade)
		Eventually(controllers).Should(And(HaveLen(2), HaveEach(HaveField("Spec.Containers", ConsistOf(HaveField("Image", newImage))))))
		// The last release stored no policies.
		Eventually(jobs["torchrun"].Status).Should(HaveField("Attempt.Policies", Not(BeNil())))
	})

	It("disturbs no pod, JobSet or Workload, and keeps each job's history", func() {
		// That outlasts the planner's cool-down, and the minute after which the controller gives up on a stopping pod's finalizer.
		Consistently(func(g Gomega) {
			for name, job := range jobs {
				g.Expect(snapshotOf(job)).To(BeComparableTo(before[name]), name)
			}
		}, 75*time.Second, 10*time.Second).Should(Succeed())
	})

	for _, s := range stories {
		It(s.name+": "+s.outcome, func() {
			job := jobs[s.name]
			DeferCleanup(func() {
				if CurrentSpecReport().Failed() {
					dump(job)
				}
			})
			s.after(job)
		})
	}

	It("leaves controllers that have neither crashed nor been refused anything", func() {
		for _, pod := range controllers() {
			Expect(pod.Status.ContainerStatuses).To(ConsistOf(HaveField("RestartCount", BeZero())))
			Expect(scenario.Log(&pod)).NotTo(Or(ContainSubstring("panic"), ContainSubstring(`User \"system:serviceaccount:`)))
		}
	})
})

func controllers() []corev1.Pod {
	GinkgoHelper()
	var pods corev1.PodList
	Expect(scenario.Client.List(scenario.Ctx, &pods, platform.In())).To(Succeed())
	return pods.Items
}

// dump prints a job's status, its pods' logs, and what the controllers said of it.
func dump(job *scenario.Job) {
	status, _ := yaml.Marshal(job.Status())
	GinkgoWriter.Printf("%s\n%s\n", status, strings.Join(job.Events(), "\n"))
	for _, pod := range job.Pods() {
		log, _ := scenario.Log(pod)
		GinkgoWriter.Printf("%s is %s:\n%s\n", pod.Name, pod.Status.Phase, log)
	}
	for _, pod := range controllers() {
		log, _ := scenario.Log(&pod)
		for line := range strings.Lines(log) {
			if strings.Contains(line, `"`+job.Name+`"`) {
				GinkgoWriter.Printf("%.600s", line)
			}
		}
	}
}
