package agents

import (
	"context"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/trainyard-dev/trainyard/internal/agent/protocol"
)

const (
	// An agent is silent once it has missed two reports, and heard while it has missed none.
	silentAfter, heardWithin = 2*protocol.ReportInterval + time.Second, protocol.ReportInterval + time.Second
	// After silenceLimit, Kubernetes has had its say on the node. The agent is then merely cut off.
	silenceLimit = 2 * time.Minute
)

// watchForSilence runs until the context ends.
func (s *Store) watchForSilence(ctx context.Context) {
	wait.UntilWithContext(ctx, func(context.Context) { s.markSilentNodes(time.Now()) }, time.Second/2)
}

// markSilentNodes sets NodeIsSilent, and enqueues the jobs for which that changes. Where more nodes are silent than heard, the fault
// is likelier to be in the controller's own network.
func (s *Store) markSilentNodes(now time.Time) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	isSilence := func(quiet time.Duration) bool { return silentAfter < quiet && quiet < silenceLimit }
	isSilent := func(a *agent) bool { return !a.hasEnded && a.node != "" && isSilence(now.Sub(a.Heard)) }
	suspicious := false
	for _, j := range s.jobs {
		for _, a := range j.agents {
			suspicious = suspicious || isSilent(a) || a.NodeIsSilent
		}
	}
	if !suspicious {
		return
	}
	lastHeard := map[string]time.Time{}
	for _, j := range s.jobs {
		for _, a := range j.agents {
			if !a.hasEnded && a.Heard.After(lastHeard[a.node]) {
				lastHeard[a.node] = a.Heard
			}
		}
	}
	var heard, silent int
	for _, last := range lastHeard {
		if quiet := now.Sub(last); quiet <= heardWithin {
			heard++
		} else if isSilence(quiet) {
			silent++
		}
	}
	for key, j := range s.jobs {
		for _, a := range j.agents {
			nodeIsSilent := isSilent(a) && isSilence(now.Sub(lastHeard[a.node])) && silent <= heard
			if nodeIsSilent != a.NodeIsSilent {
				a.NodeIsSilent = nodeIsSilent
				s.enqueue(key, 0)
			}
		}
	}
}
