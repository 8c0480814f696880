package torch

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

func TestImagesOwnSitecustomizeStillRuns(t *testing.T) {
	python, err := exec.LookPath("python3")
	if err != nil && os.Getenv("CI") == "" {
		t.Skip("needs python3")
	}
	ours, images := t.TempDir(), t.TempDir()
	for folder, text := range map[string]string{ours: sitecustomize, images: "origin = 'image'"} {
		if err := os.WriteFile(filepath.Join(folder, "sitecustomize.py"), []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	prelude := strings.Replace(pythonPrelude, pythonFolder, ours, 1)
	run := exec.Command(python, "-c", prelude, python, "-c", "import os, sitecustomize; print(sitecustomize.origin, os.environ['LOCAL_RANK'])")
	run.Env = append(os.Environ(), "PYTHONPATH="+images, "PET_NNODES=2", "PET_NPROC_PER_NODE=1", "RANK=1")
	if output, err := run.CombinedOutput(); err != nil || string(output) != "image 0\n" {
		t.Errorf("got %q, %v", output, err)
	}
}
