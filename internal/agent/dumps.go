//go:build linux

package agent

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/prometheus/procfs"

	"github.com/trainyard-dev/trainyard/internal/agent/evidence"
	"github.com/trainyard-dev/trainyard/internal/agent/protocol"
	"github.com/trainyard-dev/trainyard/internal/agent/standby"
	"github.com/trainyard-dev/trainyard/internal/plaintext"
)

const (
	// stackSignal makes a Python that has the hook write its stack. python/trainyard_agent.py has the same number.
	stackSignal = 57
	// stackTimeout is how long the processes get to answer. faulthandler writes in pieces, so a stack is taken as whole
	// when it has not grown for stackPollInterval.
	stackTimeout, stackPollInterval = 2 * time.Second, 50 * time.Millisecond
)

// dumps reads what Python's faulthandler writes. It implements evidence.System.
type dumps struct {
	folder string
	// The tracker knows a standby by its proxy, as a launcher does.
	standbys *standby.Pool
	// taking keeps two requests for stacks apart.
	taking sync.Mutex
}

func (d *dumps) path(pid int) string {
	return filepath.Join(d.folder, strconv.Itoa(d.standbys.RunnerOf(pid)))
}

func (d *dumps) read(pid int) string {
	text, _ := os.ReadFile(d.path(pid))
	return string(text)
}

func (d *dumps) Parent(pid int) int { return d.standbys.ProxyOf(parentOf(pid)) }

func (d *dumps) Forget(pid int) { _ = os.Remove(d.path(pid)) }

func (d *dumps) FatalError(pid int) (string, time.Time) {
	_, dump, found := strings.Cut(d.read(pid), evidence.FatalErrorPrefix)
	info, err := os.Stat(d.path(pid))
	if !found || err != nil {
		return "", time.Time{}
	}
	title, _, _ := strings.Cut(dump, "\n")
	return evidence.FatalErrorPrefix + title + "\n" + plaintext.Tail(framesIn(dump), protocol.MaxMessageBytes-100), info.ModTime()
}

var frameLine = regexp.MustCompile(`(?m)^  File "(.*)", line (\d+) in (.*)$`)

// framesIn turns faulthandler's stack around, and leaves out the hook's own frames.
func framesIn(dump string) string {
	var frames []string
	for _, match := range slices.Backward(frameLine.FindAllStringSubmatch(dump, -1)) {
		if filepath.Base(match[1]) != "trainyard_agent.py" {
			frames = append(frames, fmt.Sprintf("%s:%s in %s", match[1], match[2], match[3]))
		}
	}
	return strings.Join(frames, "\n")
}

// takeStacks has each process that trains write the stack of its main thread. They go on running.
func (a *agent) takeStacks() *protocol.Stacks {
	d := a.dumps
	d.taking.Lock()
	defer d.taking.Unlock()
	trainers := slices.DeleteFunc(a.tracker.Trainers(), func(t evidence.Trainer) bool { return !d.isListening(d.standbys.RunnerOf(t.PID)) })
	trainers = trainers[:min(len(trainers), protocol.MaxStacks)]
	for _, t := range trainers {
		if pid := d.standbys.RunnerOf(t.PID); os.Truncate(d.path(t.PID), 0) == nil {
			_ = syscall.Tgkill(pid, pid, stackSignal)
		}
	}
	stacks := &protocol.Stacks{Processes: make([]protocol.Stack, len(trainers))}
	for deadline, whole := time.Now().Add(stackTimeout), len(trainers) == 0; !whole && time.Now().Before(deadline); {
		time.Sleep(stackPollInterval)
		whole = true
		for i, t := range trainers {
			frames := plaintext.Tail(framesIn(d.read(t.PID)), protocol.MaxStackBytes)
			whole = whole && frames != "" && frames == stacks.Processes[i].Frames
			stacks.Processes[i] = protocol.Stack{Rank: t.Rank, Frames: frames}
		}
	}
	return stacks
}

var caughtSignals = regexp.MustCompile(`(?m)^SigCgt:\s*([0-9a-f]{16})$`)

// isListening reports whether the signal is safe to send. It would kill a process that has replaced itself with another
// program. And one that has closed the file would write its stack to whatever it has opened since.
func (d *dumps) isListening(pid int) bool {
	status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	match := caughtSignals.FindSubmatch(status)
	process, err := procfs.NewProc(pid)
	if match == nil || err != nil {
		return false
	}
	// The pattern admits only what parses.
	caught, _ := strconv.ParseUint(string(match[1]), 16, 64)
	files, _ := process.FileDescriptorTargets()
	return caught&(1<<(stackSignal-1)) != 0 && slices.ContainsFunc(files, func(file string) bool {
		return strings.HasSuffix(file, filepath.Join(stacksFolder, strconv.Itoa(pid)))
	})
}
