//go:build linux

// Package standby keeps a Python process waiting for each one of the program, with the same imports done.
//
//  1. Each Python of the program says that it has begun, and records its imports (python/trainyard_recording.py).
//  2. When the imports have ceased, the pool starts a standby for each, which repeats them (python/trainyard_standby.py).
//  3. At the next start the command runs as ever. A Python that begins with the same command line is offered the standby.
//  4. If the standby finds that nothing has changed which matters, it takes that process's streams and variables, and runs
//     the script. The process stays as its proxy (python/trainyard_handover.py).
//
// So no shell or launcher has to know of standbys, and each step that fails leaves a cold start.
package standby

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/trainyard-dev/trainyard/internal/agent/protocol"
)

// Processes is what a Pool needs of the agent.
type Processes interface {
	// Start starts a process that is no part of the program. The channel gets its status.
	Start(command, env []string) (pid int, exited <-chan syscall.WaitStatus, err error)
	// Adopt makes that process a part of the program, as if it were the proxy's child.
	Adopt(pid, proxy int)
	// Runs reports whether a process has yet to end, and NeedsStandby whether it trains or launches others.
	Runs(pid int) bool
	NeedsStandby(pid int) bool
}

// Config sets a Pool up.
type Config struct {
	Processes
	// Folder is made by the pool. The Python hook takes its presence for the order to use standbys.
	Folder string
	// Quiet is for how long the program must have imported nothing before a standby may take CPU time from it.
	Quiet time.Duration
	// Cgroup is where the container's cgroup is mounted.
	Cgroup string
	// Changed is called when Status has a new answer.
	Changed func()
}

// Pool holds the standbys of a container.
type Pool struct {
	Config
	mutex sync.Mutex
	// start counts the program's starts. The latest was at started.
	start   int
	started time.Time
	// sources are the Python processes of this start, the oldest first.
	sources  []*source
	standbys []*standby
	// proxies has the proxy of each standby that has taken over in this start.
	proxies map[int]int
	// whyCold is why a process of this start got nothing from its standby.
	whyCold protocol.Standby
	status  protocol.Standby
}

// source is a process of the program, whose recording a standby can follow.
type source struct {
	pid, start int
	// key is the same for the process that takes its place at another start. script is the name to show.
	key, script, python string
	env                 []string
	// isWarm means that a standby runs its script.
	isWarm bool
	// tries counts the standbys that were started for it. problem is set once no other is worth starting.
	tries   int
	problem protocol.Standby
}

type standby struct {
	pid    int
	source *source
	state  state
	since  time.Time
	// ended is closed when status is set.
	ended  chan struct{}
	status syscall.WaitStatus
}

// state is also the word with which a standby tells of it.
type state string

const (
	preparing state = "preparing"
	ready     state = "ready"
	// busy is a ready one that makes a further import. That is mostly over too soon to be worth reporting.
	busy   state = "busy"
	failed state = "failed"
)

// maxTries allows for a standby that was killed by mistake, and not for one that always crashes.
const maxTries = 3

// New returns a pool that serves the program's processes from now on.
func New(config Config) *Pool {
	p := &Pool{Config: config, started: time.Now(), proxies: map[int]int{}, status: protocol.Standby{Reason: protocol.StandbyPreparing}}
	if err := p.listen(); err != nil {
		_ = os.RemoveAll(p.Folder)
		p.status = protocol.Standby{Reason: "StandbyFailed", Message: "The agent can't serve standbys: " + err.Error()}
	}
	return p
}

// Status returns nil for a nil pool, which is that of a job without standby. The methods in this file all allow for one.
func (p *Pool) Status() *protocol.Standby {
	if p == nil {
		return nil
	}
	p.mutex.Lock()
	defer p.mutex.Unlock()
	return new(p.status)
}

