//go:build linux

package agent

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"syscall"
	"time"

	"github.com/prometheus/procfs"

	"github.com/trainyard-dev/trainyard/internal/transfer"
	"github.com/trainyard-dev/trainyard/internal/tree"
)

// This file holds what the command line runs in a pod, through exec.

// Exec replaces this process with a command that sees the job's requirements, as the program does.
func Exec(packages string, command []string) error {
	UsePackages(packages)
	return become(command)
}

func become(command []string) error {
	path, err := exec.LookPath(command[0])
	if err != nil && !errors.Is(err, exec.ErrDot) {
		return err
	}
	return syscall.Exec(path, command, os.Environ())
}

// connectToCLI ends the process when the command line has fallen silent, since an exec outlives a lost connection.
func connectToCLI() *transfer.Conn {
	return transfer.NewConn(os.Stdin, os.Stdout, func() {
		fmt.Fprintln(os.Stderr, "error:", transfer.ErrSilent)
		os.Exit(1)
	})
}

// Send sends a file or a folder of the workspace to `trainyard cp`.
func Send(workspace, path string) error {
	root, err := os.OpenRoot(workspace)
	if err != nil {
		return err
	}
	return connectToCLI().Send(root, path, filepath.Base(filepath.Join(workspace, path)), nil)
}

// Receive takes a file or a folder from `trainyard cp`, for the owner of like: a folder that the program has made.
func Receive(workspace, path, like string) error {
	root, err := os.OpenRoot(workspace)
	if err != nil {
		return err
	}
	return connectToCLI().Receive(root, path, accessFor(workspace, like), nil)
}

// accessFor makes files as open as the workspace itself, unless they can belong to the program's user.
func accessFor(workspace, like string) tree.Access {
	var program, top syscall.Stat_t
	switch known := syscall.Stat(like, &program) == nil; {
	case known && os.Geteuid() == 0:
		return tree.Access{Owner: &tree.Owner{UID: int(program.Uid), GID: int(program.Gid)}}
	case known && os.Geteuid() == int(program.Uid), syscall.Stat(workspace, &top) != nil:
		return tree.Access{}
	}
	return tree.Access{Owner: &tree.Owner{UID: int(top.Uid), GID: int(top.Gid)}, Shared: os.FileMode(top.Mode & 0o077)}
}

// idleTimeout frees the volume of a pod whose command line was killed before it could delete it.
const idleTimeout = 2 * time.Minute

// Idle returns on SIGTERM, or once nothing else has run in the container for a while.
func Idle() {
	stop := make(chan os.Signal, 1)
	signal.Notify(stop, syscall.SIGTERM)
	for lastUsed := time.Now(); time.Since(lastUsed) < idleTimeout; {
		select {
		case <-stop:
			return
		case now := <-time.After(checkInterval):
			if processes, _ := procfs.AllProcs(); len(processes) > 1 {
				lastUsed = now
			}
		}
	}
}
