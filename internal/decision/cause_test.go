package decision_test

import (
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
)

// These endings can't be had on the local cluster. Their statuses follow the source of the kubelet and of Kueue.
func TestPodThatSomethingElseFailedIsNotTheProgramsCrash(t *testing.T) {
	lost := []corev1.ContainerStatus{{State: corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{ExitCode: 137, Reason: "ContainerStatusUnknown"}}}}
	for name, c := range map[string]struct {
		status corev1.PodStatus
		reason string
	}{
		"its device is gone after a reboot": {corev1.PodStatus{
			Reason: "UnexpectedAdmissionError", Message: "Pod was rejected: Allocate failed due to no healthy devices present", ContainerStatuses: lost,
		}, "RejectedByKubelet"},
		"its node is under pressure": {corev1.PodStatus{Reason: "Evicted", Message: "Pod was rejected: The node had condition: [DiskPressure]. "}, "RejectedByKubelet"},
		"Kueue fails it":             {corev1.PodStatus{Conditions: []corev1.PodCondition{{Type: "TerminatedByKueue", Status: corev1.ConditionTrue}}}, "TerminatedByKueue"},
		"anyone else fails it":       {corev1.PodStatus{}, "MarkedFailed"},
	} {
		t.Run(name, func(t *testing.T) {
			eachScope(t, "policy: OnNodeFail", func(w *world) {
				pod := w.pod("worker", 1)
				pod.Status = *c.status.DeepCopy()
				pod.Status.Phase = corev1.PodFailed
				w.changed(pod)
				w.expect(api.PhaseRunning, 1)
				if failure := w.expectBlame(api.CauseDisruption); failure.Reason != c.reason {
					w.fatalf("the reason is %q, want %q", failure.Reason, c.reason)
				}
			})
		})
	}
}

func TestCauseWaitsForTheFinalStatus(t *testing.T) {
	eachScope(t, "policy: OnNodeFail", func(w *world) {
		pod := w.pod("worker", 1)
		running := pod.Status.ContainerStatuses
		w.powerOff(pod)
		pod.Status.ContainerStatuses = []corev1.ContainerStatus{{State: corev1.ContainerState{
			Terminated: &corev1.ContainerStateTerminated{ExitCode: 1, Reason: "Error", FinishedAt: w.stamp()},
		}}}
		w.changed(pod)
		w.wait(5 * time.Second)
		if status := w.status(); status.Reason != "ConfirmingCause" || len(status.Failures) > 0 {
			w.fatalf("the cause was settled before the kubelet had its say")
		}
		pod.Status.ContainerStatuses = running
		w.evictByKubelet(pod, "Pod was terminated in response to imminent node shutdown.")
		delete(w.dead, pod.Spec.NodeName)
		w.expect(api.PhaseRunning, 1)
		w.expectBlame(api.CauseDisruption)
	})
}

func TestEvictionCountsIfThePodUsedItsNodeUp(t *testing.T) {
	const low = "The node was low on resource: ephemeral-storage. Threshold quantity: 10Gi, available: 8Gi. "
	using := func(used, request string) string {
		return "Container node was using " + used + ", request is " + request + ", has larger consumption of ephemeral-storage. "
	}
	for message, cause := range map[string]api.Cause{
		low + using("80Gi", "0"):        api.CauseProcess,
		low + using("80Gi", "50Gi"):     api.CauseProcess,
		low + using("51Gi", "50Gi"):     api.CauseDisruption,
		low + using("5Gi", "0"):         api.CauseDisruption,
		low + using("24Ki", "0"):        api.CauseDisruption,
		low + using("1e999999999", "0"): api.CauseDisruption,
		low:                             api.CauseDisruption,

		"The node was low on resource: memory. Threshold quantity: 100Mi, available: 60Mi. Container node was using 2Gi, request is 0,": api.CauseDisruption,
	} {
		w := running(t, torch, "")
		w.evictByKubelet(w.pod("worker", 1), message)
		w.expect(api.PhaseRunning, 1)
		w.expectBlame(cause)
	}

	// The message leaves out what a pod has in an emptyDir.
	w := running(t, torch, "runPolicy: {restart: {limit: 1}}")
	for restarts := range int32(4) {
		w.expect(api.PhaseRunning, restarts)
		w.evictByKubelet(w.pod("worker", 1), low+using("24Ki", "0"))
		w.wait(time.Minute)
	}
	w.expect(api.PhaseFailed, 3)
	w.expectMessage("low on resource: ephemeral-storage")
}

func TestEvictedPodThatExitsZeroCompletesNoTemplatesJobSet(t *testing.T) {
	w := running(t, strings.Replace(torch, "replicatedJobs:", "failurePolicy: {maxRestarts: 1}, replicatedJobs:", 1), "trainer: {numNodes: 1}")
	w.termCode = 0
	w.evictByKubelet(w.pod("worker", 0), "Pod was terminated in response to imminent node shutdown.")
	for _, run := range append(w.controllers(), w.controllers()...) {
		run()
	}
	w.expect(api.PhaseRunning, 1)
}

// partlyPlaced returns a job of whose pods only pod 0 gets a node.
func partlyPlaced(t *testing.T, spec string) *world {
	w := newWorld(t, torch, spec)
	w.unplaceable = func(pod *corev1.Pod) bool { return indexOf(pod) > 0 }
	return w
}

func TestWaitingForAPeerSpendsNoRestart(t *testing.T) {
	for _, spec := range []string{"runPolicy: {restart: {limit: 0}}", "runPolicy: {restart: {policy: Never, scope: Replica}}", manual} {
		w := partlyPlaced(t, spec)
		for range 8 {
			w.wait(15 * time.Minute)
			w.exit("worker", 0, 1)
			w.expect(api.PhasePending, 0)
		}
		w.unplaceable = nil
		w.expect(api.PhaseRunning, 0)
	}
}

func TestFailureCountsThoughARoleThatTheJobCanDoWithoutWaits(t *testing.T) {
	w := newWorld(t, twoRoles, "roles: [{name: ps, failPolicy: None}], runPolicy: {restart: {limit: 0}}")
	w.unplaceable = func(pod *corev1.Pod) bool { return strings.Contains(pod.Name, "-ps-") }
	w.wait(time.Hour)
	w.exit("worker", 0, 1)
	w.expect(api.PhaseFailed, 0)
}

func TestProgramsOwnFailureCountsThoughAPeerWaits(t *testing.T) {
	for name, fail := range map[string]func(*world){
		"at once":       func(w *world) { w.wait(20 * time.Second); w.exit("worker", 0, 1) },
		"at a minute":   func(w *world) { w.wait(time.Minute); w.exit("worker", 0, 1) },
		"out of memory": func(w *world) { w.wait(time.Hour); w.terminate(w.pod("worker", 0), 137, "OOMKilled", "") },
	} {
		t.Run(name, func(t *testing.T) {
			w := partlyPlaced(t, "runPolicy: {restart: {limit: 0}}")
			fail(w)
			w.expect(api.PhaseFailed, 0)
		})
	}
}
