//go:build linux

package agent

import (
	"os"
	"path/filepath"
	"syscall"

	"github.com/trainyard-dev/trainyard/internal/agent/protocol"
	"github.com/trainyard-dev/trainyard/internal/agent/standby"
)

// startStandbys leaves a.standbys nil in a job without them.
func (a *agent) startStandbys() {
	if !a.InPlace || a.StandbyAfter <= 0 {
		return
	}
	a.standbys = standby.New(standby.Config{
		Processes: standbyProcesses{a}, Folder: filepath.Join(a.Folder, standbyFolder), Quiet: a.StandbyAfter, Cgroup: a.Cgroup,
		// Every report has the status.
		Changed: func() { a.client.Send(protocol.Report{}) },
	})
	a.dumps.standbys = a.standbys
	background(a.standbys.Run)
}

// standbyProcesses implements standby.Processes.
type standbyProcesses struct{ *agent }

func (p standbyProcesses) Start(command, env []string) (int, <-chan syscall.WaitStatus, error) {
	null, err := os.OpenFile(os.DevNull, os.O_RDWR, 0)
	if err != nil {
		return 0, nil, err
	}
	defer null.Close()
	process, err := p.children.start(command[0], command, env, []uintptr{null.Fd(), null.Fd(), null.Fd()}, true)
	if err != nil {
		return 0, nil, err
	}
	return process.pid, process.exited, nil
}

func (p standbyProcesses) Adopt(pid, proxy int) {
	p.children.mutex.Lock()
	defer p.children.mutex.Unlock()
	if process := p.children.byPID[pid]; process != nil {
		process.isHelper, process.proxy = false, proxy
	}
}

func (p standbyProcesses) Runs(pid int) bool { return parentOf(pid) != 0 }

func (p standbyProcesses) NeedsStandby(pid int) bool {
	return !p.inGracePeriod.Load() && p.tracker.TrainsOrLaunches(p.standbys.ProxyOf(pid))
}
