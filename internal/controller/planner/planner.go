// Package planner sizes the Auto jobs that are in no queue. It shows the cluster to the autoscaler, and
// holds the resulting sizes for the controller, which alone writes to a job.
package planner

import (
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
	// gather is how long changes are collected before a plan, so that a burst of pods causes one resize.
	gather = 500 * time.Millisecond
	// linger is how long the watches outlast the last job, which may only be between two attempts. It is
	// also the longest time between two plans.
	linger = 15 * time.Second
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
	// ExcludedNodes have failed the job's pods, and are no room for it.
	ExcludedNodes []string
}

// tracked is a Job, with its Pod reduced to a shape.
type tracked struct {
	Job
	template autoscaler.Shape
	// wish is the latest resize, if there has been one. Plans count on it before the job has followed.
	wish autoscaler.Resize
}

// sameTerms reports whether a size that was planned for one is good for the other.
func (j Job) sameTerms(other Job) bool {
	return j.UID == other.UID && j.Min == other.Min && j.Max == other.Max && j.Step == other.Step
}

// Planner is the loop.
type Planner struct {
	config  *rest.Config
	maxLoad float64
	notify  func(types.NamespacedName)
	// changed holds a token if there is reason to plan again.
	changed chan struct{}
	memory  autoscaler.Memory

	mutex sync.Mutex
	jobs  map[types.NamespacedName]tracked
}

// New returns a planner that calls notify when it wants a job resized.
func New(mgr manager.Manager, maxLoad float64, notify func(types.NamespacedName)) *Planner {
	config := rest.AddUserAgent(rest.CopyConfig(mgr.GetConfig()), "planner")
	config.ContentType = runtime.ContentTypeProtobuf
	return &Planner{config: config, maxLoad: maxLoad, notify: notify, changed: make(chan struct{}, 1), jobs: map[types.NamespacedName]tracked{}}
}

// Track enters a job, and returns the size that it should have, if the planner has a wish.
func (p *Planner) Track(job Job) (nodes int32, why string, ok bool) {
	next := tracked{Job: job, template: autoscaler.Shape{
		Requests: autoscaler.Requests(plan.PodRequests(job.Pod)), Placement: autoscaler.PlacementOf(job.Pod),
	}}
	next.Pod = nil
	p.mutex.Lock()
	defer p.mutex.Unlock()
	before := p.jobs[job.Key]
	if before.sameTerms(job) {
		next.wish = before.wish
	}
	if !reflect.DeepEqual(before, next) {
		p.jobs[job.Key] = next
		p.wake()
	}
	return next.wish.Size, next.wish.Why, next.wish.Size > 0
}

// Forget takes a job out.
func (p *Planner) Forget(key types.NamespacedName) {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	if _, known := p.jobs[key]; known {
		delete(p.jobs, key)
		p.wake()
	}
}

func (p *Planner) wake() {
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
			// The watches that were just stopped may have had a last word.
			if len(p.list()) > 0 {
				p.serve(ctx, client.RESTClient())
			}
		}
	}
}

// serve plans after every change, until there has been no job for a while.
func (p *Planner) serve(ctx context.Context, client rest.Interface) {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	view, synced := watch(ctx, client, p.wake)
	if !synced {
		return
	}
	var emptySince time.Time
	for {
		began, wait := time.Now(), linger
		switch jobs := p.list(); {
		case len(jobs) > 0:
			emptySince = time.Time{}
			result := autoscaler.Plan(picture(jobs, view.nodes.List(), view.pods.List(), p.maxLoad, began), p.memory, began)
			p.memory = result.Memory
			p.grant(jobs, result.Resizes)
			if result.RecheckAfter > 0 {
				wait = min(wait, result.RecheckAfter)
			}
		case emptySince.IsZero():
			emptySince = began
		case began.Sub(emptySince) >= linger:
			return
		default:
			wait -= began.Sub(emptySince)
		}
		// However large and busy the cluster, planning takes at most a fifth of one core.
		pause := max(gather, 4*time.Since(began))
		if !sleep(ctx, wait, p.changed) || !sleep(ctx, pause, nil) {
			return
		}
	}
}

// sleep waits until the time is up or it is woken, and reports whether to go on.
func sleep(ctx context.Context, duration time.Duration, woken <-chan struct{}) bool {
	select {
	case <-ctx.Done():
	case <-woken:
	case <-time.After(duration):
	}
	return ctx.Err() == nil
}

// list returns the jobs, and answers for every change up to now.
func (p *Planner) list() map[types.NamespacedName]tracked {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	select {
	case <-p.changed:
	default:
	}
	return maps.Clone(p.jobs)
}

// grant passes on the resizes of those jobs that are still what was planned for.
func (p *Planner) grant(planned map[types.NamespacedName]tracked, resizes []autoscaler.Resize) {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	for _, resize := range resizes {
		if job := p.jobs[resize.Job]; job.sameTerms(planned[resize.Job].Job) {
			job.wish = resize
			p.jobs[resize.Job] = job
			p.notify(resize.Job)
			p.wake()
		}
	}
}
