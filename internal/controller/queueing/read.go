package queueing

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/samber/lo"
	schedulingv1 "k8s.io/api/scheduling/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"github.com/trainyard-dev/trainyard/internal/controller/kube"
	"github.com/trainyard-dev/trainyard/internal/decision"
	"github.com/trainyard-dev/trainyard/internal/explain"
	"github.com/trainyard-dev/trainyard/internal/policy"
	"github.com/trainyard-dev/trainyard/internal/queue"
	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
	"github.com/trainyard-dev/trainyard/pkg/plan"
)

// ReasonWorkloadRefused is the reason of a job whose Workload could not be created.
const ReasonWorkloadRefused = "WorkloadRefused"

// Standing is what Kueue says of a job.
type Standing struct {
	// State is nil for a job that is in no queue.
	State *queue.State
	// Required is set for a job that names no queue where Kueue requires one.
	Required *decision.Queue
	// Unknown is why Kueue could not be asked whether the job may run outside a queue.
	Unknown explain.Why
	// Blocked is why no attempt can be built.
	Blocked      explain.Why
	RequeueAfter time.Duration
}

// Read gathers the job's standing. refusal is the reason why the last creation of its JobSet or Workload failed.
func (q *Client) Read(ctx context.Context, f kube.Findings, refusal explain.Why) (found Standing, err error) {
	installed, err := q.ensureWatches(ctx)
	name := queue.LocalQueueOf(f.Job)
	if err == nil && name == "" && installed {
		name, found, err = q.readUnlabelled(ctx, f)
	}
	if err != nil || name == "" {
		return found, err
	}
	state := &queue.State{Plan: f.Plan, Name: name, Now: f.Now}
	found = Standing{State: state, Blocked: cmp.Or(f.Blocked, kube.InvalidSpec(queue.Check(f.Plan)))}
	if !installed {
		state.Obstacle = explain.Because(explain.ReasonNoKueue, "The job is in queue %s, and waits for Kueue to be installed", name)
		found.RequeueAfter = kube.MaxRetryDelay
		return found, nil
	}

	workloads, err := q.workloadsOf(ctx, f.Key)
	if err != nil {
		return found, err
	}
	state.SetWorkloads(workloads)
	state.Obstacle = found.Blocked
	if f.NeedsJobSet() && found.Blocked.Reason == "" && !state.IsOnWorker() {
		if state.Want, state.Obstacle, err = q.wantedWorkload(ctx, state, &f.Job.Status); err != nil {
			return found, err
		}
		switch {
		case state.Obstacle.Reason == explain.ReasonInvalidSpec, state.Obstacle.Reason == queue.ReasonOutOfSync:
			found.Blocked = state.Obstacle
		case state.Obstacle.Reason != "":
			// A PriorityClass is missing, and its creation enqueues no job.
			found.RequeueAfter = kube.MaxRetryDelay
		case state.Base == nil && refusal.Reason == ReasonWorkloadRefused:
			state.Obstacle = refusal
		}
	}
	if queue.Admitted(state.Base) && (f.Plan.Elastic.Enabled() || len(state.Surplus) > 0) {
		err = q.readClusterQueue(ctx, state)
	}
	return found, err
}

// wantedWorkload returns the base Workload for the job's next attempt, or what stands in its way.
func (q *Client) wantedWorkload(ctx context.Context, state *queue.State, status *api.TrainJobStatus) (want *kueue.Workload, obstacle explain.Why, err error) {
	p := state.Plan
	var labelled kueue.WorkloadPriorityClass
	var classes schedulingv1.PriorityClassList
	if name := p.Job.Labels[queue.PriorityLabel]; name != "" {
		err = client.IgnoreNotFound(q.cluster.Cache.Get(ctx, client.ObjectKey{Name: name}, &labelled))
	} else {
		err = q.cluster.Cache.List(ctx, &classes, client.UnsafeDisableDeepCopy)
	}
	priority, obstacle := queue.ChoosePriority(p, &labelled, classes.Items)
	if err != nil || obstacle.Reason != "" && !queue.Admitted(state.Base) && p.Job.PrebuiltWorkload() == "" {
		return nil, obstacle, err
	}
	// What differs between attempts is left out, so that a restart keeps its admission.
	objects, faults := q.chain.Build(p, plan.Attempt{Number: 1, Nodes: policy.BaseNodes(p), Finished: p.AttemptOf(status).Finished})
	if len(faults) > 0 {
		return nil, kube.InvalidSpec(faults), nil
	}
	want = queue.Base(p, objects.JobSet, state.Name, priority)
	return want, state.CheckPrebuilt(want), nil
}

