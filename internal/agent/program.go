//go:build linux

package agent

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/prometheus/procfs"
	"golang.org/x/sys/unix"

	"github.com/trainyard-dev/trainyard/internal/agent/output"
)

// program is the container's command, and all that descends from it.
type program struct {
	pid int
	// exited gets the status of the command's own process. allExited is closed when no descendant is left.
	exited    chan syscall.WaitStatus
	allExited chan struct{}
}

// forwardedSignals are all that can be caught, less those that are about the agent's own process.
func forwardedSignals() (signals []os.Signal) {
	// The C library keeps 32 and 33 for itself, and Go's runtime SIGURG and SIGPROF.
	own := []syscall.Signal{syscall.SIGKILL, syscall.SIGSTOP, syscall.SIGCHLD, syscall.SIGPIPE, syscall.SIGURG, syscall.SIGPROF, 32, 33}
	for signal := syscall.Signal(1); signal <= 64; signal++ {
		if !slices.Contains(own, signal) {
			signals = append(signals, signal)
		}
	}
	return signals
}

func startProgram(command, env []string, relay *output.Relay) (*program, error) {
	path, err := exec.LookPath(command[0])
	if err != nil && !errors.Is(err, exec.ErrDot) {
		return nil, fmt.Errorf("%w; check the command and the image", err)
	}
	files := []uintptr{os.Stdin.Fd()}
	for _, own := range []*os.File{os.Stdout, os.Stderr} {
		pipe, err := relay.Pipe(own)
		if err != nil {
			return nil, err
		}
		defer pipe.Close()
		files = append(files, pipe.Fd())
	}
	// Orphans come to the agent also in a pod that shares its process namespace, where it is not the first process.
	_ = unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
	// A container's command leads a session. That also keeps its `kill 0` from reaching the agent.
	pid, err := syscall.ForkExec(path, command, &syscall.ProcAttr{Env: env, Files: files, Sys: &syscall.SysProcAttr{Setsid: true}})
	if err != nil {
		return nil, fmt.Errorf("exec: %q: %w; check the command and the image", path, err)
	}
	p := &program{pid: pid, exited: make(chan syscall.WaitStatus, 1), allExited: make(chan struct{})}
	go p.reap()
	return p, nil
}

// reap is the only place that waits for a process, since two would take each other's results.
func (p *program) reap() {
	defer close(p.allExited)
	for {
		var status syscall.WaitStatus
		pid, err := syscall.Wait4(-1, &status, 0, nil)
		if pid == p.pid {
			offer(p.exited, status)
		} else if errors.Is(err, syscall.ECHILD) {
			return
		}
	}
}

func exitCode(status syscall.WaitStatus) int {
	if status.Signaled() {
		return 128 + int(status.Signal())
	}
	return status.ExitStatus()
}

// signal ignores the error for a process that has just ended.
func (p *program) signal(signal syscall.Signal) { _ = syscall.Kill(p.pid, signal) }

func (p *program) killAll() {
	// Parents come before their children, so none reacts to a child's death.
	for _, pid := range append([]int{p.pid}, descendants()...) {
		_ = syscall.Kill(pid, syscall.SIGKILL)
	}
}

// awaitSavers gives the rest of the grace period to the processes that may still be saving, after the command's own has ended
// on SIGTERM. signalled are the workers that their launcher has left behind.
func (p *program) awaitSavers(status syscall.WaitStatus, signalled []int) {
	if !status.Signaled() || status.Signal() != syscall.SIGTERM {
		awaitExit(signalled)
		return
	}
	// A shell dies of SIGTERM without passing it on. So do the shells below it, whose children then become the agent's.
	for told := slices.Clone(signalled); ; {
		for _, pid := range childrenOf(parents(), os.Getpid()) {
			if slices.Contains(told, pid) {
				continue
			}
			if told = append(told, pid); !readsAnothersOutput(pid) {
				_ = syscall.Kill(pid, syscall.SIGTERM)
			}
		}
		select {
		case <-p.allExited:
			return
		case <-time.After(exitPollInterval):
		}
	}
}

// readsAnothersOutput finds a later command of a pipeline, such as tee. Without it, the program's next print would end its save.
func readsAnothersOutput(pid int) bool {
	file := func(pid, number int) string {
		target, _ := os.Readlink(fmt.Sprintf("/proc/%d/fd/%d", pid, number))
		return target
	}
	input := file(pid, 0)
	return strings.HasPrefix(input, "pipe:") && slices.ContainsFunc(descendants(), func(other int) bool {
		return file(other, 1) == input || file(other, 2) == input
	})
}

const exitPollInterval = 100 * time.Millisecond

func awaitExit(pids []int) {
	for slices.ContainsFunc(pids, func(pid int) bool { return parentOf(pid) != 0 }) {
		time.Sleep(exitPollInterval)
	}
}

// parentOf returns 0 for a process that has ended.
func parentOf(pid int) int {
	process, err := procfs.NewProc(pid)
	if err != nil {
		return 0
	}
	stat, err := process.Stat()
	if err != nil || stat.State == "Z" {
		return 0
	}
	return stat.PPID
}

// parents maps each process to its parent.
func parents() map[int]int {
	processes, _ := procfs.AllProcs()
	all := make(map[int]int, len(processes))
	for _, process := range processes {
		all[process.PID] = parentOf(process.PID)
	}
	return all
}

func childrenOf(parents map[int]int, pid int) (children []int) {
	for child, parent := range parents {
		if parent == pid {
			children = append(children, child)
		}
	}
	return children
}

// descendants finds them by their parents, because torchrun starts each worker in a session of its own.
func descendants() []int {
	all := parents()
	found := childrenOf(all, os.Getpid())
	for i := 0; i < len(found) && i < len(all); i++ {
		found = append(found, childrenOf(all, found[i])...)
	}
	return found
}
