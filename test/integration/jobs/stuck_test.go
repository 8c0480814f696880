package jobs_test

import (
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	jobset "sigs.k8s.io/jobset/api/jobset/v1alpha2"

	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
	"github.com/trainyard-dev/trainyard/test/cluster"
	"github.com/trainyard-dev/trainyard/test/scenario"
)

// deny has an admission policy refuse an operation on a resource in this namespace, until the function
// that it returns is called. try is a dry run of such an operation.
func deny(group, resource, operation string, try func() error) (lift func()) {
	GinkgoHelper()
	ns.Apply(`apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: NAMESPACE}
spec:
  matchConstraints:
    namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: NAMESPACE, frozen: "true"}}
    resourceRules: [{apiGroups: ["` + group + `"], apiVersions: ["*"], resources: [` + resource + `], operations: [` + operation + `]}]
  validations: [{expression: "false", message: the cluster is frozen}]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: NAMESPACE}
spec: {policyName: NAMESPACE, validationActions: [Deny]}`)
	namespace := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: string(ns)}}
	scenario.Patch(namespace, `metadata: {labels: {frozen: "true"}}`)
	Eventually(try).Should(MatchError(ContainSubstring("the cluster is frozen")))
	return func() { scenario.Patch(namespace, `metadata: {labels: {frozen: null}}`) }
}

