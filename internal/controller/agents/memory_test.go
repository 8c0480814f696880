package agents

import "testing"

func TestStreamsEarnNoHeadroomForGarbage(t *testing.T) {
	const rest = 1000 * bytesPerStream
	for streams, want := range map[int64]int{0: 100, 1000: 50, 3000: 25, 100000: minGCPercent} {
		if got := gcPercent(rest+streams*bytesPerStream, streams); got != want {
			t.Errorf("with %d streams, GOGC is %d, want %d", streams, got, want)
		}
	}
}
