//go:build e2e

package recovery_test

import (
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
	"github.com/trainyard-dev/trainyard/test/scenario"
)

var _ = Describe("A restart in place", func() {
	It("leaves no process, port or shared memory of a program that forks, detaches and ignores SIGTERM", func() {
		job := job{trainer: "numNodes: 2, terminationGracePeriodSeconds: 2, command: [python, /app/untidy.py, 'start-$(TRAININGJOB_REPLICA_RESTARTCOUNT)']"}.submit()
		pods := uids(job.Pod("node", 0), job.Pod("node", 1))
		for index := range 2 {
			says(job.Pod("node", index), `start-0 found \[\]\nready`)
		}

		By("crashing in one pod, so that the other is told to stop")
		job.Namespace.Kubectl("exec", job.Pod("node", 1).Name, "--", "touch", "/tmp/crash")
		for index := range 2 {
			says(job.Pod("node", index), `start-1 found \[\]\nready`)
		}
		job.Await(api.PhaseRunning, scenario.Restarted(1), failures(And(inPlace, HaveField("Error", "RuntimeError: told to crash"))))
		Expect(uids(job.Pods()...)).To(ConsistOf(pods))
		Expect(job.Condition(api.ConditionGracePeriodExceeded)).To(scenario.Saying("pod node[0] was killed"))
		Expect(job.Namespace.Trainyard("logs", "--previous", job.Name).Wait().Out.Contents()).To(ContainSubstring("told to crash"))
	})

	It("gives way to new pods for `git clone … && torchrun …`, at no cost", func() {
		job := job{runPolicy: "restart: {limit: 1}", trainer: `numNodes: 2, numProcPerNode: 1, command: [sh, -c,
  'git init --quiet --bare /tmp/origin && git clone --quiet /tmp/origin /tmp/code && torchrun /app/crashes_once.py']`}.submit()
		job.Await(api.PhaseRunning, scenario.Restarted(1), scenario.InAttempt(2), failures(HaveField("Error", "KeyError: 'input_idz'")))
		says(job.Pod("node", 0), "trained")
		Eventually(job.Condition).WithArguments(api.ConditionRestartsInPlace).Should(And(scenario.Because("FailsInPlace"), scenario.Saying("already exists")))
	})

	It("gives a replaced pod's address to its peer while DNS has the old one, as any user on a read-only root", func() {
		job := job{
			trainer:   `numNodes: 2, command: [sh, -c, 'until getent hosts $PET_MASTER_ADDR; do sleep 0.2; done; echo "in start $TRAININGJOB_REPLICA_RESTARTCOUNT"; exec sleep 1000']`,
			pod:       "securityContext: {runAsUser: 1000, runAsNonRoot: true}",
			container: "securityContext: {readOnlyRootFilesystem: true}",
		}.submit()
		lost, peer := job.Pod("node", 0), job.Pod("node", 1)
		says(peer, `%s .*\nin start 0`, lost.Status.PodIP)
		job.Namespace.Kubectl("delete", "pod", lost.Name)

		job.Await(api.PhaseRunning, scenario.Restarted(1), failures(podReplaced))
		says(peer, `in start 1`)
		Expect(scenario.Log(peer)).To(MatchRegexp(`%s .*\nin start 1`, job.Pod("node", 0).Status.PodIP))
	})

	It("replaces a pod that has run out of memory", long, func() {
		if !scenario.Cluster.EnforcesMemoryLimits() {
			Skip("test nodes enforce memory limits only on cgroup v1")
		}
		job := job{trainer: `numNodes: 2, resourcesPerNode: {limits: {memory: 200Mi}}, command: [sh, -c,
  '[ $TRAININGJOB_REPLICA_INDEX$TRAININGJOB_REPLICA_RESTARTCOUNT != 10 ] && exec sleep 1000; until [ -e /tmp/go ]; do sleep 0.1; done; python -c "b''x'' * 2**29"; exit $?']`}.submit()
		job.Await(api.PhaseRunning)
		kept := job.Pod("node", 0)
		job.Namespace.Kubectl("exec", job.Pod("node", 1).Name, "--", "touch", "/tmp/go")
		job.Await(api.PhaseRunning, scenario.Restarted(1), failures(And(podReplaced, scenario.Because("OOMKilled"))))
		Expect(job.Pod("node", 0).UID).To(Equal(kept.UID))
	})
})
