package scenario

import (
	"fmt"
	"slices"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
)

const (
	// InQueue and Urgent are labels for Submit: the queue of AddQueue, and a priority above the default.
	InQueue = "kueue.x-k8s.io/queue-name: team"
	Urgent  = "kueue.x-k8s.io/priority-class: NAMESPACE-urgent"
	// Preempting is a field for AddQueue.
	Preempting = "preemption: {withinClusterQueue: LowerPriority}"
)

// Flavor returns a ResourceFlavor that is named NAMESPACE-name. spec is its fields, in YAML.
func Flavor(name, spec string) string {
	return fmt.Sprintf("{apiVersion: kueue.x-k8s.io/v1beta2, kind: ResourceFlavor, metadata: {name: NAMESPACE-%s}, spec: {%s}}", name, spec)
}

// LocalQueue returns a LocalQueue that leads to the namespace's ClusterQueue.
func LocalQueue(name string) string {
	return fmt.Sprintf("{apiVersion: kueue.x-k8s.io/v1beta2, kind: LocalQueue, metadata: {name: %s}, spec: {clusterQueue: NAMESPACE}}", name)
}

// Quota is so many CPUs of a Flavor.
type Quota struct {
	Flavor string
	CPUs   int
}

// AddQueue gives the namespace a ClusterQueue of its own, and the LocalQueue "team". fields are further
// fields of the ClusterQueue's spec, in YAML. Until the spec ends it checks that live pods never pass the quota.
func (n Namespace) AddQueue(fields string, quotas ...Quota) {
	GinkgoHelper()
	flavors, total := "", 0
	for _, quota := range quotas {
		flavors += fmt.Sprintf("{name: NAMESPACE-%s, resources: [{name: cpu, nominalQuota: %d}, {name: memory, nominalQuota: 1Ti}]},", quota.Flavor, quota.CPUs)
		total += quota.CPUs
	}
	n.Apply(fmt.Sprintf(`{apiVersion: kueue.x-k8s.io/v1beta2, kind: ClusterQueue, metadata: {name: NAMESPACE},
  spec: {namespaceSelector: {}, resourceGroups: [{coveredResources: [cpu, memory], flavors: [%s]}], %s}}
---
{apiVersion: kueue.x-k8s.io/v1beta2, kind: WorkloadPriorityClass, metadata: {name: NAMESPACE-urgent}, value: 100}
---
%s`, flavors, fields, LocalQueue("team")))
	n.WatchPods(func(live []*corev1.Pod) error {
		var used int64
		var names []string
		for _, pod := range live {
			used, names = used+pod.Spec.Containers[0].Resources.Requests.Cpu().MilliValue(), append(names, pod.Name)
		}
		if used > int64(total)*1000 {
			return fmt.Errorf("live pods need %dm CPUs, and the quota is %d: %v", used, total, names)
		}
		return nil
	})
}

// AddCPUQueue is AddQueue with one flavor that any node suits.
func (n Namespace) AddCPUQueue(cpus int, fields string) {
	GinkgoHelper()
	n.Apply(Flavor("any", ""))
	n.AddQueue(fields, Quota{"any", cpus})
}

// ClusterQueue returns the namespace's ClusterQueue with only its name filled in.
func (n Namespace) ClusterQueue() *kueue.ClusterQueue {
	return &kueue.ClusterQueue{ObjectMeta: metav1.ObjectMeta{Name: string(n)}}
}

// ReservedCPUs reads how much of its quota the namespace's ClusterQueue has given out.
func (n Namespace) ReservedCPUs() (cpus float64) {
	GinkgoHelper()
	queue := n.ClusterQueue()
	Expect(Client.Get(Ctx, client.ObjectKeyFromObject(queue), queue)).To(Succeed())
	for _, flavor := range queue.Status.FlavorsReservation {
		for _, resource := range flavor.Resources {
			if resource.Name == corev1.ResourceCPU {
				cpus += resource.Total.AsApproximateFloat64()
			}
		}
	}
	return cpus
}

// Workloads lists the job's Workloads.
func (j *Job) Workloads() []kueue.Workload {
	GinkgoHelper()
	var list kueue.WorkloadList
	Expect(Client.List(Ctx, &list, j.Namespace.In(), client.MatchingLabels{api.JobNameLabel: j.Name})).To(Succeed())
	return list.Items
}

// Workload waits for the job's base Workload to satisfy the matchers, and returns it.
func (j *Job) Workload(matchers ...OmegaMatcher) *kueue.Workload {
	GinkgoHelper()
	var base *kueue.Workload
	Eventually(func(g Gomega) {
		workloads := j.Workloads()
		i := slices.IndexFunc(workloads, func(w kueue.Workload) bool { return w.OwnerReferences[0].Kind == api.TrainJobKind })
		g.Expect(i).NotTo(BeNumerically("<", 0), "%s has no Workload", j.Name)
		base = &workloads[i]
		g.Expect(base).To(And(matchers...))
	}).Should(Succeed())
	return base
}

// Is matches a Workload for which a condition is true.
func Is(condition string) OmegaMatcher {
	return HaveField("Status.Conditions", Satisfy(func(all []metav1.Condition) bool { return meta.IsStatusConditionTrue(all, condition) }))
}
