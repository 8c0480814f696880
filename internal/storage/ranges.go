package storage

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
)

const (
	// maxWholeFile is the most that CloudFront, which serves the Hub, sends in one answer.
	maxWholeFile = 50e9
	rangeSize    = 1 << 30
)

// download returns a file from offset on if the server can continue it there, and else from its start. The
// status says which: 206 or 200. The body runs to the file's end, however many requests that takes.
func (c webClient) download(ctx context.Context, address string, f file, offset int64, ifRange string) (*http.Response, error) {
	request := rangeRequest{address: address, offset: offset, ifRange: ifRange, bounded: f.size > maxWholeFile}
	resp, err := c.send(ctx, request)
	if err == nil && !request.bounded && (resp.StatusCode == http.StatusBadRequest || resp.StatusCode == http.StatusRequestEntityTooLarge) {
		// That is all that a CDN says of a file that is too large for one answer.
		_ = resp.Body.Close()
		request.bounded = true
		resp, err = c.send(ctx, request)
	}
	if err != nil || resp.StatusCode == http.StatusOK {
		return resp, err
	}
	partial := resp.StatusCode == http.StatusPartialContent
	if !partial || !startsAt(resp.Header, offset) {
		_ = resp.Body.Close()
		if offset > 0 && (partial || resp.StatusCode == http.StatusRequestedRangeNotSatisfiable) {
			return c.download(ctx, address, f, 0, "")
		}
		return nil, c.refusal(resp)
	}

	size := sizeOfWhole(resp.Header)
	if size == unknownSize && request.bounded {
		_ = resp.Body.Close()
		return nil, permanentf("the server sends the file only in ranges, and doesn't say how long it is; use another source")
	}
	request.bounded, request.ifRange = true, ""
	resp.Body = &ranges{ctx: ctx, client: c, next: request, size: size, version: validator(resp.Header), body: resp.Body, start: offset}
	if offset == 0 {
		resp.StatusCode, resp.ContentLength = http.StatusOK, size
		// These are digests of the first range alone.
		resp.Header.Del("Content-Digest")
		resp.Header.Del("Content-MD5")
	}
	return resp, nil
}

// rangeRequest asks for a file from offset on: for rangeSize bytes if it is bounded, and else for all.
type rangeRequest struct {
	address string
	offset  int64
	bounded bool
	ifRange string
}

func (r rangeRequest) setHeaders(header http.Header) {
	switch {
	case r.bounded:
		header.Set("Range", fmt.Sprintf("bytes=%d-%d", r.offset, r.offset+rangeSize-1))
	case r.offset > 0:
		header.Set("Range", fmt.Sprintf("bytes=%d-", r.offset))
	}
	if r.offset > 0 && r.ifRange != "" {
		header.Set("If-Range", r.ifRange)
	}
}

func sizeOfWhole(header http.Header) int64 {
	var first, last, size int64
	if _, err := fmt.Sscanf(header.Get("Content-Range"), "bytes %d-%d/%d", &first, &last, &size); err != nil {
		return unknownSize
	}
	return size
}

// ranges reads the consecutive ranges of one version of a file as one stream.
type ranges struct {
	ctx     context.Context
	client  webClient
	next    rangeRequest
	size    int64
	version string

	// body is the current range, which begins at start.
	body  io.ReadCloser
	start int64
}

func (r *ranges) Read(p []byte) (int, error) {
	n, err := r.body.Read(p)
	r.next.offset += int64(n)
	// To ask again after an empty range could go on for ever.
	if !errors.Is(err, io.EOF) || r.next.offset >= r.size || r.next.offset == r.start {
		return n, err
	}
	_ = r.body.Close()
	resp, err := r.client.send(r.ctx, r.next) //nolint:bodyclose // Close does.
	if err != nil {
		return n, err
	}
	r.body, r.start = resp.Body, r.next.offset
	if !startsAt(resp.Header, r.start) || sizeOfWhole(resp.Header) != r.size || validator(resp.Header) != r.version {
		return n, fmt.Errorf("the answer for the next range (%s) doesn't continue the file", statusText(resp.StatusCode))
	}
	return n, nil
}

func (r *ranges) Close() error { return r.body.Close() }
