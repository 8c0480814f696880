//go:build linux

package agent

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"io/fs"
	"os"
	"path"
	"regexp"
	"strings"
	"time"

	"github.com/trainyard-dev/trainyard/internal/agent/protocol"
)

// scratchCheckInterval is how soon a program is found to save where nothing is kept.
const scratchCheckInterval = 10 * time.Second

// watchScratchOutput returns once the program has written to an output folder that ends with the pod.
func (a *agent) watchScratchOutput() {
	for a.ScratchOutput != "" && !a.foundOutput.Load() {
		time.Sleep(scratchCheckInterval)
		a.foundOutput.Store(findScratchOutput(os.DirFS(a.ScratchOutput), a.started) == protocol.OutputFound)
	}
}

// lookForOutput gives no answer if the volume is too slow for one.
func (a *agent) lookForOutput(ctx context.Context) protocol.Output {
	found := make(chan protocol.Output, 1)
	switch {
	case a.ScratchOutput != "":
		background(func() { found <- findScratchOutput(os.DirFS(a.ScratchOutput), a.started) })
	case a.DownloadsClaim != "":
		background(func() { found <- findOutputBesideDownloads(os.DirFS(a.DownloadsClaim), path.Base(a.LogFolder)) })
	default:
		return ""
	}
	select {
	case output := <-found:
		return output
	case <-ctx.Done():
		return ""
	}
}

// keptLog matches the names of the agents' own logs and fences. A program may use their folder too.
var keptLog = regexp.MustCompile(`^[a-z0-9-]+-\d+\.log(\.1)?$|^\.[a-z0-9.-]+\.fence$`)

// errFound ends a walk.
var errFound = errors.New("found output")

// findScratchOutput passes over the files that came with the image.
func findScratchOutput(folder fs.FS, since time.Time) protocol.Output {
	err := fs.WalkDir(folder, ".", func(_ string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		// A file's time comes from a clock that ticks coarsely.
		if info, err := entry.Info(); err == nil && info.ModTime().After(since.Add(-time.Second)) {
			return errFound
		}
		return nil
	})
	if errors.Is(err, errFound) {
		return protocol.OutputFound
	}
	return ""
}

// findOutputBesideDownloads counts every file that Trainyard didn't put in the workspace, also outside output/ and among the
// downloads, since its answer may get the claim deleted.
func findOutputBesideDownloads(workspace fs.FS, job string) protocol.Output {
	downloaded := map[string]downloadedFile{}
	for _, folder := range []string{"dataset", "model"} {
		readDownloadRecord(workspace, folder, downloaded)
	}
	err := fs.WalkDir(workspace, ".", func(name string, entry fs.DirEntry, err error) error {
		switch folder, file := path.Split(name); {
		case name == "lost+found":
			return fs.SkipDir
		case err != nil || entry.IsDir():
			return err
		case folder == "logs/"+job+"/" && keptLog.MatchString(file):
			return nil
		case strings.HasPrefix(folder, ".trainyard-") && strings.Count(folder, "/") == 1 && (file == "record" || file == "lock"):
			return nil
		}
		info, err := entry.Info()
		if known, found := downloaded[name]; err == nil && (!found || known.Size != info.Size() || known.Modified != info.ModTime().UnixNano()) {
			return errFound
		}
		return err
	})
	switch {
	case err == nil:
		return protocol.OutputNone
	case errors.Is(err, errFound):
		return protocol.OutputFound
	}
	return ""
}

// downloadedFile is a line of the record that package storage keeps.
type downloadedFile struct {
	Name     string `json:"name"`
	Size     int64  `json:"size"`
	Modified int64  `json:"modified"`
	// Found means that the file was there before the download.
	Found bool `json:"found"`
}

// readDownloadRecord stops at the first damaged line, so the files after it count as output.
func readDownloadRecord(workspace fs.FS, folder string, files map[string]downloadedFile) {
	record, err := workspace.Open(".trainyard-" + folder + "/record")
	if err != nil {
		return
	}
	defer record.Close()
	for lines := json.NewDecoder(io.LimitReader(record, maxRecordBytes)); ; {
		var file downloadedFile
		if lines.Decode(&file) != nil {
			return
		}
		if !file.Found {
			files[path.Join(folder, file.Name)] = file
		}
	}
}

// maxRecordBytes is enough for about 100,000 files.
const maxRecordBytes = 32 << 20
