// Package extension_test runs a controller that was built in another Go module, which can import nothing that is internal.
package extension_test

import (
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/trainyard-dev/trainyard/test/cluster"
	"github.com/trainyard-dev/trainyard/test/scenario"
)

func TestExtension(t *testing.T) {
	RegisterFailHandler(Fail)
	RunSpecs(t, "A platform team's own controller")
}

var _ = scenario.Suite(cluster.Options{SharedStorage: true}, func() {
	module := newModule()
	goIn(module, "test", "./...")
	goIn(module, "build", "-o", "controller", ".")
	Expect(os.Rename(filepath.Join(module, "controller"), scenario.Cluster.ControllerProgram())).To(Succeed())
	scenario.StartController()
})

// newModule returns the folder of a module that holds testdata and copies of the plugin examples, and requires this checkout.
func newModule() string {
	const trainyard, platform = "github.com/trainyard-dev/trainyard", "example.com/platform"
	root, module := scenario.Cluster.Root, filepath.Join(scenario.Cluster.Dir, "platform")
	Expect(os.CopyFS(module, os.DirFS("testdata"))).To(Succeed())
	files := []string{"go.mod", "go.sum"}
	for _, pattern := range []string{"examples/*/main.go", "examples/*/*/*.go"} {
		matches, err := fs.Glob(os.DirFS(root), pattern)
		Expect(err).NotTo(HaveOccurred())
		Expect(matches).NotTo(BeEmpty())
		files = append(files, matches...)
	}
	for _, file := range files {
		text, err := os.ReadFile(filepath.Join(root, file))
		Expect(err).NotTo(HaveOccurred())
		Expect(os.MkdirAll(filepath.Dir(filepath.Join(module, file)), 0o755)).To(Succeed())
		moved := strings.ReplaceAll(string(text), trainyard+"/examples", platform+"/examples")
		Expect(os.WriteFile(filepath.Join(module, file), []byte(moved), 0o644)).To(Succeed())
	}
	goIn(module, "mod", "edit", "-module="+platform, "-require="+trainyard+"@v0.0.0", "-replace="+trainyard+"="+root)
	return module
}

func goIn(module string, args ...string) {
	GinkgoHelper()
	scenario.Run("go", append([]string{"-C", module}, args...)...)
}
