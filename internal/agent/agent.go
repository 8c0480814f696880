//go:build linux

// Package agent runs a training container's program, and is Trainyard's eyes and hands in the pod. It decides nothing: it
// reports, and does as it is told. Whatever part of it can't start is left out, since the program has to run all the same.
package agent

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/trainyard-dev/trainyard/internal/agent/evidence"
	"github.com/trainyard-dev/trainyard/internal/agent/fence"
	"github.com/trainyard-dev/trainyard/internal/agent/output"
	"github.com/trainyard-dev/trainyard/internal/agent/protocol"
	"github.com/trainyard-dev/trainyard/internal/agent/rpc"
	"github.com/trainyard-dev/trainyard/internal/agent/standby"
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
	// Packages is the folder with the job's requirements, or empty.
	Packages string

	// InPlace keeps the container when the program fails, so that the controller can have it started again.
	InPlace bool
	// SharedMemory is the folder to clear between two starts. It is empty if others use that too.
	SharedMemory string
	// StandbyAfter is zero in a job without standbys. They are started when the program has imported nothing for that long,
	// and if there is memory to spare in the Cgroup that is mounted at that folder.
	StandbyAfter time.Duration
	Cgroup       string
	// FenceFile and LogFolder are empty if the job has no workspace.
	FenceFile, FenceOrder string
	LogFolder, LogName    string
	LogBytes              int64
	// At most one of these is set. ScratchOutput is an output folder that ends with the pod. DownloadsClaim is a workspace
	// that was made only for downloads.
	ScratchOutput, DownloadsClaim string
}

// startError is the exit code with which container runtimes report a command that can't be started.
const startError = 128

type agent struct {
	Config
	started time.Time
	// command is the container's own. Every start also gets serviceEnv, and writes to stdout and stderr.
	command        []string
	serviceEnv     environment
	stdout, stderr *os.File

	children  *children
	relay     output.Relay
	tracker   *evidence.Tracker
	dumps     *dumps
	life      *life
	leftovers *leftovers
	standbys  *standby.Pool
	hosts     hosts
	fence     *fence.Fence
	client    *rpc.Client
	// keepLog ends the writing of the workspace's log, and closes the channel when that is done.
	keepLog func() <-chan struct{}

	signals chan os.Signal
	orders  mailbox
	// retries takes the crashes that a launcher has retried.
	retries chan *protocol.Failure
	// toldToStop means that the container has got SIGTERM. The program is inGracePeriod after that, and after an order to stop.
	toldToStop                 bool
	inGracePeriod, foundOutput atomic.Bool
	// programMessage is what the program has written to the termination log itself.
	programMessage string
}

// Run runs a command, as often as the controller says, and returns the container's exit code.
func Run(config Config, command []string) int {
	UsePackages(config.Packages)
	a, err := newAgent(config, command)
	if a.Endpoint.Address != "" {
		background(func() { a.client.Run(context.Background()) })
	}
	if err != nil {
		return a.finish(cannotStart(err))
	}
	background(a.watchScratchOutput)
	if !a.fence.Claim() {
		return a.finish(&run{code: 1, Program: protocol.Program{Failure: superseded()}})
	}

	start := &protocol.Start{}
	if a.InPlace && os.Getenv(protocol.AwaitsStartEnv) != "" {
		never := &run{code: 1, Program: protocol.Program{Waiting: true}}
		if start = a.awaitStart(never); start == nil {
			return a.finish(never)
		}
	}
	for earlierRun := (*int64)(nil); ; {
		last := a.runProgram(start, earlierRun)
		if !a.mayStartAgain(last) {
			return a.finish(last)
		}
		if start = a.awaitStart(last); start == nil {
			return a.finish(last)
		}
		a.forgetLastStart()
		earlierRun = new(last.EndTime.Sub(last.StartTime).Milliseconds())
	}
}

func newAgent(config Config, command []string) (*agent, error) {
	a := &agent{
		Config: config, started: time.Now(), command: command, children: newChildren(),
		signals: make(chan os.Signal, 64), orders: mailbox{arrived: make(chan struct{}, 1)}, retries: make(chan *protocol.Failure, 1),
	}
	a.dumps = &dumps{folder: filepath.Join(a.Folder, stacksFolder)}
	a.tracker = evidence.NewTracker(a.dumps)
	a.tracker.BlamesNoProcess = os.Getenv(protocol.HostsRanksEnv) == "true"
	a.life = newLife(filepath.Join(a.Folder, protocol.HeartbeatFile), &a.relay)
	a.hosts.file = filepath.Join(a.Folder, protocol.HostsFile)
	a.fence = fence.New(a.FenceFile, a.FenceOrder)
	a.client = &rpc.Client{Endpoint: a.Endpoint, Token: a.readToken, Pulse: a.pulse, Obey: a.obey}
	if a.InPlace {
		a.leftovers = watchLeftovers(a.children, a.SharedMemory)
	}
	a.startStandbys()

	signal.Notify(a.signals, forwardedSignals()...)
	// Without a handler, Go would exit when the container runtime closes the agent's output.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
	a.startLog()
	a.serviceEnv = a.startServices(command[0])
	var errs [2]error
	a.stdout, errs[0] = a.relay.Pipe(os.Stdout)
	a.stderr, errs[1] = a.relay.Pipe(os.Stderr)
	return a, errors.Join(errs[:]...)
}

// background runs a part of the agent whose failure must not end the training.
func background(work func()) {
	go func() { _ = recovery.Call(work) }()
}

func (a *agent) readToken() (string, error) {
	token, err := os.ReadFile(a.TokenFile)
	return string(token), err
}

func (a *agent) pulse() protocol.Report {
	quiet, heartbeat := a.life.check(time.Now())
	report := protocol.Report{QuietMillis: quiet.Milliseconds(), Heartbeat: heartbeat, Standby: a.standbys.Status()}
	if a.foundOutput.Load() {
		report.Output = protocol.OutputFound
	}
	return report
}

func (a *agent) obey(orders protocol.Orders) {
	if orders.TakeStacks {
		background(func() { a.client.Send(protocol.Report{Stacks: a.takeStacks()}) })
	}
	if len(orders.Hosts) > 0 {
		a.hosts.add(orders.Hosts)
	}
	if orders.Fail != nil || orders.Stop != nil || orders.Start != nil || orders.Exit {
		a.orders.put(orders)
	}
}

// mailbox holds the orders on the program until the main goroutine gets to them.
type mailbox struct {
	arrived chan struct{}
	mutex   sync.Mutex
	orders  protocol.Orders
}

func (m *mailbox) put(orders protocol.Orders) {
	m.mutex.Lock()
	defer m.mutex.Unlock()
	m.orders = m.orders.Then(orders)
	offer(m.arrived, struct{}{})
}

func (m *mailbox) take() (orders protocol.Orders) {
	m.mutex.Lock()
	defer m.mutex.Unlock()
	orders, m.orders = m.orders, protocol.Orders{}
	return orders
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
