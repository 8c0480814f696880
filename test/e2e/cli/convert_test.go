//go:build e2e

package cli_test

import (
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/trainyard-dev/trainyard/test/scenario"
)

var _ = It("runs a converted AITrainingJob, whose roles find each other through its env", func() {
	converted, warnings := scenario.Ends(ns.Trainyard("convert -f testdata/aitrainingjob.yaml"), 0)
	Expect(warnings).To(BeEmpty())
	stdout, _ := scenario.Ends(ns.Trainyard("run -f", scenario.File("converted.yaml", converted)), 0)
	Expect(lines(stdout)).To(ContainElements(
		"pserver[0]: heard from every one of TRAINER_INSTANCES",
		"trainer[0]: the server's total is 3",
		"trainer[1]: the server's total is 3",
	))
})
