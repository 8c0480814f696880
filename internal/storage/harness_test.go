package storage

import (
	"context"
	"encoding/pem"
	"io"
	"io/fs"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
)

const secret = "t0p-s3cr3t"

var epoch = time.Date(2026, time.January, 2, 3, 4, 5, 0, time.UTC)

// TestMain keeps the developer's own credentials, endpoints and proxies out of
// the tests. Without USE_METADATA_SERVER, no metadata address is ever asked.
func TestMain(m *testing.M) {
	tmp := os.TempDir()
	os.Clearenv()
	if err := os.Setenv("TMPDIR", tmp); err != nil {
		log.Fatal(err)
	}
	m.Run()
}

// rig runs downloads into one folder, on a clock that only sleeping moves.
type rig struct {
	*testing.T
	download
	log strings.Builder

	mu       sync.Mutex
	clock    time.Time
	waits    []time.Duration
	requests []*http.Request
}

func newRig(t *testing.T) *rig {
	r := &rig{T: t, clock: epoch}
	r.download = download{
		kind: Model, dir: filepath.Join(t.TempDir(), "target"), out: &r.log, stall: time.Minute, ownerOf: ownerOf,
		now: func() time.Time {
			r.mu.Lock()
			defer r.mu.Unlock()
			return r.clock
		},
		sleep: func(_ context.Context, d time.Duration) error {
			r.mu.Lock()
			defer r.mu.Unlock()
			r.clock, r.waits = r.clock.Add(d), append(r.waits, d)
			return nil
		},
	}
	return r
}

// serve starts a TLS server that downloads trust, and records its requests.
func (r *rig) serve(handler http.HandlerFunc) string {
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		r.mu.Lock()
		r.requests = append(r.requests, req.Clone(req.Context()))
		r.mu.Unlock()
		handler(w, req)
	}))
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	server.StartTLS()
	r.Cleanup(server.Close)
	r.Setenv("CA_CERTIFICATES", string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})))
	return server.URL
}

func (r *rig) try(address string) error {
	r.Helper()
	r.Setenv("STORAGE_URI", address)
	r.mu.Lock()
	r.requests, r.waits = nil, nil
	r.mu.Unlock()
	err := r.run(r.Context())
	if strings.Contains(r.log.String(), secret) || (err != nil && strings.Contains(err.Error(), secret)) {
		r.Errorf("a credential was printed: %v\n%s", err, &r.log)
	}
	return err
}

func (r *rig) succeeds(address string, want map[string]string) {
	r.Helper()
	if err := r.try(address); err != nil {
		r.Fatalf("%v\n%s", err, &r.log)
	}
	r.equal("files", want, r.files())
}

func (r *rig) failsAtOnce(address, want string) {
	r.Helper()
	if err := r.try(address); !IsPermanent(err) || !strings.Contains(err.Error(), want) || len(r.waits) > 0 {
		r.Errorf("got %v after waits of %v; want a permanent error with %q at once", err, r.waits, want)
	}
}

func (r *rig) failsForNow(address, want string) {
	r.Helper()
	if err := r.try(address); err == nil || IsPermanent(err) || !strings.Contains(err.Error(), want) {
		r.Errorf("got %v; want a passing error with %q", err, want)
	}
}

func (r *rig) equal(what string, want, got any) {
	r.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		r.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

func (r *rig) must(err error) {
	r.Helper()
	if err != nil {
		r.Fatal(err)
	}
}

func (r *rig) files() map[string]string {
	r.Helper()
	return r.filesIn(r.dir)
}

func (r *rig) filesIn(dir string) map[string]string {
	r.Helper()
	files, target := map[string]string{}, os.DirFS(dir)
	r.must(fs.WalkDir(target, ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		content, err := fs.ReadFile(target, name)
		files[name] = string(content)
		return err
	}))
	return files
}

// headers returns one header of each GET whose path ends in suffix.
func (r *rig) headers(suffix, name string) []string {
	r.mu.Lock()
	defer r.mu.Unlock()
	var values []string
	for _, req := range r.requests {
		if req.Method == http.MethodGet && strings.HasSuffix(req.URL.Path, suffix) {
			values = append(values, req.Header.Get(name))
		}
	}
	return values
}

// fault stands between a request and the handler that would answer it well.
type fault func(w http.ResponseWriter, req *http.Request, next http.HandlerFunc)

// inject spends one fault on each GET whose address contains match.
func inject(next http.HandlerFunc, match string, faults ...fault) http.HandlerFunc {
	var mu sync.Mutex
	return func(w http.ResponseWriter, req *http.Request) {
		current := pass
		mu.Lock()
		if len(faults) > 0 && req.Method == http.MethodGet && strings.Contains(req.URL.String(), match) {
			current, faults = faults[0], faults[1:]
		}
		mu.Unlock()
		current(w, req, next)
	}
}

func times(n int, f fault) []fault { return slices.Repeat([]fault{f}, n) }

func pass(w http.ResponseWriter, req *http.Request, next http.HandlerFunc) { next(w, req) }

func answer(status int, header ...string) fault {
	return func(w http.ResponseWriter, _ *http.Request, _ http.HandlerFunc) {
		for pair := range slices.Chunk(header, 2) {
			w.Header().Set(pair[0], pair[1])
		}
		w.WriteHeader(status)
	}
}

// cutAfter sends the true headers and n bytes, and then drops the connection.
func cutAfter(n int) fault {
	return func(w http.ResponseWriter, req *http.Request, next http.HandlerFunc) {
		relay(w, req, next, func(body []byte) []byte { return body[:n] })
		panic(http.ErrAbortHandler)
	}
}

func flipByte(w http.ResponseWriter, req *http.Request, next http.HandlerFunc) {
	relay(w, req, next, func(body []byte) []byte {
		body[0] ^= 1
		return body
	})
}

func relay(w http.ResponseWriter, req *http.Request, next http.HandlerFunc, change func([]byte) []byte) {
	recorded := httptest.NewRecorder()
	next(recorded, req)
	for name, values := range recorded.Header() {
		w.Header()[name] = values
	}
	w.WriteHeader(recorded.Code)
	_, _ = w.Write(change(recorded.Body.Bytes()))
	_ = http.NewResponseController(w).Flush()
}

// content serves body with ranges and the given headers.
func content(body string, header ...string) http.HandlerFunc {
	return func(w http.ResponseWriter, req *http.Request) {
		for pair := range slices.Chunk(header, 2) {
			w.Header().Add(pair[0], pair[1])
		}
		http.ServeContent(w, req, "", epoch, strings.NewReader(body))
	}
}
