// Command image packs static programs into Trainyard's image, with no daemon and no base image.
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
	"testing/fstest"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
	"golang.org/x/crypto/x509roots/fallback/bundle"
)

func main() {
	programs := flag.String("programs", "", "folder of the programs, which go to /bin")
	arch := flag.String("arch", "", "architecture that they were built for")
	version := flag.String("version", "", "version that they were built from")
	output := flag.String("tarball", "", "file to write; without it the image is pushed")
	flag.Parse()
	image, err := build(*programs, *arch, *version)
	if err == nil {
		err = publish(image, *output, flag.Args())
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "error:", err)
		os.Exit(1)
	}
}

// build gives the same digest for the same programs. The Dockerfile's image has the same programs, user and command.
func build(programs, arch, version string) (v1.Image, error) {
	archive, err := rootArchive(programs)
	if err != nil {
		return nil, err
	}
	open := func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(archive)), nil }
	layer, err := tarball.LayerFromOpener(open, tarball.WithCompressedCaching)
	if err != nil {
		return nil, err
	}
	base, err := mutate.ConfigFile(empty.Image, &v1.ConfigFile{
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
	const folder = os.ModeDir | 0o755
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
	var archive bytes.Buffer
	writer := tar.NewWriter(&archive)
	err = errors.Join(writer.AddFS(root), writer.Close())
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

// publish writes the image under each name to a tarball, or else to the names' registries.
func publish(image v1.Image, output string, names []string) error {
	tagged := map[name.Tag]v1.Image{}
	for _, text := range names {
		// Strictly, or a name with no registry would be pushed to Docker Hub.
		tag, err := name.NewTag(text, name.StrictValidation)
		if err != nil {
			return fmt.Errorf("image %q: %w; write it as REGISTRY/NAME:TAG", text, err)
		}
		tagged[tag] = image
	}
	if output != "" {
		return tarball.MultiWriteToFile(output, tagged)
	}
	digest, err := image.Digest()
	if err != nil {
		return err
	}
	for tag := range tagged {
		if err := remote.Write(tag, image, remote.WithAuthFromKeychain(authn.DefaultKeychain)); err != nil {
			return err
		}
		fmt.Printf("%s@%s\n", tag, digest)
	}
	return nil
}
