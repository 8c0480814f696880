package jobs_test

import (
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
	"github.com/trainyard-dev/trainyard/test/scenario"
)

// kubectlApply returns all that kubectl prints for a manifest.
func kubectlApply(manifest string) (string, error) {
	command := scenario.Cluster.Command(scenario.Ctx, "kubectl", "apply", "--namespace", string(ns), "--filename", "-")
	command.Stdin = strings.NewReader(manifest)
	output, err := command.CombinedOutput()
	return string(output), err
}

var _ = Describe("kubectl apply", func() {
	It("refuses a job with every fault at once, each under its field", func() {
		output, err := kubectlApply(scenario.Manifest("faulty", torch+"trainer: {env: [{name: PET_NNODES, value: '3'}]}\n"+
			"roles: [{name: pserver}]\nrunPolicy: {restart: {exitCodes: [3]}}\n"+scenario.PatchPods("{spec: {containers: [{name: main}]}}")))
		Expect(err).To(HaveOccurred())
		Expect(output).To(And(
			ContainSubstring("spec.trainer.env[0]: PET_NNODES is set by Trainyard"),
			ContainSubstring(`spec.roles[0].name: runtime "torch-distributed" has no role "pserver"; it has node`),
			ContainSubstring("spec.runPolicy.restart.exitCodes: has no effect"),
			MatchRegexp(`containers\[0\].name: .*"main"; it has node`),
		))
	})

	DescribeTable("refuses by name", func(name, spec, message string) {
		Expect(ns.TryApply(scenario.Manifest(name, spec))).To(MatchError(ContainSubstring(message)))
	},
		Entry("no nodes", "a", torch+"trainer: {numNodes: 0}", "spec.trainer.numNodes"),
		Entry("fewer than none", "a", torch+"trainer: {numNodes: -3}", "spec.trainer.numNodes"),
		Entry("a name that is no host name", "1st.job", torch, "metadata.name becomes part of host names"),
		Entry("a name too long for its pods", strings.Repeat("a", 55), torch, "use at most 48 characters"),
		Entry("an elastic job under MultiKueue", "a", torch+"managedBy: kueue.x-k8s.io/multikueue\nrunPolicy: {elastic: {policy: Auto, maxNodes: 2}}",
			"spec.runPolicy.elastic: MultiKueue"),
		Entry("a claim that is both new and existing", "a", torch+"workspace: {size: 1Gi, claimName: mine}", "claimName uses a claim as it is"),
		Entry("bounds the wrong way round", "a", torch+"runPolicy: {elastic: {policy: Auto, minNodes: 3, maxNodes: 2}}", "minNodes must not be more"),
		Entry("a scheme that can't be downloaded", "a", torch+"initializer: {model: {storageUri: 'ftp://host/file'}}", "spec.initializer.model.storageUri"),
	)

	It("warns of a missing runtime, and of a suspend that no queue will lift", func() {
		output, err := kubectlApply(scenario.Manifest("held", custom+"suspend: true", "kueue.x-k8s.io/queue-name: team"))
		Expect(err).NotTo(HaveOccurred())
		Expect(output).To(And(ContainSubstring(`Warning: spec.runtimeRef: TrainingRuntime "custom" doesn't exist`), ContainSubstring("Warning: spec.suspend")))
	})

	It("validates a runtime, when it is created and when it is edited", func() {
		broken := runtime("successPolicy: {operator: All, targetReplicatedJobs: [nobody]}", "node")
		Expect(ns.TryApply(broken)).To(MatchError(ContainSubstring(`has no role "nobody"`)))
		ns.Apply(runtime("network: {subdomain: one}", "node"))
		Expect(ns.TryApply(broken)).To(MatchError(ContainSubstring(`has no role "nobody"`)))
		ns.Apply(runtime("network: {subdomain: two}", "node"))
	})

	It("takes only some edits of a running job, and none after the end", func() {
		job := ns.Submit("live", twoNodes)
		job.Await(api.PhaseRunning)
		pods := uids(job.Pods())
		Expect(scenario.TryPatch(job.Object(), "spec: {trainer: {image: 'other:1'}}")).To(MatchError(MatchRegexp("spec.trainer.image: .*suspend it first")))
		Expect(scenario.TryPatch(job.Object(), "spec: {runtimeRef: {name: other}}")).To(MatchError(ContainSubstring("runtimeRef can't change")))
		Expect(scenario.TryPatch(job.Object(), "spec: {managedBy: example.com/other}")).To(MatchError(ContainSubstring("managedBy can't change")))
		job.Patch("spec: {activeDeadlineSeconds: 900, trainer: {numNodes: 3}, runPolicy: {timeLimitSeconds: 900, restart: {limit: 2}}}")
		job.Await(api.PhaseRunning, scenario.OnNodes(2))
		Expect(job.Condition(api.ConditionScalingLimited)).To(scenario.Because("NotElastic"))
		Expect(uids(job.Pods())).To(ConsistOf(pods))

		job.Finish()
		job.Await(api.PhaseSucceeded)
		Expect(scenario.TryPatch(job.Object(), "spec: {trainer: {image: 'other:1'}}")).To(MatchError(ContainSubstring("has ended")))
	})

	It("refuses such an edit also when the job's runtime can't be read", func() {
		job := ns.Submit("live", twoNodes)
		job.Await(api.PhaseRunning)
		ns.Apply("{apiVersion: apps/v1, kind: ControllerRevision, metadata: {name: garbled}, revision: 1, data: {spec: 3}}")
		ns.Kubectl("patch", "trainjob", job.Name, "--subresource=status", "--type=merge", `--patch={"status": {"runtimeRevision": "garbled"}}`)
		Expect(scenario.TryPatch(job.Object(), "spec: {trainer: {image: 'other:1'}}")).To(MatchError(ContainSubstring("suspend it first")))
	})
})

