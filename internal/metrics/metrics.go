// Package metrics tells Prometheus how the cluster's jobs fare.
//
// Everything is derived from changes of the jobs' status. A controller that starts therefore counts
// nothing that happened before, and only the goodput has labels that take their values from jobs.
package metrics

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"k8s.io/apimachinery/pkg/types"
	toolscache "k8s.io/client-go/tools/cache"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	ctrlmetrics "sigs.k8s.io/controller-runtime/pkg/metrics"

	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
)

var phases = []api.Phase{
	api.PhasePending, api.PhaseCreating, api.PhaseRunning, api.PhaseScaling, api.PhaseRestarting, api.PhaseQueued, api.PhaseSuspended,
	api.PhaseTerminating, api.PhaseSucceeded, api.PhaseFailed, api.PhaseTimeout, api.PhasePreempted, api.PhaseNodeFail,
}

// waits are the phases that a job leaves without anyone's help, if all is well.
var waits = []api.Phase{api.PhaseQueued, api.PhasePending, api.PhaseCreating, api.PhaseRestarting, api.PhaseTerminating}

var (
	jobsDesc = prometheus.NewDesc("trainyard_jobs",
		"Jobs in each phase. Only the leader reports it.", []string{"phase"}, nil)
	longestWaitDesc = prometheus.NewDesc("trainyard_longest_wait_seconds",
		"How long the job that has waited longest, of those in this phase, has waited. Only the leader reports it.", []string{"phase"}, nil)
	phaseSecondsDesc = prometheus.NewDesc("trainyard_job_phase_seconds_total",
		"Time spent in each phase that is not final, summed over jobs.", []string{"phase"}, nil)
)

// Setup adds the metrics to those that the manager serves.
func Setup(mgr manager.Manager) error {
	c := newCollector(clock.RealClock{})
	informer, err := mgr.GetCache().GetInformer(context.Background(), &api.TrainJob{})
	if err != nil {
		return err
	}
	if _, err := informer.AddEventHandler(c); err != nil {
		return err
	}
	// The manager runs this once it leads, and exits when it no longer does.
	lead := manager.RunnableFunc(func(context.Context) error { c.lead(); return nil })
	return errors.Join(mgr.Add(lead), ctrlmetrics.Registry.Register(c))
}

// collector follows the jobs on every replica, and counts only on the leader. A standby shows its counters
// at zero, so that Prometheus sees their first increase after a takeover.
type collector struct {
	clock   clock.PassiveClock
	changes *changes

	mutex      sync.Mutex
	leading    bool
	recoveries *recoveries
	goodput    *goodput
	troubles   troubles
	// jobs are the informer's own objects.
	jobs    map[types.UID]*api.TrainJob
	inPhase map[api.Phase]float64
	// seconds is the integral of inPhase, up to the time accrued.
	seconds map[api.Phase]float64
	accrued time.Time
}

func newCollector(clock clock.PassiveClock) *collector {
	return &collector{
		clock: clock, changes: newChanges(), recoveries: newRecoveries(), goodput: newGoodput(), troubles: troubles{},
		jobs: map[types.UID]*api.TrainJob{}, inPhase: map[api.Phase]float64{}, seconds: map[api.Phase]float64{},
	}
}

func (c *collector) lead() {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	c.leading, c.accrued = true, c.clock.Now()
	c.goodput.lead(c.accrued)
}

// OnAdd implements cache.ResourceEventHandler.
func (c *collector) OnAdd(object any, _ bool) { c.replace(nil, object) }

// OnUpdate implements cache.ResourceEventHandler.
func (c *collector) OnUpdate(old, object any) { c.replace(old, object) }

// OnDelete implements cache.ResourceEventHandler.
func (c *collector) OnDelete(object any) {
	if tombstone, ok := object.(toolscache.DeletedFinalStateUnknown); ok {
		object = tombstone.Obj
	}
	c.replace(object, nil)
}

func (c *collector) replace(oldObject, object any) {
	old, job := managed(oldObject), managed(object)
	c.mutex.Lock()
	defer c.mutex.Unlock()
	c.accrue()
	now := c.clock.Now()
	if old != nil {
		delete(c.jobs, old.UID)
		c.inPhase[old.Status.Phase]--
		c.goodput.remove(old.UID, now)
	}
	if job != nil {
		c.jobs[job.UID] = job
		c.inPhase[job.Status.Phase]++
		c.goodput.add(job, now)
		c.troubles.follow(job, now)
	}
	switch {
	case old == nil:
	// After a broken watch, an update may be from one job to another of the same name.
	case job == nil || old.UID != job.UID:
		c.recoveries.forget(old.UID)
		delete(c.troubles, old.UID)
	default:
		c.recoveries.follow(old, job, now, c.leading)
		if c.leading {
			c.changes.count(old, job)
		}
	}
}

// managed returns the object if it is a job that Trainyard runs.
func managed(object any) *api.TrainJob {
	if job, ok := object.(*api.TrainJob); ok && job.IsManaged() {
		return job
	}
	return nil
}

func (c *collector) accrue() {
	if !c.leading {
		return
	}
	now := c.clock.Now()
	for phase, jobs := range c.inPhase {
		c.seconds[phase] += jobs * now.Sub(c.accrued).Seconds()
	}
	c.accrued = now
}

// Describe implements prometheus.Collector.
func (c *collector) Describe(out chan<- *prometheus.Desc) {
	out <- jobsDesc
	out <- longestWaitDesc
	out <- phaseSecondsDesc
	out <- heldDesc
	out <- trainingDesc
	out <- outageDesc
	out <- stalledDesc
	out <- disruptionsDesc
	c.changes.Describe(out)
	c.recoveries.Describe(out)
}

// Collect implements prometheus.Collector.
func (c *collector) Collect(out chan<- prometheus.Metric) {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	c.accrue()
	c.changes.Collect(out)
	c.recoveries.Collect(out)
	c.goodput.collect(out, c.clock.Now())
	for _, phase := range phases {
		if !phase.Final() {
			out <- prometheus.MustNewConstMetric(phaseSecondsDesc, prometheus.CounterValue, c.seconds[phase], string(phase))
		}
	}
	if !c.leading {
		return
	}
	for _, phase := range phases {
		out <- prometheus.MustNewConstMetric(jobsDesc, prometheus.GaugeValue, c.inPhase[phase], string(phase))
	}
	c.troubles.collect(out, c.accrued)
	longest := map[api.Phase]time.Duration{}
	for _, job := range c.jobs {
		phase, since := job.Status.Phase, waitingSince(job)
		if isStopping(&job.Status) {
			phase, since = api.PhaseTerminating, c.troubles[job.UID].stoppingSince
		} else if job.Status.Attempt.FinishingSince != nil {
			// Its pods are at work, and have not been told to stop.
			continue
		}
		longest[phase] = max(longest[phase], c.accrued.Sub(since))
	}
	for _, phase := range waits {
		out <- prometheus.MustNewConstMetric(longestWaitDesc, prometheus.GaugeValue, longest[phase].Seconds(), string(phase))
	}
}
