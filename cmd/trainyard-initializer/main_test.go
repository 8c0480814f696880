package main

import (
	"context"
	"encoding/pem"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
)

const (
	runAsProgram  = "TRAINYARD_TEST_RUN_MAIN"
	panicOnLookup = "TRAINYARD_TEST_PANIC"
)

func TestMain(m *testing.M) {
	if os.Getenv(runAsProgram) != "" {
		if os.Getenv(panicOnLookup) != "" {
			net.DefaultResolver = &net.Resolver{PreferGo: true, Dial: func(context.Context, string, string) (net.Conn, error) {
				panic("a bug in a library's goroutine")
			}}
		}
		main()
		return
	}
	m.Run()
}

// program inherits no environment, and so no credential or endpoint.
func program(t testing.TB, env []string, args ...string) (*exec.Cmd, *strings.Builder) {
	cmd, out := exec.CommandContext(t.Context(), os.Args[0], args...), &strings.Builder{}
	cmd.Env = append([]string{runAsProgram + "=1", "GOCOVERDIR=" + os.Getenv("GOCOVERDIR")}, env...)
	cmd.Stdout, cmd.Stderr = out, out
	return cmd, out
}

func serve(t testing.TB, handler http.HandlerFunc) (address, trust string) {
	server := httptest.NewTLSServer(handler)
	t.Cleanup(server.Close)
	return server.URL, "CA_CERTIFICATES=" + string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}))
}

func lastLine(out *strings.Builder) string {
	text := strings.TrimSpace(out.String())
	return text[strings.LastIndex(text, "\n")+1:]
}

func TestExitCodeAndLastLine(t *testing.T) {
	address, trust := serve(t, func(w http.ResponseWriter, req *http.Request) {
		if req.URL.Path == "/busy" {
			w.Header().Set("Retry-After", "86400")
		}
		w.WriteHeader(map[string]int{"/ok": 200, "/denied": 403, "/missing": 404, "/busy": 429}[req.URL.Path])
	})
	for _, test := range []struct {
		args, uri string
		code      int
		want      string
	}{
		{"model", address + "/ok", 0, "files fetched: 1"},
		{"dataset", address + "/denied", 2, "error: cannot download " + address + "/denied: access denied"},
		{"dataset", address + "/missing", 2, "check the path in storageUri"},
		{"dataset", address + "/busy", 1, "HTTP 429"},
		{"dataset", "", 2, "STORAGE_URI (the initializer's storageUri): must start with"},
		{"weights", "", 2, "expected dataset or model"},
		{"model --force", "", 2, "usage:"},
		{"--help", "", 0, "Exits with 2"},
	} {
		cmd, out := program(t, []string{trust, "STORAGE_URI=" + test.uri}, append(strings.Fields(test.args), "--dir", t.TempDir())...)
		err := cmd.Run()
		if cmd.ProcessState.ExitCode() != test.code || !strings.Contains(lastLine(out), test.want) {
			t.Errorf("%s %s: %v; want code %d and a last line with %q:\n%s", test.args, test.uri, err, test.code, test.want, out)
		}
	}
}

func TestPanicIsRetried(t *testing.T) {
	cmd, out := program(t, []string{panicOnLookup + "=1", "STORAGE_URI=https://store.invalid/file"}, "model", "--dir", t.TempDir())
	err := cmd.Run()
	if cmd.ProcessState.ExitCode() != exitRetry || !strings.Contains(out.String(), "panic: a bug") || !strings.Contains(lastLine(out), "crashed") {
		t.Errorf("got %v:\n%s", err, out)
	}
}

func TestKindDecidesTheFolder(t *testing.T) {
	for arg, want := range map[string]string{"dataset": "/workspace/dataset", "model": "/workspace/model"} {
		if kind, dir, err := parseArgs([]string{arg}); err != nil || string(kind) != arg || dir != want {
			t.Errorf("parseArgs(%s) = %s, %s, %v; want %s", arg, kind, dir, err, want)
		}
	}
}

func TestSignalStopsADownloadThatWouldNeverEnd(t *testing.T) {
	requests := make(chan struct{}, 2)
	address, trust := serve(t, func(w http.ResponseWriter, req *http.Request) {
		_, _ = w.Write([]byte("the start"))
		_ = http.NewResponseController(w).Flush()
		requests <- struct{}{}
		<-req.Context().Done()
	})
	dir := t.TempDir()
	cmd, out := program(t, []string{trust, "STORAGE_URI=" + address + "/file"}, "model", "--dir", dir)
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	exited := make(chan error, 1)
	go func() { exited <- cmd.Wait() }()
	for range cap(requests) {
		select {
		case <-requests:
		case err := <-exited:
			t.Fatalf("ended before the signal: %v\n%s", err, out)
		}
	}
	if err := cmd.Process.Signal(syscall.SIGTERM); err != nil {
		t.Fatal(err)
	}
	if err := <-exited; cmd.ProcessState.ExitCode() != exitRetry || !strings.Contains(lastLine(out), "stopped by a signal") {
		t.Errorf("got %v:\n%s", err, out)
	}
	if _, err := os.Stat(filepath.Join(dir, "file")); !os.IsNotExist(err) {
		t.Errorf("a partial file has the final name: %v", err)
	}
}
