package cli

import (
	"fmt"
	"io"
	"regexp"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/samber/lo"
	"k8s.io/apimachinery/pkg/util/duration"

	"github.com/trainyard-dev/trainyard/internal/plaintext"
)

const (
	screenWidth = 100
	// valueWidth is what the longest label of a field leaves.
	valueWidth    = screenWidth - len("Progress:  ")
	maxFieldLines = 10
)

// table aligns the columns of neighbouring rows. Cells may hold what a program printed.
func table(to io.Writer, rows [][]any) error {
	var aligned strings.Builder
	w, oneLine := tabwriter.NewWriter(&aligned, 0, 0, 2, ' ', 0), strings.NewReplacer("\t", " ", "\n", "; ")
	for _, row := range rows {
		cells := lo.Map(row, func(cell any, _ int) string { return oneLine.Replace(plaintext.Clean(fmt.Sprint(cell))) })
		fmt.Fprintln(w, strings.Join(cells, "\t"))
	}
	// A write to memory can't fail.
	_ = w.Flush()
	_, err := io.WriteString(to, trailingSpace.ReplaceAllString(aligned.String(), ""))
	return err
}

var trailingSpace = regexp.MustCompile(`(?m) +$`)

// headed puts a blank line and a heading above rows, if there are any.
func headed(rows [][]any, heading ...any) [][]any {
	if len(rows) == 0 {
		return nil
	}
	return append([][]any{nil, heading}, rows...)
}

// fieldRows wraps a text beside its label. An empty text has no rows.
func fieldRows(label, text string) [][]any {
	return labelled(label, wrap(text, valueWidth, maxFieldLines))
}

func labelled(label string, lines []string) [][]any {
	return lo.Map(lines, func(line string, i int) []any { return []any{lo.Ternary(i == 0, label+":", ""), line} })
}

// wrap breaks a text into at most that many lines, between words where it can.
func wrap(text string, width, most int) (lines []string) {
	for paragraph := range strings.Lines(plaintext.Clean(text)) {
		for rest := []rune(strings.TrimSpace(paragraph)); len(rest) > 0; {
			if len(lines) == most {
				lines[most-1] = clip(lines[most-1]+" …", width)
				return lines
			}
			end := min(len(rest), width)
			if space := lo.LastIndexOf(rest[:min(len(rest), width+1)], ' '); len(rest) > width && space > 0 {
				end = space
			}
			lines = append(lines, string(rest[:end]))
			rest = lo.DropWhile(rest[end:], func(r rune) bool { return r == ' ' })
		}
	}
	return lines
}

// clip cuts the end off a line that is too wide.
func clip(line string, width int) string {
	if runes := []rune(line); len(runes) > width {
		return string(runes[:width-1]) + "…"
	}
	return line
}

// clipMiddle keeps both ends of a line that is too wide. A frame of a stack has its file and function at the end.
func clipMiddle(line string, width int) string {
	if runes, head := []rune(line), width/3; len(runes) > width {
		return string(runes[:head]) + "…" + string(runes[len(runes)-(width-head-1):])
	}
	return line
}

func ago(then, now time.Time) string { return duration.HumanDuration(max(now.Sub(then), 0)) + " ago" }
