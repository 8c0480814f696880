package decision

import (
	"cmp"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	jobset "sigs.k8s.io/jobset/api/jobset/v1alpha2"

	"github.com/trainyard-dev/trainyard/internal/agent/protocol"
	"github.com/trainyard-dev/trainyard/internal/nextstart"
	"github.com/trainyard-dev/trainyard/internal/observed"
	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
)

// Where programs restart in place, a container outlives its program. This file reads the programs' states from the agents'
// reports, and gives the orders that bring them in line with the status.

// ProgramOrder is an order for one pod's agent. It has one of Stop, Start and Exit.
type ProgramOrder struct {
	Pod *observed.Pod
	protocol.Orders
}

// programOf returns nil if a pod's agent has not told of its program.
func (v *view) programOf(pod *observed.Pod) *protocol.Program {
	if !v.status.Attempt.InPlace {
		return nil
	}
	return v.Observed.Agents.Of(pod).Program
}

// holdsFailure reports whether a pod runs on, though its program has failed.
func (v *view) holdsFailure(pod *observed.Pod) bool {
	program := v.programOf(pod)
	return program != nil && program.Failure != nil && pod.State == observed.PodRunning && pod.MayRun && pod.Stop == nil && !v.nodeIsLost(pod)
}

// asIfProgramWereContainer returns the pod as it would be if its container had begun with the program's latest start, and ended with it.
// So a failure has the same cause, time and cost, whichever step answers it.
func asIfProgramWereContainer(v *view, r *role, pod *observed.Pod) *observed.Pod {
	program := v.programOf(pod)
	if program == nil || program.Waiting || program.Start == 0 && program.Failure == nil {
		return pod
	}
	// A time that is far off could be made to start the count against the limit afresh.
	latest := v.Now.Add(maxCrashAge)
	changed := *pod
	changed.Started = lo.Latest(pod.Started, lo.Earliest(program.StartTime, latest))
	switch isAnswered := r.isRestarting(r.index(pod)) && program.Start < r.restart.AnsweredBelow; {
	case isAnswered && pod.Ending != nil:
		changed.Ending = &protocol.Ending{ToldToStop: pod.Ending.ToldToStop, Exited: pod.Ending.Exited}
	case !isAnswered && v.holdsFailure(pod):
		const killed = 137
		changed.State, changed.Reason, changed.ExitCode = observed.PodFailed, "Error", cmp.Or(program.Failure.ExitCode, new(int32(killed)))
		changed.Ending = &protocol.Ending{Failure: program.Failure, Exited: true}
		changed.Finished = lo.Latest(changed.Started, lo.Earliest(program.EndTime, latest))
	}
	return &changed
}

// hasStopped reports whether a pod's agent is ready for the start that its role is restarting for.
func hasStopped(v *view, r *role, pod *observed.Pod) bool {
	program := v.programOf(pod)
	return program != nil && program.StoppedFor >= r.restart.Number
}

// hasStartedAgain reports whether a pod's agent has made that start.
func hasStartedAgain(v *view, r *role, pod *observed.Pod) bool {
	program := v.programOf(pod)
	return program != nil && !program.Waiting && program.Start >= r.restart.Number
}

// gracePeriod is the time that a role's program has between SIGTERM and SIGKILL.
func (r *role) gracePeriod() time.Duration {
	seconds := *cmp.Or(r.Pod().Spec.TerminationGracePeriodSeconds, new(int64(corev1.DefaultTerminationGracePeriodSeconds)))
	return time.Duration(min(seconds, 365*24*60*60)) * time.Second
}

// endContainer has the agent of a pod that holds a failure exit. The failure is then answered as that of any pod.
func (d *draft) endContainer(pod *observed.Pod) {
	d.orders.Programs = append(d.orders.Programs, ProgramOrder{pod, protocol.Orders{Exit: true}})
}

