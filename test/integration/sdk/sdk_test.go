// Package sdk_test runs the Python SDK against a real control plane. Simulated pods have no logs and run no function,
// so those are left to the end-to-end suite.
package sdk_test

import (
	"path/filepath"
	"testing"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/trainyard-dev/trainyard/test/cluster"
	"github.com/trainyard-dev/trainyard/test/pythonsdk"
	"github.com/trainyard-dev/trainyard/test/scenario"
)

func TestSDK(t *testing.T) {
	RegisterFailHandler(Fail)
	RunSpecs(t, "Python SDK")
}

var _ = scenario.Suite(cluster.Options{}, pythonsdk.Install)

var _ = Describe("The Python SDK", func() {
	files, err := filepath.Glob(pythonsdk.Project + "/tests/cluster/simulated/test_*.py")
	Expect(err).NotTo(HaveOccurred())
	Expect(files).NotTo(BeEmpty())
	for _, file := range files {
		It("passes "+filepath.Base(file), func() { pythonsdk.Pytest(file) })
	}
})
