//go:build e2e

// Package launchers_test starts PyTorch programs on two real pods in the ways that people do.
package launchers_test

import (
	"testing"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/trainyard-dev/trainyard/test/cluster"
	"github.com/trainyard-dev/trainyard/test/scenario"
)

func TestLaunchers(t *testing.T) {
	environments := []string{"torch"}
	if Label("launchers").MatchesLabelFilter(GinkgoLabelFilter()) {
		environments = append(environments, "launchers")
	}
	scenario.Suite(cluster.Options{Real: true, ElasticJobSet: true, Environments: environments}, nil)
	RegisterFailHandler(Fail)
	RunSpecs(t, "Launchers")
}
