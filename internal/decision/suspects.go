package decision

import (
	"slices"

	"github.com/samber/lo"
	"k8s.io/utils/ptr"

	"github.com/trainyard-dev/trainyard/internal/cause"
	"github.com/trainyard-dev/trainyard/internal/observed"
	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
	"github.com/trainyard-dev/trainyard/pkg/lifecycle"
)

// A crash that stops a role or the attempt is only a suspect at first. When a node dies its peers crash at once, and the
// node turns NotReady much later. When a kubelet evicts a pod, it says so only at the end. So the failure is counted
// when the other pods have stopped without showing an earlier cause.

// concludeSuspects revises each suspect. Where its cause is certain, it counts the restart or applies the fail policy.
func concludeSuspects(d *draft) {
	for _, r := range d.roles {
		if r.status.Ledger.Suspect != nil && r.restart != nil {
			concludeSuspectInPlace(d, r)
		}
		if r.status.Ledger.Suspect != nil && r.restart == nil {
			concludeRoleSuspect(d, r)
		}
	}
	if d.status.Attempt.State == api.AttemptStopping && d.status.Attempt.Suspect != nil {
		concludeAttemptSuspect(d)
	}
}

// concludeAttemptSuspect counts a restart of all pods, or ends the job.
func concludeAttemptSuspect(d *draft) {
	suspect := *d.status.Attempt.Suspect
	for _, r := range d.roles {
		suspect = likeliestCause(d.view, suspect, r, r.pods)
	}
	if mayBeRevised(d.view, suspect, d.Observed.Pods) {
		d.status.Attempt.Suspect = &suspect
		return
	}
	d.status.Attempt.Suspect = nil
	if whyNot := d.retry(suspect).WhyNot; whyNot != "" {
		d.role(suspect.Role).failed.Add(suspect.Index)
		d.recordFailure(suspect, api.ActionEndJob)
		d.endJob(cause.Outcome(suspect, whyNot))
		return
	}
	d.countRestart(suspect, api.ActionRestartAll)
	d.stopAttemptToRestart()
}

// concludeRoleSuspect counts a restart of the role, or marks all of its pods as failed, which may end the job.
func concludeRoleSuspect(d *draft, r *role) {
	retired := lo.Filter(r.pods, func(pod *observed.Pod, _ int) bool { return r.isRetired(pod) })
	suspect := likeliestCause(d.view, *r.status.Ledger.Suspect, r, retired)
	if mayBeRevised(d.view, suspect, retired) {
		r.status.Ledger.Suspect = &suspect
		return
	}
	r.status.Ledger.Suspect = nil
	if d.isRetried(suspect) {
		d.countRestart(suspect, api.ActionRestartReplica)
		return
	}
	// The cause turned out to be one that isn't retried, and by now the whole role has been stopped.
	r.failed, r.replacing = r.allIndexes(), lifecycle.Indexes{}
	d.recordFailure(suspect, api.ActionContinue)
	endIfOver(d)
}

// mayBeRevised reports whether one of these pods could still show that a crash was not the first cause.
func mayBeRevised(v *view, suspect api.Failure, pods []*observed.Pod) bool {
	return suspect.Cause == api.CauseProcess &&
		slices.ContainsFunc(pods, func(pod *observed.Pod) bool { return pod.MayRun || v.mayProveEvicted(pod) })
}

// likeliestCause returns the suspect, or a failure that explains it among pods of a role that are being stopped.
func likeliestCause(v *view, suspect api.Failure, r *role, pods []*observed.Pod) api.Failure {
	for _, pod := range r.withoutReplaced(pods) {
		if suspect.Cause != api.CauseProcess {
			break
		}
		failure, failed := v.plugins.failureOf(evidenceOf(v, r, pod).IgnoringDeletion())
		// The job has gone on without such a pod, so its failure must not cost a later crash its restart.
		givenUpEarlier := r.failed.Has(failure.Index) && (failure.Cause == api.CauseDisruption || v.isRetried(suspect))
		if !failed || givenUpEarlier || r.succeeded.Has(failure.Index) {
			continue
		}
		explains := repeats(v, suspect, failure) || cause.Explains(failure, suspect) && !repeats(v, failure, suspect)
		if explains && mayTakeBlame(v, r, failure, suspect) {
			suspect = failure
		}
	}
	return suspect
}

// mayTakeBlame is false for the loss of a pod that the job could do without. That explains no other role's crash.
func mayTakeBlame(v *view, r *role, failure, suspect api.Failure) bool {
	return r.Name == suspect.Role || v.Plan.Decisive(r.Role) || failure.Cause != api.CauseProcess && v.retriesCause(r, failure.Cause)
}

// repeats reports whether a failure is only the account that a launcher in a pod of its own, such as mpirun, gives of a rank's failure.
// Their times can't tell: those are whole seconds, by the clocks of two nodes.
func repeats(v *view, account, original api.Failure) bool {
	launcher, ranks := v.Plan.Trainer, v.Plan.Sized
	return launcher != ranks && account.Role == launcher.Name && original.Role == ranks.Name &&
		account.Rank != nil && ptr.Equal(account.Rank, original.Rank) && account.Error == original.Error
}
