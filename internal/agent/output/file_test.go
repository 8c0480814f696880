//go:build linux

package output_test

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/samber/lo"

	"github.com/trainyard-dev/trainyard/internal/agent/output"
)

// write plays one pod, whose volume takes nothing before the pod ends.
func write(folder, name string, limit int64, texts ...string) {
	file := output.NewFile(folder, name, limit)
	for _, text := range texts {
		lo.Must(file.Write([]byte(text)))
	}
	ended, end := context.WithCancel(context.Background())
	end()
	file.Run(ended)
}

func printed(folder, pattern string) string {
	var text strings.Builder
	lo.Must0(output.PrintFiles(&text, folder, pattern))
	return text.String()
}

func TestLogSpansPodsAndDropsItsOldestLines(t *testing.T) {
	folder := filepath.Join(t.TempDir(), "logs", "job")
	for pod := range 30 {
		write(folder, "node-0", 80, fmt.Sprintf("pod %02d\n", pod))
	}
	write(folder, "node-1", 80, "unfinished")
	want := ""
	for pod := 20; pod < 30; pod++ {
		want += fmt.Sprintf("node-0 pod %02d\n", pod)
	}
	if got := printed(folder, "*"); got != want+"node-1 unfinished\n" {
		t.Errorf("got %q", got)
	}
	write(folder, "node-0", 80, strings.Repeat("x", 1000)+"\nthe end\n")
	if got := printed(folder, "node-0"); len(got) > 80 || !strings.HasSuffix(got, "x\nnode-0 the end\n") {
		t.Errorf("after a burst, got %q", got)
	}
}

func TestVolumeThatFallsBehindCostsANoteAndNoWait(t *testing.T) {
	folder := t.TempDir()
	write(folder, "node-0", 64<<20, "kept\n", strings.Repeat("x", 2<<20), "and this")
	if got := printed(folder, "*"); !strings.HasPrefix(got, "node-0 kept\n") || !strings.Contains(got, "2097160 bytes are missing") {
		t.Errorf("got %.200q", got)
	}
}

func TestVolumeThatRefusesWritesIsNoError(t *testing.T) {
	inTheWay := filepath.Join(t.TempDir(), "logs")
	lo.Must0(os.WriteFile(inTheWay, []byte("the user's"), 0o600))
	write(filepath.Join(inTheWay, "job"), "node-0", 80, "text\n")
	if got := string(lo.Must(os.ReadFile(inTheWay))); got != "the user's" {
		t.Errorf("the file holds %q", got)
	}
}
