// Package install_test checks what a platform team installs: the chart against the manifests, the rights
// that they give, and the metrics, dashboard and alerts, with a real Prometheus.
package install_test

import (
	"os/exec"
	"testing"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/trainyard-dev/trainyard/test/cluster"
	"github.com/trainyard-dev/trainyard/test/scenario"
)

func TestInstall(t *testing.T) {
	RegisterFailHandler(Fail)
	RunSpecs(t, "Install")
}

var _ = scenario.Suite(cluster.Options{}, nil)

// command runs at the root of the repository, with the pinned tools, against the suite's cluster.
func command(program string, args ...string) *exec.Cmd {
	cmd := scenario.Cluster.Command(scenario.Ctx, program, args...)
	cmd.Dir = scenario.Cluster.Root
	return cmd
}
