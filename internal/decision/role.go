package decision

import (
	"slices"
	"time"

	"github.com/samber/lo"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/trainyard-dev/trainyard/internal/observed"
	"github.com/trainyard-dev/trainyard/internal/policy"
	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
	"github.com/trainyard-dev/trainyard/pkg/lifecycle"
	"github.com/trainyard-dev/trainyard/pkg/plan"
)

// role is one role's plan, status and pods together.
type role struct {
	*plan.Role
	status *api.RoleStatus
	ledger
	// pods and jobs are the current attempt's.
	pods []*observed.Pod
	jobs []*observed.Job
	// latecomers are the pods that never joined the group that has finished training.
	latecomers sets.Set[types.UID]
	// gated means that its pods wait at Trainyard's scheduling gate, and its Jobs outlive a failed pod.
	gated bool
	// startedElastic means that the attempt's launcher regroups. The plan's Regroups may have been set by a later edit.
	startedElastic bool
	// resizable means that its size can change within the attempt, by such a launcher or by a restart in place.
	resizable bool
	// progress is how far the job has got, or nil.
	progress *api.ProgressMark
}

// ledger is api.Ledger, parsed. The step report writes it back.
type ledger struct {
	seen, succeeded, failed, replacing, joining lifecycle.Indexes
	// restartIndexes is restart.Indexes.
	restart        *api.RestartInPlace
	restartIndexes lifecycle.Indexes
	retired        sets.Set[types.UID]
	jobUID         types.UID
	lastCreated    *metav1.Time
}

// maxRetired leaves room in ledger.retired for a role's Jobs. Further pods wait for a later decision.
const maxRetired = 512

// loadRoles gives each of the plan's roles an entry in the status, and sorts the pods and Jobs into the roles.
func loadRoles(d *draft) {
	status, progress := d.status, progressMark(d.view)
	for _, planned := range d.Plan.Roles {
		if !slices.ContainsFunc(status.Roles, func(s api.RoleStatus) bool { return s.Name == planned.Name }) {
			status.Roles = append(status.Roles, api.RoleStatus{Name: planned.Name})
		}
	}
	// An attempt's ledgers are kept even if its runtime can't be found just now.
	if !status.Attempt.MayHavePods() && d.Blocked.Reason == "" {
		status.Roles = slices.DeleteFunc(status.Roles, func(s api.RoleStatus) bool { return d.Plan.Role(s.Name) == nil })
	}
	for i := range status.Roles {
		stored, planned := &status.Roles[i], d.Plan.Role(status.Roles[i].Name)
		if planned == nil {
			continue
		}
		r := &role{
			Role: planned, status: stored, ledger: parseLedger(stored.Ledger),
			startedElastic: planned.Regroups && status.Attempt.MaxNodes > 0, progress: progress,
		}
		r.loadAttempt(d.view)
		// The spec may have been edited while the webhook was down. The JobSet is what runs.
		if set := d.jobSet(); set != nil && d.attemptIsLive() && !r.resizable {
			stored.Desired = set.Pods[r.Name]
		}
		r.loadPodsAndPruneRetired(d.view)
		d.roles = append(d.roles, r)
	}
}

// loadAttempt sets what follows from how the attempt was built.
func (r *role) loadAttempt(v *view) {
	attempt := v.status.Attempt
	r.gated = v.Plan.GatedIn(plan.Attempt{InPlace: attempt.InPlace}, r.Role)
	r.resizable = r.startedElastic || r.Role == v.Plan.Sized && v.isElastic() && attempt.InPlace && attempt.MaxNodes > 0
}

// loadPodsAndPruneRetired sets the role's pods and Jobs, and drops from ledger.retired those that no longer exist.
func (r *role) loadPodsAndPruneRetired(v *view) {
	r.pods, r.jobs = nil, nil
	existing := sets.New[types.UID]()
	for _, pod := range v.Observed.Pods {
		if pod.Role == r.Name && v.isCurrent(pod) {
			r.pods = append(r.pods, pod)
			if r.isRetired(pod) {
				existing.Insert(pod.UID, pod.JobUID)
			}
		}
	}
	for _, job := range v.Observed.Jobs {
		if job.Role == r.Name && job.Attempt == v.status.Attempt.Number {
			r.jobs = append(r.jobs, job)
			existing.Insert(job.UID)
		}
	}
	r.retired = r.retired.Intersection(existing)
}

func parseLedger(stored api.Ledger) ledger {
	return ledger{
		seen: lifecycle.ParseIndexes(stored.Seen), succeeded: lifecycle.ParseIndexes(stored.Succeeded),
		failed: lifecycle.ParseIndexes(stored.Failed), replacing: lifecycle.ParseIndexes(stored.Replacing),
		retired: sets.New(stored.Retired...), jobUID: stored.Job, lastCreated: stored.LastCreated,
		joining: lifecycle.ParseIndexes(stored.Joining), restart: stored.Restart, restartIndexes: lifecycle.ParseIndexes(lo.FromPtr(stored.Restart).Indexes),
	}
}

func (r *role) storeLedger() {
	r.status.Ledger = api.Ledger{
		Seen: r.seen.String(), Succeeded: r.succeeded.String(), Failed: r.failed.String(), Replacing: r.replacing.String(),
		Job: r.jobUID, LastCreated: r.lastCreated, Suspect: r.status.Ledger.Suspect, Joining: r.joining.String(), Restart: r.restart,
	}
	if r.restart != nil {
		r.restart.Indexes = r.restartIndexes.String()
	}
	if r.retired.Len() > 0 {
		r.status.Ledger.Retired = sets.List(r.retired)
	}
}

