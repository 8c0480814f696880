package plugins_test

import (
	"fmt"
	"io"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/trainyard-dev/trainyard/internal/recovery"
	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
	"github.com/trainyard-dev/trainyard/pkg/framework"
	"github.com/trainyard-dev/trainyard/pkg/plan"
	"github.com/trainyard-dev/trainyard/test/inputs"
)

// custom is a plugin made of functions.
type custom struct {
	shape func(*plan.Plan)
	build func(*framework.Builder)
}

func (custom) Name() string { return "custom" }

func (c custom) Shape(p *plan.Plan) {
	if c.shape != nil {
		c.shape(p)
	}
}

func (c custom) Build(b *framework.Builder) {
	if c.build != nil {
		c.build(b)
	}
}

type panickyWatcher struct{ custom }

func (panickyWatcher) Watches(*plan.Plan) []schema.GroupVersionKind { panic("no kinds") }

func planWith(t *testing.T, chain framework.Chain, changes ...string) *plan.Plan {
	t.Helper()
	job, runtime, _ := parse(t, inputs.Compose("torch-distributed", changes...))
	return chain.Plan(job, runtime)
}

func TestPluginsAreInsertedAndRemovedByName(t *testing.T) {
	const frameworks = "initializer torch paddle tensorflow jax xgboost mpi"
	for _, test := range []struct {
		chain framework.Chain
		want  string
	}{
		{chain.InsertBefore("plain", custom{}), frameworks + " custom plain folders edl restart terminal disruption agent gang"},
		{chain.InsertAfter("gang", &custom{}), frameworks + " plain folders edl restart terminal disruption agent gang custom"},
		{chain.Without("edl"), frameworks + " plain folders restart terminal disruption agent gang"},
		{chain, frameworks + " plain folders edl restart terminal disruption agent gang"},
	} {
		if got := strings.Join(test.chain.Names(), " "); got != test.want {
			t.Errorf("got %s, want %s", got, test.want)
		}
	}
	err := recovery.Call(func() { chain.InsertAfter("pytorch", custom{}) })
	if !strings.Contains(fmt.Sprint(err), `no plugin "pytorch"; name one of initializer, torch`) {
		t.Errorf("an unknown name gave %v", err)
	}
}

func TestBrokenPluginBlocksTheJobAndIsNamed(t *testing.T) {
	for name, plugin := range map[string]framework.Plugin{
		"panics in Shape":        custom{shape: func(p *plan.Plan) { p.Roles = nil; panic("bug") }},
		"adds a nil role":        custom{shape: func(p *plan.Plan) { p.Roles = append(p.Roles, nil) }},
		"leaves a role no Job":   custom{shape: func(p *plan.Plan) { p.Trainer.Job.Replicas = 0 }},
		"removes the containers": custom{shape: func(p *plan.Plan) { p.Trainer.Pod().Spec.Containers = nil }},
		"removes the trainer":    custom{shape: func(p *plan.Plan) { p.Roles = nil }},
		"clears the policy":      custom{shape: func(p *plan.Plan) { p.Elastic = plan.Elastic{} }},
		"panics in Build":        custom{build: func(b *framework.Builder) { b.Pod(nil) }},
		"clears the JobSet":      custom{build: func(b *framework.Builder) { b.JobSet = nil }},
		"removes a role's Job":   custom{build: func(b *framework.Builder) { b.JobSet.Spec.ReplicatedJobs = nil }},
		"adds a Job": custom{build: func(b *framework.Builder) {
			b.JobSet.Spec.ReplicatedJobs = slices.Repeat(b.JobSet.Spec.ReplicatedJobs, 2)
		}},
		"clears a role's size": custom{build: func(b *framework.Builder) { b.Job(b.Plan.Trainer).Template.Spec.Parallelism = nil }},
		"adds no object":       custom{build: func(b *framework.Builder) { b.Companions = append(b.Companions, framework.Companion{}) }},
		"panics in Watches":    panickyWatcher{},
	} {
		for _, chain := range []framework.Chain{chain.InsertBefore("initializer", plugin), chain.InsertAfter("gang", plugin)} {
			p := planWith(t, chain)
			chain.Watches(p)
			if faults := chain.Check(p); len(faults) != 1 || !strings.Contains(faults[0].Message, "the plugin custom failed on this job") {
				t.Errorf("%s: got the faults %v", name, faults)
			}
			if p.Trainer == nil || p.Role(p.Trainer.Name).Restart.Limit == 0 {
				t.Errorf("%s: a running attempt could not go on with this plan", name)
			}
		}
	}
}

func TestPanicInFillIsAnError(t *testing.T) {
	chain := append(framework.Chain{}, custom{build: func(b *framework.Builder) {
		b.AddCompanion(framework.Companion{Object: &corev1.Secret{}, Fill: func(io.Reader) (map[string][]byte, error) { panic("bug") }})
	}})
	p := planWith(t, chain)
	objects, faults := chain.Build(p, p.FirstAttempt())
	if len(faults) > 0 {
		t.Fatal(faults)
	}
	if _, err := objects.Companions[0].Fill(nil); fmt.Sprint(err) != "panic: bug" {
		t.Errorf("got %v", err)
	}
}

func TestChangesToARoleWithNoPodsAreDropped(t *testing.T) {
	chain := chain.InsertAfter("gang", custom{build: func(b *framework.Builder) {
		finished := b.Plan.Role(api.StepDataset)
		framework.SetEnv(b.Main(finished), framework.Env("DROPPED", b.Host(finished, 0)))
	}})
	p := planWith(t, chain, inputs.Job(`initializer: {dataset: {storageUri: "s3://data/clicks"}}`))
	objects, faults := chain.Build(p, plan.Attempt{Number: 2, Nodes: 1, Finished: []string{api.StepDataset}})
	if len(faults) > 0 {
		t.Fatal(faults)
	}
	if strings.Contains(fmt.Sprint(objects.JobSet.Spec.ReplicatedJobs, p.Role(api.StepDataset).Main()), "DROPPED") {
		t.Error("the change reached the JobSet or the plan")
	}
}

func TestSettingOfARemovedPluginIsRefused(t *testing.T) {
	for _, test := range []struct{ plugin, setting, field string }{
		{"edl", inputs.RunPolicy("elastic: {policy: Auto, maxNodes: 4}"), "spec.runPolicy.elastic"},
		{"restart", inputs.RunPolicy("restart: {limit: 3}"), "spec.runPolicy.restart"},
		{"restart", inputs.Role("node", "restart: {scope: Pod}"), "spec.roles[0].restart"},
		{"restart", inputs.RunPolicy("stallTimeoutSeconds: 60"), "spec.runPolicy.stallTimeoutSeconds"},
	} {
		faults := planWith(t, chain.Without(test.plugin), test.setting).Faults
		if len(faults) != 1 || faults[0].Field != test.field || !strings.Contains(faults[0].Message, "taken the plugin "+test.plugin+" out") {
			t.Errorf("%s: got the faults %v", test.setting, faults)
		}
	}
}
