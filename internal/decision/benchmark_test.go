package decision_test

import (
	"testing"

	"github.com/trainyard-dev/trainyard/internal/decision"
)

// BenchmarkDecide times a decision about a running job of 2,000 pods, which each event of one of its pods costs.
func BenchmarkDecide(b *testing.B) {
	in := running(b, torch, "trainer: {numNodes: 2000}").observe()
	b.ReportAllocs()
	for b.Loop() {
		decision.Decide(in)
	}
}
