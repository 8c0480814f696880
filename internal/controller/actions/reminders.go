package actions

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/trainyard-dev/trainyard/internal/observed"
	"github.com/trainyard-dev/trainyard/pkg/lifecycle"
)

const (
	// expectationsTimeout is how long Kubernetes' Job controller waits to hear of a pod that it has created. An earlier
	// reminder would change nothing.
	expectationsTimeout = 5 * time.Minute
	// remindedAnnotation means nothing to the Job controller. Any change of a Job makes it look at that Job again.
	remindedAnnotation = "trainyard.dev/reminded"
)

// Reminders holds when the Job controller is to be reminded of each unsettled Job.
type Reminders struct{ due map[types.UID]time.Time }

// Remind wakes the Job controller for each Job that has stayed unsettled until its expectations have expired.
// It returns how soon to call it again.
func (e Executor) Remind(ctx context.Context, unsettled []*observed.Job, reminders *Reminders, now time.Time) (wait time.Duration, err error) {
	earlier := reminders.due
	reminders.due = make(map[types.UID]time.Time, len(unsettled))
	for _, job := range unsettled {
		due, known := earlier[job.UID]
		if !known {
			due = now.Add(expectationsTimeout)
		} else if !now.Before(due) {
			if failed := e.touch(ctx, job, now); failed != nil {
				err = errors.Join(err, fmt.Errorf("reminding the Job controller of Job %s: %w", job.Name, failed))
			} else {
				due = now.Add(expectationsTimeout)
			}
		}
		reminders.due[job.UID], wait = due, lifecycle.Sooner(wait, due.Sub(now))
	}
	return wait, err
}

func (e Executor) touch(ctx context.Context, job *observed.Job, now time.Time) error {
	annotations := map[string]string{remindedAnnotation: now.UTC().Format(time.RFC3339)}
	patch, err := json.Marshal(map[string]any{"metadata": map[string]any{"annotations": annotations}})
	if err != nil {
		return err
	}
	return client.IgnoreNotFound(e.Writer.Patch(ctx, &batchv1.Job{ObjectMeta: e.meta(job.Name, job.UID)},
		client.RawPatch(types.MergePatchType, patch), "the Job controller has long had a pod to create or delete for it"))
}
