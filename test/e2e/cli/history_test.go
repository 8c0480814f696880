//go:build e2e

package cli_test

import (
	"fmt"
	"slices"
	"strings"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/onsi/gomega/gbytes"
	corev1 "k8s.io/api/core/v1"

	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
	"github.com/trainyard-dev/trainyard/test/scenario"
)

const workspace = "workspace: {size: 1Gi}\n"

// allPods includes those that belong to no job.
func allPods() []corev1.Pod {
	GinkgoHelper()
	var list corev1.PodList
	Expect(scenario.Client.List(scenario.Ctx, &list, ns.In())).To(Succeed())
	return list.Items
}

// output returns the lines that the programs have printed, without those that the agents have added.
func output(line string) []string {
	GinkgoHelper()
	return slices.DeleteFunc(lines(succeeds(line)), isFromAgent)
}

func isFromAgent(line string) bool { return strings.Contains(line, ": --- ") }

var _ = Describe("the logs of pods that are gone", func() {
	It("has 64 KiB of the failed pod's with --previous, whether or not the job has a workspace or the agent", func() {
		crash := program(1, "sh", `[ "$TRAININGJOB_REPLICA_RESTARTCOUNT" = 0 ] || { `+idle+`; }
seq -f 'line %095g' 2000; printf '\033[31mthe end\033[0m\n'
until [ -e /tmp/crash ]; do sleep 0.1; done; exit 3`)
		jobs := []*scenario.Job{ns.Submit("plain", crash), ns.Submit("stored", crash+workspace), ns.Submit("bare", crash+"runPolicy: {agent: Disabled}")}
		for _, job := range jobs {
			// The container runtime can lose what a program prints just before it exits.
			pod := job.Pod("node", 0)
			Eventually(scenario.Log).WithArguments(pod).Should(ContainSubstring("the end"))
			// The container may end before the exec does.
			_, _ = scenario.Cluster.Kubectl(scenario.Ctx, "exec", "--namespace", pod.Namespace, pod.Name, "--", "touch", "/tmp/crash")
		}
		for _, job := range jobs {
			job.Await(api.PhaseRunning, scenario.Restarted(1))
			job.Suspend()
		}
		Eventually(allPods).Should(BeEmpty())

		for _, job := range jobs {
			stdout, stderr := scenario.Ends(ns.Trainyard("logs --previous --prefix=false "+job.Name), 0)
			Expect(len(stdout)).To(BeNumerically(">=", 64<<10), job.Name)
			Expect(stdout).To(And(HavePrefix("line "), HaveSuffix(fmt.Sprintf("line %095d\nthe end\n", 2000))))
			Expect(stderr).To(MatchRegexp(`^==> Failure 1 of 1, .*od node\[0\] .*exited with code 3\n$`))
		}
		Expect(succeeds("logs plain -p --role node --rank 0 --tail 1")).To(Equal("node[0]: the end\n"))
		Expect(refuses("logs plain -p --rank 1")).To(ContainSubstring("no failure of plain is blamed on a pod of that role and index"))
		Expect(refuses("logs plain")).To(ContainSubstring("trainyard logs plain --previous"))
	})

	It("has every attempt's from the workspace, after a restart and after a suspension", func() {
		job := ns.Submit("steps", program(2, "sh", `printf '\033[1mstart %s\033[0m\n' "$TRAININGJOB_REPLICA_RESTARTCOUNT"; `+idle)+workspace)
		job.Await(api.PhaseRunning)
		Eventually(output).WithArguments("logs steps").Should(HaveLen(2))
		succeeds("restart steps")
		job.Await(api.PhaseRunning, scenario.Restarted(1))
		both := []string{"node[0]: start 0", "node[0]: start 1", "node[1]: start 0", "node[1]: start 1"}
		Eventually(output).WithArguments("logs steps").Should(Equal(both))

		job.Suspend()
		Eventually(allPods).Should(BeEmpty())
		Expect(output("logs steps")).To(Equal(both))
		Expect(succeeds("logs steps --rank 1 --tail 1 --prefix=false")).To(Equal("start 1\n"))

		By("deleting the pod that reads them, also on Ctrl-C")
		interrupted := ns.Trainyard("logs steps")
		Eventually(interrupted.Err).WithPolling(5 * time.Millisecond).Should(gbytes.Say("short-lived pod"))
		scenario.Ends(interrupted.Interrupt(), 130)
		Eventually(allPods).Should(BeEmpty())

		By("saying what a user without the rights lacks")
		grantViewer()
		Eventually(func() string { return refuses("logs steps --as viewer") }).Should(MatchRegexp(`warning: .*cannot create resource "pods".*\nerror: .*pods are gone;`))
	})

	It("has those of user 1000 in a folder of a claim, under a quota and the restricted Pod Security level", func() {
		ns.Restrict()
		ns.Apply(`{apiVersion: v1, kind: ResourceQuota, metadata: {name: all}, spec: {hard: {requests.cpu: 1, limits.cpu: 1, requests.memory: 1Gi, limits.memory: 1Gi}}}
---
{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: team}, spec: {accessModes: [ReadWriteMany], resources: {requests: {storage: 1Gi}}}}`)
		ns.OpenToAll("team")
		job := ns.Submit("careful", program(1, "sh", "id -u; "+idle)+"workspace: {claimName: team, subPath: runs/a}\n"+scenario.PatchPods(`{spec: {
  securityContext: {runAsUser: 1000, runAsNonRoot: true, seccompProfile: {type: RuntimeDefault}},
  containers: [{name: node, resources: {limits: {cpu: 500m, memory: 256Mi}}, securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}}]}}`))
		job.Await(api.PhaseRunning)
		Eventually(output).WithArguments("logs careful").Should(HaveExactElements("node[0]: 1000"))
		job.Suspend()
		Eventually(allPods).Should(BeEmpty())
		Expect(output("logs careful")).To(HaveExactElements("node[0]: 1000"))
	})
})

var _ = It("no escape sequence of a program reaches the terminal", func() {
	const text = `\033[2J\033]0;title\007\033[31mred\033[0m 1%%\r2%%\n`
	stdout, stderr := scenario.Ends(ns.Trainyard(shell+" loud --retries 0 -- sh -c", "printf '"+text+"'; exit 1"), 2)
	for _, log := range []string{stdout, succeeds("logs loud"), succeeds("logs loud -f")} {
		Expect(log).To(Equal("node[0]: red 1%\r2%\n"))
	}
	Expect(stderr + succeeds("status loud") + succeeds("logs loud -p")).NotTo(MatchRegexp(`\x1b|\a|title`))
})
