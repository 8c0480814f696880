package cli

import (
	"fmt"
	"strings"
	"testing"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/google/go-cmp/cmp"
	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/cli-runtime/pkg/genericclioptions"
	"k8s.io/cli-runtime/pkg/genericiooptions"

	"github.com/trainyard-dev/trainyard/internal/agent/protocol"
	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
)

var noon = time.Date(2026, 1, 1, 12, 0, 0, 0, time.UTC)

func minutesAgo(minutes time.Duration) metav1.Time {
	return metav1.NewTime(noon.Add(-minutes * time.Minute))
}

// offline returns a session with no cluster, and all that it prints.
func offline() (*session, *strings.Builder) {
	var output strings.Builder
	streams := genericiooptions.IOStreams{Out: &output, ErrOut: &output}
	return &session{app: &app{IOStreams: streams, name: "trainyard", kube: genericclioptions.NewConfigFlags(false)}, namespace: "team"}, &output
}

func runningJob() *api.TrainJob {
	return &api.TrainJob{
		ObjectMeta: metav1.ObjectMeta{Namespace: "team", Name: "llm", CreationTimestamp: minutesAgo(30)},
		Spec:       api.TrainJobSpec{RuntimeRef: api.RuntimeRef{Name: "torch-distributed"}},
		Status: api.TrainJobStatus{
			Phase: api.PhaseRunning, Message: "2 of 2 training pods running", Nodes: 2, DesiredNodes: 2,
			Attempt: api.AttemptStatus{Number: 1, State: api.AttemptLive, AgentImage: "example.com/trainyard:1"},
		},
	}
}

func statusScreen(t *testing.T, job *api.TrainJob) string {
	t.Helper()
	s, output := offline()
	if err := s.printStatus(t.Context(), job, nil, noon); err != nil {
		t.Fatal(err)
	}
	return output.String()
}

func expectTexts(t *testing.T, output string, texts ...string) {
	t.Helper()
	for _, text := range texts {
		if !strings.Contains(output, text) {
			t.Errorf("%q is not in:\n%s", text, output)
		}
	}
}

func expectPlainText(t *testing.T, output string) {
	t.Helper()
	if !utf8.ValidString(output) || strings.ContainsFunc(output, func(r rune) bool { return r != '\n' && unicode.In(r, unicode.Cc, unicode.Bidi_Control) }) {
		t.Errorf("not plain text: %q", output)
	}
}

func TestStatusOfAJobThatHasRecovered(t *testing.T) {
	job := runningJob()
	failure := api.Failure{Cause: api.CauseProcess, Role: "node", Index: 1, Pod: "llm-node-0-1-abcde", Node: "gpu-7", Rank: new(int32(9)), ExitCode: new(int32(1))}
	first, second := failure, failure
	first.Time, first.Error, first.Action = minutesAgo(20), "OSError: stale file handle", api.ActionRestartAll
	second.Time, second.Error, second.Action = minutesAgo(12), "KeyError: 'input_idz'", api.ActionRestartWorkers
	second.Message = "Traceback (most recent call last):\n  File \"train.py\", line 3\nKeyError: 'input_idz'"
	job.Status.Failures = []api.Failure{first, second}
	job.Status.TrainerStatus = &api.TrainerStatus{LastUpdatedTime: minutesAgo(1), Metrics: []api.Metric{{Name: "step", Value: "120000"}, {Name: "loss", Value: "0.50001234"}}}
	job.Status.ProgressSummary = api.ProgressSummary{Done: "45%", ETA: "13m", LossHistory: "10:2.8 20:1.5 30:0.9 40:0.5"}

	const want = `Job:       team/llm
Phase:     Running
Error:     KeyError: 'input_idz' (12m ago)
Message:   2 of 2 training pods running
Progress:  45%, about 13m left, reported 60s ago
Metrics:   loss=0.5  step=120000
Loss:      ████              2.8
           ████▃▃▃▃
           ████████▅▅▅▅▁▁▁▁  0.5
Runtime:   torch-distributed
Nodes:     2 of 2 running
Time:      created 30m ago

WHEN     FAILURE                                                 ACTION
20m ago  OSError: stale file handle (rank 9 in node[1])          new pods for all
12m ago  KeyError: 'input_idz'                                   restarted the workers
         rank 9 in pod node[1] on Node gpu-7 exited with code 1

The last failure left this:
  | Traceback (most recent call last):
  |   File "train.py", line 3
  | KeyError: 'input_idz'

Next:
  For the log of each failure: trainyard logs llm --previous
  To follow it: trainyard logs llm -f
  If it seems stuck: trainyard stacks llm
`
	if diff := cmp.Diff(want, statusScreen(t, job)); diff != "" {
		t.Error(diff)
	}
}