// ProxyOf returns the process that the program knows in a standby's place. For any other process it returns the same.
func (p *Pool) ProxyOf(pid int) int {
	if p == nil {
		return pid
	}
	p.mutex.Lock()
	defer p.mutex.Unlock()
	// A standby may replace itself with another Python, which hands over in its turn.
	for range len(p.proxies) {
		if proxy, found := p.proxies[pid]; found {
			pid = proxy
		}
	}
	return pid
}

// RunnerOf is the opposite of ProxyOf: it returns the process that runs the script.
func (p *Pool) RunnerOf(pid int) int {
	if p == nil {
		return pid
	}
	p.mutex.Lock()
	defer p.mutex.Unlock()
	for range len(p.proxies) {
		for runner, proxy := range p.proxies {
			if proxy == pid {
				pid = runner
			}
		}
	}
	return pid
}

// Restart is for a program that is about to start again.
func (p *Pool) Restart() {
	if p == nil {
		return
	}
	p.mutex.Lock()
	defer p.mutex.Unlock()
	p.start++
	p.started, p.whyCold, p.proxies = time.Now(), protocol.Standby{}, map[int]int{}
	for _, s := range p.sources {
		_ = os.Remove(p.recording(s))
	}
	p.sources, p.status = nil, protocol.Standby{Reason: protocol.StandbyPreparing}
	// One that has just begun would only take CPU time from the cold start.
	p.discard(func(s *standby) bool {
		if s.state == preparing {
			p.noteCold(s.source, "NotReady", "its standby was not ready yet")
		}
		return s.state == preparing || s.source.start < p.start-2
	})
}

func (p *Pool) recording(s *source) string {
	return filepath.Join(p.Folder, strconv.Itoa(s.pid)+".recording")
}

// discard kills the waiting standbys that match.
func (p *Pool) discard(matches func(*standby) bool) {
	p.standbys = slices.DeleteFunc(p.standbys, func(s *standby) bool {
		if !matches(s) {
			return false
		}
		s.kill()
		return true
	})
}

// kill includes what its imports have started.
func (s *standby) kill() {
	select {
	case <-s.ended:
	default:
		_ = syscall.Kill(-s.pid, syscall.SIGKILL)
	}
}

// launch starts a standby, which takes all else from the recording.
func (p *Pool) launch(from *source) {
	from.tries++
	env := slices.DeleteFunc(os.Environ(), func(entry string) bool { return strings.HasPrefix(entry, "PYTHON") })
	pid, exited, err := p.Start([]string{from.python, "-c", ""}, slices.Concat(env, from.env, []string{"TRAININGJOB_STANDBY=:" + p.recording(from)}))
	if err != nil {
		from.fail("StandbyFailed", "its standby can't be started: "+err.Error())
		return
	}
	s := &standby{pid: pid, source: from, state: preparing, ended: make(chan struct{})}
	p.standbys = append(p.standbys, s)
	go func() {
		s.status = <-exited
		close(s.ended)
		_ = os.Remove(filepath.Join(p.Folder, strconv.Itoa(pid)+".sock"))
		p.mutex.Lock()
		defer p.mutex.Unlock()
		if i := slices.Index(p.standbys, s); i >= 0 {
			p.standbys = slices.Delete(p.standbys, i, i+1)
			if from.tries >= maxTries && s.state != failed {
				from.fail("StandbyFailed", fmt.Sprintf("its standby has ended %d times, the last with status %d", from.tries, s.exitCode()))
			}
		}
	}()
}

// exitCode is a signal's number negated, as in Python.
func (s *standby) exitCode() int {
	if s.status.Signaled() {
		return -int(s.status.Signal())
	}
	return s.status.ExitStatus()
}

func (s *source) fail(reason, problem string) {
	s.problem = protocol.Standby{Reason: reason, Message: fmt.Sprintf("%s starts cold, because %s", s.script, problem)}
}

func (p *Pool) noteCold(s *source, reason, problem string) {
	if p.whyCold.Reason != startDiffers {
		p.whyCold = protocol.Standby{Reason: reason, Message: fmt.Sprintf("The last start of %s was cold, because %s", s.script, problem)}
	}
}
