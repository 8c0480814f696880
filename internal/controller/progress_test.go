package controller

import (
	"testing"
	"time"

	"golang.org/x/time/rate"

	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
)

func TestProgressIsSpacedAndShared(t *testing.T) {
	r := &reconciler{progressBudget: rate.NewLimiter(progressRate, progressBurst)}
	start := time.Unix(1000, 0)
	expectDue := func(m *memo, at, want time.Duration) {
		t.Helper()
		p := &pass{memo: m}
		p.input.Now = start.Add(at)
		if got := r.progressDue(p).Sub(start); got != want {
			t.Errorf("at %v: is due at %v, want %v", at, got, want)
		}
	}
	expectDue(&memo{lastWrite: start}, 0, minWriteSpacing)
	for range progressBurst {
		expectDue(&memo{}, 0, 0)
	}
	late := &memo{}
	expectDue(late, 0, busyDelay)
	// Further progress doesn't put it off again.
	expectDue(late, busyDelay/2, busyDelay)
	expectDue(&memo{}, time.Second, time.Second)
}

func TestOnlyProgressWaits(t *testing.T) {
	for name, test := range map[string]struct {
		from   api.Phase
		change func(*api.TrainJobStatus)
		waits  bool
	}{
		"a count":                    {api.PhasePending, func(s *api.TrainJobStatus) { s.Roles[0].Active++ }, true},
		"being scheduled":            {api.PhasePending, func(s *api.TrainJobStatus) { s.Phase, s.Roles[0].Ledger.Seen = api.PhaseCreating, "0-1" }, true},
		"the first pod":              {api.PhasePending, func(s *api.TrainJobStatus) { s.Roles[0].Ledger = api.Ledger{Seen: "0", Job: "uid"} }, true},
		"starting to run":            {api.PhaseCreating, func(s *api.TrainJobStatus) { s.Phase = api.PhaseRunning }, false},
		"the last pod of a growth":   {api.PhaseScaling, func(s *api.TrainJobStatus) { s.Roles[0].Ledger.Seen = "0-1" }, false},
		"a restart":                  {api.PhasePending, func(s *api.TrainJobStatus) { s.Restarts++ }, false},
		"the start of a new attempt": {api.PhasePending, func(s *api.TrainJobStatus) { s.Attempt.Number++ }, false},
	} {
		p := &pass{stored: api.TrainJobStatus{Phase: test.from, Roles: []api.RoleStatus{{Desired: 2}}}}
		p.decision.Status = *p.stored.DeepCopy()
		test.change(&p.decision.Status)
		if got := p.onlyProgress(); got != test.waits {
			t.Errorf("%s: waits is %v", name, got)
		}
	}
}
