package jobs_test

import (
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
	"github.com/trainyard-dev/trainyard/test/scenario"
)

// These are the claims and the examples of docs/security.md.
var _ = Describe("A researcher who may write only jobs", func() {
	applyAsResearcher := func(manifest string) error {
		_, err := scenario.Cluster.Kubectl(scenario.Ctx, "create", "--as=researcher", "--namespace", string(ns), "--filename", scenario.File("object.yaml", "---\n"+manifest))
		return err
	}
	submit := func(name, spec string) *scenario.Job {
		GinkgoHelper()
		job := ns.Follow(name)
		Eventually(applyAsResearcher).WithArguments(scenario.Manifest(name, spec)).Should(Succeed())
		return job
	}
	// restrict labels the namespace, and waits until the API server refuses such a pod.
	restrict := func(label string, pod corev1.PodSpec, refusal string) {
		GinkgoHelper()
		scenario.Patch(&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: string(ns)}}, "metadata: {labels: {"+label+"}}")
		pod.Containers = []corev1.Container{{Name: "trial", Image: "trial"}}
		metadata := metav1.ObjectMeta{Namespace: string(ns), Name: "trial", Labels: map[string]string{api.JobNameLabel: "trial"}}
		Eventually(func() error {
			return scenario.Client.Create(scenario.Ctx, &corev1.Pod{ObjectMeta: metadata, Spec: pod}, client.DryRunAll)
		}).Should(MatchError(ContainSubstring(refusal)))
	}
	const onHost = "volumes: [{name: host, hostPath: {path: /example}}], containers: [{name: node, securityContext: {capabilities: {add: [SYS_ADMIN]}}}]"

	BeforeEach(func() {
		ns.Kubectl("apply", "--server-side", "--filename", "examples/security")
		ns.Kubectl("create", "rolebinding", "researcher", "--clusterrole=trainjob-researcher", "--user=researcher")
		ns.Apply("{apiVersion: v1, kind: ServiceAccount, metadata: {name: deployer}}")
	})

	It("can write no runtime, but gets any ServiceAccount, Secret and host path through a job", func() {
		job := submit("anything", torch+"trainer: {envFrom: [{secretRef: {name: database}}]}\n"+scenario.PatchPods("{spec: {serviceAccountName: deployer, "+onHost+"}}"))
		pod := job.Pod("node", 0).Spec
		Expect(pod.ServiceAccountName).To(Equal("deployer"))
		Expect(pod.Volumes).To(ContainElement(HaveField("HostPath", Not(BeNil()))))
		Expect(pod.Containers[0].SecurityContext.Capabilities.Add).To(ConsistOf(corev1.Capability("SYS_ADMIN")))
		Expect(pod.Containers[0].EnvFrom).To(ConsistOf(HaveField("SecretRef.Name", "database")))
		Expect(applyAsResearcher(runtime("", "node"))).To(MatchError(ContainSubstring("forbidden")))
	})

	It("is kept off the host by the Pod Security level baseline, under which a usual job runs", func() {
		restrict("pod-security.kubernetes.io/enforce: baseline", corev1.PodSpec{HostNetwork: true}, "violates PodSecurity")
		refused := submit("on-host", torch+scenario.PatchPods("{spec: {"+onHost+"}}"))
		submit("usual", torch+"trainer: {command: [torchrun, train.py]}\nworkspace: {size: 1Gi}").Await(api.PhaseRunning)
		refused.Await(api.PhasePending, scenario.Because("PodsRefused"), scenario.Saying("hostPath"), scenario.Saying("SYS_ADMIN"))
	})

	It("is held to the ServiceAccounts that the example's policy lists", func() {
		const refusal = "may run only as default or training"
		restrict("example.com/service-accounts: listed", corev1.PodSpec{ServiceAccountName: "deployer"}, refusal)
		refused := submit("as-deployer", torch+scenario.PatchPods("{spec: {serviceAccountName: deployer}}"))
		submit("usual", torch).Await(api.PhaseRunning)
		refused.Await(api.PhasePending, scenario.Because("PodsRefused"), scenario.Saying(refusal))
	})
})
