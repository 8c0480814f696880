//go:build benchmark

// Command recovery measures how long a job takes from a fault to its next training step: under Trainyard, under Kubeflow Trainer,
// and under an earlier release. It needs the machine to itself, and root for all but its scenario of simulated pods.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"slices"
	"strings"
	"time"

	"github.com/samber/lo"

	"github.com/trainyard-dev/trainyard/test/benchmark"
)

var (
	scenarioNames = flag.String("scenarios", "kill,delete,power,large", "the faults to run")
	subjectNames  = flag.String("subjects", "trainyard,standby,tuned,release,new-pods", "whom to run them on; add shipped for the peer as it is shipped")
	kills         = flag.Int("kills", 10, "workers to kill for each subject, in the scenario kill")
	deletions     = flag.Int("deletions", 10, "pods to delete for each subject, in the scenario delete")
	warmDNS       = flag.Bool("warm-dns", false, "have DNS cache both pods' addresses afresh just before each deletion, which is the worst case; otherwise the cache has what is left from the last start")
	cuts          = flag.Int("cuts", 3, "power cuts for each subject, in the scenario power")
	crashes       = flag.Int("crashes", 3, "crashes for each subject, in the scenario large")
	largePods     = flag.Int("pods", 1000, "pods of a job in the scenario large")
	patience      = flag.Duration("patience", 120*time.Second, "how long to wait for a step after a kill or a deletion")
	longPatience  = flag.Duration("long-patience", 400*time.Second, "how long to wait after a power cut, or a crash of the large job")
	tracing       = flag.Bool("trace", false, "print every change of a real pod and every line of its log, with the time")
)

// scenario is one kind of fault, which each of its subjects gets that many times.
type scenario struct {
	name, title string
	subjects    []*subject
	faults      *int
	run         func(ctx context.Context, subjects []*subject, faults int) (results, error)
	targets     []target
}

var scenarios = []scenario{
	{
		name: "kill", title: "Worker killed", subjects: []*subject{trainyard, standby, tuned, shipped}, faults: kills, run: killWorkers,
		targets: []target{{ours: trainyard, theirs: tuned, atMost: 0.7}, {ours: standby, theirs: tuned, atMost: 0.15}},
	},
	{
		name: "delete", title: "Pod deleted, DNS caches for 30 s", subjects: []*subject{trainyard, tuned, shipped}, faults: deletions, run: deletePods,
		targets: []target{{ours: trainyard, theirs: tuned, atMost: 0.4, also: keepsOtherPod}},
	},
	{
		name: "power", title: "Node loses power", subjects: []*subject{trainyard, release, shipped}, faults: cuts, run: cutPower,
		targets: []target{{ours: trainyard, theirs: release, atMost: 0.5, also: beatsNotReady}},
	},
	{
		name: "large", title: "A crash among simulated pods", subjects: []*subject{trainyard, newPods}, faults: crashes, run: crashLargeJobs,
		targets: []target{{ours: trainyard, theirs: newPods, atMost: 1.0 / 20, also: writesAtMost(10)}},
	},
}

func main() { benchmark.Main(run) }

func run(ctx context.Context) error {
	chosenScenarios, badScenario := choose("-scenarios", *scenarioNames, scenarios, func(s scenario) string { return s.name })
	chosenSubjects, badSubject := choose("-subjects", *subjectNames, subjects, func(s *subject) string { return s.name })
	if err := errors.Join(badScenario, badSubject); err != nil {
		return err
	}
	if min(*kills, *deletions, *cuts, *crashes) < 1 || *largePods < 2 {
		return errors.New("-kills, -deletions, -cuts and -crashes must be at least 1, and -pods at least 2")
	}
	// A scenario that fails costs neither the others nor what it had measured.
	var report report
	var errs []error
	for _, s := range chosenScenarios {
		s.subjects = lo.Filter(s.subjects, func(s *subject, _ int) bool { return slices.Contains(chosenSubjects, s) })
		if len(s.subjects) == 0 || ctx.Err() != nil {
			continue
		}
		log.Printf("%s: starting", s.title)
		began := time.Now()
		measured, err := s.run(ctx, s.subjects, *s.faults)
		if err != nil {
			errs = append(errs, fmt.Errorf("%s: %w", s.title, err))
		}
		log.Printf("%s: took %v", s.title, time.Since(began).Round(time.Second))
		report.add(s, measured)
	}
	report.print()
	return errors.Join(errs...)
}

// choose returns the items that a flag's comma-separated list names.
func choose[T any](flagName, list string, items []T, nameOf func(T) string) ([]T, error) {
	known, names := lo.Map(items, func(item T, _ int) string { return nameOf(item) }), strings.Split(list, ",")
	if unknown := lo.Without(names, known...); len(unknown) > 0 {
		return nil, fmt.Errorf("%s: %q is none of %s", flagName, unknown[0], strings.Join(known, ", "))
	}
	return lo.Filter(items, func(item T, _ int) bool { return slices.Contains(names, nameOf(item)) }), nil
}
