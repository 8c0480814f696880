//go:build benchmark

package main

import (
	"fmt"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/samber/lo"

	"github.com/trainyard-dev/trainyard/test/benchmark"
)

// target bounds the ratio of two subjects' medians. also is a further demand on ours, if there is one.
type target struct {
	ours, theirs *subject
	atMost       float64
	also         func([]recovery) (finding string, met bool)
}

func keepsOtherPod(all []recovery) (string, bool) {
	kept := lo.CountBy(all, func(r recovery) bool { return r.keptOtherPod })
	return fmt.Sprintf("the other pod kept, %d of %d times", kept, len(all)), kept == len(all)
}

func beatsNotReady(all []recovery) (string, bool) {
	sooner := lo.CountBy(all, func(r recovery) bool { return r.beforeNotReady })
	return fmt.Sprintf("before NotReady, %d of %d times", sooner, len(all)), sooner == len(all)
}

func writesAtMost(limit int) func([]recovery) (string, bool) {
	return func(all []recovery) (string, bool) {
		most := lo.Max(lo.Map(all, func(r recovery, _ int) int { return r.writes }))
		return fmt.Sprintf("up to %d API writes, of %d allowed", most, limit), most <= limit
	}
}

// median has no figure for a job that didn't come through every fault.
func median(all []recovery) recovery {
	switch {
	case len(all) == 0:
		return recovery{instead: "not run"}
	case all[len(all)-1].instead != "":
		return recovery{instead: fmt.Sprintf("%s at fault %d", all[len(all)-1], len(all))}
	}
	return recovery{took: benchmark.Median(lo.Map(all, func(r recovery, _ int) time.Duration { return r.took }))}
}

// report holds the rows of two Markdown tables.
type report struct{ samples, verdicts [][]string }

func (r *report) add(s scenario, measured results) {
	for _, subject := range s.subjects {
		if all := measured[subject]; len(all) > 0 {
			each := lo.Map(all, func(r recovery, _ int) string { return r.String() })
			r.samples = append(r.samples, []string{s.title, subject.title, median(all).String(), strings.Join(each, ", ")})
		}
	}
	for _, t := range s.targets {
		if len(measured[t.ours]) == 0 {
			continue
		}
		ours, theirs := median(measured[t.ours]), median(measured[t.theirs])
		ratio, bound, also := "–", fmt.Sprint(t.atMost), ""
		if ours.instead != "" {
			bound = verdict(bound, false)
		} else if theirs.instead == "" {
			value := ours.took.Seconds() / theirs.took.Seconds()
			ratio, bound = fmt.Sprintf("%.3f", value), verdict(bound, value <= t.atMost)
		}
		if t.also != nil {
			also = verdict(t.also(measured[t.ours]))
		}
		r.verdicts = append(r.verdicts, []string{s.title, fmt.Sprint(t.ours.title, ": ", ours), fmt.Sprint(t.theirs.title, ": ", theirs), ratio, bound, also})
	}
}

func verdict(text string, met bool) string { return text + ": " + lo.Ternary(met, "met", "MISSED") }

func (r *report) print() {
	if len(r.samples) == 0 {
		return
	}
	fmt.Printf("\nSeconds from the fault until the next step of two-node PyTorch on CPUs, or until the programs of %d simulated pods have all\n"+
		"started again. The peer is %s. Trainyard has its defaults, but a restart limit of 100.\n", *largePods, benchmark.Peer)
	if *warmDNS {
		fmt.Println("DNS had cached the pods' addresses afresh just before each deletion.")
	}
	printTable([]string{"Fault", "Subject", "Median", "Each, in order"}, r.samples)
	printTable([]string{"Fault", "Median", "Against", "Ratio", "At most", "And"}, r.verdicts)
}

func printTable(head []string, rows [][]string) {
	if len(rows) == 0 {
		return
	}
	lines := append([][]string{head, slices.Repeat([]string{"---"}, len(head))}, rows...)
	for column := range head {
		width := lo.Max(lo.Map(lines, func(cells []string, _ int) int { return utf8.RuneCountInString(cells[column]) }))
		for _, cells := range lines {
			cells[column] = fmt.Sprintf("%-*s", width, cells[column])
		}
	}
	fmt.Println()
	for _, cells := range lines {
		fmt.Println("|", strings.Join(cells, " | "), "|")
	}
}
