package main

import (
	"archive/tar"
	"crypto/x509"
	"errors"
	"io"
	"log"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-containerregistry/pkg/crane"
	"github.com/google/go-containerregistry/pkg/registry"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/validate"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func example(t *testing.T) v1.Image {
	t.Helper()
	programs := t.TempDir()
	if err := os.WriteFile(filepath.Join(programs, "trainyard"), []byte("program"), 0o600); err != nil {
		t.Fatal(err)
	}
	return must(build(programs, "arm64", "v1.0.0"))
}

func TestPushedImage(t *testing.T) {
	t.Setenv("DOCKER_CONFIG", t.TempDir())
	server := httptest.NewServer(registry.New(registry.Logger(log.New(io.Discard, "", 0))))
	defer server.Close()
	name := server.Listener.Addr().String() + "/trainyard:v1.0.0"
	if err := publish(example(t), "", []string{name}); err != nil {
		t.Fatal(err)
	}
	image := must(crane.Pull(name))
	if err := validate.Image(image); err != nil {
		t.Error(err)
	}
	if must(image.Digest()) != must(example(t).Digest()) {
		t.Error("the same programs gave another digest")
	}
	if config := must(image.ConfigFile()); config.Config.User != "65532:65532" || config.Architecture != "arm64" {
		t.Errorf("the configuration is %+v", config)
	}

	modes, texts := map[string]int64{}, map[string][]byte{}
	for files := tar.NewReader(mutate.Extract(image)); ; {
		header, err := files.Next()
		if errors.Is(err, io.EOF) {
			break
		}
		path := filepath.Clean(must(header, err).Name)
		modes[path], texts[path] = header.Mode, must(io.ReadAll(files))
	}
	if modes["bin/trainyard"] != 0o755 || modes["tmp"] != 0o1777 || string(texts["bin/trainyard"]) != "program" {
		t.Errorf("the files are %v", modes)
	}
	if !x509.NewCertPool().AppendCertsFromPEM(texts["etc/ssl/certs/ca-certificates.crt"]) {
		t.Error("the image trusts no certificate authority")
	}
}

func TestNameMustBeWhole(t *testing.T) {
	for _, name := range []string{"trainyard:dev", "example.com/trainyard"} {
		err := publish(example(t), filepath.Join(t.TempDir(), "image.tar"), []string{name})
		if err == nil || !strings.Contains(err.Error(), "REGISTRY/NAME:TAG") {
			t.Errorf("%s: %v", name, err)
		}
	}
}
