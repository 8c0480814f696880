//go:build e2e

// Package download_test runs the built initializer against real servers.
package download_test

import (
	"crypto/sha256"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

type initializer string

func build(t *testing.T) initializer {
	t.Helper()
	path := filepath.Join(t.TempDir(), "trainyard-initializer")
	cmd := exec.CommandContext(t.Context(), "go", "build", "-o", path, "../../../cmd/trainyard-initializer")
	cmd.Env = append(os.Environ(), "CGO_ENABLED=0")
	if out, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	return initializer(path)
}

// run passes on only what it takes to reach the network: no credential, and no
// USE_METADATA_SERVER, without which the program asks no metadata address.
func (i initializer) run(t *testing.T, kind, dir string, env []string, wantCode int, wantLastLine string) {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), string(i), kind, "--dir", dir)
	for _, name := range []string{"SSL_CERT_FILE", "SSL_CERT_DIR", "HTTPS_PROXY", "https_proxy", "NO_PROXY", "no_proxy", "HF_ENDPOINT"} {
		cmd.Env = append(cmd.Env, name+"="+os.Getenv(name))
	}
	cmd.Env = append(cmd.Env, env...)
	out, err := cmd.CombinedOutput()
	text := strings.TrimSpace(string(out))
	last := text[strings.LastIndex(text, "\n")+1:]
	if cmd.ProcessState.ExitCode() != wantCode || !strings.Contains(last, wantLastLine) {
		t.Fatalf("%v; want code %d and a last line with %q:\n%s", err, wantCode, wantLastLine, out)
	}
	t.Log(last)
}

// digests returns the SHA-256 of every file below dir.
func digests(t *testing.T, dir string) map[string]string {
	t.Helper()
	sums, files := map[string]string{}, os.DirFS(dir)
	must(t, fs.WalkDir(files, ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		file, err := files.Open(name)
		if err != nil {
			return err
		}
		defer func() { _ = file.Close() }()
		hash := sha256.New()
		_, err = io.Copy(hash, file)
		sums[name] = fmt.Sprintf("%x", hash.Sum(nil))
		return err
	}))
	return sums
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
