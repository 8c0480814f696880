//go:build benchmark

package main

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"

	"github.com/trainyard-dev/trainyard/internal/agent/protocol"
	"github.com/trainyard-dev/trainyard/test/cluster"
)

// buildRelease calls the function with which hack/image.sh builds.
const buildRelease = `cd "$(dirname "$(go env GOMOD)")" && source hack/lib.sh && source hack/version.sh && build_release "$@"`

func binarySizes(ctx context.Context) (rows []row, err error) {
	folder, err := os.MkdirTemp("", "trainyard-")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(folder)
	for _, arch := range []string{"amd64", "arm64"} {
		program := filepath.Join(folder, arch)
		build := exec.CommandContext(ctx, "bash", "-c", buildRelease, "bash", "-o", program, "./cmd/"+protocol.Name)
		build.Env = append(os.Environ(), "GOOS=linux", "GOARCH="+arch)
		if _, err := cluster.Output(build); err != nil {
			return rows, err
		}
		info, err := os.Stat(program)
		if err != nil {
			return rows, err
		}
		rows = append(rows, under(arch, float64(info.Size())/1e6, 15, " MB"))
	}
	return rows, nil
}
