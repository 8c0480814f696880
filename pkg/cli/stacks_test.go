package cli

import (
	"errors"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	jobset "sigs.k8s.io/jobset/api/jobset/v1alpha2"

	"github.com/trainyard-dev/trainyard/internal/agent/protocol"
)

func TestAnAnswerWithStacksIsCheckedAndCleaned(t *testing.T) {
	for _, text := range []string{"", "no JSON", "[]", `{"processes": [{"rank": -1}]}`, `{"processes": [` + strings.Repeat("{},", protocol.MaxStacks) + `{}]}`} {
		if _, err := parseStacks([]byte(text)); err == nil {
			t.Errorf("%q was accepted", text)
		}
	}
	got, err := parseStacks([]byte(`{"processes": [{"frames": "` + strings.Repeat(`\u001b[2Ja.py:1 in f\n`, 100) + `"}]}`))
	if err != nil || len(got[0].Frames) > protocol.MaxStackBytes {
		t.Fatalf("got %v, %v", got, err)
	}
	expectPlainText(t, got[0].Frames)
}

func TestStacksOfPodsThatFail(t *testing.T) {
	pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Labels: map[string]string{jobset.ReplicatedJobNameKey: "node"}}}
	good := stacksAnswer{pod: pod, processes: []protocol.Stack{{Frames: "a.py:1 in f"}}}
	empty, broken := stacksAnswer{pod: pod}, stacksAnswer{pod: pod, err: errors.New("no route" + escapes)}
	forbidden := stacksAnswer{pod: pod, err: errors.New(`unable to upgrade connection: pods "a" is forbidden: User "b" cannot create resource "pods/exec"`)}
	for _, test := range []struct {
		answers         []stacksAnswer
		output, refusal string
	}{
		{[]stacksAnswer{broken, good}, "warning: can't get the stacks of pod node[0]: no route", ""},
		{[]stacksAnswer{empty, good}, "hook runs in pod node[0]\npod node[0]:\n  a.py:1 in f\n", ""},
		{[]stacksAnswer{broken}, "no route", "no pod of llm has answered"},
		{[]stacksAnswer{empty}, "", "PYTHONPATH"},
		{[]stacksAnswer{forbidden, forbidden}, "", "the right to create pods/exec in namespace team"},
	} {
		s, output := offline()
		if err := s.printStacks(runningJob(), test.answers); (err == nil) != (test.refusal == "") {
			t.Errorf("got %v, want %q", err, test.refusal)
		} else if err != nil {
			expectTexts(t, err.Error(), test.refusal)
		}
		expectTexts(t, output.String(), test.output)
		expectPlainText(t, output.String())
	}
}

func TestTheOutputOfAnExecIsBounded(t *testing.T) {
	var kept strings.Builder
	var reported error
	w := &boundedWriter{to: &kept, limit: 5, report: func(err error) { reported = err }}
	for _, text := range []string{"abc", "def", "ghi"} {
		_, _ = w.Write([]byte(text))
	}
	if kept.String() != "abcde" || reported == nil {
		t.Errorf("got %q and %v", &kept, reported)
	}
}
