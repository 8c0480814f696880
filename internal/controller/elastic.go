package controller

import (
	"context"
	"strings"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/trainyard-dev/trainyard/internal/controller/planner"
	"github.com/trainyard-dev/trainyard/internal/policy"
)

// size takes the EDL plugin's demand for an elastic job to its queue, or else to the planner, and keeps what they grant.
func (r *run) size(ctx context.Context) error {
	p, status, queued := r.Plan, &r.Job.Status, r.standing.State
	if !p.Elastic.Enabled() || p.Sized == nil || status.Outcome != nil {
		r.planner.Untrack(r.Key)
		return nil
	}
	r.input.NoPlanner = !r.cluster.Namespaces.All()
	r.input.JobSetResizes = (p.Sized.Regroups || status.Attempt.MaxNodes > 0) && r.probeResizing(ctx)
	demand := policy.ScalerOf(r.options.Chain).Demand(policy.Sizing{
		Plan: p, Status: status, Pods: r.Observed.Pods, Queued: queued != nil,
		NoPlanner: r.input.NoPlanner, JobSetResizes: r.input.JobSetResizes, Now: r.Now,
	})
	r.requeue(demand.RecheckAfter)
	if queued != nil {
		queued.MaxNodes, queued.WhyMaxNodes = demand.Max, demand.WhyMax
		r.input.Grant = queued.Grant()
	}
	if !demand.ForPlanner {
		r.planner.Untrack(r.Key)
		return nil
	}
	nodes, why, ok := r.planner.Track(planner.Job{
		Key: r.Key, UID: r.Job.UID, Attempt: status.Attempt.Number, Role: p.Sized.Name, Pod: &p.Sized.Pod().Spec,
		Min: demand.Min, Max: demand.Max, Step: p.Elastic.Step, Size: status.DesiredNodes,
		OtherNodes: p.OtherNodes(), Restarts: demand.Restarts, ExcludedNodes: demand.ExcludedNodes,
	})
	if ok {
		r.input.Grant = &policy.Grant{Nodes: nodes, Why: why}
	}
	return nil
}

// resizeProbe is what a dry run last showed of JobSet's feature gate ElasticJobSet. Nothing publishes that gate.
type resizeProbe struct {
	refused bool
	at      time.Time
}

// probeResizing finds out whether JobSet resizes in place. All jobs share the answer for a while.
func (r *run) probeResizing(ctx context.Context) bool {
	const validFor = 15 * time.Second
	set, role := r.Observed.JobSet, r.Plan.Sized.Name
	if r.Now.Sub(r.resizeProbe.Load().at) > validFor && set != nil && !set.Completed && !set.Failed {
		err := r.executor().DryRunResize(ctx, role, set.Pods[role]+1)
		// Any other error says nothing about the gate.
		if err == nil || strings.Contains(err.Error(), "immutable") {
			r.resizeProbe.Store(&resizeProbe{refused: err != nil, at: r.Now})
		} else if client.IgnoreNotFound(err) != nil {
			log.FromContext(ctx).Error(err, "Can't tell whether JobSet resizes in place")
		}
	}
	return !r.resizeProbe.Load().refused
}
