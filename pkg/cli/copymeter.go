package cli

import (
	"errors"
	"fmt"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"
	"github.com/schollz/progressbar/v3"

	"github.com/trainyard-dev/trainyard/internal/transfer"
)

const (
	// progressInterval is for a log, which gets lines in place of a bar.
	progressInterval = 30 * time.Second
	maxFilesNamed    = 10
)

// copyMeter shows the progress of a copy. It implements transfer.Observer.
type copyMeter struct {
	*app
	// bar is nil unless standard error is a terminal.
	bar            *progressbar.ProgressBar
	began, printed time.Time
	// sent counts the bytes of all tries. The rest is about the latest.
	sent, done, total int64
	files             int
	// remarks are about single files, of which leftOut were not copied at all, and torn have to be copied again.
	remarks       []string
	leftOut, torn int
}

func newCopyMeter(a *app) *copyMeter {
	return &copyMeter{app: a, began: time.Now(), printed: time.Now()}
}

func (m *copyMeter) Began(bytes int64) {
	*m = copyMeter{app: m.app, began: m.began, printed: m.printed, sent: m.sent, total: bytes}
	if _, isTerminal := terminalOf(m.ErrOut); isTerminal && bytes > 0 {
		m.bar = progressbar.NewOptions64(bytes, progressbar.OptionSetWriter(m.ErrOut), progressbar.OptionThrottle(100*time.Millisecond),
			progressbar.OptionShowBytes(true), progressbar.OptionUseIECUnits(true), progressbar.OptionShowCount(), progressbar.OptionFullWidth(),
			progressbar.OptionSetRenderBlankState(true), progressbar.OptionClearOnFinish())
	}
}

func (m *copyMeter) Advanced(bytes int64, sent bool) {
	if m.done += bytes; sent {
		m.sent += bytes
	}
	if m.bar != nil {
		// Files that a running job adds can take it past the end.
		_ = m.bar.Set64(min(m.done, m.total))
	} else if time.Since(m.printed) > progressInterval {
		m.printed = time.Now()
		m.note("%s of %s", size(m.done), size(m.total))
	}
}

func (m *copyMeter) Ended(path string, change transfer.Change) {
	switch change {
	case "":
		m.files++
	case transfer.Grew:
		m.files++
		m.remark("%q was still being written, and the copy has only its beginning", path)
	case transfer.Deleted:
		m.remark("%q was deleted before it could be copied", path)
		m.torn++
	default:
		m.remark("%q was overwritten while it was copied, so it is left out", path)
		m.torn++
	}
}

func (m *copyMeter) Skipped(path, why string) {
	m.leftOut++
	m.remark("%q %s, so it is left out", path, why)
}

func (m *copyMeter) remark(format string, args ...any) {
	if len(m.remarks) < maxFilesNamed {
		m.remarks = append(m.remarks, fmt.Sprintf(format, args...))
	}
}

// clear takes the bar off the screen.
func (m *copyMeter) clear() {
	if m.bar != nil {
		_ = m.bar.Clear()
	}
}

// summarize follows a copy that has come to its end, and returns an error if that is incomplete.
func (m *copyMeter) summarize(order copyOrder) error {
	for _, remark := range m.remarks {
		m.warn("%s", remark)
	}
	summary := fmt.Sprintf("Copied and verified %s, %s, in %v", english.Plural(m.files, "file", ""), size(m.done), time.Since(m.began).Round(100*time.Millisecond))
	if m.done > m.sent {
		summary += "; " + size(m.done-m.sent) + " of that was there already"
	}
	m.note("%s", summary)
	if m.files == 0 {
		m.warn("there was no file to copy")
	}
	switch {
	case m.torn > 0:
		return fmt.Errorf("the copy lacks %s that changed meanwhile; the same command fetches only what is missing", english.Plural(m.torn, "file", ""))
	case m.leftOut > 0 && order.uploads:
		// A folder of Hugging Face's cache holds nothing but such links.
		return errors.New("the copy lacks what the warnings name; put real files in the place of the links, as `cp -rL` does")
	}
	return nil
}

func size(bytes int64) string { return humanize.IBytes(uint64(max(bytes, 0))) }
