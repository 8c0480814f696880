package chaos_test

import (
	"math/rand/v2"
	"os"
	"strings"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
	"github.com/trainyard-dev/trainyard/test/cluster"
	"github.com/trainyard-dev/trainyard/test/scenario"
)

// startBehindNetwork starts controllers whose watches a spec can delay, and returns once one of them leads.
func startBehindNetwork(stream uint64) (*network, scenario.Namespace) {
	GinkgoHelper()
	SetDefaultEventuallyTimeout(patience)
	network := startNetwork(rand.New(rand.NewPCG(*seed, stream)))
	startControllers(network.kubeconfig)
	ns := scenario.NewNamespace()
	ns.Submit("leader-is-up", torch).Await(api.PhaseRunning)
	return network, ns
}

var _ = It("A deleted JobSet costs one restart, also if the controller hears of its pods first", Serial, func() {
	network, ns := startBehindNetwork(1)
	var jobs []*scenario.Job
	var pods []*corev1.Pod
	start := func(name, role, spec string) {
		job := ns.Submit(name, spec)
		job.Await(api.PhaseRunning)
		jobs, pods = append(jobs, job), append(pods, job.Pod(role, 0))
	}
	start("by-pod", "node", torch+"trainer: {numNodes: 2}\nrunPolicy: {restart: {scope: Pod}}")
	start("by-role", "node", torch+"trainer: {numNodes: 2}\nrunPolicy: {restart: {scope: Replica}}")
	// This one would end if the loss of its server were taken for the fault.
	start("fragile", "pserver", "runtimeRef: {name: paddle-parameter-server}\nroles: [{name: pserver, restart: {policy: Never, scope: Pod}}]")

	network.lagKind("jobsets")
	for i, job := range jobs {
		mustDelete(job.JobSet(), client.PropagationPolicy(metav1.DeletePropagationBackground))
		// The garbage collector might take longer than the lag lasts.
		Expect(client.IgnoreNotFound(scenario.Client.Delete(scenario.Ctx, pods[i]))).To(Succeed())
	}
	for _, job := range jobs {
		Expect(job.Await(api.PhaseRunning, scenario.InAttempt(2))).To(scenario.Restarted(1), job.Name)
	}
})

var _ = It("A pod watch that lags brings no flood of lists", Serial, func() {
	network, ns := startBehindNetwork(2)
	network.silence("pods", longLag)
	job := ns.Submit("unseen", torch+scenario.PatchPods(`{metadata: {labels: {`+cluster.HoldStop+`: "true"}}}`))
	pod := job.Pod("node", 0)
	job.Patch("spec: {suspend: true}")
	job.Await(api.PhaseSuspended, scenario.Saying("Waiting for 1 pod to stop"))
	scenario.LetStop(pod)

	audit, err := os.ReadFile(scenario.Cluster.AuditLog())
	Expect(err).NotTo(HaveOccurred())
	Expect(strings.Count(string(audit), "/namespaces/"+string(ns)+"/pods?labelSelector")).To(BeNumerically("<=", 20))
})

var _ = It("A job that ends before the controller hears of its JobSet keeps its pods, and doesn't run again", Serial, func() {
	network, ns := startBehindNetwork(3)
	network.silence("jobsets", 20*time.Second)
	job := ns.Submit("quick", torch)
	job.Await(api.PhaseRunning)
	pod := job.Pod("node", 0)
	job.Finish()
	job.Await(api.PhaseSucceeded)
	// Any change brings another reconcile.
	job.Patch("metadata: {annotations: {example.com/seen: 'yes'}}")
	Consistently(job.Pods).Should(HaveExactElements(And(HaveField("UID", pod.UID), HaveField("DeletionTimestamp", BeNil()))))
})

var _ = It("A status that is behind costs a later attempt none of its companions", Serial, func() {
	_, ns := startBehindNetwork(7)
	job := ns.Submit("resumed", torch+"trainer: {numNodes: 2}")
	job.Await(api.PhaseRunning)
	job.Suspend()
	// This is what a controller sees whose cache lacks the resumption that an earlier leader has acted on.
	create := func(name, attempt string) {
		GinkgoHelper()
		owner := job.Get()
		Expect(scenario.Client.Create(scenario.Ctx, &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{
			Namespace: owner.Namespace, Name: name,
			Labels:          map[string]string{api.JobNameLabel: owner.Name, api.JobUIDLabel: string(owner.UID), api.AttemptLabel: attempt},
			OwnerReferences: []metav1.OwnerReference{*metav1.NewControllerRef(owner, api.GroupVersion.WithKind(api.TrainJobKind))},
		}})).To(Succeed())
	}
	create("of-the-next", "2")
	// The second deletion shows that the reconcile which made the first has ended.
	for range 2 {
		create("of-the-last", "1")
		Eventually(ns.Get).WithArguments("of-the-last", &corev1.ConfigMap{}).Should(MatchError(apierrors.IsNotFound, "IsNotFound"))
	}
	Expect(ns.Get("of-the-next", &corev1.ConfigMap{})).To(Succeed())
})

