package kueue_test

import (
	"fmt"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
	"github.com/trainyard-dev/trainyard/test/scenario"
)

const (
	reclaiming    = "preemption: {withinClusterQueue: LowerPriority, reclaimWithinCohort: LowerPriority}"
	notReclaiming = "preemption: {reclaimWithinCohort: Never}"
	inLender      = "kueue.x-k8s.io/queue-name: lender"
)

func cpuQuota(cpus int) string {
	return fmt.Sprintf("resourceGroups: [{coveredResources: [cpu], flavors: [{name: NAMESPACE-any, resources: [{name: cpu, nominalQuota: %d}]}]}]", cpus)
}

// addMember adds a ClusterQueue to a cohort. "team" is the namespace's own; any other name is put after the namespace's.
func addMember(name, cohort string, cpus int, fields string) *kueue.ClusterQueue {
	GinkgoHelper()
	member := ns.ClusterQueue()
	if name != "team" {
		member.Name += "-" + name
	}
	ns.Apply(scenario.Flavor("any", "") + fmt.Sprintf(`
---
{apiVersion: kueue.x-k8s.io/v1beta2, kind: ClusterQueue, metadata: {name: %s}, spec: {namespaceSelector: {}, cohortName: NAMESPACE-%s, %s, %s}}
---
{apiVersion: kueue.x-k8s.io/v1beta2, kind: LocalQueue, metadata: {name: %s}, spec: {clusterQueue: %[1]s}}`, member.Name, cohort, cpuQuota(cpus), fields, name))
	return member
}

func addCohort(name, fields string) {
	GinkgoHelper()
	ns.Apply(fmt.Sprintf("{apiVersion: kueue.x-k8s.io/v1beta2, kind: Cohort, metadata: {name: NAMESPACE-%s}, spec: {%s}}", name, fields))
}

var _ = Describe("An elastic job in a cohort", func() {
	It("keeps to its own queue's nominal quota until the lender can take a loan back", func() {
		lender := addMember("lender", "all", 2, "")
		addMember("team", "all", 3, reclaiming)
		job := ns.Submit("auto", auto(1, 8, ""), scenario.InQueue)
		limitOf(job).Should(And(scenario.Saying("held at 3 nodes"), scenario.Saying(lender.Name), scenario.Saying("preemption.reclaimWithinCohort")))
		job.Await(api.PhaseRunning, scenario.OnNodes(3))

		By("making room for a newcomer, which Kueue admits on the lender's quota")
		newcomer := ns.Submit("newcomer", torch(1, ""), scenario.InQueue)
		job.Await(api.PhaseRunning, scenario.OnNodes(2))
		awaitReserved(3)
		owner := ns.Submit("owner", torch(2, ""), inLender)
		owner.Await(api.PhaseRunning)
		newcomer.Await(api.PhaseRunning)
		newcomer.Finish()
		owner.Finish()
		job.Await(api.PhaseRunning, scenario.OnNodes(3))

		scenario.Patch(lender, "spec: {"+reclaiming+"}")
		job.Await(api.PhaseRunning, scenario.OnNodes(5))
		ns.Submit("owner-again", torch(2, ""), inLender).Await(api.PhaseRunning)
		job.Await(api.PhaseRunning, scenario.OnNodes(3), scenario.InAttempt(1))
	})

	It("borrows from a lender that can take it back, whatever its own queue reclaims, and repays one that no longer can", func() {
		lender := addMember("lender", "all", 2, reclaiming)
		addMember("team", "all", 2, scenario.Preempting)
		job := ns.Submit("auto", auto(1, 8, ""), scenario.InQueue)
		job.Await(api.PhaseRunning, scenario.OnNodes(4))

		scenario.Patch(lender, "spec: {"+notReclaiming+"}")
		limitOf(job).Should(And(scenario.Saying("held at 4 nodes"), scenario.Saying(lender.Name)))
		ns.Submit("owner", torch(2, ""), inLender).Await(api.PhaseRunning)
		job.Await(api.PhaseRunning, scenario.OnNodes(2), scenario.InAttempt(1))
	})

	It("shares the nominal quota with another by fulfilment, where the lender is in another branch", func() {
		addCohort("left", "parentName: NAMESPACE-root")
		addCohort("right", "parentName: NAMESPACE-root")
		addMember("lender", "right", 4, "")
		addMember("team", "left", 5, reclaiming)
		wide := ns.Submit("wide", auto(1, 9, ""), scenario.InQueue)
		limitOf(wide).Should(And(scenario.Saying("held at 5 nodes"), scenario.Saying("nominal quota")))
		narrow := ns.Submit("narrow", auto(1, 5, ""), scenario.InQueue)
		narrow.Await(api.PhaseRunning, scenario.OnNodes(2))
		wide.Await(api.PhaseRunning, scenario.OnNodes(3))
		awaitReserved(5)
		Consistently(func() []int32 { return []int32{wide.Status().DesiredNodes, narrow.Status().DesiredNodes} }).Should(Equal([]int32{3, 2}))
	})

	It("shares the nominal quota with another, also after it borrowed under an earlier policy", func() {
		addMember("lender", "all", 2, reclaiming)
		addMember("team", "all", 5, reclaiming)
		wide := ns.Submit("wide", auto(1, 9, ""), scenario.InQueue)
		wide.Await(api.PhaseRunning, scenario.OnNodes(7))
		addMember("lender", "all", 2, notReclaiming)
		limitOf(wide).Should(And(scenario.Saying("held at 7 nodes"), scenario.Saying("nominal quota")))
		Eventually(wide.Workloads).Should(HaveLen(7), "no step is pending")

		By("adding quota in which a newcomer can start, so that Kueue preempts nothing")
		addMember("lender", "all", 4, notReclaiming)
		ns.Submit("narrow", auto(1, 5, ""), scenario.InQueue).Await(api.PhaseRunning, scenario.OnNodes(2))
		wide.Await(api.PhaseRunning, scenario.OnNodes(3))
		awaitReserved(5)
	})

	It("uses the cohort's shared quota only where the other queues may preempt while they borrow", func() {
		addCohort("all", cpuQuota(2))
		other := addMember("lender", "all", 0, reclaiming)
		addMember("team", "all", 1, reclaiming)
		job := ns.Submit("auto", auto(1, 8, ""), scenario.InQueue)
		limitOf(job).Should(And(scenario.Saying("held at 1 node"), scenario.Saying("preemption.borrowWithinCohort")))

		scenario.Patch(other, "spec: {preemption: {borrowWithinCohort: {policy: LowerPriority}}}")
		job.Await(api.PhaseRunning, scenario.OnNodes(3))
		ns.Submit("sharer", torch(2, ""), inLender).Await(api.PhaseRunning)
		job.Await(api.PhaseRunning, scenario.OnNodes(1))
	})
})

