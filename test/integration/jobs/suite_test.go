// Package jobs_test runs the controller against a real API server, controller manager, scheduler and
// JobSet controller. The nodes are simulated, and the specs play the programs.
package jobs_test

import (
	"fmt"
	"strings"
	"testing"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/trainyard-dev/trainyard/test/cluster"
	"github.com/trainyard-dev/trainyard/test/scenario"
)

func TestJobs(t *testing.T) {
	RegisterFailHandler(Fail)
	RunSpecs(t, "Jobs")
}

// Enough nodes stay up that those which the specs kill are never most of them. ElasticJobSet is off.
var _ = scenario.Suite(cluster.Options{SharedStorage: true, Nodes: 8}, nil, "--node-loss-grace=1s")

var ns scenario.Namespace

var _ = BeforeEach(func() { ns = scenario.NewNamespace() })

const (
	torch    = "runtimeRef: {name: torch-distributed}\n"
	twoNodes = torch + "trainer: {numNodes: 2}\n"
	custom   = "runtimeRef: {kind: TrainingRuntime, name: custom}\n"
)

// runtime returns the TrainingRuntime "custom", whose first role is the trainer. Each has two pods. extra
// is further YAML fields of the template's spec.
func runtime(extra string, roles ...string) string {
	var jobs []string
	for i, role := range roles {
		labels := ""
		if i == 0 {
			labels = "trainyard.dev/trainjob-ancestor-step: trainer"
		}
		jobs = append(jobs, fmt.Sprintf(`{name: %s, template: {metadata: {labels: {%s}},
      spec: {parallelism: 2, template: {spec: {containers: [{name: node, image: "first:1"}]}}}}}`, role, labels))
	}
	return fmt.Sprintf(`apiVersion: trainyard.dev/v1alpha1
kind: TrainingRuntime
metadata: {name: custom}
spec:
  template:
    spec: {replicatedJobs: [%s], %s}`, strings.Join(jobs, ", "), extra)
}

func uids(pods []*corev1.Pod) []types.UID {
	var all []types.UID
	for _, pod := range pods {
		all = append(all, pod.UID)
	}
	return all
}
