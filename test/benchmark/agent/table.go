//go:build benchmark

package main

import (
	"fmt"
	"os"
	"text/tabwriter"
)

// row is one figure. Its target is empty if it has none.
type row struct {
	name, value, target string
	met                 bool
}

func figure(name string, value float64, unit string) row {
	return row{name: name, value: fmt.Sprintf("%.2f%s", value, unit)}
}

func under(name string, value, limit float64, unit string) row {
	return row{name, figure(name, value, unit).value, fmt.Sprintf("under %g%s", limit, unit), value < limit}
}

func atMost(name string, value, limit float64, unit string) row {
	return row{name, figure(name, value, unit).value, fmt.Sprintf("at most %g%s", limit, unit), value <= limit}
}

func none(name string, count int) row { return row{name, fmt.Sprint(count), "none", count == 0} }

type table struct{ *tabwriter.Writer }

func newTable() table { return table{tabwriter.NewWriter(os.Stdout, 0, 0, 3, ' ', 0)} }

func (t table) add(title string, rows []row) {
	fmt.Fprintf(t, "\n%s\t\ttarget\n", title)
	for _, r := range rows {
		switch {
		case r.met:
			r.target += ": met"
		case r.target != "":
			r.target += ": MISSED"
		}
		fmt.Fprintf(t, "  %s\t%s\t%s\n", r.name, r.value, r.target)
	}
}
