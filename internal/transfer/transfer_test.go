package transfer

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/samber/lo"

	"github.com/trainyard-dev/trainyard/internal/tree"
	"github.com/trainyard-dev/trainyard/test/folders"
)

// trip is one copy from a folder to another.
type trip struct {
	unobserved
	from, name, to, as string
	access             tree.Access
	// tamper sees all that the sender writes. An error breaks the connection.
	tamper func(data []byte) error

	sent    int64
	remarks []string
}

func (c *trip) Advanced(bytes int64, sent bool) { c.sent += lo.Ternary(sent, bytes, 0) }
func (c *trip) Skipped(path, why string)        { c.remarks = append(c.remarks, path+" "+why) }

func (c *trip) Ended(path string, change Change) {
	if change != "" {
		c.remarks = append(c.remarks, path+" "+string(change))
	}
}

type writerFunc func([]byte) (int, error)

func (f writerFunc) Write(data []byte) (int, error) { return f(data) }

// run returns the errors of the sender and of the receiver.
func (c *trip) run() (sending, receiving error) {
	forthR, forthW := io.Pipe()
	backR, backW := io.Pipe()
	hangUp := func() { _, _ = forthW.Close(), backW.Close() }
	forth := writerFunc(func(data []byte) (int, error) {
		if data = bytes.Clone(data); c.tamper != nil && c.tamper(data) != nil {
			hangUp()
		}
		return forthW.Write(data)
	})
	done := make(chan error)
	go func() {
		defer hangUp()
		done <- NewConn(backR, forth, hangUp).Send(lo.Must(os.OpenRoot(c.from)), c.name, filepath.Base(c.name), nil)
	}()
	receiving = NewConn(forthR, backW, hangUp).Receive(lo.Must(os.OpenRoot(c.to)), c.as, c.access, c)
	return <-done, receiving
}

func (c *trip) succeed(t *testing.T) *trip {
	t.Helper()
	if err := errors.Join(c.run()); err != nil {
		t.Fatal(err)
	}
	return c
}

func expect[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

func noise(seed byte, size int) string {
	data := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{seed}).Read(data)
	return "644 " + string(data)
}

// atChunk acts when the sender is about to write that chunk of data.
func atChunk(number int, act func(data []byte) error) func([]byte) error {
	return func(data []byte) error {
		if len(data) != chunkSize {
			return nil
		} else if number--; number == 0 {
			return act(data)
		}
		return nil
	}
}

func TestAFolderArrivesAsItWasAndIsNotSentTwice(t *testing.T) {
	files := folders.Awkward()
	files["weights"], files["caf\xe9"] = noise(1, 3*chunkSize+1), "644 Latin-1"
	for i := range 2 * batchSize {
		files[fmt.Sprint("many/", i)] = fmt.Sprint("644 ", i)
	}
	from, to := files.Write(folders.Temporary(t)), folders.Temporary(t)
	(&trip{from: from, name: ".", to: to}).succeed(t)
	expect(t, "the copy", folders.Read(to), folders.Read(from))
	expect(t, "the time", lo.Must(os.Stat(to+"/weights")).ModTime(), lo.Must(os.Stat(from+"/weights")).ModTime())

	folders.Tree{"private": "600 new", "many/1": "755 1"}.Write(from)
	again := (&trip{from: from, name: ".", to: to}).succeed(t)
	expect(t, "the second copy", folders.Read(to), folders.Read(from))
	expect(t, "the bytes that it took", again.sent, int64(len("new")))
}

func TestWhereACopyGoes(t *testing.T) {
	from := folders.Tree{"out/step-1/w": "644 x", "out/latest": "-> step-1"}.Write(t.TempDir())
	for _, test := range []struct{ name, as, want string }{
		{"out/step-1", "a/b", "a/b/w"}, {"out/step-1", "old", "old/w"}, {"out/step-1", "old/", "old/step-1/w"}, {"out/step-1", ".", "step-1/w"},
		{"out/latest", "./", "latest/w"}, {"out/step-1/w", "a/b", "a/b"}, {"out/step-1/w", "old", "old/w"}, {"out/latest/w", "new/", "new/w"}, {"out/step-1/w", "", "w"},
	} {
		to := folders.Tree{"old": "755/"}.Write(t.TempDir())
		(&trip{from: from, name: test.name, to: to, as: test.as}).succeed(t)
		expect(t, fmt.Sprint(test), lo.Keys(lo.PickByValues(folders.Read(to), []string{"644 x"})), []string{test.want})
	}
}

