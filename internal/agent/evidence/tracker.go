// Package evidence works out which of a container's processes failed first, and why. Python processes tell of their
// exceptions and of their workers' exit codes (tracker.go). Of any other program there is only the output (output.go).
package evidence

import (
	"cmp"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/trainyard-dev/trainyard/internal/agent/protocol"
)

// System is what a Tracker needs to know of the container's processes.
type System interface {
	// Parent returns 0 for a process that has ended.
	Parent(pid int) int
	// FatalError returns what Python's faulthandler wrote as a process died of a signal, and when.
	FatalError(pid int) (string, time.Time)
	// Forget is called when nothing more will be asked about a process.
	Forget(pid int)
}

const (
	// relevantFor is how long after its end a process can still be why the container ends. A shell script may have gone on without it.
	relevantFor = 30 * time.Second
	// maxProcesses bounds the memory for a program that starts Python in a tight loop.
	maxProcesses = 2048
	// maxDepth bounds a walk up the tree of processes, which may change meanwhile.
	maxDepth = 32
)

// Tracker follows the container's Python processes, and the workers that they launch.
type Tracker struct {
	// BlamesNoProcess is for a container whose processes are another pod's to answer for. It still knows which of them train.
	BlamesNoProcess bool

	system    System
	mutex     sync.Mutex
	processes map[int]*process
	// stopped is when the container was told to stop. Nothing that happens after that is a failure.
	stopped time.Time
}

type process struct {
	pid            int
	rank           *int32
	started, ended time.Time
	// ancestor is the nearest process above this one that the tracker knows.
	ancestor *process
	// A worker is the child of a launcher. Lightning's first process is both a launcher and a member of the group.
	isPython, isWorker, isLauncher, isMember bool
	// signalled means that its launcher has stopped it.
	signalled bool
	// blamesChild means that its own exception only said that a process which it had started has failed.
	blamesChild bool

	// failure is nil while nothing is wrong with it. If it is only suspected, the process may yet catch the exception.
	failure   *protocol.Failure
	suspected bool
}

// NewTracker returns a Tracker that knows no process yet.
func NewTracker(system System) *Tracker {
	return &Tracker{system: system, processes: map[int]*process{}}
}

// Record takes in an event. output returns the container's output so far. If the event shows that a launcher has started
// its workers again after a crash of their own, Record returns that crash.
func (t *Tracker) Record(event Event, now time.Time, output func() []byte) (retried *protocol.Failure) {
	t.mutex.Lock()
	defer t.mutex.Unlock()
	p := t.processes[event.PID]
	switch {
	case event.Kind == Started || event.Kind == Launched:
		return t.recordStart(event, now)
	case p == nil:
	case event.Kind == Joined:
		p.rank, p.isMember = rankIn(event), true
		if p.suspected {
			p.failure, p.suspected = nil, false
		}
	case event.Kind == Raised || event.Kind == Leaving:
		t.recordException(p, event, now)
	case event.Kind == Signalling:
		p.signalled = true
	case event.Kind == Reaped && event.Number != nil:
		if event.Text != "" {
			// The launcher may copy it to the container's output only later, or never.
			output = func() []byte { return []byte(event.Text) }
		}
		t.recordExit(p, *event.Number, now, output)
	}
	return nil
}

func rankIn(event Event) *int32 {
	if event.Number == nil {
		return nil
	}
	return protocol.ValidRank(*event.Number)
}

// recordStart is for both Launched and Started, which come in either order for a Python worker.
func (t *Tracker) recordStart(event Event, now time.Time) (retried *protocol.Failure) {
	t.sweep(now)
	p := t.processes[event.PID]
	if p == nil || !p.ended.IsZero() {
		if len(t.processes) >= maxProcesses {
			return nil
		}
		p = &process{pid: event.PID, started: now, ancestor: t.nearestAncestor(event.PID)}
		t.processes[p.pid] = p
	}
	p.rank = cmp.Or(rankIn(event), p.rank)
	if event.Kind == Started {
		p.isPython = true
		// It may have replaced itself with another program. And a shell script may have gone on to its next step.
		for _, earlier := range t.processes {
			if earlier == p || !earlier.ended.IsZero() && !earlier.isWorker && equalRanks(earlier.rank, p.rank) {
				earlier.failure = nil
			}
		}
		return nil
	}
	p.isWorker = true
	if p.ancestor != nil {
		p.ancestor.isLauncher = true
	}
	return t.closeLastRound(p.ancestor)
}

func equalRanks(a, b *int32) bool { return a == b || a != nil && b != nil && *a == *b }

