//go:build linux

package agent

import (
	"fmt"
	"os"
	"syscall"
	"time"

	"github.com/trainyard-dev/trainyard/internal/agent/evidence"
	"github.com/trainyard-dev/trainyard/internal/agent/protocol"
)

const (
	// checkInterval is how often the agent looks at the heartbeat file and the processes.
	checkInterval = time.Second
	// deliveryTimeout is how long a crash may wait for the controller to hear of it. That allows for a change of leader.
	deliveryTimeout = 30 * time.Second
	// pingTimeout ends before a successor's wait at the fence does.
	pingTimeout = time.Second
)

// run is one start of the program.
type run struct {
	protocol.Program
	// code is the program's exit code. log is the end of its output.
	code int
	log  []byte
	// stopFor is the number of the start that it was ordered to stop for, or 0.
	stopFor int32
	// endsContainer means that no other start may follow in this container.
	endsContainer bool
}

func cannotStart(err error) *run {
	fmt.Fprintln(os.Stderr, err)
	failure := &protocol.Failure{Time: time.Now(), ExitCode: new(int32(startError)), Error: err.Error(), Message: err.Error()}
	failure.Clean()
	return &run{code: startError, endsContainer: true, Program: protocol.Program{Failure: failure}}
}

func superseded() *protocol.Failure {
	return &protocol.Failure{Time: time.Now(), Error: "Stopped, because a later pod of this job, role and index has claimed the workspace"}
}

// runProgram returns when the program has ended, with the evidence of how.
func (a *agent) runProgram(start *protocol.Start, earlierRunMillis *int64) *run {
	a.fence.StopAbsent(start.Present)
	r := &run{Program: protocol.Program{Start: start.Number, StartTime: time.Now(), EarlierRunMillis: earlierRunMillis}}
	oomKills := countOOMKills()
	a.life.restart(r.StartTime)
	process, err := a.startProgram(a.prepare(start))
	if err != nil {
		return cannotStart(err)
	}
	if a.InPlace {
		a.client.Send(protocol.Report{Program: new(r.Program)})
	}
	(&supervisor{agent: a, run: r, process: process}).supervise()

	r.EndTime, r.log = time.Now(), a.relay.Tail()
	if r.code == 0 && r.Failure == nil && !a.inGracePeriod.Load() {
		r.Failure = evidence.BehindSuccess(r.log, r.EndTime)
	}
	switch {
	case r.Failure != nil:
		// It may have exited 0 all the same, as just before it was killed.
		r.code = max(r.code, 1)
		if r.Failure.Reason == protocol.ReasonStalled {
			r.Failure.Time = r.EndTime
		}
	case a.inGracePeriod.Load():
		r.Failure = a.tracker.Stop(r.EndTime)
	case r.code != 0:
		r.Failure = a.tracker.Explain(int32(r.code), r.EndTime, r.log)
	}
	if r.Failure != nil {
		evidence.AddLogEnd(r.Failure, r.log)
	}
	// Only the kubelet can report that, and the next start would meet the same limit.
	r.endsContainer = r.endsContainer || r.Failure != nil && countOOMKills() > oomKills
	return r
}

// supervisor watches over a program that runs. It sets the run's Failure only if it has killed the program for that.
type supervisor struct {
	*agent
	run *run
	// process is nil once it has exited, while others may still be saving.
	process *child
	// graceEnd is set while the program stops on an order.
	graceEnd <-chan time.Time
	// undelivered is set while the controller may not have heard of the crash retried, which was sent with that serial.
	undelivered <-chan time.Time
	retried     *protocol.Failure
	serial      int64
	// ping is the serial of a report that the controller has to confirm by pingDue.
	ping    int64
	pingDue <-chan time.Time
}

