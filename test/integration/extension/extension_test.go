package extension_test

import (
	"os/exec"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"

	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
	"github.com/trainyard-dev/trainyard/test/scenario"
)

const twoNodes = "trainer: {image: train, command: [torchrun, train.py], numNodes: 2}"

// annotated is the manifest of a job named demo that has one annotation.
func annotated(annotation, spec string) string {
	return `{apiVersion: trainyard.dev/v1alpha1, kind: TrainJob, metadata: {name: demo, annotations: {` + annotation + `}},
		spec: {runtimeRef: {name: torch-distributed}, ` + spec + `}}`
}

var _ = Describe("A platform team's plugins", func() {
	var ns scenario.Namespace
	BeforeEach(func() { ns = scenario.NewNamespace() })

	It("set variables, as the example does", func() {
		ns.Apply(annotated("example.com/experiment: digits", twoNodes))
		job := ns.Follow("demo")
		job.Await(api.PhaseRunning)
		Expect(job.Pod("node", 0).Spec.Containers[0].Env).To(ContainElement(corev1.EnvVar{Name: "MLFLOW_EXPERIMENT_NAME", Value: "digits"}))
	})

	It("refuse a job, in the webhook and on the command line", func() {
		manifest := annotated("example.com/every-method: refuse", twoNodes)
		Expect(ns.TryApply(manifest)).To(MatchError(ContainSubstring("asks to be refused")))
		session := scenario.Start(exec.Command(scenario.Cluster.ControllerProgram(), "cli", "validate", "-f", scenario.File("job.yaml", manifest)))
		_, stderr := scenario.Ends(session, 1)
		Expect(stderr).To(ContainSubstring("asks to be refused"))
	})

	It("add companions, outlast a finished initializer, and end the job with a reason that no condition would accept", func() {
		ns.Apply(annotated("example.com/every-method: run", twoNodes+`, initializer: {dataset: {storageUri: "s3://data/clicks"}}, workspace: {claimName: data}`))
		ns.Apply(`{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: data},
			spec: {accessModes: [ReadWriteMany], resources: {requests: {storage: 1Gi}}}}`)
		job := ns.Follow("demo")
		scenario.Exit(job.Pod(api.StepDataset, 0), 0, "")
		job.Await(api.PhaseRunning)

		secret, settings := &corev1.Secret{}, &corev1.ConfigMap{}
		Expect(ns.Get("demo-token", secret)).To(Succeed())
		Expect(secret.Data).To(HaveKeyWithValue("token", HaveLen(16)))
		Expect(ns.Get("demo-settings", settings)).To(Succeed())
		Expect(scenario.Client.Delete(scenario.Ctx, settings)).To(Succeed())
		Eventually(func() error { return ns.Get("demo-settings", settings) }).Should(Succeed())

		scenario.Exit(job.Pod("node", 1), 1, "")
		job.Await(api.PhaseRunning, scenario.InAttempt(2))
		Expect(job.Pod("node", 0).Spec.Containers[0].Env).To(ContainElement(HaveField("Name", "EVERY_METHOD")))

		scenario.Exit(job.Pod("node", 1), 0, "")
		job.Await(api.PhaseSucceeded, scenario.Because("OneIsEnough"))
		Expect(job.Condition(api.ConditionComplete).Reason).To(Equal("OneIsEnough"))
	})

	It("blame an Xid error on the node, which spends nothing of the restart limit", func() {
		job := ns.Submit("demo", "runtimeRef: {name: torch-distributed}\nrunPolicy: {restart: {limit: 0}}\n"+twoNodes)
		job.Await(api.PhaseRunning)
		pod := job.Pod("node", 1)
		scenario.Exit(pod, 1, "NVRM: Xid (PCI:0000:3b:00): 79, pid=4711, GPU has fallen off the bus.")
		status := job.Await(api.PhaseRunning, scenario.Restarted(1))
		Expect(status.Failures).To(ConsistOf(And(HaveField("Cause", api.CauseNode), HaveField("Reason", "Xid79"))))
		Expect(status.BlamedNodes).To(ConsistOf(pod.Spec.NodeName))
	})
})
