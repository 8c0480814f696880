//go:build e2e

package download_test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/google/go-cmp/cmp"
)

func TestModelFromHuggingFace(t *testing.T) {
	// As the Hub publishes it for model.safetensors.
	const weights = "e1ff18884359fe8beb795a5f414feb85a6ce3d929ad019c0d958c039d2b94a1b"
	program, dir := build(t), t.TempDir()
	// The repository holds the same weights in several more formats.
	env := []string{"STORAGE_URI=hf://distilbert/distilgpt2", "ALLOW_PATTERNS=*.json,*.txt,*.safetensors", "IGNORE_PATTERNS=coreml/,vocab.json"}

	program.run(t, "model", dir, env, 0, "already there: 0")
	got := digests(t, dir)
	if got["model.safetensors"] != weights || got["config.json"] == "" || got["vocab.json"] != "" || got["README.md"] != "" {
		t.Fatalf("want the weights and the config, and no vocabulary or README; got %v", got)
	}

	must(t, os.Remove(filepath.Join(dir, "config.json")))
	program.run(t, "model", dir, env, 0, "files fetched: 1,")
	if diff := cmp.Diff(got, digests(t, dir)); diff != "" {
		t.Errorf("after a rerun (-want +got):\n%s", diff)
	}
}
