//go:build benchmark

package main

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"time"
)

// containerLog reads the files to which the container runtime writes a container's output. "kubectl logs" shows only the
// newest, and the kubelet compresses and deletes old ones. So each is opened while it is the newest, and kept open. The kubelet
// rotates at most once in 10 s, so none is missed.
type containerLog struct {
	// pattern matches the newest file.
	pattern string
	files   []*os.File
}

func (l *containerLog) close() {
	for _, file := range l.files {
		_ = file.Close()
	}
}

// await returns when the log ends with a line that holds the text. It reads little, so as not to slow the program.
func (l *containerLog) await(ctx context.Context, text string) error {
	ctx, cancel := context.WithTimeout(ctx, 3*time.Minute)
	defer cancel()
	var end []byte
	err := await(ctx, fmt.Sprintf("the program to print %q", text), pollInterval, func() (_ bool, err error) {
		if err := l.openNewest(); err != nil {
			return false, err
		}
		end, err = l.end()
		return bytes.Contains(end, []byte(text)) && bytes.HasSuffix(end, []byte("\n")), err
	})
	if err != nil {
		return fmt.Errorf("%w; its log ends with %q", err, end)
	}
	return nil
}

func (l *containerLog) openNewest() error {
	paths, err := filepath.Glob(l.pattern)
	if len(paths) == 0 {
		return err
	}
	file, err := os.Open(paths[0])
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	if len(l.files) > 0 && isSameFile(file, l.files[len(l.files)-1]) {
		return file.Close()
	}
	l.files = append(l.files, file)
	return nil
}

func isSameFile(a, b *os.File) bool {
	infoA, errA := a.Stat()
	infoB, errB := b.Stat()
	return errA == nil && errB == nil && os.SameFile(infoA, infoB)
}

// end returns the last few lines. After a rotation they may be in an older file.
func (l *containerLog) end() (text []byte, err error) {
	const size = 512
	for i := len(l.files) - 1; i >= 0 && len(text) < size; i-- {
		info, err := l.files[i].Stat()
		if err != nil {
			return nil, err
		}
		part, err := io.ReadAll(io.NewSectionReader(l.files[i], max(info.Size()-size, 0), size))
		if err != nil {
			return nil, err
		}
		text = append(part, text...)
	}
	return text, nil
}

// lines shows see each line that the container has printed, with the time at which the runtime received its end.
func (l *containerLog) lines(see func(time.Time, []byte)) error {
	var line []byte
	for _, file := range l.files {
		records := bufio.NewScanner(io.NewSectionReader(file, 0, 1<<40))
		for records.Scan() {
			// A record is "TIME STREAM TAG TEXT". Its tag is P for part of a line, and F for the rest.
			fields := bytes.SplitN(records.Bytes(), []byte(" "), 4)
			var received time.Time
			if len(fields) < 4 || received.UnmarshalText(fields[0]) != nil {
				return fmt.Errorf("%s holds %q, which is no record of a container's log", file.Name(), records.Text())
			}
			if line = append(line, fields[3]...); string(fields[2]) == "F" {
				see(received, line)
				line = line[:0]
			}
		}
		if err := records.Err(); err != nil {
			return err
		}
	}
	return nil
}
