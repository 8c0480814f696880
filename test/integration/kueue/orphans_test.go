package kueue_test

import (
	"os"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/version"
	"sigs.k8s.io/controller-runtime/pkg/client"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
	"github.com/trainyard-dev/trainyard/test/scenario"
)

const (
	mpi = "runtimeRef: {name: mpi-distributed}\ntrainer: {numNodes: 2, resourcesPerNode: {requests: {cpu: 1}}}\n"
	// madeForJobs are the kinds that a backup of the namespace would hold besides the jobs.
	madeForJobs = "controllerrevisions,secrets,configmaps,services,pods,jobs,jobsets,workloads"
)

// followRemedy waits for the job's status to name an object, and runs the command that it gives.
func followRemedy(job *scenario.Job, object string) {
	GinkgoHelper()
	message := job.Await(api.PhasePending, scenario.Saying(object), scenario.Saying("run: kubectl ")).Message
	_, command, _ := strings.Cut(message, "run: kubectl ")
	scenario.Run("kubectl", strings.Fields(command)...)
}

// backUp returns the namespace's objects of these kinds as a backup tool would create them again.
func backUp(kinds string) []unstructured.Unstructured {
	GinkgoHelper()
	var list unstructured.UnstructuredList
	Expect(list.UnmarshalJSON([]byte(ns.Kubectl("get", kinds, "--output", "json")))).To(Succeed())
	for i := range list.Items {
		object := &list.Items[i]
		object.SetResourceVersion("")
		object.SetUID("")
		delete(object.Object, "status")
		if object.GetKind() == "Job" {
			// The API server accepts no selector with another Job's UID.
			unstructured.RemoveNestedField(object.Object, "spec", "selector")
			for _, label := range []string{"controller-uid", "batch.kubernetes.io/controller-uid"} {
				unstructured.RemoveNestedField(object.Object, "spec", "template", "metadata", "labels", label)
			}
		}
	}
	return list.Items
}

func restoreAll(objects []unstructured.Unstructured, keepOwners bool) {
	GinkgoHelper()
	for _, object := range objects {
		if !keepOwners {
			object.SetOwnerReferences(nil)
		}
		err := client.IgnoreAlreadyExists(scenario.Client.Create(scenario.Ctx, &object))
		// Kueue's webhook refuses a Job whose JobSet is not there.
		if keepOwners && object.GetKind() == "Job" {
			err = client.IgnoreNotFound(err)
		}
		Expect(err).NotTo(HaveOccurred())
	}
}

func deleteWholly(job *scenario.Job) {
	GinkgoHelper()
	ns.Kubectl("delete", "trainjob", job.Name, "--cascade=foreground")
	Eventually(job.Pods).Should(BeEmpty())
	Eventually(job.Workloads).Should(BeEmpty())
}

// awaitGarbageCollector returns once it watches JobSets and Workloads. It looks for new kinds every 30 s, and a deletion
// with --cascade=orphan doesn't spare the dependents that it has yet to see.
func awaitGarbageCollector() {
	GinkgoHelper()
	const (
		metadata = "metadata: {name: garbage, ownerReferences: [{apiVersion: v1, kind: ConfigMap, name: gone, uid: gone}]}"
		template = "template: {spec: {containers: [{name: main, image: main}]}}"
	)
	ns.Apply("{apiVersion: jobset.x-k8s.io/v1alpha2, kind: JobSet, " + metadata +
		", spec: {suspend: true, replicatedJobs: [{name: main, template: {spec: {" + template + "}}}]}}")
	ns.Apply("{apiVersion: kueue.x-k8s.io/v1beta2, kind: Workload, " + metadata + ", spec: {podSets: [{name: main, " + template + "}]}}")
	Eventually(ns.Kubectl).WithArguments("get", "jobsets,workloads", "--output", "name").Should(BeEmpty())
}

func skipIfKueueFinishesOrphans() {
	if chosen := os.Getenv("KUEUE_VERSION"); chosen != "" && version.MustParseGeneric(chosen).AtLeast(version.MajorMinor(0, 18)) {
		Skip("from v0.18, Kueue itself finishes a Workload that has no owner")
	}
}

