// Package benchmark holds what the benchmarks share.
package benchmark

import (
	"context"
	"flag"
	"log"
	"os"
	"os/signal"
	"slices"
	"syscall"
	"time"

	"github.com/go-logr/logr"
	controllerlog "sigs.k8s.io/controller-runtime/pkg/log"
)

const (
	// Peer names the release that Cluster.StartPeer starts, which the benchmarks compare Trainyard with.
	Peer = "Kubeflow Trainer v2.4.0"
	// PeerGroup is its API group.
	PeerGroup = "trainer.kubeflow.org"
	// PeerProcess is its controller's name for Cluster.Log and Cluster.Kill.
	PeerProcess = "peer"
)

// Main parses the flags and runs a benchmark, whose context ends at a signal.
func Main(run func(context.Context) error) {
	flag.Parse()
	controllerlog.SetLogger(logr.Discard())
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx)
	stop()
	if err != nil {
		log.Fatal(err)
	}
}

// Pause waits that long, unless the context ends.
func Pause(ctx context.Context, duration time.Duration) error {
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-time.After(duration):
		return nil
	}
}

// Median needs at least one value.
func Median[T float64 | time.Duration](values []T) T {
	sorted := slices.Sorted(slices.Values(values))
	return (sorted[(len(sorted)-1)/2] + sorted[len(sorted)/2]) / 2
}
