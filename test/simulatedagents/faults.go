package simulatedagents

import (
	"time"

	"github.com/trainyard-dev/trainyard/internal/agent/protocol"
)

// Crash has the program fail with an error of one line. Like the four methods below, it reports false, and does nothing,
// if the program was not running.
func (a *Agent) Crash(line string) bool {
	return a.end(1, &protocol.Failure{ExitCode: new(int32(1)), Error: line, Message: line})
}

// FailWith has the program fail with this evidence, which needs an exit code and no times.
func (a *Agent) FailWith(failure protocol.Failure) bool { return a.end(*failure.ExitCode, &failure) }

// LosePeer has the program fail as it does when another pod's has.
func (a *Agent) LosePeer() bool {
	const line = "RuntimeError: Connection closed by peer"
	return a.end(1, &protocol.Failure{ExitCode: new(int32(1)), Reason: protocol.ReasonPeerLost, Error: line, Message: line})
}

// RunOutOfMemory has the kernel kill the program, which ends the container.
func (a *Agent) RunOutOfMemory() (ran bool) {
	a.change(func() {
		if ran = a.runs(); ran {
			a.ranOutOfMemory = true
			a.endProgram(killed, &protocol.Failure{ExitCode: new(int32(killed))})
		}
	})
	return ran
}

// Finish has the program exit 0.
func (a *Agent) Finish() bool { return a.end(0, nil) }

// ReportProgress has the program say that it is so many percent done.
func (a *Agent) ReportProgress(percent int32) {
	a.client.Send(protocol.Report{Progress: &protocol.Progress{Percentage: &percent}})
}

// Send sends any other report.
func (a *Agent) Send(report protocol.Report) { a.client.Send(report) }

func (a *Agent) end(code int32, failure *protocol.Failure) (ran bool) {
	a.change(func() {
		if ran = a.runs(); ran {
			a.endProgram(code, failure)
		}
	})
	return ran
}

// Age has the program run for a minute already, so that its crash is no crash loop. The pod has to be aged too. The
// controller doesn't believe that of a start which it has ordered itself.
func (a *Agent) Age() {
	a.change(func() { a.program.StartTime = time.Now().Add(-time.Minute) })
}

// Lag has the agent take this long to carry out an order or to notice its program's end. Its signs of life stay on time.
func (a *Agent) Lag(delay time.Duration) { a.change(func() { a.lag = delay }) }

// Pause freezes the agent as SIGSTOP would, until Resume. Its program runs on, and its connection stays open until that times out.
func (a *Agent) Pause() {
	a.change(func() {
		if a.resumed == nil {
			a.resumed = make(chan struct{})
		}
	})
}

// Resume undoes Pause.
func (a *Agent) Resume() {
	a.change(func() {
		if a.resumed != nil {
			close(a.resumed)
			a.resumed = nil
		}
	})
}

// Vanish ends the agent and its program as a power cut would: nobody is told, and the pod goes on looking as if it ran.
func (a *Agent) Vanish() {
	a.Pause()
	a.end(killed, nil)
}

// CutOff closes the agent's connection, and lets it make no other until Reconnect. Its program runs on.
func (a *Agent) CutOff() {
	a.change(func() {
		a.isCutOff = true
		a.hangUp()
	})
}

// Reconnect undoes CutOff.
func (a *Agent) Reconnect() { a.change(func() { a.isCutOff = false }) }
