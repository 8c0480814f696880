package decision_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/trainyard-dev/trainyard/internal/observed"
	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
	"github.com/trainyard-dev/trainyard/pkg/plan"
)

func (w *world) markDown(pod *corev1.Pod, node observed.DownNode) {
	w.down[pod.Spec.NodeName] = node
	w.version++
}

func TestPodsAreLeftAloneInAnOutageForAWhile(t *testing.T) {
	eachScope(t, "", func(w *world) {
		pod := w.pod("worker", 1)
		w.powerOff(pod)
		w.markDown(pod, observed.DownNode{Since: w.now, InOutage: true})
		w.wait(3*time.Minute - time.Second)
		w.expect(api.PhasePending, 0)
		w.expectMessage("control plane is suspected")
		if pod.DeletionTimestamp != nil || w.status().NodesSummary != "1/2" {
			w.fatalf("%s nodes are said to run, and the pod's deletion time is %v", w.status().NodesSummary, pod.DeletionTimestamp)
		}
		w.wait(time.Second)
		w.expect(api.PhaseRunning, 1)
		w.expectBlame(api.CauseNode)
	})
}

func TestOutageThatEndsCostsNothing(t *testing.T) {
	w := running(t, torch, "")
	pod := w.pod("worker", 1)
	w.markDown(pod, observed.DownNode{Since: w.now, InOutage: true})
	w.wait(2 * time.Minute)
	// The other nodes come back, which is no event of this job's.
	delete(w.down, pod.Spec.NodeName)
	w.wait(10 * time.Second)
	w.expect(api.PhaseRunning, 0)
}

func TestTimeLimitOutlastsAnOutage(t *testing.T) {
	w := running(t, torch, "runPolicy: {timeLimitSeconds: 90}")
	pod := w.pod("worker", 1)
	w.powerOff(pod)
	w.markDown(pod, observed.DownNode{Since: w.now, InOutage: true})
	w.wait(3 * time.Minute)
	w.expect(api.PhaseTimeout, 0)
}

func TestOutageIsMostNodesTogether(t *testing.T) {
	now := time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)
	for _, c := range []struct {
		down  []time.Time
		ready int
		want  bool
	}{
		{[]time.Time{now}, 0, false},
		{[]time.Time{now, now}, 2, false},
		{[]time.Time{now, now.Add(time.Minute)}, 1, true},
		{[]time.Time{now, now.Add(-time.Hour)}, 0, false},
	} {
		if got := observed.InOutage(now, c.down, c.ready); got != c.want {
			t.Errorf("InOutage(%v, %d ready) = %v", c.down, c.ready, got)
		}
	}
}

func TestWithoutForceDeletionTheRestartWaitsAndSaysSo(t *testing.T) {
	eachScope(t, "", func(w *world) {
		w.input.LostNodes.ForceDelete = false
		pod := w.pod("worker", 1)
		w.loseNode(pod)
		w.wait(time.Minute)
		w.expect(api.PhaseRestarting, 1)
		w.expectMessage("delete pod " + pod.Name + " by force")
		w.expectStarts("worker", 2)
		w.deletePod(pod, 0)
		w.expect(api.PhaseRunning, 1)
	})
}

func TestKubeletThatRespondsKeepsItsPodsAndTheirGracePeriod(t *testing.T) {
	eachScope(t, "", func(w *world) {
		pod := w.pod("worker", 1)
		// Its container runtime is down, so the pod can't be stopped.
		w.powerOff(pod)
		w.markDown(pod, observed.DownNode{Since: w.now, Responding: true})
		w.wait(5*time.Minute - time.Second)
		w.expect(api.PhaseRunning, 0)
		w.wait(30 * time.Second)
		w.expect(api.PhaseRestarting, 1)
		if *pod.DeletionGracePeriodSeconds == 0 {
			w.fatalf("the pod was force-deleted within its grace period")
		}
		w.wait(grace + time.Second)
		w.expect(api.PhaseRunning, 1)
		w.expectBlame(api.CauseNode)
	})
}

