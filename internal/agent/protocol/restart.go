package protocol

import "time"

// A restart in place takes two rounds. The controller orders every agent to Stop for start N. Each answers when nothing is left
// of its program, with Program.StoppedFor. Once all have, the controller orders Start N. An agent that has stopped for N ignores
// any earlier Start, so two starts never run together, whichever orders are lost or repeated.

// Program is the state of a container's program.
type Program struct {
	// Start is the number of its latest start, which began at StartTime. A program that starts with its pod has 0.
	Start     int32     `json:"start,omitempty"`
	StartTime time.Time `json:"startTime,omitzero"`
	// EarlierRunMillis is how long the start before that ran, if the container has had one.
	EarlierRunMillis *int64 `json:"earlierRunMillis,omitempty"`
	// Waiting means that it has never started. Its pod joins others, and was told to wait for them.
	Waiting bool `json:"waiting,omitempty"`

	// EndTime is zero while it runs. Failure is how it has failed, if it did so before it was told to stop.
	EndTime time.Time `json:"endTime,omitzero"`
	Failure *Failure  `json:"failure,omitempty"`
	// Killed means that it was told to stop, and still ran at the end of its grace period.
	Killed bool `json:"killed,omitempty"`

	// StoppedFor is the number of the latest start that the agent has got ready for.
	StoppedFor int32 `json:"stoppedFor,omitempty"`
}

// Runs reports whether the program has started and not ended.
func (p *Program) Runs() bool { return !p.Waiting && p.EndTime.IsZero() }

// Stop ends a program whose start has a lower number than For. It gets SIGTERM, and SIGKILL after the grace period.
type Stop struct {
	For          int32 `json:"for"`
	GraceSeconds int64 `json:"graceSeconds"`
}

// Start has a program that is not running start. Its values and words may refer to variables as $(NAME), as in a pod's spec.
type Start struct {
	Number int32 `json:"number"`
	// Env holds the changes to the container's own variables, in order.
	Env []Variable `json:"env,omitempty"`
	// Command takes the place of the container's own, if it is set.
	Command []string `json:"command,omitempty"`
	// Present is sent to one agent of a role that may start without some of its pods. It lists the indexes that have one.
	// The agent first fences off the pods of all others.
	Present []int32 `json:"present,omitempty"`
}

// Variable is a variable to set, or with no Value to remove.
type Variable struct {
	Name  string  `json:"name"`
	Value *string `json:"value,omitempty"`
}

// Host is a pod whose address DNS may not know yet. Name is its host name and subdomain.
type Host struct {
	Name string `json:"name"`
	IP   string `json:"ip"`
}

// HostLifetime is for how long a pod counts as new, and for how long an agent then keeps its address. DNS has caught up by then.
const HostLifetime = 2 * time.Minute
