package decision_test

import (
	"maps"
	"runtime"
	"testing"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	jobset "sigs.k8s.io/jobset/api/jobset/v1alpha2"

	"github.com/trainyard-dev/trainyard/internal/observed"
)

func TestDeletionIsNoCrashThoughTheKubeletMovesItsTimestamp(t *testing.T) {
	at := func(second int64) metav1.Time { return metav1.NewTime(time.Unix(1000+second, 0)) }
	deleted := func(deadline, grace int64, status corev1.PodStatus) *corev1.Pod {
		return &corev1.Pod{ObjectMeta: metav1.ObjectMeta{DeletionTimestamp: new(at(deadline)), DeletionGracePeriodSeconds: &grace}, Status: status}
	}
	failedAt10 := corev1.PodStatus{Phase: corev1.PodFailed, ContainerStatuses: []corev1.ContainerStatus{{
		State: corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{ExitCode: 143, FinishedAt: at(10)}},
	}}}
	stopping := observed.PodOf(deleted(30, 30, corev1.PodStatus{Phase: corev1.PodRunning}), nil)
	crashed := observed.PodOf(&corev1.Pod{Status: failedAt10}, nil)
	for name, test := range map[string]struct {
		previous  *observed.Pod
		removedAt int64
		stopped   bool
	}{
		"seen while it stopped":            {stopping, 60, true},
		"first seen afterwards":            {nil, 11, true},
		"seen to crash before":             {crashed, 11, false},
		"deleted long after it had failed": {nil, 60, false},
	} {
		if got := observed.PodOf(deleted(test.removedAt, 0, failedAt10), test.previous); (got.Stop != nil) != test.stopped {
			t.Errorf("%s: got the stop %+v", name, got.Stop)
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
