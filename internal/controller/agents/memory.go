package agents

import (
	"context"
	"os"
	"runtime/debug"
	"runtime/metrics"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
)

const (
	// bytesPerStream is about what one idle stream holds, in heap and in goroutines' stacks.
	bytesPerStream = 16 << 10
	// minGCPercent bounds the collector's CPU.
	minGCPercent = 15
)

// limitHeadroom keeps the streams from costing their memory twice. Go lets garbage grow to the size of all that is live before it collects,
// and thousands of idle streams are much that is live and makes little garbage. So this sets GOGC to leave the headroom that the
// controller would have without them, unless the operator has set it.
func limitHeadroom(ctx context.Context, streams func() int64) {
	if os.Getenv("GOGC") != "" {
		return
	}
	samples := []metrics.Sample{{Name: "/gc/heap/live:bytes"}, {Name: "/memory/classes/heap/stacks:bytes"}}
	wait.UntilWithContext(ctx, func(context.Context) {
		metrics.Read(samples)
		debug.SetGCPercent(gcPercent(int64(samples[0].Value.Uint64()+samples[1].Value.Uint64()), streams()))
	}, time.Second)
}

func gcPercent(liveBytes, streams int64) int {
	return int(max(100-100*streams*bytesPerStream/max(liveBytes, 1), minGCPercent))
}
