package jobs_test

import (
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
	"github.com/trainyard-dev/trainyard/test/scenario"
)

var _ = Describe("An attempt that has been stopped", func() {
	It("gets no Job again from a JobSet controller whose cache is behind", func() {
		job := ns.Submit("stale", twoNodes)
		job.Await(api.PhaseRunning)
		old, template := &batchv1.Job{}, job.JobSet().Spec.ReplicatedJobs[0].Template
		Expect(ns.Get("stale-node-0", old)).To(Succeed())
		remake := func(name string) error {
			return scenario.Client.Create(scenario.Ctx, &batchv1.Job{
				ObjectMeta: metav1.ObjectMeta{Namespace: old.Namespace, Name: name, Labels: old.Labels, OwnerReferences: old.OwnerReferences},
				Spec:       *template.Spec.DeepCopy(),
			}, client.DryRunAll)
		}
		Expect(remake("stale-node-1")).To(Succeed())

		job.Suspend()
		Expect(remake(old.Name)).To(MatchError(ContainSubstring("its JobSet stale has been deleted")))
		job.Patch("spec: {suspend: false}")
		job.Await(api.PhaseRunning)
		Expect(remake("stale-node-1")).To(MatchError(ContainSubstring("has been deleted")), "the JobSet's name has passed to the next attempt")
	})

	DescribeTable("gets no pod from a Job controller whose cache is behind", func(stop func(*scenario.Job), how string) {
		job := ns.Submit("stale", twoNodes)
		job.Await(api.PhaseRunning)
		old := job.Pod("node", 0)
		create := func() error {
			return scenario.Client.Create(scenario.Ctx, &corev1.Pod{
				ObjectMeta: metav1.ObjectMeta{Namespace: old.Namespace, Name: "late", Labels: old.Labels, OwnerReferences: old.OwnerReferences},
				Spec:       old.Spec,
			}, client.DryRunAll)
		}
		Expect(create()).To(Succeed())
		stop(job)
		Expect(create()).To(MatchError(ContainSubstring("its Job stale-node-0 has been " + how)))
	},
		Entry("when its Jobs are deleted", (*scenario.Job).Suspend, "deleted"),
		Entry("when they are kept for a finished pod's log", func(job *scenario.Job) {
			scenario.Exit(job.Pod("node", 0), 0, "")
			Eventually(job.Status).Should(HaveField("Roles", ConsistOf(HaveField("Succeeded", BeEquivalentTo(1)))))
			job.Patch("metadata: {annotations: {" + api.StopAnnotation + ": Preempted}}")
			job.Await(api.PhasePreempted)
		}, "suspended"),
	)
})

var _ = DescribeTable("A namespace can be deleted", func(spec string, fails bool) {
	// The spec's own namespace has to stay for its clean-up.
	namespace := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: string(ns) + "-doomed"}}
	Expect(scenario.Client.Create(scenario.Ctx, namespace)).To(Succeed())
	job := scenario.Namespace(namespace.Name).Submit("held", twoNodes+spec)
	job.Await(api.PhaseRunning, scenario.OnNodes(2))
	if fails {
		scenario.Exit(job.Pod("node", 1), 1, "")
		job.Await(api.PhaseFailed)
		Eventually(job.Pods).Should(HaveExactElements(HaveField("Finalizers", BeEmpty())), "it must go even while no controller runs")
	}
	Expect(scenario.Client.Delete(scenario.Ctx, namespace)).To(Succeed())
	Eventually(func() error {
		return scenario.Client.Get(scenario.Ctx, client.ObjectKeyFromObject(namespace), namespace)
	}).Should(Satisfy(apierrors.IsNotFound))
},
	Entry("after a job of scope Pod has failed", "runPolicy: {restart: {scope: Pod, limit: 0}}", true),
	Entry("after an elastic job has failed", "runPolicy: {restart: {limit: 0}, elastic: {policy: Manual, maxNodes: 4}}", true),
	Entry("under a job that would go on without its pods", "runPolicy: {restart: {policy: Never}, failPolicy: None}", false),
)

var _ = Describe("A second container that never exits", func() {
	It("earns a warning, is named in the status, and is left to run", func() {
		// Without the dashes, a kubectl before 1.33 takes this for JSON.
		output, err := kubectlApply("---\n" + `{apiVersion: trainyard.dev/v1alpha1, kind: TrainingRuntime, metadata: {name: custom}, spec: {template: {spec: {
  replicatedJobs: [{name: node, template: {spec: {template: {spec: {containers: [{name: board, image: board}, {name: node, image: train}]}}}}}]}}}}` +
			"\n---\n" + scenario.Manifest("held", custom))
		Expect(err).NotTo(HaveOccurred())
		Expect(output).To(MatchRegexp(`Warning: runtime.*containers\[0\]: .*"board".*sidecar`))

		job := &scenario.Job{Namespace: ns, Name: "held"}
		pod := job.Pod("node", 0)
		for i := range pod.Status.ContainerStatuses {
			if status := &pod.Status.ContainerStatuses[i]; status.Name == "node" {
				status.State = corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{Reason: "Completed", FinishedAt: metav1.Now()}}
			}
		}
		scenario.SetStatus(pod, corev1.PodStatus{ContainerStatuses: pod.Status.ContainerStatuses})
		job.Await(api.PhaseRunning, scenario.Because("ContainerStillRunning"), scenario.Saying(`pod node[0] has finished its program, and waits for container "board"`))
		Expect(job.Pods()).To(HaveExactElements(HaveField("DeletionTimestamp", BeNil())))
		job.Finish()
		job.Await(api.PhaseSucceeded)
	})
})

var _ = DescribeTable("A pod that is evicted for its storage limit, and exits 0, has failed", func(scope string) {
	const passed = `Usage of EmptyDir volume "scratch" exceeds the limit "10Mi". `
	job := ns.Submit("full", twoNodes+"runPolicy: {restart: {scope: "+scope+"}}\n"+
		scenario.PatchPods("{spec: {volumes: [{name: scratch, emptyDir: {sizeLimit: 10Mi}}]}}"))
	job.Await(api.PhaseRunning)
	pod := job.Pod("node", 1)
	Expect(scenario.Client.Create(scenario.Ctx, &corev1.Event{
		ObjectMeta:     metav1.ObjectMeta{Namespace: pod.Namespace, Name: pod.Name},
		InvolvedObject: corev1.ObjectReference{Kind: "Pod", Namespace: pod.Namespace, Name: pod.Name, UID: pod.UID},
		Type:           corev1.EventTypeWarning, Reason: "Evicted", Message: passed,
	})).To(Succeed())
	scenario.Exit(pod, 0, "")
	Expect(job.Await(api.PhaseRunning, scenario.Restarted(1)).Failures).To(
		ConsistOf(And(HaveField("Cause", api.CauseProcess), scenario.Because("Evicted"), scenario.Saying("exceeds the limit"))))
	job.Finish()
	job.Await(api.PhaseSucceeded, scenario.Restarted(1))
},
	Entry("under the scope All", "All"),
	Entry("under the scope Pod", "Pod"),
)
