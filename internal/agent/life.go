//go:build linux

package agent

import (
	"fmt"
	"os"
	"sync"
	"time"

	"github.com/samber/lo"

	"github.com/trainyard-dev/trainyard/internal/agent/output"
	"github.com/trainyard-dev/trainyard/internal/agent/protocol"
)

// life keeps the time of the program's last sign of life: output or progress, until it has touched the heartbeat file.
type life struct {
	file  string
	relay *output.Relay

	mutex     sync.Mutex
	last      time.Time
	heartbeat protocol.Heartbeat
}

func newLife(file string, relay *output.Relay) *life {
	l := &life{file: file, relay: relay}
	l.restart(time.Now())
	return l
}

// restart is for a program that begins, or whose workers do. It may take long to get to its first heartbeat.
func (l *life) restart(now time.Time) {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	_ = os.Remove(l.file)
	l.last, l.heartbeat = now, ""
}

func (l *life) show(now time.Time) {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	l.last = now
}

// check returns for how long the program has been quiet.
func (l *life) check(now time.Time) (time.Duration, protocol.Heartbeat) {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	last := lo.Latest(l.last, l.relay.LastOutput())
	if info, err := os.Stat(l.file); err == nil {
		l.heartbeat, last = protocol.HeartbeatTouched, info.ModTime()
	} else if l.heartbeat != "" {
		l.heartbeat, last = protocol.HeartbeatDeleted, now
	}
	// A file can be given any time, also one from before the pod began.
	return min(max(now.Sub(last), 0), 365*24*time.Hour), l.heartbeat
}

// stalledAlone is the failure of a pod whose heartbeat has stopped while no controller can compare its stacks with the others'.
func (a *agent) stalledAlone(now time.Time) *protocol.Failure {
	failure := &protocol.Failure{Time: now, Reason: protocol.ReasonStalled, Error: fmt.Sprintf("No heartbeat for %v", a.StallTimeout)}
	if processes := a.takeStacks().Processes; len(processes) > 0 {
		failure.Message = processes[0].Frames
	}
	failure.Clean()
	return failure
}
