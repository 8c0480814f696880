package chaos_test

import (
	"syscall"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
	"github.com/trainyard-dev/trainyard/test/scenario"
)

// pauseControllerManager stops it until the spec ends, or calls resume.
func pauseControllerManager() (resume func()) {
	GinkgoHelper()
	pid, err := scenario.Cluster.PID("controller-manager")
	Expect(err).NotTo(HaveOccurred())
	Expect(syscall.Kill(pid, syscall.SIGSTOP)).To(Succeed())
	resume = func() { Expect(syscall.Kill(pid, syscall.SIGCONT)).To(Succeed()) }
	DeferCleanup(resume)
	return resume
}

var _ = Describe("A restart while the controller manager hears nothing", Serial, func() {
	var (
		ns     scenario.Namespace
		job    *scenario.Job
		resume func()
	)
	services := func() ([]corev1.Service, error) {
		var list corev1.ServiceList
		err := scenario.Client.List(scenario.Ctx, &list, ns.In())
		return list.Items, err
	}
	restart := func() {
		job.Patch("metadata: {annotations: {" + api.RestartAnnotation + ": now}}")
		Eventually(job.LivePods).Should(BeEmpty())
	}

	BeforeEach(func() {
		SetDefaultEventuallyTimeout(patience)
		scenario.StartController()
		DeferCleanup(scenario.Cluster.KillController, scenario.Ctx)
		ns = scenario.NewNamespace()
		job = ns.Submit("job", torch+"trainer: {numNodes: 2}")
		job.Await(api.PhaseRunning)
		resume = pauseControllerManager()
	})

	It("waits for it, so that it can't take the new Job for the old one", func() {
		// An API server that is starting refuses even the requests that it will allow.
		Expect(scenario.Cluster.KillController(scenario.Ctx)).To(Succeed())
		Expect(scenario.Cluster.RestartAPIServer(scenario.Ctx)).To(Succeed())
		scenario.StartController()
		restart()
		Eventually(job.Status).Should(scenario.InAttempt(2))
		Consistently(job.JobSet).Should(BeNil())
		Expect(job.Status().Message).To(ContainSubstring("Job controller"))

		resume()
		job.Await(api.PhaseRunning, scenario.Restarted(1))
		Eventually(job.Pods).Should(HaveLen(2))
		Eventually(services).Should(HaveLen(1))
	})

	It("stops the pods of a Job that was deleted and made again", func() {
		scenario.DeleteJobOf(job.Pod("node", 0))
		Eventually(job.LivePods).Should(BeEmpty())

		resume()
		job.Await(api.PhaseRunning, scenario.Restarted(1))
	})

	It("clears away the old pods and Service itself, if that lasts", func() {
		restart()
		Eventually(job.Pods).Should(BeEmpty())
		Eventually(services).Should(ConsistOf(HaveField("Name", HavePrefix("job-2-"))))

		resume()
		job.Await(api.PhaseRunning, scenario.Restarted(1))
	})
})

var _ = It("A job that takes an earlier one's name while the garbage collector hears nothing runs, and the earlier one's objects go", Serial, Label("long"), func() {
	SetDefaultEventuallyTimeout(patience)
	scenario.StartController()
	DeferCleanup(scenario.Cluster.KillController, scenario.Ctx)
	const spec = torch + "trainer: {numNodes: 2}"
	ns := scenario.NewNamespace()
	job := ns.Submit("job", spec)
	job.Await(api.PhaseRunning)
	// The second attempt's Service has a name that no later job takes over.
	job.Patch("metadata: {annotations: {" + api.RestartAnnotation + ": now}}")
	job.Await(api.PhaseRunning, scenario.InAttempt(2))
	job.Finish()
	job.Await(api.PhaseSucceeded)
	Eventually(job.Pods).Should(HaveEach(HaveField("Finalizers", BeEmpty())))
	earlier := job.Get().UID

	resume := pauseControllerManager()
	Expect(scenario.Cluster.KillController(scenario.Ctx)).To(Succeed())
	Expect(scenario.Cluster.RestartAPIServer(scenario.Ctx)).To(Succeed())
	mustDelete(job.Object(), client.PropagationPolicy(metav1.DeletePropagationBackground))
	ns.Apply(scenario.Manifest("job", spec))
	scenario.StartController()
	// By now the names of the JobSet and the Job have passed on too.
	Eventually(func() (jobs []batchv1.Job, err error) {
		var list batchv1.JobList
		err = scenario.Client.List(scenario.Ctx, &list, ns.In(), client.MatchingLabels{api.JobUIDLabel: string(job.Get().UID)})
		return list.Items, err
	}).Should(HaveLen(1))

	resume()
	job.Await(api.PhaseRunning, scenario.Restarted(0))
	Eventually(ns.Kubectl).WithArguments("get", "--output=name", "jobsets,jobs,pods,configmaps", "--selector="+api.JobUIDLabel+"="+string(earlier)).Should(BeEmpty())
	Eventually(ns.Kubectl).WithArguments("get", "--output=name", "services").Should(Equal("service/job\n"))
})

