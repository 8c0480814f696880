// Package examples_test checks that a cluster would accept every example.
package examples_test

import (
	"bytes"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"k8s.io/cli-runtime/pkg/genericiooptions"
	"sigs.k8s.io/kustomize/api/krusty"
	"sigs.k8s.io/kustomize/kyaml/filesys"

	"github.com/trainyard-dev/trainyard/pkg/cli"
	"github.com/trainyard-dev/trainyard/pkg/plugins"
)

const kustomization = "kustomization.yaml"

// Each folder is validated as a user would apply it: its kustomization, with the manifests that this doesn't name.
func TestExamplesAreValid(t *testing.T) {
	folders := map[string][]string{}
	err := filepath.WalkDir(".", func(path string, _ fs.DirEntry, err error) error {
		if slices.Contains([]string{".yaml", ".yml", ".json"}, filepath.Ext(path)) {
			folders[filepath.Dir(path)] = append(folders[filepath.Dir(path)], path)
		}
		return err
	})
	if err != nil || len(folders) == 0 {
		t.Fatalf("found no examples: %v", err)
	}
	for folder, paths := range folders {
		t.Run(folder, func(t *testing.T) {
			streams, stdin, _, stderr := genericiooptions.NewTestIOStreams()
			args := []string{"trainyard", "validate"}
			var recipe []byte
			if slices.Contains(paths, filepath.Join(folder, kustomization)) {
				var built []byte
				recipe, built = kustomize(t, folder)
				stdin.Write(built)
				args = append(args, "-f", "-")
			}
			for _, path := range paths {
				if name := filepath.Base(path); name != kustomization && !bytes.Contains(recipe, []byte(name)) {
					args = append(args, "-f", path)
				}
			}
			status := cli.Run(t.Context(), args, streams, plugins.Default(plugins.Options{}))
			// Folders that hold only other kinds of objects have tests of their own.
			if status != 0 || stderr.Len() > 0 && stderr.String() != "warning: there is no TrainJob or runtime to check\n" {
				t.Errorf("%v: exit status %d\n%s", args, status, stderr)
			}
		})
	}
}

func kustomize(t *testing.T, folder string) (recipe, built []byte) {
	t.Helper()
	recipe, err := os.ReadFile(filepath.Join(folder, kustomization))
	if err != nil {
		t.Fatal(err)
	}
	objects, err := krusty.MakeKustomizer(krusty.MakeDefaultOptions()).Run(filesys.MakeFsOnDisk(), folder)
	if err != nil {
		t.Fatal(err)
	}
	if built, err = objects.AsYaml(); err != nil {
		t.Fatal(err)
	}
	return recipe, built
}
