package storage

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"syscall"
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
type folder struct{ root *os.Root }

func openFolder(dir string) (folder, error) {
	const remedy = "the target must be a folder that this user may write to: check the workspace's mount and the pod's fsGroup"
	if err := os.MkdirAll(dir, dirMode); err != nil {
		return folder{}, permanentf("%w; %s", err, remedy)
	}
	root, err := os.OpenRoot(dir)
	if err != nil {
		return folder{}, permanentf("%w; %s", err, remedy)
	}
	return folder{root}, nil
}

func (d folder) close() { _ = d.root.Close() }

func (d folder) finish() error { return diagnose(d.root.RemoveAll(partialDir)) }

func partialName(f file) string {
	return fmt.Sprintf("%s/%x", partialDir, sha256.Sum256([]byte(f.name)))
}

// hasTraceOf reports whether an earlier run may have left something of use.
func (d folder) hasTraceOf(f file) bool {
	_, whole := d.root.Lstat(f.name)
	_, partial := d.root.Lstat(partialName(f))
	return whole == nil || partial == nil
}

// holds reports whether f is there already. Size alone is never proof: the
// source may have changed, or be another.
func (d folder) holds(ctx context.Context, f file) bool {
	info, err := d.root.Lstat(f.name)
	if err != nil || !info.Mode().IsRegular() || info.Size() != f.size {
		return false
	}
	if !f.checksum.known() {
		return !f.modified.IsZero() && info.ModTime().Unix() == f.modified.Unix()
	}
	content, err := d.root.Open(f.name)
	if err != nil {
		return false
	}
	defer func() { _ = content.Close() }()
	v := newVerifier(f)
	_, err = io.Copy(v, interruptible{ctx, content})
	return err == nil && v.verify() == nil
}

func (d folder) openPartial(f file) (*os.File, error) {
	if err := d.root.MkdirAll(partialDir, dirMode); err != nil {
		return nil, diagnose(err)
	}
	partial, err := d.root.OpenFile(partialName(f), os.O_RDWR|os.O_CREATE, fileMode)
	return partial, diagnose(err)
}

// commit gives a verified file its name.
func (d folder) commit(partial *os.File, f file) error {
	// Or a node's crash could leave the name without the content.
	if err := partial.Sync(); err != nil {
		return diagnose(err)
	}
	if err := partial.Close(); err != nil {
		return diagnose(err)
	}
	// Some volumes refuse this, which costs only a second download on a rerun.
	_ = d.root.Chtimes(partialName(f), f.modified, f.modified)
	err := d.root.MkdirAll(path.Dir(f.name), dirMode)
	if err == nil {
		err = d.root.Rename(partialName(f), f.name)
	}
	if err = diagnose(err); err != nil && !IsPermanent(err) && !errors.Is(err, syscall.EIO) && !errors.Is(err, syscall.ESTALE) {
		return permanentf("%w; remove whatever is in its way in the target folder", err)
	}
	return err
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
