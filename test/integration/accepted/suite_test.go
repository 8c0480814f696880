// Package accepted_test gives what the chain builds to those who must accept it: the API server, JobSet's
// webhook, and the CRDs of coscheduling and Volcano. No gang scheduler runs: the specs bind the pods.
package accepted_test

import (
	"path/filepath"
	"testing"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/trainyard-dev/trainyard/test/cluster"
	"github.com/trainyard-dev/trainyard/test/scenario"
)

func TestAccepted(t *testing.T) {
	RegisterFailHandler(Fail)
	RunSpecs(t, "Accepted")
}

var _ = scenario.Suite(cluster.Options{}, func() {
	installCRD("coscheduling-crds", "scheduling.x-k8s.io")
	installCRD("volcano-crds", "scheduling.volcano.sh")
})

var ns scenario.Namespace

var _ = BeforeEach(func() { ns = scenario.NewNamespace() })

// installCRD applies the PodGroup CRD of an API group, from a row of hack/tools.sh.
func installCRD(tool, group string) {
	GinkgoHelper()
	file := filepath.Join(scenario.Tool(tool), "manifests", group+"_podgroups.yaml")
	scenario.Run("kubectl", "apply", "--server-side", "--filename", file)
	scenario.Run("kubectl", "wait", "--for=condition=Established", "--filename", file)
}
