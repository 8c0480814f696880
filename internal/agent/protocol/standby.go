package protocol

import (
	"errors"
	"regexp"

	"github.com/trainyard-dev/trainyard/internal/plaintext"
)

// Standby says whether Python processes wait for a pod's next start. With no Reason, they do.
type Standby struct {
	// Reason is StandbyPreparing, or one word for why the next start would be cold. The controller passes on any word.
	Reason string `json:"reason,omitempty"`
	// Message is a sentence about that. With no Reason, it may say why the last start was cold.
	Message string `json:"message,omitempty"`
}

// StandbyPreparing means that nothing is known to be wrong, and the standbys are yet to make their imports.
const StandbyPreparing = "Preparing"

const maxStandbyMessageBytes = 512

var standbyReason = regexp.MustCompile(`^([A-Z][A-Za-z]{0,63})?$`)

// Check is Report.Check for a standby, which may be nil.
func (s *Standby) Check() error {
	if s == nil {
		return nil
	}
	if !standbyReason.MatchString(s.Reason) {
		return errors.New("a standby's reason is not one word")
	}
	s.Message = plaintext.Line(s.Message, maxStandbyMessageBytes)
	return nil
}