var _ = Describe("A job that can't start", func() {
	It("says that its runtime doesn't exist, and starts when it does", func() {
		job := ns.Submit("early", custom)
		job.Await(api.PhasePending, scenario.Because("RuntimeNotFound"), scenario.Saying(`TrainingRuntime "custom" doesn't exist`))
		ns.Apply(runtime("", "node"))
		job.Await(api.PhaseRunning)
	})

	It("gives the text of a refusal of its JobSet, and goes on when that is lifted", func() {
		lift := deny("jobset.x-k8s.io", "jobsets", "CREATE", func() error {
			return scenario.Client.Create(scenario.Ctx, &jobset.JobSet{ObjectMeta: metav1.ObjectMeta{Namespace: string(ns), Name: "trial"}}, client.DryRunAll)
		})
		addClaim("team")
		jobs := []*scenario.Job{ns.Submit("refused", twoNodes+"workspace: {size: 1Gi}"), ns.Submit("plain", twoNodes), ns.Submit("guest", onTeams)}
		for _, job := range jobs {
			job.Await(api.PhasePending, scenario.Because("JobSetRefused"), scenario.Saying("the cluster is frozen"))
		}
		Expect(ns.Get("refused-workspace", &corev1.PersistentVolumeClaim{})).To(MatchError(ContainSubstring("not found")))
		Expect(ns.Get("plain-torch-python", &corev1.ConfigMap{})).To(MatchError(ContainSubstring("not found")))
		team := &corev1.PersistentVolumeClaim{}
		Expect(ns.Get("team", team)).To(Succeed())
		Expect(team.Annotations).NotTo(HaveKey(HavePrefix("workspace.trainyard.dev/")))
		lift()
		for _, job := range jobs {
			job.Await(api.PhaseRunning, scenario.Restarted(0))
		}
		Expect(ns.Get("plain-torch-python", &corev1.ConfigMap{})).To(Succeed())
	})

	DescribeTable("gives the text of a ResourceQuota's refusal, and goes on when that is lifted", func(resource string) {
		ns.Apply("apiVersion: v1\nkind: ResourceQuota\nmetadata: {name: tight}\nspec: {hard: {" + resource + ": 0}}")
		quota := &corev1.ResourceQuota{}
		Eventually(func() (corev1.ResourceList, error) { err := ns.Get("tight", quota); return quota.Status.Used, err }).ShouldNot(BeEmpty())
		job := ns.Submit("over", twoNodes)
		job.Await(api.PhasePending, scenario.Because("PodsRefused"), scenario.Saying("exceeded quota: tight"))
		Expect(scenario.Client.Delete(scenario.Ctx, quota)).To(Succeed())
		job.Await(api.PhaseRunning, scenario.Restarted(0))
	}, Entry("of its pods", "pods"), Entry("of its Jobs", "count/jobs.batch"))

	It("gives the text of Pod Security's refusal, and goes on when that is lifted", func() {
		namespace := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: string(ns)}}
		scenario.Patch(namespace, "metadata: {labels: {pod-security.kubernetes.io/enforce: restricted}}")
		job := ns.Submit("insecure", twoNodes)
		job.Await(api.PhasePending, scenario.Saying("violates PodSecurity"))
		Eventually(job.Events).Should(ContainElement(HavePrefix("PodsRefused:")))
		scenario.Patch(namespace, "metadata: {labels: {pod-security.kubernetes.io/enforce: null}}")
		job.Await(api.PhaseRunning)
	})

	It("gives the scheduler's own words", func() {
		job := ns.Submit("large", torch+"trainer: {resourcesPerNode: {limits: {nvidia.com/gpu: 9}}}")
		job.Await(api.PhasePending, scenario.Because("Unschedulable"), scenario.Saying("Insufficient nvidia.com/gpu"))
	})

	It("names an image that can't be pulled, and times out saying so", func() {
		job := ns.Submit("typo", torch+"trainer: {image: 'trian:1'}\n"+scenario.PatchPods(`{metadata: {labels: {`+cluster.HoldStart+`: "true"}}}`))
		pod := job.AwaitPod("node", 0, func(pod *corev1.Pod) bool { return pod.Spec.NodeName != "" })
		scenario.SetStatus(pod, corev1.PodStatus{ContainerStatuses: []corev1.ContainerStatus{{
			Name: "node", Image: "trian:1", State: corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{Reason: "ImagePullBackOff", Message: "not found"}},
		}}})
		job.Await(api.PhaseCreating, scenario.Saying(`"trian:1"`))
		job.Patch("spec: {runPolicy: {startTimeoutSeconds: 5}}")
		job.Await(api.PhaseTimeout, scenario.Because("StartTimeout"), scenario.Saying(`"trian:1"`))
		Expect(job.LivePods()).To(BeEmpty())
	})

	It("names a ConfigMap that a volume needs and that doesn't exist", func() {
		job := ns.Submit("unmounted", torch+scenario.PatchPods(`{metadata: {labels: {`+cluster.HoldStart+`: "true"}}, `+
			`spec: {volumes: [{name: settings, configMap: {name: hparams}}]}}`))
		pod := job.AwaitPod("node", 0, func(pod *corev1.Pod) bool { return pod.Spec.NodeName != "" })
		// A simulated node mounts nothing, so this stands in for its kubelet.
		Expect(scenario.Client.Create(scenario.Ctx, &corev1.Event{
			ObjectMeta:     metav1.ObjectMeta{Namespace: pod.Namespace, Name: "mount"},
			InvolvedObject: corev1.ObjectReference{Kind: "Pod", Namespace: pod.Namespace, Name: pod.Name, UID: pod.UID},
			Type:           corev1.EventTypeWarning, Reason: "FailedMount",
			Message: `MountVolume.SetUp failed for volume "settings" : configmap "hparams" not found`,
		})).To(Succeed())
		job.Await(api.PhaseCreating, scenario.Because("MountFailed"), scenario.Saying(`configmap "hparams" not found`))
		scenario.Patch(pod, "metadata: {labels: {"+cluster.HoldStart+": null}}")
		job.Await(api.PhaseRunning, scenario.Restarted(0))
	})

	DescribeTable("touches nothing that has one of its names but isn't its own", func(manifest, kind string, object client.Object) {
		ns.Apply(manifest)
		Expect(ns.Get(object.GetName(), object)).To(Succeed())
		job := ns.Submit("taken", twoNodes+"workspace: {size: 1Gi, whenDeleted: Delete}")
		job.Await(api.PhasePending, scenario.Saying("the name of "+kind))
		uid := object.GetUID()
		Expect(ns.Get(object.GetName(), object)).To(Succeed())
		Expect(object.GetUID()).To(Equal(uid))
		Expect(object.GetOwnerReferences()).To(BeEmpty())
		Expect(scenario.Client.Delete(scenario.Ctx, object)).To(Succeed())
		job.Await(api.PhaseRunning)
	},
		Entry("a JobSet", "apiVersion: jobset.x-k8s.io/v1alpha2\nkind: JobSet\nmetadata: {name: taken}\nspec: {network: {subdomain: other}, suspend: true, replicatedJobs: "+
			"[{name: a, template: {spec: {template: {spec: {containers: [{name: a, image: a}]}}}}}]}",
			"JobSet", &jobset.JobSet{ObjectMeta: metav1.ObjectMeta{Name: "taken"}}),
		Entry("a Service", "apiVersion: v1\nkind: Service\nmetadata: {name: taken}\nspec: {ports: [{port: 80}]}",
			"Service", &corev1.Service{ObjectMeta: metav1.ObjectMeta{Name: "taken"}}),
		Entry("a claim", "apiVersion: v1\nkind: PersistentVolumeClaim\nmetadata: {name: taken-workspace}\n"+
			"spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}",
			"PersistentVolumeClaim", &corev1.PersistentVolumeClaim{ObjectMeta: metav1.ObjectMeta{Name: "taken-workspace"}}),
	)

	It("waits for Kueue if it names a queue and Kueue is absent", func() {
		job := ns.Submit("queued", twoNodes, "kueue.x-k8s.io/queue-name: team")
		job.Await(api.PhaseQueued, scenario.Because("KueueNotInstalled"))
		Expect(job.JobSet()).To(BeNil())
	})
})
