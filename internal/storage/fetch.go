package storage

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strconv"
)

const copyBuffer = 256 << 10

type fetcher struct {
	source   source
	folder   *folder
	retry    retrier
	progress *progress
}

func (r fetcher) fetch(ctx context.Context, f file) error {
	what := strconv.Quote(f.name)
	if r.folder.hasTraceOf(f) {
		err := r.retry.do(ctx, what, func() (err error) {
			f, err = r.source.describe(ctx, f)
			return err
		})
		if err != nil {
			return err
		}
		if r.folder.holds(ctx, f) {
			r.progress.kept(f.size)
			return r.folder.keep(f)
		}
	}

	partial, err := r.folder.openPartial(f)
	if err != nil {
		return err
	}
	defer func() { _ = partial.Close() }()
	t := transfer{source: r.source, progress: r.progress, partial: partial, got: newVerifier(f)}
	if err := t.adopt(ctx); err != nil {
		return err
	}
	if err := r.retry.do(ctx, what, func() error { return t.attempt(ctx) }); err != nil {
		return err
	}
	if err := r.folder.commit(partial, t.got.file); err != nil {
		return err
	}
	r.progress.fetched()
	return nil
}

// transfer fills one partial file. got has seen exactly the bytes that count.
type transfer struct {
	source   source
	progress *progress
	partial  *os.File
	got      *verifier

	furthest  int64
	corrupted bool
}

// adopt takes over what an earlier run left, but only if a checksum will judge
// it: it may be of an older version, or damaged by a crash.
func (t *transfer) adopt(ctx context.Context) error {
	f := t.got.file
	if !f.checksum.known() {
		return nil
	}
	_, err := io.Copy(t.got, interruptible{ctx, t.partial})
	t.progress.advance(t.got.size)
	if err != nil {
		return t.restart(f)
	}
	return nil
}

func (t *transfer) restart(f file) error {
	t.progress.advance(-t.got.size)
	t.got = newVerifier(f)
	return t.partial.Truncate(0)
}

func (t *transfer) attempt(ctx context.Context) error {
	err := t.receive(ctx)
	if _, corrupt := errors.AsType[corruptError](err); corrupt {
		if err := t.restart(t.got.file); err != nil {
			return err
		}
		// Twice is no accident, and every further try costs the whole file.
		if t.corrupted {
			return finalError{fmt.Errorf("%w, on the second try too; upload the file again, or check any proxy on the way", err)}
		}
		t.corrupted = true
		return err
	}
	if err != nil && t.got.size > t.furthest {
		t.furthest = t.got.size
		return advancedError{err}
	}
	return err
}

func (t *transfer) receive(ctx context.Context) error {
	f, offset := t.got.file, t.got.size
	if offset > 0 && offset == f.size {
		return t.got.verify()
	}
	if f.version == "" && !f.checksum.known() {
		// Nothing would show that the rest belongs to another version.
		offset = 0
	}
	body, err := t.source.open(ctx, f, offset)
	if err != nil {
		return err
	}
	defer func() { _ = body.Close() }()
	if body.offset == 0 {
		if err := t.restart(body.file); err != nil {
			return err
		}
	}
	if _, err := io.CopyBuffer(t, body, make([]byte, copyBuffer)); err != nil {
		return err
	}
	return t.got.verify()
}

func (t *transfer) Write(p []byte) (int, error) {
	if _, err := t.partial.WriteAt(p, t.got.size); err != nil {
		return 0, err
	}
	t.progress.advance(int64(len(p)))
	return t.got.Write(p)
}