func TestStatusOfAStalledJob(t *testing.T) {
	job := runningJob()
	const summary = "No output or progress for 10m0s; rank 1 is at train.py:9 in load"
	job.Status.Reason, job.Status.Message = api.ConditionStalled, summary+". "+job.Status.Message
	job.Status.Conditions = []metav1.Condition{{
		Type: api.ConditionStalled, Status: metav1.ConditionTrue,
		Message: summary + "\n\nrank 1 in pod node[1]:\n  train.py:9 in load\n\nranks 0,2-7:\n  a\n  b\n  c\n  d\n  e\n  f\n\nrank 8 in pod node[2]:\n  g",
	}}
	screen := statusScreen(t, job)
	expectTexts(t, screen, "Running (Stalled)", "  | rank 1 in pod node[1]:\n  |   train.py:9 in load\n  | ranks 0,2-7:\n  |   …\n  |   c\n", "and 1 more",
		"trainyard stacks llm", "stallTimeoutSeconds")
	if strings.Count(screen, summary) != 1 {
		t.Errorf("the stall is not told once:\n%s", screen)
	}
}

func TestStatusShowsOnlyTheConditionsThatNeedAttention(t *testing.T) {
	for kind, shownWhen := range map[string]metav1.ConditionStatus{
		api.ConditionAgentsConnected: metav1.ConditionFalse, api.ConditionStalled: metav1.ConditionTrue,
		api.ConditionGracePeriodExceeded: metav1.ConditionTrue, api.ConditionOutputNotKept: metav1.ConditionTrue,
		api.ConditionRestartsInPlace: metav1.ConditionFalse, api.ConditionStandbyReady: metav1.ConditionFalse,
	} {
		for _, status := range []metav1.ConditionStatus{metav1.ConditionTrue, metav1.ConditionFalse} {
			job := runningJob()
			job.Status.Conditions = []metav1.Condition{{Type: kind, Status: status, Message: "its message"}}
			if screen := statusScreen(t, job); strings.Contains(screen, "its message") != (status == shownWhen) {
				t.Errorf("with %s=%s:\n%s", kind, status, screen)
			}
		}
	}
}

func TestStatusShowsATrialOfNewPodsUntilTheJobEnds(t *testing.T) {
	job := runningJob()
	job.Status.Conditions = []metav1.Condition{{Type: api.ConditionRestartsInPlace, Status: metav1.ConditionUnknown, Message: "git clone has failed"}}
	expectTexts(t, statusScreen(t, job), "Restarts:  git clone has failed")
	job.Status.Phase = api.PhaseSucceeded
	if screen := statusScreen(t, job); strings.Contains(screen, "git clone") {
		t.Errorf("a job that has ended is told about its next restart:\n%s", screen)
	}
}

