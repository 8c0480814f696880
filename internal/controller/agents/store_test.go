package agents

import (
	"strconv"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/trainyard-dev/trainyard/internal/agent/protocol"
)

func TestProgressIsPassedOnLessOftenWhenManyJobsReport(t *testing.T) {
	for jobs, spacing := range map[int]time.Duration{1: 10 * time.Second, 200: 10 * time.Second, 2000: 100 * time.Second} {
		t.Run(strconv.Itoa(jobs), func(t *testing.T) {
			g, start := NewWithT(t), time.Now()
			store := &Store{enqueue: func(client.ObjectKey, time.Duration) {}, jobs: map[client.ObjectKey]*job{}}
			var last *stream
			report := func(percentage int32) {
				store.record(last, &protocol.Report{Progress: &protocol.Progress{Percentage: &percentage}}, start)
			}
			passedOnAfter := func(wait time.Duration) int32 {
				return *store.reports(last.job, last.jobUID, nil, start.Add(wait)).Progress.Percentage
			}
			for i := range jobs {
				last = &stream{identity: identity{job: client.ObjectKey{Name: strconv.Itoa(i)}}}
				store.connect(last)
				report(1)
			}
			g.Expect(passedOnAfter(0)).To(BeEquivalentTo(1))

			report(2)
			g.Expect(passedOnAfter(spacing)).To(BeEquivalentTo(1))
			g.Expect(passedOnAfter(spacing * 5 / 4)).To(BeEquivalentTo(2))
		})
	}
}
