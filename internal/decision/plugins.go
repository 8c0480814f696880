package decision

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/samber/lo"

	"github.com/trainyard-dev/trainyard/internal/agent/protocol"
	"github.com/trainyard-dev/trainyard/internal/cause"
	"github.com/trainyard-dev/trainyard/internal/policy"
	"github.com/trainyard-dev/trainyard/internal/recovery"
	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
	"github.com/trainyard-dev/trainyard/pkg/framework"
	"github.com/trainyard-dev/trainyard/pkg/lifecycle"
	"github.com/trainyard-dev/trainyard/pkg/plan"
)

// plugins puts a decision's questions to the chain. A platform team's plugin may have bugs, so its answers are checked,
// and its panics are recovered from. Either ends up in err, which no step reads.
type plugins struct {
	policy.Restarter
	policy.Scaler
	chain framework.Chain
	plan  *plan.Plan
	err   error
}

func pluginsOf(chain framework.Chain, p *plan.Plan) *plugins {
	return &plugins{Restarter: policy.RestarterOf(chain), Scaler: policy.ScalerOf(chain), chain: chain, plan: p}
}

// terminal returns the verdict of the first Terminator that ends the job.
func (p *plugins) terminal(progress lifecycle.Progress) (soonest lifecycle.Verdict) {
	for _, plugin := range p.chain {
		terminator, capable := plugin.(framework.Terminator)
		if !capable {
			continue
		}
		var verdict lifecycle.Verdict
		p.report(plugin, recovery.Call(func() { verdict = terminator.Terminal(p.plan, progress) }))
		if verdict.Outcome != nil {
			outcome := *verdict.Outcome
			if !outcome.Phase.Final() {
				p.report(plugin, fmt.Errorf("%q is not a final phase", outcome.Phase))
				outcome.Phase = api.PhaseFailed
			}
			outcome.Reason = cmp.Or(validReason(outcome.Reason), "EndedByPlugin")
			verdict.Outcome = &outcome
		}
		if verdict.Ends() {
			return verdict
		}
		soonest.RecheckAfter = lifecycle.Sooner(soonest.RecheckAfter, verdict.RecheckAfter)
	}
	return soonest
}

// failureOf is cause.Of, with the plugins' corrections.
func (p *plugins) failureOf(evidence cause.Evidence) (api.Failure, bool) {
	failure, failed := cause.Of(evidence)
	return p.classify(failure, lo.FromPtr(evidence.Pod.Ending).Failure), failed
}

// classify applies the first answer that a Classifier gives for a process failure. reported is the agent's account of it, or nil.
func (p *plugins) classify(failure api.Failure, reported *protocol.Failure) api.Failure {
	for _, plugin := range p.chain {
		classifier, capable := plugin.(framework.Classifier)
		if !capable || failure.Cause != api.CauseProcess {
			continue
		}
		var answer lifecycle.Classification
		shown := *failure.DeepCopy()
		shown.Message = strings.TrimPrefix(lo.FromPtr(reported).LogEnd+"\n"+shown.Message, "\n")
		p.report(plugin, recovery.Call(func() { answer = classifier.Classify(p.plan, shown) }))
		switch {
		case !slices.Contains([]api.Cause{"", api.CauseProcess, api.CauseNode, api.CauseDisruption}, answer.Cause):
			p.report(plugin, fmt.Errorf("%q is not a cause", answer.Cause))
		case answer != lifecycle.Classification{}:
			failure.Cause, failure.Fatal = cmp.Or(answer.Cause, failure.Cause), answer.Fatal
			if !cause.HasDefiniteReason(failure) {
				failure.Reason = cmp.Or(validReason(answer.Reason), failure.Reason)
			}
			return failure
		}
	}
	return failure
}

func (p *plugins) report(plugin framework.Plugin, err error) {
	// One error is enough for the log, and the same one may come up for every pod.
	if err != nil && p.err == nil {
		p.err = fmt.Errorf("plugin %s: %w", framework.NameOf(plugin), err)
	}
}

var reasonWord = regexp.MustCompile(`[A-Za-z]([A-Za-z0-9_,:]*[A-Za-z0-9_])?|[0-9]+`)

// validReason turns a text such as "loss diverged" into what a condition accepts as its reason: LossDiverged.
func validReason(text string) string {
	words := reasonWord.FindAllString(fmt.Sprintf("%.128s", text), -1)
	if len(words) == 1 && words[0] == text && text[0] > '9' {
		return text
	}
	for i, word := range words {
		words[i] = strings.ToUpper(word[:1]) + word[1:]
	}
	return strings.TrimLeft(strings.Join(words, ""), "0123456789")
}
