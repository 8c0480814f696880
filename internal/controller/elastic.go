package controller

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"
	jobset "sigs.k8s.io/jobset/api/jobset/v1alpha2"

	"github.com/trainyard-dev/trainyard/internal/controller/planner"
	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
	"github.com/trainyard-dev/trainyard/pkg/lifecycle"
)

// size asks the queue, or else the planner, what size an elastic job may have.
func (r *reconciler) size(ctx context.Context, p *pass) error {
	plan, status := p.input.Plan, &p.job.Status
	elastic := plan.Elastic
	if !elastic.Enabled() || plan.Sized == nil || status.Outcome != nil {
		r.planner.Untrack(p.key)
		return nil
	}
	p.input.ResizesInPlace = plan.Sized.Regroups && r.jobSetResizes(ctx, p)
	reach := lifecycle.ReachOf(plan, p.input.ResizesInPlace)
	excluded, expires := lifecycle.ExcludedNodes(plan, status, p.input.Observed.Pods, p.input.Now)
	p.recheck(expires)

	if p.queue != nil {
		p.queue.MaxNodes = reach.Max
		if elastic.Policy == api.ElasticAuto && reach.Restarts && !plan.Sized.Regroups && len(excluded) > 0 {
			limit := lifecycle.LimitWithout(excluded, plan, status, p.input.Observed.Pods)
			p.queue.MaxNodes, p.queue.WhyMaxNodes = limit.Nodes, limit.Why
		}
		p.input.Grant = p.queue.Grant()
	}
	active := status.Clock.ActiveSince != nil && status.StartRunningTime != nil && status.Attempt.MayHavePods()
	if p.queue != nil || elastic.Policy != api.ElasticAuto || reach.Max == 0 || !active || lifecycle.Finishing(plan) || len(plan.Faults) > 0 {
		r.planner.Untrack(p.key)
		return nil
	}
	nodes, why, ok := r.planner.Track(planner.Job{
		Key: p.key, UID: p.job.UID, Attempt: status.Attempt.Number, Role: plan.Sized.Name, Pod: &plan.Sized.Pod().Spec,
		Min: reach.Min, Max: reach.Max, Step: elastic.Step, Size: status.DesiredNodes,
		OtherNodes: plan.OtherNodes(), Restarts: reach.Restarts, ExcludedNodes: excluded,
	})
	if ok {
		p.input.Grant = &lifecycle.Grant{Nodes: nodes, Why: why}
	}
	return nil
}

// gateProbe remembers whether JobSet's ElasticJobSet gate is on. Nothing publishes that; only a trial tells.
type gateProbe struct {
	mutex   sync.Mutex
	off     bool
	checked time.Time
}

func (r *reconciler) jobSetResizes(ctx context.Context, p *pass) bool {
	const validFor = 15 * time.Second
	probe, observed := &r.elasticGate, p.input.Observed.JobSet
	probe.mutex.Lock()
	due := p.input.Now.Sub(probe.checked) > validFor
	probe.mutex.Unlock()

	if due && observed != nil && !observed.Completed && !observed.Failed {
		err := r.resize(ctx, p, observed.Pods[p.input.Plan.Sized.Name]+1, client.DryRunAll)
		// Any other error says nothing about the gate.
		if off := err != nil && strings.Contains(err.Error(), "immutable"); off || err == nil {
			probe.mutex.Lock()
			probe.off, probe.checked = off, p.input.Now
			probe.mutex.Unlock()
		} else if client.IgnoreNotFound(err) != nil {
			log.FromContext(ctx).Error(err, "Can't tell whether JobSet resizes in place")
		}
	}
	probe.mutex.Lock()
	defer probe.mutex.Unlock()
	return !probe.off
}

// resize is the only change that is ever made to a running JobSet.
func (r *reconciler) resize(ctx context.Context, p *pass, pods int32, options ...client.PatchOption) error {
	i := slices.IndexFunc(p.jobSet.Spec.ReplicatedJobs, func(role jobset.ReplicatedJob) bool { return role.Name == p.input.Plan.Sized.Name })
	path := fmt.Sprintf("/spec/replicatedJobs/%d/template/spec/", i)
	if err := r.patchJobSet(ctx, p, []operation{{"replace", path + "parallelism", pods}, {"replace", path + "completions", pods}}, options...); err != nil {
		return fmt.Errorf("resizing the JobSet: %w", err)
	}
	return nil
}
