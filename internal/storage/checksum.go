package storage

import (
	"crypto/md5"
	"crypto/sha1"
	"crypto/sha256"
	"encoding/base64"
	"encoding/hex"
	"fmt"
	"hash"
	"hash/crc32"
	"io"

	"github.com/minio/crc64nvme"
)

type algorithm struct {
	name string
	new  func() hash.Hash
}

var (
	md5Sum     = &algorithm{"MD5", md5.New}
	sha1Sum    = &algorithm{"SHA-1", sha1.New}
	sha256Sum  = &algorithm{"SHA-256", sha256.New}
	gitBlobSum = &algorithm{"Git blob ID", sha1.New}
	crc32Sum   = &algorithm{"CRC32", func() hash.Hash { return crc32.NewIEEE() }}
	crc32cSum  = &algorithm{"CRC32C", func() hash.Hash { return crc32.New(crc32.MakeTable(crc32.Castagnoli)) }}
	crc64Sum   = &algorithm{"CRC64NVME", func() hash.Hash { return crc64nvme.New() }}
)

// checksum is a digest that a source promises. The zero value promises nothing.
type checksum struct {
	algorithm *algorithm
	want      string
}

func (a *algorithm) fromHex(s string) checksum { return a.decoded(hex.DecodeString(s)) }

func (a *algorithm) fromBase64(s string) checksum {
	return a.decoded(base64.StdEncoding.DecodeString(s))
}

// What isn't a digest is no promise: multipart ETags and composite checksums
// end in "-N", and a gated repository shows asterisks.
func (a *algorithm) decoded(digest []byte, err error) checksum {
	if err != nil || len(digest) != a.new().Size() {
		return checksum{}
	}
	return checksum{a, string(digest)}
}

// namedChecksum reads a checksum back from the record.
func namedChecksum(name, digest string) checksum {
	for _, a := range []*algorithm{md5Sum, sha1Sum, sha256Sum, gitBlobSum, crc32Sum, crc32cSum, crc64Sum} {
		if a.name == name {
			return a.fromHex(digest)
		}
	}
	return checksum{}
}

func (c checksum) known() bool { return c.algorithm != nil }

// verifier takes a file's bytes in order and judges them against the source's word.
type verifier struct {
	file file
	hash hash.Hash
	size int64
}

func newVerifier(f file) *verifier {
	v := &verifier{file: f}
	if f.checksum.known() {
		v.hash = f.checksum.algorithm.new()
	}
	if f.checksum.algorithm == gitBlobSum {
		_, _ = fmt.Fprintf(v.hash, "blob %d\x00", f.size)
	}
	return v
}

func (v *verifier) Write(p []byte) (int, error) {
	v.size += int64(len(p))
	if v.file.size != unknownSize && v.size > v.file.size {
		return 0, corruptError{fmt.Errorf("got more than the %d bytes that the source lists", v.file.size)}
	}
	if v.hash == nil {
		return len(p), nil
	}
	return v.hash.Write(p)
}

func (v *verifier) verify() error {
	if v.size < v.file.size {
		return fmt.Errorf("got %d of %d bytes: %w", v.size, v.file.size, io.ErrUnexpectedEOF)
	}
	if v.hash == nil {
		return nil
	}
	if got, promised := v.hash.Sum(nil), v.file.checksum; string(got) != promised.want {
		return corruptError{fmt.Errorf("wrong checksum: %s is %x, but the source says %x", promised.algorithm.name, got, promised.want)}
	}
	return nil
}

// corruptError means that the bytes so far are wrong, not merely too few.
type corruptError struct{ error }
