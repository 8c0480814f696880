//go:build benchmark

// Command scale measures what the controller costs, beside Kubeflow Trainer where that can do the same
// work. Every run has a fresh simulated cluster, and needs the machine to itself.
package main

import (
	"context"
	"fmt"
	"log"
	"os"
	"text/tabwriter"

	"github.com/trainyard-dev/trainyard/test/benchmark"
)

var flags = benchmark.NewFlags()

// figure is one thing that a run measured.
type figure struct {
	name  string
	value float64
}

func main() { benchmark.Main(run) }

func run(ctx context.Context) error {
	if err := flags.Check(); err != nil {
		return err
	}
	fmt.Printf("Medians of %d. Both controllers have their webhooks on, leader election and metrics off, and their released settings otherwise:\n"+
		"Trainyard 16 workers and no client-side rate limit, %s one worker (its log says so, whatever its configuration\n"+
		"asks for), 50 requests a second and bursts of 100.\n", flags.Runs, benchmark.Peer)
	for _, w := range works {
		if !flags.Only.MatchString(w.title) {
			continue
		}
		if flags.NoPeer {
			w.subjects = alone
		}
		results := make([][][]figure, len(w.subjects))
		for range flags.Runs {
			for i, s := range w.subjects {
				figures, err := measure(ctx, w, s)
				if err != nil {
					return fmt.Errorf("%s, %s: %w", w.title, s.name, err)
				}
				log.Printf("%s, %s: %.4v", w.title, s.name, figures)
				results[i] = append(results[i], figures)
			}
		}
		report(w, results)
	}
	return nil
}

// report prints one work's table. results is by subject, run and figure.
func report(w work, results [][][]figure) {
	table := tabwriter.NewWriter(os.Stdout, 0, 0, 3, ' ', 0)
	defer table.Flush()
	fmt.Fprintf(table, "\n%s", w.title)
	for _, s := range w.subjects {
		fmt.Fprintf(table, "\t%s", s.name)
	}
	if len(w.subjects) > 1 {
		fmt.Fprint(table, "\tpeer ÷ Trainyard")
	}
	for row, f := range results[0][0] {
		fmt.Fprintf(table, "\n  %s", f.name)
		var medians []float64
		for _, ofSubject := range results {
			var values []float64
			for _, figures := range ofSubject {
				values = append(values, figures[row].value)
			}
			median := benchmark.Median(values)
			medians = append(medians, median)
			fmt.Fprintf(table, "\t%.2f", median)
		}
		if len(medians) > 1 && medians[0] > 0 {
			fmt.Fprintf(table, "\t%.2f", medians[1]/medians[0])
		}
	}
	fmt.Fprintln(table)
}
