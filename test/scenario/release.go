package scenario

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/trainyard-dev/trainyard/test/cluster"
)

// LoadImage builds a checkout's image with its own script, and gives it to every real node under these names.
func LoadImage(checkout, version string, names ...string) {
	GinkgoHelper()
	tarball := filepath.Join(GinkgoT().TempDir(), "trainyard.tar")
	// On the host's network, where Go can fetch modules.
	build := exec.Command(filepath.Join(checkout, "hack", "image.sh"), append([]string{"--tarball", tarball}, names...)...)
	build.Env = append(build.Environ(), "VERSION="+version, "ARCH="+runtime.GOARCH)
	Expect(cluster.Output(build)).Error().NotTo(HaveOccurred())
	Expect(Cluster.ImportImage(Ctx, tarball)).To(Succeed())
}

var codeBlock = regexp.MustCompile("(?s)```[a-z]+\n(.*?)\n```")

// CodeBlock returns the first block of code in a Markdown page that holds the text.
func CodeBlock(page, text string) string {
	GinkgoHelper()
	content, err := os.ReadFile(page)
	Expect(err).NotTo(HaveOccurred())
	for _, match := range codeBlock.FindAllStringSubmatch(string(content), -1) {
		if strings.Contains(match[1], text) {
			return match[1]
		}
	}
	Fail(page + " has no block of code with " + text)
	return ""
}

// DocumentedCommands returns the commands of a CodeBlock, each on one line.
func DocumentedCommands(page, text string) []string {
	GinkgoHelper()
	lines := strings.ReplaceAll(CodeBlock(page, text), "\\\n", "")
	return strings.FieldsFunc(lines, func(r rune) bool { return r == '\n' })
}
