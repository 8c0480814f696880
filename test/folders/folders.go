// Package folders makes and reads trees of files, for the tests of what ships and copies them.
package folders

import (
	"crypto/sha256"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/samber/lo"
)

// Tree maps each path to "MODE TEXT" for a file, "MODE/" for a folder, or "-> TARGET" for a link. Modes are octal.
type Tree map[string]string

// Awkward has what a careless copy would lose.
func Awkward() Tree {
	return Tree{
		"run.sh": "755 #!/bin/sh\r\n", "empty": "644 ", "private": "600 key", "read only": "444 text", "-rf $(a)": "644 odd",
		"données": "750/", "données/été 1.txt": "664 accents", "données/up": "-> ../run.sh", "no files": "755/",
		"sealed": "555/", "sealed/inside": "644 x", "latest": "-> données", "dangling": "-> nowhere", strings.Repeat("n", 255): "644 long",
	}
}

// Write adds the tree to a folder, which it returns. It makes missing folders, and panics on an error.
func (t Tree) Write(top string) string {
	names := slices.Sorted(maps.Keys(t))
	for _, name := range names {
		path := filepath.Join(top, name)
		lo.Must0(os.MkdirAll(filepath.Dir(path), 0o755))
		if target, isLink := strings.CutPrefix(t[name], "-> "); isLink {
			lo.Must0(os.Symlink(target, path))
		} else if t[name][3] == '/' {
			lo.Must0(os.MkdirAll(path, 0o755))
		} else {
			lo.Must0(os.WriteFile(path, []byte(t[name][4:]), 0o644))
		}
	}
	for _, name := range slices.Backward(names) {
		if mode, err := strconv.ParseUint(t[name][:3], 8, 32); err == nil {
			lo.Must0(os.Chmod(filepath.Join(top, name), fs.FileMode(mode)))
		}
	}
	return top
}

// Read returns the tree in a folder. A long text is replaced by its checksum.
func Read(top string) Tree {
	tree := Tree{}
	lo.Must0(filepath.Walk(top, func(path string, info fs.FileInfo, err error) error {
		switch name := strings.TrimPrefix(path, top+"/"); {
		case err != nil || path == top:
		case info.IsDir():
			tree[name] = fmt.Sprintf("%03o/", info.Mode().Perm())
		case !info.Mode().IsRegular():
			tree[name] = "-> " + lo.Must(os.Readlink(path))
		case info.Size() > 1<<10:
			tree[name] = fmt.Sprintf("%03o %x", info.Mode().Perm(), sha256.Sum256(lo.Must(os.ReadFile(path))))
		default:
			tree[name] = fmt.Sprintf("%03o %s", info.Mode().Perm(), lo.Must(os.ReadFile(path)))
		}
		return err
	}))
	return tree
}

// Temporary returns a folder that goes with a test, even if it comes to hold read-only ones.
func Temporary(t interface {
	TempDir() string
	Cleanup(func())
}) string {
	top := t.TempDir()
	t.Cleanup(func() {
		_ = filepath.WalkDir(top, func(path string, entry fs.DirEntry, err error) error {
			if err == nil && entry.IsDir() {
				err = os.Chmod(path, 0o755)
			}
			return err
		})
	})
	return top
}
