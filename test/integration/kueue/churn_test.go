package kueue_test

import (
	"fmt"
	"math/rand/v2"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"sigs.k8s.io/controller-runtime/pkg/client"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
	"github.com/trainyard-dev/trainyard/test/cluster"
	"github.com/trainyard-dev/trainyard/test/scenario"
)

// It runs alone in its suite, or it would starve the specs beside it.
var _ = It("Under churn, pods never pass the quota, every job ends, and the queue is left empty", Serial, func() {
	const jobs, backlog, seed = 200, 30, 1
	random := rand.New(rand.NewPCG(seed, 0))
	ns.AddCPUQueue(24, scenario.Preempting)
	preempted := map[string]bool{}
	preemptions := make(chan struct{}, jobs)
	ns.Watch(&kueue.WorkloadList{}, func(object client.Object, _ bool) error {
		if evicted, _ := scenario.Is(kueue.WorkloadPreempted).Match(object); evicted && !preempted[object.GetName()] {
			preempted[object.GetName()] = true
			preemptions <- struct{}{}
		}
		return nil
	})
	list := func() []api.TrainJob {
		var all api.TrainJobList
		Expect(scenario.Client.List(scenario.Ctx, &all, ns.In())).To(Succeed())
		return all.Items
	}
	unfinished := func() (names []string) {
		for _, job := range list() {
			if !job.Status.Phase.Final() {
				names = append(names, job.Name+" is "+string(job.Status.Phase)+": "+job.Status.Message)
			}
		}
		return names
	}

	var suspended []*scenario.Job
	resume := func() {
		for _, job := range suspended {
			Expect(client.IgnoreNotFound(scenario.TryPatch(job.Object(), "spec: {suspend: false}"))).To(Succeed())
		}
		suspended = nil
	}
	deleted := map[string]bool{}
	for i := range jobs {
		labels := []string{scenario.InQueue}
		if random.IntN(4) == 0 {
			labels = append(labels, scenario.Urgent)
		}
		spec := fmt.Sprintf("runtimeRef: {name: torch-distributed}\ntrainer: {numNodes: %d, resourcesPerNode: {requests: {cpu: %d}}}\n", 1+random.IntN(2), 1+random.IntN(2))
		ns.Apply(scenario.Manifest(fmt.Sprint("job-", i), spec+scenario.PatchPods("{metadata: {annotations: {"+cluster.RunFor+": 500ms}}}"), labels...))

		recent := &scenario.Job{Namespace: ns, Name: fmt.Sprint("job-", max(i-random.IntN(backlog), 0))}
		switch dice := random.IntN(10); {
		case deleted[recent.Name]:
		case dice == 0:
			Expect(scenario.Client.Delete(scenario.Ctx, recent.Object())).To(Succeed())
			deleted[recent.Name] = true
		case dice == 1:
			recent.Patch("spec: {suspend: true}")
			suspended = append(suspended, recent)
		}
		// Jobs arrive as fast as the queue drains, so that the upsets hit jobs in every phase.
		if i%10 == 9 {
			Eventually(func() int { return len(unfinished()) }).WithPolling(time.Second).Should(BeNumerically("<=", backlog))
			resume()
		}
	}

	Eventually(unfinished).WithPolling(time.Second).WithTimeout(3 * time.Minute).Should(BeEmpty())
	Expect(list()).To(And(HaveLen(jobs-len(deleted)), HaveEach(HaveField("Status", And(HaveField("Phase", api.PhaseSucceeded), scenario.Restarted(0))))))
	Expect(preemptions).To(Receive())
	awaitReserved(0)
	Eventually(func(g Gomega) {
		var workloads kueue.WorkloadList
		g.Expect(scenario.Client.List(scenario.Ctx, &workloads, ns.In())).To(Succeed())
		g.Expect(workloads.Items).NotTo(ContainElement(HaveField("Finalizers", Not(BeEmpty()))))
	}).Should(Succeed())
})
