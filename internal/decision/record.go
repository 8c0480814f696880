package decision

import (
	"cmp"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/trainyard-dev/trainyard/internal/observed"
	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
	"github.com/trainyard-dev/trainyard/pkg/lifecycle"
)

// recordPods enters in the live attempt's ledgers which pods exist and which have succeeded, and in the status which
// downloads are done. keepsItsJobs tells whether a role's Jobs last as long as the attempt.
func recordPods(d *draft, keepsItsJobs func(*role) bool) {
	if d.status.Attempt.FinishingSince != nil {
		for _, r := range d.roles {
			r.recordObservedPods(d.view)
		}
	}
	if !d.attemptIsLive() {
		return
	}
	if d.status.Attempt.Policies == nil && d.Blocked.Reason == "" {
		adoptAttemptOfV01(d)
	}
	set := d.jobSet()
	for _, r := range d.roles {
		r.recordLastCreation()
		r.recordObservedPods(d.view)
		if !keepsItsJobs(r) {
			r.jobUID, r.lastCreated = "", nil
		}
		if set != nil && set.Completed {
			r.recordUnobservedSuccesses()
		}
		dropJoiners(d, r)
		retireLatecomers(d, r)
		recordDownload(d, r)
		d.podsAreMissing = d.podsAreMissing || r.missingIndexes().Len() > 0
	}
}

// recordLastCreation takes in the pods whose indexes are about to be marked as seen.
func (r *role) recordLastCreation() {
	isFirstRecord := r.lastCreated == nil
	for _, pod := range r.pods {
		if (isFirstRecord || !r.seen.Has(r.index(pod))) && (r.lastCreated == nil || pod.Created.After(r.lastCreated.Time)) {
			r.lastCreated = new(metav1.NewTime(pod.Created))
		}
	}
}

// recordObservedPods marks the indexes whose pod is past its scheduling gate as seen, and those that exited 0 unasked as succeeded.
func (r *role) recordObservedPods(v *view) {
	for _, pod := range r.pods {
		if pod.State == observed.PodGated || !r.matters(pod) || r.isOldNews(pod) {
			continue
		}
		index := r.index(pod)
		r.seen.Add(index)
		r.jobUID = cmp.Or(r.jobUID, pod.JobUID)
		program := v.programOf(pod)
		isWaiting := pod.State == observed.PodRunning && pod.AwaitsStart && (program == nil || program.Waiting)
		if pod.State >= observed.PodRunning && !isWaiting {
			r.replacing.Remove(index)
		}
		if pod.State == observed.PodSucceeded && pod.Stop == nil {
			r.succeeded.Add(index)
		}
	}
}

// recordUnobservedSuccesses takes from the Jobs' statuses the pods that succeeded and were removed while no controller
// ran. That is safe only once the JobSet has completed: a Job also counts a pod that exited 0 because it was told to stop.
func (r *role) recordUnobservedSuccesses() {
	var present lifecycle.Indexes
	for _, pod := range r.pods {
		present.Add(r.index(pod))
	}
	for _, job := range r.jobs {
		for _, index := range r.completedIndexes(job) {
			// After a shrink, a Job may still list a pod that exited 0 because it was removed.
			belongs := index < r.status.Desired && (!r.resizable || r.seen.Has(index))
			restarted := r.retired.Has(job.UID) || r.replacing.Has(index)
			if belongs && !restarted && !present.Has(index) && !r.hasEnded(index) {
				r.seen.Add(index)
				r.succeeded.Add(index)
			}
		}
	}
}

// recordDownload adds an initializer that has just succeeded to status.finishedInitializers, with the digest of what
// it was started to download.
func recordDownload(d *draft, r *role) {
	justSucceeded := r.succeeded.Len() == r.status.Desired && r.status.Succeeded != r.status.Desired
	if r.Training() || r.status.Desired == 0 || !justSucceeded {
		return
	}
	for _, download := range ptr.Deref(d.status.Attempt.Policies, api.AttemptPolicies{}).Downloads {
		if download.Name == r.Name && download.Digest != "" {
			outdated := func(f api.FinishedInitializer) bool { return f.Name == r.Name || d.Plan.Role(f.Name) == nil }
			d.status.FinishedInitializers = append(slices.DeleteFunc(d.status.FinishedInitializers, outdated), download)
		}
	}
}

// adoptAttemptOfV01 migrates the status of an attempt that release v0.1 started. That release stored no policies, and
// deleted latecomers without taking them out of the ledger.
func adoptAttemptOfV01(d *draft) {
	d.status.Attempt.Policies = attemptPolicies(d.view)
	for _, r := range d.roles {
		if !r.isFinishing() {
			continue
		}
		r.seen = r.succeeded.Clone()
		for _, pod := range r.pods {
			if pod.Deleting && !r.hasEnded(r.index(pod)) {
				r.retired.Insert(pod.UID)
			}
		}
	}
}
