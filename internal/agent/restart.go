//go:build linux

package agent

import (
	"fmt"
	"os"
	"syscall"
	"time"

	"github.com/trainyard-dev/trainyard/internal/agent/protocol"
)

const (
	// answerTimeout is how long a failure waits for the answer of a controller that is connected.
	answerTimeout = 5 * time.Minute
	// holdCheckInterval is how soon a failure ends its container once the controller is known to be out of reach.
	holdCheckInterval = 100 * time.Millisecond
)

// mayStartAgain reports whether to keep the container after its program has ended.
func (a *agent) mayStartAgain(last *run) bool {
	return a.InPlace && !a.toldToStop && !last.endsContainer && (last.stopFor > 0 || last.code != 0 && !a.client.IsCutOff(deliveryTimeout))
}

// awaitStart reports how the last run has ended, removes what that has left, and returns the next start. It returns nil if the
// container is to end.
//
// A failure that gets no answer ends the container, and is judged from its termination message. Any other wait has no
// limit here: the job's status knows of it, and the controller replaces a pod that it can't reach.
func (a *agent) awaitStart(last *run) (start *protocol.Start) {
	last.Failure = a.withProgramMessage(last.Failure)
	a.client.Send(protocol.Report{Program: new(last.Program), Log: last.takeLog()})
	cleared := make(chan struct{})
	background(func() {
		defer close(cleared)
		if !last.Waiting {
			a.leftovers.clear()
		}
	})
	check := time.NewTicker(holdCheckInterval)
	defer check.Stop()
	for clearing := cleared; ; {
		select {
		case <-clearing:
			clearing = nil
		case <-a.orders.arrived:
			orders := a.orders.take()
			if orders.Exit {
				return nil
			}
			if stop := orders.Stop; stop != nil && stop.For > last.Start {
				last.stopFor = max(last.stopFor, stop.For)
			}
			if orders.Start != nil && (last.Waiting || orders.Start.Number > last.Start) {
				start = orders.Start
			}
		case received := <-a.signals:
			if a.toldToStop = received == syscall.SIGTERM; a.toldToStop {
				return nil
			}
		case <-a.fence.Superseded():
			return nil
		case <-check.C:
			if last.Waiting || last.stopFor > 0 {
				check.Stop()
			} else if a.client.IsCutOff(deliveryTimeout) || time.Since(last.EndTime) > answerTimeout {
				return nil
			}
		}
		switch {
		case clearing != nil:
		case start != nil && start.Number >= last.stopFor:
			return start
		case last.StoppedFor < last.stopFor:
			last.StoppedFor = last.stopFor
			a.client.Send(protocol.Report{Program: new(last.Program)})
		}
	}
}

// takeLog returns the log of a run's own failure, once.
func (r *run) takeLog() *protocol.Log {
	text := r.log
	if r.log = nil; text == nil || r.Failure == nil || r.Failure.Reason == protocol.ReasonPeerLost {
		return nil
	}
	return &protocol.Log{Time: r.Failure.Time, Text: text}
}

// forgetLastStart keeps the evidence of one start from being taken for the next one's.
func (a *agent) forgetLastStart() {
	fmt.Fprintln(a.stderr, "--- Trainyard starts the program again ---")
	a.relay.ForgetTail()
	a.tracker.Reset()
	a.standbys.Restart()
	a.inGracePeriod.Store(false)
	a.programMessage = ""
	_ = os.Truncate(a.TerminationLog, 0)
	select {
	case <-a.retries:
	default:
	}
}
