//go:build benchmark

// Command elastic replays the two experiments of PaddlePaddle's EDL on simulated nodes, through the real
// controller and scheduler, with fixed jobs and with Auto ones. docs/elastic.md has the method.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"time"

	"github.com/trainyard-dev/trainyard/test/benchmark"
	"github.com/trainyard-dev/trainyard/test/cluster"
)

// experiment is a workload. Every pod, of a job or of the service, requests one CPU.
type experiment struct {
	name string
	// jobs arrive interval apart. Fixed ones ask for fixedNodes, and elastic ones for minNodes to maxNodes.
	jobs                           int
	interval                       time.Duration
	fixedNodes, minNodes, maxNodes int
	// work is how long one pod would take over a job. With none, jobs last as long as the service.
	work time.Duration
	// service lists the sizes that a Deployment goes through, each for hold.
	service []int32
	hold    time.Duration
}

const (
	nodeCPUs = 4
	// resizePause is the training time that each resize costs.
	resizePause = time.Second
)

// These are EDL's experiments on a smaller cluster, with a tenth of the time between jobs and of the service's pods.
var (
	nodes       = 16
	experiments = []experiment{
		{name: "training only", jobs: 20, interval: time.Second, fixedNodes: 12, minNodes: 2, maxNodes: 12, work: 300 * time.Second},
		// The fixed jobs take what the service's peak leaves.
		{name: "beside a service", jobs: 4, fixedNodes: 6, minNodes: 2, maxNodes: 15, service: []int32{40, 30, 20, 10, 20, 30, 40}, hold: 10 * time.Second},
	}
)

var (
	tiny = flag.Bool("tiny", false, "run a few pods for a few seconds, to check the benchmark itself")
	plot = flag.String("plot", "", "write the sizes over time to this SVG file")
)

func main() { benchmark.Main(run) }

func run(ctx context.Context) (err error) {
	if *tiny {
		nodes, experiments = 2, []experiment{
			{name: "training only", jobs: 3, interval: time.Second, fixedNodes: 4, minNodes: 1, maxNodes: 4, work: 20 * time.Second},
			{name: "beside a service", jobs: 1, fixedNodes: 3, minNodes: 1, maxNodes: 7, service: []int32{2, 5}, hold: 6 * time.Second},
		}
	}
	c, err := cluster.Start(ctx, cluster.Options{Nodes: cluster.NoNodes, ElasticJobSet: true})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, c.Stop(context.Background())) }()
	s, err := newStage(ctx, c)
	if err != nil {
		return err
	}
	var results []*result
	for _, e := range experiments {
		for _, elastic := range []bool{false, true} {
			r := &result{experiment: e, elastic: elastic}
			fmt.Fprintln(os.Stderr, "Running", r.title())
			if err := s.replay(ctx, r); err != nil {
				return fmt.Errorf("%s: %w", r.title(), err)
			}
			results = append(results, r)
		}
	}
	printTable(results)
	if *plot == "" {
		return nil
	}
	return os.WriteFile(*plot, draw(results), 0o644)
}
