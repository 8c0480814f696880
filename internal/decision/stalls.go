package decision

import (
	"fmt"
	"slices"
	"time"

	"github.com/samber/lo"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/trainyard-dev/trainyard/internal/agent/protocol"
	"github.com/trainyard-dev/trainyard/internal/explain"
	"github.com/trainyard-dev/trainyard/internal/observed"
	"github.com/trainyard-dev/trainyard/internal/stacks"
	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
	"github.com/trainyard-dev/trainyard/pkg/plan"
)

const (
	// defaultStallTimeout only sets the condition.
	defaultStallTimeout = 10 * time.Minute
	// stacksTimeout is how long an agent gets to answer with its stacks.
	stacksTimeout = 10 * time.Second
)

// stallWatch is what the agents say of the job's signs of life.
type stallWatch struct {
	// canTell is false while a pod that might show life can't be heard.
	canTell bool
	agents  []agentPod
	// byHeartbeat means that a pod has touched the heartbeat file. Then each that has must go on doing so, and nothing else counts.
	byHeartbeat bool
	lastLife    time.Time
	timeout     time.Duration
}

func (w stallWatch) deadline() time.Time { return w.lastLife.Add(w.timeout) }

func watchOf(v *view) (w stallWatch) {
	w.timeout = defaultStallTimeout
	if seconds := v.Plan.RunPolicy.StallTimeoutSeconds; seconds != nil {
		w.timeout = plan.Seconds(*seconds)
	}
	watched := lo.Filter(runningAgents(v), func(a agentPod, _ int) bool { return a.role.MayStall && a.runsProgram() })
	w.agents = lo.Filter(watched, func(a agentPod, _ int) bool { return a.Connected })
	if len(w.agents) == 0 {
		return w
	}
	var beats []time.Time
	var lastStart time.Time
	for _, a := range w.agents {
		w.lastLife, lastStart = lo.Latest(w.lastLife, a.LastLife), lo.Latest(lastStart, a.pod.Started)
		if a.Heartbeat != "" {
			beats = append(beats, a.LastLife)
		}
	}
	if w.byHeartbeat = len(beats) > 0; w.byHeartbeat {
		w.lastLife = lo.Earliest(beats...)
	}
	// The others wait for a pod that has just started, or for the workers of one that has just failed.
	w.lastLife = lo.Latest(w.lastLife, lastStart, lo.LastOrEmpty(v.status.Failures).Time.Time)

	// An agent that has just gone silent may be ending its pod. One that is cut off watches its own heartbeat.
	mayBeEnding := slices.ContainsFunc(watched, func(a agentPod) bool { return !a.Connected && !isOverdue(v, a) })
	hearsAll := len(w.agents) == len(watched) && !v.anyRole(func(r *role) bool { return r.MayStall && !r.HasAgent })
	w.canTell = !mayBeEnding && (hearsAll || w.byHeartbeat) && !awaitsPods(v)
	return w
}

// awaitsPods reports whether the pods that run may be waiting for others to start or to stop.
func awaitsPods(v *view) bool {
	return v.anyRole(func(r *role) bool {
		running := r.countPods(func(pod *observed.Pod) bool { return runsItsContainers(pod) && v.agentOf(r, pod).runsProgram() })
		return r.Training() && !runsAfterTraining(v, r) && running+r.countEnded() < v.minPods(r)
	})
}

// stallRecheck is how soon to look again once the deadline has passed. A sign of life enqueues no job, since it comes too often.
func stallRecheck(v *view) time.Duration {
	if v.condition(api.ConditionStalled).Status == metav1.ConditionTrue {
		return 5 * time.Second
	}
	return time.Second
}

