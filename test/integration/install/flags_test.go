package install_test

import (
	"os"
	"regexp"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/trainyard-dev/trainyard/test/scenario"
)

var _ = Describe("The controller's flags", func() {
	It("are all in the manual", func() {
		manual, err := os.ReadFile("../../../docs/operations.md")
		Expect(err).NotTo(HaveOccurred())
		help, err := command(scenario.Cluster.ControllerProgram(), "--help").CombinedOutput()
		Expect(err).NotTo(HaveOccurred())
		flags := regexp.MustCompile(`(?m)^  -(zap-|[a-z-]+)`).FindAllStringSubmatch(string(help), -1)
		Expect(flags).NotTo(BeEmpty())
		for _, flag := range flags {
			Expect(string(manual)).To(ContainSubstring("| `--" + flag[1]))
		}
	})

	DescribeTable("are refused with a remedy", func(flag, remedy string) {
		text, err := command(scenario.Cluster.ControllerProgram(), "--health-probe-bind-address=0", "--enable-webhook=false", flag).CombinedOutput()
		Expect(err).To(HaveOccurred())
		Expect(string(text)).To(ContainSubstring(remedy))
	},
		Entry(nil, "--workers=0", "--workers is 0; make it at least 1"),
		Entry(nil, "--node-loss-grace=-1s", "make it 0s or more"),
		Entry(nil, "--max-load=97", "such as 0.97"),
		Entry(nil, "--max-load=NaN", "such as 0.97"),
		Entry(nil, "--watch-namespaces=a,", "such as team-a,team-b"),
		Entry(nil, "false", "write a flag's value as --flag=value"),
	)
})
