// Package planner sizes the Auto jobs that are in no queue. The controller registers each with [Planner.Track].
// After a change to a job, a node or a pod, the planner gives a snapshot of the cluster to autoscaler.Plan, stores each
// new size as a grant, and enqueues the job. Track then returns the grant to the controller, which alone writes to jobs.
package planner

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"reflect"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	coreclient "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"github.com/trainyard-dev/trainyard/internal/autoscaler"
	"github.com/trainyard-dev/trainyard/pkg/plan"
)

const (
	// batchPeriod is how long changes are collected before a plan, so that a burst of pods causes one resize.
	batchPeriod = 500 * time.Millisecond
	// idleTimeout is how long the informers outlast the last job, which may only be between two attempts. It is
	// also the longest time between two plans.
	idleTimeout = 15 * time.Second
)

// Job is an Auto job that is running.
type Job struct {
	Key     types.NamespacedName
	UID     types.UID
	Attempt int32
	// Role is the sized role, and Pod what each of its pods looks like.
	Role string
	Pod  *corev1.PodSpec
	// Size is the number of nodes that the job has been given. OtherNodes of them are not the sized role's.
	Min, Max, Step, Size, OtherNodes int32
	// Restarts is set if a resize is a new attempt.
	Restarts bool
	// ExcludedNodes have failed the job's pods, so their capacity doesn't count for the job.
	ExcludedNodes []string
}

// trackedJob is a Job, with its Pod reduced to the template's requirements.
type trackedJob struct {
	Job
	template autoscaler.Requirements
	// grant is the latest resize, if there has been one. Plans assume its size even before the job has followed.
	grant autoscaler.Resize
}

// sameJobAndBounds reports whether a size that was planned for j is valid for other.
func (j Job) sameJobAndBounds(other Job) bool {
	return j.UID == other.UID && j.Min == other.Min && j.Max == other.Max && j.Step == other.Step
}

// Planner runs the autoscaler for the jobs that it tracks.
type Planner struct {
	config  *rest.Config
	maxLoad float64
	enqueue func(types.NamespacedName)
	// changed holds a token if there is reason to plan again.
	changed chan struct{}
	history autoscaler.History

	mutex sync.Mutex
	jobs  map[types.NamespacedName]trackedJob
}

// New returns a planner that calls enqueue when it has a new size for a job.
func New(mgr manager.Manager, maxLoad float64, enqueue func(types.NamespacedName)) *Planner {
	config := rest.AddUserAgent(rest.CopyConfig(mgr.GetConfig()), "planner")
	config.ContentType = runtime.ContentTypeProtobuf
	return &Planner{config: config, maxLoad: maxLoad, enqueue: enqueue, changed: make(chan struct{}, 1), jobs: map[types.NamespacedName]trackedJob{}}
}

// Track adds or updates a job, and returns the size that it should have, if the planner has granted one.
func (p *Planner) Track(job Job) (nodes int32, why string, ok bool) {
	next := trackedJob{Job: job, template: autoscaler.Requirements{
		Requests: autoscaler.Requests(plan.PodRequests(job.Pod)), Placement: autoscaler.PlacementOf(job.Pod),
	}}
	next.Pod = nil
	p.mutex.Lock()
	defer p.mutex.Unlock()
	before := p.jobs[job.Key]
	if before.sameJobAndBounds(job) {
		next.grant = before.grant
	}
	if !reflect.DeepEqual(before, next) {
		p.jobs[job.Key] = next
		p.requestPlan()
	}
	return next.grant.Size, next.grant.Why, next.grant.Size > 0
}

// Untrack removes a job.
func (p *Planner) Untrack(key types.NamespacedName) {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	if _, known := p.jobs[key]; known {
		delete(p.jobs, key)
		p.requestPlan()
	}
}

func (p *Planner) requestPlan() {
	select {
	case p.changed <- struct{}{}:
	default:
	}
}

// Start implements manager.Runnable. It watches the cluster only while there are jobs to size.
func (p *Planner) Start(ctx context.Context) error {
	client, err := coreclient.NewForConfig(p.config)
	if err != nil {
		return fmt.Errorf("making the planner's client: %w", err)
	}
	for {
		select {
		case <-ctx.Done():
			return nil
		case <-p.changed:
			// The token may be left over from informers that have just been stopped.
			if len(p.takeJobs()) > 0 {
				p.planUntilIdle(ctx, client.RESTClient())
			}
		}
	}
}

// planUntilIdle plans after every change, until there has been no job for idleTimeout.
func (p *Planner) planUntilIdle(ctx context.Context, client rest.Interface) {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	nodes, pods, synced := startInformers(ctx, client, p.requestPlan)
	var emptySince time.Time
	for synced && ctx.Err() == nil {
		began, wait, jobs := time.Now(), idleTimeout, p.takeJobs()
		switch {
		case len(jobs) > 0:
			emptySince = time.Time{}
			result := autoscaler.Plan(snapshot(jobs, nodes.List(), pods.List(), p.maxLoad, began), p.history, began)
			p.history = result.History
			p.storeGrants(jobs, result.Resizes)
			wait = min(wait, cmp.Or(result.RecheckAfter, wait))
		case emptySince.IsZero():
			emptySince = began
		case began.Sub(emptySince) >= idleTimeout:
			return
		default:
			wait -= began.Sub(emptySince)
		}
		// However large and busy the cluster, planning takes at most a fifth of one core.
		pause := max(batchPeriod, 4*time.Since(began))
		sleep(ctx, wait, p.changed)
		sleep(ctx, pause, nil)
	}
}

// sleep waits until the time is up, the context ends or the channel has a value.
func sleep(ctx context.Context, duration time.Duration, interrupt <-chan struct{}) {
	select {
	case <-ctx.Done():
	case <-interrupt:
	case <-time.After(duration):
	}
}

// takeJobs returns a copy of the jobs. It drains changed, since the caller is about to see every change so far.
func (p *Planner) takeJobs() map[types.NamespacedName]trackedJob {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	select {
	case <-p.changed:
	default:
	}
	return maps.Clone(p.jobs)
}

// storeGrants stores each resize and enqueues its job, unless the job or its bounds changed during the plan.
func (p *Planner) storeGrants(planned map[types.NamespacedName]trackedJob, resizes []autoscaler.Resize) {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	for _, resize := range resizes {
		if job := p.jobs[resize.Job]; job.sameJobAndBounds(planned[resize.Job].Job) {
			job.grant = resize
			p.jobs[resize.Job] = job
			p.enqueue(resize.Job)
			p.requestPlan()
		}
	}
}
