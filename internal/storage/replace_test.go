package storage

import (
	"bytes"
	"context"
	"io"
	"io/fs"
	"maps"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/trainyard-dev/trainyard/internal/workspace/volume"
)

var (
	oneFile = map[string]string{"model.safetensors": "old weights", "config.json": "old", "onnx/deep/model.onnx": "old"}
	shards  = map[string]string{"model-1.safetensors": "1", "model-2.safetensors": "2", "config.json": "new"}
)

func with(files map[string]string, name, content string) map[string]string {
	files = maps.Clone(files)
	files[name] = content
	return files
}

// write puts a file in the target folder as a user or a training program would.
func (r *rig) write(name, content string) {
	r.Helper()
	path := filepath.Join(r.dir, name)
	r.must(os.MkdirAll(filepath.Dir(path), 0o755))
	r.must(os.WriteFile(path, []byte(content), 0o644))
	r.must(os.Chtimes(path, epoch, epoch.Add(time.Hour)))
}

func (r *rig) downloads(s listingSource, source, want map[string]string) {
	r.Helper()
	s.start(r, source, "")
	r.succeeds(s.address, want)
}

func (r *rig) stateDir() string { return filepath.Join(filepath.Dir(r.dir), ".trainyard-target") }

func (r *rig) setAside() map[string]string {
	r.Helper()
	folders, err := filepath.Glob(filepath.Join(r.stateDir(), "set-aside-*"))
	r.must(err)
	files := map[string]string{}
	for _, folder := range folders {
		maps.Copy(files, r.filesIn(folder))
	}
	return files
}

func TestEarlierDownloadGoesAndOtherFilesStay(t *testing.T) {
	forEachSource(t, func(r *rig, s listingSource) {
		r.write("notes.txt", "mine")
		r.downloads(s, oneFile, with(oneFile, "notes.txt", "mine"))
		r.write("onnx/cache", "mine")
		r.downloads(s, shards, with(with(shards, "notes.txt", "mine"), "onnx/cache", "mine"))
		_, err := os.Stat(filepath.Join(r.dir, "onnx/deep"))
		r.equal("the emptied folder is gone", true, os.IsNotExist(err))
		r.equal("set aside", map[string]string{}, r.setAside())
	})
}

func TestFilesAndFoldersTradePlaces(t *testing.T) {
	r, s := newRig(t), listingSources["s3"]
	for _, files := range []map[string]string{{"a": "1", "b/c/d": "2"}, {"a/x": "3", "b": "4"}, {"a": "5"}} {
		r.downloads(s, files, files)
	}
}

func TestNarrowerPatternsRemoveFiles(t *testing.T) {
	r, s := newRig(t), listingSources["hf"]
	r.downloads(s, oneFile, oneFile)
	t.Setenv("ALLOW_PATTERNS", "*.json")
	r.downloads(s, oneFile, map[string]string{"config.json": "old"})
}

func TestWrongURIRemovesNothing(t *testing.T) {
	r, s := newRig(t), listingSources["s3"]
	r.downloads(s, oneFile, oneFile)
	r.failsAtOnce(s.address+"/misspelt", "not found")
	r.equal("files", oneFile, r.files())
}

func TestDownloadThatWasCutOffGoesToo(t *testing.T) {
	forEachSource(t, func(r *rig, s listingSource) {
		r.Setenv("DOWNLOAD_CONCURRENCY", "1")
		r.downloads(s, oneFile, oneFile)
		s.start(r, map[string]string{"a.bin": digits, "config.json": "cut", "w.bin": digits}, "w.bin", cutAfter(7), answer(http.StatusForbidden))
		r.equal("failed", true, r.try(s.address) != nil)
		r.equal("a finished file", digits, r.files()["a.bin"])
		r.downloads(s, shards, shards)
		r.equal("set aside", map[string]string{}, r.setAside())
	})
}

