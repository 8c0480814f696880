//go:build benchmark

package main

import (
	"context"
	"fmt"
	"io"
	"os"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/util/wait"

	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
	"github.com/trainyard-dev/trainyard/test/benchmark"
	"github.com/trainyard-dev/trainyard/test/digits"
)

// cleanUpTime is left for what follows a recovery, such as the removal of old pods, before another job is struck.
const cleanUpTime = 2 * time.Second

// job is a subject's TrainJob on two real pods. It trains without end, at ten steps and one checkpoint a second, and mostly sleeps.
type job struct {
	*digits.Training
	*subject
	stage *stage
	// resumed is the time of the first step of its latest start.
	submitted, resumed time.Time
}

// submit creates a subject's job. The caller closes it.
func (st *stage) submit(ctx context.Context, s *subject) (*job, error) {
	trace := io.Discard
	if *tracing {
		trace = os.Stderr
	}
	training, err := digits.Follow(ctx, st.Cluster, s.name, trace)
	if err != nil {
		return nil, err
	}
	submitted := time.Now()
	err = training.SetFlags("--steps=1000000", "--step-seconds=0.1", "--log-every=1", "--checkpoint-every=10", "--output="+digits.Shared)
	if err == nil {
		err = st.create(ctx, s, training.Spec("numNodes: 2"))
	}
	if err != nil {
		training.Close()
		return nil, err
	}
	return &job{Training: training, subject: s, stage: st, submitted: submitted}, nil
}

// awaitStep waits for a step of workers that began after a moment, at most until patience has passed since then.
func (j *job) awaitStep(ctx context.Context, moment time.Time, patience time.Duration) (recovery, error) {
	var result recovery
	err := wait.PollUntilContextCancel(ctx, pollInterval, true, func(ctx context.Context) (bool, error) {
		status, err := j.stage.status(ctx, j.subject)
		switch steps := j.StepsSince(moment); {
		case len(steps) > 0:
			result.took, j.resumed = steps[0].Time.Sub(moment), steps[0].Time
		// Both operators have this condition.
		case meta.IsStatusConditionTrue(status.Conditions, api.ConditionFailed):
			result.instead = "job failed"
		case time.Since(moment) > patience:
			result.instead = fmt.Sprintf("over %.0f", patience.Seconds())
		default:
			return false, err
		}
		return true, nil
	})
	return result, err
}

// awaitFirstStep returns once the job trains, and is at rest.
func (j *job) awaitFirstStep(ctx context.Context) error {
	start, err := j.awaitStep(ctx, j.submitted, startPatience)
	if err != nil {
		return err
	}
	if start.instead != "" {
		return fmt.Errorf("%s never made a step (%s); -trace shows why", j.title, start)
	}
	return j.awaitRest(ctx, j.submitted)
}

// awaitRest waits until both workers have begun since a moment, and the job does nothing but train. A standby's imports
// would otherwise slow the next subject down.
func (j *job) awaitRest(ctx context.Context, moment time.Time) error {
	if err := benchmark.Pause(ctx, time.Until(j.resumed.Add(cleanUpTime))); err != nil {
		return err
	}
	var status api.TrainJobStatus
	err := await(ctx, "both workers, and any standby", func(ctx context.Context) (ready bool, err error) {
		first, _ := j.Worker(0)
		second, _ := j.Worker(1)
		if ready = first.Time.After(moment) && second.Time.After(moment); ready && j.subject == standby {
			status, err = j.stage.status(ctx, j.subject)
			ready = meta.IsStatusConditionTrue(status.Conditions, api.ConditionStandbyReady)
		}
		return ready, err
	})
	if condition := meta.FindStatusCondition(status.Conditions, api.ConditionStandbyReady); err != nil && condition != nil {
		return fmt.Errorf("%w: %s", err, condition.Message)
	}
	return err
}

// awaitLeastRun waits until the job may be struck.
func (j *job) awaitLeastRun(ctx context.Context) error {
	return benchmark.Pause(ctx, time.Until(j.resumed.Add(leastRun)))
}

// remove deletes the job, and returns once its pods are gone.
func (j *job) remove(ctx context.Context) error {
	_, err := j.stage.Kubectl(ctx, "delete", "--namespace", j.name, "trainjobs."+j.group(), digits.Name, "--cascade=foreground", "--timeout=2m")
	return err
}
