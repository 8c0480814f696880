//go:build benchmark

package main

import (
	"io"
	"net/http"
	"regexp"
	"strconv"
	"time"

	"github.com/prometheus/procfs"
	"k8s.io/client-go/rest"

	"github.com/trainyard-dev/trainyard/test/benchmark"
)

// meter measures from when it was started.
type meter struct {
	*bench
	began          time.Time
	cpu, serverCPU float64
	writes, reads  int
}

func (b *bench) startMeter() meter {
	return meter{b, time.Now(), b.cpuSeconds(b.subject.process), b.cpuSeconds("apiserver", "etcd"), len(b.writes()), b.reads}
}

// read counts the wall time up to end, and the rest up to now.
func (m meter) read(end time.Time, jobs int) []figure {
	return []figure{
		{"wall, s", end.Sub(m.began).Seconds()},
		{"CPU a job, ms", 1000 * (m.cpuSeconds(m.subject.process) - m.cpu) / float64(jobs)},
		{"API server's and etcd's CPU a job, ms", 1000 * (m.cpuSeconds("apiserver", "etcd") - m.serverCPU) / float64(jobs)},
		{"peak memory, MiB", m.peakMemory()},
		{"writes a job, events included", float64(len(m.bench.writes())-m.writes) / float64(jobs)},
		{"reads a job", float64(m.bench.reads-m.reads) / float64(jobs)},
	}
}

func (b *bench) process(name string) procfs.Proc {
	pid, err := b.PID(name)
	b.must(err)
	process, err := procfs.NewProc(pid)
	b.must(err)
	return process
}

func (b *bench) cpuSeconds(processes ...string) (total float64) {
	for _, name := range processes {
		stat, err := b.process(name).Stat()
		b.must(err)
		total += stat.CPUTime()
	}
	return total
}

// peakMemory is the largest resident set that the controller has had, in MiB.
func (b *bench) peakMemory() float64 {
	status, err := b.process(b.subject.process).NewStatus()
	b.must(err)
	return float64(status.VmHWM) / (1 << 20)
}

// writes returns all of the controller's requests so far that could have changed something, and counts the reads among the rest.
func (b *bench) writes() []benchmark.Request {
	requests, err := b.audit.Next()
	b.must(err)
	for _, request := range requests {
		if request.IsWrite() {
			b.written = append(b.written, request)
		} else if request.Verb != "watch" {
			b.reads++
		}
	}
	return b.written
}

func (b *bench) statusWrites() (times []time.Time) {
	for _, w := range b.writes() {
		if w.ObjectRef.Resource == "trainjobs" && w.ObjectRef.Subresource == "status" && w.ResponseStatus.Code == http.StatusOK {
			times = append(times, w.Received)
		}
	}
	return times
}

// awaitQuiet waits until the controller has written nothing for a while, and returns when it last did.
func (b *bench) awaitQuiet() time.Time {
	const quiet = 4 * time.Second
	for {
		before := len(b.writes())
		b.pause(quiet)
		if writes := b.writes(); len(writes) == before {
			return writes[len(writes)-1].Answered
		}
	}
}

// serveMetrics restarts the controller so that reconciles can be called.
func (b *bench) serveMetrics() {
	port, err := b.Port(b.ctx, "metrics")
	b.must(err)
	b.metricsAddress = "127.0.0.1:" + port
	b.must(b.subject.restart(b))
}

type reconcileTotals struct{ seconds, count float64 }

// reconciles reads the controller's own account of its work on jobs.
func (b *bench) reconciles() reconcileTotals {
	// The metrics are served with a certificate that the controller has just made up.
	config := &rest.Config{BearerToken: b.Config.BearerToken, TLSClientConfig: rest.TLSClientConfig{Insecure: true}}
	scraper, err := rest.HTTPClientFor(config)
	b.must(err)
	response, err := scraper.Get("https://" + b.metricsAddress + "/metrics")
	b.must(err)
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	b.must(err)
	read := func(suffix string) float64 {
		line := regexp.MustCompile(`controller_runtime_reconcile_time_seconds_` + suffix + `\{controller="trainjob"\} (\S+)|$`).FindSubmatch(text)
		value, err := strconv.ParseFloat(string(line[1]), 64)
		b.must(err)
		return value
	}
	return reconcileTotals{read("sum"), read("count")}
}
