// Package gangs_test replaces single pods under the released Coscheduling and Volcano schedulers, on simulated nodes and with
// simulated agents. Those schedulers take minutes to compile, so only `make test-gangs` runs it.
package gangs_test

import (
	"fmt"
	"testing"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"

	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
	"github.com/trainyard-dev/trainyard/test/cluster"
	"github.com/trainyard-dev/trainyard/test/scenario"
	"github.com/trainyard-dev/trainyard/test/simulatedagents"
)

func TestGangs(t *testing.T) {
	RegisterFailHandler(Fail)
	RunSpecs(t, "Gangs")
}

var _ = scenario.Suite(cluster.Options{NodeGrace: time.Hour}, func() {
	Expect(scenario.Cluster.StartGangSchedulers(scenario.Ctx)).To(Succeed())
	scenario.ServeAgents()
}, "--node-loss-grace=1s")

const runtime = `apiVersion: trainyard.dev/v1alpha1
kind: TrainingRuntime
metadata: {name: gang}
spec:
  mlPolicy: {torch: {}}
  podGroupPolicy: {%s: {}}
  template:
    spec:
      replicatedJobs:
      - name: node
        template:
          metadata: {labels: {trainyard.dev/trainjob-ancestor-step: trainer}}
          spec: {template: {spec: {containers: [{name: node, image: "torch:1", command: [torchrun, train.py]}]}}}`

// gangOf returns the spec of a job whose pods each fill a node.
func gangOf(nodes int) string {
	return fmt.Sprintf("runtimeRef: {kind: TrainingRuntime, name: gang}\n"+
		"trainer: {numNodes: %d, resourcesPerNode: {limits: {nvidia.com/gpu: 8}}, %s}", nodes, scenario.OnOwnNodes)
}

var _ = DescribeTableSubtree("While another gang waits for a job's three nodes, under", func(scheduler string) {
	var (
		ns         scenario.Namespace
		agents     scenario.Agents
		job, rival *scenario.Job
		pods       []*corev1.Pod
	)
	BeforeEach(func() {
		ns = scenario.NewNamespace()
		agents = ns.PlayAgents(simulatedagents.Options{})
		ns.Apply(fmt.Sprintf(runtime, scheduler))
		for _, name := range []string{"a", "b", "c"} {
			ns.AddNode(name, nil)
		}
		job = ns.Submit("first", gangOf(3))
		agents.AwaitTraining(job)
		pods = []*corev1.Pod{job.Pod("node", 0), job.Pod("node", 1), job.Pod("node", 2)}
		rival = ns.Submit("rival", gangOf(3))
		rival.Await(api.PhasePending, scenario.Because("Unschedulable"))
	})

	// expectOnlyLastPodReplaced ends by showing that the rival was able to take the nodes.
	expectOnlyLastPodReplaced := func(cause api.Cause) {
		GinkgoHelper()
		agents.AwaitTraining(job, scenario.Restarted(1), scenario.InAttempt(1), scenario.OnNodes(3),
			HaveField("Failures", HaveExactElements(And(HaveField("Cause", cause), HaveField("PodReplaced", true)))))
		Expect(job.LivePods()).To(ConsistOf(HaveField("UID", pods[0].UID), HaveField("UID", pods[1].UID), HaveField("UID", Not(Equal(pods[2].UID)))))
		Expect(rival.Pods()).To(And(HaveLen(3), HaveEach(HaveField("Spec.NodeName", BeEmpty()))))
		job.Finish()
		agents.AwaitTraining(rival, scenario.Restarted(0))
	}

	It("a deleted pod's replacement gets its node back", func() {
		Expect(scenario.Client.Delete(scenario.Ctx, pods[2])).To(Succeed())
		expectOnlyLastPodReplaced(api.CauseDisruption)
	})

	It("a pod that ran out of memory is replaced alone", func() {
		Expect(agents.In(pods[2]).RunOutOfMemory()).To(BeTrue())
		expectOnlyLastPodReplaced(api.CauseProcess)
	})

	// Neither scheduler keeps a node for a pod that doesn't exist yet, so it is a race which of the two gets it.
	It("a job that fits on the one free node may go first, and the replacement follows it", func() {
		small := ns.Submit("small", gangOf(1))
		small.Await(api.PhasePending, scenario.Because("Unschedulable"))
		Expect(scenario.Client.Delete(scenario.Ctx, pods[2])).To(Succeed())
		var winner *corev1.Pod
		Eventually(func() []*corev1.Pod { return append(job.LivePods(), small.LivePods()...) }).Should(ContainElement(
			And(HaveField("Spec.NodeName", pods[2].Spec.NodeName), HaveField("UID", Not(Equal(pods[2].UID)))), &winner))
		AddReportEntry("the node went to", winner.Name)
		if winner.Labels[api.JobNameLabel] == small.Name {
			agents.AwaitTraining(small)
		}
		Expect(scenario.Client.Delete(scenario.Ctx, small.Object())).To(Succeed())
		expectOnlyLastPodReplaced(api.CauseDisruption)
	})

	It("a dead node's pod moves to a node that comes later", func() {
		dead := pods[2].Spec.NodeName
		agents.PowerOff(dead)
		job.Await(api.PhaseRestarting, scenario.Because("Unschedulable"))
		scenario.MarkNotReady(dead)
		ns.AddNode("spare", nil)
		expectOnlyLastPodReplaced(api.CauseNode)
	})
}, Entry("Coscheduling", "coscheduling"), Entry("Volcano", "volcano"))
