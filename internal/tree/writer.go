package tree

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"
)

// Writer writes entries below a root, each folder before its contents. A file gets its name only once it is whole.
type Writer struct {
	root   *os.Root
	access Access
	// folders are known to be folders, and not links to any.
	folders map[string]bool
	// readOnly are folders that get their modes last.
	readOnly []Entry
}

// NewWriter returns a writer to a root.
func NewWriter(root *os.Root, access Access) *Writer {
	return &Writer{root: root, access: access, folders: map[string]bool{".": true}}
}

// Check refuses an entry that would land outside the root, or lead there.
func (w *Writer) Check(entry Entry) error {
	name := entry.Path
	switch {
	case name == "." || name != path.Clean(name) || !filepath.IsLocal(name) || filepath.Separator != '/' && strings.Contains(name, `\`):
		return fmt.Errorf("%q is no name for a file inside the folder", name)
	case !w.folders[path.Dir(name)]:
		return fmt.Errorf("%q is not in a folder that came before it", name)
	case entry.IsLink() && !staysInside(entry):
		return fmt.Errorf("%q %w", name, ErrLeadsOutside)
	case !entry.IsLink() && !entry.Mode.IsDir() && !entry.Mode.IsRegular():
		return fmt.Errorf("%q %w", name, ErrSpecial)
	}
	if old, err := w.root.Lstat(name); err == nil && old.IsDir() != entry.Mode.IsDir() {
		return fmt.Errorf("%q is a folder on one side and not on the other; remove it, or copy to another place", name)
	}
	return nil
}

// Folder makes a folder. One that exists keeps its owner, and its mode unless an earlier copy may have made it.
func (w *Writer) Folder(entry Entry) error {
	if err := w.Check(entry); err != nil {
		return err
	}
	err := w.root.Mkdir(entry.Path, 0o700)
	isNew := err == nil
	if !isNew && !errors.Is(err, fs.ErrExist) {
		return err
	}
	info, err := w.root.Stat(entry.Path)
	if err != nil {
		return err
	}
	w.folders[entry.Path] = true
	// In a workspace, the setgid bit is what hands the group down.
	entry.Mode = w.access.mode(entry.Mode.Perm()) | info.Mode()&fs.ModeSetgid
	writable := entry.Mode | 0o700
	if entry.Mode != writable && (isNew || info.Mode().Perm()|0o700 == writable.Perm()) {
		w.readOnly = append(w.readOnly, entry)
		_ = w.root.Chmod(entry.Path, writable)
	}
	if isNew {
		w.access.grant(w.root, entry.Path, writable)
	}
	return nil
}

// Link makes a link, in the place of any file or link of its name.
func (w *Writer) Link(entry Entry) error {
	if err := w.Check(entry); err != nil {
		return err
	}
	w.Discard(entry)
	if err := w.root.Symlink(filepath.FromSlash(entry.Target), Partial(entry)); err != nil {
		return err
	}
	return w.root.Rename(Partial(entry), entry.Path)
}

// Partial is the path of a file until it is whole. Its length is fixed, since the file's own name may be the longest allowed.
func Partial(entry Entry) string {
	folder, name := path.Split(entry.Path)
	return fmt.Sprintf("%s.trainyard-%.8x.partial", folder, sha256.Sum256([]byte(name)))
}

// IsPartial reports whether a path is one that Partial returns.
var IsPartial = regexp.MustCompile(`(^|/)\.trainyard-[0-9a-f]{16}\.partial$`).MatchString

// Open opens the partial file of an entry for writing, after its first bytes.
func (w *Writer) Open(entry Entry, keep int64) (*os.File, error) {
	if err := w.Check(entry); err != nil {
		return nil, err
	}
	flags := os.O_WRONLY
	if keep == 0 {
		// What has the name may be a link to another file.
		w.Discard(entry)
		flags |= os.O_CREATE | os.O_EXCL
	}
	file, err := w.root.OpenFile(Partial(entry), flags, 0o600)
	if err == nil {
		if _, err = file.Seek(keep, 0); err != nil {
			_ = file.Close()
		}
	}
	return file, err
}

// Commit gives a partial file, which has been closed, its mode, time and name.
func (w *Writer) Commit(entry Entry) error {
	_ = w.root.Chtimes(Partial(entry), time.Time{}, entry.Modified)
	w.access.grant(w.root, Partial(entry), entry.Mode.Perm())
	return w.root.Rename(Partial(entry), entry.Path)
}

// Keep gives a file that is there already the mode of an entry, unless it is another user's.
func (w *Writer) Keep(entry Entry) { _ = w.root.Chmod(entry.Path, w.access.mode(entry.Mode.Perm())) }

// Discard removes the partial file of an entry, if it has one.
func (w *Writer) Discard(entry Entry) { _ = w.root.Remove(Partial(entry)) }

// Finish follows the last entry.
func (w *Writer) Finish() {
	for _, folder := range slices.Backward(w.readOnly) {
		_ = w.root.Chmod(folder.Path, folder.Mode)
	}
}