func TestABrokenCopyGoesOnWhereItStopped(t *testing.T) {
	for _, isRewritten := range []bool{false, true} {
		from, to := folders.Tree{"a": "555/", "a/b": "644 first", "weights": noise(1, 10*chunkSize)}.Write(folders.Temporary(t)), folders.Temporary(t)
		sending, receiving := (&trip{from: from, name: ".", to: to, tamper: atChunk(7, func([]byte) error { return io.EOF })}).run()
		if !errors.Is(sending, ErrBroken) || !errors.Is(receiving, ErrBroken) || folders.Read(to)["weights"] != "" {
			t.Fatalf("got %v, %v and %v", sending, receiving, folders.Read(to))
		}
		if isRewritten {
			folders.Tree{"weights": noise(2, 10*chunkSize)}.Write(from)
		}
		again := (&trip{from: from, name: ".", to: to}).succeed(t)
		expect(t, "the copy", folders.Read(to), folders.Read(from))
		expect(t, "the chunks that it took", again.sent/chunkSize, lo.Ternary[int64](isRewritten, 10, 4))
	}
}

func TestADamagedFileDoesNotReplaceTheOldOne(t *testing.T) {
	old := folders.Tree{"weights": "644 old"}
	from, to := folders.Tree{"weights": noise(1, 2*chunkSize)}.Write(t.TempDir()), old.Write(t.TempDir())
	sending, receiving := (&trip{from: from, name: ".", to: to, tamper: atChunk(2, func(data []byte) error { data[9]++; return nil })}).run()
	for _, err := range []error{sending, receiving} {
		if err == nil || !strings.Contains(err.Error(), `"weights" was damaged`) {
			t.Errorf("got %v", err)
		}
	}
	expect(t, "the target", folders.Read(to), old)
}

func TestFilesThatChangeMeanwhileNeverArriveMixed(t *testing.T) {
	first := noise(1, 3*chunkSize)
	for want, change := range map[string]func(folder string){
		"a grew":            func(folder string) { folders.Tree{"a": first + "more"}.Write(folder) },
		"a was overwritten": func(folder string) { folders.Tree{"a": noise(2, 4*chunkSize)}.Write(folder) },
		"b was deleted":     func(folder string) { lo.Must0(os.Remove(folder + "/b")) },
	} {
		from, to := folders.Tree{"a": first, "b": "644 b"}.Write(t.TempDir()), t.TempDir()
		before := folders.Read(from)
		copied := (&trip{from: from, name: ".", to: to, tamper: atChunk(2, func([]byte) error { change(from); return nil })}).succeed(t)
		expect(t, "the remarks", copied.remarks, []string{want})
		if want != "a grew" {
			delete(before, want[:1])
		}
		expect(t, want, folders.Read(to), before)
	}
}

func TestAFileThatIsReplacedAfterTheOfferArrivesWhole(t *testing.T) {
	for _, replacement := range []string{"644 s", "644 state, and more", "644 other"} {
		old := folders.Tree{"state": "644 state"}
		from, to := lo.Assign(old, folders.Tree{"a": noise(1, 2*chunkSize)}).Write(t.TempDir()), old.Write(t.TempDir())
		(&trip{from: from, name: ".", to: to, tamper: atChunk(1, func([]byte) error {
			return os.Rename(folders.Tree{"new": replacement}.Write(from)+"/new", from+"/state")
		})}).succeed(t)
		expect(t, "the copy", folders.Read(to), folders.Read(from))
	}
}

func TestAFileThatDoesNotFitLeavesNothing(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("elsewhere the copy would first fill the disk")
	}
	from, to := folders.Tree{"huge": "644 "}.Write(t.TempDir()), t.TempDir()
	lo.Must0(os.Truncate(from+"/huge", 15<<40))
	sending, _ := (&trip{from: from, name: ".", to: to, tamper: atChunk(1000, func([]byte) error { return io.EOF })}).run()
	if sending == nil || !strings.Contains(sending.Error(), `has no room for "huge" (15 TiB); make some`) {
		t.Errorf("got %v", sending)
	}
	expect(t, "the target", folders.Read(to), folders.Tree{})
}

