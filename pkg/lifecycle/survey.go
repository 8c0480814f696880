package lifecycle

import (
	"cmp"
	"slices"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	jobset "sigs.k8s.io/jobset/api/jobset/v1alpha2"

	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
	"github.com/trainyard-dev/trainyard/pkg/plan"
)

// role is one role's plan, status and pods together.
type role struct {
	*plan.Role
	status *api.RoleStatus
	// The ledger in working form. report writes it back.
	seen, succeeded, failed, replacing Indexes
	retired                            sets.Set[types.UID]
	job                                types.UID
	// pods and jobs are the current attempt's.
	pods []*Pod
	jobs []*Job
	// latecomers are the pods that never joined the group that has finished training.
	latecomers sets.Set[types.UID]
	// regroups is false where the plan says so, but the live attempt was launched before it did.
	regroups bool
}

// index is a pod's place in its role, counted across the role's Jobs.
func (r *role) index(pod *Pod) int32 { return r.offset(pod.JobIndex) + pod.PodIndex }

func (r *role) offset(jobIndex int32) int32 {
	return boundIndex(int64(jobIndex) * int64(r.status.Desired/r.Job.Replicas))
}

func (r *role) isRetired(pod *Pod) bool { return r.retired.Has(pod.UID) || r.retired.Has(pod.JobUID) }

// leaving reports whether the pod is being removed: by a restart, by a shrink, or as a latecomer. What becomes of it says nothing.
func (r *role) leaving(pod *Pod) bool {
	return r.isRetired(pod) || r.index(pod) >= r.status.Desired || r.latecomers.Has(pod.UID)
}

func (r *role) ended(index int32) bool { return r.succeeded.Has(index) || r.failed.Has(index) }

// finishing reports whether a role that regroups has finished its training.
func (r *role) finishing() bool { return r.regroups && r.succeeded.Len() > 0 }

func (r *role) clearLedger() {
	r.seen, r.succeeded, r.failed, r.replacing = Indexes{}, Indexes{}, Indexes{}, Indexes{}
	r.job = ""
}

func (d *decider) role(name string) *role {
	if i := slices.IndexFunc(d.roles, func(r *role) bool { return r.Name == name }); i >= 0 {
		return d.roles[i]
	}
	return nil
}

// survey sorts the pods into their roles, and enters what they show in the ledgers.
func (d *decider) survey() {
	d.loadRoles()
	if !d.live() {
		return
	}
	if set := d.jobSet(); set != nil && set.Restarts > d.Status.Attempt.JobSetRestarts {
		d.followJobSetRestart(set)
	}
	if d.Status.Attempt.Policies == nil && d.Blocked.Reason == "" {
		d.recordAttemptPolicies()
		for _, r := range d.roles {
			r.retireDeletedLatecomers()
		}
	}
	for _, r := range d.roles {
		d.record(r)
		d.findLatecomers(r)
		if !r.Training() && r.status.Desired > 0 && r.succeeded.Len() == r.status.Desired {
			d.recordDownload(r)
		}
	}
}

func (d *decider) loadRoles() {
	status := &d.Status
	for _, planned := range d.Plan.Roles {
		if !slices.ContainsFunc(status.Roles, func(s api.RoleStatus) bool { return s.Name == planned.Name }) {
			status.Roles = append(status.Roles, api.RoleStatus{Name: planned.Name})
		}
	}
	// A live attempt's ledgers are kept even if its runtime can't be found just now.
	if !status.Attempt.MayHavePods() && d.Blocked.Reason == "" {
		status.Roles = slices.DeleteFunc(status.Roles, func(s api.RoleStatus) bool { return d.Plan.Role(s.Name) == nil })
	}
	for i := range status.Roles {
		stored := &status.Roles[i]
		planned := d.Plan.Role(stored.Name)
		if planned == nil {
			continue
		}
		r := &role{
			Role: planned, status: stored,
			seen: ParseIndexes(stored.Ledger.Seen), succeeded: ParseIndexes(stored.Ledger.Succeeded),
			failed: ParseIndexes(stored.Ledger.Failed), replacing: ParseIndexes(stored.Ledger.Replacing),
			retired: sets.New(stored.Ledger.Retired...), job: stored.Ledger.Job,
			regroups: planned.Regroups && status.Attempt.MaxNodes > 0,
		}
		// The spec may have been edited past the webhook. The JobSet is what runs.
		if set := d.jobSet(); set != nil && d.live() && !r.regroups {
			stored.Desired = set.Pods[r.Name]
		}
		d.roles = append(d.roles, r)
	}
	d.sortChildren()
}

