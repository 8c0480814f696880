package autoscaler_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/trainyard-dev/trainyard/internal/autoscaler"
)

// largeWorld has 5,000 nodes in 20 pools, and so many of its 1,000 jobs, which want more than there is.
func largeWorld(jobs int) *world {
	w := newWorld()
	w.maxLoad = 0.97
	for i := range 5000 {
		w.nodes = append(w.nodes, kind{cpus: 64, gpus: 8, pool: fmt.Sprint(i % 20)})
	}
	w.addLargeJobs(jobs)
	return w
}

func (w *world) addLargeJobs(upTo int) {
	for i := len(w.jobs); i < upTo; i++ {
		gpus := pick[int64](w, 1, 1, 2, 4, 8)
		w.addJob(job{
			name: fmt.Sprint("job-", i), kind: kind{cpus: gpus * pick[int64](w, 2, 4, 7), gpus: gpus, pool: fmt.Sprint(i % 20)},
			min: 2, max: 62, step: pick[int32](w, 1, 1, 2, 4),
		})
	}
}

// BenchmarkPlan plans 1,000 jobs on 5,000 nodes. The target is 250 ms.
func BenchmarkPlan(b *testing.B) {
	full := func(jobs int) *world {
		w := largeWorld(jobs)
		w.run(15*time.Second, nil)
		w.now = w.now.Add(time.Hour)
		return w
	}
	for _, test := range []struct {
		name  string
		world func() *world
	}{
		{"all grow from their minimum", func() *world { return largeWorld(1000) }},
		{"the cluster is full", func() *world { return full(1000) }},
		{"2,000 pods need room", func() *world {
			w := full(1000)
			for i := range 2000 {
				w.addPod(fmt.Sprint("web-", i), kind{cpus: 4, gpus: pick[int64](w, 1, 2, 8), pool: fmt.Sprint(i % 20)}, unbound)
			}
			return w
		}},
		{"100 new jobs want their share", func() *world {
			w := full(900)
			w.addLargeJobs(1000)
			w.run(time.Second, nil)
			w.now = w.now.Add(time.Hour)
			return w
		}},
	} {
		b.Run(test.name, func(b *testing.B) {
			w := test.world()
			w.schedule()
			cluster := w.cluster()
			var result autoscaler.Result
			for b.Loop() {
				result = autoscaler.Plan(cluster, w.history, w.now)
			}
			b.ReportMetric(float64(len(result.Resizes)), "resizes")
		})
	}
}
