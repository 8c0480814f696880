package multikueue_test

import (
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
	"github.com/trainyard-dev/trainyard/test/scenario"
)

// cannotTravel holds, by the field at fault, what a job that uses MultiKueue can't have.
var cannotTravel = map[string]string{
	"spec.runPolicy.elastic":     "runPolicy: {elastic: {policy: Manual, minNodes: 1, maxNodes: 2}}",
	"spec.code":                  "code: {secretNames: [code-0], digest: " + strings.Repeat("a", 64) + "}",
	"spec.workspace.whenDeleted": "workspace: {size: 1Gi, storageClassName: shared, whenDeleted: Delete}",
	"spec.workspace.existing":    "workspace: {size: 1Gi, storageClassName: shared, existing: Archive}",
}

func refusalOf(field string) OmegaMatcher {
	return And(ContainSubstring(field+": "), ContainSubstring("MultiKueue"))
}

var _ = Describe("What MultiKueue can't carry", func() {
	const longerLimit = "spec: {runPolicy: {timeLimitSeconds: 3600}}"

	It("is refused by name at admission", func() {
		for field, spec := range cannotTravel {
			Expect(ns.TryApply(scenario.Manifest("refused", dispatchable+spec, scenario.InQueue))).To(MatchError(refusalOf(field)))
		}

		addQueues(east)
		job := ns.Submit("sent", dispatchable, scenario.InQueue)
		awaitRunning(job)
		for field, patch := range map[string]string{
			"spec.runPolicy.timeLimitSeconds":             longerLimit,
			"metadata.annotations[trainyard.dev/restart]": "metadata: {annotations: {trainyard.dev/restart: now}}",
			"metadata.labels[kueue.x-k8s.io/queue-name]":  "metadata: {labels: {kueue.x-k8s.io/queue-name: other}}",
		} {
			Expect(scenario.TryPatch(job.Object(), patch)).To(MatchError(refusalOf(field)))
		}
		_, err := scenario.Cluster.Kubectl(scenario.Ctx, "scale", "trainjob", job.Name, "--namespace", string(ns), "--replicas", "1")
		Expect(err).To(MatchError(refusalOf("spec.trainer.numNodes")))
		job.Patch("{metadata: {labels: {team: vision}}, spec: {runPolicy: {ttlSecondsAfterFinished: 600}}}")
	})

	It("is refused by name by the controller, if the webhook was down", func() {
		scenario.StartController("--enable-webhook=false")
		DeferCleanup(func() { scenario.StartController() })
		addQueues(east)
		for field, spec := range cannotTravel {
			job := ns.Submit(strings.ToLower(strings.ReplaceAll(field, ".", "-")), dispatchable+spec, scenario.InQueue)
			job.Await(api.PhasePending, scenario.Because("InvalidSpec"), HaveField("Message", refusalOf(field)))
			Expect(job.Workloads()).To(BeEmpty())
		}

		job := ns.Submit("sent", dispatchable, scenario.InQueue)
		sent := awaitRunning(job).copyOf(job)
		job.Patch(longerLimit)
		Eventually(job.Events).Should(ContainElement(And(HavePrefix("EditNotSent"), refusalOf("spec.runPolicy.timeLimitSeconds"))))
		Expect(awaitRunning(job).copyOf(job)).To(And(HaveField("UID", sent.UID), HaveField("Spec", sent.Spec)))
	})
})

var _ = Describe("A job in the wrong kind of queue", func() {
	It("runs nowhere and holds no quota, if it lacks managedBy in a MultiKueue queue", func() {
		addQueues(east, west)
		job := ns.Submit("plain", twoNodes, scenario.InQueue)
		job.Await(api.PhaseSuspended, scenario.Because("ManagedByRequired"), scenario.Saying("spec.managedBy: kueue.x-k8s.io/multikueue"))
		job.Workload(Not(scenario.Is(kueue.WorkloadQuotaReserved)))
		Consistently(job.Status).Should(And(scenario.Because("ManagedByRequired"), scenario.InAttempt(0)))
		awaitGoneFromWorkers(job)
	})

	It("does neither if it has managedBy in a plain queue, and runs once it is moved", func() {
		addQueues(east)
		ns.Apply(`{apiVersion: kueue.x-k8s.io/v1beta2, kind: ClusterQueue, metadata: {name: NAMESPACE-plain}, spec: {namespaceSelector: {},
  resourceGroups: [{coveredResources: [cpu], flavors: [{name: NAMESPACE-any, resources: [{name: cpu, nominalQuota: 2}]}]}]}}
---
{apiVersion: kueue.x-k8s.io/v1beta2, kind: LocalQueue, metadata: {name: plain}, spec: {clusterQueue: NAMESPACE-plain}}`)
		job := ns.Submit("astray", dispatchable, "kueue.x-k8s.io/queue-name: plain")
		job.Await(api.PhaseSuspended, scenario.Because("NotAMultiKueueQueue"))
		job.Workload(Not(scenario.Is(kueue.WorkloadQuotaReserved)))
		Expect(job.JobSet()).To(BeNil())

		job.Patch("metadata: {labels: {" + scenario.InQueue + "}}")
		awaitRunning(job)
	})
})

var _ = Describe("A job that is only labelled as MultiKueue's copy", func() {
	It("gives its quota back, and is deleted by its TTL", func() {
		east.do(func() {
			ns.AddCPUQueue(2, scenario.Preempting)
			job := ns.Submit("mislabelled", twoNodes+"runPolicy: {ttlSecondsAfterFinished: 0}", scenario.InQueue)
			job.Await(api.PhaseRunning)
			job.Patch("metadata: {labels: {" + kueue.MultiKueueOriginLabel + ": x, kueue.x-k8s.io/prebuilt-workload-name: none}}")
			job.Await(api.PhaseQueued, scenario.Because("WorkloadRemoved"))
			Eventually(job.Workloads, "30s").Should(BeEmpty())
			Expect(job.LivePods()).To(BeEmpty())

			job.Patch("metadata: {annotations: {" + api.StopAnnotation + ": Failed}}")
			Eventually(east.copyOf, "30s").WithArguments(job).Should(BeNil())
		})
	})
})