func (d *decider) sortChildren() {
	attempt := &d.Status.Attempt
	restarts := attempt.JobSetRestarts
	if set := d.jobSet(); set != nil {
		restarts = max(restarts, set.Restarts)
	}
	for _, r := range d.roles {
		r.pods, r.jobs = nil, nil
		present := sets.New[types.UID]()
		for _, pod := range d.Observed.Pods {
			if pod.Role == r.Name && pod.Attempt == attempt.Number && pod.JobSetRestarts == restarts {
				r.pods = append(r.pods, pod)
				if r.isRetired(pod) {
					present.Insert(pod.UID, pod.JobUID)
				}
			}
		}
		for _, job := range d.Observed.Jobs {
			if job.Role == r.Name && job.Attempt == attempt.Number {
				r.jobs = append(r.jobs, job)
				present.Insert(job.UID)
			}
		}
		r.retired = r.retired.Intersection(present)
	}
}

// followJobSetRestart accounts for restarts that JobSet made under the template's own failurePolicy.
func (d *decider) followJobSetRestart(set *JobSet) {
	count := set.Restarts - d.Status.Attempt.JobSetRestarts
	d.Status.Attempt.JobSetRestarts = set.Restarts
	d.Status.Restarts += count
	for _, r := range d.roles {
		r.clearLedger()
		r.replacing = firstIndexes(r.status.Desired)
		r.status.Restarts += count
	}
}

func (d *decider) record(r *role) {
	for _, pod := range r.pods {
		index := r.index(pod)
		if pod.State == PodGated || r.leaving(pod) || r.ended(index) || d.stale(r, pod) {
			continue
		}
		r.seen.Add(index)
		r.job = cmp.Or(r.job, pod.JobUID)
		if pod.State >= PodRunning {
			r.replacing.remove(index)
		}
		if pod.State == PodSucceeded && pod.Stop == nil {
			r.succeeded.Add(index)
		}
	}
	// Such a role may get new Jobs within the attempt.
	if d.Plan.Gated(r.Role) || d.Plan.Ending.TemplateRestarts {
		r.job = ""
	}
	if set := d.jobSet(); set != nil && set.Completed {
		r.recordUnwitnessed()
	}
}

// recordUnwitnessed takes a Job's word for the pods that succeeded and were removed while no controller ran.
// It is for a JobSet that has completed: a single pod of which nothing is known may have been told to stop.
func (r *role) recordUnwitnessed() {
	var present Indexes
	for _, pod := range r.pods {
		present.Add(r.index(pod))
	}
	for _, job := range r.jobs {
		for completed := range ParseIndexes(job.Completed).all() {
			index := r.offset(job.Index) + completed
			// After a shrink, a Job may still list a pod that exited 0 because it was removed.
			known := index < r.status.Desired && (!r.regroups || r.seen.Has(index))
			if known && !present.Has(index) && !r.retired.Has(job.UID) && !r.replacing.Has(index) && !r.ended(index) {
				r.seen.Add(index)
				r.succeeded.Add(index)
			}
		}
	}
}

// stale reports whether the last sight of a pod may be of one that a restart has already dealt with.
// Where every restart is a new attempt, the attempt's number rules that out.
func (d *decider) stale(r *role, pod *Pod) bool {
	return pod.Gone && d.Plan.Gated(r.Role) && r.replacing.Has(r.index(pod)) && !r.seen.Has(r.index(pod))
}

func (d *decider) recordDownload(r *role) {
	digest := d.startedDownload(r)
	if digest == "" || r.status.Succeeded == r.status.Desired {
		return
	}
	finished := &d.Status.FinishedInitializers
	*finished = slices.DeleteFunc(*finished, func(f api.FinishedInitializer) bool { return f.Name == r.Name || d.Plan.Role(f.Name) == nil })
	*finished = append(*finished, api.FinishedInitializer{Name: r.Name, Digest: digest})
}

// awaited returns a role that this one waits for, by dependsOn, before it gets any pods.
func (d *decider) awaited(r *role) (*role, jobset.DependsOnStatus) {
	if len(r.pods) > 0 {
		return nil, ""
	}
	for _, dependency := range r.Job.DependsOn {
		other := d.role(dependency.Name)
		if other == nil {
			continue
		}
		done := other.succeeded.Len()
		if dependency.Status == jobset.DependencyReady {
			done += other.count(func(pod *Pod) bool { return pod.Ready })
		}
		if done < other.status.Desired {
			return other, dependency.Status
		}
	}
	return nil, ""
}

// count counts the live pods that match, of indexes that have not ended.
func (r *role) count(match func(*Pod) bool) int32 {
	var indexes Indexes
	for _, pod := range r.pods {
		if index := r.index(pod); pod.MayRun && pod.Stop == nil && !r.leaving(pod) && !r.ended(index) && match(pod) {
			indexes.Add(index)
		}
	}
	return indexes.Len()
}
