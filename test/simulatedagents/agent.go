package simulatedagents

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/trainyard-dev/trainyard/internal/agent/protocol"
	"github.com/trainyard-dev/trainyard/internal/agent/rpc"
	"github.com/trainyard-dev/trainyard/pkg/plan"
)

// These are the real agent's, in internal/agent. So are the rules of this file.
const deliveryTimeout, answerTimeout, holdCheckInterval = 30 * time.Second, 5 * time.Minute, 100 * time.Millisecond

// The exit codes of a program that gets SIGTERM, and SIGKILL.
const terminated, killed = 143, 137

var errCutOff = errors.New("the test has cut the agent off")

// Agent is one pod's agent, with its program. The program runs until the test or the controller ends it.
type Agent struct {
	// Pod is as it was when it began to run.
	Pod *corev1.Pod

	fleet   *Fleet
	client  *rpc.Client
	inPlace bool
	// container ends with the pod's container, and fleetContext with the Fleet.
	container, fleetContext context.Context
	endContainer            context.CancelFunc
	wake                    chan struct{}

	mutex   sync.Mutex
	program protocol.Program
	starts  []ProgramStart
	// code is the exit code of the program's last start.
	code                          int32
	isEndReported, ranOutOfMemory bool
	// orders are those that it has yet to look at. stopFor and start are what it keeps of the others.
	orders     protocol.Orders
	stopFor    int32
	start      *protocol.Start
	toldToStop bool

	lag, quiet time.Duration
	// resumed is open while it is paused.
	resumed  chan struct{}
	isCutOff bool
	hangUp   context.CancelFunc
}

// ProgramStart is one start of a pod's program: the controller's order, or an empty one if it started with its pod.
type ProgramStart struct {
	protocol.Start
	Time time.Time
}

func startAgent(ctx context.Context, f *Fleet, pod *corev1.Pod) *Agent {
	a := &Agent{Pod: pod, fleet: f, fleetContext: ctx, wake: make(chan struct{}, 1), hangUp: func() {}}
	a.container, a.endContainer = context.WithCancel(ctx)
	_, a.inPlace = flagOf(pod, "--in-place")
	token := sync.OnceValues(func() (string, error) { return a.requestToken(a.container) })
	a.client = &rpc.Client{Endpoint: endpointOf(pod), Obey: a.receive}
	a.client.Token = func() (string, error) {
		if locked(a, func() bool { return a.isCutOff }) {
			return "", errCutOff
		}
		return token()
	}
	a.client.Pulse = func() protocol.Report {
		a.awaitResume()
		return protocol.Report{QuietMillis: locked(a, func() time.Duration { return a.quiet }).Milliseconds()}
	}
	if a.inPlace && pod.Annotations[plan.AwaitsStartAnnotation] != "" {
		a.program.Waiting, a.code = true, 1
		a.report()
	} else {
		a.startProgram(protocol.Start{})
	}
	f.goroutines.Go(a.stayConnected)
	f.goroutines.Go(a.work)
	return a
}

func locked[T any](a *Agent, read func() T) T {
	a.mutex.Lock()
	defer a.mutex.Unlock()
	return read()
}

// change alters the agent's state, and has it look at that again.
func (a *Agent) change(alter func()) {
	a.mutex.Lock()
	defer a.mutex.Unlock()
	alter()
	select {
	case a.wake <- struct{}{}:
	default:
	}
}

// Program returns the state of the program.
func (a *Agent) Program() protocol.Program {
	return locked(a, func() protocol.Program { return a.program })
}

// QuietFor has the agent say from now on that its program has shown no sign of life for this long.
func (a *Agent) QuietFor(quiet time.Duration) { a.change(func() { a.quiet = quiet }) }

// Starts returns every start of the program, in order.
func (a *Agent) Starts() []ProgramStart {
	return locked(a, func() []ProgramStart { return slices.Clone(a.starts) })
}

// Runs reports whether the program runs.
func (a *Agent) Runs() bool { return locked(a, a.runs) }

// Connected reports whether a controller has accepted the agent, as far as the agent knows.
func (a *Agent) Connected() bool { return a.client.Problem() == nil }

func (a *Agent) runs() bool { return a.program.Runs() && a.container.Err() == nil }

func (a *Agent) stayConnected() {
	for a.container.Err() == nil {
		connection, hangUp := context.WithCancel(a.container)
		a.change(func() { a.hangUp = hangUp })
		a.client.Run(connection)
	}
}

func (a *Agent) receive(orders protocol.Orders) {
	if orders.Fail != nil || orders.Stop != nil || orders.Start != nil || orders.Exit {
		a.change(func() { a.orders = a.orders.Then(orders) })
	}
}

