// Package fence keeps a pod on a node that is cut off from writing to the workspace once it has a successor.
//
// The pods that have one index in one role share a file in the workspace. Each writes its claim there before its program starts,
// and reads the file twice a second. One that finds a later claim kills its program, and one that takes over from a claim which
// was never released waits for that to happen. A pod that can't reach the volume can't harm it either. The controller plays no part.
package fence

import (
	"context"
	"crypto/rand"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/samber/lo"
)

const (
	pollInterval = 500 * time.Millisecond
	// takeoverDelay lets a predecessor read the file several times.
	takeoverDelay = 2 * time.Second
	// volumeTimeout is how long a slow volume may hold up the start. The claim is made later then.
	volumeTimeout = 5 * time.Second

	// The states of a claim. One is revoked by a pod of another index, and its holder may have yet to notice.
	held, released, revoked = "held", "released", "revoked"
)

// Fence is one pod's claim on its index.
type Fence struct {
	file string
	own  claim
	// hasStoppedEarlierAttempts spares later starts that search.
	hasStoppedEarlierAttempts bool
	// started is closed when the program may start. The other two end the watch of the file, which then closes done.
	started, superseded, release, done chan struct{}
}

// claim is the file's one line.
type claim struct{ order, holder, state string }

// New returns a fence that does nothing if file is empty. order is numbers separated by dots, which are no lower for a successor.
// The first stands for the job, and the second for its attempt.
func New(file, order string) *Fence {
	return &Fence{
		file: file, own: claim{order, rand.Text(), held},
		started: make(chan struct{}), superseded: make(chan struct{}), release: make(chan struct{}), done: make(chan struct{}),
	}
}

// Claim returns when the program may start. It reports false if this pod has a successor already.
func (f *Fence) Claim() bool {
	if f.file == "" {
		return true
	}
	go f.watch()
	select {
	case <-f.superseded:
		return false
	case <-f.started:
	case <-time.After(volumeTimeout + takeoverDelay):
	}
	return true
}

// Superseded is closed when a successor has claimed the file.
func (f *Fence) Superseded() <-chan struct{} { return f.superseded }

// Release says that nothing is left of the program.
func (f *Fence) Release(ctx context.Context) {
	if ctx.Err() == nil {
		close(f.release)
	}
	select {
	case <-f.done:
	case <-ctx.Done():
	}
}

// watch keeps the claim in the file. At first it writes over the claim of another job of this name, even a
// later one, since two clusters' clocks may differ. A holder that is still there writes its own claim back.
func (f *Fence) watch() {
	defer close(f.done)
	started := time.After(0)
	before, _ := read(f.file)
	if theirs, ours := numbersIn(before.order), numbersIn(f.own.order); theirs[0] == ours[0] && slices.Compare(theirs, ours) > 0 {
		close(f.superseded)
		return
	}
	if before.state == held || before.state == revoked {
		started = time.After(takeoverDelay)
	}
	written := write(f.file, f.own)
	for poll := time.Tick(pollInterval); ; {
		select {
		case <-started:
			close(f.started)
			continue
		case <-f.release:
			if found, _ := read(f.file); found == f.own {
				write(f.file, claim{f.own.order, f.own.holder, released})
			}
			return
		case <-poll:
		}
		switch found, readable := read(f.file); {
		case !readable || found == f.own:
		case written && found.holder != "" && slices.Compare(numbersIn(found.order), numbersIn(f.own.order)) >= 0:
			close(f.superseded)
			return
		default:
			written = write(f.file, f.own) || written
		}
	}
}

func numbersIn(order string) []int {
	return lo.Map(strings.Split(order, "."), func(text string, _ int) int {
		number, _ := strconv.Atoi(text)
		return number
	})
}

// read opens the file anew each time, which is what makes a network file system show another node's write. A file that is
// missing or empty is readable, and has no claim.
func read(path string) (found claim, readable bool) {
	text, err := os.ReadFile(path)
	if len(text) == 0 {
		return found, err == nil || os.IsNotExist(err)
	}
	_, err = fmt.Sscan(string(text), &found.order, &found.holder, &found.state)
	return found, err == nil
}

// write keeps the file and its size. NFS goes on showing a file that was replaced, and a full volume has no room for another.
func write(path string, c claim) bool {
	_ = os.MkdirAll(filepath.Dir(path), 0o777)
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE, 0o666)
	if err != nil {
		return false
	}
	// A successor may run as another user.
	_ = file.Chmod(0o666)
	_, err = fmt.Fprintf(file, "%-127s\n", c.order+" "+c.holder+" "+c.state)
	return file.Close() == nil && err == nil
}
