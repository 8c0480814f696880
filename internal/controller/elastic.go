package controller

import (
	"context"
	"strings"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/trainyard-dev/trainyard/internal/controller/planner"
	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
	"github.com/trainyard-dev/trainyard/pkg/lifecycle"
)

// size asks the queue, or else the planner, what size an elastic job may have.
func (r *run) size(ctx context.Context) error {
	plan, status, queued := r.Plan, &r.Job.Status, r.standing.State
	elastic := plan.Elastic
	if !elastic.Enabled() || plan.Sized == nil || status.Outcome != nil {
		r.planner.Forget(r.Key)
		return nil
	}
	r.input.ResizesInPlace = plan.Sized.Regroups && r.probeResizing(ctx)
	reach := lifecycle.ReachOf(plan, r.input.ResizesInPlace)
	excluded, expires := lifecycle.ExcludedNodes(plan, status, r.Observed.Pods, r.Now)
	r.requeue(expires)

	if queued != nil {
		queued.MaxNodes = reach.Max
		if elastic.Policy == api.ElasticAuto && reach.Restarts && !plan.Sized.Regroups && len(excluded) > 0 {
			limit := lifecycle.LimitWithout(excluded, plan, status, r.Observed.Pods)
			queued.MaxNodes, queued.WhyMaxNodes = limit.Nodes, limit.Why
		}
		r.input.Grant = queued.Grant()
	}
	active := status.Clock.ActiveSince != nil && status.StartRunningTime != nil && status.Attempt.MayHavePods()
	if queued != nil || elastic.Policy != api.ElasticAuto || reach.Max == 0 || !active || lifecycle.Finishing(plan) || len(plan.Faults) > 0 {
		r.planner.Forget(r.Key)
		return nil
	}
	nodes, why, ok := r.planner.Track(planner.Job{
		Key: r.Key, UID: r.Job.UID, Attempt: status.Attempt.Number, Role: plan.Sized.Name, Pod: &plan.Sized.Pod().Spec,
		Min: reach.Min, Max: reach.Max, Step: elastic.Step, Size: status.DesiredNodes,
		OtherNodes: plan.OtherNodes(), Restarts: reach.Restarts, ExcludedNodes: excluded,
	})
	if ok {
		r.input.Grant = &lifecycle.Grant{Nodes: nodes, Why: why}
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