func (s *supervisor) supervise() {
	check := time.NewTicker(checkInterval)
	defer check.Stop()
	exited, saved, fenced := s.process.exited, make(chan struct{}), s.fence.Superseded()
	for {
		select {
		case status := <-exited:
			if s.run.code = exitCode(status); !s.inGracePeriod.Load() || s.run.Failure != nil {
				return
			}
			s.process = nil
			background(func() {
				defer close(saved)
				s.children.awaitSavers(status, s.tracker.SignalledWorkers())
			})
		case <-saved:
			return
		case received := <-s.signals:
			s.forward(received.(syscall.Signal))
		case <-s.orders.arrived:
			s.carryOut(s.orders.take())
		case <-s.graceEnd:
			s.run.Killed = s.children.killProgram()
		case <-fenced:
			fenced = nil
			s.giveWay()
		case <-s.pingDue:
			s.giveWay()
		case crash := <-s.retries:
			s.reportRetried(crash)
		case <-s.undelivered:
			// Only the container's end can get the crash counted now.
			if s.undelivered = nil; !s.client.HasArrived(s.serial) && s.client.Problem() != nil {
				s.fail(s.retried)
			}
		case now := <-check.C:
			s.tracker.Sweep(now)
			quiet, heartbeat := s.life.check(now)
			if heartbeat == protocol.HeartbeatTouched && s.StallTimeout > 0 && quiet > s.StallTimeout && s.run.Failure == nil && s.client.Problem() != nil {
				s.fail(s.stalledAlone(now))
			}
		}
	}
}

// giveWay kills a program whose pod has a successor. A runtime's own failurePolicy may start one while a deleted pod still saves.
// That save goes on for as long as the controller keeps answering, which shows that the node is not cut off.
func (s *supervisor) giveWay() {
	if s.toldToStop && s.client.HasArrived(s.ping) {
		s.ping, s.pingDue = s.client.Send(protocol.Report{}), time.After(pingTimeout)
		return
	}
	s.run.Failure, s.run.endsContainer = superseded(), true
	s.children.killProgram()
}

func (s *supervisor) forward(signal syscall.Signal) {
	if signal == syscall.SIGTERM && !s.toldToStop {
		// From here on, the kubelet keeps the time.
		s.toldToStop, s.graceEnd = true, nil
		if s.run.Failure != nil {
			return
		}
		// This stays if the kubelet kills the container at the end of its grace period.
		s.writeEnding(protocol.Ending{Failure: s.tracker.Stop(time.Now()), ToldToStop: true})
		// A second SIGTERM could cut short the save that the first has begun.
		if s.inGracePeriod.Swap(true) {
			return
		}
	}
	if s.process != nil {
		s.process.signal(signal)
	}
}

func (s *supervisor) carryOut(orders protocol.Orders) {
	if orders.Fail != nil {
		s.fail(orders.Fail)
	}
	stop := orders.Stop
	if !s.InPlace || stop == nil || stop.For <= s.run.Start {
		return
	}
	s.run.stopFor = max(s.run.stopFor, stop.For)
	if s.run.Failure == nil && !s.inGracePeriod.Swap(true) {
		s.tracker.Stop(time.Now())
		s.graceEnd = time.After(time.Duration(stop.GraceSeconds) * time.Second)
		s.process.signal(syscall.SIGTERM)
	}
}

// fail kills the program. SIGTERM could start a save that a program in this state would never finish.
func (s *supervisor) fail(failure *protocol.Failure) {
	if s.run.Failure != nil || s.inGracePeriod.Load() {
		return
	}
	// A process may hang in its exit hooks after an exception, as JAX's do. The exception then says more than the stall.
	if own := s.tracker.Stop(time.Now()); own != nil && own.Reason == "" && failure.Reason == protocol.ReasonStalled {
		failure = own
	}
	s.run.Failure = failure
	s.children.killProgram()
}

func (s *supervisor) reportRetried(crash *protocol.Failure) {
	tail := s.relay.Tail()
	evidence.AddLogEnd(crash, tail)
	s.retried, s.serial = crash, s.client.Send(protocol.Report{Retried: new(*crash), Log: &protocol.Log{Time: crash.Time, Text: tail}})
	if s.undelivered == nil {
		s.undelivered = time.After(deliveryTimeout)
	}
}
