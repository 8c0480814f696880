//go:build benchmark

package main

import (
	"context"
	"time"

	"github.com/prometheus/procfs"

	"github.com/trainyard-dev/trainyard/test/benchmark"
)

const mebibyte = 1 << 20

// restTime is how long a process is watched at rest.
func restTime() time.Duration { return max(*rest/time.Duration(flags.Shrink), time.Second) }

// usage is what a process took while it was watched.
type usage struct {
	// resident is its largest resident set in that time, and peak the largest since it started, in MiB.
	resident, peak float64
	// cpu is in percent of a core.
	cpu float64
}

func watch(ctx context.Context, process procfs.Proc, duration time.Duration) (u usage, err error) {
	first, err := process.Stat()
	if err != nil {
		return u, err
	}
	for began := time.Now(); time.Since(began) < duration; {
		if err := benchmark.Pause(ctx, time.Second); err != nil {
			return u, err
		}
		stat, err := process.Stat()
		if err != nil {
			return u, err
		}
		status, err := process.NewStatus()
		if err != nil {
			return u, err
		}
		u.resident, u.peak = max(u.resident, float64(status.VmRSS)/mebibyte), float64(status.VmHWM)/mebibyte
		u.cpu = 100 * (stat.CPUTime() - first.CPUTime()) / time.Since(began).Seconds()
	}
	return u, nil
}