// orderPrograms gives the orders to stop and to start, and the addresses of new pods.
func orderPrograms(d *draft) {
	if !d.status.Attempt.InPlace {
		return
	}
	changes := sync.OnceValue(func() map[string]protocol.Start {
		starts, err := nextStarts(d.view)
		d.plugins.err = cmp.Or(d.plugins.err, err)
		return starts
	})
	for _, r := range d.roles {
		mayStart := sync.OnceValue(func() bool { return dependenciesRun(d.view, r) })
		firstMember := int32(0)
		for r.joining.Has(firstMember) {
			firstMember++
		}
		for _, pod := range r.pods {
			program, index := d.programOf(pod), r.index(pod)
			number, restarts := d.status.Attempt.RestartsInPlace, r.isRestarting(index)
			if restarts {
				number = r.restart.Number
			}
			switch {
			case !d.attemptIsLive() && d.holdsFailure(pod):
				// A pod that has ended by itself keeps its log when the job ends.
				d.endContainer(pod)
			case !d.attemptIsLive() || program == nil || !pod.MayRun || pod.Stop != nil || r.isRetired(pod):
			case r.isStopping(index):
				if !hasStopped(d.view, r, pod) {
					stop := &protocol.Stop{For: number, GraceSeconds: int64(r.gracePeriod().Seconds())}
					d.orders.Programs = append(d.orders.Programs, ProgramOrder{pod, protocol.Orders{Stop: stop}})
				}
			case !r.matters(pod) || r.joining.Has(index):
			case program.Waiting || restarts && program.Start < number:
				if start, known := changes()[r.Name]; known && mayStart() {
					start.Number = number
					if r.resizable && index == firstMember {
						start.Present = presentIndexes(r)
					}
					d.orders.Programs = append(d.orders.Programs, ProgramOrder{pod, protocol.Orders{Start: &start}})
				}
			}
			if isNewMember(d.view, r, pod) {
				host := d.Plan.Hostname(r.Role, strconv.Itoa(int(pod.JobIndex)), strconv.Itoa(int(pod.PodIndex)))
				d.orders.Hosts = append(d.orders.Hosts, protocol.Host{Name: host + "." + d.Plan.Subdomain(pod.Attempt), IP: pod.IP})
			}
		}
	}
}

// presentIndexes lists those that have a pod on a node. A pod of any other that still runs is on a node that was cut off.
func presentIndexes(r *role) []int32 {
	return lo.FilterMap(r.pods, func(pod *observed.Pod, _ int) (int32, bool) { return r.index(pod), pod.MayRun && isScheduled(pod) })
}

// nextStarts returns the changes to each role's command and variables for a start now.
func nextStarts(v *view) (map[string]protocol.Start, error) {
	created, next := v.Plan.AttemptOf(v.status), v.Plan.AttemptOf(v.status)
	created.Nodes, next.Start = v.status.Attempt.InitialNodes, max(v.status.Attempt.RestartsInPlace, 1)
	for _, r := range v.roles {
		next.Nodes -= r.joining.Len()
		if r.Role == v.Plan.Trainer && r.restart != nil {
			// Its programs may find each other by this number, and another role may take the next one meanwhile.
			next.Start = r.restart.Number
		}
	}
	return nextstart.Changes(v.Chain, v.Plan, created, next)
}

// dependenciesRun keeps the order of dependsOn among roles that restart together.
func dependenciesRun(v *view, r *role) bool {
	return !slices.ContainsFunc(r.Job.DependsOn, func(dependency jobset.DependsOn) bool {
		other := v.role(dependency.Name)
		if other == nil || r.restart == nil || other.restart == nil || other.restart.Number != r.restart.Number {
			return false
		}
		return other.countPods(func(pod *observed.Pod) bool { return pod.Ready && hasStartedAgain(v, other, pod) })+other.countEnded() < other.countMembers()
	})
}

// isNewMember reports whether a pod's peers are about to look its name up, or may have been given an outdated answer for it.
func isNewMember(v *view, r *role, pod *observed.Pod) bool {
	index := r.index(pod)
	return pod.AwaitsStart && pod.IP != "" && pod.MayRun && v.attemptIsLive() && r.matters(pod) && !r.joining.Has(index) && !r.isStopping(index) &&
		(pod.Started.IsZero() || !v.hasPassed(pod.Started.Add(protocol.HostLifetime)))
}

// mustAwaitStart reports whether the program of a pod that is let through its gate now has to wait for an order.
func mustAwaitStart(v *view, r *role, index int32, hearsAll bool) bool {
	attempt := v.status.Attempt
	switch {
	case !attempt.InPlace || !r.RestartsInPlace():
		return false
	case r.joining.Has(index) || r.isRestarting(index):
		return true
	case r.startedElastic:
		return false
	}
	mayHaveNewSize := attempt.MaxNodes > 0 && attempt.RestartsInPlace > 0
	// Its peers run on, and get its address together with that order.
	replacesOnePod := r.Restart.Scope == api.ScopePod && r.replacing.Has(index) && hearsAll
	return mayHaveNewSize || replacesOnePod
}