// recordAsSeen writes the ledger as an earlier leader would have.
func recordAsSeen(ns scenario.Namespace, job *scenario.Job, indexes string) {
	GinkgoHelper()
	Eventually(job.Status).Should(HaveField("Roles", HaveLen(1)))
	ns.Kubectl("patch", "trainjob", job.Name, "--subresource=status", "--type=json",
		`--patch=[{"op": "add", "path": "/status/roles/0/ledger", "value": {"seen": "`+indexes+`"}}]`)
}

var _ = It("The loss of a pod that an earlier leader saw costs a restart, also while the cache shows an older status", Serial, func() {
	network, ns := startBehindNetwork(6)
	network.refusePodWrites.Store(true)
	job := ns.Submit("inherited", torch+"runPolicy: {restart: {scope: Pod}}")
	// From here on the controller has nothing to write to the status, and so meets no conflict.
	Eventually(job.Pods).Should(HaveLen(1))
	job.Await(api.PhasePending, scenario.Saying(`Waiting for 1 pod of role "node" to be created`))

	network.silence("trainjobs", longLag)
	// This makes the gated pod the successor of one that ran.
	recordAsSeen(ns, job, "0")
	// The controller trusts its last read of the job for a second, since no real change of leader is that quick.
	Eventually(network.jobReads.Load).Should(BeNumerically(">", network.jobReads.Load()))
	network.refusePodWrites.Store(false)
	Expect(job.Await(api.PhaseRunning)).To(scenario.Restarted(1))
})

var _ = Describe("Pods that an earlier leader saw cost no restart", Serial, func() {
	It("while the cache doesn't show them", func() {
		network, ns := startBehindNetwork(4)
		network.silence("pods", longLag)
		job := ns.Submit("inherited", torch+"trainer: {numNodes: 2}")
		job.Pod("node", 1)
		recordAsSeen(ns, job, "0-1")
		Expect(job.Await(api.PhaseRunning)).To(scenario.Restarted(0))
	})

	It("while the cache shows them with their scheduling gate", func() {
		network, ns := startBehindNetwork(5)
		network.lagAtPodWrite.Store(true)
		job := ns.Submit("inherited", torch+"runPolicy: {restart: {scope: Pod}}")
		Eventually(job.Pods).Should(HaveExactElements(HaveField("Spec.NodeName", Not(BeEmpty()))))
		Expect(network.silentUntil("pods")).NotTo(BeZero(), "the controller should have lifted a gate")
		recordAsSeen(ns, job, "0")
		Expect(job.Await(api.PhaseRunning)).To(scenario.Restarted(0))
	})
})

var _ = It("A failure that an earlier leader has answered costs no second restart, though the next one's pod watch lagged", Serial, Label("long"), func() {
	SetDefaultEventuallyTimeout(patience)
	scenario.StartController("--leader-elect")
	DeferCleanup(scenario.Cluster.KillController, scenario.Ctx)
	job := scenario.NewNamespace().Submit("inherited", torch+"trainer: {numNodes: 2}\nrunPolicy: {restart: {scope: Pod}}")
	job.Await(api.PhaseRunning)
	network := startNetwork(rand.New(rand.NewPCG(*seed, 9)))
	successors := startControllers(network.kubeconfig)
	Eventually(successors.areCandidates).Should(BeTrue())

	network.silence("pods", 3*longLag)
	scenario.Exit(job.Pod("node", 1), 1, "crashed")
	job.Await(api.PhaseRunning, scenario.Restarted(1), HaveField("Roles", HaveEach(HaveField("Ledger.Retired", BeEmpty()))))
	Expect(scenario.Cluster.KillController(scenario.Ctx)).To(Succeed())
	releaseLease()
	// The answer to a later failure shows that the new leader has caught up.
	later := job.Pod("node", 0)
	scenario.Exit(later, 1, "crashed")
	Expect(job.Await(api.PhaseRunning, HaveField("Failures", ContainElement(HaveField("Pod", later.Name))))).To(scenario.Restarted(2))
})

var _ = It("An elastic job borrows nothing that its lender could not take back, also while the cache lacks the Cohorts", Serial, func() {
	network, ns := startBehindNetwork(7)
	network.silence("cohorts", longLag)
	ns.Apply(scenario.Flavor("any", "") + `
---
{apiVersion: kueue.x-k8s.io/v1beta2, kind: Cohort, metadata: {name: NAMESPACE-branch}, spec: {parentName: NAMESPACE-root}}
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: ClusterQueue
metadata: {name: NAMESPACE-lender}
spec:
  cohortName: NAMESPACE-branch
  resourceGroups: [{coveredResources: [cpu], flavors: [{name: NAMESPACE-any, resources: [{name: cpu, nominalQuota: 4}]}]}]`)
	ns.AddCPUQueue(2, scenario.Preempting+", cohortName: "+string(ns)+"-root")
	job := ns.Submit("borrower", torch+"trainer: {resourcesPerNode: {requests: {cpu: 1}}}\nrunPolicy: {elastic: {policy: Auto, minNodes: 1, maxNodes: 8}}", scenario.InQueue)

	Eventually(job.Condition).WithArguments(api.ConditionScalingLimited).Should(scenario.Saying("nominal quota"))
	job.Await(api.PhaseRunning, scenario.OnNodes(2))
	Expect(job.Workloads()).To(HaveLen(2), "the base and one step")
})