func TestFilesForAnUnknownUserAreShared(t *testing.T) {
	from, to := folders.Tree{"key": "600 ", "run": "700 ", "sealed": "500/", "sealed/a": "400 "}.Write(folders.Temporary(t)), folders.Temporary(t)
	for range 2 {
		(&trip{from: from, name: ".", to: to, as: "new", access: tree.Access{Shared: 0o075}}).succeed(t)
		expect(t, "the copy", folders.Read(to), folders.Tree{"new": "775/", "new/key": "664 ", "new/run": "775 ", "new/sealed": "555/", "new/sealed/a": "444 "})
	}
}

func TestWhatCannotBeCopiedIsNamed(t *testing.T) {
	from, to := folders.Tree{"out/a": "644 ", "out/cache": "-> /root/.cache", "out/b/c": "644 "}.Write(t.TempDir()), t.TempDir()
	_, err := (&trip{from: from, name: "out/fnial/x", to: to, as: "model"}).run()
	expect(t, "the error", err.Error(), from+"/out/fnial/x doesn't exist; "+from+"/out holds a, b, cache")
	expect(t, "the target", folders.Read(to), folders.Tree{})
	expect(t, "the remarks", (&trip{from: from, name: "out", to: to}).succeed(t).remarks, []string{"cache is a link that leads out of the folder"})

	elsewhere := t.TempDir()
	sending, _ := (&trip{from: from, name: "out", to: folders.Tree{"b": "-> " + elsewhere}.Write(t.TempDir())}).run()
	if sending == nil || !strings.Contains(sending.Error(), `"b" is a folder on one side and not on the other`) || len(folders.Read(elsewhere)) > 0 {
		t.Errorf("got %v, and %v behind the link", sending, folders.Read(elsewhere))
	}
}

func TestNoSenderWritesOutsideTheTarget(t *testing.T) {
	folder := entry{Path: []byte("top"), Mode: fs.ModeDir}
	file := func(name string) entry { return entry{Path: []byte(name), Mode: 0o644} }
	link := func(name, target string) entry {
		return entry{Path: []byte(name), Mode: fs.ModeSymlink, Target: []byte(target)}
	}
	for _, entries := range [][]entry{
		{folder, file("../out")}, {folder, file("/out")}, {folder, link("up", "..")}, {folder, link("here", "."), link("here/up", "..")},
		{folder, {Path: []byte("../out"), Mode: fs.ModeDir}}, {file("../out"), file("a")}, {{Path: []byte("."), Mode: fs.ModeDir}, file("a")}, {file("a"), link("a", "b")},
	} {
		var stream bytes.Buffer
		for _, m := range []message{{Hello: &hello{Version: version, Top: entries[0]}}, {Offer: entries[1:]}} {
			lo.Must0(json.NewEncoder(&stream).Encode(m))
		}
		parent := folders.Tree{"target": "755/"}.Write(t.TempDir())
		open, _ := io.Pipe()
		err := NewConn(io.MultiReader(&stream, open), io.Discard, func() { _ = open.Close() }).Receive(lo.Must(os.OpenRoot(parent)), "target/", tree.Access{}, nil)
		if _ = open.Close(); err == nil || errors.Is(err, ErrBroken) {
			t.Errorf("%+v: got %v", entries, err)
		}
		for name := range folders.Read(parent) {
			if !lo.Contains([]string{"target", "target/top", "target/top/here"}, name) {
				t.Errorf("%+v: it made %s", entries, name)
			}
		}
	}
}

func TestOnlyASilentPeerIsGivenUp(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		fromPeer, peer := io.Pipe()
		busy := NewConn(strings.NewReader(""), peer, func() {})
		time.AfterFunc(time.Hour, func() { _ = busy.finish(nil) })
		began := time.Now()
		err := NewConn(fromPeer, io.Discard, func() { _ = peer.Close() }).Receive(nil, "", tree.Access{}, nil)
		if waited := time.Since(began); !errors.Is(err, ErrBroken) || waited < time.Hour || waited > time.Hour+silenceTimeout {
			t.Errorf("got %v after %v", err, waited)
		}
	})
}
