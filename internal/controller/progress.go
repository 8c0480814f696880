package controller

import (
	"time"

	"k8s.io/apimachinery/pkg/api/equality"

	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
	"github.com/trainyard-dev/trainyard/pkg/lifecycle"
)

// A decision is written at once. A status that only reports progress waits, because a large job would
// make thousands of those, and so would many small ones just when the API server is busy with their pods.
const (
	// minWriteSpacing holds for each job.
	minWriteSpacing = time.Second
	// All jobs together get progressRate such writes a second. Past that, one waits for busyDelay, by
	// when a decision has often made it needless.
	progressRate, progressBurst = 2, 20
	busyDelay                   = 10 * time.Second
)

// progressDue returns when the job's progress may be written.
func (r *reconciler) progressDue(p *pass) time.Time {
	memo, now := p.memo, p.input.Now
	if earliest := memo.lastWrite.Add(minWriteSpacing); now.Before(earliest) {
		return earliest
	}
	if memo.progressDue.IsZero() {
		if memo.progressDue = now; !r.progressBudget.AllowN(now, 1) {
			memo.progressDue = now.Add(busyDelay)
		}
	}
	return memo.progressDue
}

func (p *pass) onlyProgress() bool {
	return len(p.decision.Events) == 0 && equality.Semantic.DeepEqual(decisions(&p.decision.Status), decisions(&p.stored))
}

// decisions returns a status less whatever only reports progress.
func decisions(status *api.TrainJobStatus) *api.TrainJobStatus {
	status = status.DeepCopy()
	status.Reason, status.Message, status.Nodes, status.NodesSummary = "", "", 0, ""
	starting := status.Phase == api.PhasePending || status.Phase == api.PhaseCreating
	if starting {
		status.Phase = api.PhasePending
	}
	for i := range status.Conditions {
		status.Conditions[i].Reason, status.Conditions[i].Message = "", ""
	}
	for i := range status.Roles {
		role := &status.Roles[i]
		// Once a job that has run has all of its pods, the next that vanishes must be missed at once.
		if starting || lifecycle.ParseIndexes(role.Ledger.Seen).Len() < role.Desired {
			role.Ledger.Seen, role.Ledger.Job = "", ""
		}
		role.Pending, role.Scheduled, role.Active, role.Restarting, role.Succeeded = 0, 0, 0, 0, 0
		role.Ledger.Succeeded = ""
		// A restart sets it together with much else, and starting pods whittle it down.
		if role.Ledger.Replacing != "" {
			role.Ledger.Replacing = "some"
		}
	}
	return status
}
