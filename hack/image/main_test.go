package main

import (
	"archive/tar"
	"bytes"
	"crypto/x509"
	"errors"
	"io"
	"log"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/google/go-containerregistry/pkg/crane"
	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/registry"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/layout"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
	"github.com/google/go-containerregistry/pkg/v1/types"
	"github.com/google/go-containerregistry/pkg/v1/validate"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

var both = []string{"amd64", "arm64"}

// example returns an index in which each architecture's program holds the name of that architecture.
func example(t *testing.T, architectures ...string) v1.ImageIndex {
	t.Helper()
	programs := t.TempDir()
	for _, arch := range architectures {
		dir := filepath.Join(programs, arch)
		if err := errors.Join(os.Mkdir(dir, 0o700), os.WriteFile(filepath.Join(dir, "trainyard"), []byte(arch), 0o600)); err != nil {
			t.Fatal(err)
		}
	}
	return must(buildIndex(programs, "v1.0.0"))
}

func untar(archive io.Reader) fstest.MapFS {
	files := fstest.MapFS{}
	for reader := tar.NewReader(archive); ; {
		header, err := reader.Next()
		if errors.Is(err, io.EOF) {
			return files
		}
		files[filepath.Clean(must(header, err).Name)] = &fstest.MapFile{Mode: header.FileInfo().Mode(), Data: must(io.ReadAll(reader))}
	}
}

func checkImage(t *testing.T, image v1.Image, arch string) {
	t.Helper()
	if config := must(image.ConfigFile()); config.Config.User != "65532:65532" || config.OS != "linux" || config.Architecture != arch {
		t.Errorf("the configuration for %s is %+v", arch, config)
	}
	files := untar(mutate.Extract(image))
	if program := string(must(files.ReadFile("bin/trainyard"))); program != arch {
		t.Errorf("the image for %s has the program for %s", arch, program)
	}
	for file, want := range map[string]os.FileMode{"bin/trainyard": 0o755, "tmp": os.ModeDir | os.ModeSticky | 0o777} {
		if mode := must(files.Stat(file)).Mode(); mode != want {
			t.Errorf("%s has the mode %v, want %v", file, mode, want)
		}
	}
	if !x509.NewCertPool().AppendCertsFromPEM(must(files.ReadFile("etc/ssl/certs/ca-certificates.crt"))) {
		t.Error("the image trusts no certificate authority")
	}
}

func checkIndex(t *testing.T, index v1.ImageIndex, architectures []string) {
	t.Helper()
	if err := validate.Index(index); err != nil {
		t.Error(err)
	}
	if must(index.Digest()) != must(example(t, architectures...).Digest()) {
		t.Error("the same programs gave another digest")
	}
	list := must(index.IndexManifest())
	if list.MediaType != types.OCIImageIndex || len(list.Manifests) != len(architectures) {
		t.Fatalf("the index for %v is %+v", architectures, list)
	}
	for i, entry := range list.Manifests {
		if platform := entry.Platform.String(); platform != "linux/"+architectures[i] {
			t.Errorf("the image for %s is listed as %s", architectures[i], platform)
		}
		image := must(index.Image(entry.Digest))
		checkImage(t, image, architectures[i])
		manifest := must(image.Manifest())
		if manifest.MediaType != types.OCIManifestSchema1 || manifest.Config.MediaType != types.OCIConfigJSON || manifest.Layers[0].MediaType != types.OCILayer {
			t.Errorf("the manifest has types other than OCI's: %+v", manifest)
		}
	}
}

func TestPushedIndex(t *testing.T) {
	t.Setenv("DOCKER_CONFIG", t.TempDir())
	server := httptest.NewServer(registry.New(registry.Logger(log.New(io.Discard, "", 0))))
	defer server.Close()
	repository := server.Listener.Addr().String() + "/trainyard"
	names := []string{repository + ":v1.0.0", repository + ":latest"}
	if err := publish(example(t, both...), "", names); err != nil {
		t.Fatal(err)
	}
	for _, text := range names {
		checkIndex(t, must(remote.Index(must(name.NewTag(text)))), both)
		for _, arch := range both {
			checkImage(t, must(crane.Pull(text, crane.WithPlatform(&v1.Platform{OS: "linux", Architecture: arch}))), arch)
		}
	}
}

func TestTarball(t *testing.T) {
	tags := []name.Tag{must(name.NewTag("example.com/trainyard:dev")), must(name.NewTag("docker.io/team/trainyard:next"))}
	for _, test := range []struct {
		name          string
		architectures []string
		host, docker  string
	}{
		{"both on amd64", both, "amd64", "amd64"},
		{"both on arm64", both, "arm64", "arm64"},
		{"only another machine's", []string{"arm64"}, "amd64", "arm64"},
	} {
		t.Run(test.name, func(t *testing.T) {
			file, dir := filepath.Join(t.TempDir(), "image.tar"), t.TempDir()
			if err := writeTarball(file, example(t, test.architectures...), tags, test.host); err != nil {
				t.Fatal(err)
			}
			files := untar(bytes.NewReader(must(os.ReadFile(file))))
			if err := os.CopyFS(dir, files); err != nil {
				t.Fatal(err)
			}
			// Without this file containerd would read manifest.json, and see one architecture.
			if files["oci-layout"] == nil {
				t.Error("the tarball is not marked as an OCI layout")
			}
			top := must(layout.ImageIndexFromPath(dir))
			var names []string
			for _, entry := range must(top.IndexManifest()).Manifests {
				names = append(names, entry.Annotations["io.containerd.image.name"])
				checkIndex(t, must(top.ImageIndex(entry.Digest)), test.architectures)
			}
			if !slices.Equal(names, []string{"example.com/trainyard:dev", "docker.io/team/trainyard:next"}) {
				t.Errorf("containerd would name the index %q", names)
			}
			// This reads manifest.json, as Docker's classic store does.
			for _, tag := range tags {
				checkImage(t, must(tarball.ImageFromPath(file, &tag)), test.docker)
			}
		})
	}
}

func TestSameProgramsGiveSameTarball(t *testing.T) {
	write := func(architectures ...string) []byte {
		file := filepath.Join(t.TempDir(), "image.tar")
		if err := publish(example(t, architectures...), file, []string{"example.com/trainyard:dev"}); err != nil {
			t.Fatal(err)
		}
		return must(os.ReadFile(file))
	}
	first := write("amd64", "arm64")
	if !bytes.Equal(first, write("arm64", "amd64")) {
		t.Error("the same programs gave another tarball")
	}
	// Two builds within a second would agree even if they recorded the time.
	if header := must(tar.NewReader(bytes.NewReader(first)).Next()); header.ModTime.Unix() != 0 {
		t.Errorf("%s has the time %v", header.Name, header.ModTime)
	}
}

func TestIndexNeedsAnArchitecture(t *testing.T) {
	if _, err := buildIndex(t.TempDir(), "v1.0.0"); err == nil {
		t.Error("an empty index was built")
	}
}

func TestNameMustBeWhole(t *testing.T) {
	for _, name := range []string{"trainyard:dev", "example.com/trainyard"} {
		err := publish(example(t, "arm64"), filepath.Join(t.TempDir(), "image.tar"), []string{name})
		if err == nil || !strings.Contains(err.Error(), "REGISTRY/NAME:TAG") {
			t.Errorf("%s: %v", name, err)
		}
	}
}
