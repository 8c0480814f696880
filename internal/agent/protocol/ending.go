package protocol

import (
	"encoding/json"
	"strings"
)

// Ending is what an agent leaves in its container's termination message.
type Ending struct {
	// Failure is nil if the program succeeded, or was well until it was told to stop.
	Failure *Failure `json:"failure,omitempty"`
	// ToldToStop means that the container had got SIGTERM.
	ToldToStop bool `json:"toldToStop,omitempty"`
	// Exited is false in the message that the agent writes on SIGTERM. If that one stays, the kubelet has killed the program.
	Exited bool   `json:"exited,omitempty"`
	Output Output `json:"output,omitempty"`
}

const (
	// endingPrefix holds the version.
	endingPrefix  = "trainyard-agent/1 "
	logEndHeading = "\n--- the log ends ---\n"
)

// Encode returns a line of JSON, and below it the failure's message and the log's end. The kubelet cuts the end off a termination
// message in a pod with many containers, which then costs only some of that text.
func (e Ending) Encode() string {
	message := ""
	if e.Failure != nil {
		e.Failure = new(*e.Failure)
		message = strings.TrimSuffix(e.Failure.Message+logEndHeading+e.Failure.LogEnd, logEndHeading)
		e.Failure.Message, e.Failure.LogEnd = "", ""
	}
	var text strings.Builder
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	// Its fields always encode.
	_ = encoder.Encode(e)
	return endingPrefix + text.String() + message
}

// ParseEnding returns nil for a termination message that no agent wrote.
func ParseEnding(text string) *Ending {
	text, ours := strings.CutPrefix(text, endingPrefix)
	header, message, _ := strings.Cut(text, "\n")
	ending := &Ending{}
	if !ours || json.Unmarshal([]byte(header), ending) != nil {
		return nil
	}
	if ending.Failure != nil {
		ending.Failure.Message, ending.Failure.LogEnd, _ = strings.Cut(message, logEndHeading)
	}
	if ending.Failure.Check() != nil || ending.Output.check() != nil {
		return nil
	}
	return ending
}
