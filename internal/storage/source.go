package storage

import (
	"context"
	"io"
	"time"
)

type source interface {
	// list returns every file under the address. It retries by itself, because
	// only it knows how to go on from the page that failed.
	list(ctx context.Context) ([]file, error)
	// describe adds what the listing left out, without reading the content.
	describe(ctx context.Context, f file) (file, error)
	// open reads from offset if that continues the same version of the file,
	// and from the start if not.
	open(ctx context.Context, f file, offset int64) (stream, error)
}

const unknownSize = -1

// file is what a source says of one file. All but name and size may be missing.
type file struct {
	name     string // below the target folder, and untrusted
	size     int64
	version  string // changes whenever the content does
	modified time.Time
	checksum checksum
}

type stream struct {
	io.ReadCloser
	offset int64
	// file describes these very bytes, which may be newer than the listing.
	file file
}
