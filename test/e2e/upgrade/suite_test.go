//go:build e2e

// Package upgrade_test installs the last release from Git's history, gives it jobs in many phases, and upgrades it to this
// checkout with the commands that docs/install.md prints. Helm, the images and the pods are real. CI leaves it out.
package upgrade_test

import (
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/trainyard-dev/trainyard/test/cluster"
	"github.com/trainyard-dev/trainyard/test/scenario"
)

func TestUpgrade(t *testing.T) {
	RegisterFailHandler(Fail)
	RunSpecs(t, "Upgrade")
}

const (
	// lastRelease is the commit of v0.1.
	lastRelease = "51bd3e8c82e4599377eb40f21a74ca7ed03fb10d"
	// platform is the namespace that the docs install into.
	platform scenario.Namespace = "trainyard-system"
)

// oldCheckout is the folder that holds lastRelease.
var oldCheckout string

var _ = BeforeSuite(func() {
	oldCheckout = GinkgoT().TempDir()
	extract := exec.Command("bash", "-o", "pipefail", "-c", `git -C ../../.. archive "$0" | tar --extract --directory "$1"`, lastRelease, oldCheckout)
	Expect(cluster.Output(extract)).Error().NotTo(HaveOccurred(), "this needs the commit of the last release; in a shallow clone, run: git fetch --unshallow")

	c, err := cluster.Start(scenario.Ctx, cluster.Options{Real: true, Nodes: 3, ElasticJobSet: true, Environments: []string{"torch", "mpi"}})
	Expect(err).NotTo(HaveOccurred())
	DeferCleanup(func() { Expect(c.Stop(scenario.Ctx)).To(Succeed()) })
	scenario.Connect(c, true)
})

// manual is one checkout's docs/install.md.
type manual struct{ checkout, version string }

// commands returns those of the block that holds the text.
func (m manual) commands(text string) []string {
	GinkgoHelper()
	return scenario.DocumentedCommands(filepath.Join(m.checkout, "docs", "install.md"), text)
}

// try runs a command in the checkout. The cluster has JobSet already, and has no registry, so a pushed image goes straight to its nodes.
func (m manual) try(command string) error {
	GinkgoHelper()
	By(command)
	if strings.Contains(command, "/jobset/releases/") {
		return nil
	}
	if image, isPush := strings.CutPrefix(command, "make image-push IMAGE="); isPush {
		scenario.LoadImage(m.checkout, m.version, image)
		return nil
	}
	cmd := scenario.Cluster.Command(scenario.Ctx, "bash", "-ec", command)
	cmd.Dir = m.checkout
	_, err := cluster.Output(cmd)
	return err
}

func (m manual) run(commands ...string) {
	GinkgoHelper()
	for _, command := range commands {
		Expect(m.try(command)).To(Succeed())
	}
}
