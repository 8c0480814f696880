package transfer

import (
	"errors"
	"io/fs"
	"os"
	"path"
)

// deniedError names the user who would have access, so that the command line can try again as that one.
type deniedError struct {
	error
	owner *int64
}

func (e *deniedError) Unwrap() error { return e.error }

// withOwner adds to a denial of access the owner of a path, or of the nearest folder above it that can be seen.
func withOwner(err error, root *os.Root, name string) error {
	if _, known := errors.AsType[*deniedError](err); known || !errors.Is(err, fs.ErrPermission) {
		return err
	}
	for ; ; name = path.Dir(name) {
		if info, unseen := root.Stat(name); unseen == nil {
			return &deniedError{err, ownerOf(info)}
		} else if name == path.Dir(name) {
			return err
		}
	}
}
