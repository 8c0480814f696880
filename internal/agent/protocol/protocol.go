// Package protocol defines what an agent and the controller tell each other. An agent says Hello, sends Reports and
// gets Orders back. It also leaves an Ending in its container's termination message, which needs no connection.
//
// An agent lives as long as its pod, through any number of upgrades of the controller. So a field may be added, and
// either side ignores those that it doesn't know, but none may change its meaning. testdata has a fixture of each release.
package protocol

import (
	"cmp"
	"time"
)

// Version rises only with a change that an older controller could misread.
const Version = 1

// ReportInterval is how often an agent reports when nothing happens.
const ReportInterval = 2 * time.Second

// Hello is an agent's first message.
type Hello struct {
	Version int `json:"version"`
	// Token is the pod's projected token.
	Token string `json:"token"`
	// Time is now, by the node's clock.
	Time time.Time `json:"time,omitzero"`
}

// Report is any later one. The program, a failure, progress or a log is sent when it is new, and again on a new connection.
type Report struct {
	// Serial is set if the agent wants to hear that the report has arrived.
	Serial *int64 `json:"serial,omitempty"`

	// QuietMillis is the time since the program's last sign of life. As a duration, it is the same on every clock.
	QuietMillis int64     `json:"quietMillis"`
	Heartbeat   Heartbeat `json:"heartbeat,omitempty"`
	Output      Output    `json:"output,omitempty"`
	// Standby is in every report of an agent that keeps standbys.
	Standby *Standby `json:"standby,omitempty"`

	// Program is sent only by an agent that can restart its program in place.
	Program *Program `json:"program,omitempty"`
	// Retried is the latest crash after which the launcher has started its workers again, inside the pod.
	Retried  *Failure  `json:"retried,omitempty"`
	Progress *Progress `json:"progress,omitempty"`
	// Stacks answers Orders.TakeStacks.
	Stacks *Stacks `json:"stacks,omitempty"`
	Log    *Log    `json:"log,omitempty"`
}

// Orders is one message of the controller. Each order is safe to repeat.
type Orders struct {
	// Received is the Serial of a report.
	Received   int64 `json:"received,omitempty"`
	TakeStacks bool  `json:"takeStacks,omitempty"`
	// Fail has the agent kill the program, and take this for its failure.
	Fail *Failure `json:"fail,omitempty"`

	// Hosts comes before Start, and Stop before both.
	Stop  *Stop  `json:"stop,omitempty"`
	Hosts []Host `json:"hosts,omitempty"`
	Start *Start `json:"start,omitempty"`
	// Exit has an agent whose program is not running end its container.
	Exit bool `json:"exit,omitempty"`
}

// Then returns the orders that have the effect of these and then of later ones.
func (o Orders) Then(later Orders) Orders {
	if later.Hosts == nil {
		later.Hosts = o.Hosts
	}
	return Orders{
		Received: max(later.Received, o.Received), TakeStacks: later.TakeStacks || o.TakeStacks, Fail: cmp.Or(later.Fail, o.Fail),
		Stop: cmp.Or(later.Stop, o.Stop), Hosts: later.Hosts, Start: cmp.Or(later.Start, o.Start), Exit: later.Exit || o.Exit,
	}
}

// Heartbeat says what the program has done with the file $TRAININGJOB_HEARTBEAT. Empty is nothing.
type Heartbeat string

// The states of the heartbeat file.
const (
	// HeartbeatTouched means that only the file counts as a sign of life.
	HeartbeatTouched Heartbeat = "Touched"
	// HeartbeatDeleted means that the program has asked not to be watched.
	HeartbeatDeleted Heartbeat = "Deleted"
)

// Output says whether the program has written output where the job has no workspace of its own. Empty is unknown.
type Output string

// What an agent can find.
const (
	OutputNone  Output = "None"
	OutputFound Output = "Found"
)

// The values of Failure.Reason.
const (
	// ReasonPeerLost is for a process that failed because another one had.
	ReasonPeerLost = "PeerLost"
	ReasonStalled  = "Stalled"
)

// Failure is the evidence of the process that failed first in a pod. Its times are by the node's clock.
type Failure struct {
	StartTime time.Time `json:"startTime,omitzero"`
	Time      time.Time `json:"time,omitzero"`
	Rank      *int32    `json:"rank,omitempty"`
	ExitCode  *int32    `json:"exitCode,omitempty"`
	Reason    string    `json:"reason,omitempty"`
	// Error is one line. Message is the process's traceback, or else the end of its output.
	Error   string `json:"error,omitempty"`
	Message string `json:"message,omitempty"`
	// LogEnd is the end of the container's output, where Message is something else. Plugins classify failures by it.
	LogEnd string `json:"logEnd,omitempty"`
}

// Progress is a trainerStatus of Kubeflow's progress protocol, less its time.
type Progress struct {
	Percentage       *int32   `json:"progressPercentage,omitempty"`
	RemainingSeconds *int32   `json:"estimatedRemainingSeconds,omitempty"`
	Metrics          []Metric `json:"metrics,omitempty"`
}

// Metric is one figure of a training run, such as its loss.
type Metric struct {
	Name  string `json:"name"`
	Value string `json:"value"`
}

// Stacks holds the stack of each Python process that trains in a pod. There may be none.
type Stacks struct {
	Processes []Stack `json:"processes,omitempty"`
}

// Stack is where the main thread of one process is.
type Stack struct {
	Rank *int32 `json:"rank,omitempty"`
	// Frames has a line for each frame, the innermost last, as in "/app/train.py:12 in main". It is empty if the process didn't answer.
	Frames string `json:"frames,omitempty"`
}

// Log is the end of a pod's output after a failure.
type Log struct {
	// Time is that of the failure.
	Time time.Time `json:"time"`
	Text []byte    `json:"text"`
}
