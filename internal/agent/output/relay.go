//go:build linux

// Package output passes a program's output on, and keeps its end in memory and the whole of it in the workspace.
package output

import (
	"errors"
	"io"
	"os"
	"slices"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/trainyard-dev/trainyard/internal/agent/protocol"
)

// Relay copies a program's standard output and standard error to the agent's own, unchanged.
type Relay struct {
	// Copy, if set, gets all output too. It must not block.
	Copy io.Writer

	streams []*stream
	mutex   sync.Mutex
	tail    []byte
	last    time.Time
}

type stream struct {
	// mutex is held from a read of the pipe until those bytes have been passed on.
	mutex  sync.Mutex
	pipe   int
	to     io.Writer
	buffer []byte
}

// Pipe returns a file for the program to write to. What it writes goes to the writer.
func (r *Relay) Pipe(to io.Writer) (*os.File, error) {
	var ends [2]int
	if err := unix.Pipe2(ends[:], unix.O_CLOEXEC); err != nil {
		return nil, err
	}
	// The mode lets a program that has changed its user open /dev/stdout.
	if err := errors.Join(unix.SetNonblock(ends[0], true), ignoreRefusal(unix.Fchmod(ends[1], 0o622))); err != nil {
		return nil, err
	}
	s := &stream{pipe: ends[0], to: to, buffer: make([]byte, 64<<10)}
	r.streams = append(r.streams, s)
	go r.pump(s)
	return os.NewFile(uintptr(ends[1]), "output"), nil
}

// ignoreRefusal is for sandboxes whose pipes have no mode.
func ignoreRefusal(err error) error {
	if errors.Is(err, unix.EPERM) || errors.Is(err, unix.EINVAL) || errors.Is(err, errors.ErrUnsupported) {
		return nil
	}
	return err
}

func (r *Relay) pump(s *stream) {
	waitFor := []unix.PollFd{{Fd: int32(s.pipe), Events: unix.POLLIN}}
	for {
		switch count, err := r.copyOnce(s); {
		case errors.Is(err, unix.EAGAIN):
			// An interrupted wait only costs another read.
			_, _ = unix.Poll(waitFor, -1)
		case count <= 0 && !errors.Is(err, unix.EINTR):
			return
		}
	}
}

func (r *Relay) copyOnce(s *stream) (int, error) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	count, err := unix.Read(s.pipe, s.buffer)
	if count > 0 {
		// If the container runtime has stopped reading, the program still has to be read.
		_, _ = s.to.Write(s.buffer[:count])
		r.record(s.buffer[:count])
	}
	return count, err
}

func (r *Relay) record(text []byte) {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	if len(r.tail) > 2*protocol.MaxLogBytes {
		r.tail = slices.Delete(r.tail, 0, len(r.tail)-protocol.MaxLogBytes)
	}
	r.tail, r.last = append(r.tail, text...), time.Now()
	if r.Copy != nil {
		_, _ = r.Copy.Write(text)
	}
}

// Tail passes on all that has been written so far, and returns the end of it.
func (r *Relay) Tail() []byte {
	for _, s := range r.streams {
		// A process in the background may go on writing for ever, so this stops at what the pipe holds now.
		waiting, _ := unix.IoctlGetInt(s.pipe, unix.TIOCINQ)
		for {
			count, _ := r.copyOnce(s)
			if waiting -= count; count <= 0 || waiting <= 0 {
				break
			}
		}
	}
	r.mutex.Lock()
	defer r.mutex.Unlock()
	return slices.Clone(r.tail[max(len(r.tail)-protocol.MaxLogBytes, 0):])
}

// ForgetTail passes on all that has been written so far, and leaves it out of later tails.
func (r *Relay) ForgetTail() {
	r.Tail()
	r.mutex.Lock()
	defer r.mutex.Unlock()
	r.tail = r.tail[:0]
}

// LastOutput is when the program last wrote anything, or zero.
func (r *Relay) LastOutput() time.Time {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	return r.last
}
