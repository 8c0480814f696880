//go:build linux

package agent

import (
	"maps"
	"testing"
	"testing/fstest"
	"time"

	"github.com/trainyard-dev/trainyard/internal/agent/protocol"
)

func TestAnyFileThatTrainyardDidNotPutInTheClaimIsOutput(t *testing.T) {
	downloaded := &fstest.MapFile{Data: []byte("weights"), ModTime: time.Unix(0, 5)}
	untouched := fstest.MapFS{
		"model/a/model.bin":       downloaded,
		".trainyard-model/lock":   {},
		".trainyard-model/record": {Data: []byte(`{"name":"a/model.bin","size":7,"modified":5}` + "\n" + `{"name":"own","size":7,"modified":5,"found":true}`)},
		"logs/demo/node-0.log":    {},
		"lost+found/x":            {},
	}
	if got := findOutputBesideDownloads(untouched, "demo"); got != protocol.OutputNone {
		t.Errorf("with only downloads, got %q", got)
	}
	for name, file := range map[string]*fstest.MapFile{
		"output/model.pt": {}, "results.csv": {}, "logs/tensorboard/events": {}, "logs/demo/checkpoints/last.ckpt": {}, "logs/demo/train.log": {},
		"model/adapter.bin": {}, "dataset/unrecorded": {},
		"model/own": downloaded, ".trainyard-model/set-aside/record": {}, "model/a/model.bin": {Data: []byte("trained"), ModTime: time.Unix(0, 6)},
	} {
		workspace := maps.Clone(untouched)
		workspace[name] = file
		if got := findOutputBesideDownloads(workspace, "demo"); got != protocol.OutputFound {
			t.Errorf("with %s, got %q", name, got)
		}
	}
}

func TestFilesThatCameWithTheImageAreNoScratchOutput(t *testing.T) {
	started := time.Unix(1000, 0)
	for modified, want := range map[int64]protocol.Output{900: "", 1001: protocol.OutputFound} {
		if got := findScratchOutput(fstest.MapFS{"a/b": {ModTime: time.Unix(modified, 0)}}, started); got != want {
			t.Errorf("for a file of the time %d, got %q", modified, got)
		}
	}
}
