// Package cli_test runs the command line against a real control plane. Simulated pods have no logs, so
// those are left to the end-to-end suite.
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

// One converted job has three pods on the host's network.
var _ = scenario.Suite(cluster.Options{SharedStorage: true, Nodes: 3}, scenario.BuildCLI)

var ns scenario.Namespace

var _ = BeforeEach(func() { ns = scenario.NewNamespace() })

const twoNodes = "runtimeRef: {name: torch-distributed}\ntrainer: {numNodes: 2}\n"

// succeeds runs a command, and returns its standard output.
func succeeds(line string, words ...string) string {
	GinkgoHelper()
	stdout, _ := scenario.Ends(ns.Trainyard(line, words...), 0)
	return stdout
}

// refuses runs a command, and returns its error.
func refuses(line string, words ...string) string {
	GinkgoHelper()
	_, stderr := scenario.Ends(ns.Trainyard(line, words...), 1)
	return stderr
}

// shows matches a text in which each of the regular expressions is found.
func shows(patterns ...string) OmegaMatcher {
	matchers := make([]OmegaMatcher, len(patterns))
	for i, pattern := range patterns {
		matchers[i] = MatchRegexp(pattern)
	}
	return And(matchers...)
}
