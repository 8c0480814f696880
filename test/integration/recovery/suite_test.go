// Package recovery_test restarts jobs in place, replaces single pods and loses nodes, with the real controller, JobSet
// and Kueue. The nodes are simulated, and so are the agents.
package recovery_test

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

func TestRecovery(t *testing.T) {
	RegisterFailHandler(Fail)
	RunSpecs(t, "Recovery")
}

// No node turns NotReady unless a spec says so, and enough stay up that those which do are never most of them.
var _ = scenario.Suite(cluster.Options{Nodes: 8, ElasticJobSet: true, NodeGrace: time.Hour}, func() {
	scenario.ServeAgents()
	scenario.BuildCLI()
	Expect(scenario.Cluster.StartKueue(scenario.Ctx, cluster.KueueOptions{})).To(Succeed())
}, "--node-loss-grace=1s")

var (
	ns     scenario.Namespace
	agents scenario.Agents
)

var _ = BeforeEach(func() {
	ns = scenario.NewNamespace()
	agents = ns.PlayAgents(simulatedagents.Options{})
})

// torch returns the spec of a job with that many nodes. trainer is further fields of its trainer.
func torch(nodes int, trainer string) string {
	return fmt.Sprintf("runtimeRef: {name: torch-distributed}\ntrainer: {numNodes: %d, command: [torchrun, train.py], %s}\n", nodes, trainer)
}

// train submits a job, and returns it with its pods by index once it has trained for a minute.
func train(name, spec string, labels ...string) (*scenario.Job, []*corev1.Pod) {
	GinkgoHelper()
	job := ns.Submit(name, spec, labels...)
	pods := make([]*corev1.Pod, agents.AwaitTraining(job).Nodes)
	for index := range pods {
		pods[index] = scenario.Age(job.Pod("node", index))
		agents.In(pods[index]).Age()
	}
	return job, pods
}

// failedOnce matches the status of a job that has got over one failure, and has counted that once.
func failedOnce(matchers ...OmegaMatcher) OmegaMatcher {
	return And(scenario.Restarted(1), HaveField("Failures", HaveExactElements(And(matchers...))))
}

func causedBy(cause api.Cause, index int) OmegaMatcher {
	return And(HaveField("Cause", cause), HaveField("Index", BeEquivalentTo(index)))
}

var inPlace, podReplaced = HaveField("InPlace", true), HaveField("PodReplaced", true)

// expectKept checks that these pods are still the job's, and that the program of each has started that many times.
func expectKept(job *scenario.Job, starts int, pods ...*corev1.Pod) {
	GinkgoHelper()
	live := job.LivePods()
	for _, pod := range pods {
		Expect(live).To(ContainElement(And(HaveField("UID", pod.UID), HaveField("DeletionTimestamp", BeNil()))), pod.Name)
		Expect(agents.In(pod).Starts()).To(HaveLen(starts), pod.Name)
	}
}

// lastStartOf returns the variables that the controller gave a pod's program for its last start.
func lastStartOf(pod *corev1.Pod) map[string]string {
	GinkgoHelper()
	starts, variables := agents.In(pod).Starts(), map[string]string{}
	for _, variable := range starts[len(starts)-1].Env {
		if variable.Value != nil {
			variables[variable.Name] = *variable.Value
		}
	}
	return variables
}
