package main

import (
	"errors"
	"flag"
	"io"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/trainyard-dev/trainyard/internal/workspace/volume"
)

// prepare is the init container that readies a workspace before anything else mounts it.
func prepare(args []string) error {
	var request volume.Request
	flags := flag.NewFlagSet("prepare", flag.ContinueOnError)
	flags.SetOutput(io.Discard)
	claim := flags.String("claim", "", "")
	flags.StringVar(&request.SubPath, "sub-path", "", "")
	flags.StringVar(&request.Folder, "folder", "output", "")
	flags.StringVar(&request.Archive, "archive", "", "")
	flags.IntVar(&request.Group, "group", volume.Unchanged, "")
	flags.IntVar(&request.Owner, "owner", volume.Unchanged, "")
	if flags.Parse(args) != nil || *claim == "" || flags.NArg() > 0 {
		return errors.New("usage: trainyard-initializer prepare --claim FOLDER [--sub-path PATH] [--folder NAME] [--archive NAME] [--group ID | --owner ID]")
	}
	// A new folder takes the mode of the one above it, as it would from the kubelet.
	syscall.Umask(0)
	becomeWriter(filepath.Join(*claim, request.SubPath))
	return volume.Prepare(*claim, request, os.Stderr)
}

// becomeWriter is for a file server that gives root the rights of nobody, as NFS does by default. Where root can't write
// to the folder, the process goes on as its owner. If that fails too, the first write says why.
func becomeWriter(dir string) {
	var folder unix.Stat_t
	for unix.Stat(dir, &folder) != nil && dir != filepath.Dir(dir) {
		dir = filepath.Dir(dir)
	}
	if os.Geteuid() == 0 && unix.Access(dir, unix.W_OK) != nil {
		_ = errors.Join(syscall.Setgid(int(folder.Gid)), syscall.Setuid(int(folder.Uid)))
	}
}

// shareWithGroup lets the training program, which may run as another user of the same group, write among
// the files that are downloaded into a workspace.
func shareWithGroup(dir string) {
	if strings.HasPrefix(dir, "/workspace/") {
		syscall.Umask(0o002)
	}
}
