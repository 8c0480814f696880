//go:build e2e

// Package cli_test runs the command line against real pods, for what needs their logs or their network.
package cli_test

import (
	"fmt"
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

var _ = scenario.Suite(cluster.Options{Real: true, SharedStorage: true, Environments: []string{"torch"}}, scenario.BuildCLI)

var ns scenario.Namespace

var _ = BeforeEach(func() { ns = scenario.NewNamespace() })

// idle is a shell's command that waits for SIGTERM. Without the agent it is PID 1, which needs a handler.
const idle = "trap exit TERM; sleep infinity & wait"

// program returns the spec of a job whose pods give a text to an interpreter.
func program(nodes int, interpreter, text string) string {
	return fmt.Sprintf("runtimeRef: {name: jax-distributed}\ntrainer: {numNodes: %d, image: %s, command: [%s, -c, %q]}\n", nodes, cluster.BaseImage, interpreter, text)
}

// succeeds runs a command, and returns its standard output.
func succeeds(line string) string {
	GinkgoHelper()
	stdout, _ := scenario.Ends(ns.Trainyard(line), 0)
	return stdout
}

// refuses runs a command, and returns its error.
func refuses(line string) string {
	GinkgoHelper()
	_, stderr := scenario.Ends(ns.Trainyard(line), 1)
	return stderr
}

// grantViewer lets the user "viewer" read the namespace's jobs, pods and logs, and do nothing else.
func grantViewer() {
	GinkgoHelper()
	ns.Kubectl("create", "role", "viewer", "--verb=get,list", "--resource=trainjobs,pods,pods/log")
	ns.Kubectl("create", "rolebinding", "viewer", "--role=viewer", "--user=viewer")
}
