//go:build e2e

package agent_test

import (
	"fmt"
	"strings"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/samber/lo"

	"github.com/trainyard-dev/trainyard/internal/policy"
	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
	"github.com/trainyard-dev/trainyard/test/scenario"
)

// worker is what testdata/standby.py says of itself.
type worker struct {
	How, PID, Loss, Unseeded string
	Rank, WorldSize          int
	pod                      string
}

// workersOf waits until the job's pods have had so many workers, and returns those of each pod in the order of their starts.
func workersOf(job *scenario.Job, count int) (workers []worker) {
	GinkgoHelper()
	Eventually(func() []worker {
		workers = nil
		for _, pod := range job.LivePods() {
			log, _ := scenario.Log(pod)
			for line := range strings.Lines(log) {
				w := worker{pod: pod.Name}
				if _, err := fmt.Sscanf(line, "began %s %d %d %s %s %s", &w.How, &w.Rank, &w.WorldSize, &w.PID, &w.Loss, &w.Unseeded); err == nil {
					workers = append(workers, w)
				}
			}
		}
		return workers
	}).Should(HaveLen(count))
	return workers
}

// awaitStandby also lets the start run for so long that its failure is not put down to the restart.
func awaitStandby(job *scenario.Job) {
	GinkgoHelper()
	began := time.Now()
	Eventually(func(g Gomega) {
		g.Expect(job.Condition(api.ConditionStandbyReady)).To(scenario.Because("Ready"))
		g.Expect(time.Since(began)).To(BeNumerically(">", policy.QuickFailure))
	}).WithTimeout(5 * time.Minute).Should(Succeed())
}

func killLatest(job *scenario.Job, workers []worker, rank int) {
	GinkgoHelper()
	victim, _, _ := lo.FindLastIndexOf(workers, func(w worker) bool { return w.Rank == rank })
	job.Namespace.Kubectl("exec", victim.pod, "--", "sh", "-c", "kill -KILL "+victim.PID)
}

func countWarm(workers []worker) int {
	return lo.CountBy(workers, func(w worker) bool { return w.How == "warm" })
}

var _ = Describe("A job with standby", func() {
	const standby = "restart: {standby: true}"

	DescribeTable("restarts with its imports done, and computes the same", func(j job, perPod int, victims ...int) {
		j.trainer, j.runPolicy = fmt.Sprintf("numNodes: 2, numProcPerNode: %d, %s", perPod, j.trainer), standby
		job, size := j.submit(), 2*perPod
		workers := workersOf(job, size)
		for restarts, rank := range victims {
			awaitStandby(job)
			killLatest(job, workers, rank)
			workers = workersOf(job, (restarts+2)*size)
			status := job.Await(api.PhaseRunning, scenario.Restarted(restarts+1), scenario.InAttempt(1))
			Expect(status.Failures[restarts]).To(And(HaveField("InPlace", true), HaveField("Index", BeEquivalentTo(rank/perPod)),
				HaveField("Error", "Killed (SIGKILL)"), HaveField("ExitCode", HaveValue(BeEquivalentTo(137)))))
		}
		Expect(countWarm(workers)).To(Equal(len(victims) * size))
		Expect(workers).To(HaveEach(HaveField("Loss", workers[0].Loss)))
		Expect(lo.UniqBy(workers, func(w worker) string { return w.Unseeded })).To(HaveLen(len(workers)))
		Expect(trainyard(job, "stacks")).To(ContainSubstring("/app/standby.py"))
	},
		Entry("under torchrun in a shell", job{trainer: "command: [sh, -c, 'cd /app && exec torchrun standby.py']"}, 1, 1),
		Entry("with two workers in a pod, again and again", long, job{trainer: "command: [bash, -c, 'torchrun /app/standby.py; exit $?']"}, 2, 3, 0),
		Entry("with no launcher, as any user and on a read-only root", long, job{
			trainer: "command: [python, -m, standby]", env: "{name: PYTHONPATH, value: /app}, {name: USER, value: someone},", restricted: true,
			pod:       "securityContext: {runAsUser: 1234, runAsNonRoot: true, seccompProfile: {type: RuntimeDefault}}",
			container: "securityContext: {readOnlyRootFilesystem: true, allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}",
		}, 1, 1),
	)

	It("takes another size from standby", long, func() {
		job := job{
			trainer: "numNodes: 3, numProcPerNode: 1, command: [torchrun, /app/standby.py]", runPolicy: standby + ", elastic: {policy: Manual, minNodes: 2, maxNodes: 3}",
		}.submit()
		Eventually(job.LivePods).Should(HaveLen(3))
		workersOf(job, 3)
		awaitStandby(job)
		job.Scale(2)
		Eventually(job.LivePods).Should(HaveLen(2))
		resized := lo.Filter(workersOf(job, 4), func(w worker, _ int) bool { return w.WorldSize == 2 })
		Expect(countWarm(resized)).To(Equal(2))
	})

	It("starts cold, and says why, if the script sets a variable before it imports torch", long, func() {
		job := job{trainer: "numProcPerNode: 1, command: [torchrun, /app/standby.py]", env: "{name: LATE_THREADS, value: '1'},", runPolicy: standby}.submit()
		workers := workersOf(job, 1)
		Eventually(job.Condition).WithArguments(api.ConditionStandbyReady).Should(And(scenario.Because("ImportReadsVariable"), scenario.Saying("MKL_NUM_THREADS")))
		Expect(trainyard(job, "status")).To(ContainSubstring("/app/standby.py starts cold"))
		killLatest(job, workers, 0)
		Expect(countWarm(workersOf(job, 2))).To(BeZero())
	})
})
