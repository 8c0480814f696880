//go:build linux

package agent

import (
	"context"
	"os"
	"strings"
	"sync"
	"time"

	"github.com/trainyard-dev/trainyard/internal/agent/protocol"
)

// exitTimeout bounds the wait for the controller and the workspace once the program has ended.
const exitTimeout = 2 * time.Second

// finish leaves the evidence of how the last run has ended, and returns the container's exit code.
func (a *agent) finish(last *run) int {
	ending := protocol.Ending{Failure: last.Failure, ToldToStop: a.toldToStop, Exited: true}
	a.writeEnding(ending)

	ctx, cancel := context.WithTimeout(context.Background(), exitTimeout)
	defer cancel()
	var parts sync.WaitGroup
	parts.Go(func() {
		if log := last.takeLog(); log != nil {
			a.client.Send(protocol.Report{Log: log})
		}
		if a.Endpoint.Address != "" {
			a.client.Flush(ctx)
		}
	})
	if a.FenceFile != "" {
		parts.Go(func() { a.releaseFence(ctx) })
	}
	logged := a.keepLog()
	if ending.Output = a.lookForOutput(ctx); ending.Output != "" {
		a.writeEnding(ending)
	}
	select {
	case <-logged:
	case <-ctx.Done():
	}
	parts.Wait()
	if last.stopFor > 0 {
		// A program may exit 0 when it is told to stop. Its Job would then never run this index again.
		return max(last.code, 1)
	}
	return last.code
}

// releaseFence spares the pod's successor a wait. The program's other processes would end with the container a moment later.
func (a *agent) releaseFence(ctx context.Context) {
	for a.children.killProgram() && ctx.Err() == nil {
		time.Sleep(killPollInterval)
	}
	a.fence.Release(ctx)
}

// writeEnding fills the termination log. If that fails, the kubelet takes the end of the container's log in its place.
func (a *agent) writeEnding(ending protocol.Ending) {
	ending.Failure = a.withProgramMessage(ending.Failure)
	// A pipeline may read a result from the message of a program that has succeeded.
	if a.programMessage == "" || ending.Failure != nil || ending.ToldToStop {
		_ = os.WriteFile(a.TerminationLog, []byte(ending.Encode()), 0o666)
	}
}

// withProgramMessage adds to a failure, which may be nil, what the program has written to the termination log itself.
func (a *agent) withProgramMessage(failure *protocol.Failure) *protocol.Failure {
	if text, err := os.ReadFile(a.TerminationLog); err == nil && len(text) > 0 && protocol.ParseEnding(string(text)) == nil {
		a.programMessage = string(text)
	}
	if failure == nil || failure.Reason != "" || strings.Contains(failure.Message, strings.TrimSpace(a.programMessage)) {
		return failure
	}
	longer := *failure
	longer.Message += "\n" + a.programMessage
	longer.Clean()
	return &longer
}
