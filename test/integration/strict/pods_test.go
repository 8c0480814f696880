package strict_test

import (
	"os"
	"path/filepath"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/samber/lo"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
	"github.com/trainyard-dev/trainyard/test/scenario"
)

var _ = Describe("A job", func() {
	It("passes a team's labels on, and none that would make a GitOps tool adopt a child", func() {
		job := ns.Submit("costs", torch+dataset, "example.com/team: vision", "app.kubernetes.io/instance: app",
			"kustomize.toolkit.fluxcd.io/name: app", "job-name: other")
		download, set, child := job.Pod(api.StepDataset, 0), job.JobSet(), &batchv1.Job{}
		scenario.Exit(download, 0, "")
		Expect(ns.Get(metav1.GetControllerOf(job.Pod("node", 0)).Name, child)).To(Succeed())
		for _, object := range []client.Object{download, set, child, job.Pod("node", 0), workspaceOf(job)} {
			Expect(object.GetLabels()).To(And(HaveKeyWithValue("example.com/team", "vision"), Not(ContainElements("app")), Not(ContainElements("other"))), object.GetName())
		}

		By("keeping the label of its claim current")
		job.Patch("metadata: {labels: {example.com/team: speech}}")
		Eventually(func() map[string]string { return workspaceOf(job).Labels }).Should(HaveKeyWithValue("example.com/team", "speech"))
	})

	It("has its download inherit what turns a mesh off, and nothing that is only the trainer's", func() {
		job := ns.Submit("mesh", torch+dataset+scenario.PatchPods(`{metadata: {labels: {sidecar.istio.io/inject: "false"}, annotations: {linkerd.io/inject: disabled,
  container.apparmor.security.beta.kubernetes.io/node: runtime/default, k8s.v1.cni.cncf.io/networks: sriov}}}`))
		download := job.Pod(api.StepDataset, 0)
		Expect(download.Labels).To(HaveKeyWithValue("sidecar.istio.io/inject", "false"))
		Expect(download.Annotations).To(And(HaveKeyWithValue("linkerd.io/inject", "disabled"), Not(HaveKey("k8s.v1.cni.cncf.io/networks"))))
	})

	It("shares a node's network with another, and can choose its RuntimeClass", func() {
		ns.Apply("{apiVersion: node.k8s.io/v1, kind: RuntimeClass, metadata: {name: NAMESPACE}, handler: nvidia}")
		node := ns.AddNode("only", nil)
		spec := torch + "runPolicy: {agent: Disabled}\ntrainer: {" + scenario.OnOwnNodes + "}\n" + scenario.PatchPods("{spec: {hostNetwork: true, runtimeClassName: NAMESPACE}}")
		for _, name := range []string{"first", "second"} {
			Expect(ns.Submit(name, spec).Pod("node", 0)).To(And(on(node.Name),
				HaveField("Spec.DNSPolicy", corev1.DNSClusterFirstWithHostNet), HaveField("Spec.RuntimeClassName", HaveValue(BeEquivalentTo(ns)))))
		}
	})

	DescribeTable("that asks for GPUs is warned of an image with no CUDA", func(runtime, trainer string, warned bool) {
		manifest := scenario.File("job.yaml", scenario.Manifest("gpus", "runtimeRef: {name: "+runtime+"}\ntrainer: {command: [python, train.py], "+trainer+"}"))
		output, err := scenario.Cluster.Command(scenario.Ctx, "kubectl", "create", "--dry-run=server", "--namespace", string(ns), "-f", manifest).CombinedOutput()
		Expect(err).NotTo(HaveOccurred(), "%s", output)
		warning := MatchRegexp("Warning: spec.trainer.image: .* has no CUDA")
		Expect(string(output)).To(lo.Ternary(warned, warning, Not(warning)))
	},
		Entry("on TensorFlow", "tensorflow-distributed", oneGPU, true),
		Entry("on Paddle", "paddle-distributed", oneGPU, true),
		Entry("but not of the build that has it", "tensorflow-distributed", oneGPU+", image: 'tensorflow/tensorflow:2.20.0-gpu'", false),
	)

	Context("in a namespace at the level restricted", func() {
		BeforeEach(func() { ns.Restrict() })

		It("is told why the pods of a shipped runtime are refused", func() {
			ns.Submit("root", torch).Await(api.PhasePending, scenario.Saying(`violates PodSecurity "restricted`))
		})

		It("runs on the example runtime, with the agent, downloads and an archived workspace", func() {
			ns.Apply(string(lo.Must(os.ReadFile(filepath.Join(scenario.Cluster.Root, "examples/restricted/runtime.yaml")))))
			job := ns.Submit("user", "runtimeRef: {name: torch-restricted}\n"+both+"workspace: {size: 1Gi, existing: Archive}\ntrainer: {numNodes: 2, command: [torchrun, train.py]}")
			scenario.Exit(job.Pod(api.StepDataset, 0), 0, "")
			scenario.Exit(job.Pod(api.StepModel, 0), 0, "")
			job.Await(api.PhaseRunning)
		})
	})
})