func (t *Tracker) nearestAncestor(pid int) *process {
	for range maxDepth {
		if pid = t.system.Parent(pid); pid == 0 {
			break
		}
		if known := t.processes[pid]; known != nil && known.ended.IsZero() {
			return known
		}
	}
	return nil
}

// closeLastRound forgets the failures of the workers that have been reaped, now that a launcher starts new ones. It
// returns the first of that launcher's, unless that only followed from the loss of a peer.
func (t *Tracker) closeLastRound(launcher *process) *protocol.Failure {
	var failures []*protocol.Failure
	for _, p := range t.sorted() {
		if p.isWorker && p.failure != nil && p.failure.ExitCode != nil {
			if p.ancestor == launcher {
				failures = append(failures, p.failure)
			}
			p.failure = nil
		}
	}
	if first := firstCause(failures); first != nil && first.Reason != protocol.ReasonPeerLost && !t.BlamesNoProcess {
		return first
	}
	return nil
}

func (t *Tracker) recordException(p *process, event Event, now time.Time) {
	if worker := p.worker(); worker != nil && worker != p {
		// A Python worker answers for its own subprocesses. A shell script that was launched as a worker can't.
		if worker.isPython {
			return
		}
		p = worker
	}
	// An exception that began before the signal may reach the top only after it.
	interrupted := (p.signalled || !t.stopped.IsZero()) && p.failure == nil
	if p.blamesChild = isLauncherReport(event.Error); interrupted || p.blamesChild {
		return
	}
	failure := &protocol.Failure{StartTime: p.started, Time: now, Rank: p.rank, Error: event.Error, Message: event.Text}
	if showsLostPeer(event.Error) {
		failure.Reason = protocol.ReasonPeerLost
	}
	if p.failure == nil || p.suspected && !p.signalled && t.stopped.IsZero() && p.failure.Error != failure.Error {
		p.failure = failure
	} else if p.failure.Error == failure.Error {
		p.failure.Message = failure.Message
	}
	p.suspected = event.Kind == Leaving
}

// worker returns the process itself or the nearest above it that is a worker, or nil.
func (p *process) worker() *process {
	for p != nil && !p.isWorker {
		p = p.ancestor
	}
	return p
}

// recordExit is for a worker. status is its exit code, or a signal's number negated.
func (t *Tracker) recordExit(p *process, status int, now time.Time, output func() []byte) {
	p.ended = now
	code := exitCodeOf(status)
	stopped := p.signalled || !t.stopped.IsZero()
	switch {
	case code == 0 && !stopped:
		p.failure = nil
	case p.failure != nil && (code == 0 || stopped && status < 0):
		// It was stopped while it tidied up after its exception.
		p.failure.ExitCode = new(int32(1))
	case p.failure != nil:
		p.failure.ExitCode = &code
	case !stopped || isFault(code) && t.stopped.IsZero():
		// A launcher may signal a worker that is still dumping its core.
		dump, _ := t.system.FatalError(p.pid)
		p.failure = ofOutput(output(), code, dump)
		p.failure.StartTime, p.failure.Time, p.failure.Rank, p.failure.ExitCode = p.started, now, p.rank, &code
	}
	p.suspected = false
}

// Sweep notices the processes that have ended, and forgets those that ended a while ago.
func (t *Tracker) Sweep(now time.Time) {
	t.mutex.Lock()
	defer t.mutex.Unlock()
	t.sweep(now)
}

func (t *Tracker) sweep(now time.Time) {
	if !t.stopped.IsZero() {
		return
	}
	for pid, p := range t.processes {
		if p.ended.IsZero() && t.system.Parent(pid) == 0 {
			p.ended = now
			t.readFatalError(p)
		}
		// A launcher may take long to stop its other workers, and to report.
		awaitsLauncher := p.isWorker && p.failure != nil && p.ancestor != nil && p.ancestor.ended.IsZero()
		inTheWay := p.failure == nil && len(t.processes) > maxProcesses/2
		if !p.ended.IsZero() && !awaitsLauncher && (inTheWay || now.Sub(p.ended) > relevantFor) {
			delete(t.processes, pid)
			t.system.Forget(pid)
		}
	}
}

// readFatalError is for a process that no launcher tells of.
func (t *Tracker) readFatalError(p *process) {
	if p.failure != nil || p.worker() != nil {
		return
	}
	if dump, when := t.system.FatalError(p.pid); dump != "" {
		p.failure = ofFatalError(dump)
		p.failure.StartTime, p.failure.Time, p.failure.Rank = p.started, when, p.rank
	}
}

