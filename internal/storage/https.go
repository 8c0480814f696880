package storage

import (
	"cmp"
	"context"
	"encoding/base64"
	"net/http"
	"net/url"
	"path"
	"strings"

	"github.com/trainyard-dev/trainyard/internal/storage/uri"
)

// Not ACCESS_TOKEN: a Secret shared with an hf:// initializer would give its
// Hugging Face token to any host.
var webTokenVars = []string{"HTTPS_TOKEN"}

// webFile is the one file at an https address.
type webFile struct {
	web     webClient
	retry   retrier
	address string
	name    string
}

func newWebFile(address uri.URI, transport http.RoundTripper, retry retrier) (source, error) {
	u, err := url.Parse(address.WithCredentials())
	if err != nil {
		return nil, permanentError{err}
	}
	authorization := bearer(env(webTokenVars...))
	if u.User != nil {
		password, _ := u.User.Password()
		authorization = "Basic " + base64.StdEncoding.EncodeToString([]byte(u.User.Username()+":"+password))
		u.User = nil
	}
	web, err := newWebClient(transport, u, authorization, remedies{
		denied:  "put a valid token in the Secret as HTTPS_TOKEN, or renew the address if it is presigned",
		missing: "check the path in storageUri",
	})
	return webFile{web: web, retry: retry, address: u.String(), name: path.Base(address.Path)}, err
}

// list asks with GET and hangs up, since a presigned address refuses HEAD.
func (w webFile) list(ctx context.Context) ([]file, error) {
	var files []file
	err := w.retry.do(ctx, "listing", func() error {
		s, err := w.open(ctx, file{}, 0)
		if err != nil {
			return err
		}
		files = []file{s.file}
		return s.Close()
	})
	return files, err
}

func (webFile) describe(_ context.Context, f file) (file, error) { return f, nil }

func (w webFile) open(ctx context.Context, f file, offset int64) (stream, error) {
	resp, err := w.web.download(ctx, w.address, f, offset, f.version)
	if err != nil {
		return stream{}, err
	}
	if resp.StatusCode == http.StatusPartialContent && offset > 0 {
		if validator(resp.Header) == f.version {
			return stream{resp.Body, offset, f}, nil
		}
		// Some servers honour Range and ignore If-Range.
		_ = resp.Body.Close()
		return w.open(ctx, f, 0)
	}
	modified, _ := http.ParseTime(resp.Header.Get("Last-Modified"))
	return stream{resp.Body, 0, file{
		name:     w.name,
		size:     resp.ContentLength,
		version:  validator(resp.Header),
		modified: modified,
		checksum: headerChecksum(resp.Header),
	}}, nil
}

func validator(header http.Header) string {
	if tag := header.Get("ETag"); tag != "" && !strings.HasPrefix(tag, "W/") {
		return tag
	}
	return header.Get("Last-Modified")
}

func headerChecksum(header http.Header) checksum {
	var google string
	// Cloud Storage unpacks a gzipped object on the way, yet gives the packed one's hash.
	if header.Get("X-Goog-Stored-Content-Encoding") != "gzip" {
		google = headerMember(header, "X-Goog-Hash", "crc32c")
	}
	return cmp.Or(
		sha256Sum.fromBase64(headerMember(header, "Repr-Digest", "sha-256")),
		sha256Sum.fromBase64(headerMember(header, "Content-Digest", "sha-256")),
		md5Sum.fromBase64(header.Get("Content-MD5")),
		crc32cSum.fromBase64(google),
	)
}

// headerMember finds key in a header of the form "a=1, b=:2:".
func headerMember(header http.Header, name, key string) string {
	for member := range strings.SplitSeq(strings.Join(header.Values(name), ","), ",") {
		if value, ok := strings.CutPrefix(strings.TrimSpace(member), key+"="); ok {
			return strings.Trim(value, ":")
		}
	}
	return ""
}
