package queue

import (
	"fmt"
	"strings"
	"testing"

	"github.com/trainyard-dev/trainyard/pkg/plan"
	"github.com/trainyard-dev/trainyard/pkg/plugins"
	in "github.com/trainyard-dev/trainyard/test/inputs"
)

func TestInitializerBorrowsFromTheRoleWhosePlacementItHas(t *testing.T) {
	const roomy = "{requests: {cpu: 8, memory: 32Gi}}"
	job, runtime, _, err := in.Parse(in.Compose("paddle-parameter-server", in.Role("pserver", "resources: "+roomy),
		in.Trainer("nodeSelector: {accelerator: a100}, resourcesPerNode: "+roomy), in.Job("initializer: {dataset: {storageUri: 's3://data/set'}}")))
	if err != nil {
		t.Fatal(err)
	}
	p := plugins.Default(plugins.Options{}).Plan(job, runtime)
	if got := hostRole(p, p.Role("dataset-initializer")); got != p.Trainer {
		t.Errorf("got %+v, want the trainer role", got)
	}
}

func TestCheck(t *testing.T) {
	extraRoles := func(count int) func(*fixture) {
		var roles []string
		for i := range count {
			roles = append(roles, in.NewRole(fmt.Sprint("extra", i)))
		}
		return edited(roles...)
	}
	badTopology := in.ReplicatedJob("node", "template: {spec: {template: {metadata: {annotations: {kueue.x-k8s.io/podset-unconstrained-topology: maybe}}}}}")
	for _, test := range []struct {
		name  string
		given given
		fault string
	}{
		{"eight roles", given{labelled(plan.QueueLabel, "team"), extraRoles(7)}, ""},
		{"nine roles", given{extraRoles(8)}, "Kueue takes at most 8 roles, and this job has 9"},
		{"an impossible queue name", given{labelled(plan.QueueLabel, "Team_A")}, "can't be the name of a LocalQueue"},
		{"a time limit of 0", given{labelled("kueue.x-k8s.io/max-exec-time-seconds", "0")}, "make it a whole number above 0"},
		{"a bad topology annotation", given{edited(badTopology)}, "make it true or false"},
	} {
		t.Run(test.name, func(t *testing.T) {
			faults := Check(newFixture(t, test.given).Plan)
			if (len(faults) == 0) != (test.fault == "") || !strings.Contains(fmt.Sprint(faults), test.fault) {
				t.Errorf("got the faults %v, want %q", faults, test.fault)
			}
		})
	}
}

func TestTheBaseTakesKueuesSettingsFromTheJob(t *testing.T) {
	annotated := func(f *fixture) {
		f.Plan.Job.Annotations = map[string]string{"provreq.kueue.x-k8s.io/valid": "60", "note": "x"}
	}
	w := newFixture(t, given{annotated, labelled("kueue.x-k8s.io/max-exec-time-seconds", "90"), classValue(7)}).Want
	got := fmt.Sprintf("%d s, priority %d, %q, %q", *w.Spec.MaximumExecutionTimeSeconds, *w.Spec.Priority, w.Annotations["provreq.kueue.x-k8s.io/valid"], w.Annotations["note"])
	if want := `90 s, priority 7, "60", ""`; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestAnyTrainingRoleGivesThePriorityClass(t *testing.T) {
	f := newFixture(t, given{job("paddle-parameter-server", in.Pod("trainer", "priorityClassName: high"))})
	if got := PodPriorityClass(f.Plan); got != "high" {
		t.Errorf("got %q, want high", got)
	}
}
