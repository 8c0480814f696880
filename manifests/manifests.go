// Package manifests embeds the parts of the installation that the command line works from.
package manifests

import (
	"embed"
	"fmt"
	"io/fs"

	"sigs.k8s.io/yaml"

	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
)

// Files holds the CRDs and the shipped runtimes, one to a file.
//
//go:embed base/crds/trainyard.dev_*.yaml base/runtimes/*-*.yaml
var Files embed.FS

// Runtimes returns the shipped runtimes, by name.
func Runtimes() (map[string]*api.ClusterTrainingRuntime, error) {
	paths, err := fs.Glob(Files, "base/runtimes/*")
	if err != nil {
		return nil, err
	}
	runtimes := map[string]*api.ClusterTrainingRuntime{}
	for _, path := range paths {
		text, err := Files.ReadFile(path)
		if err != nil {
			return nil, err
		}
		runtime := &api.ClusterTrainingRuntime{}
		if err := yaml.UnmarshalStrict(text, runtime); err != nil {
			return nil, fmt.Errorf("%s: %w", path, err)
		}
		runtimes[runtime.Name] = runtime
	}
	return runtimes, nil
}