var _ = Describe("While the webhook is down", Serial, Ordered, func() {
	const faulty = torch + "roles: [{name: pserver}]"
	var refusal error

	BeforeAll(func() {
		refusal = scenario.NewNamespace().TryApply(scenario.Manifest("faulty", faulty))
		Expect(refusal).To(HaveOccurred())
		scenario.StartController("--enable-webhook=false")
		DeferCleanup(func() { scenario.StartController() })
	})

	It("a faulty job gets the webhook's message in its status, and runs once it is mended", func() {
		job := ns.Submit("faulty", faulty)
		status := job.Await(api.PhasePending, scenario.Because("InvalidSpec"))
		Expect(refusal).To(MatchError(HaveSuffix(status.Message)))
		Expect(job.JobSet()).To(BeNil())
		job.Patch("spec: {roles: null}")
		job.Await(api.PhaseRunning)
	})

	It("an unknown kind of runtime is a reason in status, and costs nothing after that", func() {
		job := ns.Submit("odd", "runtimeRef: {name: torch-distributed, kind: Deployment}")
		job.Await(api.PhasePending, scenario.Because("InvalidSpec"), scenario.Saying("spec.runtimeRef.kind"))
		Eventually(job.Events).Should(HaveLen(1))
		Consistently(func() int { return requests() }).Should(Equal(requests()))
	})

	It("an edit doesn't change how the pods that run are judged", func() {
		job := ns.Submit("judged", twoNodes)
		job.Await(api.PhaseRunning)
		job.Patch("spec: {runPolicy: {completePolicy: Any, restart: {policy: Never}}, roles: [{name: node, completePolicy: Any}]}")
		job.Await(api.PhaseRunning, scenario.Saying("waits for the next attempt"))
		scenario.Exit(job.Pod("node", 0), 0, "")
		job.Await(api.PhaseRunning, HaveField("Nodes", BeEquivalentTo(1)))
		scenario.Exit(job.Pod("node", 1), 1, "")
		job.Await(api.PhaseRunning, scenario.Restarted(1))
		scenario.Exit(job.Pod("node", 0), 0, "")
		job.Await(api.PhaseSucceeded)
	})

	It("an edit never reaches the pods that run, and a faulty one doesn't keep their job from ending", func() {
		job := ns.Submit("edited", twoNodes)
		job.Await(api.PhaseRunning)
		before := job.JobSet()
		job.Patch("spec: {trainer: {image: 'other:1'}, roles: [{name: node, replicas: 5}, {name: pserver}]}")
		job.Await(api.PhaseRunning, scenario.OnNodes(2))
		Expect(job.JobSet().Spec).To(Equal(before.Spec))
		job.Finish()
		job.Await(api.PhaseSucceeded)
	})
})
