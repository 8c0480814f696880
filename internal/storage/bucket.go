package storage

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"path"
	"strings"

	"github.com/minio/minio-go/v7"

	"github.com/trainyard-dev/trainyard/internal/storage/uri"
)

// bucket reads any store that speaks the S3 protocol, as Cloud Storage does too.
type bucket struct {
	client *minio.Core
	retry  retrier
	denied string // the remedy for a refusal
	name   string
	key    string
	prefix string // what an object's key has in front of its file name
}

func newBucket(address uri.URI, endpoint *url.URL, options minio.Options, retry retrier, denied string) (source, error) {
	if endpoint.Path != "" {
		return nil, permanentf("the endpoint %s has a path; give only its host and port, and the bucket in storageUri", endpoint)
	}
	options.Secure = endpoint.Scheme == "https"
	// The library's own retries ignore Retry-After.
	options.MaxRetries = 1
	client, err := minio.NewCore(endpoint.Host, &options)
	if err != nil {
		return nil, permanentf("%w; check the endpoint", err)
	}
	return &bucket{client: client, retry: retry, denied: denied, name: address.Root, key: address.Path}, nil
}

// list tries the key as an object first, which needs no right to list the bucket.
func (b *bucket) list(ctx context.Context) ([]file, error) {
	if b.key == "" || strings.HasSuffix(b.key, "/") {
		return b.listFolder(ctx, b.key)
	}
	parent, name := path.Split(b.key)
	b.prefix = parent
	var object file
	err := b.retry.do(ctx, "listing", func() (err error) {
		object, err = b.describe(ctx, file{name: name})
		return err
	})
	found := err == nil
	switch {
	case found && object.size > 0:
		return []file{object}, nil
	case !found && !IsPermanent(err):
		return nil, err
	}
	// Some stores show a folder as an empty object.
	files, err := b.listFolder(ctx, b.key+"/")
	if found && len(files) == 0 && (err == nil || IsPermanent(err)) {
		b.prefix = parent
		return []file{object}, nil
	}
	return files, err
}

func (b *bucket) listFolder(ctx context.Context, prefix string) ([]file, error) {
	b.prefix = prefix
	var files []file
	options := minio.ListObjectsOptions{Prefix: prefix, Recursive: true}
	err := b.retry.do(ctx, "listing", func() error {
		before := options.StartAfter
		for object := range b.client.ListObjectsIter(ctx, b.name, options) {
			if object.Err != nil && options.StartAfter > before {
				return advancedError{b.explain(object.Err)}
			}
			if object.Err != nil {
				return b.explain(object.Err)
			}
			options.StartAfter = object.Key
			if !strings.HasSuffix(object.Key, "/") {
				files = append(files, file{name: strings.TrimPrefix(object.Key, prefix), size: object.Size})
			}
		}
		// A cancelled listing just stops, as if it were complete.
		return ctx.Err()
	})
	return files, err
}

func (b *bucket) describe(ctx context.Context, f file) (file, error) {
	info, err := b.client.StatObject(ctx, b.name, b.prefix+f.name, minio.StatObjectOptions{Checksum: true})
	if err != nil {
		return f, b.explain(err)
	}
	return objectFile(f.name, info), nil
}

func (b *bucket) open(ctx context.Context, f file, offset int64) (stream, error) {
	options := minio.GetObjectOptions{Checksum: offset == 0}
	if offset > 0 {
		options.Set("Range", fmt.Sprintf("bytes=%d-", offset))
	}
	body, info, header, err := b.client.GetObject(ctx, b.name, b.prefix+f.name, options)
	switch {
	case offset > 0 && minio.ToErrorResponse(err).StatusCode == http.StatusRequestedRangeNotSatisfiable:
		return b.open(ctx, f, 0)
	case minio.ToErrorResponse(err).Code == minio.NoSuchKey:
		return stream{}, finalError{errors.New("it has been deleted since the bucket was listed; run again")}
	case err != nil:
		return stream{}, b.explain(err)
	case offset == 0:
		return stream{body, 0, objectFile(f.name, info)}, nil
	case info.ETag == f.version && startsAt(header, offset):
		return stream{body, offset, f}, nil
	}
	_ = body.Close()
	return b.open(ctx, f, 0)
}

func objectFile(name string, info minio.ObjectInfo) file {
	// Under a KMS key the ETag looks like an MD5 and isn't one.
	var etag checksum
	if encryption := info.Metadata.Get("X-Amz-Server-Side-Encryption"); encryption == "" || encryption == "AES256" {
		etag = md5Sum.fromHex(info.ETag)
	}
	f := file{name: name, size: info.Size, version: info.ETag, modified: info.LastModified}
	// A checksum of the parts' checksums can't be recomputed without their sizes.
	if info.ChecksumMode != "COMPOSITE" {
		f.checksum = cmp.Or(
			sha256Sum.fromBase64(info.ChecksumSHA256),
			sha1Sum.fromBase64(info.ChecksumSHA1),
			crc64Sum.fromBase64(info.ChecksumCRC64NVME),
			crc32cSum.fromBase64(info.ChecksumCRC32C),
			crc32Sum.fromBase64(info.ChecksumCRC32),
			etag,
		)
	}
	return f
}

func (b *bucket) explain(err error) error {
	if wrapped, ok := errors.AsType[*url.Error](err); ok {
		return wrapped.Err
	}
	answer, ok := errors.AsType[minio.ErrorResponse](err)
	switch {
	case !ok || answer.StatusCode == 0:
		return err
	case passingCode.MatchString(answer.Code):
		return fmt.Errorf("the server answered %s %.200q", statusText(answer.StatusCode), answer.Code)
	case answer.Region != "" && (answer.StatusCode == http.StatusMovedPermanently || answer.Code == minio.AuthorizationHeaderMalformed):
		return permanentf("the bucket is in another region; set REGION to %.40q", answer.Region)
	}
	advice := remedies{denied: b.denied, missing: "check the bucket and path in storageUri, and the endpoint"}
	// The message and the rest of the body may quote the signed request.
	return advice.refusal(answer.StatusCode, answer.Code)
}
