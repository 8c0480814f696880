// Command image packs static programs into Trainyard's image, an OCI index, with no daemon and no base image.
// It is a module of its own so that the product doesn't depend on a registry client.
package main

import (
	"archive/tar"
	"bytes"
	"encoding/pem"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"runtime"
	"testing/fstest"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
	"github.com/google/go-containerregistry/pkg/v1/types"
	"golang.org/x/crypto/x509roots/fallback/bundle"
)

// folder is the mode of a folder in an archive.
const folder = os.ModeDir | 0o755

func main() {
	programs := flag.String("programs", "", "folder with a folder of programs for each architecture, such as amd64; they go to /bin")
	version := flag.String("version", "", "version that they were built from")
	output := flag.String("tarball", "", "file to write; without it the image is pushed")
	flag.Parse()
	index, err := buildIndex(*programs, *version)
	if err == nil {
		err = publish(index, *output, flag.Args())
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "error:", err)
		os.Exit(1)
	}
}

// buildIndex makes an image of each folder in programs, for the architecture that names it.
// It gives the same digest for the same programs.
func buildIndex(programs, version string) (v1.ImageIndex, error) {
	folders, err := os.ReadDir(programs)
	if err != nil {
		return nil, err
	}
	if len(folders) == 0 {
		return nil, fmt.Errorf("%s has no folder for any architecture", programs)
	}
	var images []mutate.IndexAddendum
	for _, entry := range folders {
		arch := entry.Name()
		image, err := buildImage(filepath.Join(programs, arch), arch, version)
		if err != nil {
			return nil, err
		}
		platform := &v1.Platform{OS: "linux", Architecture: arch}
		images = append(images, mutate.IndexAddendum{Add: image, Descriptor: v1.Descriptor{Platform: platform}})
	}
	return mutate.AppendManifests(empty.Index, images...), nil
}

// buildImage makes one architecture's image. The Dockerfile's has the same programs, user and command.
func buildImage(programs, arch, version string) (v1.Image, error) {
	archive, err := rootArchive(programs)
	if err != nil {
		return nil, err
	}
	open := func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(archive)), nil }
	layer, err := tarball.LayerFromOpener(open, tarball.WithCompressedCaching, tarball.WithMediaType(types.OCILayer))
	if err != nil {
		return nil, err
	}
	base := mutate.ConfigMediaType(mutate.MediaType(empty.Image, types.OCIManifestSchema1), types.OCIConfigJSON)
	base, err = mutate.ConfigFile(base, &v1.ConfigFile{
		OS: "linux", Architecture: arch, RootFS: v1.RootFS{Type: "layers"},
		Config: v1.Config{
			User: "65532:65532", Env: []string{"PATH=/bin"}, Cmd: []string{"trainyard-controller"},
			Labels: map[string]string{
				"org.opencontainers.image.source":   "https://github.com/trainyard-dev/trainyard",
				"org.opencontainers.image.licenses": "Apache-2.0",
				"org.opencontainers.image.version":  version,
			},
		},
	})
	if err != nil {
		return nil, err
	}
	return mutate.AppendLayers(base, layer)
}

func rootArchive(programs string) ([]byte, error) {
	root := fstest.MapFS{
		"bin": {Mode: folder}, "etc": {Mode: folder}, "etc/ssl": {Mode: folder}, "etc/ssl/certs": {Mode: folder},
		"tmp":                               {Mode: os.ModeDir | os.ModeSticky | 0o777},
		"etc/passwd":                        {Mode: 0o644, Data: []byte("nonroot:x:65532:65532::/tmp:/sbin/nologin\n")},
		"etc/group":                         {Mode: 0o644, Data: []byte("nonroot:x:65532:\n")},
		"etc/ssl/certs/ca-certificates.crt": {Mode: 0o644, Data: authorities()},
	}
	entries, err := os.ReadDir(programs)
	if err != nil {
		return nil, err
	}
	for _, entry := range entries {
		program, err := os.ReadFile(programs + "/" + entry.Name())
		if err != nil {
			return nil, err
		}
		root["bin/"+entry.Name()] = &fstest.MapFile{Mode: 0o755, Data: program}
	}
	return pack(root)
}

// pack makes a tar archive that holds no times or owners.
func pack(files fstest.MapFS) ([]byte, error) {
	var archive bytes.Buffer
	writer := tar.NewWriter(&archive)
	err := errors.Join(writer.AddFS(files), writer.Close())
	return archive.Bytes(), err
}

// authorities returns Mozilla's roots as go.mod pins them. The build machine's own may hold private ones.
func authorities() []byte {
	var text []byte
	for root := range bundle.Roots() {
		// A PEM file can't say that a root is trusted only in part.
		if root.Constraint == nil {
			text = append(text, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: root.Certificate})...)
		}
	}
	return text
}

// publish writes the index under each name to a tarball, or else to the names' registries.
func publish(index v1.ImageIndex, output string, names []string) error {
	var tags []name.Tag
	for _, text := range names {
		// Strictly, or a name with no registry would be pushed to Docker Hub.
		tag, err := name.NewTag(text, name.StrictValidation)
		if err != nil {
			return fmt.Errorf("image %q: %w; write it as REGISTRY/NAME:TAG", text, err)
		}
		tags = append(tags, tag)
	}
	if output != "" {
		return writeTarball(output, index, tags, runtime.GOARCH)
	}
	digest, err := index.Digest()
	if err != nil {
		return err
	}
	for _, tag := range tags {
		if err := remote.WriteIndex(tag, index, remote.WithAuthFromKeychain(authn.DefaultKeychain)); err != nil {
			return err
		}
		fmt.Printf("%s@%s\n", tag, digest)
	}
	return nil
}