func TestElasticJobsNewPodsKeepOffANodeThatWasBlamedTwice(t *testing.T) {
	w := running(t, torch, manual)
	expectAffinity := func(index int32, avoids, excludes bool) {
		t.Helper()
		affinity := ptr.Deref(ptr.Deref(w.pod("worker", index).Spec.Affinity, corev1.Affinity{}).NodeAffinity, corev1.NodeAffinity{})
		preferred, required := fmt.Sprint(affinity.PreferredDuringSchedulingIgnoredDuringExecution), affinity.RequiredDuringSchedulingIgnoredDuringExecution.String()
		if strings.Contains(preferred, "faulty") != avoids || strings.Contains(required, "faulty") != excludes {
			w.fatalf("the pod prefers %s, and requires %s", preferred, required)
		}
	}
	for _, blamedTwice := range []bool{false, true} {
		w.pod("worker", 2).Spec.NodeName = "faulty"
		w.exit("worker", 2, 1)
		w.wait(time.Minute)
		expectAffinity(2, true, blamedTwice)
	}
	w.wait(time.Hour)
	w.scale(4)
	w.settle()
	expectAffinity(3, true, false)
}

func TestPodThatWaitsForWantOfAnExcludedNodeGetsItBack(t *testing.T) {
	w := running(t, torch, manual)
	w.unplaceable = func(pod *corev1.Pod) bool { return pod.Annotations[plan.ExcludedNodesAnnotation] != "" }
	for range 2 {
		w.pod("worker", 2).Spec.NodeName = "faulty"
		w.exit("worker", 2, 1)
		w.wait(time.Minute)
	}
	w.expectStarts("worker", 3+1)
	w.wait(time.Hour)
	w.expect(api.PhaseRunning, 2)
	w.expectStarts("worker", 3+2)
}

func TestNodeOnWhichAnotherPodKeepsRunningIsNotExcluded(t *testing.T) {
	w := running(t, torch, manual)
	w.unplaceable = func(pod *corev1.Pod) bool { return pod.Annotations[plan.ExcludedNodesAnnotation] != "" }
	for range 2 {
		w.pod("worker", 2).Spec.NodeName = w.pod("worker", 1).Spec.NodeName
		w.exit("worker", 2, 1)
		w.wait(time.Minute)
	}
	w.expectStarts("worker", 3+2)
}

func TestReplacedPodOfLostNodeExplainsNoLaterCrash(t *testing.T) {
	for restart, want := range map[string]struct {
		phase    api.Phase
		restarts int32
	}{
		"scope: Pod, fatalExitCodes: [2]":     {api.PhaseFailed, 1},
		"scope: Replica, fatalExitCodes: [2]": {api.PhaseFailed, 1},
		"scope: Replica":                      {api.PhaseRunning, 2},
	} {
		t.Run(restart, func(t *testing.T) {
			w := running(t, torch, "runPolicy: {restart: {"+restart+"}}")
			lost := w.pod("worker", 1)
			w.loseNode(lost)
			w.expect(api.PhaseRunning, 1)

			w.crashWhileLostPodLingers(lost)
			w.expectCauses(api.CauseNode, api.CauseProcess)
			w.expect(want.phase, want.restarts)
		})
	}
}

func TestLostNodeExplainsCrashWhileItsPodsSuccessorHasNoNode(t *testing.T) {
	w := running(t, torch, "runPolicy: {restart: {scope: Replica}}")
	lost := w.pod("worker", 1)
	w.unplaceable = func(pod *corev1.Pod) bool { return indexOf(pod) == 1 }
	w.loseNode(lost)

	w.crashWhileLostPodLingers(lost)
	w.expectCauses(api.CauseNode, api.CauseNode)
	if used := w.status().Roles[0].Budget.Used; used != 0 {
		w.fatalf("the job has used %d of its restart limit, want none", used)
	}
}

// crashWhileLostPodLingers has worker 0 exit with code 2, while the controller still sees a pod that it has deleted.
func (w *world) crashWhileLostPodLingers(lost *corev1.Pod) {
	lingering := observed.PodOf(lost, nil)
	lingering.Gone, lingering.MayRun = true, false
	w.status().Roles[0].Ledger.Retired = append(w.status().Roles[0].Ledger.Retired, lost.UID)
	w.snapshot.Pods = append(w.snapshot.Pods, lingering)
	w.terminate(w.pod("worker", 0), 2, "Error", "")
	w.watchPods()
	w.reconcile(func() bool { return true })
	w.settle()
}

func (w *world) expectCauses(want ...api.Cause) {
	w.t.Helper()
	causes := lo.Map(w.status().Failures, func(failure api.Failure, _ int) api.Cause { return failure.Cause })
	if !slices.Equal(causes, want) {
		w.fatalf("the failures' causes are %v, want %v", causes, want)
	}
}