// clearLedger keeps only what is retired.
func (r *role) clearLedger() { r.ledger = ledger{retired: r.retired} }

// expectReplacements starts the ledger afresh for a restart of all of the role's pods.
func (r *role) expectReplacements() {
	r.clearLedger()
	r.replacing = r.allIndexes()
}

// setDesired changes the role's size, and forgets the indexes that it no longer has.
func (r *role) setDesired(pods int32) {
	r.status.Desired = pods
	for _, indexes := range []*lifecycle.Indexes{&r.seen, &r.failed, &r.replacing, &r.joining} {
		indexes.Truncate(pods)
	}
}

func (r *role) allIndexes() lifecycle.Indexes { return lifecycle.IndexesBelow(r.status.Desired) }

// index is a pod's place in its role, counted across the role's Jobs.
func (r *role) index(pod *observed.Pod) int32 { return r.firstIndexOf(pod.JobIndex) + pod.PodIndex }

func (r *role) firstIndexOf(jobIndex int32) int32 {
	if jobIndex == 0 {
		// Most roles have one Job, and this runs many times for each pod.
		return 0
	}
	return observed.BoundIndex(int64(jobIndex) * int64(r.status.Desired/r.Job.Replicas))
}

// completedIndexes returns the indexes, counted across the role, that a Job will never run again.
func (r *role) completedIndexes(job *observed.Job) (indexes []int32) {
	for index := range lifecycle.ParseIndexes(job.CompletedIndexes).All() {
		indexes = append(indexes, r.firstIndexOf(job.Index)+index)
	}
	return indexes
}

// hasEnded reports whether the pod of an index has succeeded, or has failed and will not be restarted.
func (r *role) hasEnded(index int32) bool { return r.succeeded.Has(index) || r.failed.Has(index) }

func (r *role) countEnded() int32 { return r.succeeded.Len() + r.failed.Len() }

// awaitsReplacement reports whether a restart has dealt with the pod of an index, and its successor has not been seen.
func (r *role) awaitsReplacement(index int32) bool {
	return r.replacing.Has(index) && !r.seen.Has(index)
}

func (r *role) isRetired(pod *observed.Pod) bool {
	return r.retired.Has(pod.UID) || r.retired.Has(pod.JobUID)
}

// withoutReplaced leaves out the pods whose place another has taken, so that an earlier restart has answered their end.
// A pod whose successor has yet to start stays in, since a peer may still crash for want of it.
func (r *role) withoutReplaced(pods []*observed.Pod) []*observed.Pod {
	// A restart of the role clears the ledger, and then only the pods tell.
	newest := map[int32]time.Time{}
	for _, pod := range r.pods {
		if pod.Node != "" && pod.Created.After(newest[r.index(pod)]) {
			newest[r.index(pod)] = pod.Created
		}
	}
	return lo.Reject(pods, func(pod *observed.Pod, _ int) bool {
		return r.isRetired(pod) && (r.seen.Has(r.index(pod)) || newest[r.index(pod)].After(pod.Created))
	})
}

// isBeingRemoved reports whether Trainyard removes the pod: for a restart, for a shrink, or as a latecomer.
func (r *role) isBeingRemoved(pod *observed.Pod) bool {
	return r.isRetired(pod) || r.index(pod) >= r.status.Desired || r.latecomers.Has(pod.UID)
}

// matters reports whether what becomes of a pod can still change the ledger.
func (r *role) matters(pod *observed.Pod) bool {
	return !r.isBeingRemoved(pod) && !r.hasEnded(r.index(pod))
}

// isOldNews reports whether a deleted pod may be one that a restart has already dealt with. Where every
// restart is a new attempt, the attempt's number rules that out.
func (r *role) isOldNews(pod *observed.Pod) bool {
	return pod.Gone && r.gated && r.awaitsReplacement(r.index(pod))
}

// isFinishing reports whether a role that regroups has finished its training, so that no further pod could join.
func (r *role) isFinishing() bool { return r.startedElastic && r.succeeded.Len() > 0 }

// holdsBackProgram reports whether a pod's program is stopped or waits, for a restart in place.
func (r *role) holdsBackProgram(pod *observed.Pod) bool {
	index := r.index(pod)
	return r.isRestarting(index) || r.joining.Has(index) || pod.AwaitsStart && r.replacing.Has(index)
}

// countPods counts the indexes that have a pod which matches, may run, and has not been told to stop.
func (r *role) countPods(match func(*observed.Pod) bool) int32 {
	var indexes lifecycle.Indexes
	for _, pod := range r.pods {
		if pod.MayRun && pod.Stop == nil && r.matters(pod) && match(pod) {
			indexes.Add(r.index(pod))
		}
	}
	return indexes.Len()
}

func isReady(pod *observed.Pod) bool     { return pod.Ready }
func isScheduled(pod *observed.Pod) bool { return pod.State >= observed.PodStarting }

// countUnfinished counts the pods, from that index up, that were allowed to start and have not ended.
func (r *role) countUnfinished(from int32) (count int32) {
	for index := range r.seen.All() {
		if index >= from && !r.hasEnded(index) {
			count++
		}
	}
	return count
}

// countStartedBy counts the indexes that had started by that time.
func (r *role) countStartedBy(moment time.Time) int32 {
	var started lifecycle.Indexes
	for _, pod := range r.pods {
		if r.matters(pod) && !pod.Started.IsZero() && !pod.Started.After(moment) {
			started.Add(r.index(pod))
		}
	}
	return started.Len() + r.countEnded()
}

func (r *role) forPolicy() policy.Role {
	return policy.Role{Role: r.Role, Budget: r.status.Budget, StartedElastic: r.startedElastic, Progress: r.progress}
}