var _ = Describe("An elastic job in a queue with an admission check", func() {
	// Even a step that is given up at once may have ordered machines.
	forbidSurplus := func() {
		ns.Watch(&kueue.WorkloadList{}, func(object client.Object, _ bool) error {
			if owner := metav1.GetControllerOf(object); owner.Kind != api.TrainJobKind {
				return fmt.Errorf("%s asks for surplus", object.GetName())
			}
			return nil
		})
	}

	It("takes no loan on the flavor that is checked, and says why", func() {
		addAdmissionCheck()
		forbidSurplus()
		ns.AddCPUQueue(4, scenario.Preempting+", admissionChecksStrategy: {admissionChecks: [{name: NAMESPACE}]}")
		job := ns.Submit("auto", auto(1, 4, ""), scenario.InQueue)
		passAdmissionCheck(job)
		job.Await(api.PhaseRunning, scenario.OnNodes(1))
		limitOf(job).Should(scenario.Saying("admission check " + string(ns)))
	})

	const onlyOnBought = scenario.Preempting + ", admissionChecksStrategy: {admissionChecks: [{name: NAMESPACE, onFlavors: [NAMESPACE-bought]}]}"

	It("takes none where it could spill onto a checked flavor", func() {
		addAdmissionCheck()
		forbidSurplus()
		ns.Apply(scenario.Flavor("owned", "") + "\n---\n" + scenario.Flavor("bought", ""))
		ns.AddQueue(onlyOnBought, scenario.Quota{Flavor: "owned", CPUs: 1}, scenario.Quota{Flavor: "bought", CPUs: 4})
		limitOf(ns.Submit("auto", auto(1, 4, ""), scenario.InQueue)).Should(scenario.Saying("on flavor " + string(ns) + "-bought"))
	})

	It("borrows on its own flavor where node labels rule the checked one out", func() {
		addAdmissionCheck()
		ns.Apply(scenario.Flavor("owned", "") + "\n---\n" + scenario.Flavor("bought", "nodeLabels: {example.com/bought: NAMESPACE}"))
		ns.AddQueue(onlyOnBought, scenario.Quota{Flavor: "owned", CPUs: 2}, scenario.Quota{Flavor: "bought", CPUs: 4})
		job := ns.Submit("auto", auto(1, 4, ""), scenario.InQueue)
		job.Await(api.PhaseRunning, scenario.OnNodes(2))
		limitOf(job).Should(scenario.Saying("no more quota to lend"))
		awaitReserved(2)
	})
})