// watchForStalls sets the condition Stalled once it has the stacks. With stallTimeoutSeconds, it then has the likeliest culprit fail.
func watchForStalls(d *draft) {
	w, fails := watchOf(d.view), d.Plan.RunPolicy.StallTimeoutSeconds != nil
	wasStalled := d.condition(api.ConditionStalled).Status == metav1.ConditionTrue
	switch {
	case wasStalled && awaitsPods(d.view):
		d.setCondition(api.ConditionStalled, metav1.ConditionFalse, explain.Because("Restarting", "A program is being started again"))
		return
	case !w.canTell || d.orders.Fail != nil:
		return
	case !d.hasPassed(w.deadline()):
		if wasStalled {
			d.setCondition(api.ConditionStalled, metav1.ConditionFalse, explain.Because("Alive", "The job shows signs of life again"))
		}
		return
	case wasStalled && !fails:
		return
	case slices.ContainsFunc(w.agents, func(a agentPod) bool { return a.Heard.Before(w.deadline()) }):
		// Its next report may show life.
		return
	case !collectStacks(d, w):
		return
	}

	slices.SortStableFunc(w.agents, func(a, b agentPod) int { return int(a.role.index(a.pod) - b.role.index(b.pod)) })
	groups := stacks.Groups(processesOf(w.agents))
	pod, failure := blameStall(w, groups, d.Now)
	if !wasStalled {
		message := withStacks(failure.Error, groups)
		d.setCondition(api.ConditionStalled, metav1.ConditionTrue, explain.Why{Reason: "NoSignOfLife", Message: message})
		d.warn(api.ConditionStalled, message)
	}
	if fails {
		d.orders.Fail, d.orders.Failure = pod, failure
	}
}

// withStacks appends as many whole stacks as a condition's message can hold.
func withStacks(message string, groups []stacks.Group) string {
	const size = 30 << 10
	for i := range groups {
		longer := message + "\n\n" + stacks.Format(groups[i:i+1])
		if len(longer) > size {
			return fmt.Sprintf("%s\n\nand %d other stacks, which `trainyard stacks` prints", message, len(groups)-i)
		}
		message = longer
	}
	return message
}

// collectStacks asks the agents for their stacks, and reports whether all have answered or had the time to.
func collectStacks(d *draft, w stallWatch) (done bool) {
	// Stacks from an earlier stall were asked for before the last sign of life. That time wavers with the network's delay.
	since := w.lastLife.Add(w.timeout / 2)
	done = true
	for _, a := range w.agents {
		if a.StacksAsked.Before(since) {
			d.orders.TakeStacks, done = append(d.orders.TakeStacks, a.pod), false
		} else if a.Stacks == nil && !d.hasPassed(a.StacksAsked.Add(stacksTimeout)) {
			done = false
		}
	}
	return done
}

// blameStall picks the process whose stack differs from the rest, or else the first pod that has stopped its heartbeat.
// A pod that goes on touching its heartbeat file is never to blame.
func blameStall(w stallWatch, groups []stacks.Group, now time.Time) (*observed.Pod, *protocol.Failure) {
	suspects := lo.Reject(w.agents, func(a agentPod, _ int) bool { return a.Heartbeat != "" && now.Sub(a.LastLife) < w.timeout/2 })
	byName := lo.KeyBy(suspects, agentPod.name)
	failure := &protocol.Failure{Time: now, Reason: protocol.ReasonStalled}
	failure.Error = fmt.Sprintf("No %s for %v", lo.Ternary(w.byHeartbeat, "heartbeat", "output or progress"), w.timeout)
	for _, group := range groups {
		if process, found := lo.Find(group.Processes, func(p stacks.Process) bool { return lo.HasKey(byName, p.Pod) }); found {
			failure.Error, failure.Message = failure.Error+"; "+group.Summary(len(groups) == 1), process.Frames
			// Where all are alike, no rank is more to blame than another.
			if len(groups) > 1 || len(group.Processes) == 1 {
				failure.Rank = process.Rank
			}
			failure.Clean()
			return byName[process.Pod].pod, failure
		}
	}
	return lo.FindOrElse(suspects, suspects[0], func(a agentPod) bool { return a.Heartbeat != "" }).pod, failure
}

func processesOf(agents []agentPod) (processes []stacks.Process) {
	for _, a := range agents {
		for _, stack := range lo.FromPtr(a.Stacks).Processes {
			processes = append(processes, stacks.Process{Stack: stack, Pod: a.name()})
		}
	}
	return processes
}
