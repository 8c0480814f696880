//go:build linux

// Package agent runs a training container's program, and is Trainyard's eyes and hands in the pod. It decides nothing: it
// reports, and does as it is told. Whatever part of it can't start is left out, since the program has to run all the same.
package agent

import (
	"context"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/trainyard-dev/trainyard/internal/agent/evidence"
	"github.com/trainyard-dev/trainyard/internal/agent/output"
	"github.com/trainyard-dev/trainyard/internal/agent/protocol"
	"github.com/trainyard-dev/trainyard/internal/agent/rpc"
	"github.com/trainyard-dev/trainyard/internal/recovery"
)

// Config is how the plugin has set the agent up.
type Config struct {
	// Folder is where Install has put the agent.
	Folder string
	// Endpoint has no address if the controller serves no agents.
	Endpoint  rpc.Endpoint
	TokenFile string
	// TerminationLog is the container's terminationMessagePath.
	TerminationLog string
	// StallTimeout is zero if a stall is no failure.
	StallTimeout time.Duration
	// KeepPythonPath leaves the hook off PYTHONPATH, for a command that uses that as a single folder.
	KeepPythonPath bool
	// KeepUserBase leaves PYTHONUSERBASE to a framework plugin's sitecustomize.py, which then imports the hook.
	KeepUserBase bool

	// LogFolder is empty if the job has no workspace.
	LogFolder, LogName string
	LogBytes           int64
	// At most one of these is set. ScratchOutput is an output folder that ends with the pod. DownloadsClaim is a workspace
	// that was made only for downloads.
	ScratchOutput, DownloadsClaim string
}

const (
	// checkInterval is how often the agent looks at the heartbeat file and the processes.
	checkInterval = time.Second
	// deliveryTimeout is how long a crash may wait for the controller to hear of it. That allows for a change of leader.
	deliveryTimeout = 30 * time.Second
	// exitTimeout bounds the wait for the controller and the workspace once the program has ended.
	exitTimeout = 2 * time.Second
	// startError is the exit code with which container runtimes report a command that can't be started.
	startError = 128
)

type agent struct {
	Config
	started time.Time
	relay   output.Relay
	tracker *evidence.Tracker
	dumps   *dumps
	life    *life
	client  *rpc.Client
	// keepLog ends the writing of the workspace's log, and closes the channel when that is done.
	keepLog func() <-chan struct{}

	// failures takes the controller's order to fail, and retries the crashes that a launcher has retried.
	failures, retries chan *protocol.Failure
	toldToStop        atomic.Bool
	foundOutput       atomic.Bool
	// programMessage is what the program has written to the termination log itself.
	programMessage string
}

// Run runs a command, and returns its exit code.
func Run(config Config, command []string) int {
	a := &agent{Config: config, started: time.Now(), failures: make(chan *protocol.Failure, 1), retries: make(chan *protocol.Failure, 1)}
	a.dumps = &dumps{folder: filepath.Join(a.Folder, stacksFolder)}
	a.tracker = evidence.NewTracker(a.dumps)
	a.life = newLife(filepath.Join(a.Folder, protocol.HeartbeatFile), &a.relay)
	a.client = &rpc.Client{Endpoint: a.Endpoint, Token: a.readToken, Pulse: a.pulse, Obey: a.obey}

	signals := make(chan os.Signal, 64)
	signal.Notify(signals, forwardedSignals()...)
	// Without a handler, Go would exit when the container runtime closes the agent's output.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)

	a.startLog()
	program, err := startProgram(command, a.startServices(command[0]), &a.relay)
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		failure := &protocol.Failure{Time: time.Now(), ExitCode: new(int32(startError)), Error: err.Error(), Message: err.Error()}
		failure.Clean()
		a.writeEnding(protocol.Ending{Failure: failure, Exited: true})
		return startError
	}
	if a.Endpoint.Address != "" {
		background(func() { a.client.Run(context.Background()) })
	}
	background(a.watchScratchOutput)
	return a.finish(a.supervise(program, signals))
}

// background runs a part of the agent whose failure must not end the training.
func background(work func()) {
	go func() { _ = recovery.Call(work) }()
}

