package evidence

import (
	"errors"
	"strconv"
	"strings"
)

// Kind is the kind of an Event.
type Kind string

// The events that python/trainyard_agent.py tells of.
const (
	// A Python process says these of itself. Started and Joined come with its rank, if it has one.
	Started Kind = "started"
	Joined  Kind = "joined"
	// Raised is an exception that nothing caught. Leaving is one that was on its way up when the process left its group.
	Raised  Kind = "raised"
	Leaving Kind = "leaving"

	// A launcher says these of a worker. They come with its rank, the signal, and its exit code or negated signal.
	Launched   Kind = "launched"
	Signalling Kind = "signalling"
	Reaped     Kind = "reaped"
)

// MaxEventBytes bounds an encoded event.
const MaxEventBytes = 64 << 10

// Event is something that has happened to a process.
type Event struct {
	Kind Kind
	PID  int
	// Number is nil if the event has none, or if a variable that should hold a rank holds something else.
	Number *int
	Error  string
	// Text is an exception's traceback. For Reaped, it is the end of the worker's output, if the launcher has sent that to a file.
	Text string
}

// ParseEvent reads an event's five fields, which NUL characters separate.
func ParseEvent(text string) (Event, error) {
	fields := strings.Split(text, "\x00")
	if len(fields) != 5 {
		return Event{}, errors.New("an event has five fields")
	}
	pid, err := strconv.ParseInt(fields[1], 10, 32)
	if err != nil || pid <= 0 {
		return Event{}, errors.New("an event's second field is a process ID")
	}
	event := Event{Kind: Kind(fields[0]), PID: int(pid), Error: fields[3], Text: fields[4]}
	if number, err := strconv.Atoi(fields[2]); err == nil {
		event.Number = &number
	}
	return event, nil
}
