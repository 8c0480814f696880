// Package lifecycle decides what a job's status is and what to do next. Decide is a pure function of
// the plan, the stored status, what was observed and the time.
//
// The caller writes the new status under a resourceVersion lock, and only then acts. Actions follow
// from status and observation alone, so a controller that dies at any point repeats them, and neither
// loses a restart nor counts one twice.
package lifecycle

import (
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
	"github.com/trainyard-dev/trainyard/pkg/plan"
)

// Input is everything that a decision depends on.
type Input struct {
	// Plan holds the job, and with it the stored status.
	Plan *plan.Plan
	// Blocked is why no attempt can be built. One that is already live is still followed.
	Blocked Why
	// PoliciesEdited means that RestoreAttemptPolicies has set an edit aside to make the Plan.
	PoliciesEdited bool
	Judge          Judge
	// Queue is nil for a job that is in no queue.
	Queue *Queue
	// Grant is the size that the planner or the queue grants an elastic job, or nil.
	Grant *Grant
	// ResizesInPlace tells whether JobSet accepts a change of size.
	ResizesInPlace bool
	Observed       Observed
	Nodes          NodePolicy
	Now            time.Time
}

// NodePolicy is how the platform team wants lost nodes treated.
type NodePolicy struct {
	// Grace is how long a node may be unreachable before it counts as lost.
	Grace time.Duration
	// ForceDelete removes a lost node's pods without the kubelet's word that they have stopped.
	ForceDelete bool
}

// Queue is what a queue says of the job.
type Queue struct {
	Name string
	// Admitted means that the job holds quota and is not being evicted.
	Admitted bool
	// Outdated means that this quota would not cover a new attempt.
	Outdated bool
	// Overdrawn means that quota which the job borrowed for its present size is wanted back.
	Overdrawn   bool
	Deactivated bool
	// Why says why the job is not admitted, or where it is.
	Why Why
}

// Grant is a size granted to an elastic job.
type Grant struct {
	Nodes int32
	// Why explains the size, for the event and the condition.
	Why string
}

// Decision is the new status, and what to do once it is written.
type Decision struct {
	Status api.TrainJobStatus
	Events []Event
	Actions
	// PodsReady is what a queue should be told of the job's pods.
	PodsReady bool
	// MissesPods is true if a pod is taken to be gone only because it is not among those observed.
	MissesPods bool
	// RecheckAfter is when the decision could change with no new event. Zero is never.
	RecheckAfter time.Duration
}

// Event is something to tell the user.
type Event struct {
	Warning         bool
	Reason, Message string
}

// Decide returns the job's next status and actions. It doesn't change its input.
func Decide(in Input) Decision {
	d := &decider{Input: in}
	d.Status = *in.Plan.Job.Status.DeepCopy()
	if !d.Status.Phase.Final() {
		for _, step := range []func(){
			d.tick,
			d.survey,
			d.restartUnfinishedGroups,
			d.judge,
			d.handleFaults,
			d.hold,
			d.restartOnRequest,
			d.resize,
			d.liftExclusions,
			d.settle,
			d.start,
			d.report,
		} {
			step()
		}
	}
	d.act()
	return d.Decision
}

// decider is a decision in the making.
type decider struct {
	Input
	Decision
	roles []*role
}

func (d *decider) live() bool { return d.Status.Attempt.State == api.AttemptLive }

// jobSet returns the current attempt's JobSet, or nil.
func (d *decider) jobSet() *JobSet {
	if set := d.Observed.JobSet; set != nil && set.Attempt == d.Status.Attempt.Number {
		return set
	}
	return nil
}

// timestamp is now as status stores it: in whole seconds.
func (d *decider) timestamp() *metav1.Time {
	now := metav1.NewTime(d.Now).Rfc3339Copy()
	return &now
}

// reached reports whether the moment has come, and asks for a recheck then if it hasn't.
func (d *decider) reached(moment time.Time) bool {
	wait := moment.Sub(d.Now)
	d.recheck(wait)
	return wait <= 0
}

func (d *decider) recheck(after time.Duration) { d.RecheckAfter = Sooner(d.RecheckAfter, after) }

// Sooner brings a wait for a recheck forward to another, if that is shorter. Zero is never.
func Sooner(wait, other time.Duration) time.Duration {
	if other > 0 && (wait == 0 || other < wait) {
		return other
	}
	return wait
}

func (d *decider) emit(warning bool, reason, message string) {
	d.Events = append(d.Events, Event{Warning: warning, Reason: reason, Message: message})
}
