//go:build linux

package agent

import (
	"os"
	"os/signal"
	"slices"
	"sync"
	"syscall"

	"github.com/prometheus/procfs"
	"golang.org/x/sys/unix"
)

// children starts the agent's child processes, and is the only place that waits for any, since two would take each other's results.
type children struct {
	mutex sync.Mutex
	byPID map[int]*child
}

type child struct {
	pid int
	// exited gets its status.
	exited chan syscall.WaitStatus
	// isHelper means that it works for the agent, and is no part of the program.
	isHelper bool
	// proxy is set for a standby that has taken over. It is the process that passes signals on to it.
	proxy int
}

func newChildren() *children {
	// Orphans come to the agent also in a pod that shares its process namespace, where it is not the first process.
	_ = unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
	c, ended := &children{byPID: map[int]*child{}}, make(chan os.Signal, 1)
	signal.Notify(ended, syscall.SIGCHLD)
	go func() {
		for range ended {
			c.reap()
		}
	}()
	return c
}

// start gives the process a session of its own, as a container's command has. That also keeps its `kill 0` from reaching the agent.
func (c *children) start(path string, command, env []string, files []uintptr, isHelper bool) (*child, error) {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	pid, err := syscall.ForkExec(path, command, &syscall.ProcAttr{Env: env, Files: files, Sys: &syscall.SysProcAttr{Setsid: true}})
	if err != nil {
		return nil, err
	}
	c.byPID[pid] = &child{pid: pid, exited: make(chan syscall.WaitStatus, 1), isHelper: isHelper}
	return c.byPID[pid], nil
}

func (c *children) reap() {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	for {
		var status syscall.WaitStatus
		pid, _ := syscall.Wait4(-1, &status, syscall.WNOHANG, nil)
		if pid <= 0 {
			return
		}
		if started := c.byPID[pid]; started != nil {
			started.exited <- status
			delete(c.byPID, pid)
		}
	}
}

// ofProgram returns the program's processes whose parent is the agent, and then all of them, with parents before their children.
// It goes by parents, because torchrun starts each worker in a session of its own. A process counts until it has been
// reaped: one that shows as a zombie may still have threads that hold its ports and devices.
func (c *children) ofProgram() (direct, all []int) {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	processes, _ := procfs.AllProcs()
	byParent := map[int][]int{}
	for _, process := range processes {
		started := c.byPID[process.PID]
		if started != nil && started.isHelper {
			continue
		}
		if stat, err := process.Stat(); err == nil {
			if started != nil && started.proxy != 0 && parentOf(started.proxy) != 0 {
				stat.PPID = started.proxy
			}
			byParent[stat.PPID] = append(byParent[stat.PPID], process.PID)
		}
	}
	direct = byParent[os.Getpid()]
	all = slices.Clone(direct)
	for i := 0; i < len(all) && i < len(processes); i++ {
		all = append(all, byParent[all[i]]...)
	}
	return direct, all
}

// killProgram reports whether the program had any process left. None gets to react to the death of its child.
func (c *children) killProgram() bool {
	_, all := c.ofProgram()
	for _, pid := range all {
		_ = syscall.Kill(pid, syscall.SIGKILL)
	}
	return len(all) > 0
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
