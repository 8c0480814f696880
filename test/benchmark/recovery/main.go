//go:build benchmark

// Command recovery measures how long a two-node PyTorch job takes from a fault to its next training
// step, under Trainyard and under Kubeflow Trainer. It runs real pods, so it needs root, and the machine
// to itself.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"log"
	"os"
	"slices"
	"strings"
	"time"

	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes"

	"github.com/trainyard-dev/trainyard/test/benchmark"
	"github.com/trainyard-dev/trainyard/test/cluster"
)

var (
	scenarioNames = flag.String("scenarios", "kill,dns,power", "the faults to run")
	subjectNames  = flag.String("subjects", "trainyard,shipped,tuned", "whom to run them on; the last two are the peer")
	kills         = flag.Int("kills", 10, "kills in the scenario kill")
	dnsKills      = flag.Int("dns-kills", 3, "kills in the scenario dns")
	killPatience  = flag.Duration("kill-patience", 90*time.Second, "how long to wait for a step after a kill")
	powerPatience = flag.Duration("power-patience", 400*time.Second, "how long to wait for a step after the power cut")
	nodeGrace     = flag.Duration("node-grace", 50*time.Second, "how long a silent node stays Ready")
	tracing       = flag.Bool("trace", false, "print every change of a pod and every line of its log, with the time")
)

// scenario is one kind of fault. run returns the recoveries of each subject.
type scenario struct {
	name, title string
	dnsCache    time.Duration
	run         func(context.Context, *bench) ([][]recovery, error)
	rows        []row
}

var scenarios = []scenario{
	{name: "kill", title: "Worker killed", run: killing(kills), rows: killRows},
	{name: "dns", title: "Worker killed, DNS caches for 30 s", dnsCache: 30 * time.Second, run: killing(dnsKills), rows: killRows},
	{name: "power", title: "Node loses power", run: cutPower, rows: powerRows},
}

// bench is a cluster with the subjects' controllers in it.
type bench struct {
	*cluster.Cluster
	clientset kubernetes.Interface
	dynamic   dynamic.Interface
	subjects  []subject
	trace     io.Writer
}

func main() { benchmark.Main(run) }

func run(ctx context.Context) error {
	chosenScenarios, err := choose("-scenarios", *scenarioNames, scenarios, func(s scenario) string { return s.name })
	if err != nil {
		return err
	}
	chosenSubjects, err := choose("-subjects", *subjectNames, subjects, func(s subject) string { return s.name })
	if err != nil {
		return err
	}
	if min(*kills, *dnsKills) < 1 {
		return errors.New("-kills and -dns-kills must be at least 1")
	}
	// What was measured before an error is printed all the same.
	table := newTable(chosenSubjects)
	defer table.print()
	for _, s := range chosenScenarios {
		log.Printf("%s: starting a cluster", s.title)
		results, err := measure(ctx, s, chosenSubjects)
		if err != nil {
			return fmt.Errorf("%s: %w", s.title, err)
		}
		table.add(s, results)
	}
	return nil
}

// choose returns the items that a flag's comma-separated list names.
func choose[T any](flagName, list string, items []T, nameOf func(T) string) ([]T, error) {
	var known []string
	for _, item := range items {
		known = append(known, nameOf(item))
	}
	names := strings.Split(list, ",")
	for _, name := range names {
		if !slices.Contains(known, name) {
			return nil, fmt.Errorf("%s: %q is none of %s", flagName, name, strings.Join(known, ", "))
		}
	}
	return slices.DeleteFunc(slices.Clone(items), func(item T) bool { return !slices.Contains(names, nameOf(item)) }), nil
}

func measure(ctx context.Context, s scenario, subjects []subject) (_ [][]recovery, err error) {
	c, err := cluster.Start(ctx, cluster.Options{Real: true, Nodes: 3, NodeGrace: *nodeGrace, DNSCache: s.dnsCache, Environments: []string{"torch"}})
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, c.Stop(context.WithoutCancel(ctx))) }()

	b := &bench{Cluster: c, clientset: kubernetes.NewForConfigOrDie(c.Config), dynamic: dynamic.NewForConfigOrDie(c.Config), subjects: subjects, trace: io.Discard}
	if *tracing {
		b.trace = os.Stderr
	}
	if !subjects[0].isPeer() {
		if err := c.Install(ctx); err != nil {
			return nil, err
		}
		if err := c.StartController(ctx); err != nil {
			return nil, err
		}
	}
	if slices.ContainsFunc(subjects, subject.isPeer) {
		if err := c.StartPeer(ctx); err != nil {
			return nil, err
		}
	}
	return s.run(ctx, b)
}

func (b *bench) kubectl(ctx context.Context, input string, args ...string) error {
	cmd := b.Command(ctx, "kubectl", args...)
	cmd.Stdin = strings.NewReader(input)
	_, err := cluster.Output(cmd)
	return err
}
