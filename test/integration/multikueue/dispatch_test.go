package multikueue_test

import (
	"fmt"
	"net/http"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"sigs.k8s.io/controller-runtime/pkg/client"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
	"github.com/trainyard-dev/trainyard/test/scenario"
)

var _ = Describe("A job that MultiKueue dispatches", func() {
	It("runs on exactly one worker, and shows its progress, its failures and its end on the manager", func() {
		addQueues(east, west)
		job := ns.Submit("fit", dispatchable+"workspace: {size: 1Gi, storageClassName: shared}", scenario.InQueue)
		chosen := awaitRunning(job)
		job.Workload(scenario.Is(kueue.WorkloadPodsReady))
		Eventually(job.Events).Should(ContainElement("Dispatched: MultiKueue has sent the job to worker cluster " + chosen.name))

		var pod *corev1.Pod
		chosen.do(func() {
			chosen.agents.AwaitTraining(job)
			Expect(job.Workloads()).To(ConsistOf(HaveField("OwnerReferences", ConsistOf(HaveField("UID", job.Get().UID)))))
			Eventually(ns.ReservedCPUs).Should(BeEquivalentTo(2))
			pod = scenario.Age(job.Pod("node", 0))
		})
		agent := chosen.agents.In(pod)
		agent.ReportProgress(45)
		job.Await(api.PhaseRunning, HaveField("ProgressSummary.Done", "45%"))
		agent.Age()
		Expect(agent.Crash("KeyError: 'input_idz'")).To(BeTrue())
		job.Await(api.PhaseRunning, scenario.Restarted(1), HaveField("Failures", ConsistOf(HaveField("Error", "KeyError: 'input_idz'"))))

		chosen.finish(job)
		job.Await(api.PhaseSucceeded, scenario.Restarted(1))
		job.Workload(scenario.Is(kueue.WorkloadFinished), HaveField("Finalizers", BeEmpty()))
		Eventually(ns.ReservedCPUs).Should(BeZero())
		awaitGoneFromWorkers(job)
		Expect(apierrors.IsNotFound(ns.Get("fit-workspace", &corev1.PersistentVolumeClaim{}))).To(BeTrue(), "the manager has made a claim")
		chosen.do(func() { Expect(ns.Get("fit-workspace", &corev1.PersistentVolumeClaim{})).To(Succeed()) })
	})

	It("waits on the manager until a worker has room, and fails there as it does on the worker", func() {
		addQueues()
		job := ns.Submit("doomed", dispatchable+"runPolicy: {restart: {limit: 0}}", scenario.InQueue)
		job.Await(api.PhaseQueued, scenario.Saying("admission check multikueue is Pending"))
		west.addQueue()
		Expect(awaitRunning(job)).To(BeIdenticalTo(west))
		west.do(func() { west.agents.AwaitTraining(job) })
		Expect(west.agents.In(west.livePods(job)[0]).Crash("ZeroDivisionError")).To(BeTrue())
		job.Await(api.PhaseFailed, scenario.Saying("ZeroDivisionError"))
		awaitGoneFromWorkers(job)
	})

	It("shows its end before a TTL of 0 deletes it", func() {
		addQueues(east)
		job := ns.Submit("brief", dispatchable+"runPolicy: {ttlSecondsAfterFinished: 0}", scenario.InQueue)
		awaitRunning(job).finish(job)
		Eventually(func() error { return ns.Get(job.Name, &api.TrainJob{}) }).Should(MatchError(apierrors.IsNotFound, "not found"))
		Eventually(job.Phases).Should(ContainElement(api.PhaseSucceeded))
		awaitGoneFromWorkers(job)
	})

	It("leaves nothing on its worker when it is deleted", func() {
		addQueues(east, west)
		job := ns.Submit("unwanted", dispatchable, scenario.InQueue)
		chosen := awaitRunning(job)
		Expect(scenario.Client.Delete(scenario.Ctx, job.Object())).To(Succeed())
		awaitGoneFromWorkers(job)
		Eventually(job.Workloads).Should(BeEmpty())
		chosen.do(func() { Eventually(ns.ReservedCPUs).Should(BeZero()) })
	})

	It("is evicted from the manager, keeps its quota until its pods have stopped, and later resumes from its workspace", func() {
		addQueues(east)
		job := ns.Submit("low", dispatchable+"workspace: {size: 1Gi, storageClassName: shared}", scenario.InQueue)
		awaitRunning(job)
		workload := job.Workload()
		letStop := east.holdStop(job)

		urgent := ns.Submit("urgent", dispatchable, scenario.InQueue, scenario.Urgent)
		job.Await(api.PhaseQueued, scenario.Saying("Evicted on manager"), scenario.Saying("Waiting for 1 pod to stop"))
		Consistently(func() *api.TrainJob { return east.copyOf(urgent) }).Should(BeNil())
		letStop()
		awaitRunning(urgent)
		job.Await(api.PhaseQueued, HaveField("Dispatch.Workload", ""), HaveField("Nodes", BeZero()))
		awaitGoneFromWorkers(job)

		east.finish(urgent)
		awaitRunning(job)
		job.Workload(HaveField("UID", workload.UID))
		east.do(func() { Eventually(job.Events).Should(ContainElement(HavePrefix("WorkspaceResumed"))) })
	})

	It("moves to the other worker when its own evicts it", func() {
		addQueues(east)
		job := ns.Submit("guest", dispatchable, scenario.InQueue)
		awaitRunning(job)
		west.addQueue()
		east.do(func() {
			ns.Submit("local", "runtimeRef: {name: torch-distributed}\ntrainer: {resourcesPerNode: {requests: {cpu: 4}}}", scenario.InQueue, scenario.Urgent).
				Await(api.PhaseRunning)
		})
		Eventually(west.copyOf).WithArguments(job).ShouldNot(BeNil())
		Expect(awaitRunning(job)).To(BeIdenticalTo(west))
	})

	It("runs on the other worker when its own is lost, and stays there when that comes back", func() {
		addQueues(east)
		job := ns.Submit("stranded", dispatchable, scenario.InQueue)
		awaitRunning(job)
		west.addQueue()
		DeferCleanup(east.connect)
		east.cut()
		Eventually(west.livePods).WithArguments(job).Should(HaveLen(2))
		Eventually(job.Get).Should(And(
			HaveField("Annotations", HaveKeyWithValue(api.WorkerClusterAnnotation, "west")), HaveField("Status.Phase", api.PhaseRunning)))
		moved := west.copyOf(job)

		east.connect()
		Expect(awaitRunning(job)).To(BeIdenticalTo(west))
		Expect(west.copyOf(job).UID).To(Equal(moved.UID))
		west.finish(job)
		job.Await(api.PhaseSucceeded)
	})

	It("is taken back in order when it is suspended, goes on from its workspace with its edits, and ends when it is stopped", func() {
		addQueues(east)
		job := ns.Submit("steered", dispatchable+"workspace: {size: 1Gi, storageClassName: shared}", scenario.InQueue)
		letStop := awaitRunning(job).holdStop(job)
		started := job.Status().StartTime
		job.Patch("spec: {suspend: true}")
		Eventually(job.Status, "30s").Should(And(scenario.Saying("suspended or stopped"), scenario.Saying("Waiting for 1 pod to stop")))
		Consistently(ns.ReservedCPUs).Should(BeEquivalentTo(2))
		Expect(east.copyOf(job)).To(HaveField("Status.Attempt.State", api.AttemptStopping))
		letStop()
		job.Await(api.PhaseSuspended, scenario.Because("Suspended"), HaveField("StartTime", Equal(started)))
		Expect(east.livePods(job)).To(BeEmpty())
		awaitGoneFromWorkers(job)
		Eventually(ns.ReservedCPUs).Should(BeZero())

		job.Scale(1)
		job.Patch("spec: {suspend: false, trainer: {args: [--lr=0.1]}}")
		Expect(awaitRunning(job).livePods(job)).To(HaveLen(1))

		job.Patch(fmt.Sprintf("metadata: {annotations: {%s: Preempted}}", api.StopAnnotation))
		job.Await(api.PhasePreempted)
		awaitGoneFromWorkers(job)
		Eventually(ns.ReservedCPUs).Should(BeZero())
		Expect(job.Events()).NotTo(ContainElement(Or(HavePrefix("Repinned"), HavePrefix("WorkerRefused"))))
	})

	It("is taken back in order too when it is dispatched just as it is suspended", func() {
		deleting, dispatched := make(chan struct{}, 1), make(chan struct{})
		scenario.StartController("--kubeconfig=" + scenario.StartProxy(scenario.Cluster.ControllerKubeconfig(),
			func(upstream http.RoundTripper, request *http.Request) (*http.Response, error) {
				if request.Method == http.MethodDelete && strings.Contains(request.URL.Path, string(ns)+"/workloads/") {
					select {
					case deleting <- struct{}{}:
					default:
					}
					select {
					case <-dispatched:
					case <-request.Context().Done():
					}
				}
				return upstream.RoundTrip(request)
			}))
		DeferCleanup(func() { scenario.StartController() })
		ns.Watch(&kueue.WorkloadList{}, func(object client.Object, _ bool) error {
			workload := object.(*kueue.Workload)
			isEvicted := meta.IsStatusConditionTrue(workload.Status.Conditions, kueue.WorkloadEvicted)
			if workload.Status.ClusterName != nil && workload.DeletionTimestamp != nil && !isEvicted {
				return fmt.Errorf("%s was deleted with no eviction, so its worker can't report that it has no pods", workload.Name)
			}
			return nil
		})

		addQueues()
		job := ns.Submit("hasty", dispatchable, scenario.InQueue)
		job.Await(api.PhaseQueued, scenario.Saying("admission check multikueue is Pending"))
		job.Patch("spec: {suspend: true}")
		Eventually(deleting).Should(Receive())
		west.addQueue()
		job.Workload(scenario.Is(kueue.WorkloadAdmitted))
		close(dispatched)
		// A worker that doesn't report is given up only after a minute.
		Eventually(job.Workloads, "45s").Should(BeEmpty())
		job.Await(api.PhaseSuspended, scenario.Because("Suspended"))
		awaitGoneFromWorkers(job)

		job.Patch("spec: {suspend: false}")
		awaitRunning(job).finish(job)
		job.Await(api.PhaseSucceeded)
	})

	It("keeps its history, and is not dispatched again while its pods may run, when its Workload is deactivated", func() {
		addQueues(east)
		job := ns.Submit("halted", managedBy+"runtimeRef: {name: torch-distributed}\n"+
			"trainer: {command: [torchrun, train.py], terminationGracePeriodSeconds: 5, resourcesPerNode: {requests: {cpu: 1}}}", scenario.InQueue)
		letStop := awaitRunning(job).holdStop(job)
		started := job.Status().StartTime
		scenario.Patch(job.Workload(), "spec: {active: false}")
		Consistently(job.Workloads, "15s").Should(ConsistOf(HaveField("Status.Admission", Not(BeNil()))))
		letStop()
		job.Await(api.PhaseSuspended, scenario.Saying("set spec.active"), HaveField("StartTime", Equal(started)))
		awaitGoneFromWorkers(job)

		scenario.Patch(job.Workload(), "spec: {active: true}")
		awaitRunning(job)
	})

	It("stops for good at Kueue's limit on its execution time", func() {
		addQueues(east, west)
		job := ns.Submit("long", dispatchable, scenario.InQueue, "kueue.x-k8s.io/max-exec-time-seconds: '20'")
		job.Await(api.PhaseSuspended, scenario.Saying("maximum execution time"))
		// Its last status may not show that it ran: Kueue can make a second copy while it deletes the first.
		Expect(job.Phases()).To(ContainElement(api.PhaseRunning))
		awaitGoneFromWorkers(job)
		Eventually(ns.ReservedCPUs).Should(BeZero())
	})

	It("is given back by a worker that would build it larger, says why, and runs once the runtimes agree", func() {
		addQueues(east)
		ns.Apply(runtimeWith("500m"))
		east.do(func() { ns.Apply(runtimeWith("1")) })
		job := ns.Submit("skewed", managedBy+"runtimeRef: {name: own, kind: TrainingRuntime}", scenario.InQueue)
		job.Await(api.PhasePending, scenario.Because("OutOfSync"), scenario.Saying(`role "node" requests other resources`))
		Consistently(east.livePods).WithArguments(job).Should(BeEmpty())

		ns.Apply(runtimeWith("1"))
		awaitRunning(job)
		Expect(job.Events()).To(ContainElement(HavePrefix("WorkerRefused: Worker cluster east could not start the job")))
		Eventually(ns.ReservedCPUs).Should(BeEquivalentTo(2))
	})
})
