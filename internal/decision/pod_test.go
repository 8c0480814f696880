package decision_test

import (
	"cmp"
	"maps"
	"runtime"
	"testing"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	jobset "sigs.k8s.io/jobset/api/jobset/v1alpha2"

	"github.com/trainyard-dev/trainyard/internal/agent/protocol"
	"github.com/trainyard-dev/trainyard/internal/observed"
)

func TestDeletionIsNoCrashThoughTheKubeletMovesItsTimestamp(t *testing.T) {
	at := func(second int64) metav1.Time { return metav1.NewTime(time.Unix(1000+second, 0)) }
	deleted := func(deadline, grace int64, status corev1.PodStatus) *corev1.Pod {
		return &corev1.Pod{ObjectMeta: metav1.ObjectMeta{DeletionTimestamp: new(at(deadline)), DeletionGracePeriodSeconds: &grace}, Status: status}
	}
	type end = corev1.ContainerStateTerminated
	failedAt10 := func(ended end) corev1.PodStatus {
		ended.FinishedAt, ended.Reason = at(10), cmp.Or(ended.Reason, "Error")
		return corev1.PodStatus{Phase: corev1.PodFailed, ContainerStatuses: []corev1.ContainerStatus{{State: corev1.ContainerState{Terminated: &ended}}}}
	}
	underAgent := func(code int32, toldToStop bool) end {
		return end{ExitCode: code, Message: protocol.Ending{ToldToStop: toldToStop, Exited: true}.Encode()}
	}
	running := observed.PodOf(&corev1.Pod{Status: corev1.PodStatus{Phase: corev1.PodRunning}}, nil)
	stopping := observed.PodOf(deleted(30, 30, corev1.PodStatus{Phase: corev1.PodRunning}), nil)
	crashed := observed.PodOf(&corev1.Pod{Status: failedAt10(end{ExitCode: 143})}, nil)
	for name, test := range map[string]struct {
		previous  *observed.Pod
		ended     end
		removedAt int64
		stopped   bool
	}{
		"seen while it stopped":            {stopping, end{ExitCode: 1}, 60, true},
		"first seen afterwards":            {nil, end{ExitCode: 1}, 11, true},
		"seen to crash before":             {crashed, end{ExitCode: 143}, 11, false},
		"deleted long after it had failed": {nil, end{ExitCode: 1}, 60, false},

		// While the API server is down, the kubelet can't finish the deletion, and the controller hears of none.
		"removed long after SIGTERM":               {running, end{ExitCode: 143}, 60, true},
		"removed long after its grace period":      {nil, end{ExitCode: 137}, 60, true},
		"removed long after its agent was stopped": {running, underAgent(1, true), 60, true},
		"its agent was not stopped":                {running, underAgent(143, false), 60, false},
		"out of memory":                            {running, end{ExitCode: 137, Reason: "OOMKilled"}, 60, false},
	} {
		pod := deleted(test.removedAt, 0, failedAt10(test.ended))
		pod.Spec.InitContainers = []corev1.Container{{Name: protocol.Name}}
		got := observed.PodOf(pod, test.previous)
		if (got.Stop != nil) != test.stopped {
			t.Errorf("%s: got the stop %+v", name, got.Stop)
		}
		if again := observed.PodOf(pod, got); (again.Stop != nil) != test.stopped {
			t.Errorf("%s: at the next update, got the stop %+v", name, again.Stop)
		}
	}
}

// A scheduler whose watch is down preempts its victim again, and writes a new time in the condition.
func TestPreemptionIsNoCrashThoughTheSchedulerRepeatsIt(t *testing.T) {
	at := func(second int64) metav1.Time { return metav1.NewTime(time.Unix(1000+second, 0)) }
	// Each pod has exited at second 10.
	preempted := func(when, deadline, grace int64, code int32) *corev1.Pod {
		return &corev1.Pod{ObjectMeta: metav1.ObjectMeta{DeletionTimestamp: new(at(deadline)), DeletionGracePeriodSeconds: &grace}, Status: corev1.PodStatus{
			Phase:      corev1.PodFailed,
			Conditions: []corev1.PodCondition{{Type: corev1.DisruptionTarget, Status: corev1.ConditionTrue, Reason: corev1.PodReasonPreemptionByScheduler, LastTransitionTime: at(when)}},
			ContainerStatuses: []corev1.ContainerStatus{{State: corev1.ContainerState{
				Terminated: &corev1.ContainerStateTerminated{ExitCode: code, Reason: "Error", FinishedAt: at(10)},
			}}},
		}}
	}
	for name, test := range map[string]struct {
		previous *observed.Pod
		pod      *corev1.Pod
		stopped  bool
	}{
		"seen the first time":          {observed.PodOf(preempted(5, 35, 30, 1), nil), preempted(20, 20, 0, 1), true},
		"its deletion tells the time":  {nil, preempted(20, 35, 30, 1), true},
		"only its exit code tells":     {nil, preempted(20, 20, 0, 143), true},
		"preempted after it had ended": {nil, preempted(20, 20, 0, 1), false},
	} {
		got := observed.PodOf(test.pod, test.previous)
		if again := observed.PodOf(test.pod, got); (got.Stop != nil) != test.stopped || (again.Stop != nil) != test.stopped {
			t.Errorf("%s: got the stop %+v, and then %+v", name, got.Stop, again.Stop)
		}
	}
}

func TestPodWithAHugeIndexCostsLittleMemory(t *testing.T) {
	w := running(t, twoRoles, "runPolicy: {restart: {scope: Pod}}")
	for _, pod := range []*corev1.Pod{w.pod("worker", 1), w.pod("ps", 1)} {
		pod.Annotations[batchv1.JobCompletionIndexAnnotation] = "2147483647"
		w.changed(pod)
	}
	// The sum of the two would overflow.
	ps := w.pod("ps", 2147483647)
	ps.Labels = maps.Clone(ps.Labels)
	ps.Labels[jobset.JobIndexKey] = "1073741823"
	w.changed(ps)
	w.watchPods()

	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	w.decide()
	runtime.ReadMemStats(&after)
	if allocated := after.TotalAlloc - before.TotalAlloc; allocated > 4<<20 {
		t.Errorf("one decision allocated %d bytes", allocated)
	}
}
