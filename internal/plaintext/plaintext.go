// Package plaintext makes what a program has printed safe to store in a status and to show in a terminal.
package plaintext

import (
	"regexp"
	"strings"
	"unicode"
	"unicode/utf8"
)

// escapeSequence matches colours and cursor movements (CSI), and titles and links (OSC). Any other sequence loses
// its escape character, which leaves harmless text.
var escapeSequence = regexp.MustCompile(`\x1b\[[0-?]*[ -/]*[@-~]|\x1b\][^\a\x1b\n]*(?:\a|\x1b\\)`)

// WithoutEscapes removes escape sequences and control characters. It keeps tabs, line feeds and carriage returns.
func WithoutEscapes(text string) string {
	if strings.Contains(text, "\x1b") {
		text = escapeSequence.ReplaceAllString(text, "")
	}
	return strings.Map(func(r rune) rune {
		if r != '\t' && r != '\n' && r != '\r' && (unicode.IsControl(r) || unicode.Is(unicode.Bidi_Control, r)) {
			return -1
		}
		return r
	}, strings.ToValidUTF8(text, "\uFFFD"))
}

// Clean returns the text as a terminal would leave it: without escapes, and with only the last state of a progress bar.
func Clean(text string) string {
	lines := strings.Split(WithoutEscapes(text), "\n")
	for i, line := range lines {
		line = strings.TrimRight(line, "\r")
		lines[i] = line[strings.LastIndex(line, "\r")+1:]
	}
	return strings.Join(lines, "\n")
}

// Tail returns at most size bytes from the end of the cleaned text. If it has to cut, it starts at a line where it can.
func Tail(text string, size int) string {
	text = strings.TrimSpace(Clean(text))
	if len(text) <= size {
		return text
	}
	text = text[len(text)-size:]
	if _, rest, found := strings.Cut(text, "\n"); found {
		text = rest
	}
	return strings.TrimSpace(strings.ToValidUTF8(text, ""))
}

// Line returns the cleaned text as one line of at most size bytes.
func Line(text string, size int) string {
	text = strings.Join(strings.Fields(Clean(text)), " ")
	if len(text) <= size {
		return text
	}
	const ellipsis = '…'
	return strings.ToValidUTF8(text[:size-utf8.RuneLen(ellipsis)], "") + string(ellipsis)
}

// LastLine returns the last line of a text that has any words, as opposed to a rule of dashes.
func LastLine(text string) string {
	last := ""
	for line := range strings.Lines(text) {
		if strings.Trim(line, "=-_*~^ \t\r\n") != "" {
			last = line
		}
	}
	return strings.TrimSpace(last)
}
