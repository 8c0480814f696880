package storage

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"sync"
	"syscall"
	"time"
)

// innerStateDir is the state's name where it can't lie beside the target folder.
const innerStateDir = ".trainyard-download"

// state is the folder that holds the record of downloads, their lock, and the files that they set aside.
// It lies beside the target, so that a program which reads every file of a dataset doesn't meet it.
type state struct {
	// root holds both the state and the target, which a rename between them needs.
	root        *os.Root
	dir, target string
	// record is nil until replaceRecord has opened it.
	lock, record *os.File
	// asideDir is made when this run first needs it.
	asideDir func() (string, error)
}

func openState(target string, now time.Time) (*state, error) {
	target, err := filepath.Abs(target)
	if err == nil {
		target, err = filepath.EvalSymlinks(target)
	}
	if err != nil {
		return nil, err
	}
	parent, name := filepath.Split(target)
	if _, err := os.Lstat(filepath.Join(target, innerStateDir)); err != nil && name != "" && sameMount(parent, target) {
		s, err := openStateIn(parent, ".trainyard-"+name, name, now)
		if !isReadOnly(err) && !IsPermanent(err) {
			return s, err
		}
	}
	return openStateIn(target, innerStateDir, ".", now)
}

// sameMount renames a file that doesn't exist. The kernel compares the mounts first, and unlike device
// numbers that also tells two subPaths of one volume apart.
func sameMount(a, b string) bool {
	name := rand.Text()
	return !errors.Is(syscall.Rename(filepath.Join(a, name), filepath.Join(b, name)), syscall.EXDEV)
}

func isReadOnly(err error) bool {
	return errors.Is(err, fs.ErrPermission) || errors.Is(err, syscall.EROFS)
}

func openStateIn(base, dir, target string, now time.Time) (*state, error) {
	root, err := os.OpenRoot(base)
	if err != nil {
		return nil, err
	}
	s := &state{root: root, dir: dir, target: target}
	s.asideDir = sync.OnceValues(func() (string, error) {
		aside := fmt.Sprintf("%s/set-aside-%s-%.4s", dir, now.UTC().Format("20060102T150405Z"), rand.Text())
		return aside, root.Mkdir(aside, dirMode)
	})
	if err := s.create(); err != nil {
		_ = root.Close()
		return nil, err
	}
	return s, nil
}

func (s *state) create() error {
	target, err := s.root.Stat(s.target)
	if err != nil {
		return err
	}
	// Whoever may write to the target may download next. Some volumes refuse a change of mode.
	if err := s.root.Mkdir(s.dir, dirMode); err == nil {
		_ = s.root.Chmod(s.dir, target.Mode()&(fs.ModePerm|fs.ModeSetgid))
	} else if !errors.Is(err, fs.ErrExist) {
		return err
	}
	if info, err := s.root.Lstat(s.dir); err != nil {
		return err
	} else if !info.IsDir() {
		return permanentf("%s is not a folder; remove it", s.fullPath(s.dir))
	}
	// NFS locks only a file that is open for writing.
	s.lock, err = s.root.OpenFile(s.dir+"/lock", os.O_RDWR|os.O_CREATE|os.O_EXCL, fileMode)
	if err == nil {
		_ = s.lock.Chmod(target.Mode() & 0o666)
	} else if errors.Is(err, fs.ErrExist) {
		s.lock, err = s.root.OpenFile(s.dir+"/lock", os.O_RDWR, 0)
	}
	return err
}

// waitForLock keeps jobs that share a claim from writing one file at once. A volume without locks is used without.
func (s *state) waitForLock(ctx context.Context, retry retrier) error {
	for first := true; errors.Is(syscall.Flock(int(s.lock.Fd()), syscall.LOCK_EX|syscall.LOCK_NB), syscall.EWOULDBLOCK); first = false {
		if first {
			retry.log.Print("waiting for another download into this folder to end")
		}
		if err := retry.sleep(ctx, time.Second); err != nil {
			return err
		}
	}
	return nil
}

// setAside moves a file out of the target, and returns the folder that it went to.
func (s *state) setAside(name string) (string, error) {
	aside, err := s.asideDir()
	if err == nil {
		err = s.root.MkdirAll(path.Dir(path.Join(aside, name)), dirMode)
	}
	if err == nil {
		err = s.root.Rename(path.Join(s.target, name), path.Join(aside, name))
	}
	return s.fullPath(aside), err
}

func (s *state) fullPath(name string) string { return filepath.Join(s.root.Name(), name) }

func (s *state) close() {
	_ = s.record.Close()
	_ = s.lock.Close()
	_ = s.root.Close()
}
