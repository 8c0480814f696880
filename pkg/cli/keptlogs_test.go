package cli

import (
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"

	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
)

func TestAKeptLogIsCompletedFromItsPod(t *testing.T) {
	const earlier, current = "--- started at 2026-01-01T11:00:00Z ---", "--- started at 2026-01-01T12:00:00Z ---"
	for name, test := range map[string]struct{ kept, own, want []string }{
		"it lags":                 {[]string{earlier, "a", current, "b"}, []string{"b", "c"}, []string{earlier, "a", current, "b", "c"}},
		"it lacks the new start":  {[]string{earlier, "a"}, []string{"b"}, []string{earlier, "a", current, "b"}},
		"a line had no end":       {[]string{earlier, "a" + current}, []string{"b"}, []string{earlier, "a" + current, "b"}},
		"the kubelet has rotated": {[]string{current, "a", "b"}, []string{"b"}, []string{current, "a", "b"}},
		"the agent has rotated":   {[]string{"b"}, []string{"a", "b"}, []string{"a", "b"}},
	} {
		if diff := cmp.Diff(test.want, withOwnLog(test.kept, test.own, noon)); diff != "" {
			t.Errorf("%s: %s", name, diff)
		}
	}
}

func TestOnlyTheChosenKeptLogsAreFound(t *testing.T) {
	const output = "a-1 x\r\na-1 y\na-b-1 z\na-01 z\n\x1b-1 z\nnotes z\na-10 no end"
	got, err := findSections(strings.NewReader(output), logChoice{role: "a", index: -1})
	if err != nil || len(got) != 2 {
		t.Fatalf("got %v, %v", got, err)
	}
	for index, want := range map[int]string{1: "a-1 x\r\na-1 y\n", 10: "a-10 no end"} {
		if log := got[podIndex{"a", index}]; output[log.start:log.end] != want {
			t.Errorf("got %q, want %q", output[log.start:log.end], want)
		}
	}
}

func TestLogsKeepCarriageReturnsAndLoseEscapes(t *testing.T) {
	s, output := offline()
	s.logPrinter(logChoice{tail: 1, prefix: true}).printTail("node[0]", []string{"first\n", "\x1b[31m1%\r2%\x1b]0;title\a\n"})
	if want := "node[0]: 1%\r2%\n"; output.String() != want {
		t.Errorf("got %q, want %q", output, want)
	}
}

func TestTheHelperPodActsAsTheJobsPodsWithoutTheirFSGroup(t *testing.T) {
	training := corev1.Pod{Spec: corev1.PodSpec{
		ServiceAccountName: "trainer", ImagePullSecrets: []corev1.LocalObjectReference{{Name: "registry"}}, Tolerations: []corev1.Toleration{{Key: "gpu"}},
		SecurityContext: &corev1.PodSecurityContext{RunAsUser: new(int64(1000)), FSGroup: new(int64(2000))},
		InitContainers:  []corev1.Container{{Name: "trainyard-agent"}}, Containers: []corev1.Container{{}},
	}}
	w := &workspace{job: runningJob(), claim: api.ClaimStatus{Name: "team", SubPath: "runs/a"}}
	reader := w.helperPod([]corev1.Pod{training}, true)
	spec, identity := reader.Spec, reader.Spec.SecurityContext
	got := []any{spec.ServiceAccountName, spec.ImagePullSecrets, spec.Tolerations, *identity.RunAsUser, identity.SupplementalGroups, identity.FSGroup, spec.Containers[0].VolumeMounts}
	want := []any{"trainer", training.Spec.ImagePullSecrets, training.Spec.Tolerations, int64(1000), []int64{2000}, (*int64)(nil),
		[]corev1.VolumeMount{{Name: "workspace", MountPath: "/workspace", SubPath: "runs/a", ReadOnly: true}}}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
	for label := range reader.Labels {
		if strings.Contains(label, "trainyard.dev") {
			t.Errorf("it has the label %s", label)
		}
	}
	if user := *w.helperPod(nil, true).Spec.SecurityContext.RunAsUser; user != imageUser {
		t.Errorf("with nothing known of the job's pods, it runs as %d", user)
	}
}

func TestKeptLogLeavesOutAnEarlierJobOfTheSameName(t *testing.T) {
	const old, own = "--- started at 2030-01-01T00:00:00Z ---", "--- started at 2030-01-01T00:05:03Z ---"
	for log, want := range map[string]string{
		"older|" + old + "|old|" + own + "|new": own + "|new",
		old + "|old":                            "",
		"rotated|" + own + "|new":               "rotated|" + own + "|new",
	} {
		if got := strings.Join(withoutEarlierJobs(strings.Split(log, "|"), time.Date(2030, 1, 1, 0, 5, 0, 0, time.UTC)), "|"); got != want {
			t.Errorf("%s: got %s, want %s", log, got, want)
		}
	}
}