var _ = Describe("A job that finds an earlier one's objects", func() {
	It("says how to remove them after --cascade=orphan, and leaves them their quota until then", func() {
		skipIfKueueFinishesOrphans()
		awaitGarbageCollector()
		ns.AddCPUQueue(3, "")
		job := ns.Submit("again", mpi, scenario.InQueue)
		job.Await(api.PhaseRunning)
		old, workload := job.Pod("node", 0), job.Workload()
		ns.Kubectl("delete", "trainjob", job.Name, "--cascade=orphan")

		ns.Apply(scenario.Manifest(job.Name, mpi, scenario.InQueue))
		job.Await(api.PhasePending, scenario.Because("OrphanedObjects"))
		Expect(job.Pod("node", 0).UID).To(Equal(old.UID))
		Expect(job.Workloads()).To(HaveExactElements(HaveField("UID", workload.UID)))
		followRemedy(job, `JobSet "again"`)
		followRemedy(job, "secret/again-mpi-ssh-auth")
		job.Await(api.PhaseRunning, scenario.Restarted(0))
		Expect(job.Workloads()).To(HaveExactElements(HaveField("UID", Not(Equal(workload.UID)))))
	})

	DescribeTable("goes on after a restore with no owner references", func(kinds string, named ...string) {
		ns.AddCPUQueue(8, "")
		job := ns.Submit("restored", torch(2, ""), scenario.InQueue)
		job.Await(api.PhaseRunning)
		backup := backUp(kinds)
		deleteWholly(job)
		restoreAll(backup, false)

		ns.Apply(scenario.Manifest(job.Name, torch(2, ""), scenario.InQueue))
		for _, object := range named {
			followRemedy(job, object)
		}
		job.Await(api.PhaseRunning, scenario.Restarted(0))
		Expect(job.Pods()).To(HaveEach(HaveField("Labels", HaveKeyWithValue(api.JobUIDLabel, string(job.Get().UID)))))
		awaitReserved(2)
	},
		Entry("of everything", madeForJobs, `JobSet "restored"`, "configmap/restored-torch-python"),
		Entry("of its Jobs", "jobs", `Job "restored-node-0"`),
		Entry("of its pods", "pods", `Pod "restored-node-0-0-`),
	)

	It("goes on by itself after a restore with stale owner references", func() {
		ns.AddCPUQueue(12, "")
		job := ns.Submit("restored", mpi, scenario.InQueue)
		job.Await(api.PhaseRunning)
		backup := backUp(madeForJobs)
		deleteWholly(job)
		ns.Apply(scenario.Manifest(job.Name, mpi+"suspend: true", scenario.InQueue))
		restoreAll(backup, true)
		job.Patch("spec: {suspend: false}")
		job.Await(api.PhaseRunning, scenario.Restarted(0))
		Eventually(job.Workloads).Should(HaveLen(1))
	})

	It("frees the quota of a finished job's Workload that is restored and admitted again", func() {
		ns.AddCPUQueue(2, "")
		job := ns.Submit("finished", torch(2, ""), scenario.InQueue)
		job.Await(api.PhaseRunning)
		job.Finish()
		job.Workload(scenario.Is(kueue.WorkloadFinished), HaveField("Finalizers", BeEmpty()))
		backup := backUp("workloads")
		deleteWholly(job)
		restoreAll(backup, false)
		Eventually(job.Workloads).Should(BeEmpty())
		awaitReserved(0)
	})

	It("runs on when its own objects lose their owner references", func() {
		skipIfKueueFinishesOrphans()
		ns.AddCPUQueue(3, "")
		job := ns.Submit("stripped", mpi, scenario.InQueue)
		job.Await(api.PhaseRunning)
		pod := job.Pod("launcher", 0)
		hostfile := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: string(ns), Name: "stripped-mpi-hostfile"}}
		for _, object := range []client.Object{job.Workload(), hostfile, job.JobSet()} {
			scenario.Patch(object, "metadata: {ownerReferences: null}")
		}
		Eventually(job.JobSet).Should(HaveField("OwnerReferences", HaveLen(1)))
		Expect(job.Pod("launcher", 0).UID).To(Equal(pod.UID))
		scenario.Exit(pod, 1, "")
		job.Await(api.PhaseRunning, scenario.Restarted(1), scenario.InAttempt(2))
	})
})

var _ = It("The last jobs, deleted while the controller is down, give up their quota and namespace when it starts", Serial, func() {
	ns.AddCPUQueue(3, scenario.Preempting)
	job := ns.Submit("last", auto(1, 3, ""), scenario.InQueue)
	job.Await(api.PhaseRunning, scenario.OnNodes(3))
	Expect(scenario.Cluster.KillController(scenario.Ctx)).To(Succeed())
	ns.Kubectl("delete", "trainjob", job.Name)
	// Any of these would wake the controller.
	Eventually(scenario.Run).WithArguments("kubectl", "get", "trainjobs,jobsets,jobs,pods", "--all-namespaces", "--output", "name").Should(BeEmpty())
	Expect(job.Workloads()).To(ContainElement(HaveField("Finalizers", Not(BeEmpty()))))

	scenario.StartController()
	Eventually(job.Workloads).Should(BeEmpty())
	awaitReserved(0)
})