// follow takes in a change of the pod. kwok ends a pod that is deleted, and until then its program runs on.
func (a *Agent) follow(pod *corev1.Pod) {
	if hasEnded(pod) {
		a.kill()
	} else if pod.DeletionTimestamp != nil {
		a.change(func() { a.toldToStop = true })
	}
}

func (a *Agent) kill() {
	a.change(func() {
		a.endContainer()
		a.fleet.noteEnd(a)
	})
}

func (a *Agent) awaitResume() {
	if resumed := locked(a, func() chan struct{} { return a.resumed }); resumed != nil {
		select {
		case <-resumed:
		case <-a.container.Done():
		}
	}
}

// work lasts as long as the container.
func (a *Agent) work() {
	for {
		var check <-chan time.Time
		if locked(a, a.holdsFailure) {
			check = time.After(holdCheckInterval)
		}
		select {
		case <-a.container.Done():
			return
		case <-check:
		case <-a.wake:
		}
		select {
		case <-a.container.Done():
		case <-time.After(locked(a, func() time.Duration { return a.lag })):
		}
		a.awaitResume()
		if ended := locked(a, a.step); ended != nil {
			a.kill()
			a.reportEnd(a.fleetContext, *ended)
		}
	}
}

func (a *Agent) holdsFailure() bool { return a.program.Failure != nil && a.stopFor == 0 }

// step carries out the orders. It returns how the container ends, if it does.
func (a *Agent) step() *corev1.ContainerStateTerminated {
	if a.container.Err() != nil || a.resumed != nil {
		return nil
	}
	orders, wasRunning := a.orders, a.program.Runs()
	a.orders = protocol.Orders{}
	if orders.Fail != nil && wasRunning {
		a.endProgram(killed, new(*orders.Fail))
	}
	if stop := orders.Stop; stop != nil && a.inPlace && stop.For > a.program.Start {
		if a.stopFor = max(a.stopFor, stop.For); a.program.Runs() {
			a.endProgram(terminated, nil)
		}
	}
	if a.program.Runs() {
		return nil
	}
	if orders.Start != nil && !wasRunning && (a.program.Waiting || orders.Start.Number > a.program.Start) {
		a.start = orders.Start
	}
	givesUp := a.holdsFailure() && (a.client.IsCutOff(deliveryTimeout) || time.Since(a.program.EndTime) > answerTimeout)
	switch {
	case !a.inPlace || a.toldToStop || a.code == 0 || a.ranOutOfMemory || givesUp || orders.Exit && !wasRunning:
		return a.ending()
	case a.start != nil && a.start.Number >= a.stopFor:
		a.startProgram(*a.start)
	case a.program.StoppedFor < a.stopFor:
		a.program.StoppedFor = a.stopFor
		a.report()
	case !a.isEndReported:
		a.report()
	}
	return nil
}

func (a *Agent) startProgram(start protocol.Start) {
	next := protocol.Program{Start: start.Number, StartTime: time.Now()}
	if len(a.starts) > 0 {
		next.EarlierRunMillis = new(a.program.EndTime.Sub(a.program.StartTime).Milliseconds())
	}
	a.program, a.stopFor, a.start = next, 0, nil
	a.starts = append(a.starts, ProgramStart{start, next.StartTime})
	a.fleet.noteStart(a.container, a, start.Number)
	a.report()
}

func (a *Agent) endProgram(code int32, failure *protocol.Failure) {
	a.code, a.program.EndTime, a.program.Failure = code, time.Now(), failure
	if failure != nil {
		failure.StartTime, failure.Time = a.program.StartTime, a.program.EndTime
	}
	a.fleet.noteEnd(a)
}

func (a *Agent) report() {
	if a.isEndReported = !a.program.Runs(); a.inPlace {
		a.client.Send(protocol.Report{Program: new(a.program)})
	}
}

func (a *Agent) ending() *corev1.ContainerStateTerminated {
	ending := protocol.Ending{Failure: a.program.Failure, ToldToStop: a.toldToStop, Exited: true}
	if _, looks := flagOf(a.Pod, "--downloads-claim"); looks && a.fleet.options.FindsOutput != nil {
		ending.Output = lo.Ternary(a.fleet.options.FindsOutput(a.Pod), protocol.OutputFound, protocol.OutputNone)
	}
	reason := "Error"
	switch {
	case a.ranOutOfMemory:
		reason = "OOMKilled"
	case a.code == 0:
		reason = "Completed"
	}
	return &corev1.ContainerStateTerminated{ExitCode: a.code, Reason: reason, Message: ending.Encode(), FinishedAt: metav1.Now()}
}
