// Package accepted_test gives what the chain builds to those who must accept it: the API server, JobSet's
// webhook, and the CRDs of coscheduling and Volcano. No gang scheduler runs: the specs bind the pods.
package accepted_test

import (
	"flag"
	"testing"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/trainyard-dev/trainyard/test/cluster"
	"github.com/trainyard-dev/trainyard/test/scenario"
)

var volcanoCRD = flag.String("volcano-crd", "", "file or URL of a PodGroup CRD that Volcano has published, in place of the generated one")

func TestAccepted(t *testing.T) {
	RegisterFailHandler(Fail)
	RunSpecs(t, "Accepted")
}

var _ = scenario.Suite(cluster.Options{}, func() {
	installCRD("coscheduling-crds", "")
	installCRD("volcano-crds", *volcanoCRD)
})

var ns scenario.Namespace

var _ = BeforeEach(func() { ns = scenario.NewNamespace() })

// installCRD applies a PodGroup CRD: the file that a flag gives, or else that of a row of hack/tools.sh.
func installCRD(tool, file string) {
	GinkgoHelper()
	if file == "" {
		scenario.Run("hack/tools.sh", tool)
		file = scenario.Run("bash", "-c", `printf %s "$TOOLS/$0"/manifests/*_podgroups.yaml`, tool)
	}
	scenario.Run("kubectl", "apply", "--server-side", "--filename", file)
	scenario.Run("kubectl", "wait", "--for=condition=Established", "--filename", file)
}
