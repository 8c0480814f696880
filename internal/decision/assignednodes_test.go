package decision_test

import (
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"github.com/trainyard-dev/trainyard/internal/observed"
	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
)

// replacementTiedTo cuts the power of pod 1's node, and returns its replacement, which Kueue has tied to a host.
func replacementTiedTo(w *world, host func(dead string) string) *corev1.Pod {
	lost := w.pod("worker", 1)
	w.full = true
	w.powerOff(lost)
	w.wait(30 * time.Second)
	pod := w.pods[slices.IndexFunc(w.pods, func(pod *corev1.Pod) bool { return indexOf(pod) == 1 })]
	pod.Annotations[kueue.WorkloadAnnotation], pod.Spec.NodeSelector = "demo", map[string]string{corev1.LabelHostname: host(lost.Spec.NodeName)}
	w.changed(pod)
	w.full, w.unplaceable = false, func(other *corev1.Pod) bool { return other == pod }
	w.wait(10 * time.Second)
	w.expect(api.PhaseRestarting, 1)
	w.down[pod.Spec.NodeSelector[corev1.LabelHostname]] = observed.DownNode{Deleted: true}
	w.version++
	return pod
}

func TestReplacementThatIsTiedToADeletedNodeIsMadeAgain(t *testing.T) {
	w := runningWithAgents(t, "")
	replacementTiedTo(w, func(dead string) string { return dead })
	w.expect(api.PhaseRunning, 1)
	w.expectStarts("worker", 4)
}

func TestHostNameThatIsNoNodeNameStrandsNothing(t *testing.T) {
	w := runningWithAgents(t, "")
	pod := replacementTiedTo(w, func(string) string { return "ip-10-0-0-1" })
	w.expect(api.PhaseRestarting, 1)
	if pod.DeletionTimestamp != nil {
		w.fatalf("%s was deleted", pod.Name)
	}
}