// readClusterQueue adds what an elastic job needs to borrow: its ClusterQueue, the flavors, and the limit that keeps its
// surplus off the quota of ClusterQueues that could not take it back.
func (q *Client) readClusterQueue(ctx context.Context, state *queue.State) (err error) {
	cache := q.cluster.Cache
	state.ClusterQueue = &kueue.ClusterQueue{}
	if err := cache.Get(ctx, client.ObjectKey{Name: string(state.Base.Status.Admission.ClusterQueue)}, state.ClusterQueue); client.IgnoreNotFound(err) != nil {
		return err
	}
	if state.Flavors, err = q.flavors(ctx); err != nil || state.ClusterQueue.Spec.CohortName == "" {
		return err
	}
	lenders, err := lendersThatCannotReclaim(ctx, cache, state)
	if err != nil || lenders.Why == "" {
		return err
	}
	if !q.cluster.Namespaces.All() {
		state.LimitToBase(lenders)
		return nil
	}
	// The ClusterQueue's status has the sum too, but it lags behind the Workloads. A step that has just been
	// given back would be taken for someone else's usage, and the job would give back another.
	workloads, err := q.workloadsIn(ctx, state.ClusterQueue.Name)
	if err == nil {
		state.LimitToNominalQuota(lenders, workloads)
	}
	return err
}

func lendersThatCannotReclaim(ctx context.Context, reader client.Reader, state *queue.State) (queue.Lenders, error) {
	var queues kueue.ClusterQueueList
	var cohorts kueue.CohortList
	if err := errors.Join(reader.List(ctx, &queues, client.UnsafeDisableDeepCopy), reader.List(ctx, &cohorts, client.UnsafeDisableDeepCopy)); err != nil {
		return queue.Lenders{}, err
	}
	return state.LendersThatCannotReclaim(queue.Cohorts{ClusterQueues: queues.Items, Cohorts: cohorts.Items}), nil
}

// ConfirmLenders asks the API server itself whether every lender could take back what these new Workloads may borrow.
// A ClusterQueue or a Cohort that is missing from the cache would otherwise hide a lender that can't.
func (q *Client) ConfirmLenders(ctx context.Context, state *queue.State, created []*kueue.Workload) error {
	if state == nil || !state.MayBorrowFromCohort(created) {
		return nil
	}
	lenders, err := lendersThatCannotReclaim(ctx, q.cluster.APIReader, state)
	if err == nil && lenders.Why != "" {
		return kube.ErrStale
	}
	return err
}

func (q *Client) flavors(ctx context.Context) (queue.Flavors, error) {
	var list kueue.ResourceFlavorList
	err := q.cluster.Cache.List(ctx, &list, client.UnsafeDisableDeepCopy)
	flavors := queue.Flavors{}
	for i := range list.Items {
		flavors[kueue.ResourceFlavorReference(list.Items[i].Name)] = &list.Items[i].Spec
	}
	return flavors, err
}

// ConfirmDispatch asks the API server itself whether the Workloads of a job that uses MultiKueue are as they were read.
// With one more, the job could run on two worker clusters. And one that has been dispatched since makes the status Kueue's.
func (q *Client) ConfirmDispatch(ctx context.Context, state *queue.State) error {
	if installed, err := q.ensureWatches(ctx); !installed {
		return err
	}
	job := state.Plan.Job
	var list kueue.WorkloadList
	if err := q.cluster.APIReader.List(ctx, &list, client.InNamespace(job.Namespace), client.MatchingLabels{api.JobUIDLabel: string(job.UID)}); err != nil {
		return err
	}
	current := &queue.State{Plan: state.Plan}
	current.SetWorkloads(list.Items)
	if lo.FromPtr(current.Base).ResourceVersion != lo.FromPtr(state.Base).ResourceVersion {
		return kube.ErrStale
	}
	return nil
}

// ConfirmAdmission asks the API server itself whether the job holds the quota for the attempt that is
// about to be built, and returns what that adds to its pods.
func (q *Client) ConfirmAdmission(ctx context.Context, state *queue.State, decided *decision.Result) (map[string]plan.Admission, error) {
	if state.Base == nil {
		return nil, kube.ErrStale
	}
	base := &kueue.Workload{}
	if err := q.cluster.APIReader.Get(ctx, client.ObjectKeyFromObject(state.Base), base); client.IgnoreNotFound(err) != nil {
		return nil, err
	}
	if !queue.Admitted(base) || base.UID != state.Base.UID || base.Labels[api.JobUIDLabel] != string(state.Plan.Job.UID) {
		return nil, kube.ErrStale
	}
	if decided.CreateJobSet {
		want, _, err := q.wantedWorkload(ctx, state, &decided.Status)
		if err != nil || want == nil || !state.MayRunOn(base, want) {
			return nil, cmp.Or(err, kube.ErrStale)
		}
	}
	flavors, err := q.flavors(ctx)
	if err != nil {
		return nil, err
	}
	if name, missing := queue.MissingFlavor(base, flavors); missing {
		return nil, fmt.Errorf("the job was admitted on ResourceFlavor %q, which can't be found", name)
	}
	return queue.Admission(state.Plan, base, flavors), nil
}
