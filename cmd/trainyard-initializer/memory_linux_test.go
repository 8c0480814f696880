package main

import (
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"syscall"
	"testing"
	"time"
)

type zeros struct{}

func (zeros) ReadAt(p []byte, _ int64) (int, error) {
	clear(p)
	return len(p), nil
}

// BenchmarkLargeFile measures the peak memory of the process that downloads, with TLS and SHA-256 at work.
func BenchmarkLargeFile(b *testing.B) {
	const size, limit = 5 << 30, 100 << 20
	hash := sha256.New()
	if _, err := io.Copy(hash, io.NewSectionReader(zeros{}, 0, size)); err != nil {
		b.Fatal(err)
	}
	digest := base64.StdEncoding.EncodeToString(hash.Sum(nil))
	modified := time.Now()
	address, trust := serve(b, func(w http.ResponseWriter, req *http.Request) {
		var first, last int64
		if _, err := fmt.Sscanf(req.Header.Get("Range"), "bytes=%d-%d", &first, &last); err != nil && req.URL.RawQuery == "only-ranges" {
			w.WriteHeader(http.StatusBadRequest)
			return
		}
		w.Header().Set("Repr-Digest", "sha-256=:"+digest+":")
		w.Header().Set("X-Amz-Checksum-Sha256", digest)
		http.ServeContent(w, req, "", modified, io.NewSectionReader(zeros{}, 0, size))
	})
	for scheme, uri := range map[string]string{"https": address + "/large", "ranges": address + "/large?only-ranges", "s3": "s3://data/large"} {
		b.Run(scheme, func(b *testing.B) {
			b.SetBytes(size)
			dir, peak := b.TempDir(), int64(0)
			for b.Loop() {
				cmd, out := program(b, []string{trust, "STORAGE_URI=" + uri, "ENDPOINT=" + address, "REGION=local"}, "model", "--dir", dir)
				if err := cmd.Run(); err != nil {
					b.Fatalf("%v\n%s", err, out)
				}
				peak = max(peak, cmd.ProcessState.SysUsage().(*syscall.Rusage).Maxrss<<10)
				path := filepath.Join(dir, "large")
				if info, err := os.Stat(path); err != nil || info.Size() != size {
					b.Fatalf("the file is not whole: %v, %v", info, err)
				}
				if err := os.Remove(path); err != nil {
					b.Fatal(err)
				}
			}
			b.ReportMetric(float64(peak)/(1<<20), "peak-MiB")
			if peak >= limit {
				b.Errorf("peak memory is %d MiB, want under %d", peak>>20, limit>>20)
			}
		})
	}
}
