package observed

import (
	"cmp"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/trainyard-dev/trainyard/internal/agent/protocol"
)

// Agents is what a job's agents have reported to this controller. All times are by the controller's clock.
type Agents struct {
	// Address is where agents find the controller, and Since is when it began to listen there. Both are zero if it serves none.
	Address string
	Since   time.Time
	// ByPod has no entry for a pod whose agent has never connected.
	ByPod map[types.UID]*Agent
	// Progress changes no more often than the status may be written for it. LatestProgress may be newer. Both may be nil.
	Progress, LatestProgress *Progress
}

// Of returns the state of a pod's agent, for reading only. That of one which has never connected is empty.
func (a *Agents) Of(pod *Pod) *Agent { return cmp.Or(a.ByPod[pod.UID], &unheard) }

var unheard Agent

// Progress is a program's report, and when it came.
type Progress struct {
	protocol.Progress
	Time time.Time
}

// Agent is the state of one pod's agent.
type Agent struct {
	// Connected has been as it is since Since.
	Connected bool
	Since     time.Time
	// Refusal is why the controller has closed its connection, if it has.
	Refusal string

	// Heard is the time of its last report, and LastLife that of the program's last sign of life.
	Heard, LastLife time.Time
	Heartbeat       protocol.Heartbeat
	Output          protocol.Output
	Retried         *protocol.Failure
	// Standby is nil unless it keeps standbys.
	Standby *protocol.Standby
	// Program is nil unless it restarts its program in place. Its times are by the node's clock, which is ClockOffset ahead.
	Program     *protocol.Program
	ClockOffset time.Duration
	// NodeIsSilent means that no agent on its node has been heard for a while, though those on at least as many other nodes have.
	NodeIsSilent bool

	// Stacks is nil until it has answered the request of the time StacksAsked.
	Stacks      *protocol.Stacks
	StacksAsked time.Time
}
