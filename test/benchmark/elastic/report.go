//go:build benchmark

package main

import (
	"fmt"
	"slices"
	"time"

	"github.com/trainyard-dev/trainyard/test/benchmark"
)

func (r *result) title() string {
	if r.elastic {
		return r.name + ", elastic"
	}
	return r.name + ", fixed"
}

func (s *span) seconds() float64 { return s.to.Sub(s.from).Seconds() }

func (r *result) length() time.Duration { return r.samples[len(r.samples)-1].at }

func (r *result) sum(of func(*training) float64) (sum float64) {
	for _, t := range r.trainings {
		sum += of(t)
	}
	return sum
}

func (r *result) meanWait() float64 {
	return r.sum(func(t *training) float64 { return t.waited.seconds() }) / float64(r.jobs)
}

// below counts the pods of the service and of so many jobs.
func (s sample) below(jobs int) int {
	pods := s.service
	for _, count := range s.jobs[:jobs] {
		pods += count
	}
	return pods
}

// utilisation is the share of the cluster's CPU that running pods request, in per cent of the whole run.
func (r *result) utilisation() float64 {
	var used float64
	for i, s := range r.samples[1:] {
		used += float64(s.below(r.jobs)) * (s.at - r.samples[i].at).Seconds()
	}
	return 100 * used / r.length().Seconds() / float64(nodes*nodeCPUs)
}

// printTable takes each experiment's fixed run, and then its elastic one.
func printTable(results []*result) {
	fmt.Println("| experiment | measure | fixed | elastic | change |\n|---|---|--:|--:|--:|")
	for pair := range slices.Chunk(results, 2) {
		row := func(measure, format string, of func(*result) float64) {
			fixed, elastic, change := of(pair[0]), of(pair[1]), ""
			if fixed >= 1 {
				change = fmt.Sprintf("%+.1f%%", 100*(elastic/fixed-1))
			}
			fmt.Printf("| %s | %s | "+format+" | "+format+" | %s |\n", pair[0].name, measure, fixed, elastic, change)
		}
		row("waiting time, mean", "%.1f s", (*result).meanWait)
		row("utilisation", "%.1f%%", (*result).utilisation)
		if pair[0].work > 0 {
			row("completion time, mean", "%.1f s", func(r *result) float64 {
				return r.sum(func(t *training) float64 { return t.finished.Sub(t.waited.from).Seconds() }) / float64(r.jobs)
			})
			row("time until all are complete", "%.1f s", func(r *result) float64 { return r.length().Seconds() })
		} else {
			row("training done", "%.0f pod-s", func(r *result) float64 { return r.sum(func(t *training) float64 { return t.done.Seconds() }) })
			row("wait of the service's pods, median", "%.1f s", func(r *result) float64 { return benchmark.Median(r.serviceWaits()) })
			row("wait of the service's pods, longest", "%.1f s", func(r *result) float64 { return slices.Max(r.serviceWaits()) })
		}
		row("resizes", "%.0f", func(r *result) float64 { return r.sum(func(t *training) float64 { return float64(t.resizes) }) })
	}
}

func (r *result) serviceWaits() (waits []float64) {
	for _, waited := range r.servicePods {
		waits = append(waits, waited.seconds())
	}
	return waits
}
