package tree

import (
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
)

// Owner is a user and a group.
type Owner struct{ UID, GID int }

// Access lets a program that runs as another user work with what is written. The zero value changes nothing.
type Access struct {
	// Owner, unless it is nil, gets all that is made.
	Owner *Owner
	// Shared holds those permissions of the group and of others that a file gets if its own user has them.
	Shared fs.FileMode
}

func (a Access) mode(mode fs.FileMode) fs.FileMode {
	own := mode & 0o700
	return mode | (own>>3|own>>6)&a.Shared
}

// grant ignores errors, since many volumes have no owners or modes, and refuse them.
func (a Access) grant(root *os.Root, name string, mode fs.FileMode) {
	_ = root.Chmod(name, a.mode(mode))
	if a.Owner != nil {
		_ = root.Lchown(name, a.Owner.UID, a.Owner.GID)
	}
}

// MakeFolders makes a folder in a root, and any that are missing above it.
func (a Access) MakeFolders(root *os.Root, name string) error {
	if info, err := root.Stat(name); err == nil && !info.IsDir() {
		return fmt.Errorf("%s is a file, where a folder is needed; remove it, or copy to another place", filepath.Join(root.Name(), name))
	} else if err == nil || name == "." {
		return err
	}
	if err := a.MakeFolders(root, path.Dir(name)); err != nil {
		return err
	}
	if err := root.Mkdir(name, 0o777); err != nil {
		return err
	}
	made, err := root.Stat(name)
	if err == nil {
		a.grant(root, name, made.Mode())
	}
	return err
}
