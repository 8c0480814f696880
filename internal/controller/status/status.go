// Package status writes a decision to the job's status, and then records the decision's events.
package status

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"golang.org/x/time/rate"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"

	"github.com/trainyard-dev/trainyard/internal/controller/kube"
	"github.com/trainyard-dev/trainyard/internal/decision"
	"github.com/trainyard-dev/trainyard/internal/explain"
	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
	"github.com/trainyard-dev/trainyard/pkg/lifecycle"
)

// A decision is written at once. A status that only reports progress waits, because a large job would
// make thousands of those, and so would many small ones just when the API server is busy with their pods.
const (
	// minWriteSpacing holds for each job.
	minWriteSpacing = time.Second
	// gatherDelay is for a small job, whose first pod starts or ends a moment before the last makes a decision of that.
	gatherDelay = 250 * time.Millisecond
	// All jobs together get progressRate such writes a second. Past that, one waits for busyDelay, by
	// when a decision has often made it needless.
	progressRate, progressBurst = 2, 20
	busyDelay                   = 10 * time.Second
)

// Writer writes the status of all jobs.
type Writer struct {
	cluster        *kube.Cluster
	progressBudget *rate.Limiter
}

// NewWriter returns a Writer with a full budget for progress.
func NewWriter(c *kube.Cluster) Writer {
	return Writer{c, rate.NewLimiter(progressRate, progressBurst)}
}

// Memory is what the Writer remembers of one job.
type Memory struct {
	// supersededVersion is the job's resourceVersion from before the last write, made at lastWrite.
	supersededVersion string
	lastWrite         time.Time
	// progressDue is set while progress waits to be written.
	progressDue time.Time
}

// Supersedes reports whether this copy of the job is from before the last write.
func (m *Memory) Supersedes(job *api.TrainJob) bool {
	return job.ResourceVersion == m.supersededVersion
}

// Write replaces the stored status with the decided one, under the lock of the job's resourceVersion. If the change is
// only progress and not yet due, it writes nothing and returns how long to wait.
func (w Writer) Write(ctx context.Context, f kube.Findings, stored *api.TrainJobStatus, decided *decision.Result, memory *Memory) (time.Duration, error) {
	if !equality.Semantic.DeepEqual(&decided.Status, stored) {
		if len(decided.Events) == 0 && onlyProgress(stored, &decided.Status) {
			if wait := w.scheduleProgress(memory, f.Now).Sub(f.Now); wait > 0 {
				return wait, nil
			}
		}
		written := *f.Job
		written.Status = decided.Status
		version, err := w.cluster.Writer.UpdateJobStatus(ctx, &written, string(written.Status.Phase)+": "+written.Status.Message)
		if apierrors.IsNotFound(err) {
			return 0, kube.ErrStale
		} else if err != nil {
			return 0, fmt.Errorf("writing status: %w", err)
		}
		if version != f.Job.ResourceVersion {
			memory.supersededVersion, memory.lastWrite = f.Job.ResourceVersion, time.Now()
		}
		written.ResourceVersion = version
		w.recordEvents(&written, stored.RuntimeRevision, decided.Events)
	}
	memory.progressDue = time.Time{}
	return 0, nil
}

func (w Writer) recordEvents(job *api.TrainJob, revisionBefore string, events []explain.Event) {
	if revisionBefore != "" && job.Status.RuntimeRevision != "" && revisionBefore != job.Status.RuntimeRevision {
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
		w.cluster.Recorder.Eventf(job, nil, kind, event.Reason, "Reconcile", "%s", note)
	}
}

// scheduleProgress returns when the job's progress may be written.
func (w Writer) scheduleProgress(memory *Memory, now time.Time) time.Time {
	if earliest := memory.lastWrite.Add(minWriteSpacing); now.Before(earliest) {
		return earliest
	}
	if memory.progressDue.IsZero() {
		memory.progressDue = now.Add(gatherDelay)
		if !w.progressBudget.AllowN(now, 1) {
			memory.progressDue = now.Add(busyDelay)
		}
	}
	return memory.progressDue
}

func onlyProgress(before, after *api.TrainJobStatus) bool {
	return equality.Semantic.DeepEqual(withoutProgress(before), withoutProgress(after))
}

// withoutProgress returns a status less whatever only reports progress. It keeps trainerStatus, whose changes
// package agents has spaced out already.
func withoutProgress(status *api.TrainJobStatus) *api.TrainJobStatus {
	status = status.DeepCopy()
	status.Reason, status.Message, status.Nodes, status.NodesSummary = "", "", 0, ""
	starting := status.Phase == api.PhasePending || status.Phase == api.PhaseCreating
	if starting {
		status.Phase = api.PhasePending
	}
	// Agents connect as their pods start.
	if meta.IsStatusConditionTrue(status.Conditions, api.ConditionAgentsConnected) {
		meta.RemoveStatusCondition(&status.Conditions, api.ConditionAgentsConnected)
	}
	for i := range status.Conditions {
		status.Conditions[i].Reason, status.Conditions[i].Message = "", ""
	}
	for i := range status.Roles {
		role := &status.Roles[i]
		// Once a job that has run has all of its pods, the next that vanishes must be missed at once.
		if starting || lifecycle.ParseIndexes(role.Ledger.Seen).Len() < role.Desired {
			role.Ledger.Seen, role.Ledger.Job, role.Ledger.LastCreated = "", "", nil
		}
		role.Pending, role.Scheduled, role.Active, role.Restarting, role.Succeeded = 0, 0, 0, 0, 0
		role.Ledger.Succeeded = ""
		// A restart sets it together with much else, and each pod that starts shortens it.
		if role.Ledger.Replacing != "" {
			role.Ledger.Replacing = "some"
		}
	}
	return status
}
