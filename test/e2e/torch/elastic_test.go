//go:build e2e

package torch_test

import (
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"

	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
	"github.com/trainyard-dev/trainyard/test/digits"
	"github.com/trainyard-dev/trainyard/test/scenario"
)

// untouched matches a list that holds these very pods, whose containers have never restarted.
func untouched(pods ...*corev1.Pod) OmegaMatcher {
	var matchers []any
	for _, pod := range pods {
		matchers = append(matchers, And(HaveField("UID", pod.UID), HaveField("Status.ContainerStatuses", ConsistOf(HaveField("RestartCount", BeZero())))))
	}
	return ContainElements(matchers...)
}

var _ = Describe("An elastic job", func() {
	It("grows from 2 to 4 nodes, loses a worker and shrinks to 2, and keeps its other pods", func() {
		j := newJob()
		j.submit("numNodes: 2", "elastic: {policy: Manual, minNodes: 2, maxNodes: 4}")
		j.trains(2, time.Time{})
		first, second := j.Pod("node", 0), j.Pod("node", 1)

		By("growing")
		grown := time.Now()
		j.Scale(4)
		j.trains(4, grown)
		Expect(j.Phases()).To(ContainElement(api.PhaseScaling))
		Expect(j.Status()).To(scenario.Restarted(0))
		lost, last := j.Pod("node", 2), j.Pod("node", 3)

		By("evicting a worker")
		evicted := time.Now()
		scenario.Evict(lost)
		j.trains(4, evicted)
		Expect(j.Pod("node", 2).UID).NotTo(Equal(lost.UID))
		Expect(j.LivePods()).To(And(HaveLen(4), untouched(first, second, last)))

		By("shrinking")
		j.finishAfterNextStart()
		j.Scale(2)
		status := j.succeeds(2)
		steps := j.Lines(digits.Stepped)
		Expect(steps[len(steps)-1].WorldSize).To(Equal(2))
		Expect(j.Pods()).To(And(HaveLen(2), untouched(first, second)))
		Expect(status).To(And(scenario.Restarted(1), scenario.InAttempt(1)))
		Expect(status.Failures).To(HaveExactElements(failure(api.CauseDisruption, 2, lost.Spec.NodeName, api.ActionRestartPod)))
	})
})
