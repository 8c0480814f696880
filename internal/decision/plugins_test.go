package decision_test

import (
	"cmp"
	"fmt"
	"strings"
	"testing"
	"time"

	metav1validation "k8s.io/apimachinery/pkg/apis/meta/v1/validation"

	"github.com/trainyard-dev/trainyard/examples/classifier/xid"
	"github.com/trainyard-dev/trainyard/internal/explain"
	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
	"github.com/trainyard-dev/trainyard/pkg/framework"
	"github.com/trainyard-dev/trainyard/pkg/lifecycle"
	"github.com/trainyard-dev/trainyard/pkg/plan"
)

// custom is a platform team's plugin. It always gives the same answers, or panics.
type custom struct {
	xid.Plugin
	outcome        *api.Outcome
	classification lifecycle.Classification
	panics         bool
}

func (custom) Name() string { return "custom" }

func (c custom) Terminal(*plan.Plan, lifecycle.Progress) lifecycle.Verdict {
	if c.panics {
		panic("bug")
	}
	return lifecycle.Verdict{Outcome: c.outcome}
}

func (c custom) Classify(_ *plan.Plan, failure api.Failure) lifecycle.Classification {
	if c.panics {
		panic("bug")
	}
	if failure.Cause == api.CauseProcess && !strings.Contains(failure.Message, "loss is NaN") {
		return lifecycle.Classification{}
	}
	return c.classification
}

// add restarts the controller with one more plugin.
func (w *world) add(plugin framework.Plugin) {
	w.chain = w.chain.InsertAfter("terminal", plugin)
	w.edit("")
}

func TestXidErrorIsTheNodesFailure(t *testing.T) {
	eachScope(t, "limit: 0", func(w *world) {
		w.add(xid.Plugin{})
		for restarts := range int32(2) {
			pod := w.pod("worker", 1)
			pod.Spec.NodeName = "faulty"
			w.terminate(pod, 1, "Error", "NVRM: Xid (PCI:0000:3b:00): 79, pid=4711, GPU has fallen off the bus.")
			w.expect(api.PhaseRunning, restarts+1)
			w.expectBlame(api.CauseNode)
		}
		if affinity := w.pod("worker", 1).Spec.Affinity; !strings.Contains(fmt.Sprint(affinity), "faulty") {
			w.fatalf("the third pod doesn't avoid the node: %v", affinity)
		}
	})
}

func TestClassifiedFailureIsBlamedThoughAPeerCrashesFirst(t *testing.T) {
	for want, classification := range map[api.Phase]lifecycle.Classification{
		api.PhaseFailed:  {Fatal: true, Reason: "NaN"},
		api.PhaseRunning: {Cause: api.CauseNode, Reason: "NaN"},
	} {
		w := running(t, torch, "")
		w.add(custom{classification: classification})
		w.terminate(w.pod("worker", 0), 1, "Error", "connection reset by peer")
		w.now = w.now.Add(time.Second)
		w.terminate(w.pod("worker", 1), 1, "Error", "loss is NaN")
		w.expect(want, map[api.Phase]int32{api.PhaseRunning: 1}[want])
		if failure := w.expectBlame(cmp.Or(classification.Cause, api.CauseProcess)); failure.Reason != "NaN" || failure.Fatal != classification.Fatal {
			w.fatalf("got %+v", failure)
		}
	}
}

func TestFatalFailureIsNotRetriedAtAnyScope(t *testing.T) {
	eachScope(t, "", func(w *world) {
		w.add(custom{classification: lifecycle.Classification{Fatal: true}})
		w.exit("worker", 1, 1)
		w.expect(api.PhaseRunning, 1)
		w.terminate(w.pod("worker", 1), 1, "Error", "loss is NaN")
		w.expect(api.PhaseFailed, 1)
		w.expectMessage("that failure is never retried")
	})
}

func TestPeersThatTrainyardStopsAreNotClassified(t *testing.T) {
	w := running(t, torch, "runPolicy: {restart: {limit: 0}}")
	w.add(custom{classification: lifecycle.Classification{Cause: api.CauseNode}})
	w.exit("worker", 1, 1)
	w.expect(api.PhaseFailed, 0)
	w.expectBlame(api.CauseProcess)
}

func TestClassifierKeepsAReasonThatTrainyardActsOn(t *testing.T) {
	w := running(t, torch, "")
	w.add(custom{classification: lifecycle.Classification{Reason: "NaN"}})
	for restarts, test := range []struct{ given, want string }{{"Error", "NaN"}, {"OOMKilled", "OOMKilled"}} {
		w.terminate(w.pod("worker", 1), 1, test.given, "loss is NaN")
		w.expect(api.PhaseRunning, int32(restarts+1))
		if got := w.expectBlame(api.CauseProcess).Reason; got != test.want {
			w.fatalf("%s became %s, want %s", test.given, got, test.want)
		}
	}
}