func TestFileThatSomeoneChangedIsNeverLost(t *testing.T) {
	forEachSource(t, func(r *rig, s listingSource) {
		r.downloads(s, oneFile, oneFile)
		r.write("model.safetensors", "new weights")
		r.write("config.json", "own")
		r.downloads(s, shards, with(shards, "model.safetensors", "new weights"))
		r.equal("set aside", map[string]string{"config.json": "own"}, r.setAside())
	})
}

func TestDownloadRestoredWithOtherTimesStillGoes(t *testing.T) {
	forEachSource(t, func(r *rig, s listingSource) {
		r.downloads(s, oneFile, oneFile)
		for name, content := range oneFile {
			r.write(name, content)
		}
		r.downloads(s, shards, shards)
	})
}

func TestSameNameSizeAndTimeFromAnotherURIIsFetched(t *testing.T) {
	r := newRig(t)
	t.Setenv("ENDPOINT", r.serve(store(map[string]string{"v1/part": "one", "v2/part": "two"}, "ETag", "multipart-2")))
	r.succeeds("s3://data/v1", map[string]string{"part": "one"})
	r.succeeds("s3://data/v2", map[string]string{"part": "two"})
}

func TestTamperedRecordRemovesNothingOutside(t *testing.T) {
	r, s := newRig(t), listingSources["hf"]
	output := filepath.Join(filepath.Dir(r.dir), "output")
	r.downloads(s, map[string]string{"d/1": "x", "d/2": "x", "d/3": "x", "4": "x"}, map[string]string{"d/1": "x", "d/2": "x", "d/3": "x", "4": "x"})
	// The files leave the folder as they are, so that they still match their entries.
	r.must(os.Rename(filepath.Join(r.dir, "d"), output))
	r.must(os.Rename(filepath.Join(r.dir, "4"), filepath.Join(output, "4")))
	r.must(os.Symlink(output, filepath.Join(r.dir, "d")))
	r.must(os.Symlink("../output/4", filepath.Join(r.dir, "4")))
	path := filepath.Join(r.stateDir(), "record")
	record, err := os.ReadFile(path)
	r.must(err)
	forged := strings.NewReplacer("d/1", "../output/1", "d/2", output+"/2").Replace(string(record))
	r.must(os.WriteFile(path, append([]byte("{not JSON\n"+forged), bytes.Repeat([]byte("x"), 1<<20)...), 0o644))

	s.start(r, weights, "")
	r.must(r.try(s.address))
	r.equal("outside", map[string]string{"1": "x", "2": "x", "3": "x", "4": "x"}, r.filesIn(output))
}

func TestLinksInPlaceOfTheRecordAreNotFollowed(t *testing.T) {
	for _, link := range []struct{ name, to string }{{"", "output"}, {"record", "../output/record"}, {"record.new", "../output/record"}} {
		r, s := newRig(t), listingSources["hf"]
		r.write("../output/record", "mine")
		r.must(os.MkdirAll(filepath.Dir(filepath.Join(r.stateDir(), link.name)), 0o755))
		r.must(os.Symlink(link.to, filepath.Join(r.stateDir(), link.name)))
		for _, files := range []map[string]string{oneFile, shards} {
			s.start(r, files, "")
			r.must(r.try(s.address))
		}
		r.equal("the earlier download", "", r.files()["model.safetensors"])
		r.equal("outside", map[string]string{"record": "mine"}, r.filesIn(filepath.Join(r.dir, "../output")))
	}
}

// Workspaces outlive upgrades, so these lines must keep their meaning.
func TestStoredRecordIsRead(t *testing.T) {
	r := newRig(t)
	for _, name := range []string{"by-time", "by-checksum", "found"} {
		r.write(name, checkInput)
	}
	r.write("../.trainyard-target/record", `{"name":"by-time","size":9,"modified":1767326645000000000,"origin":"00"}
{"name":"by-checksum","size":9,"modified":1,"algorithm":"CRC32C","checksum":"e3069283","origin":"00"}
{"name":"found","size":9,"modified":1767326645000000000,"found":true}
{"name":"cut of`)
	r.downloads(listingSources["hf"], weights, weights)
	r.equal("set aside", map[string]string{"found": checkInput}, r.setAside())
}

