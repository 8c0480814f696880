//go:build benchmark

package main

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/trainyard-dev/trainyard/test/benchmark"
)

// row is one line of the table. figure picks its cell from a subject's recoveries.
type row struct {
	title  string
	figure func([]recovery) recovery
}

var killRows = []row{
	{"first", func(all []recovery) recovery { return all[0] }},
	{"last", func(all []recovery) recovery { return all[len(all)-1] }},
	{"median", median},
}

var powerRows = []row{
	{"from the cut", func(all []recovery) recovery { return all[0] }},
	{"from NotReady", func(all []recovery) recovery {
		if all[0].instead != "" {
			return recovery{instead: "–"}
		}
		return recovery{took: all[0].took - all[0].noticed}
	}},
}

// median has no figure for a job that didn't come through every fault.
func median(all []recovery) recovery {
	if all[len(all)-1].instead != "" {
		return recovery{instead: fmt.Sprintf("lost at kill %d", len(all))}
	}
	var times []time.Duration
	for _, r := range all {
		times = append(times, r.took)
	}
	return recovery{took: benchmark.Median(times)}
}

// table is printed as Markdown.
type table struct {
	subjects []subject
	// compares is whether the first subject is Trainyard and the last the tuned peer.
	compares bool
	lines    [][]string
}

func newTable(subjects []subject) *table {
	return &table{subjects: subjects, compares: !subjects[0].isPeer() && subjects[len(subjects)-1].runtime == tunedRuntime}
}

func (t *table) add(s scenario, results [][]recovery) {
	title := s.title
	if faults := len(slices.MaxFunc(results, func(a, b []recovery) int { return len(a) - len(b) })); faults > 1 {
		title += fmt.Sprintf(" (%d times)", faults)
	}
	for _, r := range s.rows {
		cells := []string{title + ": " + r.title}
		for _, recoveries := range results {
			cells = append(cells, r.figure(recoveries).String())
		}
		if t.compares {
			ours, tuned, ratio := r.figure(results[0]), r.figure(results[len(results)-1]), "–"
			if ours.instead == "" && tuned.instead == "" {
				ratio = fmt.Sprintf("%.2f", ours.took.Seconds()/tuned.took.Seconds())
			}
			cells = append(cells, ratio)
		}
		t.lines = append(t.lines, cells)
	}
}

func (t *table) print() {
	if len(t.lines) == 0 {
		return
	}
	head := []string{"Seconds until the next step"}
	for _, s := range t.subjects {
		head = append(head, s.title)
	}
	if t.compares {
		head = append(head, "Trainyard ÷ tuned")
	}
	lines := append([][]string{head, slices.Repeat([]string{"---"}, len(head))}, t.lines...)
	for column := range head {
		width := 0
		for _, cells := range lines {
			width = max(width, len(cells[column]))
		}
		for _, cells := range lines {
			cells[column] = fmt.Sprintf("%-*s", width, cells[column])
		}
	}
	fmt.Printf("\nTwo-node PyTorch on CPUs. The peer is %s. Trainyard has its defaults, but a restart limit of 100.\n\n", benchmark.Peer)
	for _, cells := range lines {
		fmt.Println("|", strings.Join(cells, " | "), "|")
	}
}