func TestPodThatTheJobWentOnWithoutIsNotBlamedAgain(t *testing.T) {
	for code, log := range map[int32]string{1: "NVRM: Xid (PCI:0000:3b:00): 79", 42: "a fatal code"} {
		w := running(t, torch, "roles: [{name: worker, failPolicy: All}], runPolicy: {restart: {policy: OnFailure, fatalExitCodes: [42]}}")
		w.add(xid.Plugin{})
		w.terminate(w.pod("worker", 0), code, "Error", log)
		w.wait(10 * time.Minute)
		w.expect(api.PhaseRunning, 0)
		w.exit("worker", 1, 1)
		w.expect(api.PhaseRunning, 1)
		w.expectBlame(api.CauseProcess)
	}
}

// roleAdder adds a role that the job has to wait for, until it gets a bug.
type roleAdder struct {
	xid.Plugin
	broken *bool
}

func (a roleAdder) Shape(p *plan.Plan) {
	if *a.broken {
		panic("bug")
	}
	template := *p.Trainer.Job.DeepCopy()
	template.Name, template.Template.Labels = "eval", nil
	p.PrependRole(template)
}

func TestJobDoesNotSucceedOnAPlanThatLacksAPlugin(t *testing.T) {
	w, broken := newWorld(t, torch, ""), false
	w.chain = w.chain.InsertBefore("plain", roleAdder{broken: &broken})
	w.edit("")
	w.expect(api.PhaseRunning, 0)

	broken = true
	w.plan = w.chain.Plan(w.job, w.runtime)
	w.input.Blocked = explain.Because(explain.ReasonInvalidSpec, "%v", w.plan.Faults.Err())
	w.exit("worker", 0, 0)
	w.exit("worker", 1, 0)
	w.expect(api.PhaseRunning, 0)
	w.expectMessage("failed on this job")

	broken, w.input.Blocked = false, explain.Why{}
	w.edit("")
	w.exit("eval", 0, 0)
	w.expect(api.PhaseSucceeded, 0)
}

func TestPluginsOutcomeIsMadeValid(t *testing.T) {
	for _, test := range []struct{ given, want api.Outcome }{
		{api.Outcome{Phase: api.PhaseSucceeded, Reason: "early_stop:v2"}, api.Outcome{Phase: api.PhaseSucceeded, Reason: "early_stop:v2"}},
		{api.Outcome{Phase: api.PhaseFailed, Reason: "loss diverged!"}, api.Outcome{Phase: api.PhaseFailed, Reason: "LossDiverged"}},
		{api.Outcome{Phase: api.PhaseTimeout, Reason: "3 strikes, 2 outs"}, api.Outcome{Phase: api.PhaseTimeout, Reason: "Strikes2Outs"}},
		{api.Outcome{Phase: api.PhaseRunning, Reason: "損失"}, api.Outcome{Phase: api.PhaseFailed, Reason: "EndedByPlugin"}},
		{api.Outcome{Reason: strings.Repeat("Long", 1000), Message: strings.Repeat("é", 1e5)}, api.Outcome{Phase: api.PhaseFailed, Reason: strings.Repeat("Long", 32)}},
	} {
		w := running(t, torch, "")
		w.add(custom{outcome: &test.given})
		w.expect(test.want.Phase, 0)
		if errs := metav1validation.ValidateConditions(w.status().Conditions, nil); len(errs) > 0 || w.status().Reason != test.want.Reason {
			w.fatalf("got the reason %q, want %q; the conditions' errors are %v", w.status().Reason, test.want.Reason, errs)
		}
	}
}

func TestJobGoesOnWithoutABrokenPlugin(t *testing.T) {
	for want, plugin := range map[string]custom{
		"plugin custom: panic: bug":                {panics: true},
		`plugin custom: "Hardware" is not a cause`: {classification: lifecycle.Classification{Cause: "Hardware", Fatal: true}},
	} {
		w := running(t, torch, "")
		w.add(plugin)
		w.terminate(w.pod("worker", 1), 1, "Error", "loss is NaN")
		w.watchPods()
		if err := w.decide().PluginError; fmt.Sprint(err) != want {
			w.fatalf("got the error %v, want %s", err, want)
		}
		w.expect(api.PhaseRunning, 1)
		w.expectBlame(api.CauseProcess)
	}
}

func TestWithoutTheRestartPluginTrainyardRestartsNothing(t *testing.T) {
	for want, fail := range map[api.Phase]func(*world){
		api.PhaseFailed:    func(w *world) { w.exit("worker", 1, 1) },
		api.PhasePreempted: func(w *world) { w.deleteJobSet() },
	} {
		w := newWorld(t, torch, "")
		w.chain = w.chain.Without("restart")
		w.edit("")
		w.expect(api.PhaseRunning, 0)
		if limit := w.jobs[0].Spec.BackoffLimit; limit != nil {
			w.fatalf("the Job's backoffLimit was set to %d", *limit)
		}
		fail(w)
		w.expect(want, 0)
	}
}

func TestWithoutTheEDLPluginNoJobIsResized(t *testing.T) {
	elastic := strings.Replace(torch, "{mlPolicy:", "{runPolicy: {elastic: {policy: Manual, maxNodes: 5}}, mlPolicy:", 1)
	w := newWorld(t, elastic, "trainer: {numNodes: 2}")
	w.chain = w.chain.Without("edl")
	w.edit("")
	w.expectSize(2, "")
	w.scale(4)
	w.expectSize(2, "")
}
