package decision_test

import (
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/trainyard-dev/trainyard/internal/cause"
	"github.com/trainyard-dev/trainyard/internal/observed"
	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
	"github.com/trainyard-dev/trainyard/test/recording"
)

// The files in testdata/kubelet hold what real kubelets wrote. "make test-endings RECORD=1" writes them again.

func readRecording(t *testing.T, name string) (updates []recording.Update) {
	t.Helper()
	text, err := os.ReadFile(filepath.Join("testdata", "kubelet", name+".jsonl"))
	if err != nil {
		t.Fatal(err)
	}
	for line := range strings.Lines(string(text)) {
		var update recording.Update
		if err := json.Unmarshal([]byte(line), &update); err != nil {
			t.Fatal(err)
		}
		updates = append(updates, update)
	}
	return updates
}

// batches splits updates into runs of at most that size. A deletion may be Trainyard's answer to what came before it,
// so it begins a new run.
func batches(updates []recording.Update, size int) (runs [][]recording.Update) {
	gracePeriods := map[bool]*int64{}
	for _, update := range updates {
		deleted := update.Status != nil && !ptr.Equal(gracePeriods[update.Victim], update.DeletionGracePeriodSeconds)
		if deleted {
			gracePeriods[update.Victim] = update.DeletionGracePeriodSeconds
		}
		if len(runs) == 0 || deleted || len(runs[len(runs)-1]) == size {
			runs = append(runs, nil)
		}
		runs[len(runs)-1] = append(runs[len(runs)-1], update)
	}
	return runs
}

// replay shows a running job's controller the recorded updates, as those of its workers 1 (the victim) and 0, and
// lets it decide after each batch of so many. The recording has its actions' effects already, so none is carried out.
func replay(t *testing.T, spec string, updates []recording.Update, batch int) *world {
	t.Helper()
	w := newWorld(t, torch, spec)
	w.now = updates[0].Seen.Add(-time.Minute)
	w.wait(time.Minute)
	w.expect(api.PhaseRunning, 0)
	pods := map[bool]*corev1.Pod{true: w.pod("worker", 1), false: w.pod("worker", 0)}
	for _, updates := range batches(updates, batch) {
		for _, update := range updates {
			w.now = update.Seen
			if ready := update.NodeReady; ready == nil {
				pod := pods[update.Victim].DeepCopy()
				pod.Status, pod.DeletionTimestamp, pod.DeletionGracePeriodSeconds = *update.Status, update.DeletionTimestamp, update.DeletionGracePeriodSeconds
				w.podEvents = append(w.podEvents, podEvent{pod, update.Gone})
			} else if node := pods[true].Spec.NodeName; ready.Status == corev1.ConditionTrue {
				delete(w.down, node)
			} else {
				w.down[node] = observed.DownNode{Since: ready.LastTransitionTime.Time, Responding: ready.Status == corev1.ConditionFalse}
			}
		}
		w.watchPods()
		w.reconcileWithoutActing()
		if len(w.status().Failures) > 0 {
			break
		}
	}
	return w
}

func (w *world) reconcileWithoutActing() {
	w.job.Status = w.decide().Status
	w.logf("%s (%s): %s", w.status().Phase, w.status().Reason, w.status().Message)
	w.snapshot.Pods = slices.DeleteFunc(w.snapshot.Pods, func(pod *observed.Pod) bool { return pod.Gone })
}

func TestCausesOfWhatRealKubeletsWrote(t *testing.T) {
	for name, want := range recording.Causes {
		updates := readRecording(t, name)
		for _, restart := range []string{"policy: Always", "policy: OnNodeFail", "policy: Never", "scope: Replica", "scope: Pod, policy: OnNodeFail"} {
			t.Run(name+"/"+restart, func(t *testing.T) {
				// A busy controller sees several updates at once.
				for _, batch := range []int{1, 2, 3, len(updates)} {
					w := replay(t, "runPolicy: {restart: {"+restart+"}}", updates, batch)
					if len(w.status().Failures) == 0 {
						w.fatalf("in batches of %d, no failure is recorded", batch)
					}
					got := w.status().Failures[0]
					if got.Cause != want.Cause || want.Reason != "" && (got.Reason != want.Reason || got.Index != 1) {
						w.fatalf("in batches of %d, blamed %q (%s), want worker 1 (%s, %s)", batch, cause.Describe(got), got.Cause, want.Cause, want.Reason)
					}
				}
			})
		}
	}
}

func TestSecondEvictionInARowCountsIfThePodsOwnUseExplainsIt(t *testing.T) {
	for name, want := range map[string]api.Cause{
		"disk-pressure-own": api.CauseProcess, "memory-pressure-own": api.CauseProcess, "memory-pressure-neighbour": api.CauseDisruption,
	} {
		t.Run(name, func(t *testing.T) {
			message := replay(t, "", readRecording(t, name), 1).status().Failures[0].Message
			w := running(t, torch, "")
			for restarts, cause := range []api.Cause{api.CauseDisruption, want} {
				w.wait(time.Minute)
				w.evictByKubelet(w.pod("worker", 1), message)
				w.expect(api.PhaseRunning, int32(restarts+1))
				w.expectBlame(cause)
			}
		})
	}
}