func TestStatusSaysHowEachFailureWasAnswered(t *testing.T) {
	for _, test := range []struct {
		failure api.Failure
		want    string
	}{
		{api.Failure{Action: api.ActionRestartAll, InPlace: true}, "restarted in place"},
		{api.Failure{Action: api.ActionRestartPod, InPlace: true}, "restarted in place"},
		{api.Failure{Action: api.ActionRestartAll, PodReplaced: true}, "replaced the pod"},
		{api.Failure{Action: api.ActionRestartPod}, "replaced the pod"},
		{api.Failure{Action: api.ActionRestartReplica}, "new pods for its role"},
		{api.Failure{Action: api.ActionRestartAll}, "new pods for all"},
	} {
		job := runningJob()
		job.Status.Failures = []api.Failure{test.failure}
		expectTexts(t, statusScreen(t, job), "  "+test.want+"\n")
	}
}

const escapes = "\x1b[2J\x1b]0;title\a\x1bc\u009b31m\u202e\x00\b\v\f\xff"

func TestStatusOfHostileTextIsPlainAndFits(t *testing.T) {
	for name, text := range map[string]string{
		"one word":   escapes + strings.Repeat("é", 2000),
		"many words": strings.Repeat("word\t"+escapes+" ", 200),
		"many lines": strings.Repeat("a\rline"+escapes+"\n", 200),
	} {
		t.Run(name, func(t *testing.T) {
			job := runningJob()
			failure := api.Failure{Time: minutesAgo(239), Role: "node", Pod: "pod", Node: strings.Repeat("n", 200), Error: text, Message: text, Action: api.ActionRestartWorkers}
			job.Status.Failures = lo.Times(5, func(int) api.Failure { return failure })
			job.Status.TrainerStatus = &api.TrainerStatus{Metrics: lo.Times(protocol.MaxMetrics, func(int) api.Metric { return api.Metric{Name: text, Value: text} })}
			job.Status.ProgressSummary.LossHistory = text
			stalled := job.DeepCopy()
			stalled.Status.Conditions = []metav1.Condition{{Type: api.ConditionStalled, Status: metav1.ConditionTrue, Message: "Stalled\n\n" + strings.Repeat(text+"\n\n", 9)}}

			for _, screen := range []string{statusScreen(t, job), statusScreen(t, stalled)} {
				expectPlainText(t, screen)
				lines := strings.Split(screen, "\n")
				if widest := lo.Max(lo.Map(lines, func(line string, _ int) int { return utf8.RuneCountInString(line) })); widest > screenWidth || len(lines) > 45 {
					t.Errorf("%d lines of up to %d columns:\n%s", len(lines), widest, screen)
				}
			}
		})
	}
}

func TestPlotOfTheLoss(t *testing.T) {
	long := strings.Join(lo.Times(1000, func(i int) string { return fmt.Sprintf("%d:1", i) }), " ")
	for history, want := range map[string][]string{
		"":                                   nil,
		"1:2":                                nil,
		"x : 1: :2 3:NaN 4:Inf 5:1e999 a:1":  nil,
		"1:3 2:3":                            {"▁▁▁▁▁▁▁▁  3"},
		long:                                 {strings.Repeat("▁", plotWidth) + "  1"},
		"2:-1.7e308 junk 1:1.7e308 3:\x1b[m": {"████      1.7e+308", "████    ", "████▁▁▁▁  -1.7e+308"},
	} {
		if diff := cmp.Diff(want, plot(lossesIn(history))); diff != "" {
			t.Errorf("%.40q: %s", history, diff)
		}
	}
}

func TestPodStateWithAnAgentsTerminationMessage(t *testing.T) {
	for want, ending := range map[string]protocol.Ending{
		"Error (143)": {Exited: true, Failure: &protocol.Failure{Time: noon, Error: "KeyError"}},
		"Stopped":     {Exited: true, ToldToStop: true},
	} {
		ended := &corev1.ContainerStateTerminated{ExitCode: 143, Reason: "Error", Message: ending.Encode()}
		pod := &corev1.Pod{
			Spec:   corev1.PodSpec{InitContainers: []corev1.Container{{Name: protocol.Name}}},
			Status: corev1.PodStatus{Phase: corev1.PodFailed, ContainerStatuses: []corev1.ContainerStatus{{State: corev1.ContainerState{Terminated: ended}}}},
		}
		if got, _ := podState(pod); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}
