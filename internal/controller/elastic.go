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
	"github.com/trainyard-dev/trainyard/internal/policy"
)

// size asks the queue, or else the planner, what size an elastic job may have.
func (r *reconciler) size(ctx context.Context, p *pass) error {
	plan, status := p.input.Plan, &p.job.Status
	elastic := plan.Elastic
	if !elastic.Enabled() || plan.Sized == nil || status.Outcome != nil {
		r.planner.Forget(p.key)
		return nil
	}
	p.input.JobSetResizes = plan.Sized.Regroups && r.jobSetResizes(ctx, p)
	demand := policy.ScalerOf(r.options.Chain).Demand(policy.Sizing{
		Plan: plan, Status: status, Pods: p.input.Observed.Pods, Queued: p.queue != nil, JobSetResizes: p.input.JobSetResizes, Now: p.input.Now,
	})
	p.recheck(demand.RecheckAfter)
	if p.queue != nil {
		p.queue.MaxNodes, p.queue.WhyMaxNodes = demand.Max, demand.WhyMax
		p.input.Grant = p.queue.Grant()
	}
	if !demand.ForPlanner {
		r.planner.Forget(p.key)
		return nil
	}
	nodes, why, ok := r.planner.Track(planner.Job{
		Key: p.key, UID: p.job.UID, Attempt: status.Attempt.Number, Role: plan.Sized.Name, Pod: &plan.Sized.Pod().Spec,
		Min: demand.Min, Max: demand.Max, Step: elastic.Step, Size: status.DesiredNodes,
		OtherNodes: plan.OtherNodes(), Restarts: demand.Restarts, ExcludedNodes: demand.ExcludedNodes,
	})
	if ok {
		p.input.Grant = &policy.Grant{Nodes: nodes, Why: why}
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
