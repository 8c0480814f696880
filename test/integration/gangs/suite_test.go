// Package gangs_test runs jobs under the released Coscheduling and Volcano schedulers, on simulated nodes and with
// simulated agents. Those schedulers take minutes to compile, so only `make test-gangs` runs it.
package gangs_test

import (
	"fmt"
	"slices"
	"strconv"
	"testing"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
	"github.com/trainyard-dev/trainyard/test/cluster"
	"github.com/trainyard-dev/trainyard/test/scenario"
	"github.com/trainyard-dev/trainyard/test/simulatedagents"
)

func TestGangs(t *testing.T) {
	RegisterFailHandler(Fail)
	RunSpecs(t, "Gangs")
}

var _ = scenario.Suite(cluster.Options{NodeGrace: time.Hour, ElasticJobSet: true}, func() {
	Expect(scenario.Cluster.StartGangSchedulers(scenario.Ctx)).To(Succeed())
	scenario.ServeAgents()
}, "--node-loss-grace=1s")

const coscheduling, volcano = "coscheduling", "volcano"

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

var (
	ns     scenario.Namespace
	agents scenario.Agents
	nodes  int
)

// underEachScheduler describes the same specs once for each.
func underEachScheduler(subject string, specs func(scheduler string)) bool { //nolint:unparam // As with Describe, the result lets a file call it at its top level.
	return DescribeTableSubtree(subject, func(scheduler string) {
		BeforeEach(func() {
			ns, nodes = scenario.NewNamespace(), 0
			agents = ns.PlayAgents(simulatedagents.Options{})
			ns.Apply(fmt.Sprintf(runtime, scheduler))
		})
		specs(scheduler)
	}, Entry("under Coscheduling", coscheduling), Entry("under Volcano", volcano))
}

// device is a resource that only this spec's nodes have. Both schedulers add up the whole cluster's
// resources whatever the nodes' taints, so a spec could not fill the cluster with one that other specs' nodes have too.
func device() corev1.ResourceName { return corev1.ResourceName("test.trainyard.dev/" + ns) }

func addNode(devices int64) {
	GinkgoHelper()
	nodes++
	ns.AddNode(strconv.Itoa(nodes), func(node *corev1.Node) {
		amount := *resource.NewQuantity(devices, resource.DecimalSI)
		node.Status.Capacity[device()], node.Status.Allocatable[device()] = amount, amount
	})
}

// addNodes adds nodes that each fit one pod.
func addNodes(count int) {
	GinkgoHelper()
	for range count {
		addNode(1)
	}
}

// submit submits a job whose pods each take one device. fields is further YAML.
func submit(name string, pods int, fields string) *scenario.Job {
	GinkgoHelper()
	return ns.Submit(name, fmt.Sprintf("runtimeRef: {kind: TrainingRuntime, name: gang}\n"+
		"trainer: {numNodes: %d, resourcesPerNode: {limits: {%s: 1}}, %s}\n%s", pods, device(), scenario.OnOwnNodes, fields))
}

// start is submit for a job that has room, and waits until it trains.
func start(name string, pods int, fields string) *scenario.Job {
	GinkgoHelper()
	job := submit(name, pods, fields)
	agents.AwaitTraining(job)
	return job
}

// enqueue is submit for a job that has no room, and waits until the scheduler has turned each of its pods away.
func enqueue(name string, pods int, fields string) *scenario.Job {
	GinkgoHelper()
	job := submit(name, pods, fields)
	job.Await(api.PhasePending, scenario.Because("Unschedulable"))
	Eventually(job.LivePods).Should(And(HaveLen(pods), HaveEach(Satisfy(hasMetScheduler))))
	return job
}

func hasMetScheduler(pod *corev1.Pod) bool {
	return slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
		return c.Type == corev1.PodScheduled && c.Reason != corev1.PodReasonSchedulingGated
	})
}

// holdsNoNode matches a job's pods if none has been placed.
var holdsNoNode = Not(ContainElement(HaveField("Spec.NodeName", Not(BeEmpty()))))

// noRetries is the fields of a job that fails at its first crash.
const noRetries = "runPolicy: {restart: {limit: 0}}"
