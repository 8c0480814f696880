package status

import (
	"testing"
	"time"

	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
)

func TestProgressIsSpacedAndShared(t *testing.T) {
	w := NewWriter(nil)
	start := time.Unix(1000, 0)
	expectDue := func(m *Memory, at, want time.Duration) {
		t.Helper()
		if got := w.scheduleProgress(m, start.Add(at)).Sub(start); got != want {
			t.Errorf("at %v: is due at %v, want %v", at, got, want)
		}
	}
	expectDue(&Memory{lastWrite: start}, 0, minWriteSpacing)
	for range progressBurst {
		expectDue(&Memory{}, 0, gatherDelay)
	}
	late := &Memory{}
	expectDue(late, 0, busyDelay)
	// Further progress doesn't put it off again.
	expectDue(late, busyDelay/2, busyDelay)
	expectDue(&Memory{}, time.Second, time.Second+gatherDelay)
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
		stored := &api.TrainJobStatus{Phase: test.from, Roles: []api.RoleStatus{{Desired: 2}}}
		decided := stored.DeepCopy()
		test.change(decided)
		if got := onlyProgress(stored, decided); got != test.waits {
			t.Errorf("%s: waits is %v", name, got)
		}
	}
}
