//go:build linux

package output

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"github.com/samber/lo"
	"golang.org/x/sys/unix"
)

const (
	// maxPending bounds the output that waits for a slow volume. What comes on top of it is left out, with a note.
	maxPending = 1 << 20
	// writeDelay gathers a program's lines into fewer writes, which a network volume is slow at.
	writeDelay = 500 * time.Millisecond
	// A log is NAME.log, and its older half NAME.log.1.
	extension, olderExtension = ".log", ".log.1"
)

// File appends output to a log in the workspace, and keeps that below a size by dropping its older half. Only Run touches the volume.
type File struct {
	path  string
	limit int64
	// wake tells Run that there is output, and hurry that much of it is waiting.
	wake, hurry chan struct{}

	mutex   sync.Mutex
	pending []byte
	skipped int
}

// NewFile returns the log of that name in a folder. The pods that have one index share a log, one after the other.
func NewFile(folder, name string, limit int64) *File {
	return &File{path: filepath.Join(folder, name), limit: limit, wake: make(chan struct{}, 1), hurry: make(chan struct{}, 1)}
}

// Write never blocks and never fails.
func (f *File) Write(text []byte) (int, error) {
	f.mutex.Lock()
	defer f.mutex.Unlock()
	if f.skipped > 0 || len(f.pending)+len(text) > maxPending {
		f.skipped += len(text)
	} else {
		f.pending = append(f.pending, text...)
	}
	notify(f.wake)
	if len(f.pending) > maxPending/8 {
		notify(f.hurry)
	}
	return len(text), nil
}

func notify(channel chan struct{}) {
	select {
	case channel <- struct{}{}:
	default:
	}
}

// Run writes to the volume until the context ends, and then writes what is left.
func (f *File) Run(ctx context.Context) {
	var text []byte
	for lost, last := 0, false; !last; {
		select {
		case <-f.wake:
		case <-ctx.Done():
		}
		select {
		case <-time.After(writeDelay):
		case <-f.hurry:
		case <-ctx.Done():
		}
		last = ctx.Err() != nil

		f.mutex.Lock()
		text, f.pending = f.pending, text[:0]
		skipped := f.skipped
		f.skipped = 0
		f.mutex.Unlock()

		if lost > 0 && f.store(noteOfGap(lost)) == nil {
			lost = 0
		}
		if len(text) > 0 && f.store(text) != nil {
			lost += len(text)
		}
		if skipped > 0 && f.store(noteOfGap(skipped)) != nil {
			lost += skipped
		}
	}
}

func noteOfGap(size int) []byte {
	return fmt.Appendf(nil, "\n--- %d bytes are missing here, because the volume was slow or nearly full ---\n", size)
}

func (f *File) store(text []byte) error {
	folder, current := filepath.Dir(f.path), f.path+extension
	if err := os.MkdirAll(folder, 0o777); err != nil {
		return err
	}
	// Checkpoints need the room more.
	var volume unix.Statfs_t
	if unix.Statfs(folder, &volume) == nil && volume.Bavail < min(volume.Blocks/20, (1<<30)/uint64(max(volume.Bsize, 1))) {
		return unix.ENOSPC
	}
	half := f.limit / 2
	if int64(len(text)) > half {
		// All that is on the volume is older than what is dropped here.
		return errors.Join(os.WriteFile(current, text[int64(len(text))-half:], 0o666), os.RemoveAll(f.path+olderExtension))
	}
	if info, err := os.Stat(current); err == nil && info.Size()+int64(len(text)) > half {
		if err := os.Rename(current, f.path+olderExtension); err != nil {
			return err
		}
	}
	// A network volume shows a file's new end to other nodes once the file is closed.
	file, err := os.OpenFile(current, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o666)
	if err != nil {
		return err
	}
	_, err = file.Write(text)
	return errors.Join(err, file.Close())
}

// PrintFiles prints those logs of a folder whose names match a pattern. Each line starts with its log's name and a space.
func PrintFiles(to io.Writer, folder, pattern string) error {
	files := os.DirFS(folder)
	entries, err := os.ReadDir(folder)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	names := lo.Uniq(lo.FilterMap(entries, func(entry fs.DirEntry, _ int) (string, bool) {
		name, isLog := strings.CutSuffix(strings.TrimSuffix(entry.Name(), ".1"), extension)
		matches, _ := filepath.Match(pattern, name)
		return name, isLog && matches
	}))
	buffered := bufio.NewWriter(to)
	for _, name := range names {
		if err := printFile(buffered, files, name); err != nil {
			return err
		}
	}
	return buffered.Flush()
}

func printFile(to *bufio.Writer, files fs.FS, name string) error {
	var halves []io.Reader
	for _, extension := range []string{olderExtension, extension} {
		half, err := files.Open(name + extension)
		if errors.Is(err, fs.ErrNotExist) {
			continue
		} else if err != nil {
			return err
		}
		defer half.Close()
		halves = append(halves, half)
	}
	for lines := bufio.NewReader(io.MultiReader(halves...)); ; {
		line, err := lines.ReadString('\n')
		if line != "" {
			// Flush returns the error of any write.
			_, _ = fmt.Fprintln(to, name, strings.TrimSuffix(line, "\n"))
		}
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
	}
}
