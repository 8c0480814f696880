package cli

import (
	"io"
	"net/url"
	"strings"
	"testing"
)

func TestUnreachableServerIsNamedWhole(t *testing.T) {
	err := explainError(&url.Error{Op: "Get", URL: "https://api.example.com:6443/api?timeout=32s", Err: io.EOF})
	if want := "cluster at https://api.example.com:6443: EOF"; !strings.Contains(err.Error(), want) {
		t.Errorf("got %q, want %q", err, want)
	}
}
