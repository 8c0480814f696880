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
)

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

// startProgram starts the container's command. The program is that process, and all that descends from it.
func (a *agent) startProgram(command, env []string) (*child, error) {
	path, err := exec.LookPath(command[0])
	if err != nil && !errors.Is(err, exec.ErrDot) {
		return nil, fmt.Errorf("%w; check the command and the image", err)
	}
	process, err := a.children.start(path, command, env, []uintptr{os.Stdin.Fd(), a.stdout.Fd(), a.stderr.Fd()}, false)
	if err != nil {
		return nil, fmt.Errorf("exec: %q: %w; check the command and the image", path, err)
	}
	return process, nil
}

func exitCode(status syscall.WaitStatus) int {
	if status.Signaled() {
		return 128 + int(status.Signal())
	}
	return status.ExitStatus()
}

// signal ignores the error for a process that has just ended.
func (c *child) signal(signal syscall.Signal) { _ = syscall.Kill(c.pid, signal) }

const exitPollInterval = 20 * time.Millisecond

// awaitSavers gives the rest of the grace period to the processes that may still be saving, after the command's own has ended
// on SIGTERM. signalled are the workers that their launcher has left behind.
func (c *children) awaitSavers(status syscall.WaitStatus, signalled []int) {
	if !status.Signaled() || status.Signal() != syscall.SIGTERM {
		for slices.ContainsFunc(signalled, func(pid int) bool { return parentOf(pid) != 0 }) {
			time.Sleep(exitPollInterval)
		}
		return
	}
	// A shell dies of SIGTERM without passing it on. So do the shells below it, whose children then become the agent's.
	for told := slices.Clone(signalled); ; time.Sleep(exitPollInterval) {
		direct, all := c.ofProgram()
		if len(all) == 0 {
			return
		}
		for _, pid := range direct {
			if slices.Contains(told, pid) {
				continue
			}
			if told = append(told, pid); !readsAnothersOutput(pid, all) {
				_ = syscall.Kill(pid, syscall.SIGTERM)
			}
		}
	}
}

// readsAnothersOutput finds a later command of a pipeline, such as tee. Without it, the program's next print would end its save.
func readsAnothersOutput(pid int, others []int) bool {
	file := func(pid, number int) string {
		target, _ := os.Readlink(fmt.Sprintf("/proc/%d/fd/%d", pid, number))
		return target
	}
	input := file(pid, 0)
	return strings.HasPrefix(input, "pipe:") && slices.ContainsFunc(others, func(other int) bool {
		return file(other, 1) == input || file(other, 2) == input
	})
}
