//go:build e2e

// Package cli_test runs the command line against real pods, for what needs their logs or their network.
package cli_test

import (
	"testing"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/trainyard-dev/trainyard/test/cluster"
	"github.com/trainyard-dev/trainyard/test/scenario"
)

func TestCLI(t *testing.T) {
	RegisterFailHandler(Fail)
	RunSpecs(t, "Command line")
}

var _ = scenario.Suite(cluster.Options{Real: true, Environments: []string{"torch"}}, scenario.BuildCLI)

var ns scenario.Namespace

var _ = BeforeEach(func() { ns = scenario.NewNamespace() })
