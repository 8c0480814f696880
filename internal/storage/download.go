// Package storage downloads a dataset or a model into a folder.
//
// A source (Hugging Face, a bucket, a web server) only lists and opens files.
// Retrying, resuming, verifying and placing them is the same for all.
//
// minio-go reads both kinds of bucket, since Cloud Storage's XML API follows S3's.
// The clouds' own SDKs would each bring a second way of listing and retrying,
// and Google's would link gRPC and OpenTelemetry.
package storage

import (
	"context"
	"fmt"
	"io"
	"io/fs"
	"log"
	"net/http"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/trainyard-dev/trainyard/internal/storage/uri"
)

// Kind says what is downloaded. It decides the Hugging Face repository type.
type Kind string

// The kinds of download.
const (
	Dataset Kind = "dataset"
	Model   Kind = "model"
)

// Download fetches STORAGE_URI into dir, reporting progress to out. Settings
// and credentials come from the environment, where the cloud libraries look
// for them too. Neither out nor the error ever holds a credential.
func Download(ctx context.Context, kind Kind, dir string, out io.Writer) error {
	d := download{kind: kind, dir: dir, out: out, now: time.Now, sleep: sleep, stall: time.Minute, ownerOf: ownerOf}
	return d.run(ctx)
}

type download struct {
	kind    Kind
	dir     string
	out     io.Writer
	now     func() time.Time
	sleep   func(context.Context, time.Duration) error
	stall   time.Duration
	ownerOf func(fs.FileInfo) uint32
}

func (d download) run(ctx context.Context) error {
	address, err := uri.Parse(env("STORAGE_URI"))
	if err != nil {
		return permanentf("STORAGE_URI (the initializer's storageUri): %w", err)
	}
	secrets := newRedactor(address)
	logger := log.New(redactingWriter{secrets, d.out}, "", log.LstdFlags|log.LUTC)
	if err := d.mirror(ctx, address, logger); err != nil {
		return secrets.error(fmt.Errorf("cannot download %s: %w", address, err))
	}
	return nil
}

func (d download) mirror(ctx context.Context, address uri.URI, logger *log.Logger) error {
	workers, err := concurrency()
	if err != nil {
		return err
	}
	transport, err := newTransport(d.stall)
	if err != nil {
		return err
	}
	defer transport.CloseIdleConnections()
	retry := retrier{sleep: d.sleep, log: logger}
	src, err := d.source(ctx, address, busyAsError{transport, d.now}, retry)
	if err != nil {
		return err
	}
	target, err := openFolder(d.dir)
	if err != nil {
		return err
	}
	defer target.close()

	logger.Printf("listing %s", address)
	files, err := src.list(ctx)
	if err != nil {
		return err
	}
	if files, err = selectFiles(files); err != nil {
		return err
	}
	if err := d.prepare(ctx, target, address, files, retry); err != nil {
		return diagnose(err)
	}

	progress := startProgress(logger, d.now, files)
	fetcher := fetcher{source: src, folder: target, retry: retry, progress: progress}
	if err := fetchAll(ctx, fetcher, files, workers); err != nil {
		return err
	}
	if err := target.finish(); err != nil {
		return err
	}
	progress.finish(d.dir)
	return nil
}

// prepare takes the folder for this download, and clears it of earlier ones.
func (d download) prepare(ctx context.Context, target *folder, address uri.URI, files []file, retry retrier) error {
	state, err := openState(d.dir, d.now())
	if isReadOnly(err) {
		// A folder that can't be written to may hold all the files already.
		return nil
	}
	if err != nil {
		return err
	}
	target.history = &history{state: state, address: address, log: retry.log}
	if err := state.waitForLock(ctx, retry); err != nil {
		return err
	}
	return target.clearEarlier(ctx, files, d.ownerOf)
}

func (d download) source(ctx context.Context, address uri.URI, transport http.RoundTripper, retry retrier) (source, error) {
	switch address.Scheme {
	case uri.HuggingFace:
		return newHuggingFace(address, d.kind, transport, retry)
	case uri.S3:
		return newS3(address, transport, retry)
	case uri.GCS:
		return newGCS(ctx, address, transport, retry)
	default:
		return newWebFile(address, transport, retry)
	}
}

func fetchAll(ctx context.Context, fetcher fetcher, files []file, workers int) error {
	group, groupCtx := errgroup.WithContext(ctx)
	group.SetLimit(workers)
	for _, f := range files {
		if groupCtx.Err() != nil {
			break
		}
		group.Go(func() error {
			if err := fetcher.fetch(groupCtx, f); err != nil {
				return fmt.Errorf("file %q: %w", f.name, err)
			}
			return nil
		})
	}
	if err := group.Wait(); err != nil {
		return err
	}
	return ctx.Err()
}
