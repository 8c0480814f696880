package controller

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/trainyard-dev/trainyard/internal/explain"
	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
)

// writeStatus writes the decision, under the lock of the job's resourceVersion, and then tells of it.
func (r *reconciler) writeStatus(ctx context.Context, p *pass) error {
	decided := &p.decision.Status
	if !equality.Semantic.DeepEqual(decided, &p.stored) {
		if p.onlyProgress() {
			if wait := r.progressDue(p).Sub(p.input.Now); wait > 0 {
				p.recheck(wait)
				return nil
			}
		}
		written := *p.job
		written.Status = *decided
		version, err := r.terse.updateStatus(ctx, &written)
		if apierrors.IsNotFound(err) {
			return errStale
		} else if err != nil {
			return fmt.Errorf("writing status: %w", err)
		}
		if version != p.job.ResourceVersion {
			p.memo.supersededVersion, p.memo.lastWrite = p.job.ResourceVersion, r.clock.Now()
		}
		written.ResourceVersion = version
		r.announce(&written, p)
	}
	p.memo.progressDue = time.Time{}
	r.pods.forgetGone(p.key, p.input.Observed.Pods)
	return nil
}

func (r *reconciler) announce(job *api.TrainJob, p *pass) {
	events := p.decision.Events
	if before := p.stored.RuntimeRevision; before != "" && before != job.Status.RuntimeRevision {
		events = slices.Insert(events, 0, explain.Event{Reason: "Repinned", Message: "The job now uses the runtime as it is in " + job.Status.RuntimeRevision})
	}
	for _, event := range events {
		kind := corev1.EventTypeNormal
		if event.Warning {
			kind = corev1.EventTypeWarning
		}
		// The API server refuses a longer note.
		const maxNote = 1024
		note := strings.ToValidUTF8(event.Message[:min(len(event.Message), maxNote)], "")
		r.recorder.Eventf(job, nil, kind, event.Reason, "Reconcile", "%s", note)
	}
}