// Stop records that the container has been told to stop, and returns the failure that had happened by then, or nil.
func (t *Tracker) Stop(now time.Time) *protocol.Failure {
	t.mutex.Lock()
	defer t.mutex.Unlock()
	t.sweep(now)
	t.stopped = cmp.Or(t.stopped, now)
	failure := t.firstFailure()
	if failure != nil && failure.ExitCode == nil {
		failure.ExitCode = new(int32(1))
	}
	return failure
}

// Reset forgets all processes, for a program that starts again.
func (t *Tracker) Reset() {
	t.mutex.Lock()
	defer t.mutex.Unlock()
	for pid := range t.processes {
		t.system.Forget(pid)
	}
	t.processes, t.stopped = map[int]*process{}, time.Time{}
}

// Explain returns the failure of a container whose program has ended by itself, with a code other than 0.
func (t *Tracker) Explain(code int32, now time.Time, output []byte) *protocol.Failure {
	t.mutex.Lock()
	defer t.mutex.Unlock()
	t.sweep(now)
	for _, p := range t.processes {
		// Only the output shows why a library has aborted. A worker's was read when it was reaped.
		if !p.isWorker && p.failure != nil && p.failure.Error == aborted {
			p.failure.Reason = ofOutput(output, code, "").Reason
		}
	}
	failure := t.firstFailure()
	if failure == nil {
		failure = ofOutput(output, code, "")
		failure.Time = now
	}
	failure.ExitCode = cmp.Or(failure.ExitCode, &code)
	failure.Clean()
	return failure
}

// firstFailure returns a copy.
func (t *Tracker) firstFailure() *protocol.Failure {
	var ofTraining, ofLaunchers []*protocol.Failure
	for _, p := range t.sorted() {
		// A program may well go on after the failure of a process that it has started, such as a probe for a package.
		tolerated := !p.isWorker && !p.isMember && p.ancestor != nil && !p.ancestor.blamesChild
		switch {
		case p.failure == nil || tolerated || t.BlamesNoProcess:
		case p.isLauncher && !p.isMember:
			ofLaunchers = append(ofLaunchers, p.failure)
		default:
			ofTraining = append(ofTraining, p.failure)
		}
	}
	return cmp.Or(firstCause(ofTraining), firstCause(ofLaunchers))
}

// firstCause returns a copy of the earliest failure that is a process's own, or else of the earliest of all.
func firstCause(failures []*protocol.Failure) *protocol.Failure {
	if len(failures) == 0 {
		return nil
	}
	first := *slices.MinFunc(failures, func(a, b *protocol.Failure) int {
		// An empty reason sorts before ReasonPeerLost.
		return cmp.Or(cmp.Compare(a.Reason, b.Reason), a.Time.Compare(b.Time))
	})
	first.StartTime = slices.MinFunc([]time.Time{first.StartTime, first.Time}, time.Time.Compare)
	first.Clean()
	return &first
}

func (t *Tracker) sorted() []*process {
	return slices.SortedFunc(maps.Values(t.processes), func(a, b *process) int { return cmp.Compare(a.pid, b.pid) })
}

// Trainer is a process whose stack shows what the training is doing.
type Trainer struct {
	PID  int
	Rank *int32
}

// Trainers returns the Python processes that run, less launchers and the helpers of other processes.
func (t *Tracker) Trainers() (trainers []Trainer) {
	t.mutex.Lock()
	defer t.mutex.Unlock()
	hasMemberBelow := map[*process]bool{}
	for _, p := range t.processes {
		for above := p.ancestor; above != nil && (p.isMember || p.isWorker) && p.ended.IsZero(); above = above.ancestor {
			hasMemberBelow[above] = true
		}
	}
	for _, p := range t.sorted() {
		onlyLaunches := (p.isLauncher || hasMemberBelow[p]) && !p.isMember
		isHelper := !p.isWorker && !p.isMember && p.ancestor != nil && p.ancestor.isPython
		if p.isPython && !onlyLaunches && !isHelper && t.system.Parent(p.pid) != 0 {
			trainers = append(trainers, Trainer{p.pid, p.rank})
		}
	}
	return trainers
}

// SignalledWorkers returns the running workers that their launcher has told to stop.
func (t *Tracker) SignalledWorkers() (pids []int) {
	t.mutex.Lock()
	defer t.mutex.Unlock()
	for _, p := range t.sorted() {
		if p.signalled && p.ended.IsZero() && t.system.Parent(p.pid) != 0 {
			pids = append(pids, p.pid)
		}
	}
	return pids
}
