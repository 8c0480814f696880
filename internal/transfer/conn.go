// Package transfer copies a file or a folder over a two-way stream, such as an exec into a pod. The same code runs at both ends.
//
// The sender offers entries a batch at a time. For each file, the receiver answers with the checksum of what it holds
// already: the whole file, or the part that an earlier copy got. The sender then sends what is missing, and the checksum of
// the whole. So a copy is verified, goes on where it stopped, and needs little memory.
package transfer

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"sync"
	"time"

	"github.com/trainyard-dev/trainyard/internal/tree"
)

const (
	// version changes when the command line and an older agent would no longer understand each other.
	version = 1
	// batchSize saves a round trip for each of many small files.
	batchSize = 256
	chunkSize = 256 << 10
	// maxLine holds a batch of the longest paths and targets.
	maxLine = 4 << 20

	// Each side says that it is there, also while it spends minutes on a checksum.
	pulseInterval, silenceTimeout = 5 * time.Second, 30 * time.Second
)

// The errors after which another try may get further.
var (
	ErrBroken = errors.New("the connection broke")
	ErrSilent = fmt.Errorf("the other side has been silent for %v", silenceTimeout)
)

// message is a line of JSON, which Length bytes of data follow. One of its parts is set. An empty line is a pulse.
type message struct {
	// The sender's messages, in their order. Each file of an Offer gets a Start, data, and an End.
	Hello  *hello  `json:"hello,omitempty"`
	Offer  []entry `json:"offer,omitempty"`
	Start  *start  `json:"start,omitempty"`
	Length int     `json:"length,omitempty"`
	End    *end    `json:"end,omitempty"`
	// Held is the receiver's answer to an Offer, with an element for each entry.
	Held []held `json:"held,omitempty"`

	// Either side may send these. Done is the sender's last word, which the receiver repeats.
	Done   bool     `json:"done,omitempty"`
	Failed *Failure `json:"failed,omitempty"`

	data []byte
}

type hello struct {
	Version int `json:"version"`
	// Top is what was asked for, under its own name. The paths in offers are relative to it, if it is a folder.
	Top entry `json:"top"`
	// Bytes is the size of all files.
	Bytes int64 `json:"bytes"`
}

// entry is a tree.Entry. Names are bytes, because JSON would change one that is not UTF-8.
type entry struct {
	Path     []byte      `json:"path"`
	Mode     fs.FileMode `json:"mode"`
	Size     int64       `json:"size,omitempty"`
	Modified int64       `json:"modified"`
	Target   []byte      `json:"target,omitempty"`
	// Skipped says why it is left out.
	Skipped string `json:"skipped,omitempty"`
}

func toWire(e tree.Entry) entry {
	return entry{Path: []byte(e.Path), Mode: e.Mode, Size: e.Size, Modified: e.Modified.UnixNano(), Target: []byte(e.Target)}
}

func (e entry) inTree() tree.Entry {
	return tree.Entry{Path: string(e.Path), Mode: e.Mode, Size: e.Size, Modified: time.Unix(0, e.Modified), Target: string(e.Target)}
}

func (e entry) hasContent() bool { return e.Mode.IsRegular() && e.Skipped == "" }

// held is the first bytes of a file that the receiver has, and their SHA-256.
type held struct {
	Size int64  `json:"size,omitempty"`
	Sum  []byte `json:"sum,omitempty"`
	// IsWhole means that they are under the file's own name, and so can't be added to.
	IsWhole bool `json:"isWhole,omitempty"`
}

// start describes a file as it was opened. A running program may have replaced it since the offer.
type start struct {
	// Offset is where the data begins: at 0, or after what is held.
	Offset   int64 `json:"offset"`
	Size     int64 `json:"size"`
	Modified int64 `json:"modified"`
}

// end has the SHA-256 of a whole file, unless that has been deleted or overwritten meanwhile.
type end struct {
	Sum    []byte `json:"sum,omitempty"`
	Change Change `json:"change,omitempty"`
}

// Change is what a running program has done to a file during its copy.
type Change string

