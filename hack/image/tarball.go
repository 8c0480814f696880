package main

import (
	"encoding/json"
	"io/fs"
	"os"
	"path"
	"slices"
	"testing/fstest"

	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/layout"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
)

// writeTarball writes the index as an OCI layout, which containerd reads, and with it kind and Docker's containerd store.
// Docker's classic store reads only manifest.json and keeps one image for a name, so that file lists one: hostArch's, or else the first.
func writeTarball(output string, index v1.ImageIndex, tags []name.Tag, hostArch string) error {
	dir, err := os.MkdirTemp("", "trainyard-image")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	store, err := layout.Write(dir, empty.Index)
	if err != nil {
		return err
	}
	for _, tag := range tags {
		names := map[string]string{"io.containerd.image.name": tag.String(), "org.opencontainers.image.ref.name": tag.TagStr()}
		if err := store.AppendIndex(index, layout.WithAnnotations(names)); err != nil {
			return err
		}
	}
	manifest, err := dockerManifest(index, tags, hostArch)
	if err != nil {
		return err
	}

	// The files are copied so that the tarball takes no times, owners or modes from this machine.
	files, written := fstest.MapFS{"manifest.json": {Mode: 0o644, Data: manifest}}, os.DirFS(dir)
	err = fs.WalkDir(written, ".", func(file string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		if entry.IsDir() {
			files[file] = &fstest.MapFile{Mode: folder}
			return nil
		}
		data, err := fs.ReadFile(written, file)
		files[file] = &fstest.MapFile{Mode: 0o644, Data: data}
		return err
	})
	if err != nil {
		return err
	}
	archive, err := pack(files)
	if err != nil {
		return err
	}
	return os.WriteFile(output, archive, 0o666)
}

// dockerManifest returns a manifest.json that points at the layout's blobs.
func dockerManifest(index v1.ImageIndex, tags []name.Tag, hostArch string) ([]byte, error) {
	list, err := index.IndexManifest()
	if err != nil {
		return nil, err
	}
	host := slices.IndexFunc(list.Manifests, func(image v1.Descriptor) bool { return image.Platform.Architecture == hostArch })
	image, err := index.Image(list.Manifests[max(host, 0)].Digest)
	if err != nil {
		return nil, err
	}
	manifest, err := image.Manifest()
	if err != nil {
		return nil, err
	}
	blob := func(digest v1.Hash) string { return path.Join("blobs", digest.Algorithm, digest.Hex) }
	entry := tarball.Descriptor{Config: blob(manifest.Config.Digest)}
	for _, layer := range manifest.Layers {
		entry.Layers = append(entry.Layers, blob(layer.Digest))
	}
	for _, tag := range tags {
		entry.RepoTags = append(entry.RepoTags, tag.String())
	}
	return json.Marshal(tarball.Manifest{entry})
}
