package storage

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
)

// partialDir holds files until they are verified. It is inside the target so
// that a rename is atomic, and goes at the end so that no data loader meets it.
const partialDir = ".trainyard-partial"

// Readable by all, since training may run as another user.
const (
	dirMode  = 0o775
	fileMode = 0o664
)

// folder is the target. Going through os.Root keeps even a symbolic link that
// is already there from leading outside.
type folder struct {
	root *os.Root
	// history is nil in a folder that can't be written to.
	history *history
}

func openFolder(dir string) (*folder, error) {
	var root *os.Root
	err := os.MkdirAll(dir, dirMode)
	if err == nil {
		root, err = os.OpenRoot(dir)
	}
	if err != nil && isBadPath(err) {
		return nil, permanentf("%w; the target must be a folder that this user may write to: check the workspace's mount and the pod's fsGroup", err)
	}
	return &folder{root: root}, diagnose(err)
}

func (d *folder) close() {
	_ = d.root.Close()
	if d.history != nil {
		d.history.state.close()
	}
}

func (d *folder) finish() error {
	if d.history == nil {
		return nil
	}
	return diagnose(d.root.RemoveAll(partialDir))
}

func partialName(f file) string {
	return fmt.Sprintf("%s/%x", partialDir, sha256.Sum256([]byte(f.name)))
}

// hasTraceOf reports whether an earlier run may have left something of use.
func (d *folder) hasTraceOf(f file) bool {
	_, whole := d.root.Lstat(f.name)
	_, partial := d.root.Lstat(partialName(f))
	return whole == nil || partial == nil
}

// holds reports whether f is there already. Size alone is never proof: the
// source may have changed, or be another.
func (d *folder) holds(ctx context.Context, f file) bool {
	info, err := d.root.Lstat(f.name)
	if err != nil || !info.Mode().IsRegular() || info.Size() != f.size {
		return false
	}
	if f.checksum.known() {
		return d.hasChecksum(ctx, f)
	}
	// Two versions of a dataset that were uploaded together can agree in names, sizes and times.
	if h := d.history; h != nil && h.earlier[f.name].Origin != "" && h.earlier[f.name].Origin != h.origin(f) {
		return false
	}
	return !f.modified.IsZero() && info.ModTime().Unix() == f.modified.Unix()
}

func (d *folder) hasChecksum(ctx context.Context, f file) bool {
	content, err := d.root.Open(f.name)
	if err != nil {
		return false
	}
	defer func() { _ = content.Close() }()
	v := newVerifier(f)
	_, err = io.Copy(v, interruptible{ctx, content})
	return err == nil && v.verify() == nil
}

// keep records a file that was there already, and is right.
func (d *folder) keep(f file) error {
	if d.history == nil || d.history.earlier[f.name].Origin != "" {
		return nil
	}
	info, err := d.root.Lstat(f.name)
	if err != nil {
		return err
	}
	e := d.history.entryFor(f, info)
	e.Found = true
	return diagnose(d.history.state.addToRecord(e))
}

func (d *folder) openPartial(f file) (*os.File, error) {
	if d.history == nil {
		return nil, diagnose(&fs.PathError{Op: "write", Path: d.root.Name(), Err: fs.ErrPermission})
	}
	if err := d.root.MkdirAll(partialDir, dirMode); err != nil {
		return nil, diagnose(err)
	}
	partial, err := d.root.OpenFile(partialName(f), os.O_RDWR|os.O_CREATE, fileMode)
	return partial, diagnose(err)
}

// commit gives a verified file its name.
func (d *folder) commit(partial *os.File, f file) error {
	// Or a node's crash could leave the name without the content.
	if err := errors.Join(partial.Sync(), partial.Close()); err != nil {
		return diagnose(err)
	}
	// Some volumes refuse this, which costs only a second download on a rerun.
	_ = d.root.Chtimes(partialName(f), f.modified, f.modified)
	err := diagnose(d.place(f))
	if err != nil && !IsPermanent(err) && isBadPath(err) {
		return permanentf("%w; remove whatever is in its way in the target folder", err)
	}
	return err
}

// place records a file before it gets its name, so that no crash leaves one that the next download doesn't know.
func (d *folder) place(f file) error {
	info, err := d.root.Lstat(partialName(f))
	if err != nil {
		return err
	}
	if err := d.history.state.addToRecord(d.history.entryFor(f, info)); err != nil {
		return err
	}
	if err := d.root.MkdirAll(path.Dir(f.name), dirMode); err != nil {
		return err
	}
	earlier, known := d.history.earlier[f.name]
	if old, err := d.root.Lstat(f.name); err == nil && !old.IsDir() && (!known || earlier.Found || !earlier.describes(old)) {
		if err := d.history.setAside(f.name); err != nil {
			return err
		}
	}
	return d.root.Rename(partialName(f), f.name)
}

type interruptible struct {
	ctx context.Context
	io.Reader
}

func (r interruptible) Read(p []byte) (int, error) {
	if err := r.ctx.Err(); err != nil {
		return 0, err
	}
	return r.Reader.Read(p)
}
