//go:build e2e

package torch_test

import (
	"flag"
	"fmt"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
	"github.com/trainyard-dev/trainyard/test/cluster"
	"github.com/trainyard-dev/trainyard/test/scenario"
)

var evictionRuns = flag.Int("eviction-runs", 1, "how often to have a kubelet evict a pod, with each kind of program")

// allReduce exchanges data until it is stopped. Given a time to save for, it leaves its group on SIGTERM, which
// crashes its peer, and only then exits.
const allReduce = `
import os, signal, sys, time, torch, torch.distributed as dist
def save(*_):
    dist.destroy_process_group()
    time.sleep(float(sys.argv[1]))
    os._exit(0)
if float(sys.argv[1]):
    signal.signal(signal.SIGTERM, save)
dist.init_process_group("gloo")
while True:
    dist.all_reduce(torch.ones(1))
    print("reduced", flush=True)
    time.sleep(0.05)
`

// A kubelet that makes room for a critical pod takes the same path as for a spot node's shutdown.
var _ = Describe("A pod that its kubelet evicts", Serial, func() {
	for run := range *evictionRuns {
		for _, saveSeconds := range []int{0, 3} {
			It(fmt.Sprintf("is a disruption, with a save of %d s (run %d)", saveSeconds, run+1), func() {
				node := &corev1.Node{}
				Expect(scenario.Client.Get(scenario.Ctx, client.ObjectKey{Name: "node-1"}, node)).To(Succeed())
				overHalf := fmt.Sprintf("{requests: {cpu: %dm}}", node.Status.Allocatable.Cpu().MilliValue()*6/10)

				ns := scenario.NewNamespace()
				job := ns.Submit("spot", fmt.Sprintf("runtimeRef: {name: torch-distributed}\nrunPolicy: {restart: {policy: OnNodeFail}}\n"+
					`trainer: {numNodes: 2, numProcPerNode: 1, resourcesPerNode: %s, command: [torchrun, --no-python, python, -c, %q, "%d"]}`,
					overHalf, allReduce, saveSeconds))
				victim := job.Pod("node", run%2)
				Eventually(scenario.Log).WithArguments(victim).Should(ContainSubstring("reduced"))

				ns.Apply(fmt.Sprintf(`{apiVersion: v1, kind: Pod, metadata: {name: critical}, spec: {nodeName: %s, priorityClassName: system-node-critical,
  containers: [{name: critical, image: %q, resources: %s}]}}`, victim.Spec.NodeName, cluster.BaseImage, overHalf))
				DeferCleanup(func() { ns.Kubectl("delete", "pod", "critical") })

				status := job.Await(api.PhaseRunning, scenario.Restarted(1))
				Expect(status.Failures).To(HaveExactElements(
					failure(api.CauseDisruption, run%2, victim.Spec.NodeName, api.ActionRestartAll, scenario.Because("TerminationByKubelet"))))
			})
		}
	}
})
