//go:build benchmark

package main

import (
	"context"
	"fmt"
	"log"
	"math/rand/v2"
	"time"

	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
	"github.com/trainyard-dev/trainyard/test/benchmark"
)

const (
	firstLine    = "started"
	printOneLine = `print("` + firstLine + `", flush=True)`
)

func firstStart(ctx context.Context, s *stage) ([]row, error) {
	// A start is short and varies much, so it gets more runs.
	runs := 2*flags.Runs - 1
	with, without, err := alternate(runs, func(agent api.AgentPolicy) (float64, error) {
		// The kubelet looks at its containers once a second. Without this, every run would begin at the same point of that.
		if err := benchmark.Pause(ctx, rand.N(time.Second)); err != nil {
			return 0, err
		}
		took, err := timeStart(ctx, s, agent)
		return took.Seconds(), err
	})
	if err != nil {
		return nil, err
	}
	log.Printf("Seconds with the agent: %.2f; without: %.2f", with, without)
	return []row{
		figure(fmt.Sprintf("from creation to the first line, without the agent, median of %d", runs), benchmark.Median(without), " s"),
		figure("with it", benchmark.Median(with), " s"),
		atMost("later by", benchmark.Median(with)-benchmark.Median(without), 1.5, " s"),
	}, nil
}

// timeStart returns the time from a job's creation until the container runtime has its program's first line.
func timeStart(ctx context.Context, s *stage, agent api.AgentPolicy) (took time.Duration, err error) {
	err = s.with(ctx, program{agent: agent, script: printOneLine}, func(r running) error {
		if err := r.log.await(ctx, firstLine); err != nil {
			return err
		}
		return r.log.lines(func(received time.Time, _ []byte) { took = received.Sub(r.created) })
	})
	return took, err
}
