// Package tree reads and writes a tree of folders, files and links that travels between a laptop and a pod. Neither side
// trusts the other: nothing is written outside the target, and no link is made that leads out of it.
package tree

import (
	"errors"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"time"
)

// Entry is a folder, a regular file or a symbolic link.
type Entry struct {
	// Path is relative to the top of the tree, and has forward slashes.
	Path string
	// Mode holds the type and the permissions.
	Mode     fs.FileMode
	Size     int64
	Modified time.Time
	// Target is where a link leads.
	Target string
}

// IsLink reports whether the entry is a symbolic link.
func (e Entry) IsLink() bool { return e.Mode.Type() == fs.ModeSymlink }

// The reasons for which something can't travel.
var (
	ErrLeadsOutside = errors.New("is a link that leads out of the folder")
	ErrSpecial      = errors.New("is neither a file, a folder nor a link")
)

// Describe returns the entry for a path in a root. An absolute link into the root becomes a relative one, since the tree
// will lie elsewhere.
func Describe(root *os.Root, name string) (Entry, error) {
	info, err := root.Lstat(name)
	if err != nil {
		return Entry{}, err
	}
	entry := Entry{Path: name, Mode: info.Mode().Type() | permissions(info), Modified: info.ModTime()}
	switch {
	case entry.Mode.IsRegular():
		entry.Size = info.Size()
	case entry.IsLink():
		if entry.Target, err = readLink(root, name); err == nil && !staysInside(entry) {
			err = ErrLeadsOutside
		}
	case !entry.Mode.IsDir():
		err = ErrSpecial
	}
	return entry, err
}

// permissions makes up those of a file on Windows, which has none. Any file there may be a script.
func permissions(info fs.FileInfo) fs.FileMode {
	if filepath.Separator != '/' {
		return 0o755
	}
	return info.Mode().Perm()
}

func readLink(root *os.Root, name string) (string, error) {
	target, err := root.Readlink(name)
	if err != nil || !filepath.IsAbs(target) {
		return filepath.ToSlash(target), err
	}
	top, err := filepath.Abs(root.Name())
	if err != nil {
		return "", err
	}
	// The two paths may lead to the root through different links.
	realTop, _ := filepath.EvalSymlinks(top)
	realFolder, _ := filepath.EvalSymlinks(filepath.Dir(target))
	for _, paths := range [][2]string{{top, target}, {realTop, filepath.Join(realFolder, filepath.Base(target))}} {
		if inside, err := filepath.Rel(paths[0], paths[1]); err == nil && filepath.IsAbs(paths[1]) && filepath.IsLocal(inside) {
			target, _ = filepath.Rel(filepath.Dir(name), inside)
			break
		}
	}
	return filepath.ToSlash(target), nil
}

// staysInside allows ".." only at the start of a target. After a name it could climb from wherever another link leads.
func staysInside(link Entry) bool {
	parts := strings.Split(link.Target, "/")
	for len(parts) > 0 && (parts[0] == ".." || parts[0] == ".") {
		parts = parts[1:]
	}
	return link.Target != "" && !path.IsAbs(link.Target) && !slices.Contains(parts, "..") &&
		filepath.IsLocal(path.Join(path.Dir(link.Path), link.Target)) && filepath.VolumeName(link.Target) == "" &&
		(filepath.Separator == '/' || !strings.Contains(link.Target, `\`))
}

// Walk visits all that is below a root, by name and each folder before its contents, and follows no link. visit gets the
// error of whatever can't be described or listed, and returns fs.SkipDir to leave an entry's contents out.
func Walk(root *os.Root, visit func(Entry, error) error) error { return walk(root, ".", visit) }

// walk is not fs.WalkDir, because that refuses the names that are not UTF-8.
func walk(root *os.Root, folder string, visit func(Entry, error) error) error {
	names, err := list(root, folder)
	if err != nil {
		return ignoreSkip(visit(Entry{Path: folder, Mode: fs.ModeDir}, err))
	}
	for _, name := range names {
		entry, problem := Describe(root, path.Join(folder, name))
		entry.Path = path.Join(folder, name)
		if err = visit(entry, problem); err == nil && entry.Mode.IsDir() {
			err = walk(root, entry.Path, visit)
		}
		if err := ignoreSkip(err); err != nil {
			return err
		}
	}
	return nil
}

func list(root *os.Root, name string) ([]string, error) {
	folder, err := root.Open(name)
	if err != nil {
		return nil, err
	}
	defer folder.Close()
	names, err := folder.Readdirnames(0)
	slices.Sort(names)
	return names, err
}

func ignoreSkip(err error) error {
	if errors.Is(err, fs.SkipDir) {
		return nil
	}
	return err
}
