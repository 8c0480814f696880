package lifecycle

import (
	"slices"

	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
)

// fault is a failure, with where it was found.
type fault struct {
	api.Failure
	role *role
	// pod is nil if it has vanished.
	pod *Pod
}

// faults returns what is wrong with the attempt's pods, the likeliest first cause first.
func (d *decider) faults() []fault {
	var faults []fault
	for _, r := range d.roles {
		faults = append(faults, d.faultsOf(r)...)
	}
	sortByBlame(faults)
	return faults
}

func (d *decider) faultsOf(r *role) []fault {
	var faults []fault
	var present, usurped Indexes
	expected := r.seen.clone()
	for _, pod := range r.pods {
		index := r.index(pod)
		switch {
		case r.leaving(pod) || r.ended(index) || d.stale(r, pod):
		case pod.State == PodGated:
			// Its predecessor may have come and gone while no controller ran.
			if pod.IsReplacement && !r.replacing.Has(index) && !r.regroups {
				expected.Add(index)
			}
		case r.job != "" && pod.JobUID != "" && pod.JobUID != r.job:
			usurped.Add(index)
		default:
			present.Add(index)
			if failure, failed := d.failureOf(r, pod); failed {
				faults = append(faults, fault{failure, r, pod})
			}
		}
	}
	for index := range expected.all() {
		if (!present.Has(index) || usurped.Has(index)) && !r.ended(index) {
			d.MissesPods = true
			faults = append(faults, fault{role: r, Failure: api.Failure{
				Time: *d.timestamp(), Cause: api.CauseDisruption, Role: r.Name, Index: index, Reason: reasonVanished,
			}})
		}
	}
	return faults
}

// falseSuccesses returns the pods that were told to stop, exited 0, and count as succeeded for their Job. A template's
// own failurePolicy never hears of them, and the JobSet would complete with their work undone.
func (d *decider) falseSuccesses() []fault {
	return slices.DeleteFunc(d.faults(), func(f fault) bool {
		return f.pod == nil || f.pod.State != PodSucceeded || !f.pod.Stop.byKubelet() && !f.role.completedByJob(f.pod)
	})
}

func (r *role) completedByJob(pod *Pod) bool {
	// A JobSet that has completed or failed deletes its other pods, which may exit 0.
	return pod.Stop != nil && pod.Stop.Reason != reasonDeleted && slices.ContainsFunc(r.jobs, func(job *Job) bool {
		return job.UID == pod.JobUID && ParseIndexes(job.Completed).Has(pod.PodIndex)
	})
}
