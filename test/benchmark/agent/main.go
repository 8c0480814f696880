//go:build benchmark

// Command agent measures what the agent costs: in a real pod, which needs root, and in a controller that serves
// thousands of them. It needs the machine to itself.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"time"

	"github.com/trainyard-dev/trainyard/test/benchmark"
)

var (
	flags      = benchmark.NewFlags()
	agentCount = flag.Int("agents", 5000, "agents that connect to the controller")
	rest       = flag.Duration("rest", 30*time.Second, "how long a process is watched at rest; 2m30s takes in a whole cycle of its garbage collector")
)

// work is one part of the table. It has either a function that needs real pods, or one that doesn't.
// Both return the rows that they have measured before an error.
type work struct {
	title   string
	run     func(context.Context) ([]row, error)
	runReal func(context.Context, *stage) ([]row, error)
}

var works = []work{
	{title: "the agent's release binary", run: binarySizes},
	{title: "an idle agent", runReal: idle},
	{title: "a program that prints", runReal: printing},
	{title: "a job's first start", runReal: firstStart},
	{title: "many connected agents", run: manyAgents},
}

func main() { benchmark.Main(run) }

func run(ctx context.Context) (err error) {
	if err := flags.Check(); err != nil {
		return err
	}
	if *agentCount < 1 {
		return errors.New("-agents must be at least 1")
	}
	table := newTable()
	defer table.Flush()
	// The works on real pods share a cluster.
	var shared *stage
	defer func() { err = errors.Join(err, shared.stop(ctx)) }()
	for _, w := range works {
		if !flags.Only.MatchString(w.title) {
			continue
		}
		if w.runReal != nil && os.Geteuid() != 0 {
			table.add(w.title, []row{{name: "left out, because real pods need root"}})
			continue
		}
		log.Print("Measuring ", w.title)
		var rows []row
		if rows, shared, err = measure(ctx, w, shared); len(rows) > 0 {
			table.add(w.title, rows)
		}
		if err != nil {
			return fmt.Errorf("%s: %w", w.title, err)
		}
	}
	return nil
}

// measure takes the real cluster that runs, if any, and returns the one that runs afterwards.
func measure(ctx context.Context, w work, shared *stage) (rows []row, _ *stage, err error) {
	ctx, cancel := context.WithTimeout(ctx, 15*time.Minute)
	defer cancel()
	if w.runReal == nil {
		if err = shared.stop(ctx); err == nil {
			rows, err = w.run(ctx)
		}
		return rows, nil, err
	}
	if shared == nil {
		if shared, err = startRealStage(ctx); err != nil {
			return nil, nil, err
		}
	}
	rows, err = w.runReal(ctx, shared)
	return rows, shared, err
}
