//go:build benchmark

package main

import (
	"fmt"
	"math"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	jobset "sigs.k8s.io/jobset/api/jobset/v1alpha2"

	"github.com/trainyard-dev/trainyard/test/cluster"
)

// work is one row of the benchmark. Its function stops the run through bench.must.
type work struct {
	title    string
	subjects []subject
	nodes    int
	run      func(*bench) []figure
}

var (
	both  = []subject{trainyard, peer}
	alone = []subject{trainyard}
)

var works = []work{
	{"1,000 jobs, until every JobSet exists", both, 2, untilJobSets},
	{"500 suspended jobs, until quiet", both, 2, suspended},
	{"300 two-pod jobs, to completion", both, 8, toCompletion},
	{"10,000 waiting jobs", alone, 2, waiting},
	{"one job of 2,000 pods", alone, 20, oneLargeJob},
	{"5,000 unrelated pods and Secrets", alone, 2, unrelated},
	{"60 jobs at rest", alone, 2, atRest},
}

const (
	twoNodes  = "trainer: {numNodes: 2}"
	onHold    = twoNodes + ", suspend: true"
	finishing = twoNodes + `, runtimePatches: [{manager: example.com/benchmark, trainingRuntimeSpec: {template: {spec: {replicatedJobs: [
		{name: node, template: {spec: {template: {metadata: {annotations: {` + cluster.RunFor + `: 1s}}}}}}]}}}}]`
)

var jobSetKind = jobset.GroupVersion.WithKind("JobSet")

// untilJobSets runs without JobSet's controller, which would take most of the machine.
func untilJobSets(b *bench) []figure {
	b.must(b.Kill(b.ctx, "jobset"))
	b.kubectl("delete", "validatingwebhookconfiguration/jobset", "mutatingwebhookconfiguration/jobset")
	count := flags.Scaled(1000)
	done, meter := b.expect(jobSetKind, count, nil), b.startMeter()
	b.submit("job", count, twoNodes)
	end := done()
	b.awaitQuiet()
	return meter.read(end, count)
}

func suspended(b *bench) []figure {
	count, meter := flags.Scaled(500), b.startMeter()
	b.submit("job", count, onHold)
	figures := meter.read(b.awaitQuiet(), count)
	return append(figures, figure{"JobSets", float64(b.count(jobSetKind))})
}

func toCompletion(b *bench) []figure {
	count := flags.Scaled(300)
	done, meter := b.expect(b.jobKind(), count, hasCondition("Complete")), b.startMeter()
	b.submit("job", count, finishing)
	return meter.read(done(), count)
}

func waiting(b *bench) []figure {
	few, many := flags.Scaled(1000), flags.Scaled(10_000)
	began := time.Now()
	b.submit("early", few, onHold)
	first := b.awaitQuiet().Sub(began).Seconds()
	firstMemory := b.peakMemory()

	began = time.Now()
	b.submit("late", many-few, onHold)
	all := first + b.awaitQuiet().Sub(began).Seconds()
	return []figure{
		{"wall, s", all}, {"peak memory, MiB", b.peakMemory()},
		{"wall ÷ that of the first 1,000", all / first}, {"memory ÷ that of the first 1,000", b.peakMemory() / firstMemory},
	}
}

func oneLargeJob(b *bench) []figure {
	pods := flags.Scaled(2000)
	b.serveMetrics()
	phases := b.phases()
	running, began := b.expect(b.jobKind(), 1, hasCondition("Running")), time.Now()
	b.submit("job", 1, fmt.Sprintf("trainer: {numNodes: %d}", pods))
	wall := running().Sub(began)
	b.awaitQuiet()
	starting := b.reconciles()

	// Each status write is one event of the watch, in the same order.
	closest, seen, writes := math.Inf(1), phases(), b.statusWrites()
	for i := 1; i < min(len(seen), len(writes)); i++ {
		if seen[i] == seen[i-1] {
			closest = min(closest, writes[i].Sub(writes[i-1]).Seconds())
		}
	}
	for i := range 50 {
		b.kubectl("annotate", "--overwrite", "trainjob/job-0", fmt.Sprint("example.com/poke=", i))
	}
	all := b.reconciles()
	return []figure{
		{"wall until Running, s", wall.Seconds()},
		{"mean reconcile while its pods start, ms", 1000 * starting.seconds / starting.count},
		{"mean reconcile once it runs, ms", 1000 * (all.seconds - starting.seconds) / (all.count - starting.count)},
		{"status writes", float64(len(writes))},
		{"closest two status writes of one phase, s", closest},
		{"peak memory, MiB", b.peakMemory()},
	}
}

func unrelated(b *bench) []figure {
	runOneJob := func(name string, completed int) float64 {
		b.must(b.subject.restart(b))
		done := b.expect(b.jobKind(), completed, hasCondition("Complete"))
		b.submit(name, 1, finishing)
		done()
		return b.peakMemory()
	}
	empty := runOneJob("before", 1)
	b.inParallel(flags.Scaled(5000), func(i int) error {
		name := metav1.ObjectMeta{Namespace: namespace, Name: fmt.Sprint("unrelated-", i)}
		// With no scheduler to take them they cost the machine nothing more.
		pod := &corev1.Pod{ObjectMeta: name, Spec: corev1.PodSpec{SchedulerName: "none", Containers: []corev1.Container{{Name: "app", Image: "app"}}}}
		if err := b.client.Create(b.ctx, pod); err != nil {
			return err
		}
		return b.client.Create(b.ctx, &corev1.Secret{ObjectMeta: name, Data: map[string][]byte{"data": make([]byte, 4096)}})
	})
	crowded := runOneJob("after", 2)
	return []figure{{"peak memory without them, MiB", empty}, {"peak memory with them, MiB", crowded}, {"ratio", crowded / empty}}
}

func atRest(b *bench) []figure {
	// A controller that starts gives the agents 30 s to connect, and what it does then belongs to the restart.
	const each, observed = 20, 35 * time.Second
	// A running job is at rest only once it has said that its agents are missing.
	running, finished := b.expect(b.jobKind(), each, missesItsAgents), b.expect(b.jobKind(), each, hasCondition("Complete"))
	b.submit("running", each, twoNodes)
	running()
	b.submit("suspended", each, onHold)
	b.submit("finished", each, finishing)
	finished()
	b.awaitQuiet()

	writesDuring := func(action func()) float64 {
		before := len(b.writes())
		action()
		b.pause(observed / time.Duration(flags.Shrink))
		return float64(len(b.writes()) - before)
	}
	return []figure{
		{"writes in 35 s", writesDuring(func() {})},
		{"writes in a restart and the next 35 s", writesDuring(func() { b.must(b.subject.restart(b)) })},
	}
}
