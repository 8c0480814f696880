// Package frameworks_test runs the shipped runtimes and the initializers against a real control plane.
// The nodes are simulated, and the specs play the programs.
package frameworks_test

import (
	"testing"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	jobset "sigs.k8s.io/jobset/api/jobset/v1alpha2"

	"github.com/trainyard-dev/trainyard/test/cluster"
	"github.com/trainyard-dev/trainyard/test/scenario"
)

func TestFrameworks(t *testing.T) {
	RegisterFailHandler(Fail)
	RunSpecs(t, "Frameworks")
}

var _ = scenario.Suite(cluster.Options{}, nil)

var ns scenario.Namespace

var _ = BeforeEach(func() { ns = scenario.NewNamespace() })

func roleOf(pod *corev1.Pod) string { return pod.Labels[jobset.ReplicatedJobNameKey] }

func ofRole(role string) OmegaMatcher { return WithTransform(roleOf, Equal(role)) }

// finish has the pods of one role exit 0.
func finish(job *scenario.Job, role string) {
	GinkgoHelper()
	for _, pod := range job.LivePods() {
		if roleOf(pod) == role {
			scenario.Exit(pod, 0, "")
		}
	}
}

func claims() []corev1.PersistentVolumeClaim {
	GinkgoHelper()
	var list corev1.PersistentVolumeClaimList
	Expect(scenario.Client.List(scenario.Ctx, &list, ns.In())).To(Succeed())
	return list.Items
}
