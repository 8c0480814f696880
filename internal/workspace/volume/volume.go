// Package volume readies a workspace's folders from inside a pod. Many pods do so at once, and again after
// every restart, so each step is safe to repeat and to race.
package volume

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"strings"
	"syscall"
)

// Unchanged, as a Request's Group or Owner, leaves that alone.
const Unchanged = -1

// Request is what a pod needs of the workspace.
type Request struct {
	// SubPath is the job's folder in the claim, and Folder the one in that which the pod writes to.
	SubPath, Folder string
	// Archive, if it is set, is the new name of the old output/.
	Archive string
	// Group is given the folders from the claim's root down to Folder, and may write to them.
	Group int
	// Owner is given Folder, and the folder of a download's record, if they are new.
	Owner int
}

// Prepare carries out a request in the claim that is mounted at dir. Only a failure to set the old output aside
// is an error. Many volumes refuse a change of owner and can be written to anyway, so the rest is only logged.
func Prepare(dir string, request Request, log io.Writer) error {
	claim, err := os.OpenRoot(dir)
	if err != nil {
		return err
	}
	defer func() { _ = claim.Close() }()
	warn := func(err error) {
		if err != nil {
			_, _ = fmt.Fprintln(log, "warning:", err)
		}
	}

	home := "."
	warn(share(claim, home, request.Group))
	for name := range strings.FieldsFuncSeq(request.SubPath, func(r rune) bool { return r == '/' }) {
		home = path.Join(home, name)
		warn(makeFolder(claim, home, path.Dir(home), Unchanged))
		warn(share(claim, home, request.Group))
	}
	if request.Archive != "" {
		if err := archive(claim, home, request.Archive, log); err != nil {
			return fmt.Errorf("can't set the old output/ aside: %w; run the job as a user who may write to the workspace's folder, "+
				"or set spec.workspace.existing to Resume", err)
		}
	}
	folder := path.Join(home, request.Folder)
	warn(makeFolder(claim, folder, home, request.Owner))
	warn(share(claim, folder, request.Group))
	if request.Folder != "output" {
		// A download keeps its record here. If it couldn't make this folder, the record would lie among the data.
		record := path.Join(home, ".trainyard-"+request.Folder)
		warn(makeFolder(claim, record, folder, request.Owner))
		warn(share(claim, record, request.Group))
	}
	return nil
}

// makeFolder makes a missing folder with the mode of another. Root also gives it that one's owner and group, since the
// program may run as that user without saying so.
func makeFolder(claim *os.Root, name, like string, owner int) error {
	other, err := claim.Stat(like)
	if err != nil {
		return err
	}
	err = claim.Mkdir(name, other.Mode().Perm()|0o700)
	switch {
	case errors.Is(err, fs.ErrExist):
		return nil
	case err != nil:
		return err
	case owner != Unchanged:
		return claim.Lchown(name, owner, Unchanged)
	case os.Geteuid() == 0:
		stat := other.Sys().(*syscall.Stat_t)
		return claim.Lchown(name, int(stat.Uid), int(stat.Gid))
	}
	return nil
}

// share lets a group write to a folder, and has what is made in it belong to that group.
func share(claim *os.Root, name string, group int) error {
	if group == Unchanged {
		return nil
	}
	info, err := claim.Stat(name)
	if err != nil {
		return err
	}
	return errors.Join(claim.Chown(name, Unchanged, group), claim.Chmod(name, info.Mode()|fs.ModeSetgid|0o070))
}

// archive renames home/output once. No program starts before the marker file exists, so with no marker, all that
// output/ holds is old. The marker is apart from the archive, which its owner may delete while the job runs.
func archive(claim *os.Root, home, name string, log io.Writer) error {
	output, target, marker := path.Join(home, "output"), path.Join(home, name), path.Join(home, "."+name+".done")
	// The order matters: files that a quicker pod's program has written imply a marker that is seen next.
	entries, readErr := fs.ReadDir(claim.FS(), output)
	if _, err := claim.Lstat(marker); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	// A folder that this user can't list can still be renamed.
	if len(entries) > 0 || readErr != nil && !errors.Is(readErr, fs.ErrNotExist) {
		// Of the pods that get here, one wins: a folder can't be renamed over one that holds files.
		if err := claim.Rename(output, target); err == nil {
			_, _ = fmt.Fprintf(log, "The old output/ is now %s/\n", name)
		} else if _, missing := claim.Lstat(target); missing != nil {
			return err
		}
	}
	file, err := claim.OpenFile(marker, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o644)
	if errors.Is(err, fs.ErrExist) {
		return nil
	} else if err != nil {
		return err
	}
	return errors.Join(file.Sync(), file.Close())
}
