// Package stacks compares the stacks of a job's processes. When a job hangs, most ranks wait in the same collective, and
// the one that is somewhere else is what they wait for.
package stacks

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/samber/lo"

	"github.com/trainyard-dev/trainyard/internal/agent/protocol"
	"github.com/trainyard-dev/trainyard/pkg/lifecycle"
)

// Process is the stack of a process, with the name of its pod as messages give it.
type Process struct {
	protocol.Stack
	Pod string
}

// Group is the processes that have the same stack.
type Group struct {
	Frames    string
	Processes []Process
}

var (
	// communicating matches the innermost frame of a process that waits for others.
	communicating = regexp.MustCompile(`(?i)distributed|c10d|nccl|gloo|mpi4py|collective|all_?reduce|barrier|autograd`)
	library       = regexp.MustCompile(`/(site|dist)-packages/|/lib/python3[^/]*/|^<|^` + protocol.Folder + `/|^/etc/trainyard/`)
)

// Groups sorts processes by their stacks. The group that is likeliest to hold the others up comes first.
func Groups(processes []Process) []Group {
	groups := lo.Map(lo.PartitionBy(processes, func(p Process) string { return p.Frames }), func(alike []Process, _ int) Group {
		return Group{alike[0].Frames, alike}
	})
	slices.SortStableFunc(groups, func(a, b Group) int {
		return cmp.Or(cmp.Compare(a.innocence(), b.innocence()), cmp.Compare(len(a.Processes), len(b.Processes)))
	})
	return groups
}

// innocence settles what a count can't, as between two ranks.
func (g Group) innocence() int {
	const frozen, busy, waiting = 0, 1, 2
	switch {
	case g.Frames == "":
		return frozen
	case communicating.MatchString(g.Frames[strings.LastIndex(g.Frames, "\n")+1:]):
		return waiting
	}
	return busy
}

// who names the group's processes, as in "ranks 0,2-7" or "pod worker[1]".
func (g Group) who() string {
	var ranks lifecycle.Indexes
	var pods []string
	for _, p := range g.Processes {
		if p.Rank != nil {
			ranks.Add(*p.Rank)
		} else {
			pods = append(pods, p.Pod)
		}
	}
	var parts []string
	if count := ranks.Len(); count > 0 {
		parts = append(parts, lo.Ternary(count == 1, "rank ", "ranks ")+lo.Ellipsis(ranks.String(), 100))
	}
	if pods = lo.Uniq(pods); len(pods) > 0 {
		parts = append(parts, lo.Ternary(len(pods) == 1, "pod ", "pods ")+lo.Ellipsis(strings.Join(pods, ", "), 100))
	}
	return strings.Join(parts, " and ")
}

// where says where the group is: at the innermost frame of the program's own code.
func (g Group) where() string {
	if g.Frames == "" {
		return "not answering"
	}
	frames := strings.Split(g.Frames, "\n")
	own, _, found := lo.FindLastIndexOf(frames, func(frame string) bool { return !library.MatchString(frame) })
	return "at " + lo.Ternary(found, own, frames[len(frames)-1])
}

// Summary says in one clause who is where. isAll tells that there is no other group.
func (g Group) Summary(isAll bool) string {
	switch {
	case len(g.Processes) == 1:
		return g.who() + " is " + g.where()
	case isAll:
		return "all processes are " + g.where()
	}
	return g.who() + " are " + g.where()
}

// Format prints each group's stack, the innermost frame last, as Python prints a traceback.
func Format(groups []Group) string {
	return strings.Join(lo.Map(groups, func(g Group, _ int) string {
		who := g.who()
		if only := g.Processes[0]; len(g.Processes) == 1 && only.Rank != nil {
			who += " in pod " + only.Pod
		}
		frames := cmp.Or(g.Frames, "(no answer: the process is stopped, or waits in the kernel)")
		return fmt.Sprintf("%s:\n  %s", who, strings.ReplaceAll(frames, "\n", "\n  "))
	}), "\n\n")
}
