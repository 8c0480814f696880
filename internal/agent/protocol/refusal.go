package protocol

import "fmt"

// Refusal is why the controller hangs up on an agent.
type Refusal struct {
	Reason  RefusalReason `json:"reason"`
	Message string        `json:"message"`
}

// RefusalReason is the kind of a Refusal.
type RefusalReason string

// The reasons.
const (
	Unauthenticated RefusalReason = "Unauthenticated"
	UnknownVersion  RefusalReason = "UnknownVersion"
	Invalid         RefusalReason = "Invalid"
	TooLarge        RefusalReason = "TooLarge"
	TooFrequent     RefusalReason = "TooFrequent"
	// Unavailable means that the controller can't check the agent's token just now.
	Unavailable RefusalReason = "Unavailable"
)

// Refuse returns a *Refusal.
func Refuse(reason RefusalReason, format string, args ...any) error {
	return &Refusal{reason, fmt.Sprintf(format, args...)}
}

func (r *Refusal) Error() string { return r.Message }
