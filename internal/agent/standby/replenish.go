//go:build linux

package standby

import (
	"os"
	"slices"
	"time"

	"github.com/samber/lo"

	"github.com/trainyard-dev/trainyard/internal/agent/protocol"
)

const (
	// startDiffers is the reason for a cold start that the next one is likely to have too.
	startDiffers = "StartDiffers"
	// pythonPatience is how many times Quiet a program may take to get to its first Python, before the status says that it has none.
	pythonPatience = 15
	// No standby is started above the first share of the container's memory limit, and all are ended above the second.
	roomyMemory, tightMemory = 0.75, 0.9
)

var lowMemory = protocol.Standby{Reason: "LowMemory", Message: "The container is too close to its memory limit to hold standbys; raise the limit"}

// Run starts standbys and keeps the status current. It returns only if the pool can't work.
func (p *Pool) Run() {
	if _, err := os.Stat(p.Folder); err != nil {
		return
	}
	for range time.Tick(p.Quiet / 4) {
		p.mutex.Lock()
		start, sources := p.start, slices.Clone(p.sources)
		p.mutex.Unlock()
		// These calls may come back to the pool.
		running, ended := lo.FilterReject(sources, func(s *source, _ int) bool { return p.Runs(s.pid) })
		wanting := lo.Filter(running, func(s *source, _ int) bool { return p.NeedsStandby(s.pid) })
		if p.update(start, wanting, ended) {
			p.Changed()
		}
	}
}

// update reports whether the status has changed.
func (p *Pool) update(start int, wanting, ended []*source) bool {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	if start != p.start {
		return false
	}
	p.sources = slices.DeleteFunc(p.sources, func(s *source) bool {
		hasEnded := slices.Contains(ended, s)
		if hasEnded {
			_ = os.Remove(p.recording(s))
		}
		return hasEnded
	})
	lacking := lo.Filter(wanting, func(s *source, _ int) bool {
		return s.problem.Reason == "" && !slices.ContainsFunc(p.standbys, func(other *standby) bool { return other.source == s })
	})
	// They start one at a time, so that together they take no more than half a core.
	isPreparing := slices.ContainsFunc(p.standbys, func(s *standby) bool {
		return s.state == preparing || s.state == busy && time.Since(s.since) > p.Quiet
	})
	switch used := memoryShare(p.Cgroup); {
	case used > tightMemory:
		// With the memory that this frees, they would only be started again.
		for _, s := range wanting {
			s.problem = lowMemory
		}
		p.discard(func(*standby) bool { return true })
	case len(lacking) == 0 || isPreparing || !lo.EveryBy(wanting, p.isQuiet):
	case used > roomyMemory:
		lacking[0].problem = lowMemory
	default:
		p.discardUnused(lacking[0])
		p.launch(lacking[0])
		isPreparing = true
	}

	before := p.status
	switch troubled, found := lo.Find(wanting, func(s *source) bool { return s.problem.Reason != "" }); {
	case found:
		p.status = troubled.problem
	case len(wanting) == 0:
		// A program that has ended keeps its status until it starts again.
		if p.status.Reason == protocol.StandbyPreparing && len(p.standbys) == 0 && time.Since(p.started) > pythonPatience*p.Quiet {
			p.status = protocol.Standby{Reason: "NoPython", Message: "The command runs no Python 3.8 or later that has the agent's hook and the container's user"}
		}
	case p.whyCold.Reason == startDiffers:
		p.status = p.whyCold
	case len(lacking) > 0 || isPreparing:
		p.status = protocol.Standby{Reason: protocol.StandbyPreparing}
	default:
		p.status = protocol.Standby{Message: p.whyCold.Message}
	}
	if p.status.Check() != nil {
		p.status.Reason = "StandbyFailed"
	}
	return p.status != before
}

func (p *Pool) isQuiet(s *source) bool {
	info, err := os.Stat(p.recording(s))
	return err != nil || time.Since(info.ModTime()) > p.Quiet
}

// discardUnused makes room for the standby of a source. It spares those of the last start that may be for a later step of the command.
func (p *Pool) discardUnused(next *source) {
	p.discard(func(s *standby) bool {
		if s.source.start == p.start {
			return !slices.Contains(p.sources, s.source)
		}
		if s.source.script == next.script && s.source.key != next.key && !next.isWarm {
			p.noteCold(next, startDiffers, "its command line had changed")
		}
		return s.source.script == next.script
	})
}
