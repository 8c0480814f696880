//go:build e2e

package download_test

import (
	"bytes"
	"crypto/rand"
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/minio/minio-go/v7"
)

func TestBucketsFromSeaweedFS(t *testing.T) {
	program, client := build(t), startSeaweedFS(t)
	put := func(t *testing.T, bucket, key string, size int, options minio.PutObjectOptions) (digest string) {
		t.Helper()
		content := make([]byte, size)
		_, _ = rand.Read(content)
		_, err := client.PutObject(t.Context(), bucket, key, bytes.NewReader(content), int64(size), options)
		must(t, err)
		return fmt.Sprintf("%x", sha256.Sum256(content))
	}
	holds := func(t *testing.T, dir string, want map[string]string) {
		t.Helper()
		if diff := cmp.Diff(want, digests(t, dir)); diff != "" {
			t.Errorf("files (-want +got):\n%s", diff)
		}
	}
	endpoint := client.EndpointURL().String()
	signed := func(uri string, more ...string) []string {
		return append([]string{"STORAGE_URI=" + uri, "ENDPOINT=" + endpoint, "ACCESS_KEY_ID=" + accessKey, "SECRET_ACCESS_KEY=" + secretKey}, more...)
	}

	want := map[string]string{
		"multipart.bin":   put(t, "private", "clicks/multipart.bin", 12<<20, minio.PutObjectOptions{PartSize: 5 << 20}),
		"crc64.bin":       put(t, "private", "clicks/crc64.bin", 12<<20, minio.PutObjectOptions{PartSize: 5 << 20, Checksum: minio.ChecksumCRC64NVME}),
		"sha256.bin":      put(t, "private", "clicks/sha256.bin", 1<<20, minio.PutObjectOptions{Checksum: minio.ChecksumSHA256}),
		"a b/é+100%#.csv": put(t, "private", "clicks/a b/é+100%#.csv", 10, minio.PutObjectOptions{}),
		"empty":           put(t, "private", "clicks/empty", 0, minio.PutObjectOptions{}),
	}
	// More than one page of a listing.
	for i := range 1005 {
		name := fmt.Sprintf("parts/%04d.csv", i)
		want[name] = put(t, "private", "clicks/"+name, 100, minio.PutObjectOptions{})
	}
	put(t, "private", "clicks-old/other.csv", 10, minio.PutObjectOptions{})

	t.Run("a folder, and then only what is missing or changed", func(t *testing.T) {
		dir := t.TempDir()
		program.run(t, "dataset", dir, signed("s3://private/clicks"), 0, "files fetched: 1010,")
		holds(t, dir, want)
		must(t, os.Remove(filepath.Join(dir, "parts/0007.csv")))
		want["parts/1001.csv"] = put(t, "private", "clicks/parts/1001.csv", 100, minio.PutObjectOptions{})
		program.run(t, "dataset", dir, signed("s3://private/clicks/"), 0, "files fetched: 2, already there: 1008")
		holds(t, dir, want)
	})
	t.Run("one object", func(t *testing.T) {
		dir := t.TempDir()
		program.run(t, "model", dir, signed("s3://private/clicks/multipart.bin"), 0, "files fetched: 1,")
		holds(t, dir, map[string]string{"multipart.bin": want["multipart.bin"]})
	})
	t.Run("a public bucket, also through gs://", func(t *testing.T) {
		want := map[string]string{"x.csv": put(t, "public", "set/x.csv", 100, minio.PutObjectOptions{})}
		for _, uri := range []string{"s3://public/set", "gs://public/set"} {
			dir := t.TempDir()
			program.run(t, "dataset", dir, []string{"STORAGE_URI=" + uri, "AWS_ENDPOINT_URL=" + endpoint, "GCS_ENDPOINT=" + endpoint}, 0, "files fetched: 1,")
			holds(t, dir, want)
		}
	})
	t.Run("mistakes are permanent", func(t *testing.T) {
		dir := t.TempDir()
		program.run(t, "dataset", dir, signed("s3://private/click"), 2, "not found")
		program.run(t, "dataset", dir, signed("s3://absent/clicks"), 2, "not found")
		program.run(t, "dataset", dir, signed("s3://private/clicks", "SECRET_ACCESS_KEY=wrong"), 2, "SignatureDoesNotMatch")
		program.run(t, "dataset", dir, signed("s3://private/clicks", "ACCESS_KEY_ID=", "SECRET_ACCESS_KEY="), 2, "no credentials were given")
		holds(t, dir, map[string]string{})
	})
}