// The changes. Only a file that has grown is copied, up to its earlier size.
const (
	Grew        Change = "grew"
	Deleted     Change = "was deleted"
	Overwritten Change = "was overwritten"
)

// Failure is the error of the other side.
type Failure struct {
	Message string `json:"message"`
	// Owner is set if access was denied. That user would have it.
	Owner *int64 `json:"owner,omitempty"`
}

func (f *Failure) Error() string { return f.Message }

// Conn is one end of a copy.
type Conn struct {
	to      io.Writer
	writing sync.Mutex
	// incoming is closed, after readErr is set, when nothing more will come. stopped is closed then too.
	incoming chan message
	stopped  chan struct{}
	readErr  error
	// closed is closed when this side is done.
	closed chan struct{}
}

// NewConn returns an end for one Send or Receive. It calls giveUp if the other end falls silent, which has to make reads
// and writes fail.
func NewConn(from io.Reader, to io.Writer, giveUp func()) *Conn {
	c := &Conn{to: to, incoming: make(chan message, 4), stopped: make(chan struct{}), closed: make(chan struct{})}
	// Reading never pauses for this side's own work, since a WebSocket that is not read misses its pings.
	go func() {
		c.readErr = c.readAll(bufio.NewReaderSize(watchedReader{from, giveUp}, maxLine))
		close(c.stopped)
		close(c.incoming)
		_, _ = io.Copy(io.Discard, from)
	}()
	go c.pulse()
	return c
}

type watchedReader struct {
	io.Reader
	giveUp func()
}

func (r watchedReader) Read(data []byte) (int, error) {
	defer time.AfterFunc(silenceTimeout, r.giveUp).Stop()
	return r.Reader.Read(data)
}

func (c *Conn) pulse() {
	for {
		select {
		case <-c.closed:
			return
		case <-time.After(pulseInterval):
			_ = c.writeRaw([]byte("\n"))
		}
	}
}

var errGarbled = errors.New("the other side doesn't speak this version's protocol; use the command line of the cluster's release")

func (c *Conn) readAll(from *bufio.Reader) error {
	for {
		line, err := from.ReadSlice('\n')
		switch {
		case errors.Is(err, bufio.ErrBufferFull):
			return errGarbled
		case err != nil:
			return ErrBroken
		case len(line) == 1:
			continue
		}
		var m message
		if json.Unmarshal(line, &m) != nil || m.Length < 0 || m.Length > chunkSize {
			return errGarbled
		} else if m.Failed != nil {
			return m.Failed
		}
		m.data = make([]byte, m.Length)
		if _, err := io.ReadFull(from, m.data); err != nil {
			return ErrBroken
		}
		select {
		case c.incoming <- m:
		case <-c.closed:
		}
	}
}

func (c *Conn) read() (message, error) {
	m, open := <-c.incoming
	if !open {
		return m, c.readErr
	}
	return m, nil
}

func (c *Conn) write(m message) error {
	select {
	case <-c.stopped:
		return c.readErr
	default:
	}
	m.Length = len(m.data)
	// Its fields always encode.
	line, _ := json.Marshal(m)
	if c.writeRaw(append(line, '\n'), m.data) == nil {
		return nil
	}
	// The other side may have said why it has hung up.
	for range c.incoming {
	}
	return c.readErr
}

func (c *Conn) writeRaw(parts ...[]byte) error {
	c.writing.Lock()
	defer c.writing.Unlock()
	for _, part := range parts {
		if len(part) == 0 {
			continue
		}
		if _, err := c.to.Write(part); err != nil {
			return err
		}
	}
	return nil
}

// finish tells the other side of this side's error, which it returns.
func (c *Conn) finish(err error) error {
	close(c.closed)
	if _, theirs := errors.AsType[*Failure](err); err == nil || theirs || errors.Is(err, ErrBroken) {
		return err
	}
	failure := &Failure{Message: err.Error()}
	if denied, ok := errors.AsType[*deniedError](err); ok {
		failure.Owner = denied.owner
	}
	_ = c.write(message{Failed: failure})
	return err
}
