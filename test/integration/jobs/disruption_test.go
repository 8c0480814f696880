package jobs_test

import (
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"

	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
	"github.com/trainyard-dev/trainyard/test/scenario"
)

var _ = Describe("An elastic job that needs two of its three pods", func() {
	var job *scenario.Job
	BeforeEach(func() {
		job = ns.Submit("elastic", torch+"trainer: {numNodes: 3}\nrunPolicy: {elastic: {policy: Manual, minNodes: 2, maxNodes: 3}}")
		job.Await(api.PhaseRunning, scenario.OnNodes(3))
	})

	It("asks node autoscalers to leave those two alone, and offers them the third", func() {
		const safeToEvict, doNotDisrupt = "cluster-autoscaler.kubernetes.io/safe-to-evict", "karpenter.sh/do-not-disrupt"
		for index := range 2 {
			Expect(job.Pod("node", index).Annotations).To(And(HaveKeyWithValue(safeToEvict, "false"), HaveKeyWithValue(doNotDisrupt, "true")))
		}
		Expect(job.Pod("node", 2).Annotations).To(And(HaveKeyWithValue(safeToEvict, "true"), Not(HaveKey(doNotDisrupt))))
	})

	It("is drained one pod at a time under the example's disruption budget, which doesn't hold up a suspension", func() {
		ns.Kubectl("apply", "--filename", "examples/disruption-budget/budget.yaml")
		allowed := func() (int32, error) {
			var budget policyv1.PodDisruptionBudget
			err := ns.Get("elastic", &budget)
			return budget.Status.DisruptionsAllowed, err
		}
		Eventually(allowed).Should(BeEquivalentTo(1))
		first, second := scenario.Age(job.Pod("node", 2)), scenario.Age(job.Pod("node", 1))
		scenario.HoldStop(first)
		scenario.Evict(first)
		err := scenario.Client.SubResource("eviction").Create(scenario.Ctx, second, &policyv1.Eviction{})
		Expect(err).To(And(Satisfy(apierrors.IsTooManyRequests), MatchError(ContainSubstring("disruption budget"))))

		scenario.LetStop(first)
		awaitSuccessor := func(index int, uid types.UID) {
			job.AwaitPod("node", index, func(pod *corev1.Pod) bool { return pod.UID != uid && pod.Status.Phase == corev1.PodRunning })
		}
		awaitSuccessor(2, first.UID)
		Eventually(allowed).Should(BeEquivalentTo(1))
		scenario.Evict(second)
		awaitSuccessor(1, second.UID)
		job.Await(api.PhaseRunning, scenario.OnNodes(3), scenario.InAttempt(1))

		job.Suspend()
		Expect(job.LivePods()).To(BeEmpty())
	})
})