var _ = It("A deleted job's JobSet, Jobs, pods, Service and Workload go without the garbage collector", Serial, Label("long"), func() {
	SetDefaultEventuallyTimeout(patience)
	scenario.StartController()
	DeferCleanup(scenario.Cluster.KillController, scenario.Ctx)
	ns := scenario.NewNamespace()
	ns.AddCPUQueue(1, scenario.Preempting)
	job := ns.Submit("job", torch+"trainer: {"+oneCPU+"numNodes: 1}", scenario.InQueue)
	job.Await(api.PhaseRunning)
	job.Finish()
	job.Await(api.PhaseSucceeded)
	job.Workload(HaveField("Finalizers", BeEmpty()))
	Eventually(job.Pods).Should(HaveEach(HaveField("Finalizers", BeEmpty())))

	pauseControllerManager()
	mustDelete(job.Object(), client.PropagationPolicy(metav1.DeletePropagationBackground))
	Eventually(ns.Kubectl).WithArguments("get", "--output=name", "jobsets,jobs,pods,services,workloads").Should(BeEmpty())
})

var _ = It("A role's Job is made again though the garbage collector never ends its deletion in the foreground", Serial, Label("long"), func() {
	SetDefaultEventuallyTimeout(patience)
	scenario.StartController()
	DeferCleanup(scenario.Cluster.KillController, scenario.Ctx)
	ns := scenario.NewNamespace()
	job := ns.Submit("job", torch+"runPolicy: {restart: {scope: Replica}}")
	job.Await(api.PhaseRunning)
	pod := job.Pod("node", 0)
	first := metav1.GetControllerOf(pod)

	resume := pauseControllerManager()
	scenario.Patch(pod, "metadata: {finalizers: null}")
	scenario.Exit(pod, 1, "crashed")
	Eventually(func() (*batchv1.Job, error) {
		current := &batchv1.Job{}
		return current, ns.Get(first.Name, current)
	}).Should(HaveField("UID", Not(Equal(first.UID))))

	resume()
	job.Await(api.PhaseRunning, scenario.Restarted(1))
})

var _ = It("A job can be deleted in the foreground after its Workload was replaced while the garbage collector heard nothing", Serial, Label("long"), func() {
	SetDefaultEventuallyTimeout(patience)
	scenario.StartController()
	DeferCleanup(scenario.Cluster.KillController, scenario.Ctx)
	ns := scenario.NewNamespace()
	ns.AddCPUQueue(1, scenario.Preempting)
	job := ns.Submit("job", torch+"trainer: {"+oneCPU+"numNodes: 2}", scenario.InQueue)
	first := job.Workload()
	Expect(scenario.Cluster.KillController(scenario.Ctx)).To(Succeed())
	mustDelete(first)
	// Once the garbage collector has deleted a later Workload, whose owner never existed, it knows that the first is being deleted.
	marker := &kueue.Workload{Spec: first.Spec, ObjectMeta: metav1.ObjectMeta{
		Namespace: first.Namespace, Name: "marker", OwnerReferences: []metav1.OwnerReference{{APIVersion: "v1", Kind: "ConfigMap", Name: "none", UID: "none"}},
	}}
	Expect(scenario.Client.Create(scenario.Ctx, marker)).To(Succeed())
	Eventually(ns.Get).WithArguments(marker.Name, marker).Should(MatchError(apierrors.IsNotFound, "IsNotFound"))
	job.Workload(HaveField("DeletionTimestamp", Not(BeNil())))

	resume := pauseControllerManager()
	Expect(scenario.Cluster.RestartAPIServer(scenario.Ctx)).To(Succeed())
	scenario.StartController()
	job.Workload(HaveField("UID", Not(Equal(first.UID))))
	// The watch can't go on from where it was, so the garbage collector has to list.
	Expect(scenario.Cluster.KillController(scenario.Ctx)).To(Succeed())
	Expect(scenario.Cluster.RestartAPIServer(scenario.Ctx)).To(Succeed())
	scenario.StartController()
	resume()

	mustDelete(job.Object(), client.PropagationPolicy(metav1.DeletePropagationForeground))
	Eventually(ns.Kubectl).WithArguments("get", "--output=name", "trainjobs,workloads").Should(BeEmpty())
})
