//go:build e2e

package download_test

import (
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/minio/minio-go/v7"
	"github.com/minio/minio-go/v7/pkg/credentials"
	"github.com/onsi/gomega"
)

const (
	accessKey = "trainyard"
	secretKey = "only-for-this-test"
)

// startSeaweedFS serves the buckets "private" and "public" on loopback.
func startSeaweedFS(t *testing.T) *minio.Client {
	t.Helper()
	dir := t.TempDir()
	config := filepath.Join(dir, "s3.json")
	must(t, os.WriteFile(config, fmt.Appendf(nil, `{"identities": [
		{"name": "owner", "credentials": [{"accessKey": %q, "secretKey": %q}], "actions": ["Admin", "Read", "List", "Write"]},
		{"name": "anonymous", "actions": ["Read:public", "List:public"]}
	]}`, accessKey, secretKey), 0o600))

	services := []string{"s3", "master", "volume", "filer"}
	ports := freePorts(t, 2*len(services))
	args := []string{
		"-logtostderr", "server", "-dir=" + dir, "-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-master.telemetry=false",
		"-master.volumeSizeLimitMB=64", "-volume.max=32", "-filer.localSocket=filer.sock",
		"-s3", "-s3.config=" + config, "-s3.localSocket=s3.sock", "-s3.port.iceberg=0",
	}
	for i, service := range services {
		args = append(args, fmt.Sprintf("-%s.port=%s", service, ports[2*i]), fmt.Sprintf("-%s.port.grpc=%s", service, ports[2*i+1]))
	}
	var log strings.Builder
	weed := exec.CommandContext(t.Context(), "weed", args...)
	weed.Dir, weed.Env, weed.Stdout, weed.Stderr = dir, []string{"HOME=" + dir, "AWS_EC2_METADATA_DISABLED=true"}, &log, &log
	if err := weed.Start(); err != nil {
		t.Fatalf("%v; this test needs SeaweedFS's weed on PATH", err)
	}
	t.Cleanup(func() {
		_ = weed.Wait()
		for i, service := range services {
			// No flag moves these sockets.
			_ = os.Remove(fmt.Sprintf("/tmp/seaweedfs-%s-grpc-%s.sock", service, ports[2*i+1]))
		}
		if t.Failed() {
			t.Logf("the end of SeaweedFS's log:\n%s", log.String()[max(0, log.Len()-4000):])
		}
	})

	client, err := minio.New("127.0.0.1:"+ports[0], &minio.Options{
		Creds: credentials.NewStaticV4(accessKey, secretKey, ""), TrailingHeaders: true,
	})
	must(t, err)
	for _, bucket := range []string{"private", "public"} {
		gomega.NewWithT(t).Eventually(func() error {
			return client.MakeBucket(t.Context(), bucket, minio.MakeBucketOptions{})
		}, 2*time.Minute, time.Second).Should(gomega.Succeed())
		// A bucket's first write makes its volumes, and writes that race it fail.
		gomega.NewWithT(t).Eventually(func() error {
			_, err := client.PutObject(t.Context(), bucket, "ready", strings.NewReader("x"), 1, minio.PutObjectOptions{})
			return err
		}, 2*time.Minute, time.Second).Should(gomega.Succeed())
	}
	return client
}

// freePorts holds each port until it has all, so that no two are the same.
func freePorts(t *testing.T, n int) []string {
	t.Helper()
	var ports []string
	for range n {
		listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
		must(t, err)
		defer func() { _ = listener.Close() }()
		_, port, err := net.SplitHostPort(listener.Addr().String())
		must(t, err)
		ports = append(ports, port)
	}
	return ports
}
