package plaintext_test

import (
	"strings"
	"testing"
	"unicode"
	"unicode/utf8"

	"github.com/trainyard-dev/trainyard/internal/plaintext"
)

var cleaned = map[string]string{
	"\x1b[1;31mred\x1b[0m\tand plain":          "red\tand plain",
	"\x1b]0;a title\atext":                     "text",
	"\x1b]8;;http://x\x1b\\link\x1b]8;;\x1b\\": "link",
	"\x1bc\x1b\x1b[0m[2Jreset":                 "c[2Jreset",
	"\u009b2J\a\b\u202eturned":                 "2Jturned",
	"first\r\n 10%\r 50%\r100%\r\nlast\r":      "first\n100%\nlast",
	"bad \xff byte, and 損失":                    "bad \uFFFD byte, and 損失",
}

func TestCleanLeavesWhatATerminalWouldShow(t *testing.T) {
	for text, want := range cleaned {
		if got := plaintext.Clean(text); got != want {
			t.Errorf("Clean(%q) = %q, want %q", text, got, want)
		}
	}
}

func TestTextIsCutAtWholeLinesAndCharacters(t *testing.T) {
	for got, want := range map[string]string{
		plaintext.Tail("one\ntwo\nthree\n", 8):       "three",
		plaintext.Tail("ééé", 5):                     "éé",
		plaintext.Line(" a\n\tb ", 10):               "a b",
		plaintext.Line("ééééé", 8):                   "éé…",
		plaintext.LastLine("cause\n  ~~^^\n=====\n"): "cause",
	} {
		if got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func FuzzNoControlCharacterGetsThrough(f *testing.F) {
	for text := range cleaned {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		for got, allowed := range map[string]string{plaintext.WithoutEscapes(text): "\t\n\r", plaintext.Tail(text, 20): "\t\n", plaintext.Line(text, 20): ""} {
			if !utf8.ValidString(got) || strings.ContainsFunc(got, func(r rune) bool { return unicode.IsControl(r) && !strings.ContainsRune(allowed, r) }) {
				t.Errorf("%q became %q", text, got)
			}
		}
		if tail, line := plaintext.Tail(text, 20), plaintext.Line(text, 20); len(tail) > 20 || len(line) > 20 {
			t.Errorf("%q or %q is too long", tail, line)
		}
	})
}