func TestFolderFilledWithNoRecord(t *testing.T) {
	fill := func(t *testing.T, byInitializer func(name string) bool) *rig {
		r := newRig(t)
		for name, content := range with(oneFile, "notes.txt", "mine") {
			r.write(name, content)
		}
		r.ownerOf = func(info fs.FileInfo) uint32 {
			if byInitializer(info.Name()) {
				return imageUser
			}
			return 1000
		}
		return r
	}
	s := listingSources["hf"]
	t.Run("the initializer's files are set aside", func(t *testing.T) {
		r := fill(t, func(name string) bool { return strings.HasPrefix(name, "model.") || name == "config.json" })
		r.downloads(s, shards, with(shards, "notes.txt", "mine"))
		r.equal("set aside", oneFile, r.setAside())
	})
	t.Run("files stay on a volume that gives all one owner", func(t *testing.T) {
		r := fill(t, func(string) bool { return true })
		r.downloads(s, weights, with(with(oneFile, "notes.txt", "mine"), "w.bin", digits))
		r.equal("told", true, strings.Contains(r.log.String(), "not known to come from a download, and stay: 4"))
	})
	t.Run("files that the URI names are taken over, and never deleted", func(t *testing.T) {
		r := fill(t, func(string) bool { return false })
		r.downloads(s, oneFile, with(oneFile, "notes.txt", "mine"))
		r.equal("kept", true, strings.Contains(r.log.String(), "files fetched: 0, already there: 3"))
		r.downloads(s, shards, with(shards, "notes.txt", "mine"))
		r.equal("set aside", oneFile, r.setAside())
	})
}

func TestRecordLiesBesideAFolderPreparedInRootsClaim(t *testing.T) {
	if os.Geteuid() != 0 {
		t.Skip("only root can act as two users")
	}
	r := newRig(t)
	claim := filepath.Dir(r.dir)
	r.must(os.Chmod(filepath.Dir(claim), 0o755))
	r.must(os.Chmod(claim, 0o755))
	// As release 0.1 left it.
	r.write("old.bin", "old")
	r.must(os.Chown(r.dir, imageUser, imageUser))
	r.must(os.Chown(filepath.Join(r.dir, "old.bin"), imageUser, imageUser))
	r.must(volume.Prepare(claim, volume.Request{Folder: "target", Group: volume.Unchanged, Owner: imageUser}, io.Discard))

	r.must(syscall.Seteuid(imageUser))
	defer func() { r.must(syscall.Seteuid(0)) }()
	r.downloads(listingSources["hf"], oneFile, oneFile)
	r.downloads(listingSources["hf"], shards, shards)
	r.equal("set aside", map[string]string{"old.bin": "old"}, r.setAside())
}

func TestSecondDownloadWaitsForTheFirst(t *testing.T) {
	r, s := newRig(t), listingSources["hf"]
	writing, waiting := make(chan struct{}), make(chan struct{})
	s.start(r, weights, "w.bin", func(w http.ResponseWriter, req *http.Request, next http.HandlerFunc) {
		close(writing)
		<-waiting
		next(w, req)
	})
	t.Setenv("STORAGE_URI", s.address)
	first := make(chan error, 1)
	go func() { first <- r.run(t.Context()) }()
	<-writing

	var log strings.Builder
	finishFirst := sync.OnceValue(func() error {
		close(waiting)
		return <-first
	})
	second := r.download
	second.out, second.sleep = &log, func(context.Context, time.Duration) error { return finishFirst() }
	err := second.run(t.Context())
	r.must(finishFirst())
	r.must(err)
	r.equal("files", weights, r.files())
	r.equal("fetched once", true, strings.Contains(log.String(), "files fetched: 0, already there: 1"))
}
