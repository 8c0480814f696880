// Package multikueue_test runs jobs through the released Kueue's MultiKueue, from a manager cluster to two workers. Each is a
// control plane of its own, with Kueue, JobSet, Trainyard and simulated nodes. The specs share the workers, and run one at a time.
package multikueue_test

import (
	"fmt"
	"testing"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
	"github.com/trainyard-dev/trainyard/test/cluster"
	"github.com/trainyard-dev/trainyard/test/scenario"
	"github.com/trainyard-dev/trainyard/test/simulatedagents"
)

func TestMultiKueue(t *testing.T) {
	RegisterFailHandler(Fail)
	RunSpecs(t, "MultiKueue")
}

const (
	managedBy    = "managedBy: kueue.x-k8s.io/multikueue\n"
	twoNodes     = "runtimeRef: {name: torch-distributed}\ntrainer: {numNodes: 2, command: [torchrun, train.py], resourcesPerNode: {requests: {cpu: 1}}}\n"
	dispatchable = managedBy + twoNodes
	// dispatching is a field for AddQueue.
	dispatching = "admissionChecksStrategy: {admissionChecks: [{name: multikueue}]}"
)

var (
	east, west = &worker{name: "east"}, &worker{name: "west"}
	workers    = []*worker{east, west}
	// ns has the same name on all three clusters.
	ns scenario.Namespace
)

var _ = scenario.Suite(cluster.Options{}, func() {
	scenario.BuildCLI()
	Expect(scenario.Cluster.StartKueue(scenario.Ctx, cluster.KueueOptions{Config: map[string]any{
		"multiKueue": map[string]any{
			"externalFrameworks": []any{map[string]any{"name": "TrainJob.v1alpha1.trainyard.dev"}},
			"workerLostTimeout":  "3s", "gcInterval": "2s",
		},
		// Under this, a job whose readiness the manager didn't report would be evicted.
		"waitForPodsReady": map[string]any{"timeout": "1m", "blockAdmission": false},
	}})).To(Succeed())
	for _, w := range workers {
		w.start()
	}
	scenario.Run("kubectl", "apply", "-f", "examples/multikueue/manager.yaml")
})

var _ = BeforeEach(func() {
	SetDefaultEventuallyTimeout(2 * time.Minute)
	for _, w := range workers {
		Eventually(func(g Gomega) {
			connected := &kueue.MultiKueueCluster{}
			g.Expect(scenario.Client.Get(scenario.Ctx, client.ObjectKey{Name: w.name}, connected)).To(Succeed())
			g.Expect(connected).To(scenario.Is(kueue.MultiKueueClusterActive))
		}).Should(Succeed())
	}
	ns = scenario.NewNamespace()
	for _, w := range workers {
		w.do(func() {
			Expect(scenario.Client.Create(scenario.Ctx, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: string(ns)}})).To(Succeed())
			w.agents = ns.PlayAgents(simulatedagents.Options{})
		})
		DeferCleanup(func() {
			if CurrentSpecReport().Failed() {
				GinkgoWriter.Println("On", w.name)
				GinkgoWriter.Println(w.cluster.Kubectl(scenario.Ctx, "get", "--namespace", string(ns), "--output", "wide", "trainjobs,workloads,pods,events"))
			}
		})
	}
})

// addQueues gives the manager a queue of two CPUs that dispatches, and each of these workers one of four.
func addQueues(to ...*worker) {
	GinkgoHelper()
	ns.AddCPUQueue(2, dispatching+", "+scenario.Preempting)
	for _, w := range to {
		w.addQueue()
	}
}

// awaitRunning waits until the manager shows the job running, checks that only one cluster has it, and returns that.
func awaitRunning(job *scenario.Job) *worker {
	GinkgoHelper()
	var chosen *worker
	Eventually(func(g Gomega) {
		stored := job.Get()
		g.Expect(stored.Status).To(HaveField("Phase", api.PhaseRunning))
		var holders []string
		for _, w := range workers {
			if w.copyOf(job) != nil || len(w.livePods(job)) > 0 {
				chosen, holders = w, append(holders, w.name)
			}
		}
		g.Expect(holders).To(ConsistOf(stored.Annotations[api.WorkerClusterAnnotation]))
		g.Expect(chosen.livePods(job)).To(HaveLen(int(stored.Status.DesiredNodes)))
	}).Should(Succeed())
	Expect(job.JobSet()).To(BeNil())
	Expect(job.Pods()).To(BeEmpty())
	return chosen
}

// awaitGoneFromWorkers waits until no worker has the job, a Workload of it or a pod that runs.
func awaitGoneFromWorkers(job *scenario.Job) {
	GinkgoHelper()
	for _, w := range workers {
		w.do(func() {
			Eventually(job.Workloads).Should(BeEmpty(), w.name)
			Eventually(job.LivePods).Should(BeEmpty(), w.name)
		})
		Eventually(w.copyOf).WithArguments(job).Should(BeNil(), w.name)
	}
}

// runtimeWith returns the TrainingRuntime "own", whose two pods ask for so many CPUs.
func runtimeWith(cpus string) string {
	return fmt.Sprintf(`{apiVersion: trainyard.dev/v1alpha1, kind: TrainingRuntime, metadata: {name: own}, spec: {mlPolicy: {numNodes: 2},
  template: {spec: {replicatedJobs: [{name: node, template: {metadata: {labels: {%s: trainer}}, spec: {template: {spec: {containers: [
    {name: node, image: example.com/train, resources: {requests: {cpu: %s}}}]}}}}}]}}}}`, api.StepLabel, cpus)
}
