package controller

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	schedulingv1 "k8s.io/api/scheduling/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"github.com/trainyard-dev/trainyard/internal/explain"
	"github.com/trainyard-dev/trainyard/internal/policy"
	"github.com/trainyard-dev/trainyard/internal/queue"
	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
	"github.com/trainyard-dev/trainyard/pkg/plan"
)

const reasonWorkloadRefused = "WorkloadRefused"

// readQueue gathers the job's standing in its queue, if it is in one.
func (r *reconciler) readQueue(ctx context.Context, p *pass) error {
	installed, err := r.kueueInstalled(ctx)
	if err != nil {
		return err
	}
	name := p.queueName()
	if name == "" && installed {
		name, err = r.queueForUnlabelled(ctx, p)
	}
	if err != nil || name == "" {
		return err
	}
	state := &queue.State{Plan: p.input.Plan, Name: name, Now: p.input.Now}
	p.queue = state
	if p.input.Blocked.Reason == "" {
		p.block(queue.Check(p.input.Plan))
	}
	if !installed {
		state.Obstacle = explain.Why{Reason: explain.ReasonNoKueue, Message: fmt.Sprintf("The job is in queue %s, and waits for Kueue to be installed", name)}
		return nil
	}

	workloads, err := r.workloads(ctx, p.key)
	if err != nil {
		return err
	}
	for _, workload := range workloads {
		switch {
		case workload.Labels[api.JobUIDLabel] != string(p.job.UID):
		case queue.IsSurplus(workload):
			state.Surplus = append(state.Surplus, workload)
		case workload.Name == queue.BaseName(p.job):
			state.Base = workload
		}
	}
	if state.Base != nil && p.memo.refusal.Reason == reasonWorkloadRefused {
		p.memo.refusal = explain.Why{}
	}
	p.yieldIfRefused()
	if state.Obstacle = p.input.Blocked; state.Obstacle.Reason == "" && p.mayBuild() {
		if state.Want, state.Obstacle, err = r.wantedWorkload(ctx, p, &p.job.Status); err != nil {
			return err
		}
		if state.Base == nil && p.memo.refusal.Reason == reasonWorkloadRefused {
			state.Obstacle = cmp.Or(state.Obstacle, p.memo.refusal)
		}
	}
	if !p.input.Plan.Elastic.Enabled() && len(state.Surplus) == 0 || !queue.Admitted(state.Base) {
		return nil
	}
	state.ClusterQueue = &kueue.ClusterQueue{}
	if err := r.cache.Get(ctx, client.ObjectKey{Name: string(state.Base.Status.Admission.ClusterQueue)}, state.ClusterQueue); client.IgnoreNotFound(err) != nil {
		return err
	}
	if state.Flavors, err = r.flavors(ctx); err != nil {
		return err
	}
	return r.readCohort(ctx, state)
}

// queueName returns the job's LocalQueue. Once in a queue, a job leaves it only for another, and only
// while it holds no quota for pods.
func (p *pass) queueName() string {
	status, label := &p.job.Status, p.job.Labels[plan.QueueLabel]
	switch {
	case status.Outcome != nil:
		return status.Queue
	case status.Attempt.MayHavePods():
		return cmp.Or(status.Queue, label)
	}
	return cmp.Or(label, status.Queue)
}

// wantedWorkload returns the base Workload for the job's next attempt, or what stands in its way.
func (r *reconciler) wantedWorkload(ctx context.Context, p *pass, status *api.TrainJobStatus) (*kueue.Workload, explain.Why, error) {
	priority, obstacle, err := r.priority(ctx, p)
	if err != nil || obstacle.Reason != "" && !queue.Admitted(p.queue.Base) {
		p.recheck(maxRetryDelay)
		return nil, obstacle, err
	}
	// What differs between attempts is left out, so that a restart keeps its admission.
	attempt := plan.Attempt{Number: 1, Nodes: policy.BaseNodes(p.input.Plan), Finished: p.input.Plan.AttemptOf(status).Finished}
	objects, faults := r.options.Chain.Build(p.input.Plan, attempt)
	if p.block(faults); len(faults) > 0 {
		return nil, p.input.Blocked, nil
	}
	return queue.Base(p.input.Plan, objects.JobSet, p.queue.Name, priority), explain.Why{}, nil
}

// priority follows Kueue: the job's WorkloadPriorityClass, else its pods' PriorityClass, else the default one.
func (r *reconciler) priority(ctx context.Context, p *pass) (queue.Priority, explain.Why, error) {
	missing := func(kind, name string) explain.Why {
		return explain.Why{Reason: "PriorityClassNotFound", Message: fmt.Sprintf("%s %q doesn't exist; create it, or name another", kind, name)}
	}
	if name := p.job.Labels[queue.PriorityLabel]; name != "" {
		class := &kueue.WorkloadPriorityClass{}
		err := r.cache.Get(ctx, client.ObjectKey{Name: name}, class)
		if apierrors.IsNotFound(err) {
			return queue.Priority{}, missing("WorkloadPriorityClass", name), nil
		}
		return queue.Priority{Class: kueue.NewWorkloadPriorityClassRef(name), Value: class.Value}, explain.Why{}, err
	}
	var classes schedulingv1.PriorityClassList
	if err := r.cache.List(ctx, &classes, client.UnsafeDisableDeepCopy); err != nil {
		return queue.Priority{}, explain.Why{}, err
	}
	name := queue.PodPriorityClass(p.input.Plan)
	i := slices.IndexFunc(classes.Items, func(c schedulingv1.PriorityClass) bool { return c.Name == name || name == "" && c.GlobalDefault })
	switch {
	case i >= 0:
		return queue.Priority{Class: kueue.NewPodPriorityClassRef(classes.Items[i].Name), Value: classes.Items[i].Value}, explain.Why{}, nil
	case name != "":
		return queue.Priority{}, missing("PriorityClass", name), nil
	}
	return queue.Priority{}, explain.Why{}, nil
}

func (r *reconciler) flavors(ctx context.Context) (queue.Flavors, error) {
	var list kueue.ResourceFlavorList
	err := r.cache.List(ctx, &list, client.UnsafeDisableDeepCopy)
	flavors := queue.Flavors{}
	for i := range list.Items {
		flavors[kueue.ResourceFlavorReference(list.Items[i].Name)] = &list.Items[i].Spec
	}
	return flavors, err
}

// confirmAdmission asks the API server itself whether the job holds the quota for the attempt that is
// about to be built, and returns what that adds to its pods.
func (r *reconciler) confirmAdmission(ctx context.Context, p *pass) (map[string]plan.Admission, error) {
	base := &kueue.Workload{}
	if err := r.live.Get(ctx, client.ObjectKey{Namespace: p.key.Namespace, Name: queue.BaseName(p.job)}, base); client.IgnoreNotFound(err) != nil {
		return nil, err
	}
	if !queue.Admitted(base) || p.queue.Base == nil || base.UID != p.queue.Base.UID {
		return nil, errStale
	}
	if p.decision.CreateJobSet {
		want, _, err := r.wantedWorkload(ctx, p, &p.decision.Status)
		if err != nil || want == nil || !queue.Covers(base, want) {
			return nil, cmp.Or(err, errStale)
		}
	}
	flavors, err := r.flavors(ctx)
	if err != nil {
		return nil, err
	}
	if name, missing := queue.MissingFlavor(base, flavors); missing {
		return nil, fmt.Errorf("the job was admitted on ResourceFlavor %q, which can't be found", name)
	}
	return queue.Admission(p.input.Plan, base, flavors), nil
}
