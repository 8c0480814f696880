package controller

import (
	"context"
	"errors"

	"k8s.io/apimachinery/pkg/types"

	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
	"github.com/trainyard-dev/trainyard/pkg/lifecycle"
)

// cleanUp sees a deleted job out.
func (r *reconciler) cleanUp(ctx context.Context, p *pass) error {
	r.memos.forget(p.key)
	r.planner.Untrack(p.key)
	return r.sweep(ctx, p, "")
}

// sweep finishes what the garbage collector can't. It frees stranded pods. For every job of this name but the
// current one, it removes their pods from lost nodes, and frees their quota once their pods are gone.
func (r *reconciler) sweep(ctx context.Context, p *pass, current types.UID) error {
	own, leftovers := r.pods.list(p.key, current)
	r.pods.forgetGone(p.key, leftovers)
	down, err := r.downNodes(ctx, leftovers)
	if err != nil {
		return err
	}
	errs := []error{r.freeStrandedPods(ctx, p, own), r.freeStrandedPods(ctx, p, leftovers)}
	for _, pod := range leftovers {
		node, isDown := down[pod.Node]
		// A pod that nobody is deleting was orphaned on purpose.
		if !isDown || !pod.Deleting || pod.Gone || !r.options.Nodes.ForceDelete {
			continue
		}
		lost, wait := node.Lost(pod, r.options.Nodes.Grace, p.input.Now)
		p.recheck(wait)
		if lost {
			errs = append(errs, r.deletePod(ctx, p, pod, true))
		}
	}

	workloads, err := r.workloads(ctx, p.key)
	// Each Workload wakes its job when it is first listed.
	if errors.Is(err, errNoWorkloadsYet) || countLive(leftovers) > 0 {
		return errors.Join(errs...)
	}
	errs = append(errs, err)
	for _, workload := range workloads {
		if owner := types.UID(workload.Labels[api.JobUIDLabel]); owner != current {
			errs = append(errs, r.freeOrphan(ctx, p, owner, workload))
		}
	}
	return errors.Join(errs...)
}

func countLive(pods []*lifecycle.Pod) (count int) {
	for _, pod := range pods {
		if pod.MayRun {
			count++
		}
	}
	return count
}
