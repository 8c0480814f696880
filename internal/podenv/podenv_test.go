package podenv_test

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"

	"github.com/trainyard-dev/trainyard/internal/podenv"
)

func TestSetPutsAVariableLast(t *testing.T) {
	got := podenv.Set(variables("A=1 B=2"), variables("A=$(B) C=3")...)
	if diff := cmp.Diff(variables("B=2 A=$(B) C=3"), got); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

func TestOverriddenVariableStaysAheadOfItsUsers(t *testing.T) {
	for _, c := range []struct{ runtime, job, want string }{
		{"A=1 B=$(A)", "A=2", "A=2 B=$(A)"},
		{"A=1 B=$(A)", "A=$(TRAININGJOB_NAME)", "A=$(TRAININGJOB_NAME) B=$(A)"},
		{"A=1 B=$(A)", "C=3 A=$(C)", "C=3 A=$(C) B=$(A)"},
		{"A=1 B=2 C=$(B)", "A=$(C)", "B=2 C=$(B) A=$(C)"},
		{"A=1", "B=$(C) C=3", "A=1 B=$(C) C=3"},
	} {
		got := podenv.Merge(variables(c.runtime), variables(c.job)...)
		if diff := cmp.Diff(variables(c.want), got); diff != "" {
			t.Errorf("%s over %s (-want +got):\n%s", c.job, c.runtime, diff)
		}
	}
}

func variables(text string) (env []corev1.EnvVar) {
	for pair := range strings.FieldsSeq(text) {
		name, value, _ := strings.Cut(pair, "=")
		env = append(env, corev1.EnvVar{Name: name, Value: value})
	}
	return env
}
