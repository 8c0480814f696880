package queue_test

import (
	"strings"
	"testing"
	"time"

	"github.com/trainyard-dev/trainyard/internal/explain"
	"github.com/trainyard-dev/trainyard/internal/queue"
	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
)

func TestARefusedJobLeavesItsQueueForLongerEachTime(t *testing.T) {
	var penalty queue.RefusalPenalty
	job, start := &api.TrainJob{}, time.Unix(1000, 0)
	job.Status.Attempt.State = api.AttemptLive
	for _, step := range []struct {
		what       string
		at         time.Duration
		generation int64
		want       time.Duration
	}{
		{"the first refusal", 0, 0, 0},
		{"within the first minute", 59 * time.Second, 0, 0},
		{"after a minute", 60 * time.Second, 0, 15 * time.Second},
		{"during the penalty", 70 * time.Second, 0, 5 * time.Second},
		{"refused again", 80 * time.Second, 0, 0},
		{"after another minute", 140 * time.Second, 0, 30 * time.Second},
		{"after an edit", 141 * time.Second, 1, 0},
	} {
		job.Generation = step.generation
		why, got := penalty.Advance(job, false, explain.Why{Reason: explain.ReasonRefused}, start.Add(step.at))
		if got != step.want || (why.Reason != "") != (step.want > 0) {
			t.Errorf("%s: is blocked for %v, want %v", step.what, got, step.want)
		}
		if step.want > 0 && !strings.Contains(why.Message, "once its Workload is gone") {
			t.Errorf("%s: %q doesn't say that the quota may still be held", step.what, why.Message)
		}
	}
}