// supervise returns when the program has ended, with the failure for which the agent has ended it, if any.
func (a *agent) supervise(p *program, signals <-chan os.Signal) (code int, imposed *protocol.Failure) {
	var undelivered <-chan time.Time
	var retried *protocol.Failure
	var serial int64
	fail := func(failure *protocol.Failure) {
		if imposed == nil && !a.toldToStop.Load() {
			// A process may hang in its exit hooks after an exception, as JAX's do. The exception then says more than the stall.
			if own := a.tracker.Stop(time.Now()); own != nil && own.Reason == "" && failure.Reason == protocol.ReasonStalled {
				failure = own
			}
			// SIGTERM could start a save that a program in this state would never finish.
			imposed = failure
			p.killAll()
		}
	}
	check := time.NewTicker(checkInterval)
	defer check.Stop()
	for {
		select {
		case status := <-p.exited:
			if a.toldToStop.Load() && imposed == nil {
				p.awaitSavers(status, a.tracker.SignalledWorkers())
			}
			return exitCode(status), imposed
		case received := <-signals:
			if received == syscall.SIGTERM && imposed == nil && !a.toldToStop.Swap(true) {
				// This stays if the kubelet kills the container at the end of its grace period.
				a.writeEnding(protocol.Ending{Failure: a.tracker.Stop(time.Now()), ToldToStop: true})
			}
			p.signal(received.(syscall.Signal))
		case failure := <-a.failures:
			fail(failure)
		case retried = <-a.retries:
			tail := a.relay.Tail()
			evidence.AddLogEnd(retried, tail)
			serial = a.client.Send(protocol.Report{Retried: new(*retried), Log: &protocol.Log{Time: retried.Time, Text: tail}})
			if undelivered == nil {
				undelivered = time.After(deliveryTimeout)
			}
		case <-undelivered:
			// Only the container's end can get the crash counted now.
			if undelivered = nil; !a.client.HasArrived(serial) && a.client.Problem() != nil {
				fail(retried)
			}
		case now := <-check.C:
			a.tracker.Sweep(now)
			if quiet, heartbeat := a.life.check(now); heartbeat == protocol.HeartbeatTouched && a.StallTimeout > 0 && quiet > a.StallTimeout &&
				imposed == nil && a.client.Problem() != nil {
				fail(a.stalledAlone(now))
			}
		}
	}
}

// finish leaves the evidence of how the program has ended, and returns the container's exit code.
func (a *agent) finish(code int, imposed *protocol.Failure) int {
	now, tail := time.Now(), a.relay.Tail()
	ending := protocol.Ending{ToldToStop: a.toldToStop.Load(), Exited: true}
	switch {
	case imposed != nil:
		// The program may have exited 0 just before it was killed.
		code, ending.Failure = max(code, 1), imposed
		if imposed.Reason == protocol.ReasonStalled {
			imposed.Time = now
		}
	case ending.ToldToStop:
		ending.Failure = a.tracker.Stop(now)
	case code != 0:
		ending.Failure = a.tracker.Explain(int32(code), now, tail)
	}
	if ending.Failure != nil {
		evidence.AddLogEnd(ending.Failure, tail)
	}
	a.writeEnding(ending)

	ctx, cancel := context.WithTimeout(context.Background(), exitTimeout)
	defer cancel()
	var parts sync.WaitGroup
	parts.Go(func() {
		if ending.Failure != nil && ending.Failure.Reason != protocol.ReasonPeerLost {
			a.client.Send(protocol.Report{Log: &protocol.Log{Time: ending.Failure.Time, Text: tail}})
		}
		if a.Endpoint.Address != "" {
			a.client.Flush(ctx)
		}
	})
	logged := a.keepLog()
	if ending.Output = a.lookForOutput(ctx); ending.Output != "" {
		a.writeEnding(ending)
	}
	select {
	case <-logged:
	case <-ctx.Done():
	}
	parts.Wait()
	return code
}

// writeEnding fills the termination log. If that fails, the kubelet takes the end of the container's log in its place.
func (a *agent) writeEnding(ending protocol.Ending) {
	if text, err := os.ReadFile(a.TerminationLog); err == nil && len(text) > 0 && protocol.ParseEnding(string(text)) == nil {
		a.programMessage = string(text)
	}
	switch {
	case a.programMessage == "":
	case ending.Failure == nil && !ending.ToldToStop:
		// A pipeline may read a result from the message of a program that has succeeded.
		return
	case ending.Failure != nil && ending.Failure.Reason == "" && !strings.Contains(ending.Failure.Message, strings.TrimSpace(a.programMessage)):
		failure := *ending.Failure
		failure.Message += "\n" + a.programMessage
		failure.Clean()
		ending.Failure = &failure
	}
	_ = os.WriteFile(a.TerminationLog, []byte(ending.Encode()), 0o666)
}

func (a *agent) readToken() (string, error) {
	token, err := os.ReadFile(a.TokenFile)
	return string(token), err
}

func (a *agent) pulse() protocol.Report {
	quiet, heartbeat := a.life.check(time.Now())
	report := protocol.Report{QuietMillis: quiet.Milliseconds(), Heartbeat: heartbeat}
	if a.foundOutput.Load() {
		report.Output = protocol.OutputFound
	}
	return report
}

func (a *agent) obey(orders protocol.Orders) {
	if orders.TakeStacks {
		background(func() { a.client.Send(protocol.Report{Stacks: a.takeStacks()}) })
	}
	if orders.Fail != nil {
		offer(a.failures, orders.Fail)
	}
}

// offer drops a value if the channel is full.
func offer[T any](channel chan<- T, value T) {
	select {
	case channel <- value:
	default:
	}
}

// startLog has the program's output kept in the workspace too.
func (a *agent) startLog() {
	ctx, stop := context.WithCancel(context.Background())
	done := make(chan struct{})
	a.keepLog = func() <-chan struct{} {
		stop()
		return done
	}
	if a.LogFolder == "" {
		close(done)
		return
	}
	file := output.NewFile(a.LogFolder, a.LogName, a.LogBytes)
	_, _ = fmt.Fprintln(file, a.started.UTC().Format(protocol.StartLine))
	a.relay.Copy = file
	background(func() {
		defer close(done)
		file.Run(ctx)
	})
}
